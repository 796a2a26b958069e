"""Property values as the engine sends them, parts of which are unknown in a preview."""

from collections.abc import Iterator
from typing import Any

from kilonode.core.model.resources import UNKNOWN as UNKNOWN
from kilonode.core.model.resources import leaves


def at(value: Any, path: str) -> Any:
    """The value at a dotted path, or None if it is absent or unknown."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return None if value == UNKNOWN else value


def items(value: Any, path: str) -> list[Any]:
    """The known items of the list at a dotted path."""
    return [item for item in at(value, path) or [] if item != UNKNOWN]


def unknown_at(value: Any, path: str) -> bool:
    """Whether the value at a dotted path is unknown in any part."""
    for key in path.split("."):
        if isinstance(value, dict):
            value = value.get(key)
    return UNKNOWN in strings(value)


def strings(value: Any) -> Iterator[str]:
    return (leaf for leaf in leaves(value) if isinstance(leaf, str))


def changed(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return sorted(key for key in {*old, *new} if old.get(key) != new.get(key) and not key.startswith("__"))
