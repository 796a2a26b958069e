"""Ways of getting VMs that Azure, or a cluster, cannot combine."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Network

from kilonode.core.names import SYSTEM

from ..cluster import Cluster
from ..pool import Pool

_RESERVED_FOR_RDMA = IPv4Network("172.16.0.0/16")
_UNRESERVABLE = re.compile(r"(?i)Standard_(ND|NC\w+_H100_v5)")


def errors(cluster: Cluster, vnet: IPv4Network | None) -> Iterator[str]:
    for name, pool in cluster.pools.items():
        yield from (f"cluster.pools.{name}.{error}" for error in _of_pool(name, pool, vnet))


def _of_pool(name: str, pool: Pool, vnet: IPv4Network | None) -> Iterator[str]:
    if pool.infiniband and not pool.size.infiniband_ports:
        yield f"infiniband: {pool.vm_size} has none; choose a size with an r, as in Standard_ND96isr_H100_v5"
    if pool.infiniband and vnet and vnet.overlaps(_RESERVED_FOR_RDMA):
        yield f"infiniband: Azure reserves {_RESERVED_FOR_RDMA} for RDMA, and the cluster's network is {vnet}"
    if "nodes_per_fabric" in pool.model_fields_set and not pool.infiniband:
        yield "nodesPerFabric: has no effect without infiniband: true"
    if pool.spot and name == SYSTEM:
        yield "spot: Azure may evict every spot VM at once, and DNS runs on this pool"
    if not pool.capacity_reservation_group:
        return
    refused = {"spot VMs": pool.spot, "a single placement group, which InfiniBand needs": pool.infiniband}
    for what, used in (refused | {pool.vm_size: bool(_UNRESERVABLE.match(pool.vm_size))}).items():
        if used:
            yield f"capacityReservationGroup: Azure reserves no capacity for {what}"
