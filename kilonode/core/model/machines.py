"""The machines of a stack. Each one's role follows from the programs that its user data starts."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Network
from typing import Any

from kilonode.core import names
from kilonode.core.azure import sizes
from kilonode.core.model import images, topology
from kilonode.core.model.azure import among, kind, parents
from kilonode.core.model.boot import systemd
from kilonode.core.model.boot.flags import Program
from kilonode.core.model.boot.user_data import UserData, read
from kilonode.core.model.resources import Resource, Stack, Unreadable, get, peek, whole
from kilonode.core.model.text import load_yaml
from kilonode.core.model.values import leaves
from kilonode.core.quantities import boolean

VM, SCALE_SET = "compute:VirtualMachine", "compute:VirtualMachineScaleSet"
RUN_COMMAND, EXTENSION = "compute:VirtualMachineRunCommandByVirtualMachine", "compute:VirtualMachineExtension"
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-scheduler")
_ETCD_TLS = ("client-cert-auth", "trusted-ca-file", "auto-tls")


@dataclass(eq=False)
class Machine:
    """A VM or a scale set. Reading a value that is unknown or malformed raises `Unreadable`."""

    resource: Resource
    stack: Stack = field(repr=False)

    @property
    def name(self) -> str:
        return self.resource.name

    @cached_property
    def is_set(self) -> bool:
        return kind(self.resource) == SCALE_SET

    def profile(self, *path: str) -> Any:
        return self.resource.get("virtualMachineProfile", *path) if self.is_set else self.resource.get(*path)

    @cached_property
    def user_data(self) -> UserData:
        texts = [self.profile("osProfile", "customData"), self.profile("userData")]
        try:
            user_data = read(*(str(text) for text in texts if text))
            _ = user_data.programs
        except ValueError as error:
            problem = f"found user data that is {error}, wanted a cloud-config or a script in base64. Correct it."
            raise Unreadable(self.resource, problem) from None
        return user_data

    @cached_property
    def unreadable(self) -> Unreadable | None:
        """Why the user data cannot be read. Such a machine has no role, and whoever judges roles must ask this."""
        try:
            _ = self.user_data
        except Unreadable as error:
            return error
        return None

    @cached_property
    def boot(self) -> systemd.Boot:
        """A script that cannot be read starts nothing."""
        baked = []
        with suppress(Unreadable):
            baked = self.bakes
        added = [
            peek(each.inputs, "source", "script") or peek(each.inputs, "settings", "commandToExecute")
            for each in among(self.stack.resources, RUN_COMMAND, EXTENSION)
            if self.resource in parents(self.stack, each, "vmName", VM)
        ]
        added += leaves(peek(self.resource.inputs, "virtualMachineProfile", "extensionProfile"))
        later = [script for script in added if isinstance(script, str)]
        return systemd.Boot(self.user_data.files, baked, self.user_data.boot_scripts, later)

    @property
    def commands(self) -> list[Program]:
        """Those of its boot scripts, and of the units that get started."""
        return [each for each in self.user_data.commands if not each.unit or self.boot.starts(each.unit)]

    def holds(self, program: str) -> Program | None:
        """A program that the user data sets up, started or not. So a machine keeps its role when its unit is off."""
        return None if self.unreadable else self.user_data.programs.get(program)

    def runs(self, program: str) -> Program | None:
        found = self.holds(program)
        return found if found and (not found.unit or self.boot.starts(found.unit)) else None

    def may_run(self, program: str) -> bool:
        """Also where nothing here starts it, or turns it off: the image may have enabled its unit."""
        found = self.holds(program)
        return bool(found and not (found.unit and self.boot.is_turned_off(found.unit)))

    def lapse(self, program: str) -> str | None:
        """Why a program that it holds does not run on every boot, if it does not."""
        unit = self.user_data.programs[program].unit
        return self.boot.lapse(unit) if unit else None

    def flag(self, program: str, name: str) -> str | None:
        return found.flag(name) if (found := self.holds(program)) else None

    @property
    def is_worker(self) -> bool:
        """A set that cluster-autoscaler manages holds nodes, even if its kubelet is hidden in the image."""
        if self.unreadable or any(map(self.holds, _CONTROL_PLANE)):
            return False
        return bool(self.holds("kubelet")) or self.has_autoscaler_tags

    def file(self, path: str) -> str:
        if path not in self.user_data.files:
            problem = f"found no {path} in the user data, wanted the settings that it holds. Write it there."
            raise Unreadable(self.resource, problem)
        return self.user_data.files[path]

    def document(self, path: str) -> dict[str, Any]:
        try:
            documents = load_yaml(self.file(path))
        except ValueError as error:
            raise Unreadable(self.resource, f"found that {path} is {error}, wanted YAML. Correct it.") from None
        return next((document for document in documents if isinstance(document, dict)), {})

    def etcd_setting(self, name: str) -> str | None:
        """As etcd reads it: from its config file if it has one, else from a flag or the environment."""
        etcd = self.user_data.programs["etcd"]

        def given(flag: str) -> str | None:
            return etcd.flag(flag) or etcd.environment.get(f"ETCD_{flag.upper().replace('-', '_')}")

        if path := given("config-file"):
            config = self.document(path)
            if name.removeprefix("peer-") in _ETCD_TLS:
                side = "peer" if name.startswith("peer-") else "client"
                config, name = get(config, f"{side}-transport-security"), name.removeprefix("peer-")
            return str(get(config, name, default="")) or None
        return given(name)

    def etcd_switch(self, name: str, default: bool) -> bool | None:
        """As `Program.switch`, from wherever etcd takes it."""
        if self.flag("etcd", name) is not None and not self.flag("etcd", "config-file"):
            return self.user_data.programs["etcd"].switch(name, default)
        return boolean(given) if (given := self.etcd_setting(name)) else default

    @property
    def size_name(self) -> str:
        return str(self.resource.get(*(("sku", "name") if self.is_set else ("hardwareProfile", "vmSize"))))

    @property
    def known_size(self) -> sizes.Size | None:
        return sizes.find(self.size_name, peek(self.resource.inputs, "tags", sizes.TAG))

    @property
    def size(self) -> sizes.Size:
        if size := self.known_size:
            return size
        problem = f"found size {self.size_name}, wanted one whose shape is known. Describe it under cluster.sizes."
        raise Unreadable(self.resource, problem)

    @property
    def zones(self) -> list[str]:
        return [str(zone) for zone in self.resource.each("zones")]

    @property
    def count(self) -> int:
        return whole(self.resource.get("sku", "capacity", default=0), self.resource, "capacity") if self.is_set else 1

    @property
    def tags(self) -> dict[str, Any]:
        return dict(self.resource.get("tags", default={}))

    @property
    def has_autoscaler_tags(self) -> bool:
        tags = set(peek(self.resource.inputs, "tags") or ())
        return self.is_set and ({"min", "max"} <= tags or any("cluster-autoscaler" in tag for tag in tags))

    @property
    def is_autoscaled(self) -> bool:
        return self.is_set and self.resource.get("tags", "max") is not None

    @property
    def bounds(self) -> tuple[int, int] | None:
        """The autoscaler's min and max."""
        return (self._bound("min"), self._bound("max")) if self.is_autoscaled else None

    @property
    def min(self) -> int:
        return self._bound("min") if self.is_autoscaled else self.count

    @property
    def max(self) -> int:
        return self._bound("max") if self.is_autoscaled else self.count

    @property
    def peak(self) -> int:
        """A set may hold more VMs than its max tag for a time, since the autoscaler removes only idle ones."""
        return max(self.count, self.max)

    def _bound(self, tag: str) -> int:
        return whole(self.resource.get("tags", tag, default=0), self.resource, f"the {tag} tag")

    def batch(self, count: int) -> int:
        """How many of `count` VMs a rolling upgrade takes at a time."""
        percent = self.resource.get("upgradePolicy", "rollingUpgradePolicy", "maxBatchInstancePercent") or 20
        return max(count * whole(percent, self.resource, "maxBatchInstancePercent") // 100, 1)

    @property
    def surge(self) -> int:
        """How many more VMs a rolling upgrade starts."""
        return self.batch(self.max) if self.resource.get("upgradePolicy", "rollingUpgradePolicy", "maxSurge") else 0

    def node_template(self, part: str) -> dict[str, str]:
        """Its nodes' `label`s, `taint`s or `resources`, as the autoscaler reads them from its tags."""
        return names.node_template(self.tags, part)

    @property
    def pool(self) -> str | None:
        return self.node_template("label").get(names.POOL_LABEL)

    @property
    def fabric(self) -> str | None:
        return self.node_template("label").get(names.FABRIC_LABEL)

    @property
    def is_spot(self) -> bool:
        return str(self.profile("priority")).lower() in ("spot", "low")

    @cached_property
    def interfaces(self) -> list[topology.Interface]:
        key = "virtualMachineProfile" if self.is_set else "networkProfile"
        return topology.interfaces(self.resource, key, self.profile("networkProfile"), self.stack)

    @property
    def subnet(self) -> topology.Subnet | None:
        """Of its first interface."""
        return next((subnet for interface in self.interfaces for subnet in interface.subnets), None)

    @property
    def network(self) -> IPv4Network:
        """The range of that subnet."""
        return self.interfaces[0].known_subnets()[0].prefixes[0]

    @property
    def addresses(self) -> list[Any]:
        """Each VM's, from the primary. None is Azure's to choose."""
        return [peek(address, "privateIPAddress") for interface in self.interfaces for address in interface.addresses]

    @property
    def image_ids(self) -> list[Any]:
        """Empty for a marketplace image."""
        image = self.profile("storageProfile", "imageReference") or {}
        return [image[key] for key in ("id", "sharedGalleryImageId", "communityGalleryImageId") if key in image]

    @property
    def templates(self) -> list[Resource]:
        """Those in the stack that bake its image."""
        return [found for image in self.image_ids for found in images.templates(self.resource, image, self.stack)]

    @property
    def bakes(self) -> list[str]:
        """For each template, its commands and all that they hold in base64, without comments."""
        return [images.script(tuple(images.commands(template))) for template in self.templates]

    @property
    def bake_script(self) -> str:
        """The file that its template writes and runs. Empty for an image that no template in the stack bakes."""
        commands = (command for template in self.templates for command in images.commands(template))
        return next((script for command in commands for script in images.written(command).values()), "")


def machines(stack: Stack) -> list[Machine]:
    return [Machine(resource, stack) for resource in among(stack.resources, VM, SCALE_SET)]
