"""The two sides of a spoke's peering with its hub, which may be in another subscription or in other hands."""

from functools import cache
from importlib import metadata

import pulumi
import pulumi_azure_native as azure
from pulumi_azure_native import network

from kilonode.core import findings

from .. import config
from ..addresses import AddressPlan
from ..blueprint import Blueprint
from ..engine import state
from ..engine.component import Component, named
from ..site import Site
from .hub import HubLink

# Azure changes these inputs as the other side of a peering does, and a refresh takes that for drift.
_SET_BY_PEER = ("peeringState", "peeringSyncLevel", "remoteAddressSpace", "remoteVirtualNetworkAddressSpace")
_OWN_SIDE = "hub"


def link_to(hub: config.ExistingHub) -> HubLink:
    known, peerings = pulumi.Output.from_input, _peerings(pulumi.runtime.get_root_resource(), hub.vnet_id.lower())
    return HubLink(known(hub.vnet_id), known(hub.name), known(hub.group), peerings=peerings)


@cache
def _peerings(root: pulumi.Resource | None, hub: str) -> list[pulumi.Resource]:
    """Shared by the clusters of one run that name the same hub."""
    return []


def peer(
    spoke: Component,
    blueprint: Blueprint,
    hub: HubLink,
    group: pulumi.Output[str],
    vnet: network.VirtualNetwork,
    after: pulumi.Resource,
) -> network.VirtualNetworkPeering:
    """The spoke can use the hub's gateway only once it exists and the hub has offered it."""
    site, cluster, existing = blueprint.site, blueprint.cluster, blueprint.cluster.existing_hub
    gateway = existing.use_gateway if existing else True
    before = [after, *hub.gateway, *hub.peerings[-1:]]
    if not existing or existing.create_hub_side:
        offer = network.VirtualNetworkPeering(
            named(spoke, "hub-to-spoke"),
            virtual_network_peering_name=site.stack,
            resource_group_name=hub.group_name,
            virtual_network_name=hub.vnet_name,
            remote_virtual_network={"id": vnet.id},
            allow_virtual_network_access=True,
            allow_forwarded_traffic=_is_relayed(cluster),
            allow_gateway_transit=gateway,
            opts=spoke.child(*before, ignore=_SET_BY_PEER).merge(_in_subscription(spoke, site, existing)),
        )
        before = [offer]
    own = network.VirtualNetworkPeering(
        named(spoke, "spoke-to-hub"),
        virtual_network_peering_name=_OWN_SIDE,
        resource_group_name=group,
        virtual_network_name=vnet.name,
        remote_virtual_network={"id": hub.vnet_id},
        allow_virtual_network_access=True,
        allow_forwarded_traffic=_is_relayed(cluster),
        use_remote_gateways=gateway,
        opts=spoke.child(*before, ignore=_SET_BY_PEER),
    )
    hub.peerings.append(own)
    return own


def _is_relayed(cluster: config.Cluster) -> bool:
    """Whether an appliance in the hub may pass on packets from addresses that are not the hub's."""
    return bool(cluster.egress.firewall or cluster.trusted_ranges)


def _in_subscription(spoke: Component, site: Site, hub: config.ExistingHub | None) -> pulumi.ResourceOptions:
    if not hub or hub.subscription == site.subscription.lower():
        return pulumi.ResourceOptions()
    provider = azure.Provider(named(spoke, "hub"), subscription_id=hub.subscription, opts=spoke.child())
    return pulumi.ResourceOptions(provider=provider)


def answered(
    spoke: Component, blueprint: Blueprint, own: network.VirtualNetworkPeering
) -> pulumi.Output[list[pulumi.Resource]]:
    """Ends an update while the hub's owner has yet to make their side, before a machine is made that nobody reaches."""
    site, cluster = blueprint.site, blueprint.cluster
    assert cluster.existing_hub
    request = _request(site, cluster, cluster.existing_hub, blueprint.plan)
    if named(spoke, "workers") not in state.children("Spoke", "Subnet"):
        # Said ahead, since Azure may refuse our own side first.
        pulumi.log.warn(f"the first update makes the cluster's VNet, and stops until it is peered. {request}")

    async def check() -> list[pulumi.Resource]:
        if pulumi.runtime.is_dry_run():
            return [own]
        await own.urn.future()
        found = await pulumi.runtime.invoke_async(
            "azure-native:network:getVirtualNetworkPeering",
            {
                "resourceGroupName": site.group_name("network"),
                "virtualNetworkName": site.stack,
                "virtualNetworkPeeringName": _OWN_SIDE,
            },
            pulumi.InvokeOptions(parent=spoke, version=metadata.version("pulumi_azure_native")),
        )
        if (status := found["peeringState"]) == "Connected":
            return [own]
        anew = "Delete the cluster's side, and run `pulumi refresh` and an update. " if status == "Disconnected" else ""
        reason = f"the peering is {status}, as the hub has no side of it. {anew}{request}"
        refusal = ("awaits-peering", "cluster.existingHub", reason)
        raise pulumi.RunError(findings.record(f"{reason}\nThen run the update again", refusals=[refusal]))

    return pulumi.Output.from_input(check())


def _request(site: Site, cluster: config.Cluster, hub: config.ExistingHub, plan: AddressPlan) -> str:
    own = site.planned_id("network", f"Microsoft.Network/virtualNetworks/{site.stack}")
    flags = " --allow-forwarded-traffic" if _is_relayed(cluster) else ""
    if hub.use_gateway:
        flags += " --allow-gateway-transit"
    asks = [
        f"give whoever deploys this stack Microsoft.Network/virtualNetworks/peer/action on {hub.vnet_id}",
        f"with that same right on the cluster's VNet, run: az network vnet peering create --subscription "
        f"{hub.subscription} --resource-group '{hub.group}' --vnet-name {hub.name} --name {site.stack} "
        f"--remote-vnet {own} --allow-vnet-access{flags}",
    ]
    if firewall := cluster.egress.firewall:
        asks.append(f"let {plan.vnet} reach the hosts that `kilonode plan` lists, through {firewall}")
        if hub.use_gateway:
            asks.append(f"route {plan.vnet} to {firewall} on the hub's GatewaySubnet")
    return "Ask the hub's owner to:" + "".join(f"\n  {number}. {ask}" for number, ask in enumerate(asks, 1))
