"""Serves the stand-in providers from this process, so that they share one cloud and start at once."""

import json
import shlex
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from kilonode.core.findings import Finding
from kilonode.offline.cloud import Cloud

MODULES = {"azure-native": "azure", "kubernetes": "kubernetes", "random": "random", "tls": "tls"}

# The plugin that the engine starts: it asks us for a provider, prints its port, and lives until either side ends.
_PLUGIN = """
import socket, sys
host = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
host.sendall(sys.argv[2].encode() + b"\\n")
print(host.makefile().readline(), end="", flush=True)
host.recv(1)
"""


def version(name: str) -> str | None:
    """The plugin version that the installed SDK asks the engine for."""
    spec = find_spec(f"pulumi_{name.replace('-', '_')}")
    if not spec or not spec.origin:
        return None
    return str(json.loads(Path(spec.origin).with_name("pulumi-plugin.json").read_bytes())["version"])


@contextmanager
def serving(home: Path, cloud: Cloud) -> Iterator[list[Finding]]:
    """Installs the plugins under `home`. Yields a list that fills with what the cloud refuses."""
    refusals: list[Finding] = []
    # A preview writes its plans into a cloud of its own, where later resources find them.
    planned = Cloud()
    planned.resources = dict(cloud.resources)

    def serve(connection: socket.socket) -> None:
        with connection, connection.makefile() as lines, suppress(ConnectionError):
            name = lines.readline().strip()
            if name not in MODULES:
                return
            module = import_module(f"kilonode.offline.providers.{MODULES[name]}")
            with module.Provider(version(name), cloud, planned, refusals).listening() as port:
                connection.sendall(b"%d\n" % port)
                lines.read()

    def accept(listener: socket.socket) -> None:
        # Loaded here, the SDK's second of imports passes while the engine starts.
        import_module("kilonode.offline.providers.base")
        while True:
            connection, _ = listener.accept()
            if finished.is_set():
                return connection.close()
            connections.append(connection)
            served.append(threads.submit(serve, connection))

    finished = threading.Event()
    connections: list[socket.socket] = []
    served: list[Future[None]] = []
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(256) as threads:
        for name in MODULES:
            _install(home, name, listener.getsockname()[1])
        try:
            accepting = threads.submit(accept, listener)
            yield refusals
        finally:
            finished.set()
            socket.create_connection(listener.getsockname()).close()
            accepting.result()
            for connection in connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
    for each in served:
        each.result()


def _install(home: Path, name: str, port: int) -> None:
    if wanted := version(name):
        plugin = home / "plugins" / f"resource-{name}-v{wanted}" / f"pulumi-resource-{name}"
        plugin.parent.mkdir(parents=True, exist_ok=True)
        command = shlex.join([sys.executable, "-I", "-S", "-c", _PLUGIN, str(port), name])
        plugin.write_text(f"#!/bin/sh\nexec {command}\n", encoding="utf-8")
        plugin.chmod(0o755)
