"""What an update may not do: one table, and one comparison.

A reader describes a stack as facts, before and after. The program reads its state and its settings, and
`preview --against` reads two lists of resources. Each kind of fact knows which of its changes are refused.
"""

import os
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

ALLOW = "KILONODE_ALLOW"
RULES = (
    "destroys-state",
    "fixed-for-life",
    "kills-jobs",
    "locks-out",
    "azure-refuses",
    "version-skew",
    "cuts-peering",
)
ROUTINE = ("kills-jobs", "locks-out")
"""A cluster survives these, and people mean them often. So a pull request's check can be told to allow them too."""
REBUILD = "Undo the change, or build a new cluster beside this one"


class Refusal(NamedTuple):
    rule: str
    setting: str
    reason: str
    resource: str = ""
    """Its Pulumi name, where the refusal is of one resource."""


class Fact(Protocol):
    def refusals(self, new: Any) -> Iterator[Refusal]:
        """`new` is a fact of the same type, or None if the update deletes what this one describes."""


Facts = Mapping[Hashable, Fact]


def compare(before: Facts, after: Facts) -> list[Refusal]:
    return list(dict.fromkeys(refusal for key, fact in before.items() for refusal in fact.refusals(after.get(key))))


def allowed() -> list[str]:
    return os.environ.get(ALLOW, "").lower().replace(",", " ").split()


def fixed(setting: str, what: str, old: object, new: object, resource: str = "") -> Iterator[Refusal]:
    if old != new:
        reason = f"changes {what} from {old} to {new}, and a running cluster cannot follow. {REBUILD}"
        yield Refusal("fixed-for-life", setting, reason, resource)
