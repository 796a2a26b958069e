"""Pulumi reads 12.10 as 12.1 and 0100 as 64. The stack's own files say what was typed, and what was encrypted."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from kilonode.core import stack_files
from kilonode.core.errors import BadInput

from .errors import ConfigError, Location


def nodes(project: str, stack: str) -> dict[str, yaml.Node]:
    """By its full key, each value that the files give. A stack whose config is not in them has none."""
    path = Path(os.environ.get(stack_files.VARIABLE) or f"Pulumi.{stack}.yaml")
    shared = path.with_name("Pulumi.yaml")
    try:
        found = stack_files.project_config(stack_files.read(shared), project) if shared.is_file() else {}
        return found | (stack_files.stack_config(stack_files.read(path), path.name, project) if path.is_file() else {})
    except BadInput as error:
        raise ConfigError([str(error)]) from None


def restored(value: Any, node: yaml.Node | None, secure: list[Location], here: Location = ()) -> Any:
    """Gives each respelled scalar back as it was typed, and adds to `secure` the place of each encrypted one."""
    children = stack_files.entries(node)
    if list(children) == ["secure"]:
        secure.append(here)
    elif isinstance(value, dict):
        keys = {key: _typed_key(key, children) for key in value}
        return {keys[key]: restored(value[key], children.get(keys[key]), secure, (*here, keys[key])) for key in value}
    elif isinstance(value, list) and isinstance(node, yaml.SequenceNode) and len(value) == len(node.value):
        return [restored(item, node.value[index], secure, (*here, index)) for index, item in enumerate(value)]
    elif isinstance(node, yaml.ScalarNode) and not node.style and _is_respelled(node.value, value):
        return node.value
    return value


def _typed_key(key: str, children: dict[str, yaml.Node]) -> str:
    with suppress(ValueError):
        if key not in children:
            return next((typed for typed in children if _is_respelled(typed, json.loads(key))), key)
    return key


def _is_respelled(typed: str, value: object) -> bool:
    """Also tells that the value came from this text, and not from another config file."""
    if isinstance(value, str):  # A date, which gains a time and a zone.
        return bool(re.match(r"\d{4}-\d\d?-\d", typed) and re.match(rf"{typed[:4]}-.* [-+]\d{{4}} ", value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return typed != typed.lower() == str(value).lower() != "none"
    digits, readings = typed.replace("_", ""), []
    for read in (float, lambda text: int(text, 0), lambda text: int(text, 8)):
        with suppress(ValueError):
            readings.append(read(digits))
    return typed != str(value) and value in readings
