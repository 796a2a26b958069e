"""The workers' scale sets. Azure may not give a deleted VM back, so a set with VMs goes only once it has shed them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Self

from kilonode.core.azure import limits
from kilonode.core.model.values import at, items
from kilonode.core.refusals import Refusal

_SHEDS = "A set with a lower max sheds its nodes as they go idle, and can be removed once it is empty"


@dataclass(frozen=True)
class ScaleSet:
    min: int
    max: int
    zones: list[str]
    lifelong: Mapping[str, object]
    """The pool's settings that Azure does not change on a set."""
    vms: int = 0

    @classmethod
    def of(cls, body: Any, bounds: tuple[int, int], vms: int = 0) -> Self:
        profile = at(body, "virtualMachineProfile")
        kept = lifelong(
            at(profile, "storageProfile.osDisk.managedDisk.storageAccountType"),
            bool(at(body, "singlePlacementGroup")),
            at(profile, "priority") == "Spot",
            at(profile, "capacityReservation.capacityReservationGroup.id"),
        )
        return cls(*bounds, sorted(items(body, "zones")), kept, vms)

    def is_moved_by(self, new: Self) -> bool:
        """A set can gain a zone, but a fabric would then be two."""
        if self.lifelong["infiniband"]:
            return self.zones != new.zones
        return not set(self.zones) <= set(new.zones)


def lifelong(os_disk: str | None, infiniband: bool, spot: bool, reservation: str | None) -> dict[str, object]:
    return {"osDisk": os_disk, "infiniband": infiniband, "spot": spot, "capacityReservationGroup": reservation}


@dataclass(frozen=True)
class Pool:
    name: str
    sets: Mapping[str, ScaleSet]
    """By name. Each ends in its place among the pool's `sets`."""
    is_written_out: bool = True
    """Whether each set's `max` was asked for, and does not merely follow from the pool's."""

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        setting, wanted = f"cluster.pools.{self.name}", new.sets if new else {}
        kept = {name: (was, wanted[name]) for name, was in self.sets.items() if name in wanted}
        # A pool that gains or loses InfiniBand needs new sets, whatever its zones.
        alike = [name for name, (was, now) in kept.items() if was.lifelong["infiniband"] == now.lifelong["infiniband"]]
        moved = [name for name in alike if self.sets[name].is_moved_by(wanted[name])]
        losses = {
            "delete {}": [name for name in self.sets if name not in kept],
            "move {} to other zones": moved,
            "shrink {} and start new VMs in other sets in their place": self._traded(new) if new else [],
        }
        if harms := [harm.format(named) for harm, names in losses.items() if (named := self._with_vms(names))]:
            yield Refusal("kills-jobs", setting, f"would {', and '.join(harms)}. {self._way(new)}")
        if moved:
            way = "" if harms else f". {self._way(new)}"
            reason = f"would move {_some(moved)} to other zones, and Azure takes no zone from a scale set{way}"
            yield Refusal("azure-refuses", f"{setting}.zones", reason)
        for was, now in kept.values():
            for key, running in was.lifelong.items():
                if str(running).lower() != str(value := now.lifelong[key]).lower():
                    reason = f"found {json.dumps(value)}, wanted {json.dumps(running)}. {limits.NEW_SETS}"
                    yield Refusal("azure-refuses", f"{setting}.{key}", reason)

    def _traded(self, new: Self) -> list[str]:
        """The sets that would let VMs go because their share of the pool's `min` or `max` went to another set."""
        found = []
        for bound in ("min", "max"):
            was, now = ({name: getattr(one, bound) for name, one in side.sets.items()} for side in (self, new))
            if any(now[name] > was.get(name, 0) for name in now):
                found += [name for name in was if name in now and now[name] < min(was[name], self.sets[name].vms)]
        asked = {name for name in found if new.is_written_out and new.sets[name].max < self.sets[name].max}
        return [name for name in self.sets if name in found and name not in asked]

    def _with_vms(self, names: list[str]) -> str:
        if not (running := [name for name in names if self.sets[name].vms]):
            return ""
        count = sum(self.sets[name].vms for name in running)
        return f"{_some(running)} ({count:,} running {'VM' if count == 1 else 'VMs'})"

    def _way(self, new: Self | None) -> str:
        """The settings that keep every set where it is, and give the pool the size that was asked for."""
        wanted = list(new.sets.values()) if new else []
        left = sum(one.max for one in wanted)
        shrinks = left < sum(max(one.max, one.vms) for one in self.sets.values())
        by_place = {_place(name): one for name, one in self.sets.items()}
        entries = []
        for place in range(max(by_place) + 1):
            if one := by_place.get(place):
                entries.append(_entry(one.zones, min(one.max, left)))
                left -= min(one.max, left)
            else:
                entries.append("null")
        # New sets take the zones that the pool gains, if it gains any.
        places = [one.zones for one in wanted]
        places = [zones for zones in places if all(zones != one.zones for one in self.sets.values())] or places
        turns, step = cycle(dict.fromkeys(map(tuple, places))), max((one.max for one in wanted), default=0)
        while left:
            entries.append(_entry(list(next(turns)), min(step, left)))
            left -= min(step, left)

        keys = [] if new else ["min: 0", "max: 0"]
        # An entry can name only one zone. Any other set has the pool's.
        spread = [one for one in self.sets.values() if len(one.zones) != 1]
        if new and spread and all(any(one.is_moved_by(other) for one in spread) for other in wanted):
            keys.append(f"zones: [{', '.join(sorted({zone for one in spread for zone in one.zones}))}]")
        keys.append(f"sets: [{', '.join(entries)}]")
        verb = "give the pool" if new else "leave the pool in, with"
        way = f"To keep every set, {verb} {' and '.join(f'`{key}`' for key in keys)}"
        return f"{way}. {_SHEDS}" if shrinks else way


def _place(name: str) -> int:
    end = name.rpartition("-")[2]
    return int(end) if end.isdecimal() and len(end) < 4 else 0


def _entry(zones: list[str], most: int) -> str:
    return f"{{zone: {zones[0]}, max: {most}}}" if len(zones) == 1 else f"{{max: {most}}}"


def _some(names: list[str]) -> str:
    names = sorted(names, key=_place)
    return ", ".join(names) if len(names) <= 3 else f"{len(names)} scale sets from {names[0]} to {names[-1]}"
