"""Whether a job that asks for RDMA stays in one InfiniBand fabric."""

from contextlib import suppress
from dataclasses import replace

from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Stack, Unreadable, each, get
from kilonode.core.names import FABRIC_LABEL, GPU

from ..rule import Mismatch, Mismatches, as_rule, for_each
from .jobs import EXCLUSIVE, gpu_pods, is_independent, serves
from .readers.pod_groups import Gang, PodGroups
from .readers.pods import Pod, Workload, workloads
from .readers.pools import Pools
from .readers.queues import Queues
from .readers.runtimes import pods_of

_KUEUE = "kueue.x-k8s.io"
_ONE, _ROOM = f"one value of {FABRIC_LABEL} for all of them", "a fabric that holds them all"

_GPUS_PER_NODE = 8

Gap = tuple[str, str, str]
"""What was found, what was wanted, and a remedy in place of the rule's."""


def _asks(pod: Pod) -> bool:
    with suppress(Unreadable):  # gang-required reports a pod whose resources cannot be read.
        return pod.asks_for(lambda key: key.startswith("rdma/"))
    return False


@as_rule(
    "rdma-one-fabric",
    what="A job of several pods that ask for RDMA is held to one InfiniBand fabric, which has room for it.",
    reason="No InfiniBand joins two fabrics, and NCCL hangs when its ranks are on both.",
    remedy="Run it as a Job or a JobSet in a team's namespace, whose queue chooses a fabric; `check --stack` knows of "
    "that. Or give every pod the same nodeSelector for kilonode/fabric.",
    cannot_see="Without a stack, the fabrics and the teams: a JobSet is then taken to be a team's. Nor what else runs "
    "there, a privileged pod that asks for no device, or whether a flavor of your own has that topology.",
)
@for_each(workloads)
def one_fabric(job: Workload, stack: Stack) -> Mismatches:
    own = [pod for pod in pods_of(job, stack) if _asks(pod)]
    if not own or serves(job) or is_independent(job):
        return
    groups, pools = stack.view(PodGroups), stack.view(Pools)
    gang = next((found for pod in own if isinstance(found := groups.joined(pod), Gang)), None)
    topologies = set(filter(None, job.annotated(EXCLUSIVE)))
    # Kilonode installs JobSet only beside the teams' queues.
    is_presumed = job.kind == "JobSet" and not pools.are_known and not topologies and not any(map(_named, own))
    is_queued = is_presumed or stack.view(Queues).admit_whole(job)

    def judge() -> Gap | None:
        members = {pod.identity: pod for pod in (*(groups.members(gang) if gang else ()), *own)}
        pods = [pod for pod in members.values() if _asks(pod) and pod.count]
        if is_queued and all(pod.owner.label == job.resource.label for pod in pods) and len(_all_named(pods)) < 2:
            return None  # job-can-start judges its size.
        if FABRIC_LABEL in topologies:  # Each of its Jobs gets one.
            jobs = (replace(pod, holders=pod.holders[3:]) for pod in pods)
            return next(filter(None, (_gap([pod], pools, held=True) for pod in jobs)), None)
        return _gap(pods, pools, held=_held_by_kueue(pods))

    # A gang is judged once, however many workloads are in it.
    if gap := stack.once((_gap, (gang.name, gang.group) if gang and len(own) == 1 else job), judge):
        yield Mismatch(job.resource, *gap)


@as_rule(
    "rdma-unused",
    what="A job that spans the nodes of a fabric should ask for their InfiniBand ports.",
    reason="Without them NCCL falls back to Ethernet in silence, with a small part of the bandwidth.",
    remedy="Add rdma/ib: 1 to the limits of its GPU containers.",
    cannot_see="Without a stack, any job that names no fabric. Nor whether its pods talk much.",
    level="advisory",
)
@for_each(workloads)
def unused(job: Workload, stack: Stack) -> Mismatches:
    with suppress(Unreadable):  # gang-required reports it.
        pods, pools = [pod for pod in pods_of(job, stack) if pod.uses_gpus], stack.view(Pools)
        if not gpu_pods(job) or not pods or any(map(_asks, pods)):
            return
        if any(get(each, "securityContext", "privileged") for pod in pods for each in pod.containers):
            return
        sets = {one for pod in pods for one in pools.sets(pod) if pools.room(pod, one)}
        on_fabrics = all(one.fabric for one in sets) if sets else all(map(_named, pods))
        gpus = sum(pod.count * pod.requests.get(GPU, 0) for pod in pods)
        if on_fabrics and gpus > max((one.size.gpus for one in sets), default=_GPUS_PER_NODE):
            yield Mismatch(
                job.resource, f"{gpus:.0f} GPUs on InfiniBand nodes, and no request for their ports", "rdma/ib"
            )


def _gap(pods: list[Pod], pools: Pools, held: bool) -> Gap | None:
    if (count := sum(pod.count for pod in pods)) < 2:
        return None
    found, named = f"{count} pods that ask for RDMA", [_named(pod) for pod in pods]
    held = held or (all(named) and len(_all_named(pods)) == 1)
    remedy = f"Name one fabric in place of {', '.join(sorted(_all_named(pods)))}." if all(named) else ""
    if not pools.are_known:
        return None if held else (f"{found}, and could span fabrics", _ONE, remedy)
    allowed = [{one for one in pools.sets(pod) if one.fabric} for pod in pods]
    if not held and len(reach := set().union(*allowed)) > 1:
        return f"{found}, and could span {len(reach)} fabrics", _ONE, remedy
    if not (shared := set.intersection(*allowed)):
        names = sorted(one.fabric for one in pools.all if one.fabric)[:10]
        remedy = f"Select one of {', '.join(names)}." if names else "Give a pool infiniband: true, or ask for no RDMA."
        return f"{found}, and select no fabric of this cluster", _ROOM, remedy
    if not any(_holds(fabric, pods, pools) for fabric in shared):
        largest = max(shared, key=lambda fabric: (fabric.max, fabric.name))
        remedy = "Make the job smaller, or the fabric larger (cluster.pools.NAME.sets)."
        return f"{found}, which do not fit the {largest.max} nodes of {largest.fabric}", _ROOM, remedy
    return None


def _holds(fabric: Machine, pods: list[Pod], pools: Pools) -> bool:
    """Each pod takes its share of the fabric."""
    rooms = [pools.room(pod, fabric) for pod in pods]
    return all(rooms) and sum(pod.count / room for pod, room in zip(pods, rooms, strict=True)) <= 1 + 1e-9


def _named(pod: Pod) -> set[str]:
    """The fabrics to which the pod holds itself. Empty if it may go to any."""
    if name := get(pod.spec, "nodeSelector", FABRIC_LABEL):
        return {str(name)}
    terms = [
        {
            str(value)
            for expression in each(term, "matchExpressions")
            if (get(expression, "key"), get(expression, "operator")) == (FABRIC_LABEL, "In")
            for value in each(expression, "values")
        }
        for term in pod.node_terms
    ]
    return set().union(*terms) if all(terms) else set()


def _all_named(pods: list[Pod]) -> set[str]:
    return {name for pod in pods for name in _named(pod)}


def _held_by_kueue(pods: list[Pod]) -> bool:
    """Kueue places each template's pods by themselves, unless they share a group. It skips a job with no queue."""

    def asks(pod: Pod) -> bool:
        queue = f"{_KUEUE}/queue-name"
        queued = pod.owner.get("metadata", "labels", queue) or pod.labels.get(queue)
        return bool(queued) and pod.annotations.get(f"{_KUEUE}/podset-required-topology") == FABRIC_LABEL

    groups = {
        pod.annotations.get(f"{_KUEUE}/podset-group-name") or pod.labels.get(f"{_KUEUE}/pod-group-name") or pod
        for pod in pods
    }
    return all(map(asks, pods)) and len(groups) == 1
