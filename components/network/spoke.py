"""A cluster's own network: its subnets, its way out, and its peering with the hub."""

from typing import Any

import pulumi
from pulumi_azure_native import network

from ..blueprint import Blueprint
from ..engine.component import Component, named
from . import egress, peering, security
from .hub import HubLink

_PRIVATE = {"default_outbound_access": False}
_CONTAINERS = {"delegations": [{"name": "containers", "service_name": "Microsoft.ContainerInstance/containerGroups"}]}
# Image Builder's checklist asks for this on both of its subnets.
_FOR_BUILDER = {"private_link_service_network_policies": "Disabled"}
_KINDS: dict[str, dict[str, Any]] = {
    "bake": {**_PRIVATE, **_FOR_BUILDER},
    "bake-containers": {**_CONTAINERS, **_FOR_BUILDER},
}


class Spoke(Component):
    """Subnets and peerings are resources of their own, never inline: a VNet that had both would delete some.

    Azure refuses a write to a VNet while another is in progress, so each one waits for the one before. A write
    to what a subnet uses counts too.
    """

    def __init__(self, name: str, blueprint: Blueprint, hub: HubLink, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        self._blueprint = blueprint
        site, cluster, plan = blueprint.site, blueprint.cluster, blueprint.plan
        self.group = site.group("network", self)
        servers = [str(address) for address in dict.fromkeys(cluster.dns_servers)]
        self.vnet = network.VirtualNetwork(
            named(self, "spoke"),
            virtual_network_name=site.stack,
            resource_group_name=self.group.name,
            location=site.location,
            address_space={"address_prefixes": [str(plan.vnet)]},
            dhcp_options={"dns_servers": servers} if servers else None,
            opts=self.child(),
        )
        if cluster.egress.firewall:
            way_out = egress.firewall(self, blueprint, self.group.name, self.vnet)
        else:
            way_out = egress.nat_gateway(self, site, self.group.name, self.vnet)
        self.egress_addresses = way_out.addresses

        self.subnets: dict[str, network.Subnet] = {}
        # No machine boots without the hub's firewall or DNS. Otherwise none should wait for our hub's gateway.
        if cluster.existing_hub or cluster.egress.firewall or servers:
            self.peering = peering.peer(self, blueprint, hub, self.group.name, self.vnet, self.vnet)
            joined: pulumi.Input[list[pulumi.Resource]] = [self.peering]
            if cluster.existing_hub and not cluster.existing_hub.create_hub_side:
                joined = peering.answered(self, blueprint, self.peering)
            self.subnets_done = self._subnets(way_out, joined)
        else:
            self.subnets_done = self._subnets(way_out, [self.vnet])
            self.peering = peering.peer(self, blueprint, hub, self.group.name, self.vnet, self.subnets_done)
        self.register_outputs({})

    def _subnets(self, way_out: egress.WayOut, after: pulumi.Input[list[pulumi.Resource]]) -> pulumi.Resource:
        """Returns the last one."""
        rules, plan = security.rules(self._blueprint), self._blueprint.plan
        cidrs = {"etcd": plan.etcd_subnet, "api-servers": plan.api_subnet, "workers": plan.worker_subnet}
        if self._blueprint.cluster.egress.firewall:
            cidrs |= {"bake": plan.bake_subnet, "bake-containers": plan.bake_container_subnet}
        for role, cidr in cidrs.items():
            security_group = network.NetworkSecurityGroup(
                named(self, role),
                network_security_group_name=role,
                resource_group_name=self.group.name,
                location=self._blueprint.site.location,
                security_rules=rules[role],
                opts=self.child(self.vnet),
            )
            kind: dict[str, Any] = _KINDS.get(role, _PRIVATE)
            last = self.subnets[role] = network.Subnet(
                named(self, role),
                subnet_name=role,
                resource_group_name=self.group.name,
                virtual_network_name=self.vnet.name,
                address_prefix=str(cidr),
                network_security_group={"id": security_group.id},
                opts=pulumi.ResourceOptions(parent=self, depends_on=after),
                **kind,
                **way_out.of_subnets,
            )
            after = [last]
        return last
