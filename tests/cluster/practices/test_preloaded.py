"""The baked images on a worker's local disk: after a reboot, after a wipe, and when the disk fills up."""

import base64
import json
from contextlib import contextmanager

import pytest

from kilonode.core.model.text import script_settings
from kilonode.rehearsal.api import is_ready
from kilonode.rehearsal.container import Container
from kilonode.rehearsal.images import archives, masks
from kilonode.rehearsal.smoke import server_pod

NAMESPACE = "preloaded"
UNPINNED = "example.test/unpinned:1"
CTR = "ctr --namespace k8s.io"


@pytest.fixture(scope="module")
def worker(unwise):
    with small_worker(unwise) as machine:
        yield machine


@contextmanager
def small_worker(cluster):
    """One more worker. Its local disk is 256 MiB of memory, so that filling it fills nothing else."""
    spec, sandbox = cluster.state.machines["cpu-0"], cluster.sandbox
    name, addresses = cluster.enrol(spec, 91)
    image = cluster.images[spec.bake_script]
    machine = Container(sandbox, cluster.vnet, name, image, spec, addresses)
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": NAMESPACE}},
    )
    machine.create(masks.container_files(cluster.programs, spec.size))
    sandbox.run("mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", machine.disk)
    machine.start()
    try:
        yield machine
    finally:
        machine.kill()
        cluster.discard(name)
        sandbox.run("umount", machine.disk)
        cluster.kubectl("delete", "node", name, "--ignore-not-found")
        cluster.kubectl("delete", "pods", "--all-namespaces", f"--field-selector=spec.nodeName={name}", "--force")
        cluster.kubectl("delete", "namespace", NAMESPACE, "--wait=false")


def baked(cluster):
    """The sandbox image, then the others."""
    settings = script_settings(cluster.state.machines["cpu-0"].bake_script)
    return [*settings["PAUSE_IMAGE"], *settings["PRELOAD_IMAGES"]]


def images(worker):
    return set(worker.run(f"{CTR} images list --quiet").split())


@contextmanager
def preloaded_pod(cluster, worker):
    """Runs a pod from the image that the stack asks to preload. No registry is in reach."""
    (image,) = (name for name in baked(cluster) if "busybox" in name)
    nodes = f"/api/v1/nodes?fieldSelector=metadata.name={worker.name}"
    cluster.sandbox.wait(f"{worker.name} to join", lambda: any(map(is_ready, cluster.api.items(nodes))))
    pod = server_pod(cluster, "preloaded", NAMESPACE, nodeName=worker.name)
    pod["spec"]["containers"][0]["image"] = image
    cluster.apply(pod)
    try:
        path = f"/api/v1/namespaces/{NAMESPACE}/pods/preloaded"
        cluster.sandbox.wait("a pod to run from a preloaded image", lambda: is_ready(cluster.api.get(path)))
        yield
    finally:
        cluster.kubectl("delete", "pod", "preloaded", f"--namespace={NAMESPACE}")


def assert_store_came_first(cluster, worker):
    def moment(unit, event):
        return int(worker.run(f"systemctl show --value --property=ExecMain{event}TimestampMonotonic {unit}"))

    with preloaded_pod(cluster, worker):
        assert 0 < moment("kilonode-store", "Exit") <= moment("containerd", "Start")
        assert images(worker) >= set(baked(cluster))


def test_preloaded_images_are_there_before_containerd_starts_and_again_after_a_wipe(unwise, worker):
    assert_store_came_first(unwise, worker)
    add_unpinned(unwise, worker)

    worker.kill()
    worker.start()
    assert_store_came_first(unwise, worker)
    assert UNPINNED in images(worker)

    worker.kill()
    unwise.sandbox.run("find", worker.disk, "-mindepth", "1", "-delete")
    worker.start()
    assert_store_came_first(unwise, worker)
    assert UNPINNED not in images(worker)


def add_unpinned(cluster, worker):
    archive = base64.b64encode(archives.stand_in(UNPINNED, cluster.programs)).decode()
    worker.run(f"base64 --decode | {CTR} images import --index-name {UNPINNED} -", stdin=archive)
    assert UNPINNED in images(worker)


def test_pods_sandboxes_use_the_baked_image(unwise, worker):
    with preloaded_pod(unwise, worker):
        listed = worker.run(f"{CTR} containers list 'labels.\"io.cri-containerd.kind\"==sandbox'").splitlines()[1:]
    assert {line.split()[1] for line in listed} == {baked(unwise)[0]}


def test_a_full_disk_costs_an_unpinned_image_and_no_preloaded_one(unwise, worker):
    """The last of these tests, since the kubelet then refuses pods for five minutes."""
    wait, config = unwise.sandbox.wait, "/etc/kubernetes/kubelet.yaml"
    wait("containerd to start", lambda: worker.run("systemctl is-active containerd || true").strip() == "active")
    add_unpinned(unwise, worker)
    # Or the kubelet would spare every image, pinned or not, for its first two minutes.
    sooner = json.loads(worker.run(f"cat {config}")) | {"imageMinimumGCAge": "1s"}
    # A rehearsal may have turned eviction off, but this worker's store has a disk of its own.
    sooner["evictionHard"] = {"imagefs.available": "15%"}
    worker.run(f"cat > {config} && systemctl restart kubelet", stdin=json.dumps(sooner))

    kind, free = worker.run("df --output=fstype,avail --block-size=1M /srv/disk | tail -1").split()
    assert kind == "tmpfs"
    worker.run(f"fallocate --length {int(free) - 8}M /srv/disk/filler")

    wait("the unpinned image to be collected", lambda: UNPINNED not in images(worker))
    # The kubelet turns to pods only when it has removed every image that it may.
    log = "journalctl --unit kubelet --output cat"
    wait("the collection to end", lambda: "must evict pod(s) to reclaim" in worker.run(log))
    assert images(worker) >= set(baked(unwise))
