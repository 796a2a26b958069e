"""The settings by which a cluster joins a company's network."""

import pytest

from tests.support.program.company import HUB
from tests.support.program.settings import errors, stack

JOINED = {"cluster.hubStack": None, "cluster.existingHub": {"vnetId": HUB}, "network.vpnClients": None}
FIREWALL = {"cluster.egress.firewall": "10.0.1.4"}


def test_an_existing_hub_needs_no_vpn_clients_and_azures_dns_may_be_among_the_servers():
    cluster = stack(JOINED | FIREWALL | {"cluster.dnsServers": ["10.0.1.10", "168.63.129.16"]}).cluster
    assert (cluster.existing_hub.group, cluster.existing_hub.name) == ("shared", "company")


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"network.vpnClients": None}, "network.vpnClients: is required"),
        (JOINED | {"cluster.hubStack": "hub"}, "cluster.existingHub: takes the place of cluster.hubStack"),
        (JOINED | {"hub": {}}, "cluster.existingHub: takes the place of hub"),
        (JOINED | {"cluster.existingHub": {"vnetId": "company"}}, "cluster.existingHub.vnetId: wanted a whole id"),
        ({"cluster.trustedRanges": ["10.2.4.0/24"]}, "cluster.trustedRanges[0]: 10.2.4.0/24 overlaps network.spokes.a"),
        ({"cluster.trustedRanges": ["10.4.0.0/14"]}, "overlaps network.spokes.b"),
        ({"cluster.trustedRanges": ["172.16.0.0/12"]}, "overlaps cluster.serviceCidr"),
        ({"cluster.trustedRanges": ["10.200.0.0/16"], "cluster.podNetwork": "flannel"}, "overlaps cluster.podCidr"),
        ({"cluster.trustedRanges": ["0.0.0.0/0"]}, "is not private"),
        ({"cluster.dnsServers": ["172.16.0.10"]}, "cluster.dnsServers[0]: 172.16.0.10 is in cluster.serviceCidr"),
        ({"cluster.dnsServers": ["127.0.0.53"]}, "Azure reserves"),
        ({"cluster.dnsServers": ["dns.example.com"]}, "cluster.dnsServers[0]: "),
        ({"cluster.dnsServers": [f"10.0.1.{n}" for n in range(21)]}, "Azure takes 20"),
        ({"cluster.egress.firewall": "10.0.1.4/32"}, "is not one IPv4 address"),
        ({"cluster.egress.firewall": "10.9.1.4"}, "is outside network.hub"),
        (FIREWALL | {"cluster.apiServers.allowFrom": ["203.0.113.7/32"]}, "allowFrom: has a public range"),
        (FIREWALL | {"network.spokes.a": "10.2.0.0/24"}, "no room to bake images"),
    ],
)
def test_what_cannot_join_is_refused_once(changes, says):
    (error,) = errors(changes)
    assert says in error
