"""The machine images: one for each role, Hyper-V generation, GPU driver and need of InfiniBand that the cluster has."""

import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pulumi
from pulumi_azure_native import compute, resources
from pulumi_azure_native import virtualmachineimages as builder

from kilonode.core.azure import limits
from kilonode.core.azure.sizes import Size

from .. import comments
from ..addons.catalog import agent_images
from ..blueprint import Blueprint
from ..boot import bake
from ..config.pool import Pool
from ..engine.component import Component, named
from ..identity import Identity, Role
from ..machines import encode
from ..network.spoke import Spoke

_SCRIPTS = Path(__file__).parent
_DEBIAN_SKUS = {1: "13", 2: "13-gen2"}
# Image Builder's default for generation 1 is closed to new subscriptions. This size boots both generations.
_BUILD_VM = "Standard_D4ds_v5"
# A worker's disk holds the preloaded containers, compressed and unpacked.
_OS_DISK_GIB = {"control-plane": 32, "worker": 128}
_BUILD_HOURS = 4
_MIN_REPLICAS = 3
_PULLER = "image-puller"
# By these Image Builder knows a staging resource group for its own.
_BUILDERS_TAGS = ("createdby", "imagetemplatename", "imagetemplateresourcegroupname")


class _Kind(NamedTuple):
    role: bake.Role
    generation: int
    driver: str = ""
    """Empty for an image with no GPU driver."""
    infiniband: bool = False


class Image(NamedTuple):
    id: pulumi.Output[str]
    """Known in a preview, and awaited until the version exists."""
    version: str
    """A digest of its recipe."""


class Images(Component):
    """Azure cannot delete a definition that has versions, so the gallery's parts go with their resource group."""

    def __init__(self, name: str, blueprint: Blueprint, spoke: Spoke, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        self._site, self._cluster = site, cluster = blueprint.site, blueprint.cluster
        self._group = site.group("images", self)
        self._identity = Identity("image-builder", site, self._group, self.child())
        self._identity.grant(Role.CONTRIBUTOR, self._group.id)
        # A gallery's name takes no hyphen, and is unique in its subscription.
        self._gallery_name = f"kilonode.{site.stack.replace('-', '.')}"
        self._gallery = compute.Gallery(
            named(self, "gallery"),
            gallery_name=self._gallery_name,
            resource_group_name=self._group.name,
            location=site.location,
            opts=self.child(retain=True),
        )
        # A template that is submitted before the role applies fails, and stays in the way.
        self._roles = [self._script("await-role", "await-role.sh", {"GALLERY": self._gallery.id}, hours=1)]
        self._subnets = self._join(spoke) if cluster.egress.firewall else None

        self._pull_grants: list[pulumi.Resource] = []
        if bake.private_images(cluster):
            # The bake's VM gets an identity that can do nothing else.
            puller = Identity(_PULLER, site, self._group, self.child())
            puller.let_pull(cluster.registries)
            self._pull_grants = puller.grants

        control_plane = [cluster.api_servers.size, *(etcd.size for etcd in cluster.etcd.clusters.values())]
        nodes = {_Kind("control-plane", size.generation): 0 for size in control_plane}
        for pool in cluster.pools.values():
            kind = self._kind_of(pool)
            nodes[kind] = nodes.get(kind, 0) + pool.max
        self._definitions: dict[str, compute.GalleryImage] = {}
        self._images = {kind: self._bake(kind, count) for kind, count in nodes.items()}
        self.register_outputs({})

    def control_plane(self, size: Size) -> pulumi.Output[str]:
        return self._images[_Kind("control-plane", size.generation)].id

    def worker(self, pool: Pool) -> Image:
        return self._images[self._kind_of(pool)]

    def _kind_of(self, pool: Pool) -> _Kind:
        driver = (pool.gpu_driver or self._cluster.image.gpu_driver) if pool.size.gpus else ""
        return _Kind("worker", pool.size.generation, driver, pool.infiniband)

    def _join(self, spoke: Spoke) -> dict[str, pulumi.Output[str]]:
        """Left alone, Image Builder makes a network of its own, whose way out is not the firewall."""
        # This role may read a network and join its subnets, but not change them.
        self._identity.grant(Role.VIRTUAL_MACHINE_CONTRIBUTOR, spoke.vnet.id, spoke.subnets_done)
        self._roles.append(self._script("await-network-role", "await-role.sh", {"GALLERY": spoke.vnet.id}, hours=1))
        # With a subnet for its containers too, it needs no proxy VM, private link or load balancer.
        return {
            "subnet_id": spoke.subnets["bake"].id,
            "container_instance_subnet_id": spoke.subnets["bake-containers"].id,
        }

    def _bake(self, kind: _Kind, nodes: int) -> Image:
        role, generation, driver, infiniband = kind
        gpu = bool(driver)
        name = f"{role}-gen{generation}{'-gpu' if gpu else ''}{'-ib' if infiniband else ''}"
        # Azure cannot change a definition's features, so its name says which it has.
        definition = f"{name}-trusted-launch" if generation == 2 else name
        grants = self._pull_grants if role == "worker" else []
        identity = f"Microsoft.ManagedIdentity/userAssignedIdentities/{_PULLER}"
        puller = self._site.planned_id("images", identity) if grants else ""
        agents = agent_images(self._cluster, gpu, infiniband)
        script = bake.script(self._cluster, role, agents, driver=driver, infiniband=infiniband, puller=puller)
        recipe: dict[str, Any] = {
            "source": {
                "type": "PlatformImage",
                "publisher": "Debian",
                "offer": "debian-13",
                "sku": _DEBIAN_SKUS[generation],
                "version": "latest",
            },
            "vm_profile": {"vm_size": _BUILD_VM, "os_disk_size_gb": _OS_DISK_GIB[role]}
            | ({"user_assigned_identities": [puller]} if puller else {}),
            # As base64, since Image Builder would read braces in the script as a template of its own.
            "customize": [
                {
                    "type": "Shell",
                    "name": "bake",
                    "inline": [f"echo {encode(script)} | base64 -d > /tmp/bake.sh", "sudo bash /tmp/bake.sh"],
                }
            ],
            "build_timeout_in_minutes": _BUILD_HOURS * 60,
        }
        # Azure cannot update a template: a new recipe is a new template, and a new version.
        digest = hashlib.sha256(json.dumps([definition, recipe], sort_keys=True).encode()).hexdigest()
        version = f"1.{int(digest[:7], 16)}.{int(digest[7:14], 16)}"
        version_id = self._site.planned_id(
            "images", f"Microsoft.Compute/galleries/{self._gallery_name}/images/{definition}/versions/{version}"
        )
        replicas = min(
            max(math.ceil(nodes / limits.VMS_PER_IMAGE_REPLICA), _MIN_REPLICAS), limits.IMAGE_REPLICAS_PER_REGION
        )
        template_name = f"{name}-{digest[:14]}"
        if self._subnets:
            # Another template for the same version: where an image is baked is no reason to bake it again.
            recipe["vm_profile"]["vnet_config"] = self._subnets
            template_name += "-spoke"
        staging_tags = {key: value for key, value in self._site.tags.items() if key.lower() not in _BUILDERS_TAGS}
        if name not in self._definitions:
            self._definitions[name] = self._definition(name, definition, generation)
        template = builder.VirtualMachineImageTemplate(
            named(self, template_name),
            image_template_name=template_name,
            resource_group_name=self._group.name,
            location=self._site.location,
            identity=self._identity.assigned,
            managed_resource_tags=staging_tags or None,
            distribute=[
                builder.ImageTemplateSharedImageDistributorArgs(
                    type="SharedImage",
                    run_output_name=name,
                    gallery_image_id=version_id,
                    artifact_tags=self._site.tags or None,
                    target_regions=[builder.TargetRegionArgs(name=self._site.location, replica_count=replicas)],
                )
            ],
            # A pool's new maximum is no reason to bake again. It sets the replicas of the next version.
            opts=self.child(self._definitions[name], *self._roles, *grants, ignore=["distribute[0].targetRegions"]),
            **recipe,
        )
        # A template builds nothing by itself.
        variables: dict[str, pulumi.Input[str]] = {"TEMPLATE": template.id, "VERSION": version_id}
        build = name if driver in ("", self._cluster.image.gpu_driver) else f"{name}-{driver}"
        built = self._script(build, "build-image.sh", variables, hours=_BUILD_HOURS + 1)
        return Image(built.urn.apply(lambda _: version_id), version)

    def _definition(self, name: str, azure_name: str, generation: int) -> compute.GalleryImage:
        features = {"IsAcceleratedNetworkSupported": "True"}
        if generation == 2:
            # Image Builder wants the security type of Debian's image. Our VMs do not ask for Trusted Launch, whose
            # Secure Boot would refuse the GPU driver.
            features |= {"DiskControllerTypes": "SCSI, NVMe", "SecurityType": "TrustedLaunchSupported"}
        return compute.GalleryImage(
            named(self, name),
            gallery_image_name=azure_name,
            gallery_name=self._gallery.name,
            resource_group_name=self._group.name,
            location=self._site.location,
            identifier={"publisher": "kilonode", "offer": "debian-13", "sku": azure_name},
            os_type=compute.OperatingSystemTypes.LINUX,
            os_state=compute.OperatingSystemStateTypes.GENERALIZED,
            hyper_v_generation=f"V{generation}",
            features=[{"name": feature, "value": value} for feature, value in features.items()],
            opts=self.child(retain=True),
        )

    def _script(self, name: str, file: str, variables: Mapping[str, pulumi.Input[str]], hours: int) -> pulumi.Resource:
        """Azure removes the script in a day, and an update with a refresh then runs it again, to no effect."""
        timeouts = pulumi.CustomTimeouts(create=f"{hours}h", update=f"{hours}h")
        return resources.AzureCliScript(
            named(self, name),
            script_name=f"build-{name}",
            resource_group_name=self._group.name,
            location=self._site.location,
            kind="AzureCLI",
            az_cli_version="2.67.0",
            identity=self._identity.assigned,
            script_content=comments.strip(file, (_SCRIPTS / file).read_text(encoding="utf-8")),
            environment_variables=[{"name": key, "value": value} for key, value in variables.items()],
            timeout=f"PT{hours}H",
            retention_interval="PT26H",
            cleanup_preference="OnSuccess",
            opts=self.child(*self._identity.grants).merge(pulumi.ResourceOptions(custom_timeouts=timeouts)),
        )
