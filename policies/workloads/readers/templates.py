"""Text that a template engine has yet to fill in. A rule that needs such a value fails, and no other notices it."""

import re
from dataclasses import replace
from typing import Any, NoReturn

from kilonode.core.model.resources import Resource, Stack, Unknown, Unreadable

from ...rule import Check, Mismatch, Mismatches

# Helm and Jinja, envsubst and kustomize, ERB, ytt, and blanks to fill in by hand.
EXPRESSION = re.compile(r"\{\{|\{%|\$[{(]|<%|\(@=|^\$\w+$|^<[^<>]+>$|^__\w+__$")
# Free text, where such marks have a meaning of their own. Rules search it as it is.
_TEXT = ("args", "command", "data", "env", "image")


class Unrendered(Unknown):
    def refuse(self, *_: object) -> NoReturn:
        raise unrendered(self.resource, self.path)

    __bool__ = __eq__ = __hash__ = __str__ = __iter__ = __contains__ = __getitem__ = __int__ = refuse


def unrendered(resource: Resource, place: str) -> Unreadable:
    return Unreadable(resource, f"found a template expression in {place}, wanted its value. Render the file first.")


def rendered(check: Check) -> Check:
    """Gives a check the stack with each template expression marked as an unknown."""

    def checked(stack: Stack) -> Mismatches:
        marked, originals = stack.view(_marked_stack)
        for seen in check(marked):
            resource = originals.get(seen.resource, seen.resource)
            yield seen._replace(resource=resource) if isinstance(seen, Mismatch) else Unreadable(resource, str(seen))

    return checked


def _marked_stack(stack: Stack) -> tuple[Stack, dict[Resource, Resource]]:
    copies = {
        resource: replace(resource, inputs=inputs, name=resource.label.rpartition("/")[2])
        for resource in stack.resources
        if resource.is_kubernetes and (inputs := _marked(resource.inputs, resource, ())) is not resource.inputs
    }
    marked = Stack([copies.get(resource, resource) for resource in stack.resources], stack.spokes)
    return marked if copies else stack, {copy: original for original, copy in copies.items()}


def _marked(value: Any, owner: Resource, path: tuple[str, ...]) -> Any:
    """The value itself, if it holds no expression."""
    if isinstance(value, str):
        return Unrendered(owner, ".".join(path)) if EXPRESSION.search(value) and path != ("kind",) else value
    if isinstance(value, list):
        items = [_marked(item, owner, path) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if isinstance(value, dict):
        entries = {key: old if key in _TEXT else _marked(old, owner, (*path, str(key))) for key, old in value.items()}
        return value if all(entries[key] is old for key, old in value.items()) else entries
    return value
