"""What a change to a scale set means: how many VMs it has, and which of them the change reaches."""

from collections.abc import Iterator

from kilonode.changes import nodes
from kilonode.changes.effects import Effect, Harm, counted
from kilonode.changes.meanings import api_servers, workers
from kilonode.changes.surroundings import Surroundings
from kilonode.changes.update import Step
from kilonode.core.model.values import at
from kilonode.offline.cloud import Cloud
from kilonode.offline.providers.azure.changes import refusals


def effects(step: Step, around: Surroundings) -> Iterator[Effect]:
    noun = "VM"
    if any(step.runs("kube-apiserver")):
        noun = "API server"
    elif any(step.sides(lambda machine: machine.is_worker)):
        noun = "worker"
    if step.destroys:
        yield _deleted(step, noun)
    elif step.op == "create":
        yield from _created(step, noun)
    else:
        yield from _updated(step, noun, around)
        if _is_refused(step):
            yield Effect(Harm.RESTARTS, "Azure refuses this for a scale set that exists, so the update stops here")


def _deleted(step: Step, noun: str) -> Effect:
    text = f"deletes a scale set and its running {'nodes' if noun == 'worker' else f'{noun}s'}"
    if step.new:
        text += ", then makes it again"
    if noun == "worker" and step.sides(lambda machine: machine.min)[0] == 0:
        text += ", so the update will check that it has no VMs, and refuses otherwise"
    elif noun == "worker":
        text += ". Their jobs are killed, and Azure may not give the VMs back"
    return Effect(Harm.DESTROYS, text)


def _created(step: Step, noun: str) -> Iterator[Effect]:
    count, bounds = step.sides(lambda machine: machine.count)[1], step.sides(lambda machine: machine.bounds)[1]
    size = f"{bounds[0]} to {bounds[1]} {noun}s" if bounds else counted(count, noun)
    yield Effect(Harm.CHANGES, f"adds a scale set of {size}")
    if bounds and bounds[0]:
        yield Effect(Harm.CHANGES, f"starts {counted(bounds[0], 'node')}")


def _updated(step: Step, noun: str, around: Surroundings) -> Iterator[Effect]:
    had, count = step.sides(lambda machine: machine.count)
    old_bounds, bounds = step.sides(lambda machine: machine.bounds)
    # The capacity of an autoscaled set is only written back as it was read.
    recounted = had != count and not (old_bounds and bounds)
    reaches = step.changes("virtualMachineProfile") or step.resized
    if recounted:
        harm = Harm.RESTARTS if (count or 0) < (had or 0) else Harm.CHANGES
        yield Effect(harm, f"goes from {had} to {counted(count, noun)}")
    if reaches:
        yield from _upgrade(step, noun, count or had or 0, around)
    if noun == "worker":
        yield from (retagged := list(workers.of_tags(step)))
        reaches = reaches or bool(retagged)
    if step.changes("zones"):
        yield Effect(Harm.CHANGES, f"puts new {noun}s in other zones, and moves no running one")
    if old_bounds != bounds:
        yield from _bounds(step, around, alone=not reaches)
    elif not (reaches or recounted or step.changes("zones")):
        yield Effect(Harm.ADDS, f"restarts no {noun}")
    if all(step.runs("kube-apiserver")):
        yield from api_servers.effects(step, around)


def _upgrade(step: Step, noun: str, count: int, around: Surroundings) -> Iterator[Effect]:
    mode = at(step.resource.inputs, "upgradePolicy.mode")
    if mode == "Automatic":
        yield Effect(Harm.RESTARTS, f"may restart {counted(count, noun)} at once")
    elif mode == "Rolling":
        batch = step.sides(lambda machine: machine.batch(count))[1] or 1
        yield Effect(Harm.RESTARTS, f"rolls {counted(count, noun)}, {batch if batch > 1 else 'one'} at a time")
    elif noun == "worker":
        yield from workers.of_model(step, around)
    else:
        yield Effect(Harm.CHANGES, f"reaches new {noun}s only")
    old, new = step.sides(lambda machine: machine.size.gpus)
    if old is not None and new is not None and old != new:
        yield Effect(Harm.CHANGES, f"each new one has {counted(new, 'GPU')}, not {old}")


def _bounds(step: Step, around: Surroundings, *, alone: bool) -> Iterator[Effect]:
    old, new = step.sides(lambda machine: machine.bounds)
    raised = (new[0] if new else 0) - (old[0] if old else 0)
    was, now = (f"{side[0]}..{side[1]}" if side else "none" for side in (old, new))
    only = " only" if alone and raised <= 0 else ""
    yield Effect(Harm.CHANGES, f"changes the autoscaler's bounds{only}, from {was} to {now}")
    if raised > 0:
        yield Effect(Harm.CHANGES, f"starts {counted(raised, 'node')}, unless that many more run already")
    if not old or not new or (fewer := max(old[0] - new[0], old[1] - new[1])) <= 0:
        return
    text = f"lets up to {counted(fewer, 'node')} go, each once it is idle: until then the set keeps its VMs and jobs"
    yield Effect(Harm.CHANGES, text)
    if raised < 0:
        text = "the nodes that it sheds are deleted as they go idle, and Azure may not give them back"
        yield Effect(Harm.DESTROYS, text)
    if old[0] == 0 and step.sides(nodes.pool)[1] in around.growing_pools:
        text = "another set of the pool grows. Unless the pool's `sets` ask for that, the update will check"
        yield Effect(Harm.CUTS_OFF, f"{text} that no VM is traded for a new one there, and refuses otherwise")


def _is_refused(step: Step) -> bool:
    kind = {"type": "Microsoft.Compute/virtualMachineScaleSets"}
    return bool(step.old and any(refusals(Cloud(), step.old.inputs | kind, step.resource.inputs | kind)))
