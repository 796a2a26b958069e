"""A stack as an offline `up` left it: all that Azure would know of it."""

from typing import Any

from kilonode.core.errors import BadInput
from kilonode.core.model import clusters
from kilonode.core.model.azure import among
from kilonode.core.model.machines import Machine, machines
from kilonode.core.model.resources import Resource, recorded


class State:
    def __init__(self, records: list[dict[str, Any]]) -> None:
        stack = recorded(records)
        if problem := clusters.several(stack):
            raise BadInput(f"rehearse takes one cluster: {problem}")
        self.resources = stack.resources
        self.objects = [resource.inputs for resource in self.resources if resource.is_kubernetes]
        self.machines = {machine.name: machine for machine in machines(stack)}

    def of(self, *kinds: str) -> list[Resource]:
        return among(self.resources, *kinds)

    def find(self, resource_id: str) -> Resource:
        return next(each for each in self.resources if each.outputs.get("id", "").lower() == resource_id.lower())

    @property
    def system(self) -> Machine:
        """The first scale set of the system pool."""
        return next(spec for _, spec in sorted(self.machines.items()) if spec.is_worker and spec.pool == "system")
