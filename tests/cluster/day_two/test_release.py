"""A small cluster that the first release deployed, through its update to today's program, in order."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kilonode.changes.revision import Revision
from kilonode.core.errors import ToolFailed
from kilonode.core.refusals import ALLOW
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal.api import is_ready
from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.deployment import Deployment, addon_images
from kilonode.rehearsal.images import archives
from kilonode.rehearsal.preparation import prepare
from kilonode.rehearsal.sandbox.namespaces import Sandbox
from kilonode.rehearsal.smoke import server_pod
from tests.support.cluster import fleet
from tests.support.cluster.control_plane import eventually
from tests.support.cluster.stacks import COMMON, SMALL
from tests.support.day_two.life import Life
from tests.support.project import ROOT
from tests.support.released import RELEASE, STEPS

BOTH = ("started\n", "ran\n")


@pytest.fixture(scope="module")
def life(programs, tmp_path_factory):
    release = Revision.find(RELEASE, ROOT).export(tmp_path_factory.mktemp("release"))
    scratch, sets = tmp_path_factory.mktemp("life"), [*COMMON, *SMALL]
    old = Workspace(Project(release), scratch)
    old.cloud.lenient = True
    prepared = prepare(old, "dev", sets, programs, print)
    with Sandbox() as sandbox:
        cluster = Rehearsal(sandbox, prepared.state, programs, prepared.images)
        Deployment(cluster, {"system-0": 1, "cpu-0": 1}, print).run()
        start_pod(cluster, "old", cluster.sets["cpu-0"][0])
        yield Life(Workspace(Project(ROOT), scratch), cluster, sets)


def start_pod(cluster, name, worker):
    pod = server_pod(cluster, name, "default", nodeName=worker.name)
    (container,) = pod["spec"]["containers"]
    container["command"] = ["busybox", "sh", "-c", f"echo started; exec {' '.join(container['command'])}"]
    eventually(cluster, f"{name} to be accepted", lambda: [cluster.apply(pod)])
    cluster.kubectl("wait", "--for=condition=Ready", "--timeout=300s", f"pod/{name}")


def logs_and_exec(cluster, pod, server=None):
    direct = [f"--server=https://{server.address}:6443", "--tls-server-name=kubernetes"] if server else []
    return cluster.kubectl(*direct, "logs", pod), cluster.kubectl(*direct, "exec", pod, "--", "busybox", "echo", "ran")


def older_workers(cluster):
    """As docs/operators/security.md has it."""
    listed = cluster.kubectl("get", "nodes", "--selector=!kilonode/signed-kubelet", "--output=name")
    return {name.removeprefix("node/") for name in listed.split()}


def test_logs_and_exec_reach_its_workers_during_and_after_the_update(life):
    """Through each server. A failure counts unless that server was deleted, or the only etcd member restarted."""
    cluster, done, answers = life.cluster, threading.Event(), []
    (first,) = cluster.running("kube-apiserver")

    def keep_asking():
        while not done.wait(2):
            for server in cluster.running("kube-apiserver"):
                if server.name in cluster.balancer.healthy():
                    try:
                        answers.append((server.name, logs_and_exec(cluster, "old", server)))
                    except ToolFailed as error:
                        if server.is_on and not re.search("etcdserver|rpc error", str(error)):
                            answers.append((server.name, str(error)))

    with ThreadPoolExecutor() as threads:
        asking = threads.submit(keep_asking)
        try:
            steps = life.up(*STEPS["dev"])
        finally:
            done.set()
        asking.result()
    (second,) = cluster.running("kube-apiserver")
    print(f"{len(answers)} rounds of logs and exec")
    assert set(answers) == {(first.name, BOTH), (second.name, BOTH)}
    assert logs_and_exec(cluster, "old") == BOTH
    # A worker of the new kind needs the approver, and the approver its rights.
    rights = max(index for index, step in enumerate(steps) if "kilonode:repair" in step)
    assert steps.index("api-ready") < rights < min(steps.index("system-0"), steps.index("cpu-0"))


def test_verification_takes_a_new_worker_and_refuses_one_from_the_release(life):
    cluster = life.cluster
    old = {worker.name for worker in cluster.running("kubelet")}
    # So that its address is not on the first page of Azure's list.
    spec = cluster.state.machines["cpu-0"]
    for index in range(1, 150):
        cluster.add(spec, index, "Creating")
    start_pod(cluster, "new", cluster.boot(spec, 150))
    assert older_workers(cluster) == old
    assert eventually(cluster, "its certificate", lambda: logs_and_exec(cluster, "new")) == BOTH

    with pytest.raises(AssertionError, match=r"locks-out.*signed-kubelet"):
        life.up("cluster.apiServers.verifyKubelets=true")
    life.workspace.engine.variables[ALLOW] = "locks-out"
    life.up()
    assert logs_and_exec(cluster, "new") == BOTH
    with pytest.raises(ToolFailed, match="x509"):
        logs_and_exec(cluster, "old")


def test_its_workers_are_updated_once_idle_and_the_system_pool_keeps_dns_up(life):
    cluster, ready = life.cluster, []
    old = sorted(older_workers(cluster))
    second = cluster.boot(cluster.state.machines["system-0"], 1)
    for image in addon_images(cluster.state, "Deployment", "StatefulSet"):
        if archives.program_of(image, cluster.programs):
            cluster.load_image(second, image, archives.stand_in(image, cluster.programs))
    cluster.kubectl("delete", "pod", "old", "--now")
    fleet.hurry_repair(cluster)

    def is_done():
        ready.append(sum(map(is_ready, cluster.api.items("/api/v1/pods?labelSelector=k8s-app=kube-dns"))))
        return not older_workers(cluster) and all(fleet.is_at_work(cluster, name) for name in old)

    cluster.sandbox.wait("both updates", is_done, 900)
    assert min(ready) >= 1 and "Evicted" in dict(fleet.events(cluster, "system-0-000000"))
    assert sorted(cluster.vms.asked) == [(call, name) for call in ("manualupgrade", "reimage") for name in old]
    start_pod(cluster, "updated", cluster.machines[old[0]])
    assert eventually(cluster, "its certificate", lambda: logs_and_exec(cluster, "updated")) == BOTH
