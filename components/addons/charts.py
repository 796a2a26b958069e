"""Kueue and JobSet, each a pinned Helm release on the system pool. A stack that has its own keeps that."""

import json
from collections.abc import Iterator
from string import ascii_lowercase, digits

from kilonode.core.names import SYSTEM, TEAM_LABEL
from kilonode.core.objects import Identity, Object

from .. import releases
from ..config.checks.shares import own_definition
from ..config.cluster import Cluster
from .objects import render
from .placement import on_system_pool

API = "helm.sh/v3"
"""Of the objects that stand for releases. Their `spec` has the inputs of Pulumi's resource."""
JOBSET, KUEUE = (Identity("helm.sh", "Release", f"{name}-system", name) for name in ("jobset", "kueue"))
# Kueue holds back a job that asks for what no quota covers, and can be told to ignore a resource only by a prefix.
# These leave cpu, memory and nvidia.com/gpu.
_UNCOUNTED = [*(first for first in ascii_lowercase + digits if first not in "cmn"), "nvidia.com/mig-"]


def has_own_kueue(manifests: list[Object]) -> bool:
    return own_definition(manifests, "clusterqueues.kueue.x-k8s.io") is not None


def objects(cluster: Cluster, manifests: list[Object]) -> Iterator[Object]:
    system, overlay = cluster.pools[SYSTEM], cluster.pod_network == "flannel"
    # The API servers reach no address of Flannel's. Two pods with the same ports cannot share a node's network.
    shared = on_system_pool(cluster) | {"replicas": 1 if overlay else min(system.min, 2), "host_network": overlay}
    # Each caches every pod and Job of the cluster. docs/benchmarks.md has Kueue's use.
    memory_mib = min(1024 + cluster.rated_size // 2, system.size.memory_gib * 256)

    def sized(share: int) -> Object:
        # The charts' own limits are for small clusters, and Helm would keep them in place of none.
        limits = {"cpu": str(system.size.vcpus), "memory": f"{system.size.memory_gib * 512}Mi"}
        millicores = min(250 + cluster.rated_size // 10, system.size.vcpus * 125)
        return {"requests": {"cpu": f"{millicores // share}m", "memory": f"{memory_mib // share}Mi"}, "limits": limits}

    if not own_definition(manifests, "jobsets.jobset.x-k8s.io"):
        yield from render("jobset.yaml", version=releases.JOBSET, tag=f"v{releases.JOBSET}", size=sized(2), **shared)
    if not has_own_kueue(manifests):
        (config,) = render("kueue-config.yaml", team_label=TEAM_LABEL, uncounted=_UNCOUNTED)
        # JSON is YAML with every string quoted. Go would read a bare y as a boolean.
        values = {"version": releases.KUEUE, "tag": f"v{releases.KUEUE}", "config": json.dumps(config, indent=2)}
        *always, on_host_network = render("kueue.yaml", size=sized(1), **values, **shared)
        yield from always
        if overlay:
            yield on_host_network
