"""Where the teams' shares lie. A *flavor* is Kueue's word for a fabric, or for a pool that has no fabrics."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

from kilonode.core.model.values import at
from kilonode.core.names import SHARES

Nodes = dict[str, int]
"""By the name of a pool or a flavor."""


@dataclass(frozen=True)
class Shares:
    room: dict[str, Nodes]
    """For each pool, what its flavors hold beside their spares."""
    asked: dict[str, Nodes]
    """For each team, as its settings have it."""
    placed: dict[str, Nodes]
    """For each team, by flavor."""

    @classmethod
    def place(cls, room: dict[str, Nodes], asked: dict[str, Nodes]) -> Self:
        """A share that names its flavor comes first. The rest follow by team name, so that a new size moves few."""
        placed, free = place_named(room, asked)
        for team, own in placed.items():
            for pool, nodes in asked[team].items():
                if pool not in free:
                    take(nodes, room[pool], free, own)
        return cls(room, asked, {team: dict(+own) for team, own in placed.items()})

    @classmethod
    def among(cls, objects: Iterable[Any]) -> Self | None:
        """As the cohort among these objects records them."""
        for body in objects:
            if at(body, "kind") == "Cohort" and (text := (at(body, "metadata.annotations") or {}).get(SHARES)):
                return cls(**json.loads(text))
        return None

    def annotation(self) -> dict[str, str]:
        return {SHARES: json.dumps(asdict(self), separators=(",", ":"))}

    @property
    def flavors(self) -> Nodes:
        return {flavor: nodes for flavors in self.room.values() for flavor, nodes in flavors.items()}

    @property
    def unowned(self) -> Nodes:
        left = Counter(self.flavors)
        for own in self.placed.values():
            left.subtract(own)
        return dict(+left)

    def within(self, team: str, pool: str) -> Nodes:
        own = self.placed.get(team, {})
        return {flavor: own[flavor] for flavor in self.room.get(pool, ()) if flavor in own}


def place_named(room: dict[str, Nodes], asked: dict[str, Nodes]) -> tuple[dict[str, Counter[str]], Nodes]:
    """The shares that name a flavor, and what they leave free."""
    free = {flavor: nodes for flavors in room.values() for flavor, nodes in flavors.items()}
    placed = {team: Counter({key: n for key, n in asked[team].items() if key in free}) for team in sorted(asked)}
    for own in placed.values():
        for flavor, nodes in own.items():
            free[flavor] -= nodes
    return placed, free


def take(nodes: int, flavors: Iterable[str], free: Nodes, own: Counter[str]) -> None:
    """Moves nodes from `free` to `own`, in as few flavors as may be: a team can take back only one flavor's at once."""
    flavors = sorted(flavors, key=lambda flavor: not own[flavor])
    while nodes and any(free[flavor] > 0 for flavor in flavors):
        flavor = max(flavors, key=lambda flavor: min(free[flavor], nodes))
        taken = min(free[flavor], nodes)
        own[flavor] += taken
        free[flavor] -= taken
        nodes -= taken
