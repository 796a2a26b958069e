"""The rule files that `cluster.alerts.rules` names. Only the update's own check can read their templates."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kilonode.core import manifests
from kilonode.core.errors import suggest

# A ConfigMap holds 1 MiB, and our own files are in it too.
_MAX_BYTES = 900_000
# The parser recurses.
_MAX_EXPRESSION = 5000
_DURATION = r"0|(?=.)(\d+y)?(\d+w)?(\d+d)?(\d+h)?(\d+m)?(\d+s)?(\d+ms)?"
_GROUP = {"name": str, "rules": list, "interval": _DURATION, "query_offset": _DURATION, "limit": int, "labels": dict}
_RECORD = {"record": str, "expr": str | int | float, "labels": dict}
_ALERT = {"alert": str, "expr": str | int | float, "labels": dict, "annotations": dict}
_ALERT |= {"for": _DURATION, "keep_firing_for": _DURATION}


def load(paths: list[str]) -> tuple[list[list[Any]], list[str]]:
    """Returns each file's groups, and every error with its key path. A PrometheusRule object will do as a file."""
    files, errors = list[list[Any]](), list[str]()
    for index, path in enumerate(paths):
        key, groups = f"cluster.alerts.rules[{index}]", list[Any]()
        try:
            documents = manifests.read(Path(path), as_text=True)
        except manifests.ManifestError as error:
            errors.append(f"{key}: {error}")
            continue
        for document in documents:
            body = document.body.get("spec") if document.body.get("kind") == "PrometheusRule" else document.body
            if isinstance(body, dict) and list(body) == ["groups"] and isinstance(body["groups"], list):
                groups += map(_with_limit, body["groups"])
            else:
                errors.append(f"{key}: {path}:{document.line}: wanted a rule file, whose one key is the list groups")
        errors += [f"{key}: {path}: {error}" for error in _errors(groups)]
        if not documents:
            errors.append(f"{key}: {path}: holds no rules")
        files.append(groups)
    if (size := len(json.dumps(files))) > _MAX_BYTES:
        errors.append(f"cluster.alerts.rules: found {size:,} bytes, wanted at most the {_MAX_BYTES:,} that fit")
    return files, errors


def _with_limit(group: Any) -> Any:
    """It is the only number in a rule file."""
    if isinstance(group, dict) and re.fullmatch(r"[0-9]{1,18}", str(group.get("limit"))):
        return group | {"limit": int(group["limit"])}
    return group


def _errors(groups: list[Any]) -> Iterator[str]:
    names = Counter[str]()
    for number, group in enumerate(groups):
        if found := list(_misfits(group, _GROUP, "name", "rules")):
            yield from (f"groups[{number}]: {error}" for error in found)
            continue
        names[group["name"]] += 1
        for place, rule in enumerate(group["rules"]):
            kind = "record" if isinstance(rule, dict) and "record" in rule else "alert"
            found = list(_misfits(rule, _RECORD if kind == "record" else _ALERT, kind, "expr"))
            yield from (f"groups[{number}].rules[{place}]: {error}" for error in found or _syntax(str(rule["expr"])))
    yield from (f"has {count} groups named {name}" for name, count in names.items() if count > 1)


def _misfits(body: Any, fields: dict[str, Any], *required: str) -> Iterator[str]:
    if not isinstance(body, dict):
        yield f"wanted keys such as {' and '.join(required)}"
        return
    yield from (f"has no {name}" for name in required if body.get(name) in (None, ""))
    for name, value in body.items():
        if name not in fields:
            yield f"{name}: unknown key{suggest(name, fields)}"
        elif value is None:
            continue
        elif isinstance(wanted := fields[name], str):
            if not re.fullmatch(wanted, str(value)):
                yield f"{name}: wanted a duration such as 5m"
        elif not isinstance(value, wanted) or (
            wanted is dict and any(isinstance(v, dict | list) for v in value.values())
        ):
            yield f"{name}: has a value of the wrong type"


def _syntax(expression: str) -> Iterator[str]:
    import promql_parser

    if len(expression) > _MAX_EXPRESSION:
        yield f"expr: wanted at most {_MAX_EXPRESSION:,} characters; move a part of it to a recording rule"
        return
    try:
        promql_parser.parse(expression)
    except ValueError as error:
        yield f"expr: {error}"
