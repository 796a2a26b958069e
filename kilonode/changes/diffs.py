"""Unified diffs of inputs and decoded files, with nothing said twice."""

import bisect
import difflib
import shlex
from collections.abc import Iterator

import yaml

from kilonode.changes.contents import Contents
from kilonode.changes.update import MACHINE, RUN_COMMAND, TEMPLATE, Step, Update
from kilonode.core.model.values import at, items, strings
from kilonode.offline.engine import SECRET

_INPUTS = "inputs"
# A new resource is compared with this many on each side of it by name, so that the cost stays linear.
_NEIGHBOURS = 25
Texts = dict[str, str]


def of(update: Update) -> Iterator[str]:
    """One for each step. A new stack has nothing to differ from, so its diffs are empty."""
    if not update.before:
        yield from ("" for _ in update.steps)
        return
    machines = [side for step in update.all if step.kind == MACHINE for side in (step.before, step.after)]
    carried = {shlex.quote(text) for side in machines for text in side.files.values() if "\n" in text}
    known = sorted((step for step in update.all if step.old), key=_order)
    created = [step for step in update.steps if step.op == "create"]
    for step in update.steps:
        if step.op == "delete" and step.kind == TEMPLATE and any(_image(new) == _image(step) for new in created):
            yield "# A new template takes its place, and that one's diff shows what differs"
            continue
        hidden = carried if step.kind == RUN_COMMAND else set()
        before, after = _texts(step.before, hidden), _texts(step.after, hidden)
        heading = ""
        if step.op == "delete":
            before = {_INPUTS: before.get(_INPUTS, "")}
        elif step.op == "create" and step.after.files:
            # Hundreds of lines that a neighbour has already would hide the few that are new.
            place = bisect.bisect(known, _order(step), key=_order)
            if model := _most_like(step, known[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]):
                before = _texts(model.after if model.new else model.before, hidden)
                heading = f"# Compared with {model.resource.name}\n"
            known.insert(place, step)
        lines = [line for name in before | after for line in _unified(name, before.get(name), after.get(name))]
        yield heading + "\n".join([*lines, *_unseen(step, bool(lines))])


def _order(step: Step) -> tuple[str, str]:
    return step.kind, step.resource.name


def _image(step: Step) -> list[tuple[str | None, str]]:
    """With the template's parent, since two clusters give their images the same names."""
    return [(step.resource.parent, at(target, "runOutputName")) for target in items(step.resource.inputs, "distribute")]


def _texts(contents: Contents, carried: set[str]) -> Texts:
    files = dict(contents.files)
    for text in sorted(carried, key=len, reverse=True):
        files = {path: script.replace(text, "(as in the user data)") for path, script in files.items()}
    if not contents.settings:
        return files
    return {_INPUTS: yaml.safe_dump(contents.settings, allow_unicode=True, width=10_000)} | files


def _unified(name: str, old: str | None, new: str | None) -> Iterator[str]:
    names = ["/dev/null" if text is None else name for text in (old, new)]
    lines = [text.removesuffix("\n").split("\n") if text else [] for text in (old, new)]
    yield from difflib.unified_diff(lines[0], lines[1], names[0], names[1], n=2, lineterm="")
    if old != new and lines[0] == lines[1]:
        yield f"# {name} changes only in its last line break"


def _unseen(step: Step, shown: bool) -> Iterator[str]:
    if not step.old or not step.new:
        return
    for key in step.new.options.get("diffs", []):
        old, new = step.values(key)
        if old == new and SECRET in strings(new):
            shown = True
            yield f"# A secret in {key} changes"
    if not shown and step.before.files != step.after.files:
        yield "# Only the files that it carries change. Its machine's diff shows them"
    elif not shown:
        yield "# No input differs. Pulumi lists a resource anyway while its provider's settings are not yet known"


def _most_like(step: Step, others: list[Step]) -> Step | None:
    def lines(contents: Contents) -> set[str]:
        return {line for text in contents.files.values() for line in text.splitlines()}

    def likeness(other: Step) -> tuple[float, float]:
        theirs = lines(other.after if other.new else other.before)
        names = difflib.SequenceMatcher(None, step.resource.name, other.resource.name)
        return len(own & theirs) / len(own | theirs), names.ratio()

    own = lines(step.after)
    best = max((other for other in others if other.kind == step.kind), key=likeness, default=None) if own else None
    return best if best and likeness(best)[0] > 0.5 else None
