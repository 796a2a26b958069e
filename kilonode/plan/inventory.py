"""The machines and networks among a preview's resources. Ids are unknown there, so dependencies link them."""

from kilonode.core.model.azure import kind
from kilonode.core.model.machines import Machine, machines
from kilonode.core.model.resources import Resource, Stack
from kilonode.core.model.topology import Subnet, subnets


class Inventory:
    def __init__(self, stack: Stack) -> None:
        self._resources = stack.resources
        self.machines = machines(stack)
        self.subnets = stack.view(subnets)
        self.objects = [resource.inputs for resource in stack.resources if resource.is_kubernetes]
        self.nodes = sum(machine.max for machine in self.machines if machine.is_worker)

    def of(self, wanted: str) -> list[Resource]:
        return [resource for resource in self._resources if _is(resource, wanted)]

    def inside(self, *subnets: Subnet) -> list[Machine]:
        return [machine for machine in self.machines if machine.subnet in subnets]

    def balancers(self, subnet: Subnet) -> list[Resource]:
        every = self.of("LoadBalancer")
        return [each for each in every if linked(each, "frontendIPConfigurations", "Subnet") is subnet.resource]


def linked(resource: Resource, key: str, wanted: str) -> Resource | None:
    """The resource of a kind that an input was made from."""
    return next((source for source in resource.sources.get(key, []) if _is(source, wanted)), None)


def prefix_addresses(prefix: Resource) -> int:
    """Of a public prefix."""
    return 1 << (32 - int(prefix.get("prefixLength")))


def _is(resource: Resource, wanted: str) -> bool:
    return resource.type.startswith("azure-native:") and kind(resource).partition(":")[2] == wanted
