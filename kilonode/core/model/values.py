"""Inputs and outputs as the engine sends them: plain data, parts of which are unknown in a preview."""

from collections.abc import Callable, Iterator
from typing import Any

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
"""What the engine writes for a value that only a deployment gives."""


def at(value: Any, path: str) -> Any:
    """The value at a dotted path, or None if it is absent or unknown."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return None if value == UNKNOWN else value


def items(value: Any, path: str) -> list[Any]:
    """The known items of the list at a dotted path."""
    return [item for item in found if item != UNKNOWN] if isinstance(found := at(value, path), list) else []


def unknown_at(value: Any, path: str) -> bool:
    """Whether the value at a dotted path is unknown in any part."""
    for key in path.split("."):
        if isinstance(value, dict):
            value = value.get(key)
    return UNKNOWN in strings(value)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from leaves(child)
    else:
        yield value


def strings(value: Any) -> Iterator[str]:
    return (leaf for leaf in leaves(value) if isinstance(leaf, str))


def with_strings(value: Any, change: Callable[[str, str], Any], path: str = "") -> Any:
    """A copy in which each string is replaced. `change` gets the string and its path."""
    if isinstance(value, dict):
        return {key: with_strings(item, change, f"{path}.{key}" if path else str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [with_strings(item, change, f"{path}[{index}]") for index, item in enumerate(value)]
    return change(value, path) if isinstance(value, str) else value


def changed(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return sorted(key for key in {*old, *new} if old.get(key) != new.get(key) and not key.startswith("__"))
