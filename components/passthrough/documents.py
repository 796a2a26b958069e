"""The kubelet's and containerd's config files: the user's keys over ours."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from kilonode.core.objects import at

from ..config.values import as_text
from . import tables
from .tables import UNCHECKED

Path = tuple[str | int, ...]
Errors = list[tuple[Path, str]]
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read(program: str, minor: str, theirs: Mapping[str, Any], errors: Errors) -> Any:
    """Each value in its key's type. Adds to `errors` each path that the release would ignore or could not read."""

    def typed(value: Any, shape: Any, path: Path) -> Any:
        if value is None or shape == "any":
            return value
        if isinstance(shape, str):
            return scalar(value, shape, path)
        if "[]" in shape and isinstance(value, list):
            return [typed(item, shape["[]"], (*path, index)) for index, item in enumerate(value)]
        if "[]" in shape or not isinstance(value, dict):
            return errors.append((path, "wanted a list" if "[]" in shape else "wanted keys and values"))
        found = {}
        for key, inner in value.items():
            name, before = key.removesuffix(UNCHECKED), len(errors)
            if name in shape or "*" in shape or name != key:
                found[name] = typed(inner, shape.get(name) or shape.get("*", "any"), (*path, name))
            else:
                errors.append(((*path, key), _lacking(program, minor, key, shape)))
            if len(errors) > before and not isinstance(found.get(name), dict):
                found.pop(name, None)  # Later checks take each value to be of its type.
        return found

    def scalar(value: Any, kind: str, path: Path) -> Any:
        text = as_text(value)
        if kind == "bool" and str(text).lower() in _WORDS:
            return _WORDS[str(text).lower()]
        if kind in tables.WHOLE and isinstance(text, str) and text.endswith(".0"):
            text = text.removesuffix(".0")
        if not isinstance(text, str) or kind == "bool" or tables.type_error(kind, text):
            return errors.append((path, f"wanted {tables.TYPES[kind][1]}"))
        return float(text) if kind == "float" else int(text) if kind in tables.WHOLE else text

    return typed(theirs, _shape(program, minor), ()) if theirs else {}


def _lacking(program: str, minor: str, key: str, beside: dict[str, Any]) -> str:
    what = f"the {program} of Kubernetes {minor} has here no key"
    paths = (path.split("/") for path in tables.table(program, minor))
    homes = {"/".join(path[: path.index(key)]) for path in paths if key in path}
    if len(homes) == 1:
        return f"{what} {key}; it belongs {f'in {home}' if (home := homes.pop()) else 'at the top'}"
    return tables.lacking(what, key, beside)


def over(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge, a list keeps the rest of ours after the user's items, and null takes a key away."""
    result = dict(ours)
    for key, value in theirs.items():
        own = result.get(key)
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = over(own if isinstance(own, dict) else {}, value)
        elif isinstance(value, list) and isinstance(own, list):
            result[key] = value + [item for item in own if _identity(item) not in map(_identity, value)]
        else:
            result[key] = value
    return result


def checked(theirs: Mapping[str, Any], errors: Iterable[tuple[Path, str]]) -> Iterator[tuple[Path, str]]:
    """Without the errors of keys that the user passes unchecked."""
    for path, error in errors:
        if not any(f"{key}{UNCHECKED}" in at(theirs, *map(str, path[:depth])) for depth, key in enumerate(path)):
            yield path, error


def _identity(item: Any) -> Any:
    """A kubelet refuses two taints with the same key and effect."""
    return (item["key"], item.get("effect")) if isinstance(item, dict) and "key" in item else item


@cache
def _shape(program: str, minor: str) -> dict[str, Any]:
    """The table as a tree, with a type at each leaf."""
    tree: dict[str, Any] = {}
    for path, kind in tables.table(program, minor).items():
        *parents, last = path.split("/")
        holder = tree
        for key in parents:
            holder = holder.setdefault(key, {})
        holder[last] = kind
    return tree
