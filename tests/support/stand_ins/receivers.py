"""Stand-ins for where alerts go, on the sandbox's own loopback device. Each refuses what its service would."""

import json
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

from kilonode.rehearsal.azure.services import STORAGE

URL, MAIL = f"http://{STORAGE}:8080", f"{STORAGE}:2525"
ROUTING_KEY = "hunter2hunter2hunter2hunter2hunt"
RECEIVER = {
    "slack_configs": [{"api_url": f"{URL}/slack/hunter2", "channel": "#gpus"}],
    "msteamsv2_configs": [{"webhook_url": f"{URL}/teams/hunter2"}],
    "pagerduty_configs": [{"url": f"{URL}/pagerduty", "routing_key": ROUTING_KEY}],
    "email_configs": [{"to": "ops@lab.invalid", "from": "k@lab.invalid", "smarthost": MAIL, "require_tls": False}],
}
SHAPES = {
    "/slack/hunter2": lambda body: body.get("text") or body.get("attachments"),
    "/teams/hunter2": lambda body: body.get("type") == "message" and body.get("attachments"),
    "/pagerduty": lambda body: body.get("routing_key") == ROUTING_KEY and body.get("event_action"),
    "/heartbeat": lambda body: True,
}


class Http(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        fits = SHAPES[self.path](json.loads(text))
        if fits:
            self.server.got[self.path.split("/")[1]].append(text)
        self.send_response(200 if fits else 400)
        self.end_headers()
        self.wfile.write(b"ok" if fits else b"invalid_payload")


class Mail(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line == b"DATA\r\n":
                self.wfile.write(b"354 go on\r\n")
                self.server.got["mail"].append(b"".join(iter(self.rfile.readline, b".\r\n")).decode())
            self.wfile.write(b"221 bye\r\n" if line == b"QUIT\r\n" else b"250 ok\r\n")


@contextmanager
def listening(cluster):
    """Gives the messages that each service has taken."""
    got = defaultdict(list)
    with cluster.sandbox.network():
        servers = ThreadingHTTPServer((STORAGE, 8080), Http), ThreadingTCPServer((STORAGE, 2525), Mail)
    for server in servers:
        server.got, server.daemon_threads = got, True
        Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield got
    finally:
        for server in servers:
            server.shutdown()
            server.server_close()
