"""Whether a job that asks for RDMA stays in one InfiniBand fabric."""

from contextlib import suppress

from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Stack, Unreadable, each, get
from kilonode.core.names import FABRIC_LABEL

from ..rule import Mismatch, Mismatches, as_rule, for_each
from .jobs import is_independent, serves
from .readers.pod_groups import Gang, PodGroups
from .readers.pods import Pod, Workload, workloads
from .readers.pools import Pools

_KUEUE = "kueue.x-k8s.io"
_ONE, _ROOM = f"one value of {FABRIC_LABEL} for all of them", "a fabric that holds them all"

Gap = tuple[str, str]


def _asks(pod: Pod) -> bool:
    with suppress(Unreadable):  # gang-required reports a pod whose resources cannot be read.
        return pod.asks_for(lambda key: key.startswith("rdma/"))
    return False


@as_rule(
    "rdma-one-fabric",
    what="A job of several pods that ask for RDMA is held to one InfiniBand fabric, which has room for it.",
    reason="No InfiniBand joins two fabrics, and NCCL hangs when its ranks are on both.",
    remedy="Give every pod the same nodeSelector for kilonode/fabric. Under Kueue, annotate them "
    "kueue.x-k8s.io/podset-required-topology: kilonode/fabric.",
    cannot_see="Without a stack, the fabrics and their sizes. Nor what else runs there, a privileged pod that asks "
    "for no device, a TrainJob's runtime, or whether Kueue's flavor has that topology.",
)
@for_each(workloads)
def one_fabric(job: Workload, stack: Stack) -> Mismatches:
    own = [pod for pod in job.readable_pods if _asks(pod)]
    if not own or job.kind == "TrainJob" or serves(job) or is_independent(job):
        return
    groups = stack.view(PodGroups)
    gang = next((found for pod in own if isinstance(found := groups.joined(pod), Gang)), None)

    def judge() -> Gap | None:
        members = {pod.identity: pod for pod in (*(groups.members(gang) if gang else ()), *own)}
        return _gap([pod for pod in members.values() if _asks(pod) and pod.count], stack.view(Pools))

    # A gang is judged once, however many workloads are in it.
    if gap := stack.once((_gap, (gang.name, gang.group) if gang and len(own) == 1 else job), judge):
        yield Mismatch(job.resource, *gap)


def _gap(pods: list[Pod], pools: Pools) -> Gap | None:
    if (count := sum(pod.count for pod in pods)) < 2:
        return None
    found, named = f"{count} pods that ask for RDMA", [_named(pod) for pod in pods]
    held = _held_by_kueue(pods) or (all(named) and len(set().union(*named)) == 1)
    if not pools.are_known:
        return None if held else (f"{found}, and could span fabrics", _ONE)
    allowed = [{one for one in pools.sets(pod) if one.fabric} for pod in pods]
    if not held and len(reach := set().union(*allowed)) > 1:
        return f"{found}, and could span {len(reach)} fabrics", _ONE
    if not (shared := set.intersection(*allowed)):
        return f"{found}, and select no fabric of this cluster", _ROOM
    if not any(_holds(fabric, pods, pools) for fabric in shared):
        largest = max(shared, key=lambda fabric: (fabric.max, fabric.name))
        return f"{found}, which do not fit the {largest.max} nodes of {largest.fabric}", _ROOM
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
