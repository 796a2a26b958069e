"""HTTPS servers inside a rehearsal's network."""

import json
import ssl
import threading
from contextlib import contextmanager
from ipaddress import IPv4Address


@contextmanager
def serving(cluster, address, certificate, make_server):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
    cluster.vnet.own(IPv4Address(address))
    with cluster.sandbox.network():
        server = make_server((address, 443))
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def trust(machine, certificate, address, *hosts):
    script = f"cat >> /etc/ssl/certs/ca-certificates.crt; echo {address} {' '.join(hosts)} >> /etc/hosts"
    machine.run(script, stdin=certificate.read_text())


def answer(handler, status, content, headers=()):
    data = json.dumps(content).encode()
    handler.send_response(status)
    for name, value in {"Content-Type": "application/json", "Content-Length": str(len(data)), **dict(headers)}.items():
        handler.send_header(name, value)
    handler.end_headers()
    handler.wfile.write(data)
