"""Azurite, as blob storage."""

import base64
import json
import socket
import subprocess
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

from kilonode.components.boot import contract
from kilonode.core import cache
from tests.support.certificates import self_signed

AZURITE = "azurite@3.35.0"
ACCOUNT = "devstoreaccount1"
TAGS = {contract.IDENTITY_TAG: "member", **dict.fromkeys((contract.STORAGE_TAG, contract.AUDIT_TAG), ACCOUNT)}


class Metadata(BaseHTTPRequestHandler):
    """Gives a token for the audience that is asked for. Azurite reads its claims, and checks no signature."""

    def do_GET(self):
        now, query = int(time.time()), dict(parse_qsl(urlsplit(self.path).query))
        if "resource" in query:
            claims = {"aud": query["resource"], "iss": "https://sts.windows.net/tenant/"}
            claims |= {"iat": now - 60, "nbf": now - 60, "exp": now + 3600}
            parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims, ""))
            answer = {"access_token": ".".join(part.decode().rstrip("=") for part in parts)}
        else:
            answer = {"compute": {"tagsList": [{"name": name, "value": value} for name, value in TAGS.items()]}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


def azurite():
    def fetch(folder):
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", f"--prefix={folder}", AZURITE], check=True)

    return cache.folder(f"npm/{AZURITE}", fetch) / "node_modules/.bin/azurite-blob"


def start_azurite(servers, certificate, key, *flags):
    """Returns its port."""
    port = servers.free_port()
    ours = ["--oauth", "basic", "--disableTelemetry", "--blobHost", "127.0.0.1", "--blobPort", str(port)]
    ours += ["--location", servers.folder, "--cert", certificate, "--key", key]
    servers.start([azurite(), *ours, *flags], lambda: socket.create_connection(("127.0.0.1", port)).close() is None)
    return port


def start_storage(servers, certificate):
    """Writes the certificate that it serves, with its key beside it, and returns the settings of endpoints.env."""
    metadata = servers.enter_context(HTTPServer(("127.0.0.1", 0), Metadata))
    Thread(target=metadata.serve_forever).start()
    servers.callback(metadata.shutdown)
    port = start_azurite(servers, certificate, self_signed(certificate, "IP:127.0.0.1"))
    return {
        "METADATA_URL": f"http://127.0.0.1:{metadata.server_port}",
        "BLOB_URL": f"https://127.0.0.1:{port}/{{name}}",
    }
