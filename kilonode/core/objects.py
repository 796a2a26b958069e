"""Kubernetes objects as plain data."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kilonode.core.model.values import items

Object = dict[str, Any]
ADMISSION = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
HOOKS = (*ADMISSION, "APIService")


class Identity(NamedTuple):
    """What makes two objects the same one to an API server."""

    group: str
    kind: str
    namespace: str
    name: str

    @property
    def resource_name(self) -> str:
        """For Pulumi. The kind is in the URN already. Writing `namespace: default` renames nothing."""
        return self.name if self.namespace == "default" else f"{self.namespace}/{self.name}"


def identity(body: Object) -> Identity:
    metadata = body["metadata"]
    group = body["apiVersion"].rpartition("/")[0]
    return Identity(group, body["kind"], metadata.get("namespace") or "default", metadata["name"])


def at(value: object, *keys: str) -> Object:
    """The mapping there, or an empty one: below its metadata, a user's object may have any shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def pod_of(workload: Object) -> Object:
    return at(workload, "spec", "template", "spec")


def pod_specs(value: object) -> Iterator[Object]:
    """At any depth, as in a custom resource's pod templates."""
    if isinstance(value, dict) and "containers" in value:
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from pod_specs(child)


def containers(spec: Object) -> list[Any]:
    return items(spec, "containers") + items(spec, "initContainers")


def images(value: object) -> list[str]:
    """Of every pod template in it. One that is not text, such as an unknown, is left out."""
    found = (at(container).get("image") for spec in pod_specs(value) for container in containers(spec))
    return [image for image in found if isinstance(image, str)]


def _services(body: Object) -> list[Object]:
    if body["kind"] in ADMISSION:
        return [at(webhook, "clientConfig", "service") for webhook in items(body, "webhooks")]
    if body["kind"] == "CustomResourceDefinition":
        return [at(body, "spec", "conversion", "webhook", "clientConfig", "service")]
    return [at(body, "spec", "service")] if body["kind"] == "APIService" else []


def servers(body: Object, objects: list[Object]) -> list[Object]:
    """The workloads behind the Services that a webhook configuration, a CRD or an APIService names."""
    names = [(service.get("namespace"), service.get("name")) for service in _services(body) if service]
    selectors = [
        (found.namespace, at(each, "spec", "selector"))
        for each in (objects if names else ())
        if (found := identity(each))[:2] == ("", "Service") and found[2:] in names
    ]
    return [
        each
        for namespace, selector in selectors
        for each in objects
        if selector
        and (found := identity(each)).group == "apps"
        and found.namespace == namespace
        and selector.items() <= at(each, "spec", "template", "metadata", "labels").items()
    ]
