"""The flags that other parts of a cluster rely on."""

import re

from kilonode.core.quantities import boolean

from .constraints import Errors, Flags

_PROBE = "the load balancer's probe"
# Flags that must stay as we have them, or unset where we have none, by what relies on them.
_FIXED = {
    "kube-apiserver": {
        _PROBE: "secure-port tls-cert-file tls-private-key-file",
        "every pod's way to the API": "advertise-address service-cluster-ip-range",
        "the connection to etcd": "etcd-servers etcd-cafile etcd-certfile etcd-keyfile",
        "every client's login": "client-ca-file service-account-key-file service-account-signing-key-file",
        "a worker's joining": "enable-bootstrap-token-auth",
        "a server that keeps running": "help version",
        "kubectl logs and exec": "kubelet-client-certificate kubelet-client-key kubelet-certificate-authority",
    },
    "etcd": {
        "a member's joining and restore": "name data-dir wal-dir config-file discovery discovery-srv "
        "discovery-endpoints initial-cluster initial-cluster-state initial-advertise-peer-urls",
        "every connection to etcd": "advertise-client-urls cert-file key-file trusted-ca-file peer-cert-file "
        "peer-key-file peer-trusted-ca-file",
    },
    "cluster-autoscaler": {
        "the autoscaler's work": "kubeconfig cloud-provider cloud-config node-group-auto-discovery",
        "having one autoscaler among the API servers": "leader-elect",
    },
}
_REQUIRED = ("service-account-issuer", "listen-client-urls", "listen-peer-urls", "listen-metrics-urls")
# What the probe needs of kube-apiserver, and why.
_PROBED = {
    "tls-min-version": ("VersionTLS1[012]|", "is reported to speak only TLS 1.2"),
    "tls-cipher-suites": (".*_ECDSA_.*|", "needs a suite of TLS 1.2 for the server's ECDSA key"),
    "anonymous-auth": ("(?i)1|t|true", "has no credentials"),
    "bind-address": (r"0\.0\.0\.0|::", "calls each VM's own address"),
}


def errors(program: str, ours: Flags, flags: Flags) -> Errors:
    for user, names in _FIXED[program].items():
        for name in names.split():
            found, wanted = ("" if text in (None, "false") else text for text in (flags.get(name), ours.get(name)))
            if found != wanted and not (boolean(found) and boolean(wanted)):
                yield name, f"cannot be changed, since {user} relies on it"
    yield from ((name, "cannot be taken away") for name in _REQUIRED if name in ours and not flags.get(name))
    for name, (wanted, reason) in _PROBED.items() if program == "kube-apiserver" else ():
        if name in flags and not re.fullmatch(wanted, flags[name]):
            yield name, f"this value would fail {_PROBE}, which {reason}"
