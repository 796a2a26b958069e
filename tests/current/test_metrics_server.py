"""The real metrics-server in a rehearsal."""

import pytest

from generators import upstream
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal import smoke
from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.deployment import Deployment
from kilonode.rehearsal.images.programs import Programs
from kilonode.rehearsal.preparation import prepare
from kilonode.rehearsal.sandbox import host
from kilonode.rehearsal.sandbox.namespaces import Sandbox
from tests.support.cluster.control_plane import eventually
from tests.support.cluster.stacks import COMMON, SMALL
from tests.support.project import ROOT

DEPLOYMENT = ("--namespace=kube-system", "deployment/metrics-server")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    host.check()
    programs, sets = Programs(upstream.metrics_server()), (*COMMON, *SMALL)
    prepared = prepare(Workspace(Project(ROOT), tmp_path_factory.mktemp("metrics")), "dev", sets, programs, print)
    with Sandbox() as sandbox:
        cluster = Rehearsal(sandbox, prepared.state, programs, prepared.images)
        Deployment(cluster, {"system-0": 1, "cpu-0": 1}, print).run()
        yield cluster


def test_kubectl_top_shows_nodes_and_pods_from_verified_kubelets(cluster):
    assert "kubectl top shows 2 workers, and pods" in list(smoke.run(cluster))
    print(cluster.kubectl("top", "nodes"), cluster.kubectl("top", "pods", "--all-namespaces"), sep="\n")


def test_a_viewer_of_one_namespace_sees_its_pods_only(cluster):
    cluster.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer", "--namespace=kube-system")
    assert "coredns" in cluster.kubectl("top", "pods", "--as=viewer", "--namespace=kube-system")
    with pytest.raises(Exception, match="Forbidden"):
        cluster.kubectl("top", "pods", "--as=viewer", "--namespace=kilonode-system")


def test_it_answers_from_the_host_network_as_beside_flannel(cluster):
    cluster.kubectl("patch", *DEPLOYMENT, '--patch={"spec": {"template": {"spec": {"hostNetwork": true}}}}')
    cluster.kubectl("rollout", "status", *DEPLOYMENT, "--timeout=200s")
    eventually(cluster, "kubectl top", lambda: "coredns" in cluster.kubectl("top", "pods", "--namespace=kube-system"))
