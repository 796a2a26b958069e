"""A report as a screen of text: the findings, what a change means, what each component holds, and the diffs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from kilonode.cli.formats import groups
from kilonode.core.model.machines import Machine, machines
from kilonode.core.model.resources import Resource, Unreadable
from kilonode.core.report import Change, Report, stack_of

_LEVELS = {"mandatory": "bold red", "advisory": "yellow", "waived": "dim"}
_DIFF = {"+": "green", "-": "red", "@": "cyan"}
Owners = tuple[Resource, ...]


def render(report: Report) -> str:
    parts: list[RenderableType] = []
    if lines := groups.headline(report):
        parts += [_plain(lines[0], "bold"), *(_plain(f"  {pool}") for pool in lines[1:]), ""]
    table: list[RenderableType] = [_table(report), ""] if any(resource.urn for resource in report.resources) else []
    mandatory, others = _findings(report, "mandatory"), _findings(report, "advisory", "waived")
    if report.changes is None:
        parts += [*table, *mandatory, *others]
    else:
        parts += [*mandatory, *_meanings(report.changes), *others, *table, *_diffs(report.changes)]
    # In a log or a pipe, a finding stays on one line, where grep finds it.
    is_terminal, printed = Console().is_terminal, StringIO()
    console = Console(file=printed, force_terminal=is_terminal, width=None if is_terminal else 10_000)
    console.print(Group(*parts, _verdict(report)))
    return "\n".join(line.rstrip(" ") for line in printed.getvalue().splitlines())


def _table(report: Report) -> Table:
    stack = stack_of(report.resources)
    ops = {resource.urn: resource.op for resource in report.resources}
    components = {r.urn for r in report.resources if not (r.options.get("provider") or r.type.startswith("pulumi:"))}
    by_resource = {machine.resource: machine for machine in machines(stack)}
    # Two levels of components fit a screen. Deeper ones count towards the one that holds them.
    tree: dict[Owners, dict[Owners, list[Resource]]] = defaultdict(lambda: defaultdict(list))
    for resource in stack.resources:
        owners = _components(resource, components)[:2]
        tree[owners[:1]][owners].append(resource)
    table = Table("Component", "Resources", "Machines", box=None, pad_edge=False)
    for owners, members in (row for rows in tree.values() for row in sorted(rows.items(), key=lambda row: len(row[0]))):
        label = "  " * (len(owners) - 1) + owners[-1].name if owners else "other"
        counts = ", ".join(f"{count} {op}" for op, count in Counter(ops[str(r.urn)] for r in members).items())
        kept = [by_resource[r] for r in members if r in by_resource and ops[str(r.urn)] != "delete"]
        table.add_row(_plain(label), counts, Text("\n".join(_sizes(kept))))
    return table


def _diffs(changes: list[Change]) -> Iterator[RenderableType]:
    for diff, names in groups.diffs(changes).items():
        yield _plain(groups.some(names), "bold")
        yield from (_plain(f"  {line}", _DIFF.get(line[:1], "")) for line in diff.splitlines())
        yield ""


def _meanings(changes: list[Change]) -> Iterator[RenderableType]:
    for (op, meaning), names in groups.effects(changes).items():
        yield Text.assemble((op, "bold"), " ", _plain(", ".join(names)))
        yield from _paragraph(meaning)


def _findings(report: Report, *levels: str) -> Iterator[RenderableType]:
    from_files = any(finding.file for finding in report.findings)
    for found in groups.findings(report):
        if found.level not in levels:
            continue
        heading = Text.assemble((found.level, _LEVELS[found.level]), " ", (found.rule, "bold"))
        if from_files:
            # Each on a line of its own, where an editor can follow it.
            yield heading
            yield from (_plain(f"  {place}") for place in found.places)
        else:
            yield Text.assemble(heading, ": ", _plain(groups.some(found.places)))
        yield from _paragraph(found.message)


def _paragraph(text: str) -> Iterator[RenderableType]:
    if text:
        yield Padding(_plain(text), (0, 0, 0, 2), expand=False)
    yield ""


def _verdict(report: Report) -> Text:
    word = ("Passed", "bold green") if report.passed else ("Failed", "bold red")
    return Text.assemble(word, f": {groups.totals(report)}")


def _plain(text: str, style: str = "") -> Text:
    """Names and values come from users' files, and must not steer the terminal."""
    return Text("".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text), style)


def _components(resource: Resource | None, urns: set[str]) -> Owners:
    """The components that a resource is in, or is, from the outermost."""
    if resource is None:
        return ()
    above = _components(resource.parent, urns)
    return (*above, resource) if resource.urn in urns else above


def _sizes(found: list[Machine]) -> Iterator[str]:
    counts: Counter[tuple[str, str]] = Counter()
    for machine in found:
        with suppress(Unreadable):  # The table is a summary, and the findings name what cannot be read.
            counts["up to " if machine.is_autoscaled else "", machine.size_name] += machine.max
    for (bound, size), count in sorted(counts.items(), key=lambda row: row[0][0]):
        yield f"{bound}{count:,} {size}"
