"""The fields of a Kubernetes object that do not change in place.

pulumi-kubernetes replaces the object for those in its own table. It sends any other change on, and the API server
refuses it if the field is immutable.
"""

import re
from typing import Any

from kilonode.core.model.values import at, changed, items, unknown_at
from kilonode.core.objects import CLUSTER_WIDE, group_and_kind
from kilonode.core.quantities import quantity
from kilonode.core.refusals.objects import REPLACED_FOR
from kilonode.offline.cloud import Properties


def _spec(names: str) -> tuple[str, ...]:
    return tuple(f"spec.{name}" for name in names.split())


_REPLACED = {
    **{kind: _spec(keys) for kind, keys in REPLACED_FOR.items()},
    "apps:DaemonSet": _spec("selector"),
    "apps:Deployment": _spec("selector"),
    "batch:Job": _spec("completions parallelism selector template"),
    "core:Pod": _spec(
        "affinity automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks hostAliases hostIPC hostNetwork "
        "hostPID hostname imagePullSecrets nodeName nodeSelector overhead preemptionPolicy priority priorityClassName "
        "readinessGates restartPolicy runtimeClassName schedulerName securityContext serviceAccount serviceAccountName "
        "shareProcessNamespace subdomain terminationGracePeriodSeconds volumes"
    ),
    "core:ResourceQuota": _spec("scopes"),
    "core:Secret": ("type",),
    "core:Service": _spec("clusterIP"),
    "rbac.authorization.k8s.io:ClusterRoleBinding": ("roleRef",),
    "rbac.authorization.k8s.io:RoleBinding": ("roleRef",),
    "storage.k8s.io:StorageClass": ("parameters", "provisioner"),
}
# The provider replaces for these too, so that the pods that read them restart.
_DATA = {"core:ConfigMap": ("binaryData", "data"), "core:Secret": ("data", "stringData")}
_OF_A_CONTAINER = (
    "args command env image imagePullPolicy lifecycle livenessProbe ports readinessProbe resources securityContext "
    "stdin stdinOnce terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir"
)

# With the value that the API server gives to each when it is left out.
_REFUSED: dict[str, dict[str, Any]] = {
    "apiextensions.k8s.io:CustomResourceDefinition": dict.fromkeys(_spec("group names.kind names.plural scope")),
    "apps:ReplicaSet": {"spec.selector": None},
    "batch:Job": {"spec.completionMode": "NonIndexed"}
    | dict.fromkeys(_spec("backoffLimitPerIndex managedBy podFailurePolicy successPolicy")),
    "core:PersistentVolume": {"spec.volumeMode": "Filesystem"},
    "core:PersistentVolumeClaim": {"spec.volumeMode": "Filesystem"}
    | dict.fromkeys(_spec("dataSource dataSourceRef resources.limits")),
    "discovery.k8s.io:EndpointSlice": {"addressType": None},
    "networking.k8s.io:IngressClass": {"spec.controller": None},
    "node.k8s.io:RuntimeClass": {"handler": None},
    "resource.k8s.io:ResourceClaim": {"spec": None},
    "resource.k8s.io:ResourceClaimTemplate": {"spec": None},
    "scheduling.k8s.io:PriorityClass": {"value": 0, "preemptionPolicy": "PreemptLowerPriority"},
    "storage.k8s.io:CSIDriver": {"spec.attachRequired": True, "spec.volumeLifecycleModes": ["Persistent"]},
    "storage.k8s.io:StorageClass": {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"},
    "storage.k8s.io:VolumeAttributesClass": {"driverName": None, "parameters": None},
}
# These can be set, and then stay.
_REFUSED_ONCE_SET = {
    "core:ConfigMap": "immutable",
    "core:PersistentVolume": "spec.nodeAffinity",
    "core:Secret": "immutable",
}
_MUTABLE_IN_A_POD = ("activeDeadlineSeconds", "schedulingGates", "tolerations")


def replacing(type_token: str, old: Properties, new: Properties, *, mutable_data: bool = False) -> list[str]:
    kind = _kind(type_token)
    paths = ["metadata.name", *_REPLACED.get(kind, ())]
    if not mutable_data or new.get("immutable"):
        paths += _DATA.get(kind, ())
    found = [path for path in paths if at(old, path) != at(new, path)]
    namespaces = {at(side, "metadata.namespace") or "default" for side in (old, new)}
    if len(namespaces) > 1 and group_and_kind(new) not in CLUSTER_WIDE:
        found.append("metadata.namespace")
    for path in _spec("containers initContainers") if kind == "core:Pod" else ():
        was, now = ([[at(c, key) for key in _OF_A_CONTAINER.split()] for c in items(side, path)] for side in (old, new))
        if was != now:
            found.append(path)
    return found


def refused(type_token: str, old: Properties, new: Properties) -> list[str]:
    kind = _kind(type_token)
    fields = dict(_REFUSED.get(kind, {}))
    if (path := _REFUSED_ONCE_SET.get(kind)) and at(old, path):
        fields[path] = None
    if kind == "core:Pod":
        keys = changed(at(old, "spec") or {}, at(new, "spec") or {})
        fields |= {f"spec.{key}": None for key in keys if key not in _MUTABLE_IN_A_POD}

    def differs(path: str) -> bool:
        was, now = (fields[path] if at(side, path) is None else at(side, path) for side in (old, new))
        return was != now and not unknown_at(new, path)

    found = list(filter(differs, fields))
    if kind == "core:PersistentVolumeClaim":
        was, now = (quantity(at(side, "spec.resources.requests.storage")) for side in (old, new))
        if 0 < now < was:
            found.append("spec.resources.requests.storage, which can only grow")
    return found


def _kind(type_token: str) -> str:
    """With the group, since a custom kind may also be called Job or Service."""
    return re.sub(r"^kubernetes:|/[^:]*", "", type_token)
