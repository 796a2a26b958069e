"""One large image that arrives slowly, and a small one that is wanted after it on the same node."""

from contextlib import contextmanager

from kilonode.rehearsal.api import is_ready
from kilonode.rehearsal.images import archives
from kilonode.rehearsal.smoke import server_pod
from tests.support.stand_ins import registry

NAMESPACE = "pulls"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
# The trickle would take nearly an hour over this.
LARGE_BYTES = 32 * 2**20


@contextmanager
def small_pull_behind_a_large_one(cluster):
    """Yields the registry once the large layer is on its way, and the kubelet has set out to pull the small image."""
    worker, wait = cluster.sets["cpu-0"][0], cluster.sandbox.wait
    events = f"/api/v1/namespaces/{NAMESPACE}/events?fieldSelector=involvedObject.name=small,reason=Pulling"

    def start(name, padding, slow):
        archive = archives.oci({"bin/busybox": cluster.programs["busybox"], name: bytes(padding)})
        pod = server_pod(cluster, name, NAMESPACE, nodeName=worker.name)
        pod["spec"]["containers"][0] |= {"image": served.add(name, archive, slow), "imagePullPolicy": "Always"}
        cluster.apply(pod)

    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": NAMESPACE}},
    )
    try:
        with registry.serving(cluster, worker) as served:
            start("large", LARGE_BYTES, slow=True)
            wait("the large layer to be on its way", lambda: served.drops)
            start("small", 0, slow=False)
            wait("the kubelet to want the small image", lambda: cluster.api.items(events))
            yield served
    finally:
        cluster.kubectl("delete", "pods", "--all", f"--namespace={NAMESPACE}")
        cluster.kubectl("delete", "namespace", NAMESPACE, "--wait=false")


def runs(cluster, name):
    return is_ready(cluster.api.get(f"{PODS}/{name}"))


def test_with_serial_pulls_a_small_image_waits_for_the_whole_of_a_large_one(unwise):
    with small_pull_behind_a_large_one(unwise) as served:
        enough = served.drops + 100
        unwise.sandbox.wait("more of the large layer to arrive", lambda: served.drops > enough)
        assert ("asked", "small") not in served.history

        served.unthrottled.set()
        unwise.sandbox.wait("both pods to run", lambda: runs(unwise, "large") and runs(unwise, "small"))
        assert served.history.index(("sent", "large")) < served.history.index(("asked", "small"))


def test_with_our_settings_a_small_image_overtakes_a_large_one(ours):
    with small_pull_behind_a_large_one(ours) as served:
        ours.sandbox.wait("the small pod to run", lambda: runs(ours, "small"))
        print(f"The small pod ran when {served.drops} KiB of the large layer's {LARGE_BYTES // 1024} had arrived")
        assert ("sent", "large") not in served.history
        assert not runs(ours, "large")

        served.unthrottled.set()
        ours.sandbox.wait("the large pod to run", lambda: runs(ours, "large"))
