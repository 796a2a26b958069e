"""Whether the cluster of a stack would take an object at all."""

from collections.abc import Iterator

from kilonode.core import team_policy
from kilonode.core.errors import suggest
from kilonode.core.model.resources import Resource, Stack, get, peek
from kilonode.core.names import GPU
from kilonode.core.quantities import quantity

from ..rule import Mismatch, Mismatches, as_rule, for_each
from .readers.cluster import Cluster, home_of, known
from .readers.objects import api_group, mapping
from .readers.pods import Pod, Workload, workloads
from .readers.queues import Queues

_ALWAYS_THERE = (
    "default",
    "kube-system",
    "kube-public",
    "kube-node-lease",
    "system-node-critical",
    "system-cluster-critical",
)
_ACCEPTED = "what the cluster accepts"
_FOR_A_TEAM = {
    "nodeName": "Select the node by its label kubernetes.io/hostname.",
    "hostPath": "Use an emptyDir for scratch space, or a claim from cluster.fileSystems.",
    "nfs": "Mount a claim from cluster.fileSystems.",
    "a priority above 0": "Leave out priorityClassName, or name a class of 0 or less.",
    "hostNetwork": "Take it out, or have an admin label the namespace kilonode/host-network=allowed.",
    "privileged": "Take it out. GPUs and InfiniBand need only the limits nvidia.com/gpu and rdma/ib.",
}


def _objects(stack: Stack) -> list[Resource]:
    return [resource for resource in stack.resources if resource.is_kubernetes] if stack.view(Cluster).is_known else []


@as_rule(
    "cluster-accepts",
    what="The cluster serves an object's kind, has what it names, and does not refuse its pods.",
    reason="An update stops halfway at an object that is refused, and a workload whose pods are refused runs nothing.",
    remedy="Change the object as the finding says, or add what it names to cluster.manifests.",
    cannot_see="Anything without a stack. With one: what was installed in another way, your own admission policies, "
    "the caller's rights, and most mistakes in an object's fields.",
)
@for_each(_objects)
def accepts(resource: Resource, stack: Stack) -> Mismatches:
    cluster, queues = stack.view(Cluster), stack.view(Queues)
    if not cluster.serves(resource):
        yield _unserved(resource, cluster)
        return
    home = home_of(resource)
    if resource.file and queues.teams and home and home not in _ALWAYS_THERE and not cluster.find("Namespace", home):
        remedy = f"Name your team's, or leave it out{suggest(home, queues.teams) or '.'}"
        yield Mismatch(resource, f"the namespace {home}, which the stack does not have", _ACCEPTED, remedy)
    if workload := stack.view(_by_resource).get(resource):
        for pod in workload.readable_pods:
            for found, remedy in (*_invalid(workload, pod), *_missing(pod, cluster), *_of_a_team(pod, cluster, queues)):
                yield Mismatch(resource, found, _ACCEPTED, remedy)


def _by_resource(stack: Stack) -> dict[Resource, Workload]:
    return {workload.resource: workload for workload in stack.view(workloads)}


def _unserved(resource: Resource, cluster: Cluster) -> Mismatch:
    kind, version = resource.get("kind"), resource.get("apiVersion")
    remedy = f"Add the CRD and the operator of {kind} to cluster.manifests, or take the object out."
    if served := cluster.versions_of(resource):
        remedy = f"Write it for {' or '.join(served)}."
    elif kind in ("ServiceMonitor", "PodMonitor"):
        remedy = "Take it out. Prometheus scrapes the port `metrics` of each pod with the label prometheus.io/scrape."
    elif kind == "JobSet":
        remedy = "JobSet comes with cluster.teams. Without teams, add it to cluster.manifests, or write a Job."
    elif kind == "PodGroup":
        remedy = "Write the kind of PodGroup that this cluster's scheduler reads, as in docs/researchers/jobs.md."
    return Mismatch(resource, f"the kind {kind} of {version}, which the cluster does not serve", _ACCEPTED, remedy)


def _invalid(workload: Workload, pod: Pod) -> Iterator[tuple[str, str]]:
    """The mistakes that jobs most often have. An operator may complete the pods of its own kinds."""
    if (group := api_group(workload.resource)) not in ("", "apps", "batch", "jobset.x-k8s.io"):
        return
    if group == "batch" and (policy := get(pod.spec, "restartPolicy")) not in ("Never", "OnFailure"):
        yield f"a Job whose restartPolicy is {policy or 'unset'}", "Set restartPolicy: Never in the pod's spec."
    for container in pod.containers:
        request, limit = (mapping(container, "resources", section).get(GPU) for section in ("requests", "limits"))
        if request is not None and (limit is None or quantity(request) != quantity(limit)):
            yield f"a request for {GPU} with no limit equal to it", "Give GPUs under limits alone."
        elif not float(quantity(limit)).is_integer():
            yield f"a part of a GPU in {GPU}", "Ask for whole GPUs."


def _missing(pod: Pod, cluster: Cluster) -> Iterator[tuple[str, str]]:
    for kind, key in {"PriorityClass": "priorityClassName", "RuntimeClass": "runtimeClassName"}.items():
        name = get(pod.spec, key)
        if name and name not in _ALWAYS_THERE and not cluster.find(kind, name) and not cluster.runs("gpu-operator"):
            yield f"the {kind} {name}, which the cluster does not have", f"Leave out {key}, or add that class."


def _of_a_team(pod: Pod, cluster: Cluster, queues: Queues) -> Iterator[tuple[str, str]]:
    """A file that names no namespace passes if any team could run it."""
    if not (teams := queues.teams_of(pod.owner)):
        return
    spec = known(pod.spec)
    priority_class = cluster.find("PriorityClass", spec.get("priorityClassName"))
    priority = peek(priority_class.inputs, "value") if priority_class else None
    labels = max((queues.teams[team] for team in teams), key=team_policy.may_use_host_network)
    for cause in team_policy.refused(spec, labels, priority):
        yield f"{cause}, which a team's pod may not have", _FOR_A_TEAM.get(cause, "Take it out.")
    if spec.get("serviceAccountName") == "storage" and not cluster.find(
        "ServiceAccount", "storage", home_of(pod.owner)
    ):
        yield "the account storage, which the team does not have", "Give it cluster.teams.NAME.storage."
