"""An OIDC issuer inside a rehearsal's network. It also answers under Entra ID's names, with tokens of their shape."""

import base64
import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.stand_ins import https

ADDRESS = "192.0.2.52"
URL = f"https://{ADDRESS}/lab"
ENTRA_HOSTS = ("sts.windows.net", "login.microsoftonline.com")
CLIENT = "6f1c2a9e-0b7d-4c35-9a41-d2e8b5c7f310"
_KEY = rsa.generate_private_key(65537, 2048)


def token(key=_KEY, **claims):
    now = int(time.time())
    return jwt.encode({"iss": URL, "aud": CLIENT, "iat": now, "exp": now + 3600} | claims, key, "RS256", {"kid": "1"})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, query = urlsplit(self.path).path, dict(parse_qsl(urlsplit(self.path).query))
        host = self.headers["Host"]
        if path.endswith("/.well-known/openid-configuration"):
            issuer = f"https://{host}{path.removesuffix('/.well-known/openid-configuration')}"
            found = {f"{name}_endpoint": f"{issuer}/{name}" for name in ("authorization", "token")}
            found |= {"issuer": issuer + "/" * (host == ENTRA_HOSTS[0]), "jwks_uri": f"{issuer}/keys"}
            https.answer(self, 200, found | {"id_token_signing_alg_values_supported": ["RS256"]})
        elif path.endswith("/keys"):
            key = jwt.algorithms.RSAAlgorithm.to_jwk(_KEY.public_key(), as_dict=True)
            https.answer(self, 200, {"keys": [key | {"kid": "1", "use": "sig"}]})
        elif path.endswith("/authorization"):
            self.server.asked = query
            back = urlencode({"code": "code", "state": query["state"]})
            https.answer(self, 302, {}, {"Location": f"{query['redirect_uri']}?{back}"})
        else:
            https.answer(self, 404, {})

    def do_POST(self):
        """An ID token is for the client that asked, and an access token for the application that its scope names."""
        self.rfile.read(int(self.headers["Content-Length"]))
        asked, person = self.server.asked, self.server.person
        account = base64.urlsafe_b64encode(json.dumps({"uid": "1", "utid": "1"}).encode()).decode().rstrip("=")
        tokens = {
            "id_token": token(**person, aud=asked["client_id"], nonce=asked.get("nonce", "")),
            "access_token": token(**person, aud=asked["scope"].partition("/.default")[0]),
        }
        https.answer(self, 200, tokens | {"token_type": "Bearer", "expires_in": 3600, "client_info": account})

    def log_message(self, *_):
        pass


def serving(cluster, certificate):
    """The server's `person` has the claims of whoever signs in through a browser."""
    return https.serving(cluster, ADDRESS, certificate, lambda at: ThreadingHTTPServer(at, _Handler))
