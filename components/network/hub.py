"""The hub: the one network from which people reach every cluster."""

from dataclasses import dataclass, field
from typing import Self

import pulumi
from pulumi_azure_native import network

from kilonode.core.azure import regions
from kilonode.core.refusals.access import OWN_ROOT

from .. import config, guards
from ..addresses import gateway_subnet
from ..certificates import authority, issue
from ..config.checks.tags import read as read_tags
from ..config.errors import ConfigError
from ..config.network import certificate_body
from ..engine import stacks, tags
from ..engine.component import Component
from ..site import Site

_DEFAULTS = config.Hub()


@dataclass(frozen=True)
class HubLink:
    """What a spoke needs of its hub."""

    vnet_id: pulumi.Output[str]
    vnet_name: pulumi.Output[str]
    group_name: pulumi.Output[str]
    gateway: list[pulumi.Resource] = field(default_factory=list)
    """What a peering waits for, where the hub is in the same stack."""
    peerings: list[pulumi.Resource] = field(default_factory=list)
    """The peerings of this program's spokes so far. Azure refuses two writes to the hub's network at once."""

    @classmethod
    def from_stack(cls, name: str) -> Self:
        hub = pulumi.StackReference("hub", stack_name=stacks.full_name(name))
        return cls(hub.require_output("vnetId"), hub.require_output("vnetName"), hub.require_output("resourceGroup"))


class Hub(Component):
    def __init__(
        self,
        name: str,
        site: Site,
        ranges: config.Network,
        hub: config.Hub = _DEFAULTS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        errors = [] if ranges.vpn_clients else ["network.vpnClients: is required"]
        checked = read_tags(dict(site.tags), errors)
        with stacks.reported():
            if errors:
                raise ConfigError(errors)
        guards.enforce(guards.of_hub(site.location, ranges, hub))
        super().__init__(name, tags.applied(checked, opts))
        group = site.group("hub", self)
        vnet = network.VirtualNetwork(
            "hub",
            virtual_network_name="hub",
            resource_group_name=group.name,
            location=site.location,
            address_space={"address_prefixes": [str(ranges.hub)]},
            opts=self.child(),
        )
        subnet = network.Subnet(
            "gateway",
            subnet_name="GatewaySubnet",
            resource_group_name=group.name,
            virtual_network_name=vnet.name,
            address_prefix=str(gateway_subnet(ranges.hub)),
            opts=self.child(),
        )
        address = network.PublicIPAddress(
            "vpn",
            public_ip_address_name="vpn",
            resource_group_name=group.name,
            location=site.location,
            sku={"name": "Standard"},
            public_ip_allocation_method="Static",
            # An AZ gateway refuses an address without zones in a region that has them.
            zones=regions.zones(site.location) or None,
            opts=self.child(),
        )
        # RSA, as in all of Azure's examples.
        root = authority(self, "vpn-root", rsa=True)
        owner = issue(self, "vpn-owner", root, "owner", rsa=True)
        gateway = network.VirtualNetworkGateway(
            "vpn",
            virtual_network_gateway_name="vpn",
            resource_group_name=group.name,
            location=site.location,
            gateway_type="Vpn",
            vpn_type="RouteBased",
            # VpnGw1AZ exists only in the first generation, and VpnGw4AZ and VpnGw5AZ only in the second.
            vpn_gateway_generation="Generation1" if hub.vpn.sku == "VpnGw1AZ" else "Generation2",
            sku={"name": hub.vpn.sku, "tier": hub.vpn.sku},
            ip_configurations=[
                {
                    "name": "vpn",
                    "private_ip_allocation_method": "Dynamic",
                    "public_ip_address": {"id": address.id},
                    "subnet": {"id": subnet.id},
                }
            ],
            vpn_client_configuration=_point_to_site(site, ranges, hub.vpn, root.certificate),
            opts=self.child(),
        )
        key: pulumi.Output[str] = pulumi.Output.secret(owner.key)
        self.link = HubLink(vnet.id, vnet.name, group.name, [gateway])
        self.outputs: dict[str, pulumi.Input[object]] = {
            "vnetId": vnet.id,
            "vnetName": vnet.name,
            "resourceGroup": group.name,
            "addressSpace": str(ranges.hub),
            "vpnClients": str(ranges.vpn_clients),
            "vpnCertificate": pulumi.Output.unsecret(owner.certificate),
            "vpnKey": key,
            "spokes": {spoke: str(cidr) for spoke, cidr in ranges.spokes.items()},
        }
        self.register_outputs({})


def _point_to_site(
    site: Site, ranges: config.Network, vpn: config.Vpn, own_root: pulumi.Output[str]
) -> network.VpnClientConfigurationArgsDict:
    roots = {OWN_ROOT: own_root.apply(certificate_body), "root": vpn.root_certificate}
    configuration: network.VpnClientConfigurationArgsDict = {
        "vpn_client_address_pool": {"address_prefixes": [str(ranges.vpn_clients)]},
        "vpn_client_protocols": ["OpenVPN"],
        "vpn_authentication_types": ["Certificate"],
        "vpn_client_root_certificates": [
            {"name": name, "public_cert_data": root} for name, root in roots.items() if root is not None
        ],
    }
    if vpn.client_id:
        configuration["vpn_authentication_types"] = ["AAD", "Certificate"]
        configuration["aad_tenant"] = f"https://login.microsoftonline.com/{site.tenant}"
        configuration["aad_issuer"] = f"https://sts.windows.net/{site.tenant}/"
        configuration["aad_audience"] = vpn.client_id
    return configuration
