"""A container registry in the sandbox, which lets the layers of chosen images out in a trickle."""

import io
import json
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import IPv4Address

# containerd speaks plain HTTP only to loopback. So a worker gets a relay there, and keeps the settings under test.
HOST = "127.0.0.1:5000"
_ADDRESS, _PORT = "192.0.2.50", 5000
_DROP_BYTES, _DROP_SECONDS = 1024, 0.1


class Registry(ThreadingHTTPServer):
    def __init__(self, address, handler, host):
        super().__init__(address, handler)
        self.host, self.contents, self.slow = host, {}, set()
        self.history = []
        """("asked", repository) for each request, and ("sent", repository) as a slow layer's last bytes leave."""
        self.drops = 0
        """How many pieces of slow layers have left."""
        self.unthrottled = threading.Event()

    def add(self, repository, archive, slow=False):
        """Serves an OCI archive, and returns the image's name."""
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            files = {member.name.replace("blobs/sha256/", "sha256:"): tar.extractfile(member).read() for member in tar}
        (manifest,) = json.loads(files["index.json"])["manifests"]
        for reference in ("1", manifest["digest"]):
            self.contents[repository, reference] = manifest, files[manifest["digest"]]
        parts = json.loads(files[manifest["digest"]])
        for part in (parts["config"], *parts["layers"]):
            self.contents[repository, part["digest"]] = part, files[part["digest"]]
        self.slow |= {layer["digest"] for layer in parts["layers"] if slow}
        return f"{self.host}/{repository}:1"


class Handler(BaseHTTPRequestHandler):
    # containerd 2 tries TLS first, and gives that up only if the refusal has a status line.
    default_request_version = "HTTP/1.0"

    def do_HEAD(self):
        _, _, repository, _, reference = self.path.split("/")
        self.server.history.append(("asked", repository))
        descriptor, data = self.server.contents[repository, reference]
        self.send_response(200)
        self.send_header("Content-Type", descriptor["mediaType"])
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Docker-Content-Digest", descriptor["digest"])
        self.end_headers()
        return repository, reference, io.BytesIO(data)

    def do_GET(self):
        repository, reference, data = self.do_HEAD()
        if reference in self.server.slow:
            while not self.server.unthrottled.wait(_DROP_SECONDS):
                self.wfile.write(data.read(_DROP_BYTES))
                self.server.drops += 1
            self.server.history.append(("sent", repository))
        self.wfile.write(data.read())


@contextmanager
def serving(cluster, worker):
    cluster.vnet.own(IPv4Address(_ADDRESS))
    with cluster.sandbox.network():
        registry = Registry((_ADDRESS, _PORT), Handler, HOST)
    threading.Thread(target=registry.serve_forever, daemon=True).start()
    try:
        relay = f"/usr/lib/systemd/systemd-socket-proxyd {_ADDRESS}:{_PORT}"
        worker.run(f"systemd-run --collect --unit=registry --socket-property=ListenStream={HOST} {relay}")
        yield registry
    finally:
        registry.unthrottled.set()
        registry.shutdown()
        registry.server_close()
        worker.run("systemctl stop registry.socket registry.service")
