"""One etcd cluster: single VMs that a change reaches one at a time."""

from collections.abc import Mapping

import pulumi
from pulumi_azure_native import compute, network

from .. import machines
from ..boot import contract
from ..boot import etcd as boot
from ..engine import retries
from ..engine.component import Component, named
from ..foundation import Foundation
from ..foundation.pki import certificate_digest
from ..identity import Identity

# Long enough for a new role assignment to apply, and for a member to copy a full database.
_COMMAND_SECONDS = 3600
# Room for the database at its quota, a snapshot of it, and a defragmented copy. Azure sells IOPS by size.
_NETWORK_DISK_GIB = 512


class Etcd(Component):
    """A resize wipes the local disk and `protect` does not stop it, so each VM waits for the gate of the one before."""

    def __init__(self, which: str, base: Foundation, opts: pulumi.ResourceOptions) -> None:
        name = contract.etcd_name(which)
        super().__init__(name, opts)
        self._base, self._settings = base, base.cluster.etcd.clusters[which]
        self._secure = base.cluster.secure(("etcd", which))
        self.identity = Identity(name, base.site, base.group, self.child())
        files = base.pki.etcd[which]
        secret = base.vault.share(name, files, self.identity)
        base.vault.let_write(name, self.identity)
        certificates = certificate_digest(files)

        self.members: list[compute.VirtualMachine] = []
        before = [secret, *self.identity.grants]
        for index, address in enumerate(base.plan.etcd_members(which, self._settings.count)):
            user_data = boot.user_data(base.cluster, base.plan, which, index)
            member = self._member(f"{name}-{index}", index, str(address), user_data, before)
            self.members.append(member)
            # New user data changes the script. A new size or certificate must also run the gate again.
            triggers: dict[str, pulumi.Input[str]] = {"size": self._settings.size.name, "certificates": certificates}
            triggers["ssh_key"] = base.access.ssh_public_key
            gate = run_command(
                f"{name}-{index}-gate", base, member, boot.gate_script(user_data), triggers, self.child()
            )
            before = [gate]
        self.formed = run_command(
            f"{name}-bootstrap",
            base,
            self.members[0],
            boot.bootstrap_script(),
            {"members": str(self._settings.count)},
            self.child(*before),
        )
        if base.cluster.image.revision > 1 or base.cluster.image.packages:
            # A member reboots after its command, and the next command waits for it. The last one only waits.
            steps = {f"{name}-{index}-patch": member for index, member in enumerate(self.members)}
            for step, member in (steps | {f"{name}-patched": self.members[0]}).items():
                self.formed = run_command(
                    step, base, member, boot.patch_script(base.cluster), {}, self.child(self.formed)
                )
        self.register_outputs({})

    def _member(
        self, name: str, index: int, address: str, user_data: str, after: list[pulumi.Resource]
    ) -> compute.VirtualMachine:
        base, size = self._base, self._settings.size
        nic = network.NetworkInterface(
            named(self, name),
            network_interface_name=name,
            resource_group_name=base.group.name,
            location=base.site.location,
            enable_accelerated_networking=size.accelerated_networking,
            ip_configurations=[
                {
                    "name": "node",
                    "subnet": {"id": base.spoke.subnets["etcd"].id},
                    "private_ip_allocation_method": "Static",
                    "private_ip_address": address,
                }
            ],
            opts=self.child(base.spoke.subnets_done),
        )
        zones = base.site.zones
        # Azure refuses to change a VM's OS profile or image, and a member must not be replaced for them.
        fixed = ["osProfile", "storageProfile.imageReference"]
        return compute.VirtualMachine(
            named(self, name),
            vm_name=name,
            resource_group_name=base.group.name,
            location=base.site.location,
            zones=[zones[index % len(zones)]] if zones else None,
            hardware_profile={"vm_size": size.name},
            identity=self.identity.assigned,
            network_profile={"network_interfaces": [{"id": nic.id}]},
            os_profile={
                "computer_name": name,
                "admin_username": machines.ADMIN,
                "linux_configuration": base.access.linux(),
            },
            storage_profile=self._storage(),
            diagnostics_profile={"boot_diagnostics": {"enabled": True}},
            user_data=machines.encode(user_data),
            tags=base.access.tags(self.identity, size, self._secure)
            | {contract.STORAGE_TAG: base.vault.snapshots.name},
            opts=self.child(*after, protect=base.cluster.protect, ignore=fixed),
        )

    def _storage(self) -> compute.StorageProfileArgsDict:
        size = self._settings.size
        storage: compute.StorageProfileArgsDict = {
            "image_reference": {"id": self._base.images.control_plane(size)},
            "os_disk": {
                "create_option": "FromImage",
                "delete_option": "Delete",
                "managed_disk": {"storage_account_type": "StandardSSD_LRS"},
            },
        }
        if self._settings.disk == "network":
            storage["data_disks"] = [
                {
                    "lun": 0,
                    "create_option": "Empty",
                    "delete_option": "Delete",
                    "disk_size_gb": _NETWORK_DISK_GIB,
                    "managed_disk": {
                        "storage_account_type": "Premium_LRS" if size.premium_storage else "StandardSSD_LRS"
                    },
                }
            ]
        return storage


def run_command(
    name: str,
    base: Foundation,
    machine: compute.VirtualMachine,
    script: str,
    triggers: Mapping[str, pulumi.Input[str]],
    opts: pulumi.ResourceOptions,
) -> pulumi.Resource:
    """Runs a script on a member and waits for it: once, and again whenever the script or a trigger changes."""
    triggers = {**triggers, **retries.parameters(opts.parent, named(opts.parent, name))}
    return compute.VirtualMachineRunCommandByVirtualMachine(
        named(opts.parent, name),
        run_command_name=name,
        resource_group_name=base.group.name,
        location=base.site.location,
        vm_name=machine.name,
        source={"script": script},
        parameters=[{"name": key, "value": value} for key, value in triggers.items()],
        async_execution=False,
        timeout_in_seconds=_COMMAND_SECONDS,
        treat_failure_as_deployment_failure=True,
        opts=opts,
    )
