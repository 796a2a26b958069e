"""What a team's pod may not have. A test holds this to the policy `kilonode-teams`, which is written in CEL."""

from collections.abc import Iterator, Mapping
from typing import Any

from kilonode.core.model.values import at, items
from kilonode.core.objects import Object, containers
from kilonode.core.quantities import quantity

_GRACE_SECONDS = 120
_CAPABILITIES = (
    "IPC_LOCK AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID "
    "SYS_CHROOT SYS_PTRACE"
)
_VOLUMES = "emptyDir configMap secret projected downwardAPI persistentVolumeClaim ephemeral csi image"
_HANDLERS = ("livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop")


def may_use_host_network(namespace_labels: Mapping[str, Any]) -> bool:
    return namespace_labels.get("kilonode/host-network") == "allowed"


def refused(spec: Object, namespace_labels: Mapping[str, Any], priority: Any) -> list[str]:
    """`priority` is the value of the pod's PriorityClass."""
    found = [*_takes_nodes(spec), *_controls_node(spec)]
    if not may_use_host_network(namespace_labels):
        found += _uses_host_network(spec)
    if _exceeds(priority, 0) or str(spec.get("priorityClassName")).startswith("system-"):
        found.append("a priority above 0")
    return list(dict.fromkeys(found))


def _exceeds(value: Any, limit: int) -> bool:
    return isinstance(value, int | float) and value > limit


def _takes_nodes(spec: Object) -> Iterator[str]:
    if spec.get("nodeName"):
        yield "nodeName"
    for toleration in items(spec, "tolerations"):
        if not (key := at(toleration, "key")):
            yield "a toleration with no key"
        elif key == "CriticalAddonsOnly":
            yield f"a toleration of {key}"
    limits = [own for each in items(spec, "containers") if isinstance(own := at(each, "resources.limits"), dict)]
    has_gpus = any(name.startswith("nvidia.com/") and quantity(own[name]) for own in limits for name in own)
    if has_gpus and _exceeds(spec.get("terminationGracePeriodSeconds"), _GRACE_SECONDS):
        yield f"a terminationGracePeriodSeconds over {_GRACE_SECONDS}"


def _controls_node(spec: Object) -> Iterator[str]:
    yield from (name for name in ("hostPID", "hostIPC") if spec.get(name))
    for container in containers(spec):
        if at(container, "securityContext.privileged"):
            yield "privileged"
        if at(container, "securityContext.procMount") not in (None, "Default"):
            yield "procMount"
        added = items(container, "securityContext.capabilities.add")
        yield from (f"the capability {name}" for name in added if name not in _CAPABILITIES.split())
    for volume in items(spec, "volumes"):
        if isinstance(volume, dict):
            yield from (kind for kind in volume if kind not in ("name", *_VOLUMES.split()))


def _uses_host_network(spec: Object) -> Iterator[str]:
    if spec.get("hostNetwork"):
        yield "hostNetwork"
    for container in containers(spec):
        if any(at(port, "hostPort") for port in items(container, "ports")):
            yield "hostPort"
        if any(at(container, f"{handler}.{way}.host") for handler in _HANDLERS for way in ("httpGet", "tcpSocket")):
            yield "a probe's host"
