"""Simulated nodes: Node objects shaped as each scale set's would be, and a process that renews their leases.

Nothing runs on them. A pod that is scheduled to one stays Pending, and only a forced delete removes it.
"""

import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from kilonode.core.model.machines import Machine
from kilonode.rehearsal.api import Api, ApiError

LABEL = "kilonode/simulated"
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
# A kubelet renews every 10 s. Just inside the 50 s that a node may be silent, one machine can serve many more.
_RENEWAL_SECONDS = 30
_THREADS = 8


def shares(sets: Sequence[Machine], number: int) -> list[int]:
    """Divides nodes among scale sets in proportion to their maxima."""
    ends = [number * end // max(sum(s.max for s in sets), 1) for end in accumulate(s.max for s in sets)]
    return [end - start for start, end in pairwise([0, *ends])]


def node(spec: Machine, name: str, provider_id: str = "") -> dict[str, Any]:
    """Without a provider id it is in no scale set, and the autoscaler and repair leave it alone."""
    size = spec.size
    resources = {"cpu": str(size.vcpus), "memory": f"{size.memory_gib}Gi"} | spec.node_template("resources")
    labels = {LABEL: "true", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    labels["node.kubernetes.io/instance-type"] = size.name
    taints = [
        {"key": key, "value": value.partition(":")[0], "effect": value.partition(":")[2]}
        for key, value in spec.node_template("taint").items()
    ]
    return {
        "metadata": {"name": name, "labels": labels | spec.node_template("label")},
        "spec": {"taints": taints, "providerID": provider_id},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": _now()}],
        },
    }


def requests(spec: Machine, per_node: int) -> dict[str, str]:
    """Of a pod that fits that many times on a node, and leaves a twentieth for DaemonSets."""
    size, share = spec.size, 0.95 / per_node
    return {"cpu": f"{size.vcpus * share * 1000:.0f}m", "memory": f"{size.memory_gib * share * 1024:.0f}Mi"}


def register(api: Api, nodes: Sequence[dict[str, Any]]) -> None:
    def one(body: dict[str, Any]) -> None:
        made = api.request("POST", "/api/v1/nodes", body)["metadata"]
        # Every new Node is tainted not-ready. Lifting that here means that all can take pods when this returns.
        api.request("PATCH", f"/api/v1/nodes/{made['name']}", {"spec": body["spec"]})
        owner = {"apiVersion": "v1", "kind": "Node", "name": made["name"], "uid": made["uid"]}
        metadata = {"name": made["name"], "labels": {LABEL: "true"}, "ownerReferences": [owner]}
        api.request("POST", _LEASES, {"metadata": metadata, "spec": {"renewTime": _now()}})

    with ThreadPoolExecutor(_THREADS) as threads:
        list(threads.map(one, nodes))


def silence(api: Api, name: str) -> None:
    """Its lease is renewed no more."""
    with suppress(ApiError):
        api.request("PATCH", f"{_LEASES}/{name}", {"metadata": {"labels": {LABEL: None}}})


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _renew_for_ever(api: Api) -> None:
    def renew(lease: dict[str, Any]) -> None:
        with suppress(ApiError):
            api.request("PATCH", f"{_LEASES}/{lease['metadata']['name']}", {"spec": {"renewTime": _now()}}, timeout=10)

    with ThreadPoolExecutor(_THREADS) as threads:
        while True:
            due = time.monotonic() + _RENEWAL_SECONDS
            try:
                list(threads.map(renew, api.items(f"{_LEASES}?labelSelector={LABEL}")))
                time.sleep(max(due - time.monotonic(), 0))
            except ApiError:
                time.sleep(1)


if __name__ == "__main__":
    _renew_for_ever(Api(Path(sys.argv[1])))
