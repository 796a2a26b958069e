"""Checks of the address ranges against each other, and against what must fit in them."""

from collections.abc import Iterator, Mapping
from ipaddress import IPv4Address, IPv4Network
from itertools import combinations
from typing import Any

from kilonode.core.azure import limits

from ...addresses import SMALLEST_HUB, SMALLEST_SPOKE, SMALLEST_SPOKE_WITH_BAKES, AddressPlan
from ..cluster import Cluster
from ..network import PRIVATE, Network

_RESERVED_BY_AZURE = [
    IPv4Network(cidr) for cidr in ("0.0.0.0/8", "127.0.0.0/8", "168.63.129.16/32", "169.254.0.0/16", "224.0.0.0/3")
]
_AZURE_DNS = IPv4Address("168.63.129.16")
_NODE_PREFIX = 24


def errors(stack: str, network: Network | None, cluster: Cluster | None) -> Iterator[str]:
    # Each range, with the shortest and the longest prefix that it may have.
    ranges: dict[str, tuple[IPv4Network, int, int]] = {}
    if network:
        ranges["network.hub"] = (network.hub, 8, SMALLEST_HUB)
        ranges |= {"network.vpnClients": (network.vpn_clients, 8, 29)} if network.vpn_clients else {}
        ranges |= {f"network.spokes.{name}": (cidr, 8, SMALLEST_SPOKE) for name, cidr in network.spokes.items()}
    if cluster:
        ranges["cluster.serviceCidr"] = (cluster.service_cidr, 12, 28)
        if cluster.pod_network == "flannel":
            ranges["cluster.podCidr"] = (cluster.pod_cidr, 8, _NODE_PREFIX)
            yield from _overlay_room(cluster)

    for key, (cidr, shortest, longest) in ranges.items():
        if not shortest <= cidr.prefixlen <= longest:
            too = "small" if cidr.prefixlen > longest else "large"
            yield f"{key}: {cidr} is too {too}; wanted between a /{shortest} and a /{longest}"
        for reserved in filter(cidr.overlaps, _RESERVED_BY_AZURE):
            yield f"{key}: {cidr} overlaps {reserved}, which Azure reserves"
    for (first_key, (first, *_)), (key, (cidr, *_)) in combinations(ranges.items(), 2):
        if cidr.overlaps(first):
            yield f"{key}: {cidr} overlaps {first_key}, {first}"

    if cluster and network and (vnet := network.spokes.get(stack)) and vnet.prefixlen <= SMALLEST_SPOKE:
        yield from _worker_room(f"network.spokes.{stack}", AddressPlan(vnet, cluster.service_cidr), cluster)


def of_company(stack: str, network: Network, cluster: Cluster) -> Iterator[str]:
    """The addresses that a cluster is given in the network around it."""
    inside = {f"network.spokes.{name}": cidr for name, cidr in network.spokes.items()}
    inside["cluster.serviceCidr"] = cluster.service_cidr
    inside |= {"cluster.podCidr": cluster.pod_cidr} if cluster.pod_network == "flannel" else {}
    for index, trusted in enumerate(cluster.trusted_ranges):
        key = f"cluster.trustedRanges[{index}]"
        if not any(map(trusted.subnet_of, PRIVATE)):
            yield f"{key}: {trusted} is not private; apiServers.allowFrom opens the API alone to public ranges"
            continue
        for other, cidr in inside.items():
            if trusted.overlaps(cidr):
                yield f"{key}: {trusted} overlaps {other}, {cidr}; name only ranges that are outside every cluster"

    if len(set(cluster.dns_servers)) > limits.DNS_SERVERS_PER_VNET:
        yield f"cluster.dnsServers: Azure takes {limits.DNS_SERVERS_PER_VNET}, and machines ask only the first three"
    for index, server in enumerate(cluster.dns_servers):
        for other in (other for other, cidr in inside.items() if server in cidr):
            yield f"cluster.dnsServers[{index}]: {server} is in {other}, where a booting machine finds no server"
        if server != _AZURE_DNS and any(server in cidr for cidr in _RESERVED_BY_AZURE):
            yield f"cluster.dnsServers[{index}]: {server} is an address that Azure reserves"

    if not (firewall := cluster.egress.firewall):
        return
    if firewall not in network.hub:
        yield f"cluster.egress.firewall: {firewall} is outside network.hub, {network.hub}, where a next hop must be"
    if cluster.api_servers.is_public:
        yield "cluster.apiServers.allowFrom: has a public range, whose replies egress.firewall would drop; remove it"
    if (vnet := network.spokes.get(stack)) and vnet.prefixlen > SMALLEST_SPOKE_WITH_BAKES:
        yield (
            f"network.spokes.{stack}: {vnet} has no room to bake images behind egress.firewall; wanted a "
            f"/{SMALLEST_SPOKE_WITH_BAKES} or larger"
        )


def against_hub(stack: str, network: Network, hub: str, outputs: Mapping[str, Any]) -> Iterator[str]:
    """A spoke may have a `network` of its own, and its security rules are made from that. `outputs` are its hub's."""
    for key, own, output in (("hub", network.hub, "addressSpace"), ("vpnClients", network.vpn_clients, "vpnClients")):
        if (deployed := outputs.get(output, str(own))) != str(own):
            yield f"network.{key}: found {own}, wanted {deployed} as in the stack {hub}, which must change first"
    for name, cidr in outputs.get("spokes", {}).items():
        if name != stack and network.spokes[stack].overlaps(IPv4Network(cidr)):
            yield f"network.spokes.{stack}: overlaps {cidr}, which the stack {hub} keeps for {name}"


def _overlay_room(cluster: Cluster) -> Iterator[str]:
    nodes = cluster.pod_cidr.num_addresses >> (32 - _NODE_PREFIX)
    if 0 < nodes < cluster.size:
        yield (
            f"cluster.podCidr: {cluster.pod_cidr} has a /{_NODE_PREFIX} for {nodes:,} nodes, and cluster.pools "
            f"can grow to {cluster.size:,}; choose a larger range"
        )


def _worker_room(key: str, plan: AddressPlan, cluster: Cluster) -> Iterator[str]:
    needed = sum(pool.max * cluster.addresses_per_node(name) for name, pool in cluster.pools.items())
    control_plane = plan.etcd_subnet.num_addresses + plan.api_subnet.num_addresses
    held = plan.worker_subnet.num_addresses - limits.RESERVED_PER_SUBNET
    if needed + control_plane > limits.ADDRESSES_PER_VNET:
        yield (
            f"cluster.pools: need {needed:,} addresses at their maxima, and Azure allows a VNet such as {key}, "
            f"{plan.vnet}, {limits.ADDRESSES_PER_VNET:,} with its control plane; lower podsPerNode or max, "
            "or set podNetwork to flannel"
        )
    elif needed > held:
        yield (
            f"cluster.pools: need {needed:,} addresses at their maxima, and {key}, {plan.vnet}, holds {held:,} in "
            f"its worker subnet {plan.worker_subnet}; choose a larger range, or lower podsPerNode or max"
        )
