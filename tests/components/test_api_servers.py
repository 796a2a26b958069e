"""The API servers' scale set and its roll, through the real engine."""

import inspect
import re

import pytest
from pulumi_azure_native import compute

from tests.support import operations
from tests.support.program.updates import Azure, changes, of

SETS = "VirtualMachineScaleSet"
MEMBER = "etcd-main-0"


def health(scale_set):
    (extension,) = scale_set["virtualMachineProfile"]["extensionProfile"]["extensions"]
    return extension


@pytest.mark.parametrize("kind", [compute.VirtualMachine, compute.VirtualMachineScaleSet])
def test_the_compute_api_is_one_that_leaves_secure_boot_off(kind):
    """A later version is to default to Trusted Launch, whose Secure Boot would refuse the GPU driver.

    Before accepting another, read what it does with a VM that has no securityProfile.
    """
    assert re.search(r"Uses Azure REST API version ([\d-]+)", inspect.getsource(kind))[1] == "2024-11-01"


def test_the_health_extension_is_the_version_that_passes_a_query(preview):
    """Only version 1 does. Without the query, an outage of etcd would have Azure replace every server."""
    extension = health(of(preview("dev"), SETS)["api-servers"].inputs)
    assert (extension["typeHandlerVersion"], extension["settings"]["requestPath"]) == ("1.0", "/livez?exclude=etcd")


def test_a_roll_of_twenty_servers_has_a_quarter_of_an_hour_for_each(deployed):
    workspace = deployed("dev")
    assert workspace.up("dev", ["cluster.apiServers.count=20"]).passed
    (servers,) = (r for r in workspace.export("dev") if r["urn"].endswith(f"{SETS}::api-servers"))
    assert servers["customTimeouts"]["update"] >= 20 * 15 * 60


@pytest.mark.parametrize("refresh", [False, True])
def test_after_the_wait_fails_the_next_update_rolls_the_servers_again_and_no_later_one_does(deployed, refresh):
    workspace, sets = deployed("dev"), ["cluster.apiServers.flags.v=3"]

    def servers():
        scale_sets = workspace.cloud.of_type("Microsoft.Compute/virtualMachineScaleSets")
        (found,) = (each for each in scale_sets if each["name"] == "api-servers")
        return found["tags"]["kilonode-revision"], health(found)["forceUpdateTag"]

    seen = [servers()]
    for _ in range(2):
        workspace.cloud.fault = Azure(lambda resource: resource["name"] == "api-ready")
        assert [each.resource for each in workspace.up("dev", sets, refresh=refresh).findings] == ["api-ready"]
        seen.append(servers())
    assert sorted(changes(workspace.up("dev", sets, refresh=refresh))) == ["api-ready", "api-servers"]
    revisions, rolls = zip(*seen, servers(), strict=True)
    # A server that was reimaged by hand meanwhile has the revision that is wanted.
    assert (len(set(revisions)), len(set(rolls))) == (2, 4)
    # The wait goes with the member that runs it.
    (member,) = (vm for vm in workspace.cloud.of_type("Microsoft.Compute/virtualMachines") if vm["name"] == MEMBER)
    workspace.cloud.remove(member["id"])
    operations.refresh(workspace, "dev", sets)
    again = changes(workspace.up("dev", sets))
    assert sorted(again) == ["api-ready", MEMBER, f"{MEMBER}-gate", "etcd-main-bootstrap"]
