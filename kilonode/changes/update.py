"""The deployed resources beside the previewed ones, and what each of them is to the cluster."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from kilonode.changes import contents
from kilonode.changes.contents import Contents
from kilonode.core.model import azure, clusters, resources, stateful
from kilonode.core.model.machines import Machine, machines
from kilonode.core.model.resources import Unreadable
from kilonode.core.model.values import at, changed
from kilonode.core.refusals.etcd import Member
from kilonode.core.report import Resource, stack_of

T = TypeVar("T")

MACHINE = "VirtualMachine"
SCALE_SET = "VirtualMachineScaleSet"
TEMPLATE = "VirtualMachineImageTemplate"
RUN_COMMAND = "VirtualMachineRunCommandByVirtualMachine"
# A component or a custom Kubernetes object may also be called Vault or VirtualMachine.
_KNOWN = (
    "azure-native:",
    "random:",
    "tls:",
    *(f"kubernetes:{group}/" for group in ("core", "apps", "batch", "apiextensions.k8s.io")),
)


def kind(resource: Resource) -> str:
    """The type's last word. A vault or a secret counts as what it is, also as a generic resource or in a template."""
    found = azure.kind(resources.Resource(resource.type, resource.name, resource.inputs))
    if found in stateful.VAULTS + stateful.SECRETS:
        return "Vault" if found in stateful.VAULTS else "VaultSecret"
    return resource.type.rpartition(":")[2] if resource.type.startswith(_KNOWN) else resource.type


@dataclass(frozen=True)
class Step:
    resource: Resource
    """As the preview lists it."""
    old: Resource | None
    machines: tuple[Machine | None, Machine | None]
    """Before and after, for a VM or a scale set."""

    @cached_property
    def before(self) -> Contents:
        return contents.read(self.old.inputs if self.old else {})

    @cached_property
    def after(self) -> Contents:
        return contents.read(self.new.inputs if self.new else {})

    @property
    def op(self) -> str:
        return self.resource.op

    @property
    def new(self) -> Resource | None:
        return None if self.op == "delete" else self.resource

    @property
    def kind(self) -> str:
        return kind(self.old or self.resource)

    @property
    def destroys(self) -> bool:
        return self.op in ("delete", "replace")

    def sides(self, read: Callable[[Machine], T]) -> tuple[T | None, T | None]:
        """Before and after. None where there is no machine, or the value is unknown."""

        def side(machine: Machine | None) -> T | None:
            with suppress(Unreadable):
                return read(machine) if machine else None
            return None

        return side(self.machines[0]), side(self.machines[1])

    def runs(self, program: str) -> tuple[bool, bool]:
        """Before and after."""
        old, new = self.sides(lambda machine: machine.runs(program))
        return bool(old), bool(new)

    def flags(self, program: str, name: str) -> tuple[str | None, str | None]:
        return self.sides(lambda machine: machine.flag(program, name))

    @property
    def was_member(self) -> bool:
        """Whether it is a running member of etcd."""
        return self.runs("etcd")[0]

    @property
    def resized(self) -> bool:
        old, new = self.sides(lambda machine: machine.size_name)
        return old != new

    def values(self, path: str) -> tuple[Any, Any]:
        """Before and after. An unknown value is None."""
        return at(self.old and self.old.inputs, path), at(self.new and self.new.inputs, path)

    def changes(self, *paths: str) -> bool:
        return any(old != new for old, new in map(self.values, paths))

    @property
    def differing(self) -> list[str]:
        """The inputs that differ, with those in which only a secret does."""
        old, new = (side.inputs if side else {} for side in (self.old, self.new))
        return sorted({*changed(old, new), *self.resource.options.get("diffs", [])})

    @property
    def wipes_data(self) -> bool:
        if not (self.op == "update" and self.old and self.new):
            return False
        return Member.of(self.old.inputs, {}).is_wiped_by(Member.of(self.new.inputs, {}))


def _etcd_cluster(machine: Machine) -> tuple[str | None, str | None] | None:
    """Two Kubernetes clusters use the same tokens."""
    if not machine.runs("etcd"):
        return None
    return clusters.owner(machine.resource), machine.etcd_setting("initial-cluster-token")


class Update:
    def __init__(self, before: list[Resource], after: list[Resource]) -> None:
        self.before = {resource.urn: resource for resource in before}
        # An alias gives a resource a new URN.
        listed = {resource.urn for resource in after}
        moved = {(kind(old), old.name): old for old in before if old.urn not in listed}
        deployed = stack_of(before)
        self.irreplaceable = {r.urn: what for what, found in stateful.by_role(deployed).items() for r in found}
        was, now = ({m.resource.urn: m for m in machines(side)} for side in (deployed, stack_of(after)))
        self.all = []
        for new in after:
            old = None if new.op == "create" else self.before.get(new.urn) or moved.get((kind(new), new.name))
            sides = was.get(old.urn) if old else None, None if new.op == "delete" else now.get(new.urn)
            self.all.append(Step(new, old, sides))
        self.steps = [step for step in self.all if step.op != "same"]
        self._by_urn = {step.resource.urn: step for step in self.all}

    def members(self, member: Step) -> list[Step]:
        """The running members of the same etcd cluster."""
        own = member.sides(_etcd_cluster)[0 if member.old else 1]
        return [step for step in self.all if step.was_member and step.sides(_etcd_cluster)[0] == own]

    def api_servers(self, step: Step) -> list[Machine]:
        """The running API servers that a machine takes over from: itself, or those of its cluster if it is new."""
        old, new = step.machines
        if not new or not (new.unreadable or new.runs("kube-apiserver")):
            return []
        running = [was for other in self.all if (was := other.machines[0]) and was.runs("kube-apiserver")]
        if old in running:
            return [was for was in running if was is old]
        own = clusters.owner(new.resource)
        return [was for was in running if not new.unreadable and clusters.owner(was.resource) == own]

    def in_turn(self, member: Step) -> bool:
        """Whether the members wait for each other, each behind a command that runs on the one before."""
        members = {step.resource.urn for step in self.members(member) if step.new}
        waits = [
            {
                earlier.resource.urn
                for gate in self._needs(self._by_urn[urn])
                if gate.kind == RUN_COMMAND
                for earlier in self._needs(gate)
            }
            & members
            for urn in members
        ]
        return sum(not earlier for earlier in waits) <= 1 and len(set().union(*waits)) >= len(members) - 1

    def _needs(self, step: Step) -> Iterator[Step]:
        # The engine gives a preview's dependencies only if no rule fails.
        urns = step.resource.dependencies or (step.old.dependencies if step.old else [])
        return (self._by_urn[urn] for urn in urns if urn in self._by_urn)
