"""A kubelet's or a scheduler's config among Kubernetes objects: a file of its own, or text in a ConfigMap."""

import re
from dataclasses import dataclass
from typing import Any

from kilonode.core.model.resources import Resource, Stack, Unreadable, get, peek
from kilonode.core.model.text import load_yaml

from .objects import of_kind


@dataclass
class Config:
    resource: Resource
    kind: str
    key: str | None = None
    """In the ConfigMap's data."""

    @property
    def settings(self) -> dict[str, Any]:
        if self.key is None:
            return self.resource.inputs
        try:
            documents = load_yaml(self.resource.get("data", self.key))
        except ValueError as error:
            problem = f"found that its {self.key} is {error}, wanted a {self.kind}. Correct it."
            raise Unreadable(self.resource, problem) from None
        return next((document for document in documents if get(document, "kind") == self.kind), {})


def configs(stack: Stack, kind: str) -> list[Config]:
    found = [Config(resource, kind) for resource in of_kind(stack, kind)]
    for config_map in of_kind(stack, "ConfigMap"):
        data = peek(config_map.inputs, "data")
        for key, text in data.items() if isinstance(data, dict) else ():
            if isinstance(text, str) and kind in text and _is_one(key, text, kind):
                found.append(Config(config_map, kind, key))
    return found


def _is_one(key: str, text: str, kind: str) -> bool:
    """A script or a page may quote one."""
    try:
        return any(get(document, "kind") == kind for document in load_yaml(text))
    except ValueError:
        return str(key).endswith((".yaml", ".yml")) and bool(re.search(rf"(?m)^kind:\W+{kind}\b", text))
