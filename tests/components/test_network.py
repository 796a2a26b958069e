"""A cluster in a company's network, through the real engine."""

import pytest

from kilonode.changes.preview import compare
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from tests.support import operations
from tests.support.program.company import COMPANY, HUB
from tests.support.program.guards import refusals
from tests.support.program.updates import changed
from tests.support.project import ROOT

PEERINGS = "Microsoft.Network/virtualNetworks/virtualNetworkPeerings"
SUBNETS = "Microsoft.Network/virtualNetworks/subnets"
TEMPLATES = "Microsoft.VirtualMachineImages/imageTemplates"


@pytest.fixture
def company(deployed):
    return deployed("dev", *COMPANY)


def test_behind_a_firewall_nothing_has_a_public_address_and_every_subnet_is_routed(company):
    cloud = company.cloud
    assert [r["id"] for r in cloud.resources.values() if "publicIP" in r["type"] or "natGateway" in r["type"]] == []
    (table,) = cloud.of_type("Microsoft.Network/routeTables")
    assert table["disableBgpRoutePropagation"]
    assert [(route["addressPrefix"], route.get("nextHopIpAddress")) for route in table["routes"]] == [
        ("0.0.0.0/0", "10.100.1.4"),
        ("10.2.0.0/15", None),
        ("10.4.0.0/15", None),
    ]
    assert len(cloud.of_type(SUBNETS)) == 5
    for subnet in cloud.of_type(SUBNETS):
        assert subnet["routeTable"]["id"] == table["id"]
        assert {"service": "Microsoft.Storage.Global"} in subnet["serviceEndpoints"]
    linkable = [s["name"] for s in cloud.of_type(SUBNETS) if s["privateLinkServiceNetworkPolicies"] == "Disabled"]
    assert sorted(linkable) == ["bake", "bake-containers"]
    assert {cloud.get(t["vmProfile"]["vnetConfig"]["subnetId"])["name"] for t in cloud.of_type(TEMPLATES)} == {"bake"}
    (stack,) = (r for r in company.export("dev") if r["type"] == "pulumi:pulumi:Stack")
    assert stack["outputs"]["egressAddresses"] == "10.101.0.0/20"


def test_the_hubs_side_is_in_its_subscription_and_the_companys_ranges_and_dns_are_in_use(company):
    assert [side["id"] for side in company.cloud.of_type(PEERINGS, HUB)] == [f"{HUB}/virtualNetworkPeerings/dev"]
    assert [side["allowForwardedTraffic"] for side in company.cloud.of_type(PEERINGS)] == [True, True]
    (vnet,) = company.cloud.of_type("Microsoft.Network/virtualNetworks")
    assert vnet["dhcpOptions"]["dnsServers"] == ["10.100.1.10"]
    trusted = {
        (group["name"], rule["destinationPortRange"])
        for group in company.cloud.of_type("Microsoft.Network/networkSecurityGroups")
        for rule in group["securityRules"]
        if "10.200.0.0/16" in rule.get("sourceAddressPrefixes", [])
    }
    assert trusted == {("etcd", "22"), ("api-servers", "22"), ("api-servers", "6443"), ("workers", "*")}


def test_another_hub_is_refused_until_the_peering_is_gone(company):
    other = (*COMPANY, f"cluster.existingHub.vnetId={HUB}2", "cluster.existingHub.createHubSide=false")
    assert refusals(company, *other) == {
        ("cuts-peering", "cluster.existingHub.vnetId"),
        ("cuts-peering", "cluster.existingHub.createHubSide"),
    }
    assert {setting for rule, setting in refusals(company) if rule == "cuts-peering"} == {"cluster.existingHub", "hub"}
    for side in company.cloud.of_type(PEERINGS):
        company.cloud.remove(side["id"])
    operations.refresh(company, "dev", COMPANY)
    assert changed(company.up("dev", other)) == {
        ("create", "VirtualNetworkPeering", "spoke-to-hub"),
        ("delete", "azure-native", "hub"),
    }


def test_the_first_update_stops_with_no_machine_and_says_what_to_ask_of_the_hubs_owner(tmp_path):
    workspace, sets = Workspace(Project(ROOT), tmp_path), (*COMPANY, "cluster.existingHub.createHubSide=false")
    cloud = workspace.cloud
    cloud.put({"id": HUB, "name": "company", "type": "Microsoft.Network/virtualNetworks"})
    (refusal,) = workspace.up("dev", sets).findings
    (own,) = cloud.of_type(PEERINGS)
    vnet = own["id"].rsplit("/", 2)[0]
    assert (
        refusal.rule == "awaits-peering" and f"--vnet-name company --name dev --remote-vnet {vnet} " in refusal.message
    )
    assert cloud.of_type(SUBNETS) + cloud.of_type(TEMPLATES) + cloud.of_type("Microsoft.Compute/virtualMachines") == []

    theirs = {"id": f"{HUB}/virtualNetworkPeerings/dev", "name": "dev", "type": PEERINGS}
    cloud.put(theirs | {"remoteVirtualNetwork": {"id": vnet}})
    assert workspace.up("dev", sets).passed


def test_a_running_cluster_moves_behind_a_firewall_and_back_with_its_machines_and_images(deployed):
    workspace, written = deployed("dev"), []
    workspace.cloud.fault = lambda resource: written.append(resource["type"])
    there = workspace.up("dev", ["cluster.egress.firewall=10.100.1.4"])
    assert ("delete", "NatGateway", "egress") in changed(there)
    assert written.index(SUBNETS) > max(index for index, kind in enumerate(written) if kind == PEERINGS)

    back = compare(there.resources, workspace.up("dev"))
    assert ("delete", "RouteTable", "egress") in changed(back)
    assert [kind for kind in written if kind.startswith("Microsoft.Compute")] == []
    meanings = " ".join(change.meaning for change in back.changes)
    assert "another way out" in meanings and "bakes a new" not in meanings and "not known" not in meanings
