"""Azure resources by type, and the references between them."""

from collections.abc import Iterable
from typing import Any

from kilonode.core.model.resources import Resource, Stack, Unknown, peek


def kind(resource: Resource) -> str:
    """`compute:VirtualMachine`, whatever the API version in the token.

    A generic resource gives its ARM type, and so does a deployment of one resource.
    """
    package, _, rest = resource.type.partition(":")
    module, _, name = rest.partition(":")
    if not package.startswith("azure-native"):
        return f"{package}:{name}"
    found = f"{module.partition('/')[0]}:{name}"
    if found == "resources:Resource":
        parts = (peek(resource.inputs, key) for key in ("resourceProviderNamespace", "resourceType"))
        return "/".join(map(str, parts)).lower()
    inside = peek(resource.inputs, "properties", "template", "resources")
    if found == "resources:Deployment" and isinstance(inside, list) and len(inside) == 1:
        words = str(peek(inside[0], "type")).lower().split("/")
        return f"{words[0]}/{words[-1]}"
    return found


def among(resources: Iterable[Resource], *kinds: str) -> list[Resource]:
    return [resource for resource in dict.fromkeys(resources) if kind(resource) in kinds]


def azure_name(resource: Resource) -> str:
    """The name in Azure, which is an input named after the type unless Pulumi chose it."""
    wanted = f"{kind(resource).partition(':')[2]}name".lower()
    given = next((peek(resource.inputs, key) for key in resource.inputs if key.lower() == wanted), None)
    return str(given or resource.outputs.get("name") or resource.name).lower()


def referred(stack: Stack, owner: Resource, key: str, reference: Any, wanted: str) -> list[Resource]:
    """The resources of a kind that `{id: ...}`, found under one of the owner's inputs, may stand for.

    A known id names its resource. An unknown one came from the resources that the engine lists for that input.
    """
    if reference is None:
        return []
    sources = among(owner.sources.get(key, []), wanted)
    target = reference if isinstance(reference, Unknown) else peek(reference, "id")
    if not isinstance(target, str):
        return sources or among(owner.dependencies, wanted)
    path = f"{target.lower()}/"
    return [resource for resource in among(stack.resources, wanted) if _is_at(resource, path)] or sources


def _is_at(resource: Resource, path: str) -> bool:
    if known := resource.outputs.get("id"):
        return path.startswith(f"{known.lower()}/")
    parents = {"resourcegroups": "resourceGroupName", "virtualnetworks": "virtualNetworkName"}
    segments = {segment: peek(resource.inputs, key) for segment, key in parents.items()}
    segments[kind(resource).partition(":")[2] + ("es" if kind(resource).endswith("s") else "s")] = azure_name(resource)
    return all(f"/{segment}/{name}/".lower() in path for segment, name in segments.items() if name)


def parents(stack: Stack, child: Resource, key: str, wanted: str) -> list[Resource]:
    """The parent that a child names in an input such as `virtualNetworkName`."""
    name, group = peek(child.inputs, key), peek(child.inputs, "resourceGroupName")
    return among(child.sources.get(key, []), wanted) or [
        resource
        for resource in among(stack.resources, wanted)
        if azure_name(resource) == str(name).lower() and peek(resource.inputs, "resourceGroupName") in (group, None)
    ]


def upstream(resources: Iterable[Resource]) -> list[Resource]:
    """The resources, and all that they depend on."""
    found = list(resources)
    seen = set(found)
    for resource in found:
        fresh = [dependency for dependency in resource.dependencies if dependency not in seen]
        seen.update(fresh)
        found += fresh
    return found
