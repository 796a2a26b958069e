"""Requests to join, made with nothing but the token."""

import base64
import hashlib
import socket
from contextlib import contextmanager, suppress
from threading import Thread

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kilonode.agents.approver import REQUESTS
from kilonode.core.names import PROOF_PORT


def request_for(node, subject="CN=system:node:{},O=system:nodes"):
    builder = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string(subject.format(node)))
    return builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256()).public_bytes(
        serialization.Encoding.PEM
    )


def body(name, pem, signer="kube-apiserver-client-kubelet"):
    spec = {"signerName": f"kubernetes.io/{signer}", "usages": ["digital signature", "client auth"]}
    return {"metadata": {"name": name}, "spec": spec | {"request": base64.b64encode(pem).decode()}}


def submit(cluster, connection, name, pem):
    with cluster.sandbox.network():
        answer = connection.request("POST", REQUESTS, json=body(name, pem))
    assert answer.status == 201, answer.data


@contextmanager
def answering(listener, requests):
    """As each VM would. `requests` has the one that each address has made."""

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as caller:
                    caller.sendall(hashlib.sha256(requests[caller.getsockname()[0]]).hexdigest().encode())

    Thread(target=serve, daemon=True).start()
    with listener:
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def listener_in(cluster):
    with cluster.sandbox.network():
        return socket.create_server(("", PROOF_PORT))
