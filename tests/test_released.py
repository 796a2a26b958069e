"""What earlier releases deployed and wrote, under today's program and command."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from kilonode.changes import preview_over
from kilonode.changes.revision import Revision
from kilonode.errors import BadInput
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from tests.components.config.test_teams import GUID
from tests.components.guards.test_wanted import claim
from tests.components.test_guards import refusals
from tests.components.test_teams import LAB
from tests.conftest import ROOT
from tests.kilonode.test_cli import kilonode

RELEASE = "c7192e7"
FORMAT_2 = "d3c11a7"
MACHINES = (":VirtualMachine", ":VirtualMachineScaleSet")


def exported(commit, tmp_path_factory):
    try:
        return Revision.find(commit, ROOT).export(tmp_path_factory.mktemp("release"))
    except BadInput:
        if os.environ.get("CI"):
            raise
        pytest.skip("this copy lacks the git history that holds the release")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return exported(RELEASE, tmp_path_factory)


@pytest.fixture(scope="module")
def format_2(tmp_path_factory):
    return exported(FORMAT_2, tmp_path_factory)


def upgraded(release, stack, scratch, *sets):
    """Today's project, over the state and the cloud that the release left."""
    old = Workspace(Project(release), scratch)
    old.cloud.lenient = True
    old.deploy(stack, sets)
    return Workspace(Project(ROOT), scratch)


def keys(workspace, stack):
    made = {r["urn"]: r["outputs"] for r in workspace.export(stack) if r["type"].startswith(("tls:", "random:"))}
    stored = workspace.cloud.of_type("Microsoft.KeyVault/vaults/secrets")
    files = {secret["id"]: json.loads(secret["properties"]["value"]) for secret in stored}
    return made, {(secret, name): text for secret in files for name, text in files[secret].items()}


@pytest.mark.parametrize("stack", ["dev", "nodes-7500"])
def test_a_stack_updates_with_its_machines_and_keys(release, stack, tmp_path):
    workspace = upgraded(release, stack, tmp_path)
    kept = {r["urn"] for r in workspace.export(stack) if r.get("protect") or r["type"].endswith(MACHINES)}
    before = keys(workspace, stack)
    (cpu,) = (r for r in workspace.cloud.resources.values() if r["name"] == "cpu-0")
    cpu["sku"]["capacity"] = 7

    report = workspace.up(stack)
    assert report.passed, report.violations
    assert {r.urn for r in report.resources if r.op in ("same", "update")} >= kept and len(kept) > 20
    # Later releases add certificates, and change none.
    after = keys(workspace, stack)
    assert [{key: new.get(key) for key in old} for old, new in zip(before, after, strict=True)] == [*before]
    assert len({secret for secret, _ in before[1]}) == 4
    assert workspace.cloud.get(cpu["id"])["sku"]["capacity"] == 7


def test_a_stack_is_guarded_in_its_first_update(release, tmp_path):
    workspace = upgraded(release, "nodes-2500", tmp_path)
    sets = ["cluster.serviceCidr=172.17.0.0/16", "cluster.podCidr=10.128.0.0/11", 'cluster.kubernetesVersion="1.35"']
    sets += ["cluster.apiServers.flags.etcd-prefix=/k8s", "cluster.etcd.main.flags.initial-cluster-token=other"]
    assert refusals(workspace, *sets, stack="nodes-2500") == {
        ("destroys-state", "cluster.apiServers.flags.etcd-prefix"),
        ("destroys-state", "cluster.etcd.main.flags.initial-cluster-token"),
        ("fixed-for-life", "cluster.serviceCidr"),
        ("fixed-for-life", "cluster.podNetwork"),
        ("version-skew", "cluster.kubernetesVersion"),
    }


def test_a_lab_of_format_2_is_guarded_in_its_first_update_and_then_updates_with_nothing_replaced(format_2, tmp_path):
    def lab(storage_class, client):
        (tmp_path / "claim.json").write_text(json.dumps(claim(storageClassName=storage_class)))
        return (
            *LAB,
            f"cluster.login.clientId={client}",
            f"cluster.manifests=[{tmp_path}/claim.json]",
            "cluster.trustedRanges=[10.200.0.0/16]",
            "cluster.etcd.main.flags.initial-cluster-token=100%$own",
            "cluster.apiServers.flags.etcd-prefix=/100%$own",
            "cluster.pools.h100.min=150",
            "cluster.pools.gpu={vmSize: Standard_NC24ads_A100_v4, max: 1}",
        )

    workspace = upgraded(format_2, "h100-2000", tmp_path / "scratch", *lab("fast", GUID))
    harms = ["cluster.trustedRanges=[]", "cluster.pools.h100.nodesPerFabric=50"]
    harms += ["cluster.etcd.main.flags={}", "cluster.apiServers.flags={}", "cluster.teams={vision: {pools: [gpu]}}"]
    assert refusals(workspace, *lab("slow", GUID.replace("6", "7")), *harms, stack="h100-2000") == {
        ("destroys-state", "cluster.apiServers.flags.etcd-prefix"),
        ("destroys-state", "cluster.etcd.main.flags.initial-cluster-token"),
        ("kills-jobs", "cluster.manifests"),
        ("kills-jobs", "cluster.pools.h100"),
        ("kills-jobs", "cluster.teams.guests"),
        ("locks-out", "cluster.login"),
        ("locks-out", "cluster.teams.vision.groups"),
        ("locks-out", "cluster.trustedRanges or network"),
        ("locks-out", "cluster.apiServers.allowFrom, cluster.trustedRanges or network"),
    }

    before, report = keys(workspace, "h100-2000"), workspace.up("h100-2000", lab("fast", GUID))
    assert report.passed, report.violations
    assert keys(workspace, "h100-2000") == before
    # A new bake script has a new template, and the provider replaces a ConfigMap for new alerts.
    gone = [r.urn for r in report.resources if r.op in ("replace", "delete") and ":Images$" not in r.urn]
    assert [urn.rpartition("$")[2] for urn in gone] == ["kubernetes:core/v1:ConfigMap::kilonode-system/prometheus"]
    assert [r["sku"]["capacity"] for r in workspace.cloud.resources.values() if r["name"] == "h100-1"] == [50]


def test_a_preview_over_the_release_passes(release, tmp_path):
    report = preview_over(RELEASE, Project(ROOT), "dev", (), tmp_path, lambda _: None)
    assert report.passed, report.violations
    assert any(change.meaning.startswith("rolls 5 API servers, one at a time") for change in report.changes)


def test_the_released_entry_points_stacks_and_waivers_run_over_todays_source(release, preview, tmp_path):
    for name in ("components", "kilonode", "policies"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for pattern in ("__main__.py", "Pulumi*.yaml", "policies/*/__main__.py", "policies/**/*.yaml"):
        for path in release.glob(pattern):
            shutil.copy(path, tmp_path / path.relative_to(release))
    for stack in ("dev", "nodes-7500"):
        assert preview(stack, root=tmp_path).passed
    report = preview("nodes-2500", "cluster.etcd.main.count=4", root=tmp_path)
    assert {(v.rule, v.level) for v in report.violations if v.level != "advisory"} == {
        ("etcd-quorum", "mandatory"),
        ("daemonset-api-access", "waived"),
    }


def test_a_project_that_the_release_wrote_runs_under_todays_command(release, tmp_path):
    init = [sys.executable, "-c", "from kilonode.cli import main; main()", "init", tmp_path]
    subprocess.run(init, cwd=release, check=True)
    assert not (tmp_path / "kilonode/thin.py").exists()

    def outcome(*arguments):
        run = kilonode(*arguments, cwd=tmp_path)
        return run.returncode, run.stdout + run.stderr

    status, printed = outcome("preview", "nodes-2500", "--set", "cluster.etcd.main.count=4")
    assert status == 1 and "mandatory etcd-quorum" in printed and "1 waived" in printed, printed
    status, printed = outcome("preview", "dev", "--set", "cluster.etcd.main.cuont=3")
    assert status == 2 and "cluster.etcd.main.cuont" in printed, printed
    status, printed = outcome("plan", "dev")
    assert status == 0 and "Standard_D15_v2" in printed, printed
    status, printed = outcome("check", "examples")
    assert status == 0 and "Passed" in printed, printed
