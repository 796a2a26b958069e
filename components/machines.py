"""What every VM and scale set of a cluster has in common."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
from pulumi_azure_native import compute, network

from kilonode.core.azure import sizes
from kilonode.core.azure.sizes import Size
from kilonode.core.azure.tags import SECURE_TAG

from .boot import contract
from .identity import Identity

ADMIN = "kilonode"


@dataclass(frozen=True)
class Access:
    """How people reach a machine, and how a machine reaches its secret."""

    ssh_public_key: pulumi.Input[str]
    vault_name: pulumi.Output[str]

    def linux(self) -> compute.LinuxConfigurationArgsDict:
        key: compute.SshPublicKeyArgsDict = {
            "path": f"/home/{ADMIN}/.ssh/authorized_keys",
            "key_data": self.ssh_public_key,
        }
        return {"disable_password_authentication": True, "ssh": {"public_keys": [key]}}

    def tags(self, identity: Identity, size: Size, secure: Sequence[str] = ()) -> dict[str, pulumi.Input[str]]:
        """Values that exist only after a deployment reach a machine as tags, so that a preview knows all user data."""
        named = {SECURE_TAG: ",".join(secure)[:256]} if secure else {}
        named |= sizes.tags(size)
        return {contract.IDENTITY_TAG: identity.resource.client_id, contract.VAULT_TAG: self.vault_name, **named}


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def scale_set_profile(
    prefix: str,
    size: Size,
    image_id: pulumi.Input[str],
    user_data: str,
    access: Access,
    subnet: network.Subnet,
    *,
    addresses: int = 1,
    os_disk: str = "StandardSSD_LRS",
    balancer_pools: list[pulumi.Output[str]] | None = None,
) -> compute.VirtualMachineScaleSetVMProfileArgsDict:
    configurations: list[compute.VirtualMachineScaleSetIPConfigurationArgsDict] = [
        {"name": f"pod-{n}" if n else "node", "primary": n == 0, "subnet": {"id": subnet.id}} for n in range(addresses)
    ]
    if balancer_pools:
        configurations[0]["load_balancer_backend_address_pools"] = [{"id": pool} for pool in balancer_pools]
    return {
        "user_data": encode(user_data),
        "os_profile": {
            "computer_name_prefix": f"{prefix}-",
            "admin_username": ADMIN,
            "linux_configuration": access.linux(),
        },
        "storage_profile": {
            "image_reference": {"id": image_id},
            # Standard SSD suits every size, D15_v2 included. The disk is as large as the image.
            "os_disk": {
                "create_option": "FromImage",
                "caching": compute.CachingTypes.READ_WRITE,
                "managed_disk": {"storage_account_type": os_disk},
            },
        },
        "network_profile": {
            "network_interface_configurations": [
                {
                    "name": "primary",
                    "primary": True,
                    "enable_accelerated_networking": size.accelerated_networking,
                    "ip_configurations": configurations,
                }
            ]
        },
        "diagnostics_profile": {"boot_diagnostics": {"enabled": True}},
    }
