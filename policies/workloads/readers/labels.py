"""Label selectors over many objects at once."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from kilonode.core.model.resources import Unknown, each, get

from .objects import mapping

T = TypeVar("T")


class Labelled(Generic[T]):
    """Things by their labels. A set of them is an integer's bits, so a selector is cheap however many share a label.

    An unknown value, in a label or a selector, may be any, and so matches.
    """

    def __init__(self) -> None:
        self._things: list[T] = []
        self._with_key: dict[str, int] = defaultdict(int)
        self._with_label: dict[tuple[str, str | None], int] = defaultdict(int)
        self._in: dict[str | None, int] = defaultdict(int)
        self._with_any = 0

    def add(self, thing: T, labels: Any, home: str | None = None) -> None:
        bit = 1 << len(self._things)
        self._things.append(thing)
        self._in[home] |= bit
        if isinstance(labels, Unknown):
            self._with_any |= bit
        for key, value in labels.items() if isinstance(labels, dict) else ():
            self._with_key[key] |= bit
            self._with_label[key, None if isinstance(value, Unknown) else str(value)] |= bit

    def select(self, selector: Any, home: str | None = None) -> Iterator[T]:
        """As in `Index`, a namespace of None matches any."""
        found = (1 << len(self._things)) - 1 if home is None else self._in[home] | self._in[None]
        for key, value in mapping(selector, "matchLabels").items():
            found &= self._may_have(key, [value])
        for expression in each(selector, "matchExpressions"):
            key, operator = str(get(expression, "key")), str(get(expression, "operator"))
            if operator == "In":
                found &= self._may_have(key, each(expression, "values"))
            elif operator == "Exists":
                found &= self._with_key[key] | self._with_any
            elif operator == "DoesNotExist":
                found &= ~self._with_key[key]
            else:
                for value in each(expression, "values"):
                    found &= ~self._with_label[key, str(value)]
        while found:
            lowest = found & -found
            yield self._things[lowest.bit_length() - 1]
            found ^= lowest

    def _may_have(self, key: str, values: list[Any]) -> int:
        found = self._with_any | self._with_label[key, None]
        for value in values:
            found |= self._with_key[key] if isinstance(value, Unknown) else self._with_label[key, str(value)]
        return found
