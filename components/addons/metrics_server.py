"""metrics-server, for `kubectl top` and for autoscalers of pods."""

from kilonode.core.names import SYSTEM
from kilonode.core.objects import Identity, Object, identity

from ..config.cluster import Cluster
from . import placement
from .objects import render

_PROVIDERS = {
    Identity("apiregistration.k8s.io", "APIService", "default", "v1beta1.metrics.k8s.io"),
    Identity("apps", "Deployment", "kube-system", "metrics-server"),
}


def is_among(objects: list[Object]) -> bool:
    return not _PROVIDERS.isdisjoint(map(identity, objects))


def objects(cluster: Cluster, others: list[Object]) -> list[Object]:
    """None where the user brings one, or where its pod would wait for ever and its API would hold up others."""
    if is_among(others) or placement.free_system_slots(cluster, others) < 1:
        return []
    # Upstream asks 2 MiB for a node of 70 pods, and 1m of CPU at twice our rate. The caps leave room for Prometheus.
    nodes, system = cluster.rated_size, cluster.pools[SYSTEM].size
    memory_mib, millicores = min(200 + nodes // 2, system.memory_gib * 128), min(100 + nodes // 10, system.vcpus * 100)
    return render(
        "metrics-server.yaml",
        verification=f"--kubelet-insecure-tls={str(not cluster.api_servers.verify_kubelets).lower()}",
        host_network=cluster.pod_network == "flannel",
        cpu=f"{millicores}m",
        memory=f"{memory_mib}Mi",
        **placement.on_system_pool(cluster),
    )
