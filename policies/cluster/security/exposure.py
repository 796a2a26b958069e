"""Whether the internet can reach the ports that control a cluster."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product

from kilonode.core.model.azure import among
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Resource, Stack, Unreadable, get, whole
from kilonode.core.model.topology import Subnet, networks

from ...rule import Mismatch, Mismatches, as_rule, for_each
from .. import kubelet
from ..readers.firewall import (
    ANY_ADDRESS,
    ANY_PORT,
    PRIVATE,
    PUBLIC,
    TCP,
    Flow,
    SecurityRule,
    Span,
    arriving,
    outside,
    span,
)
from ..readers.roles import in_cluster

_ETCD_PORTS = {2379: "etcd", 2380: "etcd's peer"}
_ETCD_LISTENERS = {
    "listen-client-urls": "etcd",
    "listen-peer-urls": "etcd's peer",
    "listen-metrics-urls": "etcd's metrics",
}
_API_PORT, _API = 6443, "the API server's"
_KUBELET_PORT, _KUBELET = 10250, "the kubelet's"
_SERVERS = {
    "kube-apiserver": (_API_PORT, _API),
    "kube-controller-manager": (10257, "the controller manager's"),
    "kube-scheduler": (10259, "the scheduler's"),
}
# No organisation holds more than a /8, so anything wider is the internet in pieces.
_MAX_PUBLIC_ADDRESSES = 2**24


def _opened_by(
    layers: list[list[Resource]], inside: list[Span], port: int, stack: Stack, routed: Sequence[Span] = ()
) -> SecurityRule | None:
    flows: list[Flow] = list(product(PUBLIC, inside, [(port, port)], [TCP]))
    rules = {flow[0]: rule for rule, flow in arriving(layers, flows, stack, routed)}
    if sum(last - first + 1 for first, last in rules) <= _MAX_PUBLIC_ADDRESSES:
        return None
    return rules[max(rules, key=lambda source: source[1] - source[0])]


def _routed(subnet: Subnet, stack: Stack) -> list[Span]:
    try:
        prefixes = [str(get(route, "addressPrefix")) for _, route in subnet.routes(stack)]
    except Unreadable:
        return PUBLIC  # At its widest.
    cidrs = networks([prefix for prefix in prefixes if prefix[0].isdigit()], subnet.resource)
    return [part for cidr in cidrs for part in outside(span(cidr), PRIVATE)]


def _mismatch(rule: SecurityRule, service: str, port: int) -> Mismatch:
    return Mismatch(rule.resource, f"{service} port {port} open to the internet by {rule}", "named ranges only")


def _ports(machine: Machine) -> dict[int, str]:
    ports, resource = {22: "SSH"}, machine.resource
    if machine.holds("etcd"):
        ports |= _ETCD_PORTS
        for name, service in _ETCD_LISTENERS.items():
            ports |= {int(port): service for port in re.findall(r":(\d+)/?(?:,|$)", machine.etcd_setting(name) or "")}
    for name, (default, service) in _SERVERS.items():
        if (program := machine.holds(name)) and program.flag("bind-address") != "127.0.0.1":
            ports[whole(program.flag("secure-port") or default, resource, "--secure-port")] = service
    if machine.is_worker or machine.holds("kubelet"):
        config = {}
        with suppress(Unreadable):  # The rules on the kubelet say so.
            config = kubelet.settings(machine)
        ports[whole(config.get("port") or _KUBELET_PORT, resource, "port")] = _KUBELET
        if read_only := whole(config.get("readOnlyPort") or 0, resource, "readOnlyPort"):
            ports[read_only] = "the kubelet's read-only"
    return ports


@for_each(in_cluster)
def _machines(machine: Machine, stack: Stack) -> Mismatches:
    for interface in machine.interfaces:
        subnets, ports = interface.known_subnets(), _ports(machine)
        for subnet in subnets:
            inside, layers = [span(cidr) for cidr in subnet.prefixes], interface.guards(subnet)
            routed = _routed(subnet, stack)
            for port, service in ports.items():
                if rule := _opened_by(layers, inside, port, stack, routed):
                    yield _mismatch(rule, service, port)


def _named_ports(stack: Stack) -> Mismatches:
    """The machines may be in another stack. A rule for one of Kubernetes' own ports still shows what they are."""
    for group in among(stack.resources, "network:NetworkSecurityGroup"):
        for port, service in (_ETCD_PORTS | {_API_PORT: _API, _KUBELET_PORT: _KUBELET}).items():
            try:
                rule = _opened_by([[group]], [ANY_ADDRESS], port, stack)
            except Unreadable:
                continue  # Nothing shows that this group has to do with a cluster.
            if rule and ANY_PORT not in rule.ports("destination"):
                yield _mismatch(rule, service, port)


@as_rule(
    "private-api",
    what="No port of SSH, etcd, the control plane or a kubelet is open to the whole internet.",
    reason="Each of them gives control of the cluster to whoever gets past it.",
    remedy="Narrow the rule's source to your own addresses (cluster.apiServers.allowFrom), or use the VPN.",
    across_clusters=True,
    cannot_see="IPv6, tunnels, and a firewall, a proxy or a Service that forwards to these ports from a private "
    "address. A public range of up to a /8 passes.",
)
def private_api(stack: Stack) -> Mismatches:
    return _machines(stack) if in_cluster(stack) else _named_ports(stack)
