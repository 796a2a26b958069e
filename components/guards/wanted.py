"""The facts of a stack as its settings would make it."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from kilonode.core.objects import Identity, Object, identity
from kilonode.core.refusals import Fact, Facts, etcd, pools
from kilonode.core.refusals.access import GUARDED, Kubelets, Rights, Sources, WaysIn
from kilonode.core.refusals.api_servers import ApiServers, Version
from kilonode.core.refusals.networks import Network, Peering, Prefix, Subnet
from kilonode.core.refusals.objects import Holder
from kilonode.core.refusals.shares import Chart, Placement
from kilonode.core.shares import Shares

from .. import config
from ..addons import catalog, charts
from ..addresses import AddressPlan, gateway_subnet
from ..boot import api_server, worker
from ..boot import etcd as member
from ..boot.api_server import authentication
from ..boot.contract import etcd_name
from ..boot.systemd import spelled


class OlderWorkers(NamedTuple):
    """What running workers may have kept of an earlier release or setting. The program cannot list them."""

    unsigned: bool = False
    """They sign their own serving certificates."""
    plain_gpus: bool = False
    """They were made for a device plugin of the user's, and give a container the GPUs that its variables name."""


def wanted_hub(location: str, ranges: config.Network, hub: config.Hub) -> Facts:
    root = hub.vpn.root_certificate
    return {
        "hub": Network("hub", "network.hub", location, [str(ranges.hub)], []),
        "gateway": Subnet("gateway", "network.hub", str(gateway_subnet(ranges.hub))),
        "vpn": WaysIn.of_vpn(hub.vpn.client_id, [root] if root else []),
        "clients": Sources.of_vpn([str(ranges.vpn_clients)]),
    }


def of_pool(cluster: config.Cluster, name: str, zones: list[str]) -> pools.Pool:
    pool = cluster.pools[name]
    kept = pools.lifelong(pool.os_disk, pool.infiniband, pool.spot, pool.capacity_reservation_group)
    sets = {own: pools.ScaleSet(*placed, kept) for own, placed in cluster.scale_sets(name, zones).items()}
    return pools.Pool(name, sets, pool.sets is not None)


def logins(login: config.Login | None, flags: dict[str, list[str]]) -> WaysIn:
    """A stack stays in its tenant, whose id is not at hand before Azure has been asked."""
    return WaysIn.of_login(authentication.config(login, "TENANT"), flags)


@dataclass(frozen=True)
class Wanted:
    """One cluster."""

    name: str
    prefix: str
    location: str
    zones: list[str]
    network: config.Network
    cluster: config.Cluster
    plan: AddressPlan
    addons: list[Object]
    hub: tuple[str, str | None] = ("", None)
    """The setting that names a hub of ours, and its VNet where that is known."""

    @cached_property
    def facts(self) -> Facts:
        found: dict[Hashable, Fact] = {"prefix": Prefix(self.prefix), **dict(self._networks())}
        found |= {"version": Version(self.cluster.release.kubernetes), "api-servers": self.api_servers}
        found |= {"login": self.logins, "rights": Rights.of(self.objects.values())}
        found["kubelets"] = Kubelets(self.cluster.api_servers.verify_kubelets, self._has_unsigned_pool)
        if shares := Shares.among(self.addons):
            found["shares"] = Placement(shares)
        for chart in {charts.KUEUE, charts.JOBSET} & {*map(identity, self.addons)}:
            found["chart", chart.resource_name] = Chart(chart.name)
        return {**found, **self.etcd, **self.pools, **self.holders}

    def record(self, workers: OlderWorkers) -> dict[str, Any]:
        """The cluster's registered outputs: what the next update cannot learn from the resources' own."""
        members = {name: one for cluster in self.etcd.values() for name, one in cluster.members.items() if one}
        return {
            "format": 3,
            "prefix": self.prefix,
            "existingHub": bool(self.cluster.existing_hub),
            "unsignedWorkers": workers.unsigned or self._has_unsigned_pool,
            "plainGpuWorkers": workers.plain_gpus or not self.cluster.isolates_gpus,
            "flags": self.api_servers.flags,
            "logins": self.logins.ways,
            "members": {name: one.settings for name, one in members.items()},
            "digests": {str(key): holder.digests for key, holder in self.holders.items() if holder.digests},
        }

    @cached_property
    def api_servers(self) -> ApiServers:
        return ApiServers.of(f"{self.prefix}api-servers", self._flags, api_server.preparation().values(), self.zones)

    @cached_property
    def logins(self) -> WaysIn:
        return logins(self.cluster.login, self._flags["kube-apiserver"])

    @cached_property
    def etcd(self) -> dict[Hashable, etcd.Etcd]:
        def one(which: str, index: int) -> etcd.Member:
            asked = self.cluster.etcd.clusters[which]
            flags = spelled(member.arguments(self.cluster, self.plan, which, index))
            variables = member.variables(self.cluster, self.plan, which, index)
            settings = etcd.settings(lambda name: ",".join(flags.get(name, [])), variables)
            zone = self.zones[index % len(self.zones)] if self.zones else "none"
            return etcd.Member(zone, asked.size.name, asked.size, asked.disk == "network", settings)

        return {
            ("etcd", which): etcd.Etcd(
                which, {f"{self.prefix}{etcd_name(which)}-{index}": one(which, index) for index in range(asked.count)}
            )
            for which, asked in self.cluster.etcd.clusters.items()
        }

    @cached_property
    def pools(self) -> dict[Hashable, pools.Pool]:
        return {("pool", name): of_pool(self.cluster, name, self.zones) for name in self.cluster.pools}

    @cached_property
    def objects(self) -> dict[str, Object]:
        """By what Pulumi knows each by. It deletes an object that comes back under another name or parent."""
        parts = {"Join": catalog.join_objects(self.cluster), "Addons": self.addons}
        found = ((parent, identity(body), body) for parent, objects in parts.items() for body in objects)
        return {object_key(parent, own, own.resource_name): body for parent, own, body in found}

    @cached_property
    def holders(self) -> dict[Hashable, Holder]:
        return {key: holder for key, body in self.objects.items() if (holder := Holder.of(body))}

    @property
    def dns_servers(self) -> list[str]:
        return [str(address) for address in dict.fromkeys(self.cluster.dns_servers)]

    @property
    def _has_unsigned_pool(self) -> bool:
        return any(worker.signs_its_own(self.cluster, pool) for pool in self.cluster.pools.values())

    @cached_property
    def _flags(self) -> dict[str, dict[str, list[str]]]:
        programs = api_server.programs(self.cluster, self.plan, self.name)
        return {name: spelled(flags) for name, flags in programs.items()}

    def _networks(self) -> Iterator[tuple[Hashable, Fact]]:
        cluster, plan, setting = self.cluster, self.plan, f"network.spokes.{self.name}"
        yield "spoke", Network("spoke", setting, self.location, [str(plan.vnet)], self.dns_servers)
        yield "subnet", Subnet("workers", setting, str(plan.worker_subnet))
        people = [str(cidr) for cidr in (self.network.hub, self.network.vpn_clients, *cluster.trusted_ranges) if cidr]
        callers = [*people, *map(str, (plan.vnet, *cluster.api_servers.allow_from))]
        for group, ranges in {"api-servers": callers, "workers": people}.items():
            yield ("sources", group), Sources(*GUARDED[group][:2], ranges)
        if hub := cluster.existing_hub:
            yield "peering", Peering(hub.vnet_id, True, hub.create_hub_side, "cluster.existingHub.vnetId")
        else:
            yield "peering", Peering(self.hub[1], False, True, self.hub[0])
        yield "gateway", WaysIn.of_peering(hub.use_gateway if hub else True)


def object_key(parent: str, found: Identity, name: str) -> str:
    return f"{parent} {found.group}/{found.kind} {name}"
