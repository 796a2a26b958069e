"""Kueue's published manifests and the queues of docs/operators/addons.md, in one update."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from graphlib import TopologicalSorter

import pytest

from generators import upstream
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.deployment import Deployment
from kilonode.rehearsal.images import archives
from kilonode.rehearsal.images.programs import Programs
from kilonode.rehearsal.preparation import prepare
from kilonode.rehearsal.sandbox import host
from kilonode.rehearsal.sandbox.namespaces import Sandbox
from tests.support.cluster.control_plane import eventually
from tests.support.cluster.stacks import COMMON, PRELOADED, SMALL
from tests.support.project import ROOT

JOBS = "/apis/batch/v1/namespaces/default/jobs"


def job(name, cpu):
    container = {"name": "a", "image": PRELOADED, "resources": {"requests": {"cpu": cpu}}}
    pod = {"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
    metadata = {"name": name, "labels": {"kueue.x-k8s.io/queue-name": "lab"}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}}


@pytest.fixture(scope="module")
def programs():
    host.check()
    return Programs(upstream.metrics_server())


@pytest.fixture(scope="module")
def folder(programs, tmp_path_factory):
    """A release's manifests.yaml is this kustomization, with the release's image."""
    folder = tmp_path_factory.mktemp("addons")
    published = host.run(
        programs["kubectl"], "kustomize", upstream.source("sigs.k8s.io/kueue", upstream.KUEUE) / "config/default"
    )
    (folder / "kueue").mkdir()
    # A rehearsal has no registry.
    (folder / "kueue/manifests.yaml").write_text(published.replace("imagePullPolicy: Always", "imagePullPolicy: Never"))
    queues = re.search(r"(?s)```yaml\n(apiVersion: kueue.*?)```", (ROOT / "docs/operators/addons.md").read_text())[1]
    (folder / "queues.yaml").write_text(queues)
    for name, cpu in {"fits": "100m", "too-large": "101"}.items():
        (folder / f"{name}.json").write_text(json.dumps(job(name, cpu)))
    return folder


@pytest.fixture(scope="module")
def cluster(programs, folder, tmp_path_factory):
    sets = (*COMMON, *SMALL, f"cluster.manifests=[{folder}]")
    prepared = prepare(Workspace(Project(ROOT), tmp_path_factory.mktemp("kueue")), "dev", sets, programs, print)
    image = re.search(r"image: (\S+/kueue:\S+)", (folder / "kueue/manifests.yaml").read_text())[1]
    images = {image: archives.oci({"manager": upstream.queues() / "kueue"}, user="65532")}
    with Sandbox() as sandbox:
        cluster = Rehearsal(sandbox, prepared.state, programs, prepared.images)
        Deployment(cluster, {"system-0": 1, "cpu-0": 1}, print, images).run()
        yield cluster


@pytest.mark.parametrize("stack", ["dev", "nodes-7500"])
def test_both_packs_pass_it(folder, stack, tmp_path):
    report = Workspace(Project(ROOT), tmp_path).preview(stack, [f"cluster.manifests=[{folder}]"])
    assert report.passed, report.findings
    assert "kueue-system/kueue-controller-manager" in [resource.name for resource in report.resources]


def test_it_admits_the_job_that_fits_the_quota_and_holds_the_other(cluster):
    eventually(cluster, "the admitted job's pod", lambda: cluster.api.get(f"{JOBS}/fits")["status"].get("ready"))
    assert cluster.api.get(f"{JOBS}/fits")["spec"]["template"]["spec"]["nodeSelector"] == {"kilonode/pool": "cpu"}
    assert cluster.api.get(f"{JOBS}/too-large")["spec"]["suspend"]
    queue = cluster.api.get("/apis/kueue.x-k8s.io/v1beta2/clusterqueues/lab")["status"]
    assert (queue["admittedWorkloads"], queue["pendingWorkloads"]) == (1, 1)


def test_kubectl_top_works_without_verifying_kubelets(cluster):
    eventually(cluster, "kubectl top", lambda: "kueue-controller" in cluster.kubectl("top", "pods", "--all-namespaces"))


def test_it_is_deleted_with_no_finalizer_left_behind(cluster):
    """As the engine does it: all at once that nothing depends on any longer."""
    resources = cluster.state.resources
    order = TopologicalSorter({r: [other for other in resources if r in other.dependencies] for r in resources})
    order.prepare()

    def delete(resource):
        if resource.is_kubernetes and re.search("kueue", resource.type + resource.name + str(resource.get("metadata"))):
            cluster.kubectl(
                "delete", "--cascade=foreground", "--timeout=120s", "--filename=-", stdin=json.dumps(resource.inputs)
            )

    with ThreadPoolExecutor(4) as threads:
        while ready := order.get_ready():
            list(threads.map(delete, ready))
            order.done(*ready)
    assert "kueue" not in cluster.kubectl("get", "namespaces,crds,apiservices,validatingwebhookconfigurations,jobs")
