"""Failures that follow from the provider's source and from reports, and that nobody has seen our resources meet.

A preview only warns of them, and a revision that is taken to be running is spared them.
"""

from collections.abc import Iterator
from datetime import date

from kilonode.core.model.values import at, items
from kilonode.offline.cloud import Cloud, Properties
from kilonode.offline.providers.azure import compute

# The provider checks that a generic resource is absent at this version, whichever one the program names.
_GENERIC_API = "2024-03-01"
_OLDEST_KEY_VAULT_API, _OLDER_ONES_END = "2026-02-01", date(2027, 2, 27)


def before_create(pulumi_type: str, resource: Properties) -> Iterator[str]:
    """Resource Manager itself says that a vault is absent. For what is inside one it asks Key Vault."""
    if pulumi_type == "azure-native:resources:Resource" and resource["type"].startswith("Microsoft.KeyVault/vaults/"):
        yield (
            f"cannot check existence of the resource: the provider reads it at {_GENERIC_API}, a version that Key "
            "Vault lacks. Write it with a resources.Deployment"
        )


def before_update(cloud: Cloud, resource: Properties) -> Iterator[str]:
    """Azure documents both limits for a VM. Of a scale set it says only that a new size may need its VMs stopped."""
    if resource["type"] != "Microsoft.Compute/virtualMachineScaleSets" or not (before := cloud.get(resource["id"])):
        return
    remedy = "Keep to a like size, or for workers add a pool of the new one"
    if change := compute.controller_change(before, resource):
        yield f"a scale set probably cannot change {change}. {remedy}"
    images = (at(side, "virtualMachineProfile.storageProfile.imageReference") for side in (before, resource))
    old, new = (compute.image_generation(cloud, image) for image in images)
    if old and new and old != new:
        yield f"a scale set probably cannot change from Hyper-V generation {old} to {new}. {remedy}"


def api_version(arm_type: str, version: str | None) -> Iterator[str]:
    """Without a version, the resource is one of the SDK's typed classes."""
    retired = (version or "") < _OLDEST_KEY_VAULT_API and date.today() >= _OLDER_ONES_END
    if arm_type.startswith("Microsoft.KeyVault/") and retired:
        yield f"Key Vault has ended every version of its management API before {_OLDEST_KEY_VAULT_API}"


def image_template(cloud: Cloud, template: Properties) -> Iterator[str]:
    """Image Builder takes the template, and then marks it as failed."""
    if template["type"] != "Microsoft.VirtualMachineImages/imageTemplates":
        return
    trusted = at(template, "source.publisher") == "Debian" and str(at(template, "source.sku")).endswith("-gen2")
    for target in items(template, "distribute"):
        definition = cloud.get((at(target, "galleryImageId") or "").partition("/versions/")[0])
        features = {feature["name"]: feature["value"] for feature in items(definition, "features")}
        if trusted and definition and not features.get("SecurityType", "").endswith("Supported"):
            yield f"its source supports Trusted Launch, and the definition {definition['name']} does not say so"

    # A role takes minutes to apply. A deployment script waits for it as it signs in, and nothing else does.
    scripts = cloud.of_type("Microsoft.Resources/deploymentScripts")
    waited = {
        identity
        for script in scripts
        if script.get("provisioningState") == "Succeeded"
        for identity in at(script, "identity.userAssignedIdentities") or ()
    }
    for identity in at(template, "identity.userAssignedIdentities") or ():
        if at(cloud.get(identity), "principalId") and identity not in waited:
            yield "AuthorizationFailed: its identity's role has yet to apply. Wait for it with a deployment script"
