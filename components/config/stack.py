"""All the settings of one stack, checked together."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kilonode.core.azure import regions
from kilonode.core.errors import suggest
from kilonode.core.names import SYSTEM
from kilonode.core.objects import Identity, identity

from ..addresses import AddressPlan
from . import manifests, typed
from .checks import alert_rules, capacity, ranges, shares, tags, teams, webhooks
from .cluster import Circumstances, Cluster
from .errors import ConfigError, Location, parse
from .network import Hub, Network
from .values import Region, Section

SECTIONS = ("network", "hub", "cluster")
_KEYS = (*SECTIONS, "tags")
_COSCHEDULING_GROUP = ("scheduling.x-k8s.io/v1alpha1", "PodGroup")
_DEVICE_PLUGIN = Identity("apps", "DaemonSet", "node-agents", "nvidia-device-plugin")


class _Provider(Section):
    location: Region


@dataclass(frozen=True)
class Stack:
    name: str
    location: str
    network: Network
    hub: Hub | None
    cluster: Cluster | None
    manifests: list[dict[str, Any]]
    tags: dict[str, str]

    @property
    def zones(self) -> list[str]:
        if self.cluster and self.cluster.zones is not None:
            return sorted(set(self.cluster.zones))
        return regions.zones(self.location)

    def address_plan(self, cluster: Cluster) -> AddressPlan:
        return AddressPlan(self.network.spokes[self.name], cluster.service_cidr)


Further = Callable[[Stack], Iterable[str]]
"""More checks, of as much of a stack as is sound."""


def from_engine(project: str, name: str, config: Mapping[str, str], further: Further = lambda _: ()) -> Stack:
    """The engine gives each key its namespace, and spells a null as an empty string and an object as JSON."""
    values: dict[str, Any] = {}
    nodes, secure = typed.nodes(project, name), list[Location]()
    for full_key, text in config.items():
        namespace, _, key = full_key.partition(":")
        if namespace == project and text:
            values[key] = text
            with suppress(json.JSONDecodeError):
                values[key] = typed.restored(json.loads(text), nodes.get(full_key), secure, (key,))
        elif namespace != project and (key in SECTIONS or suggest(namespace, [project])):
            values[full_key] = text  # Under a misspelt prefix, and so an unknown key.
    if any(here[0] == "tags" for here in secure):
        raise ConfigError(["tags: has an encrypted value, and any reader in Azure sees a tag; write it plainly"])
    in_cluster = [here[1:] for here in secure if here[0] == "cluster"]
    return load(name, config.get("azure-native:location"), values, further, in_cluster)


def load(
    name: str,
    location: str | None,
    values: Mapping[str, Any],
    further: Further = lambda _: (),
    secure: Iterable[Location] = (),
) -> Stack:
    """Reads the project's config keys, or raises ConfigError with every error in them."""
    errors = [*name_errors(name), *_key_errors(values)]
    provider = parse(_Provider, "azure-native", {"location": location} if location else {}, errors)
    errors = [error.replace("azure-native.", "azure-native:", 1) for error in errors]
    network = parse(Network, "network", values.get("network", {}), errors)
    hub = parse(Hub, "hub", values["hub"] or {}, errors) if "hub" in values else None
    cluster = parse(Cluster, "cluster", values["cluster"] or {}, errors) if "cluster" in values else None
    own_tags = tags.read(values.get("tags"), errors)
    # A key that is at fault has been dropped, and must not be reported again as absent.
    reported = {error.partition(": ")[0] for error in errors}
    hub_at_fault = any(key.startswith("cluster.existingHub") for key in reported)
    reported |= {"cluster.hubStack"} if hub_at_fault else set()
    ours = not hub_at_fault and not (cluster and cluster.existing_hub)
    if network and ours and not network.vpn_clients and "network.vpnClients" not in reported:
        errors.append("network.vpnClients: is required")

    objects: list[dict[str, Any]] = []
    if cluster:
        found = _cluster_errors(name, cluster, "hub" in values, network, provider)
        errors += [error for error in found if error.partition(": ")[0] not in reported]
        errors += tags.errors(own_tags, cluster)
        objects, unreadable = manifests.load(cluster.manifests)
        errors += [*unreadable, *_unserved(cluster, objects), *alert_rules.load(cluster.alerts.rules)[1]]
        errors += [*webhooks.errors(cluster, objects), *shares.errors(cluster, objects)]
        is_short = any(ranges.errors(name, network, cluster))
        cluster = cluster.under(Circumstances([*secure], is_short, _DEVICE_PLUGIN in map(identity, objects)))
    errors += (misfits := list(ranges.errors(name, network, cluster)))
    if not provider or not network or misfits:
        raise ConfigError(errors)
    stack = Stack(name, provider.location, network, hub, cluster, objects, own_tags)
    if cluster and name in network.spokes:
        errors += further(stack)
    if errors:
        raise ConfigError(errors)
    return stack


def name_errors(name: str) -> Iterator[str]:
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,28}[a-z0-9])?", name):
        yield f"stack: {name!r} goes into Azure names, so must be up to 30 lower-case letters, digits and hyphens"


def _key_errors(values: Mapping[str, Any]) -> Iterator[str]:
    unknown = [key for key in values if key not in _KEYS]
    for key in unknown:
        hint = "; check its prefix, which is the project's name" if ":" in key else suggest(key, _KEYS)
        yield f"{key}: unknown key" + (hint or f"; the keys here are {', '.join(_KEYS)}")
    if not unknown and "hub" not in values and "cluster" not in values:
        yield "cluster: is required, unless the stack holds only a hub"


def _cluster_errors(
    name: str, cluster: Cluster, has_hub: bool, network: Network | None, provider: _Provider | None
) -> Iterator[str]:
    if has_hub and cluster.hub_stack:
        yield f"cluster.hubStack: names {cluster.hub_stack!r}, but this stack has a hub of its own; remove one of them"
    if cluster.existing_hub and (has_hub or cluster.hub_stack):
        yield f"cluster.existingHub: takes the place of {'hub' if has_hub else 'cluster.hubStack'}; remove one of them"
    if not has_hub and not cluster.existing_hub and cluster.hub_stack in (None, "", name):
        yield "cluster.hubStack: must name the stack that holds the hub, unless this stack has a hub or an existingHub"
    if network:
        yield from ranges.of_company(name, network, cluster)
    if network and name not in network.spokes:
        yield f"network.spokes.{name}: is required, as the address range of this cluster"
    if provider and provider.location not in regions.ZONAL:
        for key in _zone_keys(cluster):
            yield f"{key}: {provider.location} has no availability zones; remove the key"
    yield from capacity.errors(cluster, network.spokes.get(name) if network else None)
    yield from teams.errors(cluster)
    if not cluster.dns_replicas:
        yield f"cluster.pools.{SYSTEM}.min: found 0, wanted at least 1, since DNS runs there"


def _zone_keys(cluster: Cluster) -> Iterator[str]:
    if cluster.zones:
        yield "cluster.zones"
    for name, pool in cluster.pools.items():
        if pool.zones:
            yield f"cluster.pools.{name}.zones"
        for index, each in enumerate(pool.sets or ()):
            if each and each.zone:
                yield f"cluster.pools.{name}.sets[{index}].zone"


def _unserved(cluster: Cluster, objects: list[dict[str, Any]]) -> Iterator[str]:
    """Otherwise the update would fail only once the control plane had changed."""
    for body in objects:
        if cluster.gangs == "native" and (body["apiVersion"], body["kind"]) == _COSCHEDULING_GROUP:
            yield (
                f"cluster.manifests: the PodGroup {body['metadata']['name']} is Coscheduling's, which cannot run on "
                f"Kubernetes {cluster.kubernetes_version}; job manifests must change, as in docs/researchers/jobs.md"
            )
