"""Waits for Kubernetes objects as pulumi-kubernetes does, as far as a rehearsal's few workers and images allow."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kilonode.core import objects
from kilonode.core.errors import ToolFailed
from kilonode.core.model.resources import Resource, peek
from kilonode.core.objects import images

_TIMEOUT = "--timeout=280s"


def servers(resources: Sequence[Resource]) -> list[Resource]:
    """Of webhooks and APIServices. Other workloads are not awaited, since they may need nodes that are not here."""
    return [server for hook in filter(_is_hook, resources) for server in _named_servers(hook, resources)]


def checks(resources: Sequence[Resource], has_image: Callable[[str], bool]) -> list[Resource]:
    """The Jobs that an update waits for, as far as they can run."""
    jobs = (resource for resource in resources if resource.is_kubernetes and resource.inputs["kind"] == "Job")
    awaited = (job for job in jobs if job.get("metadata", "annotations", "pulumi.com/skipAwait") == "false")
    return [job for job in awaited if all(map(has_image, images(job.inputs)))]


def verdict(kubectl: Callable[..., str], job: Mapping[str, Any]) -> bool:
    """Whether it has passed. As for the provider, it has failed only at its limit of retries or of time."""
    name, namespace = job["metadata"]["name"], job["metadata"].get("namespace", "default")
    found = json.loads(kubectl("get", "job", name, f"--namespace={namespace}", "--output=json"))
    conditions = {each["type"]: each.get("reason") for each in found["status"].get("conditions", [])}
    if (reason := conditions.get("Failed")) in ("BackoffLimitExceeded", "DeadlineExceeded"):
        raise ToolFailed(f"the Job {name} has failed: {reason}")
    return "Complete" in conditions


def left_out(resources: Sequence[Resource], has_image: Callable[[str], bool]) -> list[Resource]:
    """Servers that cannot run, and what would call them.

    An APIService with no server breaks discovery and the deletion of namespaces, and a webhook refuses objects.
    """
    named = {hook: _named_servers(hook, resources) for hook in resources if _is_hook(hook)}
    missing = {server for found in named.values() for server in found if not all(map(has_image, images(server.inputs)))}
    return [resource for resource in resources if resource in missing or missing & {*named.get(resource, ())}]


def settle(kubectl: Callable[..., str], body: Mapping[str, Any], is_server: bool) -> None:
    annotations = peek(body, "metadata", "annotations") or {}
    if annotations.get("pulumi.com/skipAwait") == "true":
        return
    asked = annotations.get("pulumi.com/waitFor")
    if asked and (is_server or body["kind"] in (*objects.HOOKS, "CustomResourceDefinition")):
        for condition in json.loads(asked) if asked.startswith("[") else [asked]:
            kubectl("wait", f"--for={condition}", _TIMEOUT, "--filename=-", stdin=json.dumps(body))
    elif is_server:
        kubectl("rollout", "status", _TIMEOUT, "--filename=-", stdin=json.dumps(body))


def _is_hook(resource: Resource) -> bool:
    return resource.is_kubernetes and resource.inputs["kind"] in objects.HOOKS


def _named_servers(hook: Resource, resources: Sequence[Resource]) -> list[Resource]:
    by_identity = {objects.identity(each.inputs): each for each in resources if each.is_kubernetes}
    behind = objects.servers(hook.inputs, [each.inputs for each in by_identity.values()])
    return [by_identity[objects.identity(body)] for body in behind if body["kind"] != "DaemonSet"]
