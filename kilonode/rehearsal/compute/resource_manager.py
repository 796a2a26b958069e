"""A stand-in for the calls that the autoscaler, the cloud controller and repair make to Resource Manager."""

import json
import re
import secrets
import ssl
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from kilonode.core.model.machines import Machine
from kilonode.offline.providers import tls
from kilonode.rehearsal.azure import blobs, records, services
from kilonode.rehearsal.compute.scale_sets import Refused, ScaleSets
from kilonode.rehearsal.compute.vms import Vms
from kilonode.rehearsal.fleet import Fleet, Instance

_URL = services.ENDPOINTS["MANAGEMENT_URL"]
_GROUP = re.compile(r"(/subscriptions/[^/]+/resourcegroups/[^/]+)/providers/microsoft\.compute/(.*)")
_PAGE = 100
_WRITES, _SECONDS_PER_WRITE = 12, 15

Answer = tuple[int, Any, dict[str, str]]


class ResourceManager:
    def __init__(self, fleet: Fleet, sets: ScaleSets, vms: Vms) -> None:
        """It answers on threads of this process, which alone can boot a machine."""
        self._fleet, self._sets, self._vms = fleet, sets, vms
        self._operations: list[Future[None]] = []
        self._buckets: dict[str, float] = {}
        self._signature = secrets.token_hex()
        self.throttled_until = 0.0
        """By the monotonic clock."""
        self.calls: Counter[tuple[str, str, int]] = Counter()
        """By method, path with its numbers taken out, and status."""
        with fleet.sandbox.network():
            server = _Server((services.MANAGEMENT, 443), _Handler)
        server.manager = self
        context = _tls(fleet.sandbox.folder)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        Thread(target=server.serve_forever, daemon=True).start()
        fleet.sandbox.on_exit(server.server_close, server.shutdown)

    def answer(self, method: str, url: str, authorization: str, body: Any) -> Answer:
        path, query = urlsplit(url).path.lower().rstrip("/"), dict(parse_qsl(urlsplit(url).query))
        try:
            answer = self._route(method, path, query, authorization, body)
        except Refused as error:
            wait = {"Retry-After": f"{_SECONDS_PER_WRITE}"} if error.status == 429 else {}
            answer = error.status, {"error": {"code": error.code, "message": str(error)}}, wait
        self.calls[method, re.sub(r"/\d+\b", "/N", path.rpartition("microsoft.compute")[2]), answer[0]] += 1
        return answer

    def _route(self, method: str, path: str, query: dict[str, str], authorization: str, body: Any) -> Answer:
        if path == "/metadata/endpoints":
            audiences = {"audiences": ["https://management.azure.com/"]}
            return 200, [{"name": "AzurePublicCloud", "resourceManager": _URL, "authentication": audiences}], {}
        if path.startswith("/consoles/") and query.get("sig") == self._signature:
            # A page blob.
            return 200, self._fleet.machines[path.rpartition("/")[2]].console.read_bytes() + bytes(512), {}
        if "api-version" not in query:
            raise Refused(400, "MissingApiVersionParameter", "The api-version query parameter is required")
        if time.monotonic() < self.throttled_until:
            raise Refused(429, "TooManyRequests", "The server rejected the request because too many were received")
        if path.startswith("/operations/"):
            return self._operation(self._operations[int(path.rpartition("/")[2])])
        if path.endswith("/providers/microsoft.compute/skus"):
            by_size = {spec.size: spec for spec in self._fleet.state.machines.values()}
            return 200, {"value": [_sku(spec) for spec in by_size.values()]}, {}
        if re.fullmatch(r"/subscriptions/[^/]+/providers/microsoft\.compute", path):
            zones = [{"location": "West US 3", "zones": ["1", "2", "3"]}]
            return 200, {"resourceTypes": [{"resourceType": "virtualMachines", "zoneMappings": zones}]}, {}
        if not (found := _GROUP.fullmatch(path)):
            raise Refused(404, "InvalidResourceType", f"The stand-in does not know {path}")
        if not services.may_use(self._fleet.azure, authorization, "management", found[1]):
            raise Refused(403, "AuthorizationFailed", f"The client has no authorization over {found[1]}")
        sets = {
            name: spec
            for name, spec in list(self._sets.created.items())
            if spec.resource.outputs["id"].lower().startswith(f"{found[1]}/")
        }
        match method, found[2].split("/"):
            case "GET", ["virtualmachines"]:
                return 200, {"value": []}, {}
            case "GET", ["virtualmachinescalesets"]:
                return 200, {"value": [self._set(spec) for spec in sets.values()]}, {}
            case _, ["virtualmachinescalesets", name, *rest] if name in sets:
                return self._of_set(sets[name], [method, *rest], query, body)
        raise Refused(404, "ResourceNotFound", f"{path} was not found")

    def _of_set(self, spec: Machine, call: list[str], query: dict[str, str], body: Any) -> Answer:
        members, expanded = self._fleet.instances[spec.name], query.get("$expand", "").lower() == "instanceview"
        if call in (["PUT"], ["PATCH"], ["POST", "delete"], ["POST", "manualupgrade"]):
            self._charge(spec.name)
        match call:
            case ["POST", "virtualmachines", index, "restart" | "reimage" as verb] if int(index) in members:
                self._charge(f"{spec.name}_{index}")
                return 202, None, self._started(self._vms.operate(verb, spec, [members[int(index)]]))
            case ["POST", "restart" | "reimage" | "manualupgrade" as verb]:
                # With no list, the first two take every VM of the set.
                listed = (body or {}).get("instanceIds")
                if not listed and verb == "manualupgrade":
                    raise Refused(400, "InvalidParameter", "Required parameter 'instanceIds' is missing")
                instances = self._sets.find(spec, [int(each) for each in listed or members])
                return 202, None, self._started(self._vms.operate(verb, spec, instances))
            case ["POST", "virtualmachines", index, "retrievebootdiagnosticsdata"] if int(index) in members:
                name = members[int(index)].name
                link = {"serialConsoleLogBlobUri": f"{_URL}/consoles/{name}?sig={self._signature}"}
                return 200, link if name in self._fleet.machines else {}, {}
            case ["DELETE", "virtualmachines", index] if int(index) in members:
                return 202, None, self._started(self._sets.delete(spec, [int(index)]))
            case ["GET"]:
                return 200, self._set(spec), {}
            case ["PUT" | "PATCH"]:
                headers = self._started(self._sets.resize(spec, body["sku"]["capacity"]))
                return 200, self._set(spec, "Updating"), headers
            case ["POST", "delete"]:
                return 202, None, self._started(self._sets.delete(spec, [int(each) for each in body["instanceIds"]]))
            case ["GET", "virtualmachines"]:
                return self._page(spec, "virtualMachines", query, lambda each: _instance(spec, each, expanded))
            case ["GET", "networkinterfaces"]:
                if query["api-version"] > "2018-10-01":
                    raise Refused(400, "NoRegisteredProviderFound", "No provider has that version for this type")
                return self._page(spec, "networkInterfaces", query, lambda each: self._interface(spec, each))
            case ["GET", "virtualmachines", index] if instance := members.get(int(index)):
                return 200, _instance(spec, instance, expanded), {}
        raise Refused(404, "NotFound", "The entity was not found in this Azure location")

    def _page(self, spec: Machine, kind: str, query: dict[str, str], shown: Callable[[Instance], Any]) -> Answer:
        members = sorted(self._fleet.instances[spec.name].items())
        rest = [each for index, each in members if index >= int(query.get("$skiptoken", 0))]
        page: dict[str, Any] = {"value": [shown(each) for each in rest[:_PAGE]]}
        if rest[_PAGE:]:
            following = urlencode(query | {"$skiptoken": str(rest[_PAGE].index)})
            page["nextLink"] = f"{_URL}{spec.resource.outputs['id']}/{kind}?{following}"
        return 200, page, {}

    def _interface(self, spec: Machine, instance: Instance) -> dict[str, Any]:
        """Nothing promises that the primary address comes first."""
        machine, vm = self._fleet.machines.get(instance.name), records.instance_id(spec, instance.index)
        own = map(str, machine.addresses) if machine else [instance.address]
        addresses = [{"privateIPAddress": address} if address else {} for address in own]
        configurations = [{"properties": each | {"primary": not index}} for index, each in enumerate(addresses)]
        properties = {"primary": True, "virtualMachine": {"id": vm}, "ipConfigurations": configurations[::-1]}
        return {"id": f"{vm}/networkInterfaces/primary", "name": "primary", "properties": properties}

    def _charge(self, name: str) -> None:
        """Each set and each VM has a bucket of writes. This is when it will be full again."""
        now = time.monotonic()
        full = max(self._buckets.get(name, now), now) + _SECONDS_PER_WRITE
        if full - now > _WRITES * _SECONDS_PER_WRITE:
            raise Refused(429, "TooManyRequests", f"{name} has had too many writes")
        self._buckets[name] = full

    def _set(self, spec: Machine, state: str = "Succeeded") -> dict[str, Any]:
        inputs = spec.resource.inputs
        profile = {"osProfile": {"computerNamePrefix": spec.profile("osProfile", "computerNamePrefix")}}
        return {
            "id": spec.resource.outputs["id"],
            "name": spec.name,
            **{key: inputs[key] for key in ("location", "tags", "zones") if key in inputs},
            "sku": inputs["sku"] | {"capacity": len(self._sets.kept(spec))},
            "properties": {
                "provisioningState": state,
                "orchestrationMode": inputs["orchestrationMode"],
                "virtualMachineProfile": profile | ({"priority": "Spot"} if spec.is_spot else {}),
            },
        }

    def _started(self, operation: Future[None]) -> dict[str, str]:
        self._operations.append(operation)
        address = f"{_URL}/operations/{self._operations.index(operation)}?api-version=2024-11-01"
        return {"Azure-AsyncOperation": address, "Retry-After": "2"}

    def _operation(self, operation: Future[None]) -> Answer:
        if not operation.done():
            return 200, {"status": "InProgress"}, {"Retry-After": "2"}
        if not (error := operation.exception()):
            return 200, {"status": "Succeeded"}, {}
        code = error.code if isinstance(error, Refused) else "InternalExecutionError"
        return 200, {"status": "Failed", "error": {"code": code, "message": str(error)}}, {}


def _sku(spec: Machine) -> dict[str, Any]:
    size, location = spec.size, spec.resource.inputs["location"]
    shape = {"vCPUs": size.vcpus, "MemoryGB": size.memory_gib} | ({"GPUs": size.gpus} if size.gpus else {})
    return {
        "resourceType": "virtualMachines",
        "name": size.name,
        "locations": [location],
        "locationInfo": [{"location": location}],
        "capabilities": [{"name": name, "value": str(value)} for name, value in shape.items()],
    }


def _instance(spec: Machine, instance: Instance, expanded: bool) -> dict[str, Any]:
    statuses = [f"ProvisioningState/{instance.state.lower()}"]
    if instance.state != "Failed":
        statuses.append("PowerState/running")
    view = {"instanceView": {"statuses": [{"code": code} for code in statuses]}} if expanded else {}
    # Azure does not keep to one letter case for a resource group.
    parts = records.instance_id(spec, instance.index).split("/")
    return {
        "id": "/".join([*parts[:4], parts[4].upper(), *parts[5:]]),
        "name": f"{spec.name}_{instance.index}",
        "instanceId": str(instance.index),
        "location": spec.resource.inputs["location"],
        "sku": {"name": spec.size.name},
        "properties": {
            "provisioningState": instance.state,
            "latestModelApplied": instance.spec.profile() == spec.profile(),
            "osProfile": {"computerName": instance.name.upper()},
            "networkProfile": {"networkInterfaces": [{"id": f"{'/'.join(parts)}/networkInterfaces/primary"}]},
            **view,
        },
    }


class _Server(ThreadingHTTPServer):
    manager: ResourceManager

    def handle_error(self, *_: object) -> None:
        """Machines are killed in the middle of their calls."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: _Server

    def do_GET(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        authorization = self.headers.get("Authorization", "")
        status, content, headers = self.server.manager.answer(self.command, self.path, authorization, body)
        data = content or b"" if isinstance(content, bytes | None) else json.dumps(content).encode()
        self.send_response_only(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_PUT = do_PATCH = do_POST = do_DELETE = do_GET


def _tls(folder: Path) -> ssl.SSLContext:
    """Machines find the certificate in the mirror's folder. Azure's SDK sends no token over plain HTTP."""
    key = tls.private_key({"algorithm": "ECDSA", "ecdsaCurve": "P256"})["privateKeyPem"]
    asked = {"privateKeyPem": key, "subject": {"commonName": "rehearsal"}, "ipAddresses": [services.MANAGEMENT]}
    certificate = tls.self_signed(asked | {"allowedUses": [], "validityPeriodHours": 30 * 24})["certPem"]
    blobs.write(public := folder / "mirror/management.crt", certificate.encode())
    blobs.write(private := folder / "management.key", key.encode())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, private)
    return context
