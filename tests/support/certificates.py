"""Certificates for the tests' own servers."""

import subprocess


def self_signed(certificate, *names):
    """Writes it, and returns the path of its key. Each name is as `DNS:example.com` or `IP:192.0.2.1`."""
    key = certificate.with_suffix(".key")
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName={','.join(names)}"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return key
