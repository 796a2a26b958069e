"""What polling agents cost the API servers, by the servers' own count, and what they can learn."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import urllib3

from kilonode.rehearsal.api import is_ready
from kilonode.rehearsal.smoke import fetch, server_pod
from tests.support.cluster.control_plane import ask, connect, eventually, get, run_pod, scratch_namespace

CALLERS, KINDS, REFRESH_SECONDS = 1000, 5, 30
CACHES = "/api/v1/namespaces/kilonode-system/pods?labelSelector=app.kubernetes.io/name=api-cache"
PASSWORD = "correct-horse"
READS = r'apiserver_request_total\{.*resource="(?:namespaces|nodes|pods|services|endpointslices)".*verb="(?:GET|LIST)"'
THROTTLED = r'apiserver_flowcontrol_dispatched_requests_total\{flow_schema="node-agents"'


def served(cluster):
    """By every API server: reads of the cache's kinds by anyone, and requests under the agents' throttle."""
    pages = "".join(ask(cluster, server, "/metrics").data.decode() for server in cluster.running("kube-apiserver"))
    return [sum(map(float, re.findall(rf"(?m)^{series}.*\}} (\S+)$", pages))) for series in (READS, THROTTLED)]


def questions(worker):
    forms = [
        "/api/v1/pods?fieldSelector=spec.nodeName%3Dnode-{n}",
        "/api/v1/namespaces/kilonode-system/pods?labelSelector=app.kubernetes.io/name+in+(api-cache,app-{n})",
        "/api/v1/namespaces/team-{n}/pods",
        "/api/v1/namespaces/default/pods/job-{n}",
        "/api/v1/nodes/node-{n}",
        "/api/v1/nodes?labelSelector=kubernetes.io/hostname%3D{worker},!label-{n}",
        "/api/v1/nodes?fieldSelector=no.such.field%3D{n}",
        "/api/v1/namespaces/team-{n}",
        "/api/v1/namespaces/default/services?fieldSelector=metadata.name!%3Dweb-{n}",
        "/apis/discovery.k8s.io/v1/namespaces/kilonode-system/endpointslices?labelSelector=!label-{n}",
    ]
    return [forms[n % len(forms)].format(n=n, worker=worker) for n in range(CALLERS)]


def poll(cluster, connection_of):
    """Each caller asks its own question. Gives the answers, and what they cost."""

    def caller(n, question):
        with connection_of(n) as connection:
            answer = get(cluster, connection, question)
        return answer.status, [each["metadata"]["name"] for each in answer.json().get("items", [])]

    before = served(cluster)
    with ThreadPoolExecutor(20) as threads:
        answers = list(threads.map(caller, range(CALLERS), questions(cluster.sets["cpu-0"][0].name)))
    return answers, *(int(now - then) for now, then in zip(served(cluster), before, strict=True))


def test_a_thousand_different_questions_cost_one_throttled_list_of_each_kind(unwise):
    def replicas():
        pods = unwise.api.items(CACHES)
        return all(map(is_ready, pods)) and [pod["status"]["podIP"] for pod in pods]

    def to_a_cache(n):
        return urllib3.HTTPConnectionPool(caches[n // 10 % len(caches)], 8080, retries=False, timeout=60)

    caches = eventually(unwise, "every replica of the cache", replicas)
    started = time.monotonic()
    answers, reads, throttled = poll(unwise, to_a_cache)
    seconds = time.monotonic() - started
    right_answers, direct, _ = poll(unwise, lambda _: connect(unwise))

    print(
        f"{CALLERS} questions cost {direct} reads directly, and in {seconds:.0f} s through {len(caches)} caches "
        f"{throttled} throttled requests, among {reads} reads by anyone"
    )
    assert answers == right_answers
    assert 0 < throttled <= len(caches) * KINDS * (1 + seconds // REFRESH_SECONDS)
    assert 10 * reads <= direct


def test_a_key_that_kubectl_applied_is_not_served_to_another_namespace(unwise):
    with scratch_namespace(unwise) as theirs, scratch_namespace(unwise) as mine:
        pod = server_pod(unwise, "job", theirs, nodeSelector={"no-such": "node"})
        pod["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": PASSWORD}]
        unwise.kubectl("apply", "--filename=-", stdin=json.dumps(pod))
        path = f"/api/v1/namespaces/{theirs}/pods/job"
        assert PASSWORD in json.dumps(unwise.api.get(path)["metadata"])

        client = run_pod(unwise, mine, "client")["metadata"]["name"]
        for asked in (path, "/api/v1/pods"):

            def answer(asked=asked):
                text = fetch(unwise, client, mine, f"http://api-cache.kilonode-system.svc.cluster.local{asked}")
                return theirs in text and text

            assert PASSWORD not in eventually(unwise, "the cache to know the pod", answer)
