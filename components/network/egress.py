"""A spoke's way out: a NAT gateway of its own, or a route to the hub's firewall."""

from ipaddress import collapse_addresses
from typing import Any, NamedTuple

import pulumi
from pulumi_azure_native import network

from ..blueprint import Blueprint
from ..engine.component import Component, named
from ..site import Site

# 16 addresses, the most that a NAT gateway takes: 137 ports a node at 7,500 nodes. A prefix cannot be resized, and
# others put it in their allow lists, so every cluster starts with the largest.
_NAT_PREFIX_LENGTH = 28
# An endpoint's routes outrank the default route. A firewall would give 7,500 nodes a few Mbit/s each, and one that is
# down must not keep a machine from its secrets or etcd from its snapshots.
_ENDPOINTS = ("Microsoft.Storage.Global", "Microsoft.KeyVault")


class WayOut(NamedTuple):
    of_subnets: dict[str, Any]
    """The inputs by which a subnet takes it."""
    addresses: pulumi.Input[str | None]
    """Where the cluster's connections come from, for whoever must allow them."""


def nat_gateway(spoke: Component, site: Site, group: pulumi.Output[str], after: pulumi.Resource) -> WayOut:
    prefix = network.PublicIPPrefix(
        named(spoke, "egress"),
        public_ip_prefix_name="egress",
        resource_group_name=group,
        location=site.location,
        sku={"name": "Standard"},
        prefix_length=_NAT_PREFIX_LENGTH,
        public_ip_address_version="IPv4",
        # Azure fills natGateway in from the gateway's side, and a refresh takes that for drift.
        opts=spoke.child(ignore=["natGateway"]),
    )
    gateway = network.NatGateway(
        named(spoke, "egress"),
        nat_gateway_name="egress",
        resource_group_name=group,
        location=site.location,
        sku={"name": "Standard"},
        public_ip_prefixes=[{"id": prefix.id}],
        opts=spoke.child(after),
    )
    return WayOut({"nat_gateway": {"id": gateway.id}}, prefix.ip_prefix)


def firewall(spoke: Component, blueprint: Blueprint, group: pulumi.Output[str], after: pulumi.Resource) -> WayOut:
    site, cluster, plan = blueprint.site, blueprint.cluster, blueprint.plan
    # A firewall that translates addresses would pass one cluster to another as the hub, which every cluster admits.
    others = collapse_addresses(cidr for cidr in blueprint.ranges.spokes.values() if cidr != plan.vnet)
    table = network.RouteTable(
        named(spoke, "egress"),
        route_table_name="egress",
        resource_group_name=group,
        location=site.location,
        # A company's gateway sends to us through the firewall, which drops a connection whose replies go round it.
        # Our own hub's gateway sends directly.
        disable_bgp_route_propagation=cluster.existing_hub is not None,
        routes=[
            network.RouteArgs(
                name="firewall",
                address_prefix="0.0.0.0/0",
                next_hop_type="VirtualAppliance",
                next_hop_ip_address=str(cluster.egress.firewall),
            ),
            *(
                network.RouteArgs(name=f"clusters-{cidr[0]}", address_prefix=str(cidr), next_hop_type="None")
                for cidr in others
            ),
        ],
        opts=spoke.child(after),
    )
    endpoints = [{"service": service} for service in _ENDPOINTS]
    return WayOut({"route_table": {"id": table.id}, "service_endpoints": endpoints}, str(plan.vnet))
