"""The approver against a real kube-apiserver, with no more rights than the stack gives it."""

import base64
import socket
import time
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kilonode.agents import approver
from kilonode.agents.approver import REQUESTS
from kilonode.agents.client import CallFailed
from kilonode.agents.events import Events
from kilonode.components.addons.objects import render
from tests.support.cluster import joining
from tests.support.system.client import Client
from tests.support.system.servers import started_api_server

OWN, OTHER, UNLISTED, ABSENT = "cpu-0-00000z", "cpu-0-000001", "cpu-0-000002", "cpu-0-000003"
ADDRESS = "10.5.0.4"
NODES = (OWN, OTHER, UNLISTED, "kubernetes", "api-000000", "etcd-main-0")
USERS = {name: (f"system:node:{name}", "system:nodes") for name in (*NODES, ABSENT)}
USERS |= {"repair": ("kilonode-repair", "none"), "person": ("oidc:1", "system:masters")}
USERS |= {"token": ("system:bootstrap:abcdef", "system:bootstrappers")}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with started_api_server(tmp_path_factory.mktemp("api-server"), users=USERS) as api:
        api.apply(*render("repair.yaml"), *render("join.yaml"))
        for name in NODES:
            api.call("POST", "/api/v1/nodes", {"metadata": {"name": name}})
        yield api


class Leader:
    """With a stand-in for Azure's list of addresses, and a clock that the test moves."""

    def __init__(self, api):
        self.now, self.lists, self.azure_is_down = time.time(), 0, False
        self.client = Client(api, "repair")
        self.events = Events(self.client)
        self.approver = approver.Approver(self.client, self, self.events)

    def addresses(self, name):
        self.lists += 1
        if self.azure_is_down:
            raise CallFailed("TooManyRequests", 429)
        return {35: ADDRESS, 1: "10.5.0.5", 4: "127.0.0.1", 5: "127.0.0.2"} if name == "cpu-0" else {}

    def pending(self):
        return list(filter(None, map(approver.pending, self.client.call("GET", REQUESTS)["items"])))

    def after(self, seconds, requests=None):
        self.now += seconds
        nodes = {node["metadata"]["name"] for node in self.client.call("GET", "/api/v1/nodes")["items"]}
        self.approver.run(requests or self.pending(), nodes)


@pytest.fixture
def leader(api, monkeypatch):
    api.call("DELETE", REQUESTS)
    leader = Leader(api)
    monkeypatch.setattr(approver, "time", SimpleNamespace(time=lambda: leader.now))
    return leader


def ask(api, user=OWN, *, hosts=None, addresses=(ADDRESS,), subject=None, more=(), extension=None, name="a", **spec):
    names = [*map(x509.DNSName, [user] if hosts is None else hosts), *more]
    names += [x509.IPAddress(ip_address(address)) for address in addresses]
    subject = x509.Name.from_rfc4514_string(subject or f"CN=system:node:{user},O=system:nodes")
    builder = x509.CertificateSigningRequestBuilder(subject).add_extension(x509.SubjectAlternativeName(names), False)
    builder = builder.add_extension(extension, True) if extension else builder
    pem = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256()).public_bytes(
        serialization.Encoding.PEM
    )
    spec = {
        "signerName": "kubernetes.io/kubelet-serving",
        "usages": ["digital signature", "server auth"],
        "request": base64.b64encode(pem * spec.pop("blocks", 1)).decode(),
    } | spec
    answer = api.call("POST", REQUESTS, {"metadata": {"name": name}, "spec": spec}, token=user)
    assert answer.status == 201, answer.text


def outcome(api, name="a"):
    conditions = api.call("GET", f"{REQUESTS}/{name}").json["status"].get("conditions", [])
    return " ".join(condition["type"] for condition in conditions)


def test_many_kubelets_are_approved_by_one_list_from_azure(api, leader):
    for index in range(20):
        ask(api, name=f"a{index}")
    ask(api, OTHER, addresses=["10.5.0.5"])
    leader.after(0)
    assert {outcome(api), *(outcome(api, f"a{index}") for index in range(20))} == {"Approved"}
    assert (leader.lists, leader.events.errors, leader.pending()) == (1, 0, [])


@pytest.mark.parametrize(
    "request_",
    [
        *({"addresses": [other]} for other in ("10.4.0.126", "172.16.0.1", "127.0.0.1", "10.5.0.5", "10.5.0.6")),
        {"addresses": [ADDRESS, "10.4.0.126"]},
        {"addresses": [ADDRESS, "::ffff:10.4.0.126"]},
        {"addresses": []},
        *({"hosts": [OWN, other]} for other in ("kubernetes.default.svc", "localhost", "*.svc", OTHER)),
        {"hosts": [OTHER]},
        {"subject": f"CN=system:node:{OTHER},O=system:nodes"},
        {"subject": f"CN=system:node:{OWN},O=system:nodes,O=system:masters"},
        {"more": [x509.UniformResourceIdentifier("spiffe://cluster/api")]},
        {"extension": x509.BasicConstraints(True, None)},
        {"usages": ["digital signature", "server auth", "client auth"]},
        {"blocks": 2},
        *({"user": name} for name in ("kubernetes", "api-000000", "etcd-main-0")),
    ],
    ids=str,
)
def test_a_request_for_more_than_its_own_vm_is_denied_whatever_its_node_says(api, leader, request_):
    claimed = [{"type": "InternalIP", "address": address} for address in request_.get("addresses", [ADDRESS])]
    api.call("PUT", f"/api/v1/nodes/{OWN}/status", {"metadata": {"name": OWN}, "status": {"addresses": claimed}})
    ask(api, **request_)
    leader.after(0)
    assert (outcome(api), leader.events.counts["DeniedCertificate"], leader.events.errors) == ("Denied", 1, 0)


@pytest.mark.parametrize("user", [UNLISTED, ABSENT])
def test_a_vm_or_node_that_is_not_listed_is_waited_for_and_then_denied(api, leader, user):
    ask(api, user)
    leader.after(500)
    assert outcome(api) == ""
    leader.after(200)
    assert outcome(api) == "Denied"


def test_nothing_is_decided_while_azure_fails_and_it_is_not_asked_each_second(api, leader):
    ask(api)
    leader.azure_is_down = True
    for seconds in (700, 1, 1):
        leader.after(seconds)
    assert (outcome(api), leader.lists) == ("", 1)
    leader.azure_is_down = False
    leader.after(5)
    assert outcome(api) == "Approved"


def test_an_approval_does_not_reach_another_request_of_the_same_name(api, leader):
    ask(api)
    seen = leader.pending()
    api.call("DELETE", f"{REQUESTS}/a")
    ask(api, hosts=["kubernetes"])
    leader.after(0, seen)
    assert outcome(api) == ""


def test_requests_of_people_and_for_other_signers_are_left_alone(api, leader):
    ask(api, "person", subject=f"CN=system:node:{OWN},O=system:nodes", hosts=[OWN])
    ask(api, name="b", signerName="kubernetes.io/kube-apiserver-client-kubelet")
    leader.after(700)
    assert (outcome(api), outcome(api, "b"), leader.events.errors) == ("", "", 0)


def test_the_token_gets_a_certificate_only_for_the_request_that_the_vm_of_that_name_vouches_for(
    api, leader, monkeypatch
):
    listener = socket.create_server(("127.0.0.1", 0))
    monkeypatch.setattr(approver.names, "PROOF_PORT", listener.getsockname()[1])
    own = joining.request_for("cpu-0-000004")
    requests = {
        "own": own,
        "forged": joining.request_for("cpu-0-000004"),
        "twice": own * 2,
        "admin": joining.request_for("cpu-0-000004", "CN=system:node:{},O=system:nodes,O=system:masters"),
        "silent": joining.request_for("cpu-0-000005"),
        "unlisted": joining.request_for(UNLISTED),
    }
    for name, pem in requests.items():
        assert api.call("POST", REQUESTS, joining.body(name, pem), token="token").status == 201
    with joining.answering(listener, {"127.0.0.1": own}):
        leader.after(0)
    assert [outcome(api, name) for name in requests] == ["Approved", "Denied", "Denied", "Denied", "", ""]
    leader.after(700)
    assert ([outcome(api, name) for name in ("silent", "unlisted")], leader.events.errors) == (["Denied"] * 2, 0)
