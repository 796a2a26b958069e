"""What Azure refuses in a network resource."""

from collections import Counter
from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from itertools import combinations

from kilonode.core.azure import limits
from kilonode.core.model.values import at, items, strings
from kilonode.offline.cloud import Cloud, Properties

_NETWORK = "Microsoft.Network/"


def refusals(cloud: Cloud, resource: Properties) -> Iterator[str]:
    try:
        match resource["type"].removeprefix(_NETWORK):
            case "virtualNetworks":
                _ranges(resource)
                if len([*map(ip_address, items(resource, "dhcpOptions.dnsServers"))]) > limits.DNS_SERVERS_PER_VNET:
                    yield f"a virtual network takes at most {limits.DNS_SERVERS_PER_VNET} DNS servers"
            case "routeTables":
                yield from _routes(items(resource, "routes"))
            case "Microsoft.VirtualMachineImages/imageTemplates":
                yield from _bake_subnets(cloud, at(resource, "vmProfile.vnetConfig"))
            case "virtualNetworks/subnets":
                yield from _subnet(cloud, resource)
            case "virtualNetworks/virtualNetworkPeerings":
                yield from _peering(cloud, resource)
            case "networkSecurityGroups":
                yield from _rules(items(resource, "securityRules"))
            case "networkInterfaces" | "loadBalancers":
                yield from _addresses(cloud, resource)
            case "virtualNetworkGateways":
                sku = at(resource, "sku.name") or ""
                if sku.startswith("VpnGw") and not sku.endswith("AZ"):
                    yield f"a {sku} gateway can no longer be created. Use {sku}AZ"
            case "natGateways":
                prefixes = [cloud.get(at(prefix, "id")) for prefix in items(resource, "publicIpPrefixes")]
                count = sum(2 ** (32 - int(at(prefix, "prefixLength") or 32)) for prefix in prefixes)
                if count + len(items(resource, "publicIpAddresses")) > 16:
                    yield "a NAT gateway takes at most 16 public addresses"
    except ValueError as error:  # from ipaddress, which names the text
        yield str(error)


def users(cloud: Cloud, subnet_id: str) -> list[str]:
    """The names of the resources that have addresses in a subnet."""
    return [
        resource["name"]
        for resource in cloud.resources.values()
        if "/virtualNetworks" not in resource["type"].removesuffix("Gateways")
        and "scope" not in resource
        and subnet_id.lower() in map(str.lower, strings(resource))
    ]


def listed_bytes(cloud: Cloud, vnet_id: str) -> int:
    """The provider copies a VNet's live subnets into each write to it, and they list every address in use."""
    total = 0
    for found in cloud.of_type("Microsoft.Compute/virtualMachineScaleSets"):
        for nic in items(found, "virtualMachineProfile.networkProfile.networkInterfaceConfigurations"):
            for address in items(nic, "ipConfigurations"):
                if str(at(address, "subnet.id")).lower().startswith(f"{vnet_id.lower()}/"):
                    path = f"virtualMachines/100/networkInterfaces/{nic['name']}/ipConfigurations/{address['name']}"
                    total += int(at(found, "sku.capacity") or 0) * len(f'{{"id":"{found["id"]}/{path}"}},')
    return total


def other_sides(cloud: Cloud, peering: Properties) -> list[Properties]:
    remote = at(peering, "remoteVirtualNetwork.id")
    return _peerings(cloud, remote, _parent(peering)) if remote else []


def _peerings(cloud: Cloud, vnet_id: str, remote_id: str) -> list[Properties]:
    every = cloud.of_type(f"{_NETWORK}virtualNetworks/virtualNetworkPeerings", vnet_id)
    return [each for each in every if str(at(each, "remoteVirtualNetwork.id")).lower() == remote_id.lower()]


def _ranges(resource: Properties | None) -> list[IPv4Network | IPv6Network]:
    prefixes = [at(resource, "addressPrefix"), *items(resource, "addressPrefixes")]
    return [ip_network(prefix) for prefix in [*prefixes, *items(resource, "addressSpace.addressPrefixes")] if prefix]


def _parent(resource: Properties) -> str:
    return str(resource["id"].rsplit("/", 2)[0])


def _subnet(cloud: Cloud, subnet: Properties) -> Iterator[str]:
    space = _ranges(cloud.get(_parent(subnet)))
    for own in _ranges(subnet):
        if space and not any(own[0] in outer and own[-1] in outer for outer in space):
            yield f"{own} is outside its virtual network's {', '.join(map(str, space))}"
        smallest = 27 if subnet["name"] == "GatewaySubnet" else 29
        if own.version == 4 and own.prefixlen > smallest:
            yield f"{own} is smaller than the least allowed, /{smallest}"
        for other in cloud.of_type(subnet["type"], _parent(subnet)):
            if other["name"] != subnet["name"] and any(own.overlaps(theirs) for theirs in _ranges(other)):
                yield f"{own} overlaps the subnet {other['name']}"
    if subnet["name"] == "GatewaySubnet" and "natGateway" in subnet:
        yield "GatewaySubnet cannot have a NAT gateway"
    if {"Microsoft.Storage", "Microsoft.Storage.Global"} <= set(strings(items(subnet, "serviceEndpoints"))):
        yield "a subnet takes either storage's regional service endpoint or its global one"


def _routes(routes: list[Properties]) -> Iterator[str]:
    if len(routes) > limits.ROUTES_PER_TABLE:
        yield f"it has {len(routes):,} routes, and the limit is {limits.ROUTES_PER_TABLE}"
    for key in ("name", "addressPrefix"):
        for value, count in Counter(filter(None, (at(route, key) for route in routes))).items():
            if count > 1:
                yield f"{count} routes have the {key} {value}"
    for route in routes:
        if (at(route, "nextHopType") == "VirtualAppliance") != ("nextHopIpAddress" in route):
            yield f"the route {at(route, 'name')} must have a next hop's address if, and only if, that is an appliance"


def _bake_subnets(cloud: Cloud, config: Properties | None) -> Iterator[str]:
    own, containers = (cloud.get(at(config, key)) for key in ("subnetId", "containerInstanceSubnetId"))
    if containers and (not own or own is containers or _parent(own) != _parent(containers)):
        yield "the build VM needs a subnet of its own, in the same virtual network as the container's"
    if containers and "Microsoft.ContainerInstance/containerGroups" not in strings(containers.get("delegations")):
        yield f"the subnet {containers['name']} is not delegated to Container Instances"


def _peering(cloud: Cloud, peering: Properties) -> Iterator[str]:
    for twin in _peerings(cloud, _parent(peering), at(peering, "remoteVirtualNetwork.id") or ""):
        if twin["name"] != peering["name"]:
            yield f"AnotherPeeringAlreadyReferencesRemoteVnet: {twin['name']} joins the same two networks"
    for back in other_sides(cloud, peering):
        if back.get("peeringState") == "Disconnected":
            yield f"RemotePeeringIsDisconnected: delete the other side, {back['name']}, first"
    remote = cloud.get(at(peering, "remoteVirtualNetwork.id"))
    if remote is None:
        return
    for own in _ranges(cloud.get(_parent(peering))):
        yield from (f"{own} overlaps the peer's {theirs}" for theirs in _ranges(remote) if own.overlaps(theirs))
    # In a preview, a gateway of the same stack has no known subnet yet.
    if at(peering, "useRemoteGateways") and "provisioningState" in remote:
        gateways = cloud.of_type(f"{_NETWORK}virtualNetworkGateways")
        if f"{remote['id']}/subnets/GatewaySubnet".lower() not in map(str.lower, strings(gateways)):
            yield f"RemoteVnetHasNoGateways: {remote['name']} has no gateway yet"


def _rules(rules: list[Properties]) -> Iterator[str]:
    if len(rules) > 1000:
        yield f"it has {len(rules):,} rules, and the limit is 1,000"
    ranked = [rule for rule in rules if at(rule, "priority") is not None]
    for (direction, priority), count in Counter((rule["direction"], int(rule["priority"])) for rule in ranked).items():
        if count > 1 or not 100 <= priority <= 4096:
            yield f"{direction} priority {priority} must be from 100 to 4096, and belong to one rule"
    for rule in rules:
        if len(at(rule, "description") or "") > 140:
            yield f"the description of the rule {at(rule, 'name')} is longer than 140 characters"
        for side in ("source", "destination"):
            cidrs = [ip_network(p, False) for p in items(rule, f"{side}AddressPrefixes") if p[0].isdigit() and "." in p]
            if any(one.overlaps(other) for one, other in combinations(cidrs, 2)):
                yield f"OverlappingSubnetsNotPermittedInSecurityRule: the ranges of the rule {at(rule, 'name')} overlap"
            if any(prefix[0].isalpha() and ":" not in prefix for prefix in items(rule, f"{side}AddressPrefixes")):
                yield f"the rule {at(rule, 'name')} has a service tag in a list, where only addresses may be"


def _addresses(cloud: Cloud, resource: Properties) -> Iterator[str]:
    others = [other for other in cloud.of_type(f"{_NETWORK}networkInterfaces") if other["id"] != resource["id"]]
    taken = {(subnet, address): other["name"] for other in others for subnet, address in _static(other)}
    for subnet, address in _static(resource):
        ranges = _ranges(cloud.get(subnet))
        wanted = ip_address(address)
        if ranges and not any(wanted in r and wanted not in (r[0], r[1], r[2], r[3], r[-1]) for r in ranges):
            yield f"{address} is outside its subnet {ranges[0]}, or among the five that Azure reserves"
        if (subnet, address) in taken:
            yield f"PrivateIPAddressInUse: {taken[subnet, address]} has {address}"


def _static(resource: Properties) -> Iterator[tuple[str, str]]:
    for configuration in (*items(resource, "ipConfigurations"), *items(resource, "frontendIPConfigurations")):
        subnet, address = at(configuration, "subnet.id"), at(configuration, "privateIPAddress")
        if subnet and address:
            yield subnet, address
