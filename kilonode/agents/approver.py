"""Decides on kubelets' certificates. Each goes only to the VM that Azure lists under the node's name.

A serving certificate may name just that node and that VM's address. The same CA signs for the API servers, and a
kubelet writes its own Node, so a Node's addresses prove nothing.

A first client certificate is asked for with the join token, which every worker has. So the approver calls that VM's
address, and the VM must answer with the digest of the request. The controller manager approves renewals.
"""

import base64
import hashlib
import re
import socket
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from cryptography import x509

from kilonode.core import names

from .client import Api, Json
from .events import Events
from .scale_sets import ScaleSets
from .service import epoch

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
_NODE = "system:node:"
# Azure names a VM by its set's prefix, and its instance id in base 36.
_WORKER = re.compile(r"([a-z][-a-z0-9]*-[0-9]+)-([0-9a-z]{6})")
# Go and OpenSSL might each take another of several blocks.
_ONE_BLOCK = re.compile(rb"-----BEGIN CERTIFICATE REQUEST-----\n[\w+/=\n]+-----END CERTIFICATE REQUEST-----\n")
_EXTENSION_REQUEST = x509.ObjectIdentifier("1.2.840.113549.1.9.14")
_USAGES = {"digital signature", "key encipherment", "server auth"}
# One list answers for all of a set's new nodes. The autoscaler shares the budget of reads.
_LIST_SECONDS = 5
# For Azure to list a new VM. A kubelet that is denied asks again.
_PATIENCE_SECONDS = 600
# A VM that is down takes one thread for this long.
_CALL_SECONDS, _THREADS = 3, 16


class Request(NamedTuple):
    name: str
    version: str
    created: float
    node: str
    usages: list[str]
    pem: bytes
    is_join: bool


def pending(body: Json) -> Request | None:
    """A request that no worker made is for an administrator to judge."""
    metadata, spec = body["metadata"], body["spec"]
    if body.get("status", {}).get("conditions"):
        return None
    signer, groups, pem = spec["signerName"], spec.get("groups", ()), base64.b64decode(spec["request"])
    is_join = signer == "kubernetes.io/kube-apiserver-client-kubelet" and "system:bootstrappers" in groups
    is_serving = signer == "kubernetes.io/kubelet-serving" and "system:nodes" in groups
    if not is_join and not (is_serving and spec["username"].startswith(_NODE)):
        return None
    node = _claimed_node(pem) if is_join else spec["username"].removeprefix(_NODE)
    created = epoch(metadata["creationTimestamp"])
    return Request(metadata["name"], metadata["resourceVersion"], created, node, spec["usages"], pem, is_join)


class Approver:
    def __init__(self, api: Api, scale_sets: ScaleSets, events: Events) -> None:
        self._api, self._scale_sets, self._events = api, scale_sets, events
        self._listed: dict[str, float] = {}

    def run(self, requests: Iterable[Request], joined: Collection[str]) -> None:
        """`joined` has the name of each Node."""
        now = time.time()
        self._listed = {name: when for name, when in self._listed.items() if now - when < _LIST_SECONDS}
        by_set: dict[str, list[tuple[Request, int]]] = defaultdict(list)
        for request in requests:
            if not (worker := _WORKER.fullmatch(request.node)):
                self._decide(request, "no worker has such a name")
            elif request.is_join or request.node in joined:
                by_set[worker[1]].append((request, int(worker[2], 36)))
            else:
                self._give_up(request, "it has no Node")
        located: list[tuple[Request, str | None]] = []
        for name in by_set.keys() - self._listed.keys():
            self._listed[name] = time.time()
            with self._events.attempt():
                addresses = self._scale_sets.addresses(name)
                located += [(request, addresses.get(instance)) for request, instance in by_set[name]]
        with ThreadPoolExecutor(_THREADS) as threads:
            list(threads.map(lambda pair: self._judge(*pair), located))

    def _judge(self, request: Request, address: str | None) -> None:
        if not address:
            self._give_up(request, "Azure lists no such VM")
        elif not request.is_join:
            self._decide(request, _fault(request, address))
        elif (digest := _digest_at(address)) is None:
            self._give_up(request, f"its VM does not answer at {address}:{names.PROOF_PORT}")
        elif digest != hashlib.sha256(request.pem).hexdigest().encode():
            self._decide(request, "the VM of that name has not made this request")
        else:
            self._decide(request, None)

    def _give_up(self, request: Request, why: str) -> None:
        if time.time() - request.created > _PATIENCE_SECONDS:
            self._decide(request, why)

    def _decide(self, request: Request, fault: str | None) -> None:
        condition = {"type": "Denied" if fault else "Approved", "status": "True", "reason": "KilonodeChecked"}
        condition["message"] = fault or "It is for the VM that Azure lists under that name"
        # With the version, so that it cannot reach another request that has taken this name.
        body = {"metadata": {"resourceVersion": request.version}, "status": {"conditions": [condition]}}
        with self._events.attempt():
            self._api.call("PATCH", f"{REQUESTS}/{request.name}/approval", body)
            if fault:
                self._events.record(request.node, "DeniedCertificate", f"{request.name}: {fault}")


def _claimed_node(pem: bytes) -> str:
    with suppress(ValueError, x509.InvalidVersion):
        subject = ",".join(sorted(part.rfc4514_string() for part in x509.load_pem_x509_csr(pem).subject))
        if _ONE_BLOCK.fullmatch(pem) and (found := re.fullmatch(f"CN={_NODE}([-a-z0-9]+),O=system:nodes", subject)):
            return found[1]
    return "unknown"


def _digest_at(address: str) -> bytes | None:
    """Of the request that the VM is waiting on. It is empty if there is none, and None if the VM does not answer."""
    try:
        with socket.create_connection((address, names.PROOF_PORT), _CALL_SECONDS) as connection:
            return connection.recv(64, socket.MSG_WAITALL)
    except OSError:
        return None


def _fault(request: Request, address: str) -> str | None:
    wanted = [f"CN={_NODE}{request.node}", f"DNS={request.node}", f"IP={address}", "O=system:nodes"]
    try:
        found = _names(request.pem)
    except (ValueError, x509.DuplicateExtension, x509.InvalidVersion, x509.UnsupportedGeneralNameType):
        return "it holds more or less than a kubelet's request does"
    if found != wanted:
        return f"found {found!a:.500}, wanted {wanted}"
    return None if set(request.usages) <= _USAGES else "it is for more than serving"


def _names(pem: bytes) -> list[str]:
    """All that a certificate for the request would name, sorted. The API server has checked its signature."""
    request = x509.load_pem_x509_csr(pem)
    (extension,) = request.extensions
    if not _ONE_BLOCK.fullmatch(pem) or [each.oid for each in request.attributes] != [_EXTENSION_REQUEST]:
        raise ValueError("more than one request for extensions")
    if not isinstance(extension.value, x509.SubjectAlternativeName):
        raise ValueError("an extension other than names")
    kinds: dict[type, str] = {x509.DNSName: "DNS", x509.IPAddress: "IP"}
    alternatives = [f"{kinds.get(type(name), 'other')}={name.value}" for name in extension.value]
    return sorted([*(part.rfc4514_string() for part in request.subject), *alternatives])
