"""Whether a peering, a route or a security rule lets one cluster reach another."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Network
from itertools import product

from kilonode.core.model.azure import among, parents, referred, upstream
from kilonode.core.model.resources import Resource, Stack, get, peek
from kilonode.core.model.topology import Subnet, address_space, networks, subnets

from ...rule import Mismatch, Mismatches, as_rule, for_each
from ..readers import firewall
from ..readers.firewall import ANY_ADDRESS, ANY_PORT, ANY_PROTOCOL, PRIVATE, Flow, span
from ..readers.roles import in_cluster

_VNET = "network:VirtualNetwork"


def _spokes(stack: Stack) -> list[Resource]:
    """The VNets that hold a cluster's machines."""
    used = (subnet for machine in in_cluster(stack) for card in machine.interfaces for subnet in card.subnets)
    return list(dict.fromkeys(subnet.vnet for subnet in used if subnet.vnet))


def _hubs(stack: Stack) -> list[Resource]:
    gateways = among(stack.resources, "network:VirtualNetworkGateway")
    return [vnet for vnet in among(upstream(gateways), _VNET) if vnet not in stack.view(_spokes)]


def _other_clusters(spoke: Resource, stack: Stack) -> dict[IPv4Network, str]:
    ranges = {cidr: name for name, text in stack.spokes.items() for cidr in networks([text], spoke)}
    ranges |= {cidr: other.name for other in stack.view(_spokes) for cidr in address_space(other)}
    return {cidr: name for cidr, name in ranges.items() if not any(map(cidr.overlaps, address_space(spoke)))}


def _peerings(spoke: Resource, stack: Stack) -> Iterator[tuple[Resource, bool]]:
    """The spoke's peerings, and whether each is with its hub: its only peer, or the one whose gateway it uses."""
    own = [(spoke, "virtualNetworkPeerings", entry) for entry in spoke.each("virtualNetworkPeerings")]
    offers = []
    for peering in among(stack.resources, "network:VirtualNetworkPeering"):
        key = "remoteVirtualNetwork"
        if spoke in parents(stack, peering, "virtualNetworkName", _VNET):
            own.append((peering, key, peering.inputs))
        elif spoke in referred(stack, peering, key, peering.inputs.get(key), _VNET):
            offers.append(peering)
    chosen = [settings for _, _, settings in own if len(own) == 1 or get(settings, "useRemoteGateways")]
    hubs, hub_ids = list(stack.view(_hubs)), []
    for resource, key, settings in own:
        remotes = referred(stack, resource, key, settings.get("remoteVirtualNetwork"), _VNET)
        remote_id = str(peek(settings, "remoteVirtualNetwork", "id")).lower()
        if any(remote in stack.view(_spokes) for remote in remotes) or _is_a_clusters(remote_id, stack):
            yield resource, False
        elif len(chosen) == 1 and chosen[0] is settings:
            hubs, hub_ids = hubs + remotes, [remote_id]
            yield resource, True
        else:
            yield resource, any(remote in stack.view(_hubs) for remote in remotes)
    for peering in offers:
        homes = parents(stack, peering, "virtualNetworkName", _VNET)
        group, name = (peek(peering.inputs, key) for key in ("resourceGroupName", "virtualNetworkName"))
        place = f"/resourcegroups/{group}/providers/microsoft.network/virtualnetworks/{name}".lower()
        is_hub = peering.get("allowGatewayTransit") or any(home in hubs for home in homes)
        is_hub = is_hub or any(hub_id.endswith(place) for hub_id in hub_ids)
        yield peering, bool(is_hub) and not any(home in stack.view(_spokes) for home in homes)


def _is_a_clusters(vnet_id: str, stack: Stack) -> bool:
    """Of a network in another stack, which only its names give away."""
    return vnet_id.rpartition("/")[2] in stack.spokes or bool(re.search(r"/kilonode-[^/]+-network/", vnet_id))


def _routes_out(spoke: Resource, subnet: Subnet, stack: Stack) -> Mismatches:
    harmless = [cidr for vnet in (spoke, *stack.view(_hubs)) for cidr in address_space(vnet)]
    routes = subnet.routes(stack)
    dropped = [get(route, "addressPrefix") for _, route in routes if get(route, "nextHopType") == "None"]
    for resource, route in routes:
        hop, prefix = str(get(route, "nextHopType")), str(get(route, "addressPrefix"))
        if hop.lower() not in ("virtualappliance", "virtualnetworkgateway") or not prefix[0].isdigit():
            continue
        # A route to one of the spoke's own machines, as for a node's pod range, stays inside it.
        target = networks([address] if (address := peek(route, "nextHopIpAddress")) else [], resource)
        if any(own.overlaps(address) for own in address_space(spoke) for address in target):
            continue
        for cidr in networks([prefix], resource):
            holes = harmless + [d for d in networks(dropped, resource) if d.prefixlen > cidr.prefixlen]
            carried = firewall.outside(span(cidr), holes)
            # The default route to a firewall is the way to the whole company, and must spare only known clusters.
            is_way_out = not cidr.prefixlen and hop.lower() == "virtualappliance"
            others = [*_other_clusters(spoke, stack), *([] if is_way_out else _neighbourhood(spoke))]
            if any(firewall.overlap((part,), (span(other),)) for part in carried for other in others):
                yield Mismatch(resource, f"a route for {prefix} through a {hop}", "no route toward other clusters")


def _neighbourhood(spoke: Resource) -> list[IPv4Network]:
    """The private blocks that the spoke was cut from, where other clusters are or will be."""
    return [block for block in PRIVATE if any(map(block.overlaps, address_space(spoke)))]


def _openings(spoke: Resource, subnet: Subnet, layers: list[list[Resource]], stack: Stack) -> Mismatches:
    if not any(layers):
        yield Mismatch(subnet.resource, "no security group in a peered network", "one that ends in a denial")
    inside, own = [span(prefix) for prefix in subnet.prefixes], address_space(spoke)
    named = set()
    for cidr, name in _other_clusters(spoke, stack).items():
        flows: list[Flow] = list(product([span(cidr)], inside, [ANY_PORT], [ANY_PROTOCOL]))
        for rule, _ in firewall.arriving(layers, flows, stack):
            named.add(str(rule))
            yield Mismatch(rule.resource, f"that {rule} admits cluster {name} ({cidr})", "a denial that outranks it")
        flows = list(product(inside, [span(cidr)], [ANY_PORT], [ANY_PROTOCOL]))
        for rule, _ in (
            hit for layer in layers for g in layer for hit in firewall.admitted(g, flows, stack, "outbound")
        ):
            if ANY_ADDRESS not in rule.addresses("destination") and len(rule.addresses("destination")) < len(PRIVATE):
                yield Mismatch(rule.resource, f"that outbound {rule} leads to cluster {name} ({cidr})", "no such rule")
    around = [part for block in _neighbourhood(spoke) for part in firewall.outside(span(block), own)]
    for rule, _ in firewall.arriving(layers, list(product(around, inside, [ANY_PORT], [ANY_PROTOCOL])), stack):
        # A narrow range may be the hub or its VPN clients. One that surrounds the spoke holds its neighbours too.
        sources = rule.addresses("source")
        surrounds = any(s != span(c) and s[0] <= span(c)[0] and span(c)[1] <= s[1] for s in sources for c in own)
        if surrounds and str(rule) not in named:
            yield Mismatch(
                rule.resource, f"that {rule} admits the networks around this one", "a denial that outranks it"
            )


@as_rule(
    "spoke-isolation",
    what="No peering, route or security rule lets one cluster reach another.",
    reason="People reach every cluster through the hub, and a fault in one cluster must stay there.",
    remedy="Peer only with the hub, and admit named ranges before a final denial. Beside a default route to a "
    "firewall, give each other cluster's range a route whose next hop is None.",
    across_clusters=True,
    cannot_see="Peerings, routes and appliances in other stacks, routes learned by BGP, and traffic over public "
    "addresses. Behind a firewall, a cluster that is in neither this stack nor `network.spokes`.",
)
@for_each(_spokes)
def spoke_isolation(spoke: Resource, stack: Stack) -> Mismatches:
    peerings = list(_peerings(spoke, stack))
    for peering, with_hub in peerings:
        if not with_hub:
            yield Mismatch(peering, f"a peering of {spoke.name} with a network that is not its hub", "the hub's alone")
    for subnet in stack.view(subnets):
        if subnet.vnet is spoke:
            yield from _routes_out(spoke, subnet, stack)
    for machine in in_cluster(stack) if peerings else []:
        for interface in machine.interfaces:
            for subnet in interface.subnets:
                if subnet.vnet is spoke:
                    yield from _openings(spoke, subnet, interface.guards(subnet), stack)
