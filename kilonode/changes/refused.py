"""The refused changes of an update. Neither `protect: false` nor a waiver lets them pass."""

from collections.abc import Iterator, Sequence

from kilonode.changes import facts
from kilonode.changes.update import Step, Update
from kilonode.core import refusals
from kilonode.core.findings import Finding
from kilonode.core.refusals import REBUILD, Refusal


def findings(
    update: Update, secrets: tuple[facts.Secrets, facts.Secrets], by_program: Sequence[Refusal] = ()
) -> list[Finding]:
    """`by_program` is what plain `pulumi up` would refuse, which can add what only the settings show."""
    found = refusals.compare(*facts.of(update, secrets))
    said = {(refusal.rule, refusal.setting) for refusal in found}
    found += [refusal for refusal in by_program if (refusal.rule, refusal.setting) not in said]
    found += [refusal for step in update.all for refusal in _of_resource(step, update)]
    waived = {*refusals.allowed()} & {*refusals.ROUTINE}
    return [
        Finding(rule, "waived" if rule in waived else "mandatory", resource or setting, reason)
        for rule, setting, reason, resource in sorted(found, key=lambda refusal: refusal.rule)
    ]


def _of_resource(step: Step, update: Update) -> Iterator[Refusal]:
    """What only an edit of the program can do, and only the engine sees."""
    name = step.resource.name
    for reason in facts.unread(step, update):
        yield Refusal("destroys-state", "", f"{reason}. {REBUILD}", name)
    if not step.old or not step.destroys or step.was_member:
        return
    if what := update.irreplaceable.get(step.old.urn):
        yield Refusal("destroys-state", "", f"is {what}, and this change would {step.op} it. {REBUILD}", name)
    elif step.old.protect and (not step.new or step.new.protect):
        reason = f"is protected, and this change would {step.op} it. Undo the change, or lift `protect` first"
        yield Refusal("protected", "", reason, name)
