"""What it means for a namespace to be a team's: which of its pods the teams' admission policy refuses."""

from collections.abc import Iterator
from typing import Any

from kilonode.changes import pods
from kilonode.changes.effects import Effect, Harm, listed
from kilonode.changes.surroundings import Surroundings, cluster_of
from kilonode.changes.update import Step
from kilonode.core.model.values import at, items
from kilonode.core.objects import Object, containers
from kilonode.core.refusals.objects import TEAM_LABEL
from kilonode.core.report import Resource

_HOST_NETWORK = "kilonode/host-network"
# These follow the policy `kilonode-teams`, which is written in CEL. A test holds the two together.
_BORROW, _BORROWERS_GRACE = "kilonode-borrow", 120
_CAPABILITIES = (
    "IPC_LOCK AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID "
    "SYS_CHROOT"
)
_VOLUMES = "emptyDir configMap secret projected downwardAPI persistentVolumeClaim ephemeral csi image"
_HANDLERS = ("livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop")


def of_namespace(step: Step, around: Surroundings) -> Iterator[Effect]:
    old, new = _labels(step.old), _labels(step.new)
    if TEAM_LABEL in old and TEAM_LABEL not in new:
        text = "is no longer a team's: its pods go on, and new ones lose the team's limits and its way onto its nodes"
        yield Effect(Harm.CUTS_OFF, text)
    if TEAM_LABEL not in new or around.is_first(step):
        return
    if TEAM_LABEL not in old:
        text = "becomes a team's: running pods go on, but new ones with hostPath, privileged, hostNetwork and the like"
        yield Effect(Harm.CHANGES if step.op == "create" else Harm.CUTS_OFF, f"{text} are refused")
    elif _may_use_host_network(step.old) and not _may_use_host_network(step.new):
        yield Effect(Harm.CUTS_OFF, "running pods go on, but new ones with hostNetwork or a hostPort are refused")
    else:
        return
    inside = around.workloads.get((cluster_of(step.resource), str(at(step.resource.inputs, "metadata.name"))), [])
    if refused := [f"{pods.label(one)} ({why})" for one in inside if (why := _refused(one, around))]:
        yield Effect(Harm.CUTS_OFF, f"the pods of {listed(refused)} could not be made again")
    if step.op == "create":
        text = "if the namespace exists already, as one that kubectl made, the update fails, since Pulumi adopts none"
        yield Effect(Harm.CHANGES, text)


def of_workload(workload: Resource, around: Surroundings) -> Iterator[Effect]:
    if why := _refused(workload, around):
        yield Effect(Harm.CUTS_OFF, f"its namespace is a team's, which refuses its new pods ({why})")


def _labels(namespace: Resource | None) -> dict[str, Any]:
    labels = at(namespace and namespace.inputs, "metadata.labels")
    return labels if isinstance(labels, dict) else {}


def _may_use_host_network(namespace: Resource | None) -> bool:
    return _labels(namespace).get(_HOST_NETWORK) == "allowed"


def _refused(workload: Resource, around: Surroundings) -> str:
    name = pods.namespace(workload)
    namespace = around.find("Namespace", name, workload)
    if TEAM_LABEL not in _labels(namespace):
        return ""
    found: list[str] = []
    for spec in pods.specs(workload):
        found += [*_takes_nodes(spec, name), *_controls_node(spec)]
        if not _may_use_host_network(namespace):
            found += _uses_host_network(spec)
        priority_class = around.find("PriorityClass", spec.get("priorityClassName"), workload)
        priority = at(priority_class and priority_class.inputs, "value")
        if _exceeds(priority, 0) or str(spec.get("priorityClassName")).startswith("system-"):
            found.append("a priority above 0")
    return ", ".join(dict.fromkeys(found))


def _exceeds(value: Any, limit: int) -> bool:
    return isinstance(value, int | float) and value > limit


def _takes_nodes(spec: Object, team: str) -> Iterator[str]:
    borrows = spec.get("priorityClassName") == _BORROW
    if spec.get("nodeName"):
        yield "nodeName"
    for toleration in items(spec, "tolerations"):
        key = at(toleration, "key")
        own = at(toleration, "operator") in (None, "", "Equal") and at(toleration, "value") == team
        if not key:
            yield "a toleration with no key"
        elif key == "CriticalAddonsOnly" or (key == TEAM_LABEL and not own and not borrows):
            yield f"a toleration of {key}"
    if borrows and _exceeds(spec.get("terminationGracePeriodSeconds"), _BORROWERS_GRACE):
        yield "terminationGracePeriodSeconds"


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
