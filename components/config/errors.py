"""Validation that goes on past the first error, and says each one with its key path."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kilonode.core.errors import suggest

from .values import Section

S = TypeVar("S", bound=Section)
Location = tuple[int | str, ...]


class ConfigError(Exception):
    def __init__(self, errors: list[str]) -> None:
        super().__init__("\n".join(["invalid configuration", *(f"  {error}" for error in errors)]))
        self.errors = errors


def refuse(found: Iterable[tuple[Location, str]]) -> None:
    """Each location starts at a key of `cluster`."""
    if errors := [f"{key_path('cluster', location)}: {error}" for location, error in found]:
        raise ConfigError(list(dict.fromkeys(errors)))


def parse(model: type[S], key: str, value: Any, errors: list[str]) -> S | None:
    """Adds each error to `errors`, and returns what is sound so that checks across sections still run on it."""
    value, first_pass = copy.deepcopy(value), True
    while True:
        try:
            return model.model_validate(value, by_name=False)
        except ValidationError as invalid:
            details = invalid.errors()
        if first_pass:
            errors.extend(f"{key_path(key, detail['loc'])}: {_explain(model, detail)}" for detail in details)
        first_pass = False
        if not _drop(value, details[0]["loc"]):
            return None


def key_path(key: str, location: Location) -> str:
    """Spells a location as `--set` takes it. `key` is empty for one that starts at the top."""
    steps = [step for step in location if step != "[key]"]
    path = key + "".join(f"[{s}]" if isinstance(s, int) else f'["{s}"]' if "." in s else f".{s}" for s in steps)
    return path.removeprefix(".")


def _explain(model: type[Section], detail: ErrorDetails) -> str:
    match detail["type"]:
        case "extra_forbidden":
            keys = _keys_at(model, detail["loc"][:-1])
            return "unknown key" + (suggest(str(detail["loc"][-1]), keys) or f"; the keys here are {', '.join(keys)}")
        case "missing":
            return "is required"
        case "value_error":
            return detail["msg"].removeprefix("Value error, ")
        case "model_type" | "dict_type":
            return "wanted keys and values"
        case "string_type" | "list_type" | "invalid-json-value":
            # What was found may be a secret in the wrong place.
            return detail["msg"].replace("Input should be a valid", "wanted a")
    return f"found {detail['input']!r}, " + detail["msg"].replace("Input should be", "wanted")


def _keys_at(model: type[Section], location: Location) -> list[str]:
    """The keys of the section at a location. Steps that name no field are a pool's name or a list's index."""
    skip = False
    for step in location:
        field = next((field for field in model.model_fields.values() if field.alias == step), None)
        if field and not skip:
            model = next(_sections(field.annotation))
            skip = get_origin(field.annotation) is dict
        else:
            skip = False
    return [field.alias or name for name, field in model.model_fields.items()]


def _sections(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for inner in get_args(annotation):
        yield from _sections(inner)


def _drop(value: Any, location: Location) -> bool:
    """Removes the deepest part of `value` that is on the way to a location."""
    holder, key = None, None
    for step in location:
        if not (isinstance(value, dict) and step in value) and not (isinstance(value, list) and isinstance(step, int)):
            break
        holder, key, value = value, step, value[step]  # type: ignore[index]
    if holder is None:
        return False
    del holder[key]  # type: ignore[arg-type]
    return True
