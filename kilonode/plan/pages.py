"""A plan as text, Markdown or JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from pydantic.alias_generators import to_camel
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kilonode.plan.capacity import SPOT, Plan

Rows = Sequence[Sequence[str | int]]
"""The first is the heading."""


def text(plan: Plan) -> str:
    blocks = (block if isinstance(block, str) else _table(block, None) for block in _blocks(plan))
    return "\n\n".join([*blocks, f"The topology, in Mermaid:\n\n{plan.topology}"])


def markdown(plan: Plan) -> str:
    blocks = (block if isinstance(block, str) else _table(block, box.MARKDOWN) for block in _blocks(plan))
    return "\n\n".join([f"### `kilonode plan {plan.stack}`", *blocks, f"```mermaid\n{plan.topology}\n```"])


def as_json(plan: Plan) -> str:
    def camel_case(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {to_camel(name): value for name, value in fields}

    return json.dumps(asdict(plan, dict_factory=camel_case), indent=2)


def _blocks(plan: Plan) -> Iterator[str | Rows]:
    if first := plan.first_limit:
        state = "Already past a limit" if first.used > first.limit else "First limit"
        yield f"Up to {plan.nodes:,} nodes. {state}: {first.name}, at {first.nodes:,} nodes."
    if quota := [each for each in plan.quota if each.family != SPOT]:
        yield [
            ("vCPU quota", "Sizes", "Idle", "Full", "Request"),
            *((q.family, ", ".join(q.sizes), q.idle, q.full, q.request) for q in quota),
            ("Total regional vCPUs", "", *map(sum, zip(*((q.idle, q.full, q.request) for q in quota), strict=True))),
            *(("Spot vCPUs", ", ".join(q.sizes), q.idle, q.full, q.request) for q in plan.quota if q.family == SPOT),
        ]
    if (cost := plan.cost).pools:
        yield [
            ("Dollars a month", "Idle", "Full"),
            *((pool.name, pool.idle, pool.full) for pool in cost.pools),
            ("Total", cost.idle, cost.full),
        ]
        unpriced = f" The table has no price here for {', '.join(cost.unpriced)}." if cost.unpriced else ""
        yield f"These are list prices of {cost.date} for the VMs alone. Left out: {cost.left_out}.{unpriced}"
    yield f"Public addresses: {plan.public_addresses}."
    if plan.container_cores:
        yield f"Container instance cores: {plan.container_cores}."
    if plan.limits:
        yield [
            ("Limit", "Used", "Of", "Reached at, in nodes"),
            *((each.name, each.used, each.limit, "" if each.nodes is None else each.nodes) for each in plan.limits),
        ]
    if plan.nat_ports_per_node:
        yield f"NAT ports for each node: {plan.nat_ports_per_node:,}."
    if firewall := plan.firewall:
        ranges = ", ".join(f"{name} ({cidr})" for name, cidr in firewall.subnets.items())
        yield f"The firewall at {firewall.address} must let these subnets out: {ranges}."
        yield [
            ("Host to allow", "TCP ports", "From"),
            *((host.name, ", ".join(map(str, host.ports)), ", ".join(host.subnets)) for host in firewall.hosts),
        ]
        bypass = f"Service endpoints bypass it: {', '.join(firewall.bypass)}. " if firewall.bypass else ""
        yield f"{bypass}Left out: {firewall.left_out}."
    if plan.scale_sets:
        yield [("Scale set", "Size", "Min", "Max"), *((s.name, s.size, s.min, s.max) for s in plan.scale_sets)]
    if plan.shares:
        yield [
            ("Team", "Pool", "Nodes", "Where", "Largest guaranteed job"),
            *(
                (s.team, s.pool, s.nodes, ", ".join(f"{n} in {f}" for f, n in s.flavors.items()), s.largest_job)
                for s in plan.shares
            ),
        ]
    if plan.images:
        yield [
            ("Image", "Replicas", "VMs at once", "VMs in all"),
            *((image.name, image.replicas, image.at_once, image.machines) for image in plan.images),
        ]


def _table(rows: Rows, frame: box.Box | None) -> str:
    table = Table(box=frame, pad_edge=bool(frame))
    for heading, *cells in zip(*rows, strict=True):
        table.add_column(str(heading), justify="right" if any(isinstance(cell, int) for cell in cells) else "left")
    for row in rows[1:]:
        table.add_row(*(Text(cell if isinstance(cell, str) else f"{cell:,}") for cell in row))
    console = Console(width=10_000, color_system=None)
    with console.capture() as printed:
        console.print(table)
    return "\n".join(line.rstrip() for line in printed.get().splitlines() if line.strip())
