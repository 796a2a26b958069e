"""What repair remembers. Its times are of a clock that runs only while there is a leader, and is handed on with it."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self


class Sighting(NamedTuple):
    """Of a fault that has lasted without a break."""

    severity: int
    since: float
    jobs: str
    """Those that the node ran when it was first seen."""
    held: float | None = None
    """When the breaker last held it."""


class Case(NamedTuple):
    """Of a node whose VM has been touched, until it is back at work. Most of it is about the last step."""

    pool: str
    step: int
    reason: str
    jobs: str
    began: float
    boot: str
    """The node's boot before the step."""
    ended: float | None = None
    failed: bool = False
    climbed: int = 0
    """The highest rung that Azure has carried out."""
    unsure: bool = False
    """Whether those rungs were for a fault that may be our check's own."""
    part: str = ""
    """The hardware that failed, if any did."""
    had_passed: bool = False
    """Whether the node had passed a preflight on its image."""
    revision: str = ""
    """The one that it is being updated to."""
    updated: bool = False
    """Whether Azure has carried that update out."""


@dataclass
class Ledger:
    seen: dict[str, Sighting] = field(default_factory=dict)
    cases: dict[str, Case] = field(default_factory=dict)
    waiting: dict[str, float] = field(default_factory=dict)
    """Since when each node has been cordoned for its update."""
    touched: dict[str, float] = field(default_factory=dict)
    """When each VM of the last hour was last under repair."""
    repaired: dict[str, float] = field(default_factory=dict)
    """When each `NODE PART` of the last week came back to work."""
    proven: dict[str, str] = field(default_factory=dict)
    """For each pool, the last revision on which an updated node came back to work."""

    def copy(self) -> Self:
        return type(self)(**{name: dict(table) for name, table in vars(self).items()})
