"""Kubernetes objects as plain data."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kilonode.core.model.values import items

Object = dict[str, Any]
ADMISSION = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
HOOKS = (*ADMISSION, "APIService")

HELM_RELEASE = "kubernetes:helm.sh/v3:Release"
"""Pulumi's type of the resources that install Kueue and JobSet."""
CLUSTER_WIDE = {
    (group, kind)
    for group, kinds in {
        "": "Namespace Node PersistentVolume",
        "admissionregistration.k8s.io": "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding "
        "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding "
        "ValidatingWebhookConfiguration",
        "apiextensions.k8s.io": "CustomResourceDefinition",
        "apiregistration.k8s.io": "APIService",
        "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
        "kueue.x-k8s.io": "AdmissionCheck ClusterQueue Cohort ResourceFlavor Topology WorkloadPriorityClass",
        "networking.k8s.io": "IngressClass ServiceCIDR",
        "node.k8s.io": "RuntimeClass",
        "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding",
        "resource.k8s.io": "DeviceClass",
        "scheduling.k8s.io": "PriorityClass",
        "storage.k8s.io": "CSIDriver StorageClass VolumeAttributesClass",
    }.items()
    for kind in kinds.split()
}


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


def group_and_kind(body: Object) -> tuple[str, str]:
    return str(body.get("apiVersion")).rpartition("/")[0], str(body.get("kind"))


def cluster_wide(objects: Sequence[Object]) -> set[tuple[str, str]]:
    """The groups and kinds that have no namespace, with those that CRDs among these objects define."""
    specs = (at(body, "spec") for body in objects if body.get("kind") == "CustomResourceDefinition")
    defined = (spec for spec in specs if spec.get("scope") == "Cluster")
    return CLUSTER_WIDE | {(str(spec.get("group")), str(at(spec, "names").get("kind"))) for spec in defined}


def drop_stray_namespaces(objects: Sequence[Object]) -> None:
    """As the API server does, from the objects whose kind has none."""
    kinds = cluster_wide(objects)
    for body in objects:
        if group_and_kind(body) in kinds:
            at(body, "metadata").pop("namespace", None)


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


def tolerates(toleration: object, key: str, value: str, effect: str) -> bool:
    """Whether it matches that taint."""
    given = at(toleration)
    return (
        (given.get("key") or key) == key
        and (given.get("effect") or effect) == effect
        and (given.get("operator") == "Exists" or (given.get("value") or "") == value)
    )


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
