"""Carries out what the decision asks of the Kubernetes API."""

from kilonode.core import names

from ..client import Api, CallFailed, Json
from ..events import Events
from .decision.actions import Change, Evict, Forget

Write = Change | Evict | Forget


def apply(action: Write, api: Api, events: Events) -> None:
    node = action.node
    match action:
        case Change():
            api.call("PATCH", f"/api/v1/nodes/{node.name}", _patch(action))
            for event in action.events:
                events.record(node.name, *event, uid=node.uid)
        case Evict(pod=pod, why=why):
            # So that a job can save its work, and its failure policy sees a disruption.
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
            eviction["deleteOptions"] = {"preconditions": {"uid": pod.uid}}
            try:
                api.call("POST", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction", eviction)
            except CallFailed as error:
                if error.status != 429:  # A disruption budget says no.
                    raise
            else:
                events.record(node.name, "Evicted", f"{pod.namespace}/{pod.name}: {why}", uid=node.uid)
        case Forget():
            # Until the Node is deleted its pods stay Terminating, and their Job cannot restart.
            api.call("DELETE", f"/api/v1/nodes/{node.name}", {"preconditions": {"uid": node.uid}})
            events.record(node.name, "DeletedNode", "Its VM is gone", uid=node.uid)


def _patch(change: Change) -> Json:
    """It fails if the Node has changed since it was judged."""
    node, wanted = change.node, change.wanted
    metadata = {
        "resourceVersion": node.version,
        "labels": dict.fromkeys(node.labels) | wanted.labels,
        "annotations": {names.CORDONED: wanted.cordoned_for or None, names.MANAGED: wanted.managed},
    }
    return {"metadata": metadata, "spec": {"unschedulable": wanted.unschedulable or None, "taints": wanted.taints}}
