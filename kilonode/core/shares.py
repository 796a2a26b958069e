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
        """A share that names its flavor comes first, and the rest follow by team name, so that a new size moves few.

        They follow by size where that lets the teams run larger jobs.
        """

        def in_order(wishes: list[tuple[str, str]]) -> dict[str, Nodes]:
            placed, free = place_named(room, asked)
            for team, pool in wishes:
                take(asked[team][pool], room[pool], free, placed[team])
            return {team: dict(+own) for team, own in placed.items()}

        placed = in_order([])
        for pool in (pool for pool in room if pool not in room[pool]):
            by_name = [(team, pool) for team in sorted(asked) if pool in asked[team]]
            by_size = sorted(by_name, key=lambda wish: -asked[wish[0]][wish[1]])
            tried = [cls(room, asked, in_order(wishes)) for wishes in (by_name, by_size)]
            best = max(tried, key=lambda one: sum(one.largest_job(team, pool) for team in asked))
            for team in asked:
                placed[team] |= best.within(team, pool)
        return cls(room, asked, placed)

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

    def largest_job(self, team: str, pool: str) -> int:
        """That is guaranteed, in nodes. A team can take back only what it owns in one flavor."""
        return max(self.within(team, pool).values(), default=0)


def place_named(room: dict[str, Nodes], asked: dict[str, Nodes]) -> tuple[dict[str, Counter[str]], Nodes]:
    """The shares that name a flavor, and what they leave free."""
    free = {flavor: nodes for flavors in room.values() for flavor, nodes in flavors.items()}
    placed = {team: Counter({key: n for key, n in asked[team].items() if key in free}) for team in sorted(asked)}
    for own in placed.values():
        for flavor, nodes in own.items():
            free[flavor] -= nodes
    return placed, free


def take(nodes: int, flavors: Iterable[str], free: Nodes, own: Counter[str]) -> None:
    """Moves nodes from `free` to `own`, in as few flavors as may be."""
    flavors = sorted(flavors, key=lambda flavor: not own[flavor])
    while nodes and any(free[flavor] > 0 for flavor in flavors):
        flavor = max(flavors, key=lambda flavor: min(free[flavor], nodes))
        taken = min(free[flavor], nodes)
        own[flavor] += taken
        free[flavor] -= taken
        nodes -= taken
