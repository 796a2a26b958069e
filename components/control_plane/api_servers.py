"""The API servers: a scale set that repairs itself, and that a change rolls one new VM at a time."""

import hashlib
import math
import re

import pulumi
from pulumi_azure_native import compute

from kilonode.core.names import REVISION_TAG

from .. import machines
from ..addresses import API_PORT, MACHINE_METRICS_PORT
from ..boot import api_server as boot
from ..boot import contract
from ..boot.cloud_config import with_settings
from ..engine import retries, state
from ..engine.component import Component, named
from ..foundation import Foundation
from ..foundation.pki import certificate_digest
from ..identity import Identity, Role
from .etcd import Etcd, run_command
from .load_balancer import LoadBalancers

# A new VM's boot, the pause after it, and the old VM's deletion.
_MINUTES_PER_SERVER = 15
_TWO_UPDATES = (
    "workloadIdentity takes two updates on a running cluster: after the first the API servers accept the new issuer, "
    "and after the second they sign with it"
)


class ApiServers(Component):
    def __init__(
        self, name: str, base: Foundation, etcd: list[Etcd], balancers: LoadBalancers, opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__(name, opts)
        settings = base.cluster.api_servers
        self.identity = identity = Identity("api-server", base.site, base.group, self.child())
        secret = base.vault.share(contract.API_SERVER_SECRET, base.pki.api_server, identity)
        # For the autoscaler and the cloud controller. The role can run commands on VMs, so it must stay off etcd's.
        identity.grant(Role.VIRTUAL_MACHINE_CONTRIBUTOR, base.workers_group.id)

        tags = base.access.tags(identity, settings.size, base.cluster.secure(("apiServers",), ("autoscaler",)))
        tags |= {contract.WORKERS_GROUP_TAG: base.workers_group.name, contract.TENANT_TAG: base.site.tenant}
        base.vault.audit_container(identity)
        tags[contract.AUDIT_TAG] = base.vault.snapshots.name
        signs = self._issuer_may_sign() if base.issuer else False
        issuer: dict[str, pulumi.Input[str]] = {}
        if base.issuer:
            tags[contract.STORAGE_TAG] = base.issuer.account.name
            identity.grant(Role.STORAGE_BLOB_DATA_CONTRIBUTOR, base.issuer.container.id)
            issuer = {"issuer": base.issuer.account.name, "signs": str(signs)}

        user_data = boot.user_data(
            base.cluster, base.plan, base.site.stack, issuer_signs=signs, tenant=base.site.tenant
        )
        image = base.images.control_plane(settings.size)
        # All that a server takes in only at its first boot. The wait passes once every server has booted with this.
        revision = pulumi.Output.all(
            certificate_digest(base.pki.api_server), user_data, image, base.access.ssh_public_key
        ).apply(lambda parts: hashlib.sha256("".join(parts).encode()).hexdigest()[:32])
        # A server keeps the value that the tag had at its first boot, and so can tell which revision it runs.
        tags[REVISION_TAG] = revision
        roll = pulumi.Output.concat(revision, f"-{self._repeats(name)}")
        profile = machines.scale_set_profile(
            "api",
            settings.size,
            image,
            user_data,
            base.access,
            base.spoke.subnets["api-servers"],
            balancer_pools=balancers.pools,
        )
        profile["extension_profile"] = {"extensions": [_health_extension(roll)]}
        # The write lasts as long as the roll, and the provider would give up after two hours.
        timeouts = pulumi.CustomTimeouts(update=f"{120 + _MINUTES_PER_SERVER * settings.count}m")
        scale_set = compute.VirtualMachineScaleSet(
            named(self, name),
            vm_scale_set_name=name,
            resource_group_name=base.group.name,
            location=base.site.location,
            zones=base.site.zones or None,
            sku={"name": settings.size.name, "tier": "Standard", "capacity": settings.count},
            orchestration_mode="Uniform",
            overprovision=False,
            identity=identity.assigned,
            virtual_machine_profile=profile,
            # The grace covers a first boot whose role assignment takes its documented 10 minutes.
            automatic_repairs_policy={"enabled": True, "repair_action": "Replace", "grace_period": "PT30M"},
            upgrade_policy={
                "mode": compute.UpgradeMode.ROLLING,
                "rolling_upgrade_policy": _one_at_a_time(settings.count),
            },
            tags=tags,
            opts=self.child(secret, *identity.grants, *(cluster.formed for cluster in etcd)).merge(
                pulumi.ResourceOptions(custom_timeouts=timeouts)
            ),
        )
        # The wait runs on an etcd member, since the load balancer drops a backend's calls to itself.
        self.ready = run_command(
            "api-ready",
            base,
            etcd[0].members[0],
            with_settings(_where_to_ask(base), boot.wait_script(base.cluster, base.plan)),
            {"revision": revision, **issuer},
            self.child(scale_set),
        )
        self.version = self.ready.urn.apply(lambda _: base.cluster.release.kubernetes)
        """The Kubernetes version, known once every server runs it."""
        self.register_outputs({"kubernetesVersion": self.version})

    def _last_wait(self) -> state.Outputs | None:
        return state.children("ApiServers", "VirtualMachineRunCommandByVirtualMachine").get(named(self, "api-ready"))

    def _repeats(self, name: str) -> int:
        """Each failed wait asks for one more roll, since Azure takes a server that it updated in place for current."""
        deployed = state.children("ApiServers", "VirtualMachineScaleSet").get(named(self, name), {})
        extensions = deployed.get("virtualMachineProfile", {}).get("extensionProfile", {}).get("extensions", [])
        tag = next((each.get("forceUpdateTag", "") for each in extensions if each["name"] == "health"), "")
        repeats = int(found[1]) if (found := re.search(r"-(\d+)$", tag)) else 0
        wait = self._last_wait()
        return repeats + 1 if wait is not None and retries.unfinished(wait) else repeats

    def _issuer_may_sign(self) -> bool:
        """Only once every running server accepts its tokens. An old one would refuse them during the roll."""
        ready = self._last_wait()
        last = state.parameters(ready)
        if ready is None or last.get("signs") == "True" or ("issuer" in last and not retries.unfinished(ready)):
            return True
        pulumi.log.warn(f"{_TWO_UPDATES}. Run the update again, as `make up` does by itself")
        # The Makefile looks for this output, and so can any other script that deploys.
        pulumi.export("updateAgain", _TWO_UPDATES)
        return False


def _where_to_ask(base: Foundation) -> dict[str, str | list[str]]:
    """For the wait, which asks each server for its revision."""
    return {
        "COUNT": str(base.cluster.api_servers.count),
        "METRICS_PORT": str(MACHINE_METRICS_PORT),
        "ADDRESSES": [str(address) for address in base.plan.api_server_addresses],
    }


def _health_extension(roll: pulumi.Output[str]) -> compute.VirtualMachineScaleSetExtensionArgsDict:
    """A new `roll` changes the VMs' profile, which is what makes Azure replace them."""
    return {
        "name": "health",
        "publisher": "Microsoft.ManagedServices",
        "type": "ApplicationHealthLinux",
        "type_handler_version": "1.0",
        "auto_upgrade_minor_version": True,
        # An automatic upgrade would roll the API servers at a time of Azure's choosing.
        "enable_automatic_upgrade": False,
        "force_update_tag": roll,
        "settings": {"protocol": "https", "port": API_PORT, "requestPath": boot.LIVE_PATH},
    }


def _one_at_a_time(count: int) -> compute.RollingUpgradePolicyArgsDict:
    return {
        "max_surge": True,
        "max_batch_instance_percent": 100 // count,
        # One broken VM must not block the change that mends it.
        "max_unhealthy_instance_percent": math.ceil(100 / count),
        # The first new VM that fails ends the roll.
        "max_unhealthy_upgraded_instance_percent": 0,
        # Time for thousands of watches to settle on the other servers.
        "pause_time_between_batches": "PT2M",
    }
