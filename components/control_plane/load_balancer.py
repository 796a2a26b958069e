"""The load balancers in front of the API servers."""

import pulumi
from pulumi_azure_native import network

from ..addresses import API_PORT
from ..blueprint import Blueprint
from ..boot import api_server
from ..engine import state
from ..engine.component import Component, named
from ..network.spoke import Spoke


class LoadBalancers(Component):
    """An internal one always, and a public one where `allowFrom` names a public range."""

    def __init__(self, name: str, blueprint: Blueprint, spoke: Spoke, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        site, cluster, plan = blueprint.site, blueprint.cluster, blueprint.plan
        self._site, self._spoke, self._ready_path = site, spoke, api_server.ready_path(cluster)
        self.pools: list[pulumi.Output[str]] = []
        self.addresses: list[pulumi.Input[str]] = [str(plan.load_balancer)]
        self._add(
            "api",
            {
                "name": "api",
                "subnet": {"id": spoke.subnets["api-servers"].id},
                "private_ip_allocation_method": "Static",
                "private_ip_address": str(plan.load_balancer),
                "zones": site.zones or None,
            },
        )
        if cluster.api_servers.is_public:
            address = network.PublicIPAddress(
                named(self, "public-api"),
                public_ip_address_name="public-api",
                resource_group_name=spoke.group.name,
                location=site.location,
                sku={"name": "Standard"},
                public_ip_allocation_method="Static",
                zones=site.zones or None,
                opts=self.child(),
            )
            state.keep_known(self, address, named(self, "public-api"), "ip_address")
            self.addresses.append(address.ip_address.apply(str))
            self._add("public-api", {"name": "api", "public_ip_address": {"id": address.id}})
        self.url = pulumi.Output.format("https://{0}:{1}", self.addresses[-1], API_PORT)
        self.register_outputs({})

    def _add(self, name: str, frontend: network.FrontendIPConfigurationArgsDict) -> None:
        own_id = self._site.planned_id("network", f"Microsoft.Network/loadBalancers/{name}")
        balancer = network.LoadBalancer(
            named(self, name),
            load_balancer_name=name,
            resource_group_name=self._spoke.group.name,
            location=self._site.location,
            sku={"name": "Standard"},
            frontend_ip_configurations=[frontend],
            backend_address_pools=[{"name": "api"}],
            probes=[
                {
                    "name": "ready",
                    "protocol": "Https",
                    "port": API_PORT,
                    "request_path": self._ready_path,
                    "interval_in_seconds": 5,
                    "probe_threshold": 2,
                }
            ],
            load_balancing_rules=[
                {
                    "name": "api",
                    "protocol": "Tcp",
                    "frontend_port": API_PORT,
                    "backend_port": API_PORT,
                    "frontend_ip_configuration": {"id": f"{own_id}/frontendIPConfigurations/api"},
                    "backend_address_pool": {"id": f"{own_id}/backendAddressPools/api"},
                    "probe": {"id": f"{own_id}/probes/ready"},
                    # A quiet watch outlives the default 4 minutes, and without a reset its client would never know.
                    "idle_timeout_in_minutes": 30,
                    "enable_tcp_reset": True,
                    "disable_outbound_snat": True,
                }
            ],
            # Azure lists the API servers in the pool, and a refresh takes that for drift.
            opts=self.child(self._spoke.subnets_done, ignore=["backendAddressPools"]),
        )
        self.pools.append(pulumi.Output.concat(balancer.id, "/backendAddressPools/api"))
