"""Writes and deletes, with the effects and the failures that they have in Azure Resource Manager."""

import re
from collections.abc import Iterator

from kilonode.core.model.values import UNKNOWN, at, changed, items, strings
from kilonode.offline.cloud import SUBSCRIPTION, Cloud, Properties
from kilonode.offline.providers.azure import changes, compute, deployments, inferred, names, network, outputs
from kilonode.offline.providers.base import Refused, Unfinished

# A parent that lists these children deletes the others. The provider keeps them when the list is left out.
_INLINE = {
    "Microsoft.Network/networkSecurityGroups": ("securityRules",),
    "Microsoft.Network/routeTables": ("routes",),
    "Microsoft.Network/virtualNetworks": ("subnets", "virtualNetworkPeerings"),
}
_GROUP = rf"/subscriptions/{SUBSCRIPTION}/resourceGroups/[^/\s]+"
_NEEDED = re.compile(
    rf"{_GROUP}(/providers/[^/]+/[^/]+/[^/\s]+(/(subnets|images|secrets|blobServices/default/containers)/[^/\s]+)?)?",
    re.IGNORECASE,
)
_VAULT = "Microsoft.KeyVault/vaults"
_VERSION = "Microsoft.Compute/galleries/images/versions"

_TEMPLATE = "Microsoft.VirtualMachineImages/imageTemplates"
# These are written within the request, so a failure leaves nothing. Any other stays, with the state Failed.
_AT_ONCE = (
    *("/resourceGroups", "/userAssignedIdentities", "/roleAssignments", "/roleDefinitions"),
    *("/blobServices", "/containers", "/secrets"),
)
_SCRIPTS = ("/runCommands", "/deploymentScripts")


def plan(planned: Cloud, resource: Properties, *, creating: bool) -> None:
    """Refuses what can be told from the known values, and keeps the resource for those that follow."""
    with planned.lock:
        before = None if creating else planned.get(resource["id"])
        reasons = list(_reasons(planned, resource, before))
        reasons += [why for inner in deployments.resources(resource) for why in _reasons(planned, inner, inner)]
        if UNKNOWN not in resource["id"]:
            planned.put(resource)
    if reasons:
        raise Refused(*reasons)


def put(cloud: Cloud, resource: Properties, *, creating: bool) -> Properties:
    with cloud.lock:
        before = cloud.get(resource["id"])
        if creating and before and not resource["type"].endswith("/blobServices"):
            raise Refused(f"cannot create already existing resource {resource['id']}")
        if reasons := [*_missing(cloud, resource), *_reasons(cloud, resource, before)]:
            raise Refused(*reasons)
        failed = at(before, "provisioningState") == "Failed"
        if failed and resource["type"] == _TEMPLATE:
            raise Refused("Conflict: a template that has failed cannot be updated. Delete it")
        reasons = [] if cloud.lenient else list(inferred.image_template(cloud, resource))
        resource = outputs.stored(resource, before or {}, cloud)
        # With the body that it had, a script is not run again, and nothing says so.
        if before and resource["type"].endswith(_SCRIPTS) and not changed(before, resource | _state(before)):
            return before
        if reasons := reasons or list(filter(None, [cloud.fault(resource)])) or _deploy(cloud, resource):
            if resource["type"].endswith(_AT_ONCE):
                raise Refused(*reasons)
            cloud.put(resource := resource | {"provisioningState": "Failed"})
            raise Unfinished(resource["id"], outputs.answered(cloud, resource), *reasons)
        cloud.put(resource)
        for key in _INLINE.get(resource["type"], ()):
            if key in resource:
                cloud.remove(f"{resource['id']}/{key}")
                for child in resource[key]:
                    cloud.put(child | {"type": f"{resource['type']}/{key}"})
        # No script runs offline, so a template's image versions appear with it.
        for target in items(resource, "distribute"):
            image, _, version = target.get("galleryImageId", "").partition("/versions/")
            if version:
                cloud.put({"id": f"{image}/versions/{version}", "name": version, "type": _VERSION})
        return resource


def delete(cloud: Cloud, resource_id: str) -> None:
    with cloud.lock:
        resource = cloud.get(resource_id)
        # An account always has its blob service, whose settings the provider only resets.
        if resource is None or resource["type"].endswith("/blobServices"):
            return
        if resource["type"] == f"{_VAULT}/secrets":
            raise Refused("Azure Resource Manager cannot delete a secret. Retain it on delete")
        if resource["type"].startswith("Microsoft.Compute/galleries") and cloud.of_type(_VERSION, resource_id):
            raise Refused("CannotDeleteResource: it holds image versions. Retain it on delete")
        if resource["type"].endswith("/subnets") and (users := network.users(cloud, resource_id)):
            raise Refused(f"InUseSubnetCannotBeDeleted: {users[0]} uses it")
        if resource["type"].endswith(("/natGateways", "/networkSecurityGroups", "/routeTables")):
            for subnet in cloud.of_type("Microsoft.Network/virtualNetworks/subnets"):
                if resource["id"] in strings(subnet):
                    raise Refused(f"it cannot be deleted while the subnet {subnet['name']} uses it")
        for back in network.other_sides(cloud, resource):
            back["peeringState"] = "Disconnected"
        for gone in cloud.remove(resource_id):
            if gone["type"] == _VAULT:
                cloud.put({"id": f"/deletedVaults/{gone['name']}", "name": gone["name"], "type": "deletedVaults"})


def _deploy(cloud: Cloud, deployment: Properties) -> list[str]:
    """Writes a template's resources, and returns why one failed."""
    try:
        for resource in deployments.resources(deployment):
            put(cloud, resource, creating=False)
    except Refused as refusal:
        return list(refusal.args)
    return []


def _state(resource: Properties) -> Properties:
    return {"provisioningState": resource["provisioningState"]}


def _reasons(cloud: Cloud, resource: Properties, before: Properties | None) -> Iterator[str]:
    yield from names.refusals(resource)
    yield from compute.refusals(cloud, resource)
    yield from network.refusals(cloud, resource)
    if before:
        yield from changes.refusals(cloud, before, resource)
    fresh = not before and at(resource, "properties.createMode") != "recover"
    if fresh and resource["type"] == _VAULT and cloud.get(f"/deletedVaults/{resource['name']}"):
        yield f"a soft-deleted vault still holds the name {resource['name']}"


def _missing(cloud: Cloud, resource: Properties) -> Iterator[str]:
    """A planned id brings no dependency with it, so what it names may not have been made yet."""
    own = resource["id"].lower()
    parent = own.rpartition("/providers/")[0] if own.count("/") <= 8 or "scope" in resource else own.rsplit("/", 2)[0]
    wanted = [parent, *strings({key: value for key, value in resource.items() if key not in ("tags", "scriptContent")})]
    for reference in sorted({found[0].lower() for text in wanted if (found := _NEEDED.match(text))}):
        if not f"{reference}/".startswith(f"{own}/") and not cloud.get(reference):
            yield f"ResourceNotFound: {reference} does not exist yet. Depend on it"
