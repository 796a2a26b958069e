"""A stand-in for Azure Container Registry, over TLS. It serves nothing without a login from a managed identity."""

import secrets
from contextlib import contextmanager
from urllib.parse import parse_qsl

from kilonode.rehearsal.azure import services
from tests.support.certificates import self_signed
from tests.support.program.settings import REGISTRY
from tests.support.stand_ins import https, registry

HOST = "mylab.azurecr.io"
_ADDRESS = "192.0.2.51"


class _Handler(registry.Handler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        server, login = self.server, (form.get("username"), form.get("password"))
        if self.path == "/oauth2/exchange" and (form["grant_type"], form["service"]) == ("access_token", HOST):
            if services.may_use(server.azure, form["access_token"], "registry", REGISTRY):
                return self._answer(200, {"refresh_token": server.refresh_token})
        elif self.path == "/oauth2/token" and login == ("00000000-0000-0000-0000-000000000000", server.refresh_token):
            return self._answer(200, {"access_token": server.access_token})
        return self._answer(401, {})

    def parse_request(self):
        if not super().parse_request():
            return False
        if self.command == "POST" or self.headers.get("Authorization") == f"Bearer {self.server.access_token}":
            return True
        self._answer(401, {})
        return False

    def _answer(self, status, content):
        challenge = f'Bearer realm="https://{HOST}/oauth2/token",service="{HOST}"'
        https.answer(self, status, content, {"WWW-Authenticate": challenge})


@contextmanager
def serving(cluster, worker):
    certificate = cluster.sandbox.folder / "server.crt"
    self_signed(certificate, f"DNS:{HOST}")
    with https.serving(cluster, _ADDRESS, certificate, lambda at: registry.Registry(at, _Handler, HOST)) as server:
        server.azure = cluster.azure
        server.refresh_token, server.access_token = secrets.token_hex(), secrets.token_hex()
        https.trust(worker, certificate, _ADDRESS, HOST)
        worker.run("systemctl restart containerd")
        yield server
