"""The networks that machines have their addresses in, and a spoke's peering with its hub."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Any, Self

from kilonode.core.azure import limits, regions
from kilonode.core.model.values import at, items
from kilonode.core.refusals import Refusal, fixed

_NEW_PEERING = "Delete both sides of the peering and run `pulumi refresh` first, as in docs/operators/network.md"


@dataclass(frozen=True)
class Prefix:
    """A cluster's, which is in the name of its network and of all else."""

    prefix: str

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if new:
            yield from fixed("prefix", "the prefix", repr(self.prefix.rstrip("-")), repr(new.prefix.rstrip("-")))


@dataclass(frozen=True)
class Network:
    resource: str
    setting: str
    region: str
    ranges: list[str]
    dns_servers: list[str]
    addresses: int = 0
    """How many the workers hold now."""

    @classmethod
    def of(cls, resource: str, setting: str, body: Any) -> Self:
        ranges, servers = items(body, "addressSpace.addressPrefixes"), items(body, "dhcpOptions.dnsServers")
        return cls(resource, setting, regions.canonical(str(at(body, "location"))), ranges, servers)

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if not new:
            return
        yield from fixed("azure-native:location", "the region", self.region, new.region, self.resource)
        if new.ranges and uncovered(self.ranges, new.ranges):
            was, now = ", ".join(self.ranges), ", ".join(new.ranges)
            yield from fixed(self.setting, "the address range", was, now, self.resource)
        if self.dns_servers != new.dns_servers and self.addresses > limits.ADDRESSES_PER_VNET_WRITE:
            servers = " ".join(new.dns_servers) or "''"
            reason = (
                f"the provider would send the workers' {self.addresses:,} addresses with this change, and Azure takes "
                f"no request of over 4 MB. Make it with `az network vnet update --dns-servers {servers}`, and run "
                "`pulumi refresh` before the update, as in docs/operators/network.md"
            )
            yield Refusal("azure-refuses", "cluster.dnsServers", reason, self.resource)


@dataclass(frozen=True)
class Subnet:
    """A wider spoke moves one too, since its upper half is the workers'."""

    resource: str
    setting: str
    range: str | None

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if new and self.range and new.range:
            what = f"the range of the subnet {self.resource}"
            yield from fixed(self.setting, what, self.range, new.range, self.resource)


@dataclass(frozen=True)
class Peering:
    """The update would delete the hub's side, and Azure would then refuse to repoint the spoke's."""

    hub: str | None
    """The id of its VNet, if that is known."""
    is_existing_hub: bool
    makes_hub_side: bool
    setting: str = ""

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if not new:
            return
        if self.hub and new.hub and self.hub.lower() != new.hub.lower():
            yield Refusal("cuts-peering", new.setting, f"found {new.hub}, wanted {self.hub}. {_NEW_PEERING}")
        if self.is_existing_hub and not new.is_existing_hub:
            yield Refusal("cuts-peering", "cluster.existingHub", f"is gone, and its peering is not. {_NEW_PEERING}")
        if new.is_existing_hub and self.makes_hub_side != new.makes_hub_side:
            reason = f"has changed, and the hub's side of a live peering cannot change hands. {_NEW_PEERING}"
            yield Refusal("cuts-peering", "cluster.existingHub.createHubSide", reason)


def uncovered(old: Iterable[str], new: list[str]) -> list[str]:
    """The old ranges with an address that no new one has."""
    cuts = [ip_network(cidr, strict=False) for cidr in new if "/" in cidr]
    return [cidr for cidr in old if "/" in cidr and without([ip_network(cidr, strict=False)], cuts)]


def without(ranges: list[Any], cuts: Iterable[Any]) -> list[Any]:
    """What is left of some address ranges. Of two that overlap, one holds the other."""
    for cut in cuts:
        kept = (cidr for cidr in ranges if not (cidr.overlaps(cut) and cidr.subnet_of(cut)))
        ranges = [part for cidr in kept for part in (cidr.address_exclude(cut) if cidr.overlaps(cut) else [cidr])]
    return ranges
