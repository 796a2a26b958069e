"""The little that repair keeps of each Node, pod and scale set."""

import json
import re
from collections.abc import Mapping

from kilonode.core import names

from ..client import Json
from ..service import epoch
from .decision import faults
from .decision.fleet import Condition, Devices, Node, Pod, ScaleSet, Wait
from .decision.nodes import managed_keys

UNFINISHED = "fieldSelector=status.phase!=Succeeded,status.phase!=Failed"
_INSTANCE = re.compile(
    r"(?i)azure://(/subscriptions/[-\w]+/resourceGroups/[-\w.()]+/providers/Microsoft\.Compute/"
    r"virtualMachineScaleSets/[-\w]+/virtualMachines/\d+)",
    re.ASCII,
)
_CONDITIONS = {
    *("Ready", names.PREFLIGHT, names.MAINTENANCE, names.CHECK_BROKEN),
    *(*names.FATAL, *names.DEGRADED, *faults.DETECTED),
}


def node(body: Json) -> Node:
    metadata, spec, status = body["metadata"], body.get("spec", {}), body.get("status", {})
    annotations, instance = metadata.get("annotations", {}), _INSTANCE.fullmatch(spec.get("providerID", ""))
    return Node(
        name=metadata["name"],
        uid=metadata["uid"],
        version=metadata["resourceVersion"],
        vm=instance[1] if instance else "",
        boot=status.get("nodeInfo", {}).get("bootID", "")[:64],
        labels=metadata.get("labels", {}),
        taints=spec.get("taints", []),
        unschedulable=spec.get("unschedulable", False),
        cordoned_for=annotations.get(names.CORDONED, ""),
        # Whoever types `false` or `Off` means the same.
        marked=names.MARK in annotations and annotations[names.MARK].lower() not in ("on", "true"),
        managed=annotations.get(names.MANAGED),
        # A node writes these itself, and they reach the ledger and the alerts.
        conditions={
            each["type"]: Condition(each["status"], each.get("reason", "")[:64], each.get("message", "")[:400])
            for each in status.get("conditions", [])
            if each["type"] in _CONDITIONS
        },
        gpus=_devices(status, "nvidia.com/"),
        ports=_devices(status, "rdma/"),
    )


def pod(body: Json) -> Pod | None:
    """None for a pod that belongs to its node, and so keeps no node in use."""
    metadata, spec = body["metadata"], body["spec"]
    owners = {owner["kind"]: owner["name"] for owner in metadata.get("ownerReferences", [])}
    if owners.keys() & {"DaemonSet", "Node"}:
        return None
    labels = metadata.get("labels", {})
    gang = (
        labels.get("scheduling.x-k8s.io/pod-group")
        or metadata.get("annotations", {}).get("scheduling.k8s.io/group-name")
        or spec.get("schedulingGroup", {}).get("podGroupName", "")
    )
    wait = None
    if not spec.get("nodeName") and not spec.get("schedulingGates"):
        tolerated = frozenset(each.get("key", "") for each in spec.get("tolerations", []))
        wait = Wait(gang, frozenset(spec.get("nodeSelector", {}).items()), tolerated, "kueue.x-k8s.io/podset" in labels)
    gpus = sum(_count(each.get("resources", {}).get("limits", {}), "nvidia.com/") for each in spec["containers"])
    return Pod(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        node=spec.get("nodeName", ""),
        owner=next(iter(owners.values()), metadata["name"]),
        is_service=bool(owners.keys() & {"ReplicaSet", "StatefulSet"}) and not gang and not gpus,
        gpus=gpus,
        in_gang=bool(gang),
        created=epoch(metadata["creationTimestamp"]),
        terminating="deletionTimestamp" in metadata,
        of_a_job="Job" in owners,
        wait=wait,
    )


def scale_set(body: Json, before: ScaleSet | None) -> ScaleSet:
    """Its tags change together with its model. The autoscaler reads the same ones for the labels and taints."""
    tags = body.get("tags") or {}
    # Whether a running VM has GPUs does not change with its pool's size.
    labels = {key: value for key, value in names.node_template(tags, "label").items() if key != names.GPU_LABEL}
    taints = []
    for key, text in names.node_template(tags, "taint").items():
        value, _, effect = text.rpartition(":")
        taints.append({"key": key, "effect": effect} | ({"value": value} if value else {}))
    return ScaleSet(
        size=body["sku"]["name"],
        min=int(least) if (least := tags.get("min", "")).isdecimal() else 0,
        revision=tags.get(names.REVISION_TAG, ""),
        max_unavailable=tags.get(names.MAX_UNAVAILABLE_TAG, ""),
        labels=labels,
        taints=taints,
        ever_managed=managed_keys(labels, taints) | (before.ever_managed if before else frozenset()),
        gpus=_count(names.node_template(tags, "resources"), names.GPU),
    )


def shares(cohort: Json | None) -> dict[str, dict[str, int]]:
    """The nodes of each team, by fabric or pool."""
    try:
        placed = json.loads(cohort["metadata"]["annotations"][names.SHARES])["placed"] if cohort else {}
        return {team: {flavor: int(nodes) for flavor, nodes in own.items()} for team, own in placed.items()}
    except (AttributeError, KeyError, TypeError, ValueError):  # An edit by hand must not stop repair.
        return {}


def _devices(status: Json, prefix: str) -> Devices:
    return Devices(_count(status.get("capacity", {}), prefix), _count(status.get("allocatable", {}), prefix))


def _count(resources: Mapping[str, str], prefix: str) -> int:
    """The API writes a thousand as 1k."""
    counts = (text.replace("k", "000") for name, text in resources.items() if name.startswith(prefix))
    return sum(int(count) for count in counts if count.isdecimal())
