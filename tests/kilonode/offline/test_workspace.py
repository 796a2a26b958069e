"""Updates through the real engine."""

import json

from kilonode.core.model.values import UNKNOWN
from kilonode.offline.encrypted import STAND_IN
from tests.support import operations

SETS = "Microsoft.Compute/virtualMachineScaleSets"
VNETS = "Microsoft.Network/virtualNetworks"

NETWORK = """
import pulumi
from pulumi_azure_native import network, resources

config = pulumi.Config()
group = resources.ResourceGroup("group")
vnet = network.VirtualNetwork(
    "vnet",
    resource_group_name=group.name,
    address_space={"address_prefixes": ["10.0.0.0/16"]},
    subnets=[{"name": "inline", "address_prefix": "10.0.0.0/24"}],
    tags={"team": config.get("team") or "a"},
    virtual_network_name=config.get("name") or "vnet",
    opts=pulumi.ResourceOptions(protect=True),
)
network.Subnet("own", resource_group_name=group.name, virtual_network_name=vnet.name, address_prefix="10.0.1.0/24")
"""


def changes(report):
    assert report.passed, report.findings
    return {resource.name: resource.op for resource in report.resources if resource.op != "same"}


def named(workspace, arm_type, name):
    (found,) = (resource for resource in workspace.cloud.of_type(arm_type) if resource["name"] == name)
    return found


def test_an_unchanged_stack_is_all_same_and_shows_no_secret(deployed):
    workspace = deployed("nodes-7500")
    report = workspace.preview("nodes-7500")
    assert changes(report) == {}
    secrets = [secret["properties"]["value"] for secret in workspace.cloud.of_type("Microsoft.KeyVault/vaults/secrets")]
    state = workspace.export("nodes-7500")
    secrets += [r["outputs"]["privateKeyPem"] for r in state if r["type"].endswith(":PrivateKey")]
    secrets += [r["outputs"]["result"] for r in state if r["type"].endswith(":RandomPassword")]
    shown = json.dumps(report.json())
    assert len(secrets) > 10 and "[secret]" in shown
    assert [secret for secret in secrets if json.dumps(secret)[1:-1] in shown] == []


def test_without_a_refresh_an_update_would_reset_the_capacity(deployed, program):
    root = program("""
import pulumi
from pulumi_azure_native import compute, resources

compute.VirtualMachineScaleSet(
    "set",
    vm_scale_set_name="set",
    resource_group_name=resources.ResourceGroup("group").name,
    sku={"name": "Standard_D15_v2", "capacity": 0},
    tags={"team": pulumi.Config().get("team") or "a"},
    opts=pulumi.ResourceOptions(ignore_changes=["sku.capacity"]),
)
""")
    (root / "Pulumi.yaml").write_text("name: sample\nruntime: python\n")
    workspace = deployed("test", root=root)
    named(workspace, SETS, "set")["sku"]["capacity"] = 800
    assert changes(workspace.up("test", ["team=b"])) == {"set": "update"}
    assert named(workspace, SETS, "set")["sku"]["capacity"] == 0


def test_writing_a_vnet_and_adding_a_spoke_delete_nothing(deployed):
    workspace = deployed("nodes-7500")
    before = set(workspace.cloud.resources)
    # The next update takes the server off again, which writes the whole VNet.
    for vnet in workspace.cloud.of_type(VNETS):
        vnet["dhcpOptions"] = {"dnsServers": ["10.0.1.10"]}
    assert changes(workspace.up("nodes-7500", refresh=True)) == {"spoke": "update"}
    assert set(changes(workspace.up("nodes-2500")).values()) == {"create"}
    assert changes(workspace.up("hub", refresh=True)) == {"hub": "update"}
    assert before < set(workspace.cloud.resources)
    peerings = workspace.cloud.of_type(f"{VNETS}/virtualNetworkPeerings", named(workspace, VNETS, "hub")["id"])
    assert sorted(peering["name"] for peering in peerings) == ["nodes-2500", "nodes-7500"]


def test_a_vnet_with_inline_subnets_would_delete_the_others_and_protection_refuses_a_change(deployed, program):
    workspace = deployed("test", root=program(NETWORK))
    assert len(workspace.cloud.of_type(f"{VNETS}/subnets")) == 2
    assert changes(workspace.up("test", ["team=b"])) == {"vnet": "update"}
    assert [subnet["name"] for subnet in workspace.cloud.of_type(f"{VNETS}/subnets")] == ["inline"]

    report = workspace.preview("test", ["name=renamed"])
    assert [(v.rule, v.level, v.resource) for v in report.findings] == [("protected", "mandatory", "vnet")]


def test_a_preview_has_unknowns_dependencies_and_refusals(preview, program):
    root = program(NETWORK)
    group, vnet, subnet = (
        next(resource for resource in preview("test", root=root).resources if resource.name == name)
        for name in ("group", "vnet", "own")
    )
    assert subnet.inputs["virtualNetworkName"] == UNKNOWN
    assert set(subnet.dependencies) == {group.urn, vnet.urn}
    refused = preview("test", "name=_vnet", root=root).findings
    assert [(v.rule, v.level, v.resource) for v in refused] == [("azure-refuses", "mandatory", "vnet")]


def test_a_refused_update_is_a_finding_and_changes_nothing(deployed, program):
    workspace = deployed("test", root=program(NETWORK.replace("protect=True", "")))
    report = workspace.up("test", ["team=" + "x" * 257])
    assert [(v.rule, v.resource) for v in report.findings] == [("azure-refuses", "vnet")]
    assert named(workspace, VNETS, "vnet")["tags"] == {"team": "a"}
    assert operations.destroy(workspace, "test").passed
    assert workspace.cloud.resources == {}


def test_an_encrypted_setting_gets_a_stand_in_that_stays_secret(preview, program):
    source = """
import pulumi
from pulumi_azure_native import operationalinsights

settings = pulumi.Config().require_secret_object("alerts")
operationalinsights.Workspace("logs", resource_group_name="elsewhere", tags={"hook": settings["webhook"]})
"""
    report = preview("test", root=program(source, "alerts: {webhook: {secure: 'v1:AAAA:BBBB'}}"))
    assert report.resources[0].inputs["tags"] == {"hook": "[secret]"}
    assert report.resources[0].inputs["workspaceName"].startswith("logs")
    assert f"alerts.webhook is encrypted, so {STAND_IN} stands in" in report.notes[0]
