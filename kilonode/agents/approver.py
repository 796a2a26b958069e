"""Approves a kubelet's serving certificate if it names just that node, and the address that Azure gave its VM.

The same CA signs for the API servers, and a kubelet writes its own Node, so a Node's addresses prove nothing.
"""

import base64
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from cryptography import x509

from .client import Api, Json
from .events import Events
from .scale_sets import ScaleSets
from .service import epoch

_REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
SERVING = f"{_REQUESTS}?fieldSelector=spec.signerName=kubernetes.io/kubelet-serving"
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


class Request(NamedTuple):
    name: str
    version: str
    created: float
    node: str
    usages: list[str]
    encoded: str


def pending(body: Json) -> Request | None:
    """A request that no kubelet made is for an administrator to judge."""
    metadata, spec = body["metadata"], body["spec"]
    user = spec.get("username", "")
    if body.get("status", {}).get("conditions") or not user.startswith(_NODE):
        return None
    if "system:nodes" not in spec.get("groups", ()):
        return None
    created, node = epoch(metadata["creationTimestamp"]), user.removeprefix(_NODE)
    return Request(metadata["name"], metadata["resourceVersion"], created, node, spec["usages"], spec["request"])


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
            elif request.node in joined:
                by_set[worker[1]].append((request, int(worker[2], 36)))
            elif now - request.created > _PATIENCE_SECONDS:
                self._decide(request, "it has no Node")
        for name in by_set.keys() - self._listed.keys():
            self._listed[name] = time.time()
            with self._events.attempt():
                addresses = self._scale_sets.addresses(name)
                for request, instance in by_set[name]:
                    if instance in addresses:
                        self._decide(request, _fault(request, addresses[instance]))
                    elif now - request.created > _PATIENCE_SECONDS:
                        self._decide(request, "Azure lists no such VM")

    def _decide(self, request: Request, fault: str | None) -> None:
        condition = {"type": "Denied" if fault else "Approved", "status": "True", "reason": "KilonodeChecked"}
        condition["message"] = fault or "It names only its own node, and the address of that VM"
        # With the version, so that it cannot reach another request that has taken this name.
        body = {"metadata": {"resourceVersion": request.version}, "status": {"conditions": [condition]}}
        with self._events.attempt():
            self._api.call("PATCH", f"{_REQUESTS}/{request.name}/approval", body)
            if fault:
                self._events.record(request.node, "DeniedCertificate", f"{request.name}: {fault}")


def _fault(request: Request, address: str) -> str | None:
    wanted = [f"CN={_NODE}{request.node}", f"DNS={request.node}", f"IP={address}", "O=system:nodes"]
    try:
        found = _names(base64.b64decode(request.encoded))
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
