"""The real pulumi-kubernetes provider, applying the stack's objects to a rehearsed cluster that has none."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from generators import upstream
from kilonode.offline import plugins
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal import smoke
from kilonode.rehearsal.adjustments import adjustments
from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.deployment import Deployment
from kilonode.rehearsal.images.programs import Programs
from kilonode.rehearsal.preparation import prepare
from kilonode.rehearsal.sandbox import host
from kilonode.rehearsal.sandbox.namespaces import Sandbox
from tests.support.cluster.control_plane import eventually
from tests.support.cluster.stacks import COMMON, SMALL
from tests.support.project import ROOT

SETS = (*COMMON, *SMALL)


class MachinesOnly(Deployment):
    def _object(self, resource):
        pass


def forget_objects(workspace):
    """Takes the stand-in provider and all that it made out of the state."""
    state = json.loads(workspace.engine.output("stack", "export", "--stack=dev"))
    resources = state["deployment"]["resources"]
    gone = {r["urn"] for r in resources if r["type"].startswith(("kubernetes:", "pulumi:providers:kubernetes"))}
    resources[:] = [resource for resource in resources if resource["urn"] not in gone]
    for resource in resources:
        resource["dependencies"] = [urn for urn in resource.get("dependencies", []) if urn not in gone]
    (edited := workspace.engine.home / "edited.json").write_text(json.dumps(state))
    workspace.engine.output("stack", "import", "--stack=dev", f"--file={edited}")


@pytest.fixture(scope="module")
def applied(tmp_path_factory):
    """The cluster, a function that updates the stack, and what the first update did to Kubernetes objects."""
    host.check()
    binaries = upstream.together([*upstream.binaries("1.36").glob("[!.]*"), *upstream.metrics_server().iterdir()])
    version, programs = plugins.version("kubernetes"), Programs(binaries)
    provider, install = upstream.provider(version), plugins._install
    workspace = Workspace(Project(ROOT), tmp_path_factory.mktemp("provider"))
    prepared = prepare(workspace, "dev", SETS, programs, print)
    forget_objects(workspace)

    def install_real(home, name, port):
        install(home, name, port)
        if name == "kubernetes":
            (home / f"plugins/resource-{name}-v{version}/{provider.name}").write_text(
                f'#!/bin/sh\nexec {provider} "$@"'
            )

    def up(*sets):
        with sandbox.network():
            report = workspace.up("dev", adjustments(workspace.project, "dev", (*SETS, *sets), programs).sets)
        assert report.passed, report.findings
        return {(r.op, r.type.rpartition(":")[2], r.name) for r in report.resources if r.op != "same"}

    with ThreadPoolExecutor(1) as threads, Sandbox() as sandbox, pytest.MonkeyPatch.context() as patch:
        patch.setattr(plugins, "_install", install_real)
        cluster = Rehearsal(sandbox, prepared.state, programs, prepared.images)
        # The workers wait for their token, and the provider for DNS on both of them.
        machines = threads.submit(MachinesOnly(cluster, {"system-0": 2}, print).run)
        eventually(cluster, "the API", lambda: cluster.api.get("/readyz"))
        assert cluster.api.items("/apis/apps/v1/deployments") == []
        first = up()
        machines.result()
        yield cluster, up, first


def test_it_creates_the_add_ons_and_they_work(applied):
    cluster, _, first = applied
    assert ("create", "Deployment", "kube-system/coredns") in first
    managers = cluster.api.get("/apis/apps/v1/namespaces/kube-system/deployments/coredns")["metadata"]["managedFields"]
    assert any(entry["manager"].startswith("pulumi-kubernetes") for entry in managers)
    assert "by address, by Service and by DNS name" in "\n".join(smoke.run(cluster))


def test_a_second_update_changes_nothing(applied):
    assert applied[1]() == set()


def test_a_changed_setting_reaches_the_cluster_and_then_rests(applied):
    cluster, up, _ = applied
    sets = ("cluster.joinToken=2", "cluster.alerts.webhook=https://alerts.invalid/hook", "cluster.apiServers.count=2")
    assert {
        ("create", "Secret", "kube-system/bootstrap-token-2"),
        ("update", "Deployment", "kilonode-system/prometheus"),
    } <= up(*sets)
    assert "vector(2)" in str(cluster.api.items("/api/v1/namespaces/kilonode-system/configmaps"))
    assert up(*sets) == set()
