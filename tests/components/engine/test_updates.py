"""What updates of a deployed stack do and refuse, through the real engine."""

import json

import pytest

from kilonode.changes.preview import compare
from kilonode.offline.project import Project
from kilonode.offline.providers.base import Refused
from kilonode.offline.workspace import Workspace
from tests.support import operations
from tests.support.program.updates import SETS, changed
from tests.support.project import ROOT

VAULTS = "Microsoft.KeyVault/vaults"


def test_going_back_is_refused_in_a_preview_and_an_update_touches_nothing(deployed):
    workspace = deployed("dev")
    before = json.dumps(workspace.cloud.resources)
    # The preview comes second, to show that the refused update forgot nothing.
    for run in (workspace.up, workspace.preview):
        report = run("dev", ['cluster.kubernetesVersion="1.35"'])
        assert [(v.rule, v.level) for v in report.findings] == [("version-skew", "mandatory")]
    assert json.dumps(workspace.cloud.resources) == before


def test_no_etcd_vm_is_replaced_for_a_new_quota_image_or_ssh_key(deployed):
    key = f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'B' * 43}"
    sets = ["cluster.etcd.main.quotaGiB=6", 'cluster.kubernetesVersion="1.36.1"', f"cluster.sshPublicKey={key}"]
    workspace = deployed("dev")
    before = {vm["name"]: vm["storageProfile"] for vm in workspace.cloud.of_type("Microsoft.Compute/virtualMachines")}
    machines = {(op, name) for op, kind, name in changed(workspace.up("dev", sets)) if kind == "VirtualMachine"}
    assert machines == {("update", f"etcd-main-{n}") for n in range(5)}
    after = {vm["name"]: vm["storageProfile"] for vm in workspace.cloud.of_type("Microsoft.Compute/virtualMachines")}
    assert after == before


def test_a_new_pool_and_a_higher_maximum_disturb_nothing_that_exists(deployed):
    workspace = deployed("dev", "network.spokes.dev=10.102.0.0/15")
    (cpu,) = (found for found in workspace.cloud.of_type(SETS) if found["name"] == "cpu-0")
    cpu["sku"]["capacity"], profile = 7, cpu["virtualMachineProfile"]
    sets = ["network.spokes.dev=10.102.0.0/15", "network.spokes.other=10.104.0.0/15", "cluster.pools.cpu.max=1500"]
    report = workspace.up("dev", [*sets, "cluster.pools.big={vmSize: Standard_E20ds_v5, max: 5}"])
    assert changed(report) == {
        ("update", "VirtualMachineScaleSet", "cpu-0"),
        ("create", "VirtualMachineScaleSet", "cpu-1"),
        ("create", "VirtualMachineScaleSet", "big-0"),
    }
    cpu = workspace.cloud.get(cpu["id"])
    assert (cpu["sku"]["capacity"], cpu["tags"]["max"], cpu["virtualMachineProfile"]) == (7, "1000", profile)


@pytest.mark.parametrize("refresh", [False, True])
def test_a_set_that_grows_during_an_update_loses_no_vm(deployed, refresh):
    workspace = deployed("nodes-7500")
    cloud, lost = workspace.cloud, []

    def autoscale(written):
        """Every pool grows whenever a step ahead of the pools is written, and each set once the one before it is."""
        if (live := cloud.get(written["id"])) and written["type"] == SETS:
            lost.append(live["sku"]["capacity"] - written["sku"]["capacity"])
        for found in cloud.of_type(SETS):
            if "max" in found["tags"] and found["id"] != written["id"]:
                found["sku"]["capacity"] += 1

    cloud.fault = autoscale
    report = workspace.up("nodes-7500", ['cluster.kubernetesVersion="1.36.1"'], refresh=refresh)
    assert len([name for _, kind, name in changed(report) if kind == "VirtualMachineScaleSet"]) == 10
    assert lost == [0] * 10
    assert min(found["sku"]["capacity"] for found in cloud.of_type(SETS) if "max" in found["tags"]) > 5


def test_a_refresh_finds_no_drift_and_makes_a_deleted_set_and_member_again(deployed):
    workspace = deployed("dev")
    for resource in list(workspace.cloud.resources.values()):
        if resource["name"] in ("system-0", "etcd-main-2") and resource["type"].startswith("Microsoft.Compute"):
            workspace.cloud.remove(resource["id"])
    assert changed(workspace.up("dev", refresh=True)) == {
        ("create", "VirtualMachineScaleSet", "system-0"),
        ("create", "VirtualMachine", "etcd-main-2"),
        ("create", "VirtualMachineRunCommandByVirtualMachine", "etcd-main-2-gate"),
    }
    assert [found["sku"]["capacity"] for found in workspace.cloud.of_type(SETS) if found["name"] == "system-0"] == [2]


def test_a_pool_that_azure_refuses_holds_back_no_add_on_that_jobs_need_and_other_zones_mend_it(deployed, tmp_path):
    workspace = Workspace(Project(ROOT), tmp_path)

    def sold_in_zone_2(resource):
        if resource["name"] == "gpu-0" and resource["zones"] != ["2"]:
            raise Refused("SkuNotAvailable")

    workspace.cloud.fault = sold_in_zone_2
    assert [v.resource for v in workspace.up("dev").findings] == ["gpu-0"]

    def objects(state):
        return {r["urn"] for r in state.export("dev") if r["type"].startswith("kubernetes:")}

    # No pool waits for metrics-server, so the engine may stop before it gets there.
    whole = objects(deployed("dev"))
    held_back = {urn.rpartition("::")[2] for urn in whole - objects(workspace)}
    assert held_back <= {"kube-system/metrics-server", "v1beta1.metrics.k8s.io"}
    assert ("create", "VirtualMachineScaleSet", "gpu-0") in changed(
        workspace.up("dev", ["cluster.pools.gpu.zones=[2]"])
    )
    assert objects(workspace) == whole
    zones = {found["name"]: found["zones"] for found in workspace.cloud.of_type(SETS)}
    assert (zones["gpu-0"], zones["cpu-0"]) == (["2"], ["1", "2", "3"])


def test_one_step_lifts_protection_and_the_stack_deploys_again_beside_its_deleted_vault(deployed):
    workspace = deployed("dev")
    (vault,) = workspace.cloud.of_type(VAULTS)
    assert {finding.rule for finding in operations.destroy(workspace, "dev").findings} == {"protected"}

    workspace.engine.output("state", "unprotect", "--all", "--yes", "--stack=dev")
    assert operations.destroy(workspace, "dev").passed
    assert [(left["type"], left["name"]) for left in workspace.cloud.resources.values()] == [
        ("deletedVaults", vault["name"])
    ]
    # A new cluster may have any version.
    assert workspace.up("dev", ['cluster.kubernetesVersion="1.34"']).passed
    assert len(workspace.cloud.of_type(VAULTS)) == 1


def test_the_upgrade_to_1_37_is_refused_only_for_the_podgroups_and_says_that_job_manifests_must_change(deployed):
    workspace = deployed("dev")
    before = workspace.up("dev")
    workspace.engine.variables["KILONODE_ALLOW"] = "kills-jobs"
    report = workspace.preview("dev", ['cluster.kubernetesVersion="1.37"'])
    assert report.passed, report.findings
    (refusal,) = report.allowed
    assert "podgroups.scheduling.x-k8s.io" in refusal.reason and "docs/researchers/jobs.md" in refusal.reason
    report = compare(before.resources, report)
    assert [v.message for v in report.findings if v.level == "mandatory"] == [refusal.reason]
    assert [note for note in before.notes + report.notes if "must change" in note] == report.notes
    assert "schedulingGroup.podGroupName" in report.notes[0]
    assert [change.name for change in report.changes if "job manifests must change" in change.meaning] == [
        "api-servers"
    ]
