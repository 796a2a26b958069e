"""Whether Azure can give the cluster the machines that it asks for."""

from collections import Counter
from datetime import date

from kilonode.core.azure import limits
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Stack
from kilonode.core.model.topology import Subnet

from ..rule import Mismatch, Mismatches, as_rule, for_each
from .readers.roles import in_cluster, workers


def _addresses_needed(stack: Stack) -> Counter[Subnet]:
    needed: Counter[Subnet] = Counter()
    for machine in in_cluster(stack):
        for interface in machine.interfaces:
            for subnet in interface.subnets:
                needed[subnet] += machine.peak * len(interface.addresses)
    return needed


def _scale_sets(stack: Stack) -> list[Machine]:
    return [machine for machine in in_cluster(stack) if machine.is_set]


@as_rule(
    "scale-set-limits",
    what="A scale set has at most 1,000 VMs, no overprovisioning, and a subnet with room for its maximum.",
    reason="Azure refuses these only when the autoscaler reaches them, and spare VMs join as nodes and vanish.",
    remedy="Split the pool into sets, turn overprovision off, or widen the subnet (network.spokes).",
    across_clusters=True,
    cannot_see="The subscription's quota, the region's capacity, and addresses that other stacks take from the subnet.",
)
@for_each(_scale_sets)
def scale_set_limits(machine: Machine, stack: Stack) -> Mismatches:
    resource = machine.resource
    if machine.peak > limits.VMS_PER_SCALE_SET:
        yield Mismatch(resource, f"up to {machine.peak:,} VMs", f"at most {limits.VMS_PER_SCALE_SET:,} in a set")
    elif machine.fabric and machine.peak > limits.VMS_PER_FABRIC:
        yield Mismatch(resource, f"up to {machine.peak:,} VMs in one fabric", f"at most {limits.VMS_PER_FABRIC}")
    elif not machine.fabric and machine.peak > limits.VMS_PER_PLACEMENT_GROUP and resource.get("singlePlacementGroup"):
        yield Mismatch(resource, f"up to {machine.peak:,} VMs in one placement group", "singlePlacementGroup: false")
    if resource.get("overprovision", default=resource.get("orchestrationMode") != "Flexible"):
        yield Mismatch(resource, "overprovisioning on", "overprovision: false")
    for subnet in (subnet for interface in machine.interfaces for subnet in interface.known_subnets()):
        needed = stack.view(_addresses_needed)[subnet]
        room = sum(prefix.num_addresses - limits.RESERVED_PER_SUBNET for prefix in subnet.prefixes)
        if needed > room:
            yield Mismatch(
                subnet.resource, f"a subnet of {room:,} addresses", f"{needed:,} for every set at its maximum"
            )


@as_rule(
    "worker-upgrades",
    what="Azure never upgrades or replaces a healthy worker by itself.",
    reason="It drains no node first, and one killed pod restarts its whole job.",
    remedy="Set upgradePolicy.mode to Manual, and let new nodes bring the change.",
    cannot_see="Azure's own maintenance, the eviction of Spot VMs, and reboots that the image's updater starts.",
)
@for_each(workers)
def worker_upgrades(worker: Machine, _: Stack) -> Mismatches:
    resource = worker.resource
    if (mode := str(resource.get("upgradePolicy", "mode", default="Manual"))).lower() != "manual":
        yield Mismatch(resource, f"upgrade mode {mode}", "Manual")
    if resource.get("upgradePolicy", "automaticOSUpgradePolicy", "enableAutomaticOSUpgrade"):
        yield Mismatch(resource, "automatic OS upgrades", "enableAutomaticOSUpgrade: false")
    if resource.get("resiliencyPolicy", "automaticZoneRebalancingPolicy", "enabled"):
        yield Mismatch(resource, "automatic rebalancing over zones", "automaticZoneRebalancingPolicy.enabled: false")


@as_rule(
    "infiniband-unused",
    what="A scale set of a size with InfiniBand is a single placement group in one zone.",
    reason="InfiniBand joins only the VMs of one placement group. Across two, users report that NCCL hangs.",
    remedy="Make new sets with singlePlacementGroup: true (a new pool with infiniband: true).",
    cannot_see="Whether any job spans nodes, and whether the image has RDMA's drivers.",
    level="advisory",
)
@for_each(workers)
def infiniband_unused(worker: Machine, _: Stack) -> Mismatches:
    if (size := worker.known_size) and size.infiniband_ports and worker.is_set:
        if not worker.resource.get("singlePlacementGroup", default=True):
            yield Mismatch(
                worker.resource, f"{size.name} in many placement groups", "one, so that its InfiniBand works"
            )
        elif len(worker.zones) > 1:
            yield Mismatch(
                worker.resource, f"{size.name} in {len(worker.zones)} zones", "one, so that it is one fabric"
            )


@as_rule(
    "vm-size-lifecycle",
    what="A VM size should be one that Azure still sells.",
    reason="A closed size gets no new quota, and a retired one cannot start.",
    remedy="Change vmSize.",
    level="advisory",
    cannot_see="Retirements announced after this release, and sizes that its table lacks.",
    needs_roles=False,
)
@for_each(in_cluster)
def size_lifecycle(machine: Machine, _: Stack) -> Mismatches:
    size = machine.known_size
    if size and (end := size.retirement):
        dates = f"{'retired' if end.retired <= date.today() else 'retires'} on {end.retired}"
        if end.closed:
            dates = f"is closed to new subscriptions from {end.closed} and {dates}"
        yield Mismatch(machine.resource, f"{size.name}, which {dates}", f"its successor {end.successor}")
