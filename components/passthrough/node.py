"""What the cluster relies on in a worker's settings, and what the kubelet and containerd demand of theirs."""

import re
from collections.abc import Collection, Iterator, Mapping
from ipaddress import ip_address
from typing import Any

from kilonode.core.model.resources import peek
from kilonode.core.quantities import seconds

from ..addresses import KUBELET_PORT
from . import tables
from .documents import Path
from .flags import file_errors

Config = Mapping[str, Any]
Errors = Iterator[tuple[Path, str]]

_SOCKET = "/run/containerd/containerd.sock"
RUNTIME_ENDPOINT = f"unix://{_SOCKET}"

EVICTION_HARD = {
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
    "imagefs.available": "15%",
    "imagefs.inodesFree": "5%",
}
"""The kubelet's defaults, all of which it drops once one threshold is set."""

_SIGNALS = [*EVICTION_HARD, "containerfs.available", "containerfs.inodesFree", "pid.available"]
_SIGNALS += ["allocatableMemory.available"]
_RESOURCES = ["cpu", "memory", "ephemeral-storage", "pid"]
_QUANTITY = r"\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?"
_THRESHOLD = rf"{_QUANTITY}|(100|\d\d?(\.\d+)?)%"
_MAPS = {
    "evictionHard": (_SIGNALS, _THRESHOLD),
    "evictionSoft": (_SIGNALS, _THRESHOLD),
    "evictionMinimumReclaim": (_SIGNALS, _THRESHOLD),
    "evictionSoftGracePeriod": (_SIGNALS, tables.TYPES["duration"][0]),
    "kubeReserved": (_RESOURCES, _QUANTITY),
    "systemReserved": (_RESOURCES, _QUANTITY),
}
_CHOICES = {
    "authorization/mode": "Webhook AlwaysAllow",
    "cgroupDriver": "systemd cgroupfs",
    "cpuManagerPolicy": "none static",
    "hairpinMode": "promiscuous-bridge hairpin-veth none",
    "logging/format": "text json",
    "memoryManagerPolicy": "None Static",
    "memorySwap/swapBehavior": "NoSwap LimitedSwap",
    "topologyManagerPolicy": "none best-effort restricted single-numa-node",
    "topologyManagerScope": "container pod",
}
_KUBELET_FIXED = {
    "the kubelet": "apiVersion kind containerRuntimeEndpoint",
    "each node's being known as its own VM": "providerID",
    "kubectl logs and exec": "port authentication/x509/clientCAFile",
    "cluster DNS": "clusterDomain",
}
_LARGEST = tables.WHOLE["int32"]
_RANGES = {
    "containerLogMaxFiles": (2, _LARGEST),
    "nodeLeaseDurationSeconds": (0, _LARGEST),
    "nodeStatusMaxImages": (-1, _LARGEST),
    "oomScoreAdj": (-1000, 1000),
    **dict.fromkeys(("healthzPort", "readOnlyPort"), (0, 65535)),
    **dict.fromkeys(("eventBurst", "eventRecordQPS", "kubeAPIBurst", "kubeAPIQPS", "maxPods"), (0, _LARGEST)),
    **dict.fromkeys(("podsPerCore", "registryBurst", "registryPullQPS"), (0, _LARGEST)),
}
# What the kubelet sets for itself, unless protectKernelDefaults has it stop instead. The others are Linux's defaults.
_KERNEL_TUNABLES = {"vm.overcommit_memory": "1", "kernel.panic": "10", "kernel.panic_on_oops": "1"}
_NAMESPACED = r"(kernel[./](shm|msg|sem)|fs[./]mqueue[./]|net[./]|kernel[./]domainname).*"
_KUBELET_FILES = ("resolvConf", "tlsCertFile", "tlsPrivateKeyFile")
_CRI = ("io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images")
_KERNEL = ("abi", "crypto", "debug", "dev", "fs", "kernel", "net", "sunrpc", "user", "vm")
_FORWARDING = ("net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding")


def _changed(ours: Config, config: Config, fixed: Mapping[str, str]) -> Errors:
    for user, paths in fixed.items():
        for path in (tuple(path.split("/")) for path in paths.split()):
            # The kubelet's port is its default.
            if peek(config, *path) != peek(ours, *path) and (path, peek(config, *path)) != (("port",), None):
                yield path, f"cannot be changed, since {user} relies on it"


def kubelet(ours: Config, config: Config, minor: str, files: Collection[str], kernel: Config) -> Errors:
    """`kernel` has the pool's sysctls."""
    yield from _changed(ours, config, _KUBELET_FIXED)
    for key in (key for key in ("registerNode", "enableServer") if config.get(key) is False):
        yield (key,), "cannot be turned off, since the cluster relies on it"
    if config.get("address", "0.0.0.0") not in ("0.0.0.0", "::"):
        yield ("address",), "cannot be changed, since kubectl logs and exec call each node's own address"
    try:
        _, *_ = map(ip_address, config.get("clusterDNS", ()))
    except (TypeError, ValueError):
        yield ("clusterDNS",), "wanted one or more addresses"
    for key in (key for key in _KUBELET_FILES if config.get(key)):
        yield from (((key,), error) for error in file_errors(config[key], files))
    for text, choices in _CHOICES.items():
        if peek(config, *(path := tuple(text.split("/")))) not in (None, "", *choices.split()):
            yield path, f"wanted one of {', '.join(choices.split())}"
    for key, (names, pattern) in _MAPS.items():
        for name, value in config.get(key, {}).items():
            if name not in names:
                yield (key, name), f"wanted one of {', '.join(names)} as the key"
            elif not re.fullmatch(pattern, str(value)):
                yield (key, name), "wanted an amount with a unit of Kubernetes, as in 500Mi, 100m or 10%, or a duration"
    for name, value in config.get("featureGates", {}).items():
        yield from ((("featureGates", name), error) for error in tables.gate_errors({name: str(value)}, minor))
    yield from ((("tlsCipherSuites",), why) for why in tables.suite_errors(config.get("tlsCipherSuites", ()), minor))
    given = {key.replace("/", "."): value for key, value in kernel.items()}
    lacking = [f"{key}: {value}" for key, value in _KERNEL_TUNABLES.items() if given.get(key) != value]
    if lacking and config.get("protectKernelDefaults"):
        yield ("protectKernelDefaults",), f"stops the kubelet unless the pool's sysctl has {', '.join(lacking)}"
    yield from (((key,), error) for key, error in (*_values(config), *_between_keys(config)))


def against_signing(theirs: Config) -> list[Path]:
    """The keys with which a kubelet does not serve a certificate that the cluster's CA has signed."""
    gates = theirs.get("featureGates") or {}
    gate = "RotateKubeletServerCertificate" if "RotateKubeletServerCertificate" in gates else "AllBeta"
    found: list[Path] = [(key,) for key in ("tlsCertFile", "tlsPrivateKeyFile") if theirs.get(key)]
    if not theirs.get("serverTLSBootstrap", True):
        found.append(("serverTLSBootstrap",))
    if gates.get(gate) is False:
        found.append(("featureGates", gate))
    return found


def _values(config: Config) -> Iterator[tuple[str, str]]:
    for key, (least, most) in _RANGES.items():
        if not least <= config.get(key, least) <= most:
            yield key, f"wanted at least {least}" + (f" and at most {most}" if most < _LARGEST else "")
    if not re.fullmatch(_QUANTITY, config.get("containerLogMaxSize", "0")):
        yield "containerLogMaxSize", "wanted an amount such as 50Mi"
    if config.get("runOnce"):
        yield "runOnce", "is no longer supported"
    if config.get("imageServiceEndpoint") not in (None, "", RUNTIME_ENDPOINT):
        yield "imageServiceEndpoint", "names a service that no machine runs"
    if not all(re.fullmatch(_NAMESPACED, str(name)) for name in config.get("allowedUnsafeSysctls", ())):
        yield "allowedUnsafeSysctls", "wanted sysctls of which each pod has its own, such as net.* or kernel.shm*"
    effects = {peek(taint, "effect") for taint in config.get("registerWithTaints", ())}
    if effects - {"NoSchedule", "PreferNoSchedule", "NoExecute"}:
        yield "registerWithTaints", "wanted NoSchedule, PreferNoSchedule or NoExecute as each effect"


def _between_keys(config: Config) -> Iterator[tuple[str, str]]:
    high, low = config.get("imageGCHighThresholdPercent", 85), config.get("imageGCLowThresholdPercent", 80)
    if not 0 <= low < high <= 100:
        key = "imageGCHighThresholdPercent" if "imageGCHighThresholdPercent" in config else "imageGCLowThresholdPercent"
        yield key, f"found a low threshold of {low} and a high one of {high}, wanted low < high <= 100"
    if (pulls := config.get("maxParallelImagePulls", 1)) < 1 or (pulls > 1 and config.get("serializeImagePulls")):
        yield "maxParallelImagePulls", "wanted at least 1, and no more beside serializeImagePulls: true"
    for key in (key for key in ("healthzPort", "readOnlyPort") if config.get(key) == config.get("port", KUBELET_PORT)):
        yield key, "cannot be the kubelet's own port"
    oldest, youngest = config.get("imageMaximumGCAge"), config.get("imageMinimumGCAge")
    if 0 != seconds(oldest) <= (seconds(youngest) or 120):
        yield "imageMaximumGCAge", "wanted more than imageMinimumGCAge, which is 2m by default"
    if config.get("cgroupsPerQOS") is False and config.get("enforceNodeAllocatable", ["pods"]):
        yield "cgroupsPerQOS", "can be false only beside an empty enforceNodeAllocatable"
    if not 0.001 <= (seconds(config.get("cpuCFSQuotaPeriod")) or 0.1) <= 1:
        yield "cpuCFSQuotaPeriod", "wanted 1ms to 1s"
    if config.get("cpuManagerPolicyOptions") and config.get("cpuManagerPolicy") != "static":
        yield "cpuManagerPolicyOptions", "needs cpuManagerPolicy: static"
    for signal in config.get("evictionSoft", {}).keys() - config.get("evictionSoftGracePeriod", {}).keys():
        yield "evictionSoft", f"{signal} needs an evictionSoftGracePeriod"
    whole, critical = (seconds(config.get(f"shutdownGracePeriod{part}")) for part in ("", "CriticalPods"))
    if critical > whole:
        yield "shutdownGracePeriodCriticalPods", "cannot be longer than shutdownGracePeriod"
    for level, key in {"kube-reserved": "kubeReservedCgroup", "system-reserved": "systemReservedCgroup"}.items():
        if level in config.get("enforceNodeAllocatable", ()) and not config.get(key):
            yield "enforceNodeAllocatable", f"{level} needs {key}"
    reserved = [peek(config, key, "cpu") for key in ("kubeReserved", "systemReserved")]
    if config.get("cpuManagerPolicy") == "static" and not any([*reserved, config.get("reservedSystemCPUs")]):
        yield "cpuManagerPolicy", "static needs a reserved cpu"
    if config.get("memoryManagerPolicy") == "Static" and not config.get("reservedMemory"):
        yield "memoryManagerPolicy", "Static needs reservedMemory"


def containerd(ours: Config, config: Config) -> Errors:
    yield from _changed(ours, config, {"the rest of the file": "version"})
    if peek(config, "grpc", "address") not in (None, _SOCKET):
        yield ("grpc", "address"), "cannot be changed, since the kubelet relies on it"
    if {*_CRI, "io.containerd.snapshotter.v1.overlayfs"} & set(config.get("disabled_plugins", ())):
        yield ("disabled_plugins",), "cannot disable CRI or overlayfs, which the kubelet relies on"
    for key in ("disabled_plugins", "required_plugins"):
        if any(str(name).count(".") < 3 for name in config.get(key, ())):
            yield (key,), "wanted each plugin's full name, as in io.containerd.snapshotter.v1.zfs"
    if peek(config, "debug", "level") not in (None, "", "trace", "debug", "info", "warn", "error", "fatal", "panic"):
        yield ("debug", "level"), "wanted trace, debug, info, warn, error, fatal or panic"
    for plugin in _CRI:
        here, settings = ("plugins", plugin), peek(config, "plugins", plugin)
        if peek(settings, "registry", "config_path") and peek(settings, "registry", "mirrors"):
            yield (*here, "registry", "mirrors"), "cannot be set beside config_path"
        if peek(settings, "cni", "bin_dir") and peek(settings, "cni", "bin_dirs"):
            yield (*here, "cni", "bin_dir"), "cannot be set beside bin_dirs"
        if peek(settings, "cni", "conf_dir") not in (None, "/etc/cni/net.d"):
            yield (*here, "cni", "conf_dir"), "cannot be changed, since the pod network relies on it"
        default = peek(settings, "containerd", "default_runtime_name")
        if default not in (None, "runc", *(peek(settings, "containerd", "runtimes") or ())):
            yield (*here, "containerd", "default_runtime_name"), "names no entry of runtimes"
        for key in ("image_pull_progress_timeout", "drain_exec_sync_io_timeout"):
            if error := tables.type_error("duration", peek(settings, key) or "0"):
                yield (*here, key), error


def sysctl(theirs: Mapping[str, str | None]) -> Errors:
    for key, value in theirs.items():
        name = key.replace("/", ".")
        if name.partition(".")[0] not in _KERNEL:
            yield (key,), f"wanted a sysctl under one of {', '.join(_KERNEL)}"
        elif name in _FORWARDING and (value != "1" if name == _FORWARDING[0] else value == "0"):
            yield (key,), "cannot be turned off, since the pod network relies on it"
        elif name == "net.bridge.bridge-nf-call-iptables" and value == "0":
            yield (key,), "cannot be turned off, since a pod's way to a Service relies on it"
        elif value in ("true", "false"):
            yield (key,), "wanted 1 or 0, since the kernel reads neither true nor false"
