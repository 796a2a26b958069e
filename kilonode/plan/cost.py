"""What a stack's VMs cost at list prices, in dollars a month."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kilonode.core.azure import prices
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Unreadable

_LEFT_OUT = (
    "disks, addresses, gateways, load balancers, storage, traffic, bakes, reserved capacity that is unused, tax, and "
    "every discount, so spot VMs are counted at their highest price"
)


@dataclass
class Pool:
    name: str
    idle: int
    """With every scale set at its minimum."""
    full: int


@dataclass(frozen=True)
class Cost:
    idle: int
    full: int
    pools: list[Pool]
    date: str
    unpriced: list[str]
    """Sizes that count as nothing."""
    left_out: str = _LEFT_OUT


def of(machines: Sequence[Machine]) -> Cost:
    priced: dict[str, list[tuple[float, float]]] = defaultdict(list)
    unpriced = set()
    for machine in machines:
        try:
            if price := prices.monthly(machine.size_name, str(machine.resource.get("location"))):
                name = machine.pool or machine.name if machine.is_worker else "control plane"
                priced[name].append((machine.min * price, machine.max * price))
            else:
                unpriced.add(machine.size_name)
        except Unreadable:
            unpriced.add(machine.name)
    pools = [Pool(name, *(round(sum(side)) for side in zip(*sets, strict=True))) for name, sets in priced.items()]
    pools.sort(key=lambda pool: (-pool.full, pool.name))
    return Cost(sum(p.idle for p in pools), sum(p.full for p in pools), pools, prices.date(), sorted(unpriced))


def change(before: Sequence[Machine], after: Sequence[Machine]) -> dict[str, Any]:
    sides = {"before": of(before), "after": of(after)}
    unpriced = sorted({size for side in sides.values() for size in side.unpriced})
    return {key: {"idle": side.idle, "full": side.full} for key, side in sides.items()} | {"unpriced": unpriced}
