"""A write fails once, as it does in Azure, and the next update ends as a clean one would."""

import os
import re
import shutil

import pytest

from kilonode.offline.project import Project
from kilonode.offline.providers.azure.kinds import arm_type
from kilonode.offline.workspace import Workspace
from tests.support.program.updates import Azure, changes
from tests.support.project import ROOT

GATE = "Compute/virtualMachines/runCommands"
TEMPLATE = "VirtualMachineImages/imageTemplates"
KINDS = (
    *(GATE, TEMPLATE, "KeyVault/vaults", "KeyVault/vaults/secrets"),
    *(f"Authorization/{kind}" for kind in ("roleAssignments", "roleDefinitions")),
    *(f"Compute/{kind}" for kind in ("galleries", "galleries/images", "virtualMachines", "virtualMachineScaleSets")),
    *(f"Network/{kind}" for kind in ("loadBalancers", "natGateways", "networkInterfaces", "networkSecurityGroups")),
    *(f"Network/{kind}" for kind in ("publicIPAddresses", "publicIPPrefixes", "virtualNetworkGateways")),
    *(f"Network/virtualNetworks{child}" for child in ("", "/subnets", "/virtualNetworkPeerings")),
    *(f"Resources/{kind}" for kind in ("deployments", "deploymentScripts", "resourceGroups")),
    *("ManagedIdentity/userAssignedIdentities", "Storage/storageAccounts"),
    *(f"Storage/storageAccounts/{child}" for child in ("blobServices", "blobServices/containers")),
    "Storage/storageAccounts/managementPolicies",
)


def resources(workspace):
    """With the names that are drawn at random made alike."""
    drawn = r"(?<=/kndev)\w{8}|(?<=/roleassignments/).*"
    cloud = sorted((re.sub(drawn, "", key), r.get("provisioningState")) for key, r in workspace.cloud.resources.items())
    return cloud, sorted(resource["urn"] for resource in workspace.export("dev"))


def assert_in_order(workspace, written):
    """Each resource was written, and only after all that it depends on."""
    state = {resource["urn"]: resource for resource in workspace.export("dev")}
    last = {resource_id: index for index, resource_id in enumerate(written)}
    place = {urn: last[r["id"]] for urn, r in state.items() if r["type"].startswith("azure-native:")}
    early = [
        (urn, needed)
        for urn in place
        for needed in state[urn].get("dependencies", [])
        if place.get(needed, -1) > place[urn]
    ]
    assert early == []


def test_the_kinds_are_all_that_a_stack_has(deployed):
    made = {arm_type(r["id"]) for r in deployed("dev").cloud.resources.values() if "provisioningState" in r}
    assert made == {f"Microsoft.{kind}" for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS if os.environ.get("EVERY_KIND") else (GATE, TEMPLATE))
def test_after_a_failed_create_the_next_update_ends_as_a_clean_one(deployed, tmp_path, kind):
    first = Workspace(Project(ROOT), tmp_path / "first")
    first.cloud.fault = failing = Azure(lambda resource: resource["type"] == f"Microsoft.{kind}")
    assert [finding.message for finding in first.up("dev").findings] == ["InternalServerError"]
    clean = resources(deployed("dev"))

    for refresh in (True, False) if os.environ.get("EVERY_KIND") or kind == GATE else (True,):
        workspace = Workspace(Project(ROOT), shutil.copytree(tmp_path / "first", tmp_path / str(refresh)))
        workspace.cloud.fault = then = Azure()
        assert workspace.up("dev", refresh=refresh).passed
        assert resources(workspace) == clean
        assert_in_order(workspace, failing.written + then.written)
        assert changes(workspace.up("dev", refresh=refresh)) == []


def test_a_gate_that_fails_in_an_update_holds_back_the_next_member_until_it_passes(deployed):
    workspace, sets = deployed("dev"), ["cluster.etcd.main.quotaGiB=6"]
    for refresh in (False, True):
        workspace.cloud.fault = azure = Azure(lambda resource: resource["name"] == "etcd-main-3-gate")
        assert not workspace.up("dev", sets, refresh=refresh).passed
        assert azure.failed and not [each for each in azure.written if "etcd-main-4" in each]

    workspace.cloud.fault = azure = Azure()
    assert workspace.up("dev", sets, refresh=True).passed
    names = [each.rpartition("/")[2] for each in azure.written]
    assert names == ["etcd-main-3-gate", "etcd-main-4", "etcd-main-4-gate"]
