"""A rule: a pure function from a stack to what is wrong in it, with the words that explain it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar

from kilonode.core.findings import Finding
from kilonode.core.model import clusters
from kilonode.core.model.resources import Resource, Stack, Unreadable
from kilonode.core.model.secrets import boot_data

T = TypeVar("T")


class Mismatch(NamedTuple):
    resource: Resource
    found: str
    wanted: str
    remedy: str = ""
    """For this cause, in place of the rule's."""


Mismatches = Iterator[Mismatch | Unreadable]
Check = Callable[[Stack], Mismatches]


@dataclass(frozen=True)
class Rule:
    name: str
    check: Check
    what: str
    reason: str
    remedy: str
    """It suits any program, and names our own setting in brackets."""
    level: Literal["mandatory", "advisory"] = "mandatory"
    disagreement: str = ""
    """Where other linters advise the opposite, and why we do not."""
    across_clusters: bool = False
    """Whether the check gets the whole stack at once. Otherwise it gets one cluster at a time."""
    cannot_see: str = ""
    """What a pass does not prove."""
    needs_roles: bool = True
    """Whether a rule of the cluster pack fails on a machine whose role cannot be read."""
    judges_files: bool = False
    """Whether it can have a finding in files. Only then can `kilonode check` call its waiver unused."""

    def judge(self, stack: Stack) -> list[Finding]:
        parts = stack.view(clusters.apart)
        found = (finding for part in ([stack] if self.across_clusters else parts) for finding in self._findings(part))
        # Any rule may quote a value that is a credential, and plain `pulumi preview` prints what a pack says.
        return [
            replace(finding, message=stack.view(boot_data.redacted).redactor.message(finding.message))
            for finding in dict.fromkeys(found)
        ]

    def _findings(self, stack: Stack) -> Iterator[Finding]:
        try:
            yield from map(self._finding, self.check(stack))
        except Unreadable as error:
            # The rule stopped short, so waiving this would hide the resources that it never reached.
            yield replace(self._finding(error), waivable=False)

    def _finding(self, seen: Mismatch | Unreadable) -> Finding:
        if isinstance(seen, Unreadable):
            message = f"cannot be judged: {seen}"
        else:
            message = f"found {seen.found}, wanted {seen.wanted}. {seen.remedy or self.remedy}"
        where = seen.resource
        return Finding(self.name, self.level, where.label, message, where.file, where.line, where.urn)


def as_rule(name: str, **fields: Any) -> Callable[[Check], Rule]:
    return lambda check: Rule(name, check, **fields)


def for_each(subjects: Callable[[Stack], Iterable[T]]) -> Callable[[Callable[[T, Stack], Mismatches]], Check]:
    """Makes a check out of the judge of one subject. A subject that cannot be read does not hide the others."""

    def over(judge: Callable[[T, Stack], Mismatches]) -> Check:
        def check(stack: Stack) -> Mismatches:
            for subject in stack.view(subjects):
                try:
                    yield from judge(subject, stack)
                except Unreadable as error:
                    yield error

        return check

    return over
