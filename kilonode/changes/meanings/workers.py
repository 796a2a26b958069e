"""How a change to a workers' scale set reaches its running nodes, and what they keep until it does."""

from collections.abc import Iterator

from kilonode.changes import nodes
from kilonode.changes.effects import Effect, Harm, listed
from kilonode.changes.surroundings import Surroundings
from kilonode.changes.update import Step
from kilonode.core import names
from kilonode.core.model.machines import Machine
from kilonode.core.model.values import changed

IMAGE = "virtualMachineProfile.storageProfile.imageReference.id"
SSH_KEYS = "virtualMachineProfile.osProfile.linuxConfiguration.ssh"
# A setting of the bake, and what a node of the old image keeps.
_BAKED = {
    "KUBERNETES": "Kubernetes {}",
    "GPU_DRIVER": "the GPU driver {}",
    "REVISION": "their unpatched system",
    "PACKAGES": "their old packages",
    "PRELOAD_IMAGES": "their old preloaded images",
}
_NEW_KEY = "running nodes refuse the old SSH key within a minute, but for any of release 0.1.0 that await their update"
_OLD_KEY = "running nodes still accept the old SSH key, and not the new one, until they are updated"


def of_model(step: Step, around: Surroundings) -> Iterator[Effect]:
    """Of a change to the size or the VMs' profile."""
    is_revised = len(set(_tag(step, names.REVISION_TAG))) > 1
    held = _why_held(step, around) if is_revised else ""
    kept = listed(_kept(step, around))
    if is_revised and not held:
        yield _rolled(step)
        if kept:
            yield Effect(Harm.CHANGES, f"until then running nodes keep {kept}")
    elif is_revised or not _is_only_relabelled(step):
        yield Effect(Harm.CHANGES, f"reaches new workers only{held}")
        old, new = step.sides(lambda machine: machine.bounds)
        if old and new and new[0] == new[1] <= old[0]:
            text = "the set is full (min = max) and starts none, so this reaches no running node"
            if step.resized and old == new:
                text += ", and no node or GPU goes or starts"
            yield Effect(Harm.CHANGES, f"{text} until a VM is replaced")
        if kept:
            yield Effect(Harm.CHANGES, f"running nodes keep {kept}")
    if step.resized:
        mixed = "fabric" if step.sides(lambda machine: machine.fabric)[1] else "pool"
        text = f"a VM that is added or replaced has the new size, which makes a mixed {mixed}: one job may get both"
        yield Effect(Harm.RESTARTS, text)
    if step.changes(SSH_KEYS):
        yield Effect(Harm.CUTS_OFF, _NEW_KEY if step.sides(_asks_the_vault)[0] else _OLD_KEY)


def of_tags(step: Step) -> Iterator[Effect]:
    """Repair takes its orders from a set's tags."""
    for part in ("label", "taint"):
        if keys := changed(*_template(step, part)):
            yield Effect(Harm.CHANGES, f"changes running nodes' {part}s ({', '.join(keys)}) at once, and evicts no job")
    old, new = _tag(step, names.MAX_UNAVAILABLE_TAG)
    if old and old != new and _is_none(new):
        yield Effect(Harm.CHANGES, "updates no more nodes, though one that is being reimaged finishes")
    elif old and old != new:
        yield Effect(Harm.RESTARTS, f"reimages outdated nodes as they go idle, up to {new} at once in place of {old}")


def _asks_the_vault(machine: Machine) -> bool:
    return any("AuthorizedKeysCommand" in text for text in machine.user_data.files.values())


def _tag(step: Step, name: str) -> tuple[str | None, str | None]:
    return step.sides(lambda machine: machine.tags.get(name))


def _is_none(most: str | None) -> bool:
    return most in (None, "0", "0%")


def _is_only_relabelled(step: Step) -> bool:
    """The user data has the labels and taints too, for a node's first moments."""
    relabelled = any(changed(*_template(step, part)) for part in ("label", "taint"))
    old, new = (profile or {} for profile in step.values("virtualMachineProfile"))
    return relabelled and not step.resized and changed(old, new) == ["userData"]


def _why_held(step: Step, around: Surroundings) -> str:
    """As the end of a sentence. Empty if running nodes are updated."""
    owner, pool = step.sides(nodes.pool)[1] or (None, "")
    if step.resized:
        return ", since a node of another size is not updated"
    if owner in around.unrepaired:
        return ", since repair is off"
    if _is_none(_tag(step, names.MAX_UNAVAILABLE_TAG)[1]):
        return ", since maxUnavailable is 0"
    if pool == names.SYSTEM and step.sides(lambda machine: machine.max)[1] == 1:
        return ", since the only system node cannot be drained"
    return ""


def _rolled(step: Step) -> Effect:
    if step.sides(lambda machine: machine.pool)[1] == names.SYSTEM:
        return Effect(Harm.RESTARTS, "drains and reimages one node at a time, which moves the add-ons")
    most = _tag(step, names.MAX_UNAVAILABLE_TAG)[1]
    text = f"reimages each node once it is idle, one first and then up to {most} at once, which wipes its local disk"
    return Effect(Harm.RESTARTS, f"{text}. No job is stopped, and no VM is deleted")


def _kept(step: Step, around: Surroundings) -> Iterator[str]:
    if step.resized and (size := step.sides(lambda machine: machine.size_name)[0]):
        yield f"the size {size} (at its price)"
    if step.changes(IMAGE):
        old, new = (around.recipes.get(image, {}) for image in step.values(IMAGE))
        known = [text.format(*old[key]) for key, text in _BAKED.items() if key in old and old[key] != new.get(key)]
        yield from known if known and new else ["their image"]


def _template(step: Step, part: str) -> list[dict[str, str]]:
    return [side or {} for side in step.sides(lambda machine: machine.node_template(part))]
