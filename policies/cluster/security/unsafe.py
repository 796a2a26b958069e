"""Settings with which a cluster works, and is open to anyone or loses data."""

import re
from collections.abc import Iterator
from typing import Any

from kilonode.core.model.boot.flags import Program
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Stack, each, get, whole
from kilonode.core.model.text import without_comments

from ...rule import Mismatch, Mismatches, as_rule, for_each
from .. import kubelet
from ..readers.roles import api_servers, etcd_members

Unsafe = Iterator[tuple[str, str]]
"""What was found, and what is wanted."""

_LOOPBACK = re.compile(r"(localhost|127\.[\d.]+|\[::1\])(:\d+)?/?")
_ETCD_NEVER = {
    "unsafe-no-fsync": "writes that reach the disk before they are acknowledged",
    "force-new-cluster": "a member that keeps its peers when it restarts",
    "auto-tls": "certificates from a CA",
    "peer-auto-tls": "certificates from a CA",
}


def _plain(urls: list[str]) -> list[str]:
    """The hosts that are spoken to without TLS, off the machine."""
    hosts = [url.partition("://")[2].rpartition("@")[2] for url in urls if url.strip().lower().startswith("http://")]
    return [host for host in hosts if not _LOOPBACK.fullmatch(host)]


def _authorization(server: Machine, api: Program) -> Unsafe:
    if path := api.flag("authorization-config"):
        modes = [str(get(authorizer, "type")) for authorizer in each(server.document(path), "authorizers")]
    elif not (modes := api.listed("authorization-mode")) and api.partial:
        return
    if "AlwaysAllow" in modes or not {"Node", "RBAC"} <= set(modes):
        yield f"authorization by {','.join(modes) or 'AlwaysAllow, the default'}", "Node and RBAC, and no AlwaysAllow"


def _encrypts_secrets(config: dict[str, Any]) -> bool:
    """The first entry that names Secrets decides, and its first provider writes them."""
    for entry in each(config, "resources"):
        if {"secrets", "*.", "*.*"} & set(map(str, each(entry, "resources"))):
            return any(get(provider, "identity") is None for provider in each(entry, "providers")[:1])
    return False


def _encryption(server: Machine, api: Program) -> Unsafe:
    wanted = "Secrets encrypted in etcd, and so in its snapshots"
    if not (path := api.flag("encryption-provider-config")):
        if not api.partial:
            yield "no --encryption-provider-config", wanted
    elif path in server.user_data.files:
        if not _encrypts_secrets(server.document(path)):
            yield f"that {path} leaves Secrets as they are", wanted
    else:
        # It holds a key, so a script writes it at boot.
        texts, name = [*server.user_data.files.values(), *server.user_data.scripts], path.rpartition("/")[2]
        writers = [text for text in texts if name in text]
        if any(re.search(r"providers\W+identity", without_comments(text)) for text in writers):
            yield f"identity as the first provider in {path}", wanted


def _api_server(server: Machine) -> Unsafe:
    api = server.user_data.programs["kube-apiserver"]
    yield from _authorization(server, api)
    yield from _encryption(server, api)
    disabled = api.listed("disable-admission-plugins")
    if "NodeRestriction" in disabled or not (
        api.partial or "NodeRestriction" in api.listed("enable-admission-plugins")
    ):
        yield "NodeRestriction off", "it on, so that a kubelet can change only its own Node and pods"
    for plugin in sorted({"CertificateApproval", "CertificateSigning", "CertificateSubjectRestriction"} & {*disabled}):
        yield f"{plugin} off", "it on, so that no signing request yields an administrator's certificate"
    if api.flag("token-auth-file"):
        yield "--token-auth-file", "credentials that expire, or can be revoked"
    if api.is_off("service-account-lookup"):
        yield "--service-account-lookup=false", "true, so that a deleted token stops working"
    if (version := api.flag("tls-min-version")) in ("VersionTLS10", "VersionTLS11"):
        yield f"--tls-min-version={version}", "VersionTLS12 or later"
    proxies = api.flag("requestheader-client-ca-file")
    if proxies and proxies == api.flag("client-ca-file") and not api.listed("requestheader-allowed-names"):
        yield "that any client's certificate may name another user", "a CA of its own in --requestheader-client-ca-file"
    overrides = [url for entry in api.listed("etcd-servers-overrides") for url in re.split("[#;]", entry)]
    for host in _plain(api.listed("etcd-servers") + overrides)[:1]:
        yield f"plain HTTP to etcd at {host}", "https"


def _etcd(member: Machine) -> Unsafe:
    for name, wanted in _ETCD_NEVER.items():
        if member.etcd_switch(name, default=False) is not False:
            yield f"--{name}", wanted
    for side, listeners in {"": ("client", "client-http"), "peer-": ("peer",)}.items():
        urls = [url for name in listeners for url in (member.etcd_setting(f"listen-{name}-urls") or "").split(",")]
        for host in _plain(urls):
            yield f"etcd listening for plain HTTP on {host}", "https"
        # With a CA to trust, etcd asks for certificates unbidden. With no TLS listener, there is nobody to ask.
        by_default = bool(member.etcd_setting(f"{side}trusted-ca-file")) or not any("https:" in url for url in urls)
        if member.etcd_switch(f"{side}client-cert-auth", by_default) is not True:
            yield f"--{side}client-cert-auth off", "true"
        elif member.etcd_switch(f"{side}client-cert-auth", default=False) and not by_default:
            yield f"no --{side}trusted-ca-file", "the one CA whose certificates etcd accepts"


def _kubelet(node: kubelet.Kubelet) -> Unsafe:
    config = kubelet.settings(node)
    if get(config, "authentication", "anonymous", "enabled", default=False) not in kubelet.NO:
        yield "a kubelet that admits anonymous callers", "authentication.anonymous.enabled: false"
    if (mode := get(config, "authorization", "mode") or "Webhook") != "Webhook":
        yield f"a kubelet that authorizes by {mode}", "authorization.mode: Webhook"
    if port := whole(get(config, "readOnlyPort", default=0), node.resource, "readOnlyPort"):
        yield f"a kubelet that lists its pods to anyone on port {port}", "readOnlyPort: 0"
    if (version := get(config, "tlsMinVersion")) in ("VersionTLS10", "VersionTLS11"):
        yield f"tlsMinVersion: {version}", "VersionTLS12 or later"


def _subjects(stack: Stack) -> list[tuple[Any, Any]]:
    return [
        *((server, _api_server) for server in api_servers(stack)),
        *((member, _etcd) for member in etcd_members(stack)),
        *((node, _kubelet) for node in kubelet.kubelets(stack)),
    ]


@as_rule(
    "no-unsafe-settings",
    what="API servers authorize by Node and RBAC, restrict nodes and encrypt Secrets. etcd demands certificates "
    "over TLS, and syncs its writes. A kubelet authenticates and authorizes every caller.",
    reason="A cluster works as well without them, until someone walks in or a machine loses power.",
    remedy="Take the setting out (cluster.apiServers.flags, cluster.etcd.NAME.flags, cluster.pools.NAME.kubelet).",
    cannot_see="What RBAC grants, arguments that kubeadm or the image adds, and most of a config file that is "
    "written at boot. Plain HTTP on loopback passes.",
    judges_files=True,
)
@for_each(_subjects)
def settings(subject: tuple[Any, Any], _: Stack) -> Mismatches:
    holder, judge = subject
    return (Mismatch(holder.resource, found, wanted) for found, wanted in judge(holder))
