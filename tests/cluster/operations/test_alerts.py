"""Real faults fire the stack's alerts in its own Prometheus pod, and reach its Alertmanager."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.cluster.control_plane import (
    account_token,
    connect,
    etcdctl,
    eventually,
    get,
    members,
    on_member,
    scratch_namespace,
)
from tests.support.cluster.prometheus import await_firing, await_quiet
from tests.support.cluster.stacks import quota, write

FILLER_BYTES = 500_000
HEADROOM_BYTES = 48 * 2**20


def fire(cluster, alert, cause):
    """Repeats `cause`, which returns statuses, until the alert fires. Returns how often each status came."""
    statuses = Counter()
    await_firing(cluster, alert, lambda: statuses.update(cause()))
    print(dict(statuses))
    return statuses


@contextmanager
def applied(cluster, *objects):
    cluster.apply(*objects)
    try:
        yield
    finally:
        cluster.kubectl("delete", *(f"{each['kind']}/{each['metadata']['name']}" for each in objects))


def test_throttled_requests_fire_their_alert(watched):
    await_quiet(watched, "ApiServerThrottling", "sum(rate(apiserver_request_total[1m]))")
    with scratch_namespace(watched) as namespace:
        head = {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "metadata": {"name": namespace}}
        # With no share, a level runs one request at a time and refuses the others.
        limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
        rule = {
            "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": "default"}}],
            "nonResourceRules": [{"verbs": ["get"], "nonResourceURLs": ["*"]}],
        }
        schema = {"priorityLevelConfiguration": {"name": namespace}, "matchingPrecedence": 500, "rules": [rule]}
        token, together = account_token(watched, namespace), ThreadPoolExecutor(8)
        connections = [connect(watched, token=token) for _ in range(8)]

        def burst():
            return list(together.map(lambda each: get(watched, each, "/openapi/v2").status, connections))

        with (
            applied(
                watched,
                head | {"kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": limited}},
                head | {"kind": "FlowSchema", "spec": schema},
            ),
            together,
        ):
            assert fire(watched, "ApiServerThrottling", burst)[429]


def test_failing_requests_fire_their_alert(watched):
    await_quiet(watched, "ApiServerErrors", "sum(rate(apiserver_request_total[1m]))")
    with scratch_namespace(watched) as namespace:
        # Nothing listens at that port of the API server's own machine.
        webhook = {
            "name": "dead.example.com",
            "clientConfig": {"url": "https://127.0.0.1:9/"},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}
            ],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        dead = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": namespace},
            "webhooks": [webhook],
        }
        with applied(watched, dead):
            errors = fire(
                watched, "ApiServerErrors", lambda: [e.code for _ in range(8) if (e := write(watched, namespace))]
            )
        assert errors[500]


def test_the_alert_fires_before_a_small_quota_stops_writes_and_a_larger_one_cures_it(watched):
    member = members(watched, "main")[0]

    def size():
        return int(on_member(member, "status DBSize"))

    # Free pages would take in the filler unseen.
    etcdctl(member, "defrag")
    limit = 2 * size() + HEADROOM_BYTES
    most_writes = 2 * limit // FILLER_BYTES
    with scratch_namespace(watched) as namespace:
        with quota(watched, limit):
            await_quiet(watched, "EtcdNearQuota", f"(etcd_server_quota_backend_bytes == {limit})")
            for _ in range(most_writes):
                if size() > 0.82 * limit:
                    break
                write(watched, namespace, FILLER_BYTES)
            await_firing(watched, "EtcdNearQuota")
            assert etcdctl(member, "alarm list").strip() == ""
            eventually(watched, "a write after the alert", lambda: not write(watched, namespace))

            for _ in range(most_writes):
                if "space exceeded" in str(write(watched, namespace, FILLER_BYTES)):
                    break
            assert "NOSPACE" in etcdctl(member, "alarm list")
            eventually(
                watched, "the smallest write to fail", lambda: "space exceeded" in str(write(watched, namespace))
            )
            print(f"Writes stopped at {size():,} bytes, with a quota of {limit:,}")

        eventually(watched, "a write under the stack's quota", lambda: not write(watched, namespace, FILLER_BYTES))
