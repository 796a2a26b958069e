import copy
import re

import pytest

from kilonode.changes.preview import compare
from kilonode.core.errors import BadInput
from kilonode.core.refusals import ROUTINE
from kilonode.core.report import Report
from tests.support.changes import boot, one, resize, run


def test_lost_members_fail_with_protect_off_and_every_change_is_listed(recorded):
    report = recorded[1]
    assert [v.resource for v in report.findings if v.rule == "destroys-state"] == ["etcd-main-3", "etcd-main-4"]
    assert [(c.op, c.name) for c in report.changes] == [(r.op, r.name) for r in report.resources if r.op != "same"]
    assert one(report.resources, "VirtualMachine", "etcd-main-4").protect


@pytest.mark.parametrize(
    ("kind", "name", "meaning", "line"),
    [
        ("VirtualMachineScaleSet", "api-servers", "rolls 5 API servers, one at a time", "+  --v=3"),
        ("VirtualMachineScaleSet", "gpu-0", "reimages each node once it is idle", "+vm.swappiness = 1"),
        ("VirtualMachine", "etcd-main-1", "restarts etcd, one member at a time", "+  --quota-backend-bytes=6442450944"),
        ("VirtualMachine", "etcd-events-2", "wipes its local disk", "+  vmSize: Standard_D4ds_v5"),
        ("Deployment", "api-server", "stores new keys or certificates", "# A secret in properties changes"),
        ("LocallySignedCert", "apiserver", "issues a new certificate", "+certRequestPem: (known after the update)"),
    ],
)
def test_a_change_has_its_meaning_and_a_decoded_diff(recorded, kind, name, meaning, line):
    change = one(recorded[1].changes, kind, name)
    assert meaning in change.meaning and f"\n{line}" in f"\n{change.diff}"


def test_the_preview_goes_on_past_what_azure_refuses(recorded):
    refused = {finding.resource for finding in recorded[1].findings if finding.rule == "azure-refuses"}
    assert {"etcd-main-2", "api-servers", "cpu-0"} <= refused
    assert one(recorded[1].resources, "VirtualMachineRunCommandByVirtualMachine", "etcd-main-2-gate").op == "update"


def test_a_new_image_shows_what_differs_in_its_script(recorded):
    bakes = [change for change in recorded[1].changes if change.meaning.startswith("bakes a new image")]
    assert len(bakes) == 2 and all(len(change.diff.splitlines()) < 50 for change in bakes)
    assert "\n+PRELOAD_IMAGES=(docker.io/library/busybox:1.36" in bakes[0].diff


def test_no_diff_holds_encoded_data_or_repeats_a_members_files(recorded):
    changes = recorded[1].changes
    assert not re.search(r"[A-Za-z0-9+]{60}|BEGIN|04da6b54", "\n".join(change.diff for change in changes))
    assert [c.name for c in changes if "quota-backend" in c.diff] == [f"etcd-main-{n}" for n in range(3)]


def test_only_what_cannot_be_made_again_is_guarded(recorded):
    before = copy.deepcopy(recorded[0])
    protected = sorted(r.name for r in before if r.protect and not r.type.endswith(":RandomString"))
    for resource in before:
        resource.protect, resource.op = False, "replace"
    found = compare(before, Report(copy.deepcopy(before))).findings
    findings = [v for v in found if v.rule == "destroys-state"]
    assert sorted(v.resource for v in findings) == protected and len(protected) == 21
    assert {(v.rule, v.level) for v in found} == {(rule, "mandatory") for rule in ("destroys-state", *ROUTINE)}


@pytest.mark.parametrize(
    ("kind", "name", "edit", "words"),
    [
        ("VirtualNetwork", "spoke", lambda i: i.update(location="eastus2"), "the region from westus3 to eastus2"),
        ("VirtualNetwork", "spoke", lambda i: i["addressSpace"].update(addressPrefixes=["10.9.0.0/20"]), "range"),
        ("Subnet", "workers", lambda i: i.update(addressPrefix="10.101.16.0/20"), "workers from 10.101.8.0/21"),
        ("VirtualMachine", "etcd-main-2", lambda i: i.pop("zones"), "etcd-main-2 from 3 to none"),
        ("VirtualMachineScaleSet", "api-servers", boot("172.16.0.0/16", "172.17.0.0/16"), "serviceCidr"),
        ("VirtualMachineScaleSet", "api-servers", boot("--kube-api-qps=", "--cluster-cidr="), "the pod network"),
    ],
)
def test_what_a_running_cluster_cannot_follow_is_refused(edited, kind, name, edit, words):
    (finding,) = edited(kind, name, "update", edit).findings
    assert (finding.rule, finding.level) == ("fixed-for-life", "mandatory") and words in finding.message


@pytest.mark.parametrize(
    ("without", "words"), [(["etcd-events-1", "etcd-events-2"], "cluster of 1"), (["etcd-events-0-gate"], "not wait")]
)
def test_a_resize_is_refused_where_no_member_is_sure_to_keep_the_data(edited, without, words):
    (finding,) = edited("VirtualMachine", "etcd-events-0", "update", resize, without).findings
    assert finding.rule == "destroys-state" and words in finding.message


@pytest.mark.parametrize(
    ("kind", "name", "op", "edit", "meaning"),
    [
        ("VirtualMachineScaleSet", "cpu-0", "delete", len, "deletes a scale set and its running nodes"),
        ("VirtualMachineScaleSet", "cpu-0", "update", lambda i: i["tags"].update(max="5"), "only, from 0..10 to 0..5"),
        ("VirtualMachineScaleSet", "api-servers", "update", lambda i: i["sku"].update(capacity=7), "5 to 7 API"),
        ("VirtualMachineScaleSet", "api-servers", "update", boot("/events#", "/leases#"), "events and leases"),
        (
            "VirtualNetwork",
            "spoke",
            "update",
            lambda i: i["addressSpace"]["addressPrefixes"].append("10.9.0.0/20"),
            "net",
        ),
    ],
)
def test_a_change_that_the_cluster_survives_passes_with_its_meaning(edited, kind, name, op, edit, meaning):
    report = edited(kind, name, op, edit)
    (change,) = report.changes
    assert report.passed and meaning in change.meaning


@pytest.mark.parametrize(
    ("kind", "name", "op", "edit", "rule", "meaning"),
    [
        ("VirtualMachineScaleSet", "system-0", "delete", len, "kills-jobs", "deletes a scale set"),
        ("VirtualMachineScaleSet", "system-0", "replace", len, "kills-jobs", "deletes a scale set"),
        ("Namespace", "node-agents", "delete", len, "kills-jobs", "every object in it"),
        ("PersistentVolumeClaim", "data", "replace", len, "kills-jobs", "deletes a volume"),
        ("VirtualNetworkPeering", "spoke-to-hub", "delete", len, "locks-out", "cuts a peering"),
        ("VirtualNetworkGateway", "vpn", "replace", len, "locks-out", "deletes the VPN gateway"),
        ("NetworkSecurityGroup", "workers", "update", lambda i: i["securityRules"].pop(1), "locks-out", "connections"),
    ],
)
def test_a_loss_of_jobs_or_access_is_refused_unless_it_is_named(
    edited, monkeypatch, kind, name, op, edit, rule, meaning
):
    report = edited(kind, name, op, edit)
    assert [(v.rule, v.level) for v in report.findings] == [(rule, "mandatory")]
    assert meaning in report.changes[0].meaning
    monkeypatch.setenv("KILONODE_ALLOW", rule)
    assert [(v.rule, v.level) for v in edited(kind, name, op, edit).findings] == [(rule, "waived")]


def test_what_a_cluster_does_not_survive_fails_the_check_even_if_it_is_named(edited, monkeypatch):
    monkeypatch.setenv("KILONODE_ALLOW", "destroys-state")
    assert not edited("VirtualMachine", "etcd-main-4", "delete").passed


SMALL = {
    "infra/Pulumi.yaml": "name: sample\nruntime: python\n",
    "infra/Pulumi.hub.yaml": "config: {value: old}\n",
    "infra/Pulumi.spoke.yaml": "config: {cluster: {hubStack: hub}}\n",
    "infra/__main__.py": """
import pulumi, pulumi_random
value = pulumi.Config().get("value") or pulumi.StackReference("organization/sample/hub").get_output("value")
opts = pulumi.ResourceOptions(protect=pulumi.get_stack() == "spoke")
pulumi_random.RandomId("id", byte_length=4, prefix=value, opts=opts)
pulumi.export("value", value)
""",
}


def test_a_changed_hub_is_updated_before_its_spoke(repository, tmp_path):
    root = repository(SMALL) / "infra"
    (root / "Pulumi.hub.yaml").write_text("config: {value: new}\n")
    report = run(root, "spoke", tmp_path)
    assert "-prefix: old\n+prefix: new" in one(report.changes, "RandomId", "id").diff
    assert [(v.rule, v.resource) for v in report.findings] == [("protected", "id")]
    assert "the stack hub changes too" in report.notes[0]


def test_a_project_that_is_new_is_all_creates(repository, tmp_path):
    report = run(repository({"README": ""}, SMALL) / "infra", "hub", tmp_path, ref="HEAD~1")
    assert {change.op for change in report.changes} == {"create"}
    assert report.notes == ["the project does not exist at HEAD~1, so everything is created"]


def test_a_revision_that_cannot_be_deployed_is_not_taken_for_an_empty_stack(repository, tmp_path):
    root = repository(SMALL | {"infra/Pulumi.hub.yaml": "config: ["}, SMALL) / "infra"
    with pytest.raises(BadInput, match=r"nothing to compare with(.|\n)*At HEAD~1: Pulumi.hub.yaml:1"):
        run(root, "hub", tmp_path, ref="HEAD~1")
