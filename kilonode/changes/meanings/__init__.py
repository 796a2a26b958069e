"""What a change means to running nodes, jobs, people and history, from the resources and the inputs that differ."""

from collections.abc import Iterator

from kilonode.changes import flags
from kilonode.changes.effects import Effect, Harm, together, unknown
from kilonode.changes.meanings import by_kind, networks, objects, roles, scale_sets, teams, vms
from kilonode.changes.pods import is_object
from kilonode.changes.surroundings import Surroundings, image_versions
from kilonode.changes.update import MACHINE, RUN_COMMAND, SCALE_SET, TEMPLATE, Step, Update
from kilonode.core.azure.tags import READ_BY_MACHINES
from kilonode.core.model.values import changed
from kilonode.core.objects import HELM_RELEASE

# What the other parts of a machine's meaning cover.
_EXPLAINED = {"tags", "zones", "sku", "virtualMachineProfile", "hardwareProfile", "userData", "scheduledEventsPolicy"}


def of(update: Update) -> list[Effect]:
    """One for each step. Its text is empty only where the change is known to disturb nothing."""
    around = Surroundings(update)
    return [together(_effects(step, around)) for step in update.steps]


def _effects(step: Step, around: Surroundings) -> Iterator[Effect]:
    if step.op == "update" and not step.differing:
        return
    if step.op == "delete" and step.resource.options.get("retainOnDelete"):
        yield Effect(Harm.CHANGES, "leaves the stack, but is not deleted")
    elif step.op == "update" and step.differing == ["tags"] and _is_only_retagged(step):
        yield Effect(Harm.NONE, "changes only its tags, which restarts nothing")
    elif is_object(step.resource):
        yield from list(teams.of_queues(step, around)) or objects.effects(step, around)
    elif step.kind == RUN_COMMAND:
        yield from vms.of_command(step, around)
    elif step.kind in (MACHINE, SCALE_SET):
        yield from _machine(step, around)
    else:
        yield from list(_particular(step, around)) or [by_kind.effect(step, first=around.is_first(step))]


def _is_only_retagged(step: Step) -> bool:
    """Some tags are read by a machine or the autoscaler, and a script runs again whatever has changed."""
    old, new = ((side.inputs.get("tags") or {}) if side else {} for side in (step.old, step.new))
    if step.kind in (RUN_COMMAND, "AzureCliScript") or not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    return not any(READ_BY_MACHINES.fullmatch(name) for name in changed(old, new))


def _machine(step: Step, around: Surroundings) -> list[Effect]:
    found = list(scale_sets.effects(step, around) if step.kind == SCALE_SET else vms.effects(step, around.update))
    if step.op == "update":
        found += flags.meanings(*step.machines)
        explained = set(_EXPLAINED)
        if step.was_member and step.wipes_data:
            explained.add("storageProfile")
        if step.changes("sku.capacity") and not step.changes("upgradePolicy.mode"):
            explained.add("upgradePolicy")  # A batch is a percentage of the count.
        if others := [key for key in step.differing if key not in explained]:
            found.append(unknown(f"its {', '.join(others)}"))
    return found or [unknown(f"its {', '.join(step.differing)}")]


def _particular(step: Step, around: Surroundings) -> Iterator[Effect]:
    """Where the inputs or other resources tell more than the kind and the operation do."""
    if step.kind == TEMPLATE and step.op == "create" and image_versions(step.resource) & around.baked:
        text = "moves the recipe of an image to another network. The image exists, and is not baked again"
        yield Effect(Harm.CHANGES, text)
    elif step.kind == "PrivateKey" and step.destroys and step.resource.urn in around.ssh_keys:
        text = "discards the SSH key for good. Workers of release 0.1.0 accept no other until their update, so save it"
        yield Effect(Harm.CUTS_OFF, text)
    elif step.kind == "SelfSignedCert" and step.destroys and "people-ca-" in step.resource.name:
        text = "withdraws the admin's kubeconfig, and each certificate that was signed for a person. Export the new one"
        yield Effect(Harm.CUTS_OFF, text)
    elif step.resource.type == HELM_RELEASE:
        yield from teams.of_chart(step, around)
    elif step.kind == "RoleAssignment":
        yield from roles.effects(step, around)
    elif step.op == "update":
        yield from networks.effects(step)
