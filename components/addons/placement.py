"""Which pools can run a pod, as far as their labels and taints tell."""

from kilonode.core.model.values import items
from kilonode.core.names import POOL_LABEL, SYSTEM
from kilonode.core.objects import Object, at, identity, pod_of, tolerates

from ..config.cluster import Cluster
from ..config.pool import Taint


def on_system_pool(cluster: Cluster) -> dict[str, object]:
    """The values that hold one of our add-ons there."""
    # A job's pods stay on a silent node. An add-on moves, also while repair stands down, or no alert would tell of it.
    leaving = [
        {"key": f"node.kubernetes.io/{taint}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for taint in ("not-ready", "unreachable")
    ]
    return {"system_pool": {POOL_LABEL: SYSTEM}, "system_taints": _system_tolerations(cluster) + leaving}


def pools(cluster: Cluster, body: Object) -> list[str]:
    """A label that no pool is given, such as kubernetes.io/os, may be on any node."""
    pod, labels = pod_of(body), {name: cluster.node_labels(name) for name in cluster.pools}
    wanted = {key: value for key, value in at(pod, "nodeSelector").items() if any(key in on for on in labels.values())}
    tolerations = [at(each) for each in items(pod, "tolerations")]
    return [
        name
        for name, pool in cluster.pools.items()
        if pool.max and wanted.items() <= labels[name].items()
        if all(_tolerated(taint, tolerations) for taint in cluster.node_taints(name))
    ]


def with_a_pool(cluster: Cluster, body: Object) -> Object:
    """Lets a workload that no pool takes onto the system pool. A team's pods may not go there."""
    if not (pod := pod_of(body)) or identity(body).namespace in cluster.teams or pools(cluster, body):
        return body
    pod = pod | {"tolerations": items(pod, "tolerations") + _system_tolerations(cluster)}
    return body | {"spec": body["spec"] | {"template": body["spec"]["template"] | {"spec": pod}}}


def free_system_slots(cluster: Cluster, objects: list[Object]) -> int:
    """The pods that the system pool can still take at its maximum, beside the workloads that run nowhere else."""
    nodes, taken = cluster.pools[SYSTEM].max, 0
    for body in objects:
        if identity(body).group == "helm.sh":
            taken += sum(at(part).get("replicas", 0) for part in at(body, "spec", "values").values())
        if identity(body).group != "apps" or SYSTEM not in (places := pools(cluster, body)):
            continue
        if body["kind"] == "DaemonSet":
            # One that selects its nodes by affinity is most often for GPUs.
            taken += 0 if at(pod_of(body), "affinity", "nodeAffinity") else nodes
        elif places == [SYSTEM]:
            taken += replicas if isinstance(replicas := at(body, "spec").get("replicas"), int) else 1
    return nodes * cluster.max_pods(SYSTEM) - taken


def _system_tolerations(cluster: Cluster) -> list[Object]:
    return [{"key": taint.key, "operator": "Exists", "effect": taint.effect} for taint in cluster.node_taints(SYSTEM)]


def _tolerated(taint: Taint, tolerations: list[Object]) -> bool:
    return taint.effect == "PreferNoSchedule" or any(
        tolerates(each, taint.key, taint.value, taint.effect) for each in tolerations
    )
