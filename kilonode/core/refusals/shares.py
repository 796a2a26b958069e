"""The teams' shares, and the Kueue that keeps them. A job in a fabric that its share has left is a borrower."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from kilonode.core.refusals import Refusal
from kilonode.core.shares import Nodes, Shares, place_named, take


@dataclass(frozen=True)
class Placement:
    shares: Shares

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if not new or not (shifted := self._shifted(new.shares)):
            return
        # Holding one team still may shift another, so the advice covers all that it takes.
        still, held = self._still(new.shares), dict[str, Nodes]()
        while shifted:
            held |= {team: still[team] for team in shifted}
            shifted = self._shifted(Shares.place(new.shares.room, new.shares.asked | held))
        for team, nodes in held.items():
            was, now = self.shares.placed[team], new.shares.placed[team]
            harm = f"would move the share from {_written(was)} to {_written(now)}, and others could preempt its jobs"
            if not self._is_shifted(team, new.shares):
                harm = "the share would move once the others are held still"
            way = f"To hold it still, give the team `nodes: {_written(nodes)}`"
            yield Refusal("kills-jobs", f"cluster.teams.{team}.nodes", f"{harm}. {way}")

    def _shifted(self, new: Shares) -> list[str]:
        return [team for team in new.placed if self._is_shifted(team, new)]

    def _is_shifted(self, team: str, new: Shares) -> bool:
        """Whether it gets more nodes in fabrics that it does not name than it has grown by."""
        for pool, flavors in new.room.items():
            was, now = self.shares.within(team, pool), new.within(team, pool)
            named = {flavor: new.asked[team].get(flavor, 0) for flavor in flavors}
            unasked = sum(max(nodes - max(was.get(flavor, 0), named[flavor]), 0) for flavor, nodes in now.items())
            if unasked > max(sum(now.values()) - sum(was.values()), 0):
                return True
        return False

    def _still(self, new: Shares) -> dict[str, Nodes]:
        """The new sizes, with as much of each share as can be where it lies now."""
        placed, free = place_named(new.room, new.asked)
        left = {(team, key): n for team, asked in new.asked.items() for key, n in asked.items() if key not in free}
        for team, pool in left:
            for flavor, had in Counter(self.shares.within(team, pool)).most_common():
                kept = max(min(had - placed[team][flavor], free.get(flavor, 0), left[team, pool]), 0)
                if kept:
                    take(kept, [flavor], free, placed[team])
                    left[team, pool] -= kept
        for (team, pool), nodes in left.items():
            take(nodes, new.room[pool], free, placed[team])
        return {team: dict(+own) for team, own in placed.items()}


@dataclass(frozen=True)
class Chart:
    """Kueue or JobSet, as Kilonode installs it."""

    name: str

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if not new:
            reason = f"would uninstall Kilonode's {self.name}, and with it end the jobs that it runs"
            yield Refusal("kills-jobs", "cluster.teams or cluster.manifests", reason)


def _written(nodes: Nodes) -> str:
    return "{" + ", ".join(f"{flavor}: {count}" for flavor, count in nodes.items()) + "}"
