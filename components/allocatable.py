"""What a pool's node offers to pods, as far as that can be told before one exists."""

from kilonode.core.quantities import quantity

from . import config
from .boot.worker import KUBE_RESERVED
from .config.pool import RDMA, RDMA_PODS
from .passthrough.node import EVICTION_HARD

# The kernel keeps about 2% of the memory for itself, and so does ext4 of a disk.
_USABLE = 0.98 * 2**30
# The autoscaler puts a kube-proxy pod of this size on an empty set's node. Ours is no pod.
_IMAGINED_CPU = 0.1


def allocatable(cluster: config.Cluster, name: str) -> dict[str, str]:
    """Too little, and a pod that would fit starts no node. Too much, and one that cannot starts node after node."""
    pool = cluster.pools[name]

    def given(key: str, ours: dict[str, str]) -> dict[str, object]:
        theirs = pool.kubelet.get(key, {})
        return {**ours, **theirs} if isinstance(theirs, dict) else {}

    def left(resource: str, total: float, signal: str = "") -> float:
        reserved = (given("kubeReserved", KUBE_RESERVED), given("systemReserved", {}))
        threshold = str(given("evictionHard", EVICTION_HARD).get(signal))
        kept = total * quantity(threshold[:-1]) / 100 if threshold.endswith("%") else quantity(threshold)
        return max(total - kept - sum(quantity(each.get(resource)) for each in reserved), 0)

    size = pool.size
    disk = left("ephemeral-storage", size.store_gib * _USABLE, "nodefs.available")
    devices = {"nvidia.com/gpu": size.gpus, RDMA: RDMA_PODS if pool.infiniband else 0}
    return {
        "cpu": f"{(left('cpu', size.vcpus) + _IMAGINED_CPU) * 1000:.0f}m",
        "memory": f"{left('memory', size.memory_gib * _USABLE, 'memory.available') / 2**20:.0f}Mi",
        "ephemeral-storage": f"{disk / 2**20:.0f}Mi",
        "pods": str(cluster.max_pods(name)),
    } | {device: str(count) for device, count in devices.items() if count}
