"""The pods that a Kubernetes object would make. Objects come from users' files, so any field may have any shape."""

from kilonode.core.model.values import at
from kilonode.core.objects import Object, pod_specs
from kilonode.core.report import Resource


def is_object(resource: Resource) -> bool:
    return resource.type.startswith("kubernetes:") and "kind" in resource.inputs


def own_kind(resource: Resource) -> str:
    """Empty for a custom kind, which may share a name with one of Kubernetes' own."""
    group = resource.type.split(":")[1].partition("/")[0]
    return str(resource.inputs["kind"]) if "." not in group or group.endswith(".k8s.io") else ""


def namespace(resource: Resource) -> str:
    return str(at(resource.inputs, "metadata.namespace") or "default")


def label(resource: Resource) -> str:
    return f"{resource.inputs['kind']} {resource.name}"


def specs(resource: Resource | None) -> list[Object]:
    if not resource or own_kind(resource) == "CustomResourceDefinition":
        return []
    return list(pod_specs(resource.inputs.get("spec")))
