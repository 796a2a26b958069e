"""What Azure refuses in a VM or a scale set."""

import base64
import binascii
import re
from collections.abc import Iterator

from kilonode.core.azure import limits, sizes
from kilonode.core.model.values import at, items, unknown_at
from kilonode.offline.cloud import Cloud, Properties

_RESERVED_USERS = {"admin", "administrator", "backup", "guest", "owner", "root", "server", "sys", "test", "user"}
_GENERATION_2_ONLY = re.compile(r"_v[67]$|A100|H100|ND96")


def refusals(cloud: Cloud, resource: Properties) -> Iterator[str]:
    if resource["type"] == "Microsoft.Compute/virtualMachines":
        yield from _machine(cloud, resource, at(resource, "hardwareProfile.vmSize"))
        if len(items(resource, "zones")) > 1:
            yield "a VM can be in only one zone"
    elif resource["type"] == "Microsoft.Compute/virtualMachineScaleSets":
        yield from _machine(cloud, at(resource, "virtualMachineProfile") or {}, at(resource, "sku.name"))
        yield from _scale_set(resource)
    elif resource["type"] == "Microsoft.Compute/galleries/images" and (identifier := at(resource, "identifier")):
        for other in cloud.of_type(resource["type"], resource["id"].rsplit("/", 2)[0]):
            if other["id"] != resource["id"] and other.get("identifier") == identifier:
                yield f"the definition {other['name']} has the same publisher, offer and sku"


def _machine(cloud: Cloud, profile: Properties, size_name: str | None) -> Iterator[str]:
    for path in ("userData", "osProfile.customData"):
        try:
            length = len(base64.b64decode(at(profile, path) or "", validate=True))
        except (binascii.Error, ValueError):
            yield f"{path} is not base64"
        else:
            if length > limits.USER_DATA_BYTES:
                yield f"{path} is {length:,} bytes, and the limit is {limits.USER_DATA_BYTES:,}"
    if (user := at(profile, "osProfile.adminUsername")) in _RESERVED_USERS:
        yield f"the admin user name {user} is reserved"
    for key, most in (("computerName", 64), ("computerNamePrefix", 58)):
        name = at(profile, f"osProfile.{key}")
        if name and not re.fullmatch(rf"[A-Za-z0-9.-]{{1,{most}}}", name):
            yield f"the {key} {name} must be at most {most} letters, digits, periods and hyphens"

    interfaces = items(profile, "networkProfile.networkInterfaceConfigurations")
    for interface in interfaces:
        if (count := len(items(interface, "ipConfigurations"))) > limits.ADDRESSES_PER_NIC:
            yield f"a network interface has {count} addresses, and the limit is {limits.ADDRESSES_PER_NIC}"
    interfaces += [cloud.get(at(item, "id")) for item in items(profile, "networkProfile.networkInterfaces")]

    # The table holds only some of Azure's sizes, so a well-formed name that it lacks gets the benefit of the doubt.
    if size_name and not re.match(r"(?i)(Standard|Basic)_[A-Z]+\d", size_name):
        yield f"{size_name} is not a VM size"
    if not (size := sizes.find(size_name or "")):
        return
    if not size.accelerated_networking and any(at(nic, "enableAcceleratedNetworking") for nic in interfaces):
        yield f"{size.name} has no accelerated networking"
    disks = [at(profile, "storageProfile.osDisk"), *items(profile, "storageProfile.dataDisks")]
    if not size.premium_storage and any("Premium" in str(at(disk, "managedDisk.storageAccountType")) for disk in disks):
        yield f"{size.name} takes no premium disks"
    generation = image_generation(cloud, at(profile, "storageProfile.imageReference"))
    if generation and (generation > size.generation or (generation == 1 and _GENERATION_2_ONLY.search(size.name))):
        yield f"{size.name} cannot boot a generation {generation} image"


def controller_change(before: Properties, after: Properties) -> str | None:
    """Of a VM or a scale set. Azure gives it the disk controller of its first size."""
    old, new = (
        sizes.find(at(side, "hardwareProfile.vmSize") or at(side, "sku.name") or "") for side in (before, after)
    )
    if old and new and old.disk_controller != new.disk_controller:
        return f"from {old.name}, which is {old.disk_controller}, to {new.name}, which is {new.disk_controller}"
    return None


def image_generation(cloud: Cloud, image: Properties | None) -> int | None:
    if definition := cloud.get((at(image, "id") or "").partition("/versions/")[0]):
        return 2 if at(definition, "hyperVGeneration") == "V2" else 1
    found = re.search(r"gen([12])$", at(image, "sku") or "")
    return int(found[1]) if found else None


def _scale_set(resource: Properties) -> Iterator[str]:
    capacity = int(at(resource, "sku.capacity") or 0)
    single, size = resource.get("singlePlacementGroup", True) is True, at(resource, "sku.name") or ""
    # An r in a size's name says RDMA. Whether the subscription's limit has been raised cannot be known.
    most = limits.VMS_PER_FABRIC if re.search(r"\d[a-z]*r", size) else limits.VMS_PER_PLACEMENT_GROUP
    if capacity > limits.VMS_PER_SCALE_SET:
        yield f"its capacity is {capacity:,}, and the limit is {limits.VMS_PER_SCALE_SET:,}"
    elif single and capacity > most:
        yield f"a single placement group holds {most} VMs. Set singlePlacementGroup to false"
    profile = at(resource, "virtualMachineProfile")
    if at(profile, "capacityReservation") and (single or at(profile, "priority") == "Spot"):
        yield "a capacity reservation takes neither spot VMs nor a single placement group"

    extensions = items(resource, "virtualMachineProfile.extensionProfile.extensions")
    signals = sum(str(at(extension, "type")).startswith("ApplicationHealth") for extension in extensions)
    signals += "healthProbe" in (at(resource, "virtualMachineProfile.networkProfile") or {})
    needed = at(resource, "automaticRepairsPolicy.enabled") or at(resource, "upgradePolicy.mode") == "Rolling"
    if signals > 1 or (needed and not signals and not unknown_at(resource, "virtualMachineProfile")):
        yield "repairs and rolling upgrades need exactly one of a load balancer's probe and the health extension"
    grace = re.fullmatch(r"PT(\d+)M", at(resource, "automaticRepairsPolicy.gracePeriod") or "")
    if grace and not 10 <= int(grace[1]) <= 90:
        yield f"the repair grace period is {grace[0]}, and must be from PT10M to PT90M"
