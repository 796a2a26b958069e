"""What a meaning needs to know of other resources. Each index is built once, so a report's cost stays linear."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import Any

from kilonode.changes import nodes, pods
from kilonode.changes.update import MACHINE, RUN_COMMAND, SCALE_SET, TEMPLATE, Step, Update
from kilonode.core.model import clusters
from kilonode.core.model.machines import Machine
from kilonode.core.model.text import script_settings
from kilonode.core.model.values import at, items
from kilonode.core.objects import images
from kilonode.core.report import Resource
from kilonode.core.shares import Shares

InCluster = tuple[str, str]
"""A provider's URN, and a name in its cluster."""


def cluster_of(resource: Resource) -> str:
    """Of a Kubernetes object. A reference to a provider is its URN and then its id."""
    return str(resource.options.get("provider") or "").rpartition("::")[0]


def image_versions(template: Resource) -> set[str]:
    return {at(target, "galleryImageId") for target in items(template.inputs, "distribute")} - {None}


def is_patch(command: Resource | None) -> bool:
    return "REVISION" in script_settings(str(at(command and command.inputs, "source.script")))


def repair_switch(machine: Machine) -> str | None:
    commands = (command for command in machine.commands if command.name == "kilonode-repair")
    return next((flag.lower() for command in commands if (flag := command.flag("enabled"))), None)


class Surroundings:
    def __init__(self, update: Update) -> None:
        self.update = update
        self._created = {step.resource.urn for step in update.steps if step.op == "create"}

    def is_first(self, step: Step) -> bool:
        """Whether it is made with its whole stack or Kubernetes cluster, so that nothing runs yet."""
        return step.op == "create" and (not self.update.before or cluster_of(step.resource) in self._created)

    @cached_property
    def baked(self) -> set[str]:
        """The image versions that exist."""
        before = self.update.before.values()
        return {version for resource in before for version in image_versions(resource) if "/versions/" in version}

    @cached_property
    def recipes(self) -> dict[str, dict[str, list[str]]]:
        """The settings of each image version's bake script, old and new."""
        found: dict[str, dict[str, list[str]]] = {}
        for step in (step for step in self.update.all if step.kind == TEMPLATE):
            for template, contents in ((step.old, step.before), (step.new, step.after)):
                settings = script_settings(next(iter(contents.files.values()), ""))
                found |= dict.fromkeys(image_versions(template) if template else (), settings)
        return found

    @cached_property
    def growing_pools(self) -> set[nodes.Pool]:
        """Those in which a set is added, or its max rises."""
        found = set()
        for step in self.update.steps:
            old, new = step.sides(lambda machine: machine.max)
            if (new or 0) > (old or 0) and (pool := step.sides(nodes.pool)[1]):
                found.add(pool)
        return found

    @cached_property
    def unrepaired(self) -> set[str | None]:
        """The clusters in which repair is off after the update."""
        off = (step for step in self.update.all if step.kind == SCALE_SET and step.sides(repair_switch)[1] == "false")
        return {step.sides(lambda machine: clusters.owner(machine.resource))[1] for step in off}

    @cached_property
    def ssh_keys(self) -> set[str]:
        """The URNs of the keys that running etcd members were made with."""
        members = (step.old for step in self.update.all if step.old and step.was_member)
        return {urn for member in members for urn in member.property_dependencies.get("osProfile", [])}

    @cached_property
    def worker_identities(self) -> set[str | None]:
        """The components that hold the running workers' identities, and so their roles."""
        before = self.update.before
        sets = (step.old for step in self.update.all if step.old and step.sides(nodes.pool)[0])
        urns = (urn for each in sets for urn in each.property_dependencies.get("identity", []))
        return {before[urn].parent for urn in urns if urn in before}

    @cached_property
    def kept_roles(self) -> set[tuple[str | None, str]]:
        """Each holder and scope that has a role both before and after."""
        roles = [step for step in self.update.all if step.kind == "RoleAssignment"]
        before = {holder(step.old) for step in roles if step.old}
        return before & {holder(step.new) for step in roles if step.new}

    def shares(self, step: Step) -> tuple[Shares | None, Shares] | None:
        """Those of an object's cluster, before and after."""
        return self._shares.get(cluster_of(step.resource))

    @cached_property
    def _shares(self) -> dict[str, tuple[Shares | None, Shares]]:
        return {
            cluster_of(step.new): (Shares.among([step.old.inputs] if step.old else []), new)
            for step in self.update.all
            if step.new and (new := Shares.among([step.new.inputs]))
        }

    def running_vm(self, command: Resource) -> Resource | None:
        """The VM that a command runs on, unless the update makes that VM."""
        return self._running_vms.get(_vm_key(command))

    @cached_property
    def _running_vms(self) -> dict[tuple[str, str], Resource]:
        return {_vm_key(step.old): step.resource for step in self.update.all if step.old and step.kind == MACHINE}

    @cached_property
    def vm_counts(self) -> Counter[str | None]:
        """After the update, by the component that holds them."""
        return Counter(step.new.parent for step in self.update.all if step.new and step.kind == MACHINE)

    @cached_property
    def first_patches(self) -> set[str]:
        """The URN of the first patch command on each VM. A later one finds nothing left to do."""
        first: dict[tuple[str, str], str] = {}
        for step in self.update.all:
            if step.kind == RUN_COMMAND and is_patch(step.new):
                first.setdefault(_vm_key(step.resource), step.resource.urn)
        return set(first.values())

    @cached_property
    def _objects(self) -> list[Resource]:
        return [step.new for step in self.update.all if step.new and pods.is_object(step.new)]

    def find(self, kind: str, name: Any, beside: Resource) -> Resource | None:
        """An object that has no namespace, in the same cluster as another, after the update."""
        return self._named.get((cluster_of(beside), kind, str(name)))

    @cached_property
    def _named(self) -> dict[tuple[str, str, str], Resource]:
        return {(cluster_of(r), pods.own_kind(r), str(at(r.inputs, "metadata.name"))): r for r in self._objects}

    @cached_property
    def workloads(self) -> dict[InCluster, list[Resource]]:
        """After the update, by namespace."""
        found = defaultdict(list)
        for resource in filter(pods.specs, self._objects):
            found[cluster_of(resource), pods.namespace(resource)].append(resource)
        return dict(found)

    @cached_property
    def pullers(self) -> dict[str, list[Resource]]:
        """The workloads, by the name of each Azure registry that they use. Its host may have a hash after the name."""
        found = defaultdict(list)
        for resource in self._objects:
            for host in (image.partition("/")[0].lower() for image in images(pods.specs(resource))):
                if host.removesuffix(":443").endswith(".azurecr.io"):
                    found[host.partition(".")[0].partition("-")[0]].append(resource)
        return dict(found)


def holder(role: Resource) -> tuple[str | None, str]:
    """Who has a role, and on what."""
    return at(role.inputs, "principalId"), str(at(role.inputs, "scope")).lower()


def _vm_key(resource: Resource) -> tuple[str, str]:
    return str(at(resource.inputs, "resourceGroupName")), str(at(resource.inputs, "vmName"))
