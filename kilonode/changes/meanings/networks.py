"""What an update of a network means to open connections, and to the people who come in through it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Network, collapse_addresses
from typing import Any

from kilonode.changes.effects import Effect, Harm, listed
from kilonode.changes.update import Step
from kilonode.core.azure import limits
from kilonode.core.model.topology import default_hop
from kilonode.core.model.values import at, items
from kilonode.core.refusals.networks import without

_VPN = "vpnClientConfiguration"
_EVERYONE = ("*", "Internet")


def effects(step: Step) -> Iterator[Effect]:
    if step.kind == "VirtualNetwork" and {*step.differing} <= {"dhcpOptions", "tags"}:
        text = "changes the DNS servers of new machines. A running one follows once it restarts"
        yield Effect(Harm.CHANGES, f"{text}, so it and its pods fail to find names if the old servers go before then")
        text = f"the update will check that the workers hold no more than {limits.ADDRESSES_PER_VNET_WRITE:,} addresses"
        yield Effect(Harm.CHANGES, text)
    elif step.kind == "Subnet" and {"natGateway", "routeTable"} & {*step.differing}:
        text = "gives running machines another way out: their open connections to outside, storage included, break"
        yield Effect(Harm.CUTS_OFF, text)
    elif step.kind == "RouteTable" and len(set(map(default_hop, step.values("routes")))) > 1:
        text = "gives running machines another way out: their open connections through the old firewall break"
        yield Effect(Harm.CUTS_OFF, text)
    elif step.kind == "NetworkSecurityGroup":
        yield from _security_rules(*(side or [] for side in step.values("securityRules")))
    elif step.kind == "SecurityRule":
        yield from _security_rules(*([side.inputs] if side else [] for side in (step.old, step.new)))
    elif step.kind == "VirtualNetworkPeering":
        yield from _peering(step)
    elif step.kind == "VirtualNetworkGateway":
        yield from _gateway(step)


def _security_rules(old: list[Any], new: list[Any]) -> Iterator[Effect]:
    before, after = _admitted(old), _admitted(new)
    lost, gained = _only_in(before, after), _only_in(after, before)
    if lost or gained:
        yield Effect(Harm.CHANGES, "changes which new connections are allowed, at once")
    for sources, ports in lost.items():
        text = f"no longer lets {sources} reach {listed(ports)}: people and machines there cannot connect again"
        yield Effect(Harm.CUTS_OFF, text)
    for sources, ports in gained.items():
        yield Effect(Harm.CHANGES, f"lets {sources} reach {listed(ports)}")


def _admitted(rules: list[Any]) -> dict[str, list[IPv4Network]]:
    """The ranges that inbound rules allow, by their ports."""
    found = defaultdict(list)
    for rule in rules:
        if (at(rule, "access"), at(rule, "direction")) != ("Allow", "Inbound"):
            continue
        for source in (*items(rule, "sourceAddressPrefixes"), at(rule, "sourceAddressPrefix")):
            with suppress(ValueError):  # A service tag is no range.
                cidr = IPv4Network("0.0.0.0/0" if source in _EVERYONE else str(source), strict=False)
                for ports in filter(None, (*items(rule, "destinationPortRanges"), at(rule, "destinationPortRange"))):
                    found[str(ports)].append(cidr)
    return dict(found)


def _only_in(one: dict[str, list[IPv4Network]], other: dict[str, list[IPv4Network]]) -> dict[str, list[str]]:
    """In words: the ranges that only the first admits, and to which ports."""
    found = defaultdict(list)
    for ports, ranges in one.items():
        if left := without(ranges, other.get(ports, []) + other.get("*", [])):
            found[listed(map(str, collapse_addresses(left)))].append("any port" if ports == "*" else f"port {ports}")
    return found


def _peering(step: Step) -> Iterator[Effect]:
    def turns_off(name: str) -> bool:
        old, new = step.values(name)
        return bool(old and not new)

    if turns_off("useRemoteGateways") or turns_off("allowGatewayTransit"):
        text = "stops the cluster's use of the hub's gateway: people on the VPN, or behind that gateway, lose their way"
        yield Effect(Harm.CUTS_OFF, f"{text} to the cluster, and pods lose theirs to those networks")
    if turns_off("allowForwardedTraffic"):
        yield Effect(Harm.CUTS_OFF, "drops the traffic that a firewall or router in the hub passes on, at once")
    if turns_off("allowVirtualNetworkAccess"):
        yield Effect(Harm.CUTS_OFF, "stops the traffic between the two networks, at once")


def _gateway(step: Step) -> Iterator[Effect]:
    old, new = (side or [] for side in step.values(f"{_VPN}.vpnClientRootCertificates"))
    if {at(each, "publicCertData") for each in old} - {at(each, "publicCertData") for each in new}:
        text = "stops trusting a root certificate: people whose certificates it signed can no longer connect to the VPN"
        yield Effect(Harm.CUTS_OFF, text)
    had, has = step.values(f"{_VPN}.aadAudience")
    if had and not has:
        yield Effect(Harm.CUTS_OFF, "ends sign-in with Entra ID: only people with a certificate can connect to the VPN")
    elif step.changes(f"{_VPN}.aadAudience", f"{_VPN}.aadTenant"):
        text = "takes another Entra ID application: people who sign in to the VPN need access to it, and a new profile"
        yield Effect(Harm.CUTS_OFF, text)
    if step.changes(f"{_VPN}.vpnClientAddressPool"):
        text = "gives VPN clients other addresses: all drop, and a cluster refuses the new ones until it is updated too"
        yield Effect(Harm.CUTS_OFF, text)
