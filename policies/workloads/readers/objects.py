"""Kubernetes objects: finding them by kind, and matching names and labels as the API server does."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

from kilonode.core.model.resources import Resource, Stack, each, get, peek

T = TypeVar("T")


def _by_kind(stack: Stack) -> dict[str, list[Resource]]:
    kinds = defaultdict(list)
    for resource in stack.resources:
        if resource.is_kubernetes:
            kinds[str(resource.get("kind"))].append(resource)
    return kinds


def of_kind(stack: Stack, *kinds: str) -> list[Resource]:
    return [resource for kind in kinds for resource in stack.view(_by_kind).get(kind, [])]


def api_group(resource: Resource) -> str:
    return str(resource.get("apiVersion", default="")).rpartition("/")[0]


def namespace(resource: Resource) -> str | None:
    return str(resource.get("metadata", "namespace", default="")) or None


def possible_namespace(resource: Resource) -> str | None:
    """An unknown one may be any. For where a match can only add a finding."""
    return str(peek(resource.inputs, "metadata", "namespace") or "") or None


class Index(Generic[T]):
    """Things by key and namespace, since one chart in a thousand namespaces gives a thousand namesakes.

    An object that names no namespace goes into whichever one it is applied to, so None matches any.
    """

    def __init__(self) -> None:
        self._homes: dict[tuple[Hashable, str | None], list[T]] = defaultdict(list)
        self._anywhere: dict[Hashable, list[T]] = defaultdict(list)

    def add(self, key: Hashable, home: str | None, thing: T) -> None:
        self._homes[key, home].append(thing)
        self._anywhere[key].append(thing)

    def lists(self, key: Hashable, home: str | None) -> list[list[T]]:
        """At most two, and always the same objects, so what is made of one can be kept for the next caller."""
        return [self._anywhere[key]] if home is None else [self._homes[key, home], self._homes[key, None]]

    def last(self, key: Hashable, home: str | None) -> T | None:
        """Of several objects of one name, the last to be applied holds."""
        return next((things[-1] for things in self.lists(key, home) if things), None)


def mapping(data: Any, *path: str) -> dict[str, Any]:
    found = get(data, *path)
    return found if isinstance(found, dict) else {}


def selects(selector: Any, labels: dict[str, Any]) -> bool:
    """Whether a LabelSelector matches. A null one matches nothing, and an empty one everything."""
    if get(selector) is None:
        return False
    return all(get(labels, key) == value for key, value in mapping(selector, "matchLabels").items()) and all(
        _holds(expression, labels) for expression in each(selector, "matchExpressions")
    )


def _holds(expression: Any, labels: dict[str, Any]) -> bool:
    key, operator = str(get(expression, "key")), str(get(expression, "operator"))
    if operator in ("Exists", "DoesNotExist"):
        return (key in labels) == (operator == "Exists")
    return operator == ("In" if get(labels, key) in each(expression, "values") else "NotIn")
