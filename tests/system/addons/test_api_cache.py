"""The API cache's own files, in a real nginx in front of a real kube-apiserver."""

import gzip
import http.client
import json
import os
import random
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from ipaddress import IPv4Network
from urllib.parse import urlencode

import pytest

from kilonode.components.addons import catalog
from kilonode.components.addresses import AddressPlan
from kilonode.components.config.cluster import Cluster

PLAN = AddressPlan(IPv4Network("10.4.0.0/15"), IPv4Network("172.16.0.0/16"))
OBJECTS = catalog.addon_objects(Cluster(), PLAN, [])
PASSWORD = "correct-horse"
SLICES = "/apis/discovery.k8s.io/v1"
LISTS = [*(f"/api/v1/{name}" for name in ("namespaces", "nodes", "pods", "services")), f"{SLICES}/endpointslices"]
LABELS = [{}, {"team": "vision"}, {"team": "speech", "a.io/rank": "7"}, {"team": "", "a.io/rank": "12"}]
STALL_AFTER_LOOKING = """
function exists(path) {
    const found = look(path);
    for (const end = Date.now() + 500; Date.now() < end; );
    return found;
}
function look(path) {"""


def core(kind, name, labels=None, **fields):
    """With a password where `kubectl apply` leaves one, and where other tools do."""
    applied = json.dumps({"items": [{}, {"metadata": {"name": "caf\u00e9"}}], "env": PASSWORD}, separators=",:")
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": applied, PASSWORD: "\u00e9]},"}
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def pod(name, labels, namespace="default", **spec):
    container = {"name": "job", "image": "job", "env": [{"name": PASSWORD, "value": PASSWORD}]}
    body = core("Pod", name, labels, spec={"containers": [container], **spec})
    body["metadata"]["namespace"] = namespace
    return body


@pytest.fixture(scope="module")
def api(api_server):
    status = {
        "conditions": [{"type": "Ready", "status": "False", "message": PASSWORD}],
        "images": [{"names": [PASSWORD]}],
        "addresses": [{"type": "InternalIP", "address": "10.4.0.9"}],
    }
    endpoint = {"addresses": ["10.4.0.9"], "targetRef": {"kind": "Pod", "name": "job", "fieldPath": PASSWORD}}
    api_server.apply(
        *OBJECTS,
        core("Node", "a", {"pool": "cpu"}, status=status),
        core("Node", "b", {"pool": "gpu"}, spec={"unschedulable": True}),
        core("Namespace", "team"),
        core("Secret", "login", stringData={"password": PASSWORD}),
        core("ServiceAccount", "default"),
        core("ServiceAccount", "default") | {"metadata": {"name": "default", "namespace": "team"}},
        core("Service", "web", spec={"ports": [{"port": 80}], "selector": {"team": "vision"}}),
        core("EndpointSlice", "web", apiVersion="discovery.k8s.io/v1", addressType="IPv4", endpoints=[endpoint]),
        pod("job", {"team": "vision"}),
        *(
            pod(f"p{n}", LABELS[n % 4], ["default", "team"][n % 5 % 2], nodeName="ab"[n % 3 % 2], hostNetwork=n > 8)
            for n in range(12)
        ),
    )
    # With every right given to its account, whatever is refused below is refused by nginx itself.
    api_server.apply(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "mistake"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "api-cache", "namespace": "kilonode-system"}],
        }
    )
    return api_server


@pytest.fixture
def refresh_seconds():
    return 600


@pytest.fixture
def edits():
    return {}


@pytest.fixture
def get(api, servers, tmp_path, refresh_seconds, edits):
    """Starts nginx with nothing changed but its folders, its addresses, the time between refreshes and `edits`."""
    port = servers.free_port()
    moved = {
        "/var/run/secrets/kubernetes.io/serviceaccount": str(tmp_path),
        "/var/cache/nginx": str(tmp_path),
        "listen 8080": f"listen 127.0.0.1:{port}",
        "127.0.0.1:8081": f"127.0.0.1:{servers.free_port()}",
        "REFRESH_SECONDS = 30": f"REFRESH_SECONDS = {refresh_seconds}",
        "RETRY_SECONDS = 5": f"RETRY_SECONDS = {refresh_seconds}",
        f"{PLAN.api_service}:443": f"127.0.0.1:{api.port}",
        **edits,
    }
    files = next(b["data"] for b in OBJECTS if (b["kind"], b["metadata"]["name"]) == ("ConfigMap", "api-cache"))
    for old in moved:
        assert any(old in text for text in files.values())
    for name, text in files.items():
        (tmp_path / name).write_text(re.sub("|".join(map(re.escape, moved)), lambda found: moved[found[0]], text))
    (tmp_path / "token").write_text(api.token("kilonode-system", "api-cache"))
    shutil.copy(api.certificate, tmp_path / "ca.crt")

    def request(path, method="GET", headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            unpack = gzip.decompress if headers == {"Accept-Encoding": "gzip"} else bytes
            return response.status, unpack(response.read()).decode()

    request.port = port

    command = ["/usr/sbin/nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf"]
    keep_user = ["-g", "user root;"] if os.geteuid() == 0 else []
    servers.start(command + keep_user, lambda: request("/healthz")[0] == 200, stop="terminate")
    return request


def names(answer):
    assert answer[0] == 200, answer
    return [item["metadata"]["name"] for item in json.loads(answer[1])["items"]]


def reads(api):
    """Of the kinds that are served, by anyone."""
    series = r'resource="(?:namespaces|nodes|pods|services|endpointslices)".*verb="(?:GET|LIST)"'
    counts = re.findall(rf"(?m)^apiserver_request_total\{{.*{series}.* (\d+)$", api.call("GET", "/metrics").text)
    return sum(map(int, counts))


def test_different_questions_cost_the_api_server_one_list_of_each_kind(api, get):
    questions = [
        "/api/v1/pods?fieldSelector=spec.nodeName%3Dnode-{}",
        "/api/v1/namespaces/team-{}/pods",
        "/api/v1/nodes/node-{}",
        "/api/v1/nodes?labelSelector=kubernetes.io/hostname=node-{}",
        "/api/v1/nodes?labelSelector=({}",
        "/api/v1/namespaces/team-{}",
        "/api/v1/namespaces/default/services/web-{}",
        SLICES + "/endpointslices?resourceVersion={}&limit=1",
    ]
    before = reads(api)
    with ThreadPoolExecutor(40) as agents:
        answers = list(agents.map(lambda n: get(questions[n % 8].format(n)), range(400)))
    assert [status for status, _ in answers] == [200, 200, 404, 200, 400, 404, 404, 200] * 50
    assert reads(api) - before == len(LISTS)


@pytest.mark.parametrize("edits", [{"function exists(path) {": STALL_AFTER_LOOKING}], ids=["stalled"])
def test_workers_that_make_their_first_lists_at_once_all_answer(get):
    with ThreadPoolExecutor(len(LISTS)) as agents:
        assert [status for status, _ in agents.map(get, LISTS)] == [200] * len(LISTS)


@pytest.mark.parametrize("edits", [{"current ? REFRESH_SECONDS : RETRY_SECONDS": "0"}], ids=["leaking"])
def test_a_request_that_slips_past_the_lock_starts_no_second_list(api, get):
    before = reads(api)
    assert [names(get("/api/v1/nodes")) for _ in range(3)] == [["a", "b"]] * 3
    assert reads(api) - before == 1


def test_callers_that_hang_up_start_no_more_lists(api, get):
    before = reads(api)
    for n in range(100):
        with socket.create_connection(("127.0.0.1", get.port)) as caller:
            caller.sendall(b"GET /api/v1/nodes/node-%d HTTP/1.1\r\nHost: cache\r\n\r\n" % n)
    assert names(get("/api/v1/nodes")) == ["a", "b"]
    assert reads(api) - before == 1


def test_a_refused_list_is_not_tried_again_for_each_caller(get, tmp_path):
    (tmp_path / "token").write_text("expired")
    assert {get(f"/api/v1/nodes/node-{n}")[0] for n in range(50)} == {503}
    assert (tmp_path / "nginx.log").read_text().count("cannot refresh nodes: Error: the API server answered 401") == 1


def test_selectors_choose_what_the_api_server_does(api, get):
    labels = [
        *("team", "!team", " ! team ", "team=vision", "team == speech", "team!=vision", "team=", "team!=", "nobody=x"),
        *("team in (vision, speech,vision)", "team notin (speech)", "team in ()", "team in(vision,)", "pool=gpu"),
        *("a.io/rank>7", "a.io/rank<12", "team>1", "team in vision", "=x", "team=a b", "a.io/rank>x", "team=(x"),
    ]
    fields = {
        "pods": [
            *("spec.nodeName=a", "spec.nodeName==b", "spec.nodeName!=a", "spec.nodeName=", "spec.hostNetwork=false"),
            *("status.phase=Pending", "status.phase!=Pending", "spec.restartPolicy=Always", "status.podIP="),
            *("spec.schedulerName=default-scheduler", "spec.serviceAccountName=default", "status.nominatedNodeName="),
            *("metadata.namespace=team", "metadata.name=p1", r"metadata.name!=a\,b", "spec.containers=x", "nonsense"),
        ],
        "nodes": ["spec.unschedulable=true", "spec.unschedulable=false", "metadata.name=b", "spec.podCIDR=x"],
        "services": ["spec.type=ClusterIP", "spec.clusterIP!=None", "metadata.namespace=default"],
        "namespaces": ["status.phase=Active", "metadata.name!=team"],
    }
    fields["namespaces/team/pods"] = fields["pods"]
    questions = [("pods", [label], []) for label in labels]
    questions += [(path, [], [field]) for path in fields for field in fields[path]]
    seeded = random.Random(1)
    for path in seeded.choices(["pods", "namespaces/team/pods"], k=100):
        questions.append((path, seeded.sample(labels[:16], seeded.randint(0, 2)), seeded.sample(fields[path][:15], 2)))
    for path, by_label, by_field in questions:
        url = f"/api/v1/{path}?" + urlencode({"labelSelector": ",".join(by_label), "fieldSelector": ",".join(by_field)})
        direct, cached = api.call("GET", url), get(url)
        assert cached[0] == direct.status, url
        assert direct.status == 400 or names(cached) == names((200, direct.text)), url


def is_part(part, whole):
    if isinstance(part, dict):
        return all(key in whole and is_part(value, whole[key]) for key, value in part.items())
    if isinstance(part, list):
        return len(part) == len(whole) and all(map(is_part, part, whole))
    return part == whole


@pytest.mark.parametrize(
    ("collection", "name", "kept"),
    [
        ("/api/v1/nodes", "a", "10.4.0.9"),
        ("/api/v1/namespaces", "team", "Active"),
        ("/api/v1/namespaces/default/pods", "job", "vision"),
        ("/api/v1/namespaces/default/services", "web", "172.16."),
        (f"{SLICES}/namespaces/default/endpointslices", "web", "10.4.0.9"),
    ],
)
def test_each_kind_keeps_its_shape_and_loses_its_secrets(api, get, collection, name, kept):
    for path, suffix in ((collection, "List"), (f"{collection}/{name}", "")):
        (status, text), direct = get(path), api.call("GET", path)
        assert (status, kept in text, PASSWORD in text, PASSWORD in direct.text) == (200, True, False, True)
        served, whole = json.loads(text), direct.json
        if collection.endswith("pods"):
            form = {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1"}
            whole |= form | {"kind": form["kind"] + suffix, "items": [form | each for each in whole.get("items", [])]}
        if suffix:
            assert served["metadata"].pop("resourceVersion").isdecimal()
        assert served["kind"] == whole["kind"] and is_part(served, whole)


def test_a_missing_object_is_a_status_as_from_the_api(api, get):
    status, text = get("/api/v1/namespaces/team/pods/job")
    assert status == 404 and is_part(json.loads(text), api.call("GET", "/api/v1/namespaces/team/pods/job").json)


def test_a_list_of_many_slices_is_served_whole_with_or_without_compression(api, get):
    wanted = [f"large-{n:02}" for n in range(12)]
    for name in wanted:
        large = core("Namespace", name, {"large": "yes"} | {f"label-{n}": "x" * 60 for n in range(200)})
        large["metadata"]["annotations"] = {"padding": "<" * 50_000}  # JSON takes six bytes for each.
        api.apply(large)
    for headers in (None, {"Accept-Encoding": "gzip"}):
        assert names(get("/api/v1/namespaces?labelSelector=large", headers=headers)) == wanted


def test_an_object_with_deep_managed_fields_is_served_like_any_other(api, get):
    deep = {}
    for _ in range(50):
        deep = {"f:deep": deep}
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": deep}
    made = api.call("POST", "/api/v1/namespaces", {"metadata": {"name": "deep", "managedFields": [entry]}})
    assert made.text.count("f:deep") == 50
    assert "deep" in names(get("/api/v1/namespaces"))


@pytest.mark.parametrize("path", ["/current", "/refresh?resource=secrets", "/index", "/download/x/api/v1/secrets"])
def test_the_caches_own_paths_are_not_served(get, path):
    assert get(path)[0] in (403, 404)


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/secrets",
        "/api/v1/namespaces/default/secrets",
        "/api/v1/namespaces/default/secrets/login",
        "/api/v1/nodes/../secrets",
        "/api/v1/nodes/%2e%2e/secrets",
        "/api/v1/namespaces/default%2Fsecrets",
        "/api/v1/nodes%0A",
        "/api/v1/configmaps",
        "/api/v1/namespaces/default/pods/job/log",
        "/api/v1/watch/nodes",
        "/api/v1/nodes?watch=true",
    ],
)
def test_secrets_watches_and_all_other_paths_are_refused(get, path):
    status, text = get(path)
    assert (status, text.startswith("The API cache serves")) == (403, True)


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_writes_are_refused(get, method):
    assert get("/api/v1/nodes/a", method) == (405, "The API cache is read-only.\n")


def test_a_callers_headers_are_not_passed_on(get):
    assert names(get("/api/v1/nodes", headers={"Impersonate-User": "nobody", "Authorization": "Bearer x"})) == [
        "a",
        "b",
    ]


@pytest.mark.parametrize("refresh_seconds", [1])
def test_changes_arrive_and_a_rotated_token_is_used_with_no_restart(api, get, servers, tmp_path):
    for label in ("one", "two", "three"):
        api.apply(core("Namespace", "changing", {"state": label}))
        servers.until(lambda wanted=label: names(get(f"/api/v1/namespaces?labelSelector=state={wanted}")))
    assert len(list((tmp_path / "snapshots").iterdir())) == 2
    (tmp_path / "token").write_text("expired")
    servers.until(lambda: get("/api/v1/namespaces/changing")[0] == 503)
    (tmp_path / "token").write_text(api.token("kilonode-system", "api-cache"))
    servers.until(lambda: get("/api/v1/namespaces/changing")[0] == 200)


@pytest.mark.parametrize("refresh_seconds", [1])
def test_the_last_list_is_served_while_no_new_one_can_be_had(get, servers, tmp_path):
    assert names(get("/api/v1/nodes")) == ["a", "b"]
    (tmp_path / "token").write_text("not\na header")
    log = tmp_path / "nginx.log"
    servers.until(lambda: names(get("/api/v1/nodes")) and "cannot refresh nodes" in log.read_text())
    assert names(get("/api/v1/nodes?labelSelector=pool=gpu")) == ["b"]
