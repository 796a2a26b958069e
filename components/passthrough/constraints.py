"""What each program demands of its flags, beyond their types."""

import re
from collections.abc import Iterator, Mapping

from kilonode.core.quantities import boolean, seconds

from . import tables

Flags = Mapping[str, str]
Errors = Iterator[tuple[str, str]]
"""The flags that an error is about, with spaces between them, and the error."""

_CHOICES = {
    "audit-log-format": "legacy json",
    "audit-log-mode": "batch blocking blocking-strict",
    "audit-webhook-mode": "batch blocking blocking-strict",
    "authorization-mode": "AlwaysAllow AlwaysDeny ABAC Webhook RBAC Node",
    "auto-compaction-mode": "periodic revision",
    # Without one, no pod finds the API servers.
    "endpoint-reconciler-type": "lease master-count",
    "estimator": "binpacking",
    "expander": "random most-pods least-waste least-nodes price priority grpc",
    "kubelet-preferred-address-types": "Hostname InternalDNS InternalIP ExternalDNS ExternalIP",
    "log-format": "json console",
    "log-level": "debug info warn error dpanic panic fatal",
    "logger": "zap",
    "logging-format": "text json",
    "storage-backend": "etcd3",
    "storage-media-type": "application/json application/yaml application/vnd.kubernetes.protobuf",
}
# Sets of flags of which kube-apiserver takes only one.
_EXCLUSIVE = (
    "admission-control enable-admission-plugins disable-admission-plugins",
    "authorization-config authorization-mode",
)
_NEEDED_APIS = re.compile(
    r"api/all|api/ga|(api)?/?v1|(apps|policy|(apiextensions|authentication|authorization|certificates|coordination|"
    r"discovery|flowcontrol\.apiserver|rbac\.authorization|scheduling|storage)\.k8s\.io)/v1"
)
_ETCD_TLS = ("", "TLS1.2", "TLS1.3")


def _items(flags: Flags, name: str) -> list[str]:
    return [item for item in flags.get(name, "").split(",") if item]


def _number(flags: Flags, name: str, default: float) -> float:
    return default if tables.type_error("float", text := flags.get(name, "").replace("_", "")) else float(text)


def _pairs(flags: Flags, name: str) -> dict[str, str]:
    return dict(item.replace(" ", "").partition("=")[::2] for item in _items(flags, name))


def _choices(flags: Flags) -> Errors:
    for name, choices in _CHOICES.items():
        if len(items := _items(flags, name)) > len(set(items) & set(choices.split())):
            yield name, f"wanted any of {', '.join(choices.split())}, each once"


def _admission(flags: Flags, minor: str) -> Errors:
    plugins = tables.table("admission-plugins", minor)
    enabled, disabled = (set(_items(flags, f"{verb}-admission-plugins")) for verb in ("enable", "disable"))
    for name in ("admission-control", "enable-admission-plugins", "disable-admission-plugins"):
        for plugin in (plugin for plugin in _items(flags, name) if plugin not in plugins):
            yield name, tables.lacking(f"Kubernetes {minor} has no admission plugin", plugin, plugins)
    if both := enabled & disabled:
        yield "disable-admission-plugins", f"disables {min(both)}, which is also enabled"
    if "ServiceAccount" in disabled:
        yield "disable-admission-plugins", "cannot disable ServiceAccount, which gives cluster DNS its token"
    if "AlwaysDeny" in enabled:
        yield "enable-admission-plugins", "cannot enable AlwaysDeny, which refuses every write"
    for plugin in sorted({"EventRateLimit", "ImagePolicyWebhook"} & enabled):
        if "admission-control-config-file" not in flags:
            yield "enable-admission-plugins", f"{plugin} needs --admission-control-config-file"


def _access(flags: Flags) -> Errors:
    needs = {"Webhook": "authorization-webhook-config-file", "ABAC": "authorization-policy-file"}
    for mode in (mode for mode in _items(flags, "authorization-mode") if mode in needs and needs[mode] not in flags):
        yield "authorization-mode", f"{mode} needs --{needs[mode]}"
    if oidc := [name for name in flags if name.startswith("oidc-")]:
        if not flags.get("oidc-client-id") or not flags.get("oidc-issuer-url", "").startswith("https://"):
            yield " ".join(oidc), "oidc-* flags need both oidc-client-id and an https URL as oidc-issuer-url"
        if "authentication-config" in flags:
            yield "authentication-config", "cannot be set beside oidc-* flags"
    if 0 < seconds(flags.get("service-account-max-token-expiration")) < 3600:
        yield "service-account-max-token-expiration", "wanted at least 1h"


def _limits(flags: Flags) -> Errors:
    if not 0 <= _number(flags, "goaway-chance", 0) <= 0.02:
        yield "goaway-chance", "wanted 0 to 0.02"
    inflight = ("max-requests-inflight", "max-mutating-requests-inflight")
    for name in (*inflight, "min-request-timeout", "request-timeout", "livez-grace-period", "shutdown-delay-duration"):
        if flags.get(name, "").startswith("-"):
            yield name, "cannot be negative"
    if boolean(flags.get("enable-priority-and-fairness", "true")) and {*map(flags.get, inflight)} == {"0"}:
        yield " ".join(inflight), "cannot both be 0, since priority and fairness shares out their sum"
    own = _number(flags, "kubernetes-service-node-port", 0)
    ports = re.fullmatch(r"(\d{1,5})-(\d{1,5})|\d+\+\d+", flags.get("service-node-port-range") or "30000-32767")
    if not ports or (ports[1] and not int(ports[1]) <= int(ports[2]) <= 65535):
        yield "service-node-port-range", "wanted a range of ports such as 30000-32767"
    elif ports[1] and own and not int(ports[1]) <= own <= int(ports[2]):
        yield "kubernetes-service-node-port", f"wanted a port in {ports[0]}"


def _api_server(flags: Flags, minor: str) -> Errors:
    yield from (*_choices(flags), *_admission(flags, minor), *_access(flags), *_limits(flags))
    yield from (("feature-gates", error) for error in tables.gate_errors(_pairs(flags, "feature-gates"), minor))
    yield from (("tls-cipher-suites", why) for why in tables.suite_errors(_items(flags, "tls-cipher-suites"), minor))
    for first, *others in map(str.split, _EXCLUSIVE):
        for other in (other for other in others if flags.get(first) and flags.get(other)):
            yield first, f"cannot be set beside --{other}, which null takes away"
    for api, value in _pairs(flags, "runtime-config").items():
        if "/" not in api and api != "v1":
            yield "runtime-config", "wanted GROUP/VERSION=true or false"
        elif _NEEDED_APIS.fullmatch(api) and value and not boolean(value):
            yield "runtime-config", "turns off an API that the cluster needs"
    newest = int(minor.partition(".")[2])
    emulated = [f"1.{each}" for each in range(max(newest - 3, 31), newest + 1)]
    if any(item.rpartition("=")[2] not in emulated for item in _items(flags, "emulated-version")):
        yield "emulated-version", f"wanted one of {', '.join(emulated)}"
    types = _items(flags, "kubelet-preferred-address-types")
    if [kind for kind in types if kind in ("Hostname", "InternalIP")][:1] != ["InternalIP"]:
        yield "kubelet-preferred-address-types", "needs InternalIP before Hostname, as nothing resolves a node's name"
    if not all(re.fullmatch(r"[-\w.]*/[-\w.]+#https://.+", item) for item in _items(flags, "etcd-servers-overrides")):
        yield "etcd-servers-overrides", "wanted GROUP/RESOURCE#URL;URL"


def _etcd(flags: Flags, minor: str) -> Errors:
    yield from _choices(flags)
    heartbeat, election = _number(flags, "heartbeat-interval", 100), _number(flags, "election-timeout", 1000)
    if not 0 < 5 * heartbeat <= election <= 50_000:
        found = f"found heartbeat-interval {heartbeat:.0f} and election-timeout {election:.0f}"
        yield "heartbeat-interval election-timeout", f"{found}, wanted a timeout of 5 heartbeats to 50000 ms"
    retention = flags.get("auto-compaction-retention", "0")
    if not retention.isdecimal() and tables.type_error("duration", retention):
        yield "auto-compaction-retention", "wanted a whole number or a duration such as 30m"
    for name in ("listen-client-urls", "listen-peer-urls", "listen-metrics-urls"):
        if not all(re.fullmatch(r"https?://(localhost|[\d.]+|\[[\w:]+\]):\d+", url) for url in _items(flags, name)):
            yield name, "wanted URLs with an address and a port"
    gates = tables.gate_errors(_pairs(flags, "feature-gates"), minor, "etcd-feature-gates")
    yield from (("feature-gates", error) for error in gates)
    yield from (("cipher-suites", error) for error in tables.suite_errors(_items(flags, "cipher-suites"), minor))
    oldest, newest = flags.get("tls-min-version", ""), flags.get("tls-max-version", "")
    if oldest not in _ETCD_TLS or newest not in _ETCD_TLS or "" < newest < oldest:
        yield "tls-min-version tls-max-version", "wanted TLS1.2 or TLS1.3, and a minimum that is not above the maximum"
    if oldest == "TLS1.3" and flags.get("cipher-suites"):
        yield "cipher-suites", "cannot be set where only TLS 1.3 is spoken"
    if len(outputs := _items(flags, "log-outputs")) > 1 and "default" in outputs:
        yield "log-outputs", "cannot have default beside another"
    for name in (name for name in flags if f"experimental-{name}" in flags):
        yield name, f"cannot be set beside --experimental-{name}"


def _autoscaler(flags: Flags, _: str) -> Errors:
    yield from _choices(flags)
    for name in ("cores-total", "memory-total"):
        bounds = re.fullmatch(r"(\d{1,18}):(\d{1,18})", flags.get(name, "0:0"))
        if not bounds or int(bounds[1]) > int(bounds[2]):
            yield name, "wanted MIN:MAX"
    lease, renewal = "leader-elect-lease-duration", "leader-elect-renew-deadline"
    if seconds(flags.get(lease, "15s")) <= seconds(flags.get(renewal, "10s")):
        yield f"{lease} {renewal}", "wanted a lease that lasts longer than its renewal may take, as 15s and 10s"


BETWEEN_FLAGS = {"kube-apiserver": _api_server, "etcd": _etcd, "cluster-autoscaler": _autoscaler}
