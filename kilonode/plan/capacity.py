"""The figures of a plan. Each counts every scale set at its maximum."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from ipaddress import ip_network
from itertools import product

from kilonode.core import report
from kilonode.core.azure import limits, sizes
from kilonode.core.errors import BadInput
from kilonode.core.model import clusters
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Unreadable, each, get, peek
from kilonode.core.model.topology import Subnet
from kilonode.core.shares import Shares
from kilonode.plan import cost, hosts, picture
from kilonode.plan.inventory import Inventory, linked, prefix_addresses

# Image Builder and deployment scripts run in container instances. Azure documents the size of the first alone, so a
# script is counted at a container's default.
_CONTAINER_CORES = {"VirtualMachineImageTemplate": 4, "AzureCliScript": 1}
_VMS_PER_PAGE = 100
SPOT = "lowPriorityCores"
"""The one quota of all spot VMs, which count against no other."""


@dataclass
class Quota:
    family: str
    sizes: list[str]
    idle: int = 0
    """vCPUs with every scale set at its minimum."""
    full: int = 0
    request: int = 0
    """With the VMs that an update adds for a while: a spare API server, and one to bake each image."""


@dataclass(frozen=True)
class Limit:
    name: str
    used: int
    limit: int
    nodes: int | None = None
    """The cluster's size at the limit, if all pools grow in step. None where growth does not use it up."""


@dataclass(frozen=True)
class ScaleSet:
    name: str
    size: str
    min: int
    max: int


@dataclass(frozen=True)
class Share:
    team: str
    pool: str
    nodes: int
    flavors: dict[str, int]
    """Its nodes in each fabric, or in the pool if that has none."""
    largest_job: int


@dataclass(frozen=True)
class Image:
    name: str
    replicas: int
    at_once: int
    """How many VMs can be made from it at the same time."""
    machines: int


@dataclass(frozen=True)
class Plan:
    stack: str
    nodes: int
    quota: list[Quota]
    public_addresses: int
    container_cores: int
    limits: list[Limit]
    first_limit: Limit | None
    scale_sets: list[ScaleSet]
    nat_ports_per_node: int | None
    images: list[Image]
    topology: str
    """As Mermaid."""
    cost: cost.Cost
    firewall: hosts.Firewall | None
    shares: list[Share]


def plan(stack: str, resources: Sequence[report.Resource]) -> Plan:
    previewed = report.stack_of(resources)
    if problem := clusters.several(previewed):
        raise BadInput(f"plan takes one cluster: {problem}")
    try:
        return _plan(stack, Inventory(previewed))
    except Unreadable as error:
        raise BadInput(f"{error.resource.label} cannot be counted: {error}") from None


def _plan(stack: str, found: Inventory) -> Plan:
    reached = [*_addresses(found), *_compute(found), *_control_plane(found)]
    return Plan(
        stack,
        found.nodes,
        _quota(found),
        _public_addresses(found),
        sum(cores * len(found.of(kind)) for kind, cores in _CONTAINER_CORES.items()),
        reached,
        min((one for one in reached if one.nodes is not None), key=lambda one: one.nodes or 0, default=None),
        [ScaleSet(m.name, m.size.name, m.min, m.max) for m in found.machines if m.is_set],
        _nat_ports(found),
        list(_images(found)),
        picture.mermaid(found),
        cost.of(found.machines),
        hosts.firewall(found),
        list(_shares(found)),
    )


def _shares(found: Inventory) -> Iterator[Share]:
    if shares := Shares.among(found.objects):
        for team, pool in product(shares.placed, shares.room):
            if own := shares.within(team, pool):
                yield Share(team, pool, sum(own.values()), own, shares.largest_job(team, pool))


def _quota(found: Inventory) -> list[Quota]:
    counts = [(replace(m.size, family=SPOT) if m.is_spot else m.size, m.min, m.max, m.surge) for m in found.machines]
    for template in found.of("VirtualMachineImageTemplate"):
        if size := sizes.find(peek(template.inputs, "vmProfile", "vmSize") or ""):
            counts.append((size, 0, 0, 1))
    families: dict[str, Quota] = {}
    for size, idle, full, surge in counts:
        quota = families.setdefault(size.family, Quota(size.family, []))
        quota.sizes = sorted({*quota.sizes, size.name})
        quota.idle += idle * size.vcpus
        quota.full += full * size.vcpus
        quota.request += (full + surge) * size.vcpus
    return sorted(families.values(), key=lambda quota: -quota.request)


def _public_addresses(found: Inventory) -> int:
    """Image Builder gives its VM one, unless the template names a subnet."""
    bakes = sum(not bake.get("vmProfile", "vnetConfig") for bake in found.of("VirtualMachineImageTemplate"))
    return len(found.of("PublicIPAddress")) + sum(map(prefix_addresses, found.of("PublicIPPrefix"))) + bakes


def _growing(name: str, fixed: int, by_workers: float, limit: int, nodes: int) -> Limit:
    at_limit = max(int((limit - fixed) * nodes / by_workers), 0) if by_workers else None
    return Limit(name, fixed + math.ceil(by_workers), limit, at_limit)


def _addresses(found: Inventory) -> Iterator[Limit]:
    def taken(name: str, subnets: list[Subnet], limit: int) -> Limit:
        counts: dict[bool, int] = defaultdict(int)
        for machine in found.inside(*subnets):
            counts[machine.is_worker] += (machine.max + machine.surge) * len(machine.addresses)
        fixed = counts[False] + sum(len(found.balancers(subnet)) for subnet in subnets)
        return _growing(name, fixed, counts[True], limit, found.nodes)

    for network in found.of("VirtualNetwork"):
        subnets = [subnet for subnet in found.subnets if subnet.vnet is network and found.inside(subnet)]
        for subnet in subnets:
            room = sum(prefix.num_addresses for prefix in subnet.prefixes) - limits.RESERVED_PER_SUBNET
            yield taken(f"Addresses in the subnet {subnet.resource.name}", [subnet], room)
        if subnets:
            yield taken(f"Addresses in the VNet {network.name}", subnets, limits.ADDRESSES_PER_VNET)
    if found.machines:
        name = "Addresses in peered VNets, shared with other spokes"
        yield taken(name, found.subnets, limits.ADDRESSES_PER_PEERED_GROUP)
        yield Limit("Addresses on one NIC", max(len(m.addresses) for m in found.machines), limits.ADDRESSES_PER_NIC)


def _compute(found: Inventory) -> Iterator[Limit]:
    if sets := [machine for machine in found.machines if machine.is_set]:
        yield Limit("VMs in one scale set", max(machine.max for machine in sets), limits.VMS_PER_SCALE_SET)
        yield Limit("Scale sets in the region", len(sets), limits.SCALE_SETS_PER_REGION)
        # The autoscaler and the cloud controller each list every set's VMs once in two minutes, a page at a time.
        pages = sum(math.ceil(machine.max / _VMS_PER_PAGE) for machine in sets if machine.is_worker)
        yield Limit("Lists of VMs a minute, shared in the subscription", pages, limits.LISTS_PER_MINUTE)


def _control_plane(found: Inventory) -> Iterator[Limit]:
    for servers in (machine for machine in found.machines if machine.runs("kube-apiserver")):
        needed = found.nodes * sizes.API_SERVER_GIB_PER_NODE
        yield _growing("API server memory, in GiB", 0, needed, servers.size.memory_gib, found.nodes)
        if room := _node_ranges(servers):
            yield _growing("Node ranges in podCidr", 0, found.nodes, room, found.nodes)


def _node_ranges(servers: Machine) -> int:
    pods, mask = (servers.flag("kube-controller-manager", flag) for flag in ("cluster-cidr", "node-cidr-mask-size"))
    return ip_network(pods).num_addresses >> (32 - int(mask or 24)) if pods else 0


def _nat_ports(found: Inventory) -> int | None:
    """The gateway hands ports out on demand, so this is each machine's share when all are busy."""
    for gateway in found.of("NatGateway"):
        subnets = [one for one in found.subnets if linked(one.resource, "natGateway", "NatGateway") is gateway]
        machines = sum(machine.max for machine in found.inside(*subnets))
        if machines and (prefix := linked(gateway, "publicIpPrefixes", "PublicIPPrefix")):
            return prefix_addresses(prefix) * limits.NAT_PORTS_PER_ADDRESS // machines
    return None


def _images(found: Inventory) -> Iterator[Image]:
    for template in found.of("VirtualMachineImageTemplate"):
        for target in template.each("distribute"):
            replicas = sum(int(get(region, "replicaCount", default=1)) for region in each(target, "targetRegions"))
            machines = sum(machine.max for machine in found.machines if template in machine.templates)
            yield Image(target["runOutputName"], replicas, replicas * limits.VMS_PER_IMAGE_REPLICA, machines)
