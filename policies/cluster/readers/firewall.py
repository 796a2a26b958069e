"""Security groups evaluated as Azure does: by priority, first match wins, and then its default rules."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from ipaddress import IPv4Network
from itertools import product
from typing import Any

from kilonode.core.model.azure import among, parents
from kilonode.core.model.resources import Resource, Stack, each, get, whole
from kilonode.core.model.topology import networks

Span = tuple[int, int]
"""The first and the last of a run of numbers."""
Flow = tuple[Span, ...]
"""A set of connections: spans of source address, destination address, destination port and protocol."""

ANY_ADDRESS, ANY_PORT, ANY_PROTOCOL, TCP = (0, 2**32 - 1), (0, 65535), (0, 4), (0, 0)
PRIVATE = [IPv4Network(text) for text in ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")]
_PROTOCOLS = {name: (number, number) for number, name in enumerate(("tcp", "udp", "icmp", "esp", "ah"))}
_DEFAULT = {
    "name": "AllowVnetInBound (Azure's default)",
    "priority": 65000,
    "direction": "Inbound",
    "access": "Allow",
    "sourceAddressPrefix": "VirtualNetwork",
}


def span(network: IPv4Network) -> Span:
    return int(network[0]), int(network[-1])


def overlap(one: Flow, other: Flow) -> Flow | None:
    common = tuple((max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(one, other, strict=True))
    return common if all(first <= last for first, last in common) else None


def without(flows: Iterable[Flow], removed: Flow) -> list[Flow]:
    left = []
    for flow in flows:
        if (common := overlap(flow, removed)) is None:
            left.append(flow)
            continue
        for axis, ((first, last), (start, end)) in enumerate(zip(flow, common, strict=True)):
            sides = [side for side in ((first, start - 1), (end + 1, last)) if side[0] <= side[1]]
            left += [(*common[:axis], side, *flow[axis + 1 :]) for side in sides]
    return left


def outside(whole_span: Span, holes: Iterable[IPv4Network]) -> list[Span]:
    left: list[Flow] = [(whole_span,)]
    for hole in holes:
        left = without(left, (span(hole),))
    return [flow[0] for flow in left]


PUBLIC = outside(ANY_ADDRESS, PRIVATE)
# VirtualNetwork grows with every peering, so it is taken for all private ranges. Other tags are Azure's services.
_TAGS = {"*": [ANY_ADDRESS], "any": [ANY_ADDRESS], "internet": PUBLIC, "virtualnetwork": [span(n) for n in PRIVATE]}


@dataclass(eq=False)
class SecurityRule:
    resource: Resource
    settings: dict[str, Any]
    routed: Sequence[Span] = ()
    """The public ranges in the subnet's routes. VirtualNetwork holds those too, even a default route's."""

    def __str__(self) -> str:
        name = get(self.settings, "name") or get(self.settings, "securityRuleName") or self.resource.name
        return f"rule {name} (priority {self.priority}, from {', '.join(self._listed('sourceAddressPrefix', 'es'))})"

    @property
    def priority(self) -> int:
        return whole(get(self.settings, "priority"), self.resource, "a priority")

    @property
    def allows(self) -> bool:
        return str(get(self.settings, "access")).lower() == "allow"

    def _listed(self, key: str, plural: str) -> list[str]:
        return [str(item) for item in each(self.settings, key) + each(self.settings, key + plural) if item != ""]

    def addresses(self, side: str) -> list[Span]:
        if each(self.settings, f"{side}ApplicationSecurityGroups"):
            # Its members are machines of the same VNet: no outside source, and perhaps the destination.
            return [ANY_ADDRESS] if side == "destination" and self.allows else []
        spans: list[Span] = []
        for text in self._listed(f"{side}AddressPrefix", "es") or ["*"]:
            if self.allows and side == "source" and text.lower().partition(".")[0] == "azurecloud":
                spans += PUBLIC  # Anyone can rent one of its addresses.
            is_range = text[0].isdigit() or ":" in text
            spans += map(span, networks([text], self.resource)) if is_range else _TAGS.get(text.lower(), [])
            spans += self.routed if text.lower() == "virtualnetwork" else []
        return spans

    def ports(self, side: str) -> list[Span]:
        ranges = [text.replace("*", "0-65535").split("-") for text in self._listed(f"{side}PortRange", "s") or ["*"]]
        return [(whole(ends[0], self.resource, "a port"), whole(ends[-1], self.resource, "a port")) for ends in ranges]

    def flows(self) -> list[Flow]:
        if not self.allows and ANY_PORT not in self.ports("source"):
            return []  # A client gets round this denial by using another port.
        protocol = _PROTOCOLS.get(str(get(self.settings, "protocol")).lower(), ANY_PROTOCOL)
        return list(
            product(self.addresses("source"), self.addresses("destination"), self.ports("destination"), [protocol])
        )


def _rules(group: Resource, stack: Stack) -> list[SecurityRule]:
    return [SecurityRule(group, entry) for entry in group.each("securityRules")] + [
        SecurityRule(rule, rule.inputs)
        for rule in among(stack.resources, "network:SecurityRule")
        if group in parents(stack, rule, "networkSecurityGroupName", "network:NetworkSecurityGroup")
    ]


def admitted(
    group: Resource, flows: list[Flow], stack: Stack, direction: str = "inbound", routed: Sequence[Span] = ()
) -> Iterator[tuple[SecurityRule, Flow]]:
    """The parts of the flows that a group lets through, each with the rule that does."""
    rules = [replace(rule, routed=routed) for rule in (*_rules(group, stack), SecurityRule(group, _DEFAULT))]
    for rule in sorted(rules, key=lambda rule: rule.priority):
        if not flows or str(get(rule.settings, "direction")).lower() != direction:
            continue
        for matched in rule.flows():
            if rule.allows:
                yield from ((rule, common) for flow in flows if (common := overlap(flow, matched)))
            flows = without(flows, matched)


def arriving(
    layers: list[list[Resource]], flows: list[Flow], stack: Stack, routed: Sequence[Span] = ()
) -> list[tuple[SecurityRule, Flow]]:
    """What passes the subnet's group and then the interface's. With no group at all, this is empty."""
    passed: list[tuple[SecurityRule, Flow]] = []
    for groups in filter(None, layers):
        passed = [hit for group in groups for hit in admitted(group, flows, stack, routed=routed)]
        flows = [flow for _, flow in passed]
    return passed
