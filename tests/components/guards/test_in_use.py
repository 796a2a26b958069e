"""What a plain `pulumi up` does about VMs, data and people that are in use, through the real engine."""

import json

import pytest

from kilonode.core.errors import ToolFailed
from kilonode.offline.project import Project
from kilonode.offline.providers.azure import changes
from tests.support import operations
from tests.support.program.guards import IMPORTER, refusals, way
from tests.support.program.updates import SETS, changed

VNET = "Microsoft.Network/virtualNetworks"
H100 = "cluster.pools.h100"


def scale_set(workspace, name):
    return next((found for found in workspace.cloud.of_type(SETS) if found["name"] == name), None)


def test_larger_fabrics_are_refused_for_the_vms_that_azure_has_and_the_printed_sets_change_nothing(deployed):
    workspace, larger = deployed("h100-2000"), f"{H100}.nodesPerFabric=300"
    for name in ("h100-7", "h100-19"):
        scale_set(workspace, name)["sku"]["capacity"] = 50
    before = json.dumps(workspace.cloud.resources)
    (refusal,) = workspace.up("h100-2000", [larger, "cluster.apiServers.flags.v=3"]).findings
    assert (refusal.rule, json.dumps(workspace.cloud.resources)) == ("kills-jobs", before)
    assert "h100-7, h100-19 (100 running VMs)" in refusal.message

    report = workspace.up("h100-2000", [larger, f"{H100}.sets={json.dumps(way(refusal.message)['sets'])}"])
    assert {name for *_, name in changed(report)} == {"h100-7", "h100-19"}  # The state learns their capacity.
    assert workspace.cloud.resources == json.loads(before)


def test_a_set_sheds_its_nodes_and_goes_once_it_is_empty_even_if_a_job_starts_during_the_update(deployed):
    workspace, gone = deployed("dev"), ("cluster.pools.gpu=null", "cluster.apiServers.flags.v=3")
    scale_set(workspace, "gpu-0")["sku"]["capacity"] = 4
    assert refusals(workspace, *gone, "cluster.pools.cpu.zones=[1, 2]") == {
        ("kills-jobs", "cluster.pools.gpu"),
        ("azure-refuses", "cluster.pools.cpu.zones"),
    }
    assert workspace.up("dev", ["cluster.pools.gpu.max=0", "cluster.pools.gpu.sets=[{max: 0}]"]).passed
    gpu = scale_set(workspace, "gpu-0")
    assert (gpu["sku"]["capacity"], gpu["tags"]["max"]) == (4, "0")

    gpu["sku"]["capacity"] = 0
    workspace.cloud.fault = lambda written: gpu["sku"].update(capacity=1) if written["name"] == "api-ready" else None
    late = workspace.up("dev", gone)
    assert [v.rule for v in late.findings] == ["kills-jobs"] and scale_set(workspace, "gpu-0")
    assert [r.name for r in late.resources if r.op == "delete"] == []

    workspace.engine.variables["KILONODE_ALLOW"] = "Kills-Jobs"
    report = workspace.up("dev", gone)
    assert ("delete", "VirtualMachineScaleSet", "gpu-0") in changed(report)
    assert [refusal.rule for refusal in report.allowed] == ["kills-jobs"]


def test_a_large_cluster_takes_a_tag_and_takes_dns_servers_by_the_printed_way(deployed):
    workspace, sets = deployed("nodes-7500"), ["tags.owner=vision"]
    for name in ("gpu-0", "gpu-1", "gpu-2"):
        scale_set(workspace, name)["sku"]["capacity"] = 1000
    (vnet,) = (found for found in workspace.cloud.of_type(VNET) if found["name"] == "nodes-7500")
    assert "RequestContentTooLarge" in next(changes.refusals(workspace.cloud, vnet, vnet))

    sets.append("cluster.dnsServers=[10.0.1.10]")
    assert refusals(workspace, *sets, stack="nodes-7500") == {("azure-refuses", "cluster.dnsServers")}
    # As `az` leaves it, at a moment when a peering is being written.
    vnet |= {"dhcpOptions": {"dnsServers": ["10.0.1.10"]}, "provisioningState": "Updating"}
    operations.refresh(workspace, "nodes-7500", sets)
    assert workspace.up("nodes-7500", sets).passed
    assert scale_set(workspace, "gpu-0")["tags"]["owner"] == "vision"


@pytest.mark.parametrize("place", ["addons.monitoring.prometheus", "addons.order.steps", "workers.pools.allocatable"])
def test_an_exception_anywhere_ends_the_run_and_quotes_nothing(preview, program, request, place):
    module, _, name = place.rpartition(".")
    broken = f"import kilonode.components.{module} as broken\nbroken.{name} = lambda *_: int('hunter' + str(2))"
    source = IMPORTER.format(root=str(request.config.rootpath)).replace("\nCluster.", f"\n{broken}\nCluster.")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ToolFailed, match="unexpected ValueError") as raised:
        patch.setattr(Project, "packs", lambda _: [])
        preview("test", root=program(source, "ours: {}"))
    assert "hunter2" not in str(raised.value) and "<lambda>" in str(raised.value)
