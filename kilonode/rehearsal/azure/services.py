"""Stand-ins for instance metadata, Key Vault and blob storage. They grant what the stack's role assignments do.

They run as a process in the sandbox, and read all that they serve from a folder:
  machines/ADDRESS.json   {"instance": the metadata document, "identities": {client id or id: principal id}}
  events.json             Scheduled Events, all of which every VM gets
  grants.json             {principal id: [[role id, scope]]}
  secrets.json            {"VAULT/NAME": {"id": ..., "value": ...}}
  roles.json              {id of a custom role: [action]}
  containers.json         {"ACCOUNT/NAME": {"id": ..., "public": ..., "versioned": ...}}
  blobs/ACCOUNT/NAME/...
  versions/ACCOUNT/NAME/.../VERSION
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from kilonode.rehearsal.azure import blobs

# From a range that is reserved for documentation, and only ever on the sandbox's own loopback device.
METADATA, STORAGE, RESOLVER, MANAGEMENT = "192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4"
ENDPOINTS = {
    "METADATA_URL": f"http://{METADATA}",
    "MANAGEMENT_URL": f"https://{MANAGEMENT}",
    "VAULT_URL": f"http://{STORAGE}/vault/{{name}}",
    "BLOB_URL": f"http://{STORAGE}/blob/{{name}}",
}
_AUDIENCE_AND_ROLE = {
    "vault": ("https://vault.azure.net", "4633458b-17de-408a-b874-0445c86b69e6"),
    # As a registry with repository permissions, which ignores AcrPull.
    "registry": ("https://containerregistry.azure.net", "b93aa761-3e63-49ed-ac28-beffa264f7ac"),
    "management": ("https://management.azure.com", "9980e02c-c2be-4d73-94e8-173b1dc7cf3c"),
}

Answer = tuple[int, Any]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    folder: Path

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        match url.path.split("/")[1:]:
            case ["metadata", *rest] if self.connection.getsockname()[0] == METADATA:
                status, content = self._metadata("/".join(rest))
            case ["vault", vault, "secrets", name]:
                status, content = self._secret(f"{vault}/{name}")
            case ["blob", account, container, *name] if ".." not in name:
                status, content = self._blob(f"{account}/{container}", "/".join(name))
            case _:
                status, content = 404, "no such service"
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_PUT = do_DELETE = do_GET

    def log_message(self, *_: object) -> None:
        """Every worker asks for events all the time."""

    def _metadata(self, path: str) -> Answer:
        machine = _read(self.folder, f"machines/{self.client_address[0]}")
        # Azure's SDK sends the second header to an IDENTITY_ENDPOINT.
        if not machine or "true" not in (self.headers.get("Metadata"), self.headers.get("X-IDENTITY-HEADER")):
            return 400, "metadata answers a VM's primary address, and wants the header Metadata: true"
        if path == "instance":
            return 200, machine["instance"]
        if path == "scheduledevents":
            return 200, _read(self.folder, "events") or {"DocumentIncarnation": 0, "Events": []}
        identity = self.query.get("client_id") or self.query.get("msi_res_id")
        if path == "identity/oauth2/token" and (principal := machine["identities"].get(identity)):
            # Resource Manager has two names.
            audience = self.query.get("resource", "").rstrip("/").replace("core.windows.net", "azure.com")
            return 200, {"access_token": f"{principal}@{audience}", "expires_on": str(int(time.time()) + 86400)}
        return 400, "no such identity or document on this VM"

    def _secret(self, name: str) -> Answer:
        if not (secret := _read(self.folder, "secrets").get(name)):
            return 404, "SecretNotFound"
        may_read = may_use(self.folder, self.headers.get("Authorization", ""), "vault", secret["id"])
        return (200, {"value": secret["value"]}) if may_read else (403, "Forbidden")

    def _blob(self, container: str, name: str) -> Answer:
        if not (found := _read(self.folder, "containers").get(container)):
            return 404, "ContainerNotFound"
        request = blobs.Request(self.command, name, self.query, self.headers, self.body)
        is_open = self.command == "GET" and name and found["public"]
        if not is_open and not self._may(found["id"], request.action):
            return 403, "AuthorizationPermissionMismatch"
        return blobs.Container(self.folder, container, found["versioned"]).answer(request)

    def _may(self, container_id: str, action: str) -> bool:
        roles = blobs.BUILT_IN_ROLES | _read(self.folder, "roles")
        held = _roles(self.folder, self.headers.get("Authorization", ""), "https://storage.azure.com", container_id)
        return any(action in roles.get(role, ()) for role in held)


def _read(folder: Path, name: str) -> Any:
    path = folder / f"{name}.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def may_use(folder: Path, authorization: str, service: str, resource_id: str) -> bool:
    audience, role = _AUDIENCE_AND_ROLE[service]
    return role in _roles(folder, authorization, audience, resource_id)


def _roles(folder: Path, authorization: str, audience: str, resource_id: str) -> list[str]:
    """Those that a token has on a resource."""
    principal, _, meant_for = authorization.removeprefix("Bearer ").partition("@")
    grants = _read(folder, "grants").get(principal, []) if meant_for == audience else []
    return [role for role, scope in grants if f"{resource_id}/".lower().startswith(f"{scope}/".lower())]


if __name__ == "__main__":
    _Handler.folder = Path(sys.argv[1])
    Thread(target=ThreadingHTTPServer((METADATA, 80), _Handler).serve_forever).start()
    ThreadingHTTPServer((STORAGE, 80), _Handler).serve_forever()
