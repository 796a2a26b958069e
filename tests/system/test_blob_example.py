"""The program of examples/blob-job.yaml, with Azure's own SDK, against Azurite and a stand-in for Entra ID."""

import hashlib
import json
import ssl
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qsl

import jwt
import yaml

from tests.support.certificates import self_signed
from tests.support.project import ROOT
from tests.support.system.storage import start_azurite

CONNECT = """
import os
from azure.identity import WorkloadIdentityCredential
from azure.storage.blob import ContainerClient
store = ContainerClient.from_container_url(os.environ["CONTAINER_URL"], WorkloadIdentityCredential())
"""


class Entra(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked = self.path, form["client_id"], form["client_assertion"]
        now = int(time.time())
        claims = {"aud": form["scope"].removesuffix("/.default"), "iss": "https://sts.windows.net/tenant/"}
        token = jwt.encode(claims | {"iat": now - 60, "nbf": now - 60, "exp": now + 3600}, "k" * 32)
        self.send_response(200 if asked == ("/TENANT/oauth2/v2.0/token", "CLIENT", "the pod's token") else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token, "expires_in": 3600}).encode())


def test_it_reads_a_dataset_and_writes_a_checkpoint_with_only_the_pods_token(servers, tmp_path):
    _, code, job = yaml.safe_load_all((ROOT / "examples/blob-job.yaml").read_bytes())
    certificate, token = tmp_path / "tls.crt", tmp_path / "token"
    key = self_signed(certificate, "IP:127.0.0.1")
    token.write_text("the pod's token")

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    entra = servers.enter_context(HTTPServer(("127.0.0.1", 0), Entra))
    entra.socket = tls.wrap_socket(entra.socket, server_side=True)
    Thread(target=entra.serve_forever).start()
    servers.callback(entra.shutdown)
    port = start_azurite(servers, certificate, key, "--skipApiVersionCheck")

    environment = {each["name"]: each["value"] for each in job["spec"]["template"]["spec"]["containers"][0]["env"]} | {
        "CONTAINER_URL": f"https://127.0.0.1:{port}/devstoreaccount1/lab",
        "AZURE_AUTHORITY_HOST": f"https://127.0.0.1:{entra.server_port}",
        "AZURE_FEDERATED_TOKEN_FILE": str(token),
        "REQUESTS_CA_BUNDLE": str(certificate),
    }

    def run(program):
        return subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=tmp_path, text=True)

    run(f"{CONNECT}store.create_container(); store.upload_blob('dataset/a', b'a' * 10**6)")
    assert run(code["data"]["train.py"]) == "wrote checkpoints/last\n"
    written = run(f"{CONNECT}print(store.download_blob('checkpoints/last', encoding='ascii').readall())")
    assert written.strip() == hashlib.sha256(hashlib.sha256(b"a" * 10**6).digest()).hexdigest()
