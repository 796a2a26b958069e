"""Whether what a cluster has accepted could ever start there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kilonode.core.errors import suggest
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Resource, Stack, Unreadable, each, get, peek
from kilonode.core.names import FABRIC_LABEL

from ..rule import Mismatch, Mismatches, as_rule, for_each
from .jobs import EXCLUSIVE, is_independent
from .readers.cluster import Cluster, home_of
from .readers.markers import Schedulers, markers, scheduler_of
from .readers.nodes import Nodes, Obstacle
from .readers.objects import api_group, of_kind
from .readers.pods import Pod, Workload, daemon_sets, workloads
from .readers.queues import QUEUE_LABEL, Queues, Quota, covers
from .readers.runtimes import pods_of

# Any other operator may add a selector or a toleration of its own.
_PLAIN = ("", "apps", "batch", "jobset.x-k8s.io", "kubeflow.org", "trainer.kubeflow.org", "ray.io")
_OUR_AGENTS = ("node-exporter", "dcgm-exporter", "k8s-device-plugin", "k8s-rdma-shared-dev-plugin", "flannel")
_STARTS = "what can start on this cluster"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def _in_a_cluster(stack: Stack) -> list[Workload]:
    if not stack.view(Cluster).is_known or not stack.view(Nodes).sets:
        return []
    plain = (job for job in stack.view(workloads) if api_group(job.resource) in _PLAIN)
    return [job for job in plain if not job.kind.endswith(("DaemonSet", "Runtime", "PodTemplate"))]


@for_each(_in_a_cluster)
def _workloads(job: Workload, stack: Stack) -> Mismatches:
    cluster, nodes = stack.view(Cluster), stack.view(Nodes)
    if job.kind == "PersistentVolumeClaim":
        found = [*_unbound(job.resource.inputs, "a claim", stack)]
    else:
        pods = [pod for pod in pods_of(job, stack) if pod.count]
        found = [obstacle for pod in pods if (obstacle := nodes.obstacle(pod))] or [*_too_large(job, pods, stack)]
        found += [obstacle for pod in pods for obstacle in _lacking(pod, stack)]
    for template in job.resource.each("spec", "volumeClaimTemplates"):
        found += _unbound(template, "a claim template", stack)
    queue = job.resource.get("metadata", "labels", QUEUE_LABEL)
    is_queued = queue and cluster.is_whole and stack.view(Queues).teams_of(job.resource)
    if is_queued and not cluster.find("LocalQueue", queue, home_of(job.resource)):
        found.append(Obstacle(f"the queue {queue}, which the team does not have", f"Leave out {QUEUE_LABEL}."))
    yield from (Mismatch(job.resource, obstacle.found, _STARTS, obstacle.remedy) for obstacle in found)


@for_each(lambda stack: of_kind(stack, "Service"))
def _services(service: Resource, stack: Stack) -> Mismatches:
    is_balancer = peek(service.inputs, "spec", "type") == "LoadBalancer" and not service.get(
        "spec", "loadBalancerClass"
    )
    if is_balancer and not (cluster := stack.view(Cluster)).has_load_balancers() and cluster.is_known:
        remedy = "Use type: NodePort, or the pods' own addresses, which the VPN reaches."
        yield Mismatch(service, "a LoadBalancer, for which nothing here makes an address", _STARTS, remedy)


@as_rule(
    "job-can-start",
    what="A workload's pods fit the cluster's nodes and its team's queue, and what they wait for can come.",
    reason="The cluster accepts such an object without a word, and it then waits for ever.",
    remedy="Change the object as the finding says, or give the cluster what it asks for.",
    cannot_see="Anything without a stack. With one: what else runs, Azure's quota, images, Secrets and ConfigMaps, "
    "affinity between pods, zones, and what was added to the cluster in another way.",
)
def can_start(stack: Stack) -> Mismatches:
    yield from _workloads(stack)
    yield from _services(stack)
    yield from (crowding for crowding, slots in _crowded(stack) if slots < 1)


def _lacking(pod: Pod, stack: Stack) -> Iterator[Obstacle]:
    cluster, home = stack.view(Cluster), home_of(pod.owner)
    # gang-required reports the scheduler of a gang.
    name = scheduler_of(pod)
    if not (any(markers(pod)) or stack.view(Schedulers).has(name) or cluster.runs("scheduler")):
        yield Obstacle(f"the scheduler {name}, which the cluster does not run", "Leave out schedulerName.")
    templates = {get(each, "metadata", "name") for each in pod.owner.each("spec", "volumeClaimTemplates")}
    for volume in each(pod.spec, "volumes"):
        if template := get(volume, "ephemeral", "volumeClaimTemplate"):
            yield from _unbound(template, "an ephemeral volume", stack)
        claim = get(volume, "persistentVolumeClaim", "claimName")
        # Where volumes can be had, the claim may have been made by hand.
        is_missing = claim and claim not in templates and not cluster.find("PersistentVolumeClaim", claim, home)
        if is_missing and cluster.is_whole and not of_kind(stack, "StorageClass"):
            names = (str(each.get("metadata", "name")) for each in of_kind(stack, "PersistentVolumeClaim"))
            remedy = f"Name one of the team's fileSystems{suggest(str(claim), set(names)) or '.'}"
            yield Obstacle(f"the claim {claim}, which {home or 'each namespace'} lacks", remedy)


def _unbound(claim: object, what: str, stack: Stack) -> Iterator[Obstacle]:
    cluster, name = stack.view(Cluster), get(claim, "spec", "storageClassName")
    if not cluster.is_whole or get(claim, "spec", "volumeName"):
        return
    classes = {
        each.get("metadata", "name"): each.get("metadata", "annotations", _DEFAULT_CLASS)
        for each in of_kind(stack, "StorageClass")
    }
    if name in classes or (name is None and "true" in classes.values()):
        return
    for volume in of_kind(stack, "PersistentVolume"):
        is_free = volume.get("spec", "claimRef", "name") in (None, get(claim, "metadata", "name"))
        if is_free and volume.get("spec", "storageClassName", default="") == (name or ""):
            return
    lacks = f"the class {name}, which the cluster does not have" if name else "no class, and no volume to bind to"
    yield Obstacle(f"{what} with {lacks}", "Mount a claim from cluster.fileSystems, or use an emptyDir.")


def _flavors(pods: Sequence[Pod], nodes: Nodes) -> dict[str, list[Machine]]:
    """Those that could run each of the pods, with their scale sets."""
    found = defaultdict(list)
    for one in set.intersection(*(set(nodes.fitting(pod)) for pod in pods)):
        found[str(one.fabric or one.pool)].append(one)
    return dict(sorted(found.items()))


def _groups(pods: Sequence[Pod], nodes: Nodes) -> list[list[Pod]]:
    """The pods that a queue gives one flavor: all with GPUs if they can share one, and each other set alone."""
    with_gpus = [pod for pod in pods if pod.uses_gpus]
    if with_gpus and _flavors(with_gpus, nodes):
        return [with_gpus, *([pod] for pod in pods if pod not in with_gpus)]
    return [[pod] for pod in pods]


def _too_large(job: Workload, pods: Sequence[Pod], stack: Stack) -> Iterator[Obstacle]:
    nodes, queues = stack.view(Nodes), stack.view(Queues)
    if not queues.admit_whole(job):
        return
    if FABRIC_LABEL in job.annotated(EXCLUSIVE) and sum(pod.jobs for pod in pods if pod.uses_gpus) > 1:
        yield Obstacle(
            "Jobs that each want a fabric of their own, and a queue that gives them one in all",
            f"Leave out {EXCLUSIVE}.",
        )
    usable = {flavor for team in queues.teams_of(job.resource) for flavor in queues.own.get(team, ())}
    for group in _groups(pods, nodes):
        flavors = {flavor: sets for flavor, sets in _flavors(group, nodes).items() if flavor in usable}

        def holds(sets: list[Machine], group: list[Pod] = group) -> bool:
            needed = sum(pod.count / nodes.per_node(pod, sets[0]) for pod in group)
            is_gang = not is_independent(job) and any(pod.uses_gpus for pod in group)
            return not is_gang or needed <= sum(one.max for one in sets) + 1e-9

        if any(covers(queues.whole[flavor], group) and holds(sets) for flavor, sets in flavors.items()):
            continue
        count, room = sum(pod.count for pod in group), queues.shares.flavors
        if not (largest := max(flavors, key=room.__getitem__, default=None)):
            yield Obstacle("pods that fit only nodes which the team's queue does not list", "Select other nodes.")
            continue
        found = f"{count:,} pods at once, which do not fit the {room[largest]:,} nodes that jobs may use in {largest}"
        remedy = "Lower its parallelism." if is_independent(job) else "Make it smaller: a job gets one fabric or pool."
        yield Obstacle(found, remedy)


@as_rule(
    "within-share",
    what="A team's job of GPUs should fit its share of one fabric or pool.",
    reason="Otherwise it starts only while other nodes are idle, and their owner can preempt it.",
    remedy="Write checkpoints, or make the job fit the share, which `kilonode plan` shows.",
    cannot_see="Anything without a stack, the team of a file that names no namespace, and the team's other jobs.",
    level="advisory",
)
@for_each(_in_a_cluster)
def within_share(job: Workload, stack: Stack) -> Mismatches:
    nodes, queues = stack.view(Nodes), stack.view(Queues)
    if (team := home_of(job.resource)) not in queues.own or not queues.admit_whole(job):
        return
    try:
        pods = [pod for pod in pods_of(job, stack) if pod.uses_gpus and pod.count]
        flavors = [flavor for flavor in _flavors(pods, nodes) if flavor in queues.own[team]] if pods else []
    except Unreadable:
        return  # job-can-start reports it.
    possible = [flavor for flavor in flavors if covers(queues.whole[flavor], pods)]
    others = {flavor for name, own in queues.shares.placed.items() if name != team for flavor in own}
    own: dict[str, Quota] = queues.own[team]
    if others.intersection(possible) and not any(covers(own[flavor], pods) for flavor in possible):
        yield Mismatch(job.resource, f"a job that {team} can run only on borrowed nodes", "one within its share")


def _crowded(stack: Stack) -> Iterator[tuple[Mismatch, int]]:
    """For each pool on which DaemonSets take slots that jobs need: a finding on each, and the slots that are left."""
    if not stack.view(Cluster).is_known or not stack.view(daemon_sets):
        return
    nodes = stack.view(Nodes)
    for one in {one.pool: one for one in nodes.sets}.values():
        slots, wanted = nodes.slots(one), max(one.size.gpus, 1)
        theirs = [pod for pod in nodes.agents[one] if pod.programs.isdisjoint(_OUR_AGENTS)]
        for pod in theirs if slots < min(wanted, slots + len(theirs)) else ():
            found = f"that DaemonSets leave {max(slots, 0)} pod slots on each node of the pool {one.pool}"
            remedy = f"Raise cluster.pools.{one.pool}.podsPerNode by {wanted - slots}, or keep it off that pool."
            yield (
                Mismatch(pod.owner, found, f"{wanted}, one for each GPU" if wanted > 1 else "one for a job", remedy),
                slots,
            )


@as_rule(
    "room-for-jobs",
    what="DaemonSets should leave each node a pod slot for each of its GPUs.",
    reason="With fewer, jobs of one GPU leave some idle, and a queue admits more of them than can start.",
    remedy="Raise the kubelet's maxPods and the pod addresses (cluster.pools.NAME.podsPerNode).",
    cannot_see="Anything without a stack, and a DaemonSet that an operator makes or that selects an agent's label.",
    level="advisory",
)
def room_for_jobs(stack: Stack) -> Mismatches:
    yield from (crowding for crowding, slots in _crowded(stack) if slots >= 1)
