"""What text and Markdown share: saying a thing once, however many resources it is true of."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from kilonode.changes.effects import counted
from kilonode.core.findings import Finding
from kilonode.core.report import Change, Report

LEVELS = ("mandatory", "advisory", "waived")
_SHORT_KINDS = {
    "VirtualMachine": "VM",
    "VirtualMachineImageTemplate": "ImageTemplate",
    "VirtualMachineRunCommandByVirtualMachine": "RunCommand",
    "VirtualMachineScaleSet": "ScaleSet",
    "kubernetes": "Provider",
}


class Group(NamedTuple):
    level: str
    rule: str
    message: str
    places: list[str]


def findings(report: Report) -> list[Group]:
    places: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for finding in sorted(report.findings, key=lambda finding: LEVELS.index(finding.level)):
        places[finding.level, finding.rule, finding.message].append(_place(finding))
    return [Group(*key, names) for key, names in places.items()]


def effects(changes: Sequence[Change]) -> dict[tuple[str, str], list[str]]:
    """The resources of each operation and meaning. The most disturbing come first."""
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for change in sorted(changes, key=lambda change: (-change.harm, not change.meaning)):
        names[change.op, change.meaning].append(_label(change))
    return names


def diffs(changes: Sequence[Change]) -> dict[str, list[str]]:
    """The resources of each diff."""
    names: dict[str, list[str]] = defaultdict(list)
    for change in changes:
        if change.diff:
            names[change.diff].append(_label(change))
    return names


def headline(report: Report) -> list[str]:
    """How many nodes and GPUs go or start, what that costs, and then each pool's part."""
    if not (nodes := report.nodes):
        return []
    cost = [_cost(**report.cost)] if report.cost and report.cost["before"] != report.cost["after"] else []
    if not nodes["pools"]:
        return ["No node or GPU goes or starts.", *cost]
    pools = [
        f"{pool['name']}: {_shape(pool['before'])} before, {_shape(pool['after'])} after. {_moves(pool)}"
        for pool in nodes["pools"]
    ]
    return [_moves(nodes), *cost, *pools]


def _cost(before: dict[str, int], after: dict[str, int], unpriced: list[str]) -> str:
    parts = (f"{key} ${before[key]:,} to ${after[key]:,} ({after[key] - before[key]:+,})" for key in ("idle", "full"))
    return f"List prices a month: {', '.join(parts)}." + (f" Without {some(unpriced)}." if unpriced else "")


def _moves(counts: dict[str, Any]) -> str:
    go, start, more = (_amount(**counts[key]) for key in ("go", "start", "onDemand"))
    parts = [f"Up to {go} go." if go else "No node goes.", f"{start} start." if start else "No node starts."]
    if more:
        parts.append(f"Up to {more} more can start on demand.")
    return " ".join(parts)


def _amount(nodes: int, gpus: int) -> str:
    return f"{counted(nodes, 'node')} and {counted(gpus, 'GPU')}" if nodes or gpus else ""


def _shape(side: dict[str, Any] | None) -> str:
    return f"{side['min']:,} to {side['max']:,} {side['size']}" if side else "none"


def some(names: Sequence[str], limit: int = 3) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def totals(report: Report) -> str:
    levels = Counter(finding.level for finding in report.findings)
    parts = [counted(len(report.resources), "resource")]
    if report.changes is not None:
        ops = Counter(change.op for change in report.changes)
        parts.append(f"Changes: {', '.join(f'{count} {op}' for op, count in ops.items()) or 'none'}")
    parts.append(f"Findings: {', '.join(f'{levels[level]:,} {level}' for level in LEVELS)}")
    return ". ".join(parts) + "."


def _place(finding: Finding) -> str:
    where = ":".join(str(part) for part in (finding.file, finding.line) if part)
    return f"{where} {finding.resource}".strip()


def _label(change: Change) -> str:
    kind = change.type.rpartition(":")[2]
    return f"{_SHORT_KINDS.get(kind, kind)} {change.name}"
