"""Where machines are on the network: their interfaces, subnets and VNets."""

from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Network, ip_network
from typing import Any

from kilonode.core.model.azure import among, parents, referred
from kilonode.core.model.resources import Resource, Stack, Unreadable, each, get


def networks(texts: list[Any], owner: Resource) -> list[IPv4Network]:
    try:
        parsed = [ip_network(str(text).strip(), strict=False) for text in texts]
    except ValueError as error:
        raise Unreadable(owner, f"found that {error}, wanted a range such as 10.0.0.0/16. Correct it.") from None
    return [network for network in parsed if isinstance(network, IPv4Network)]


def default_hop(routes: list[Any] | None) -> str | None:
    """The address of the appliance to which a route table sends all else."""
    return next(
        (get(one, "nextHopIpAddress") for one in routes or () if get(one, "addressPrefix") == "0.0.0.0/0"), None
    )


def address_space(vnet: Resource) -> list[IPv4Network]:
    return networks(vnet.each("addressSpace", "addressPrefixes"), vnet)


@dataclass(eq=False)
class Subnet:
    """A Subnet resource, or an entry of a VNet's own list."""

    resource: Resource
    settings: dict[str, Any]
    vnet: Resource | None

    @property
    def prefixes(self) -> list[IPv4Network]:
        return networks(each(self.settings, "addressPrefix") + each(self.settings, "addressPrefixes"), self.resource)

    def attached(self, stack: Stack, key: str, kind: str) -> list[Resource]:
        return _attached(
            stack, self.resource, "subnets" if self.resource is self.vnet else key, self.settings, key, kind
        )

    def routes(self, stack: Stack) -> list[tuple[Resource, dict[str, Any]]]:
        """Those of its route table, each with the resource that holds it."""
        kind = "network:RouteTable"
        tables = self.attached(stack, "routeTable", kind)
        return [(table, entry) for table in tables for entry in table.each("routes")] + [
            (route, route.inputs)
            for route in among(stack.resources, "network:Route")
            if any(table in tables for table in parents(stack, route, "routeTableName", kind))
        ]


def _attached(stack: Stack, owner: Resource, source: str, settings: Any, key: str, kind: str) -> list[Resource]:
    found = referred(stack, owner, source, settings.get(key), kind)
    if not found and settings.get(key) is not None:
        problem = (
            f"found a {key} from outside this stack, wanted one that can be read. Define it here, or add a waiver."
        )
        raise Unreadable(owner, problem)
    return found


def subnets(stack: Stack) -> list[Subnet]:
    vnets = "network:VirtualNetwork"
    inline = [Subnet(vnet, entry, vnet) for vnet in among(stack.resources, vnets) for entry in vnet.each("subnets")]
    return inline + [
        Subnet(subnet, subnet.inputs, next(iter(parents(stack, subnet, "virtualNetworkName", vnets)), None))
        for subnet in among(stack.resources, "network:Subnet")
    ]


@dataclass
class Interface:
    owner: Resource
    key: str
    """The owner's input that holds the addresses."""
    settings: dict[str, Any]
    stack: Stack

    @property
    def addresses(self) -> list[Any]:
        return each(self.settings, "ipConfigurations")

    @cached_property
    def subnets(self) -> list[Subnet]:
        """An interface is in one subnet. Where an unknown id leaves a choice, this lists all that it may be."""
        reference = next((address["subnet"] for address in self.addresses if "subnet" in address), None)
        holders = referred(self.stack, self.owner, self.key, reference, "network:Subnet") or referred(
            self.stack, self.owner, self.key, reference, "network:VirtualNetwork"
        )
        found = [subnet for subnet in self.stack.view(subnets) if subnet.resource in holders]
        target = reference.get("id") if isinstance(reference, dict) else None
        named = [s for s in found if isinstance(target, str) and target.endswith(f"/{get(s.settings, 'name')}")]
        return named or found

    def known_subnets(self) -> list[Subnet]:
        if found := self.subnets:
            return found
        problem = "found no subnet of this stack for it, wanted one that can be read. Define it here, or add a waiver."
        raise Unreadable(self.owner, problem)

    def guards(self, subnet: Subnet) -> list[list[Resource]]:
        """The security groups that a connection must pass: the subnet's, and then the interface's."""
        key, kind = "networkSecurityGroup", "network:NetworkSecurityGroup"
        source = key if self.settings is self.owner.inputs else self.key
        return [
            subnet.attached(self.stack, key, kind),
            _attached(self.stack, self.owner, source, self.settings, key, kind),
        ]


def interfaces(resource: Resource, key: str, profile: Any, stack: Stack) -> list[Interface]:
    """Those of a machine's network profile, which is under its input `key`."""
    found = [Interface(resource, key, entry, stack) for entry in each(profile, "networkInterfaceConfigurations")]
    for reference in each(profile, "networkInterfaces"):
        cards = referred(stack, resource, key, reference, "network:NetworkInterface")
        # A card from outside the stack is an interface of which nothing is known.
        found += [Interface(c, "ipConfigurations", c.inputs, stack) for c in cards] or [
            Interface(resource, key, {}, stack)
        ]
    return found
