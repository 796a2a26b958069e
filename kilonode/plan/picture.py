"""The topology as a Mermaid flowchart."""

import re
from collections import Counter
from collections.abc import Iterator

from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Resource, peek
from kilonode.core.model.topology import address_space
from kilonode.plan.hosts import firewall_of
from kilonode.plan.inventory import Inventory, linked

_PEOPLE = 'people(["People"])'
_INTERNET = 'internet(["Internet"])'


def mermaid(found: Inventory) -> str:
    boxes = [line for network in found.of("VirtualNetwork") for line in _network(found, network)]
    arrows = dict.fromkeys([*_ways_in(found), *_calls(found), *_ways_out(found)])
    return "\n  ".join(["flowchart LR", *boxes, *arrows])


def _network(found: Inventory, network: Resource) -> Iterator[str]:
    yield f"subgraph {_box(_id(network), ' '.join([network.name, *map(str, address_space(network))]))}"
    for subnet in (each for each in found.subnets if each.vnet is network):
        for gateway in found.of("VirtualNetworkGateway"):
            if linked(gateway, "ipConfigurations", "Subnet") is subnet.resource:
                yield f"  {_box(_id(gateway), 'VPN gateway')}"
        for balancer in found.balancers(subnet):
            address = peek(balancer.inputs["frontendIPConfigurations"][0], "privateIPAddress")
            yield f"  {_box(_id(balancer), 'Load balancer', address or 'internal')}"
        counts: Counter[tuple[str, str, str, str]] = Counter()
        for machine in found.inside(subnet):
            bound = "up to " if machine.is_worker else ""
            counts[_machine_id(machine), _stem(machine), bound, machine.size.name] += machine.max
        for (key, name, bound, size), count in counts.items():
            yield f"  {_box(key, name, f'{bound}{count:,} {size}')}"
    yield "end"


def _ways_in(found: Inventory) -> Iterator[str]:
    for gateway in found.of("VirtualNetworkGateway"):
        yield f"{_PEOPLE} --> {_id(gateway)}"
    for peering in found.of("VirtualNetworkPeering"):
        spoke = linked(peering, "virtualNetworkName", "VirtualNetwork")
        gateway_box = ["VPN gateway"] if peek(peering.inputs, "useRemoteGateways") else []
        if spoke and (gateway_box or any(subnet.vnet is spoke and found.inside(subnet) for subnet in found.subnets)):
            hub = linked(peering, "remoteVirtualNetwork", "VirtualNetwork")
            source = _id(hub) if hub else f"{_PEOPLE} --> {_box('hub', 'Hub', *gateway_box)}"
            yield f"{source} -- peering --> {_id(spoke)}"
    for balancer in found.of("LoadBalancer"):
        if linked(balancer, "frontendIPConfigurations", "PublicIPAddress"):
            yield f"{_PEOPLE} -- allowFrom --> {_box(_id(balancer), 'Public load balancer')}"


def _calls(found: Inventory) -> Iterator[str]:
    for servers in (machine for machine in found.machines if machine.runs("kube-apiserver")):
        sources = servers.resource.sources.get("virtualMachineProfile", [])
        yield from (f"{_id(each)} --> {_machine_id(servers)}" for each in found.of("LoadBalancer") if each in sources)
        internal = found.balancers(servers.subnet) if servers.subnet else []
        for machine in found.machines:
            if machine.runs("etcd"):
                yield f"{_machine_id(servers)} --> {_machine_id(machine)}"
            elif machine.is_worker:
                yield from (f"{_machine_id(machine)} --> {_id(balancer)}" for balancer in internal)


def _ways_out(found: Inventory) -> Iterator[str]:
    for subnet in found.subnets:
        if subnet.vnet and (gateway := linked(subnet.resource, "natGateway", "NatGateway")):
            yield f"{_id(subnet.vnet)} --> {_box(_id(gateway), 'NAT gateway')} --> {_INTERNET}"
        if subnet.vnet and (address := firewall_of(subnet)):
            yield f"{_id(subnet.vnet)} --> {_box('firewall', 'Firewall', address)} --> {_INTERNET}"


def _stem(machine: Machine) -> str:
    """One name for an etcd cluster's members, or for a pool's sets."""
    return re.sub(r"-\d+$", "", machine.name)


def _machine_id(machine: Machine) -> str:
    return _word(f"{'pool' if machine.is_worker else 'vms'}-{_stem(machine)}")


def _id(resource: Resource) -> str:
    return _word(f"{resource.type.rpartition(':')[2]}-{resource.name}")


def _word(text: str) -> str:
    return re.sub(r"(?a)\W", "_", text)


def _box(key: str, *lines: str) -> str:
    escaped = (re.sub(r"[^\w ,./-]", lambda mark: f"#{ord(mark[0])};", line) for line in lines)
    return f'{key}["{"<br>".join(escaped)}"]'
