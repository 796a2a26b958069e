"""How many nodes and GPUs an update lets go or starts. How many run is not known, so each count is the most."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from kilonode.changes.update import Step, Update
from kilonode.core.model import clusters
from kilonode.core.model.machines import Machine

_MOVES = ("go", "start", "onDemand")
Pool = tuple[str | None, str]
"""Its cluster and its name."""


class _Set(NamedTuple):
    size: str = ""
    gpus: int = 0
    """Of each node."""
    min: int = 0
    max: int = 0


def of(update: Update) -> dict[str, Any]:
    """`go`, `start` and `onDemand`, each as nodes and GPUs: in all, and for each of the `pools` that change."""
    by_pool: dict[Pool, list[Step]] = defaultdict(list)
    for step in update.all:
        if own := next(filter(None, step.sides(pool)), None):
            by_pool[own].append(step)
    several = len({owner for owner, _ in by_pool}) > 1
    pools = []
    for (owner, name), steps in by_pool.items():
        before, after = (_shape(step.sides(_set)[side] for step in steps) for side in (0, 1))
        moves = _total([_moves(step) for step in steps])
        if before != after or any(any(counts.values()) for counts in moves.values()):
            label = f"{owner}/{name}" if several and owner else name
            pools.append({"name": label, "before": before, "after": after} | moves)
    return _total(pools) | {"pools": pools}


def pool(machine: Machine) -> Pool | None:
    return (clusters.owner(machine.resource), machine.pool or machine.name) if machine.is_worker else None


def _set(machine: Machine) -> _Set:
    size = machine.known_size
    declared = machine.node_template("resources").get("nvidia.com/gpu", "")
    gpus = size.gpus if size else int(declared) if declared.isdecimal() else 0
    return _Set(machine.size_name, gpus, *(machine.bounds or (machine.count, machine.count)))


def _moves(step: Step) -> dict[str, dict[str, int]]:
    old, new = (side or _Set() for side in step.sides(_set))
    kept = _Set() if step.destroys else old
    go = max(kept.max - new.max, kept.min - new.min, old.max - kept.max, 0)
    start = max(new.min - kept.min, 0)
    # With another size the same nodes hold other GPUs, as the autoscaler replaces them. In a full set it replaces none.
    gained = start * new.gpus - go * kept.gpus if new.min == new.max else new.max * new.gpus - kept.max * kept.gpus
    return {
        "go": {"nodes": go, "gpus": max(go * old.gpus, -gained)},
        "start": {"nodes": start, "gpus": start * new.gpus},
        "onDemand": {"nodes": max(new.max - kept.max - start, 0), "gpus": max(gained - start * new.gpus, 0)},
    }


def _total(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: {unit: sum(part[key][unit] for part in parts) for unit in ("nodes", "gpus")} for key in _MOVES}


def _shape(sides: Iterable[_Set | None]) -> dict[str, Any] | None:
    if not (sets := [side for side in sides if side]):
        return None
    bounds = {"min": sum(each.min for each in sets), "max": sum(each.max for each in sets)}
    return {"size": sets[0].size, "gpusPerNode": sets[0].gpus} | bounds
