"""Changes that the provider sends as an update, and that Azure then refuses."""

from collections.abc import Iterator

from kilonode.core.azure import limits
from kilonode.core.model.values import at, items, unknown_at
from kilonode.offline.cloud import Cloud, Properties
from kilonode.offline.providers.azure import compute, network

_REQUEST_BYTES = 4 * 2**20
_IMMUTABLE = {
    "Authorization/roleAssignments": ("roleDefinitionId",),
    "Compute/galleries/images": ("features", "hyperVGeneration", "identifier", "osState", "osType"),
    "Compute/virtualMachineScaleSets": (
        "orchestrationMode",
        "platformFaultDomainCount",
        "virtualMachineProfile.capacityReservation",  # Unless every VM is deallocated.
        "virtualMachineProfile.evictionPolicy",
        "virtualMachineProfile.priority",
        "virtualMachineProfile.osProfile.adminUsername",
        "virtualMachineProfile.osProfile.computerNamePrefix",
        "virtualMachineProfile.storageProfile.osDisk.diffDiskSettings",
        "virtualMachineProfile.storageProfile.osDisk.managedDisk.storageAccountType",
    ),
    "Compute/virtualMachines": (
        "osProfile.adminUsername",
        "osProfile.computerName",
        "osProfile.customData",
        "osProfile.linuxConfiguration.ssh",
        "storageProfile.imageReference",
        "storageProfile.osDisk.name",
        "zones",
    ),
    "Network/natGateways": ("zones",),
    "Network/publicIPAddresses": ("zones",),
    "Network/publicIPPrefixes": ("prefixLength", "zones"),
    "Network/virtualNetworks/virtualNetworkPeerings": ("remoteVirtualNetwork",),
    "VirtualMachineImages/imageTemplates": (
        *("buildTimeoutInMinutes", "customize", "distribute", "managedResourceTags", "source", "vmProfile"),
        "tags",  # Only a PATCH changes them, and the provider sends a PUT.
    ),
}


def refusals(cloud: Cloud, before: Properties, after: Properties) -> Iterator[str]:
    kind = after["type"].removeprefix("Microsoft.")
    paths = ["location"] if "location" in after else []
    paths += _IMMUTABLE.get(kind, ())
    if kind == "Network/virtualNetworks/subnets" and network.users(cloud, after["id"]):
        paths.append("addressPrefix")
    if kind == "Compute/virtualMachineScaleSets":  # these two change in one direction only
        if at(before, "singlePlacementGroup") is False:
            paths.append("singlePlacementGroup")
        if not set(items(before, "zones")) <= set(items(after, "zones")):
            paths.append("zones")
    remedy = f". {limits.NEW_SETS}" if "max" in (at(after, "tags") or {}) else ""
    for path in paths:
        if at(before, path) != at(after, path) and not unknown_at(after, path):
            yield f"PropertyChangeNotAllowed: {path} cannot be changed on an existing resource{remedy}"
    if kind == "Network/virtualNetworks" and network.listed_bytes(cloud, after["id"]) > _REQUEST_BYTES:
        yield f"RequestContentTooLarge: with the subnets that the provider adds, it is over {_REQUEST_BYTES:,} bytes"
    if kind == "Compute/virtualMachines" and (change := compute.controller_change(before, after)):
        yield f"a VM cannot be resized {change}. Choose a size with the same disk controller"
