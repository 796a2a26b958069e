"""What Azure refuses in any resource: its name, tags, region and zones."""

import re
from collections.abc import Iterator

from kilonode.core.azure import limits, regions
from kilonode.core.model.values import at, items
from kilonode.offline.cloud import Properties

_NETWORK = r"[a-z0-9]([\w.-]*\w)?", "letters, digits and _.-, from a letter or digit to a letter, digit or _"
_MACHINE = r"[a-z0-9]([\w.-]*\w)?", "letters, digits and _.-, with no leading _ and no trailing . or -"

# By ARM type, or else by namespace: least length, greatest length, pattern, and the pattern in words.
_NAMES = {
    "Authorization/roleAssignments": (36, 36, r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "a GUID"),
    "Compute/galleries": (1, 80, r"[a-z0-9]([\w.]*[a-z0-9])?", "letters, digits, _ and ., with no hyphen"),
    "Compute/galleries/images": (1, 80, r"[a-z0-9]([\w.-]*[a-z0-9])?", "letters, digits and _.-"),
    "Compute/virtualMachineScaleSets": (1, 64, *_MACHINE),
    "Compute/virtualMachines": (1, 64, *_MACHINE),
    "KeyVault/vaults": (3, 24, r"[a-z](-?[a-z0-9])*", "letters, digits and single inner hyphens, from a letter"),
    "KeyVault/vaults/secrets": (1, 127, r"[a-z0-9-]+", "letters, digits and hyphens"),
    "ManagedIdentity/userAssignedIdentities": (3, 128, r"[a-z0-9][\w-]*", "letters, digits, _ and -"),
    "Network": (1, 80, *_NETWORK),
    "Network/virtualNetworks": (2, 64, *_NETWORK),
    "Resources/deployments": (1, 64, r"[\w().-]+", "letters, digits and _.-()"),
    "Resources/deploymentScripts": (1, 90, r"[\w().-]+", "letters, digits and _.-()"),
    "Resources/resourceGroups": (1, 90, r"[\w().-]*[\w()-]", "letters, digits and _.-(), with no trailing ."),
    "Storage/storageAccounts": (3, 24, r"(?-i:[a-z0-9]+)", "lower-case letters and digits"),
    "Storage/storageAccounts/blobServices/containers": (
        *(3, 63, r"(?-i:[a-z0-9](-?[a-z0-9])*)"),
        "lower-case letters, digits and single inner hyphens",
    ),
    "VirtualMachineImages/imageTemplates": (1, 64, r"[\w.-]+", "letters, digits and _.-"),
}


def refusals(resource: Properties) -> Iterator[str]:
    kind = resource["type"].removeprefix("Microsoft.")
    name, rule = at(resource, "name"), _NAMES.get(kind) or _NAMES.get(kind.partition("/")[0])
    if name is not None and rule:
        shortest, longest, pattern, words = rule
        if not (shortest <= len(name) <= longest and re.fullmatch(pattern, name, re.IGNORECASE | re.ASCII)):
            yield f"the name {name} ({len(name)} characters) must be {shortest} to {longest} characters: {words}"

    location = at(resource, "location")
    if location and location not in {*regions.ZONAL, *regions.WITHOUT_ZONES, "global"}:
        yield f"{location} is not an Azure region"
    zones = items(resource, "zones")
    if zones and location in regions.WITHOUT_ZONES:
        yield f"{location} has no availability zones. Leave zones out"
    if any(zone not in ("1", "2", "3") for zone in zones):
        yield f'zones are {zones}, and must be among the strings "1", "2" and "3"'

    tags = at(resource, "tags") or {}
    if len(tags) > limits.TAGS_PER_RESOURCE:
        yield f"it has {len(tags)} tags, and the limit is {limits.TAGS_PER_RESOURCE}"
    if len(set(map(str.lower, tags))) < len(tags):
        yield "two of its tags' names differ only in letter case"
    most = limits.STORAGE_TAG_NAME_LENGTH if kind == "Storage/storageAccounts" else limits.TAG_NAME_LENGTH
    for tag, value in tags.items():
        if len(tag) > most or re.search(limits.NOT_IN_TAG_NAMES, tag):
            yield f"the tag name {tag} must be at most {most} characters, with none of < > % & \\ ? /"
        if not isinstance(value, str) or len(value) > limits.TAG_VALUE_LENGTH:
            yield f"the value of the tag {tag} must be text of at most {limits.TAG_VALUE_LENGTH} characters"

    if (
        kind == "KeyVault/vaults/secrets"
        and len((at(resource, "properties.value") or "").encode()) > limits.SECRET_BYTES
    ):
        yield f"the secret is larger than the limit of {limits.SECRET_BYTES:,} bytes"
