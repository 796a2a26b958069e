"""Which cluster a resource is in, for a program that makes several."""

from kilonode.core.model.azure import kind
from kilonode.core.model.machines import SCALE_SET, VM
from kilonode.core.model.resources import Resource, Stack

_CLUSTER = "kilonode:index:Cluster"
# Networks, vaults and the like can serve several clusters, so every cluster's part holds them.
_OF_ONE_CLUSTER = (VM, SCALE_SET, "alertsmanagement:PrometheusRuleGroup")


def names(stack: Stack) -> list[str]:
    return [resource.name for resource in stack.resources if resource.type == _CLUSTER]


def several(stack: Stack) -> str | None:
    """For a command that takes one cluster: what it found instead, if the stack has more."""
    found = names(stack)
    return f"found {len(found)} clusters in the stack ({', '.join(found)}), wanted one" if len(found) > 1 else None


def owner(resource: Resource) -> str | None:
    """The name of the `Cluster` component that holds a resource, or else of the only one that it is built on.

    A Kubernetes object is wherever its provider is.
    """
    if resource.is_kubernetes and resource.provider:
        return owner(resource.provider)
    used = {_holder(dependency) for dependency in resource.dependencies} - {None}
    return _holder(resource) or (used.pop() if len(used) == 1 else None)


def _holder(resource: Resource | None) -> str | None:
    while resource and resource.type != _CLUSTER:
        resource = resource.parent
    return resource.name if resource else None


def apart(stack: Stack) -> list[Stack]:
    """A stack for each cluster, and one for the machines and objects of none. Also names each resource's `cluster`."""
    if len(found := names(stack)) < 2:
        return [stack]
    own = {resource for resource in stack.resources if resource.is_kubernetes or kind(resource) in _OF_ONE_CLUSTER}
    for resource in own:
        resource.cluster = owner(resource)
    return [
        Stack([r for r in stack.resources if r not in own or r.cluster == name], stack.spokes)
        for name in dict.fromkeys([*found, None])
    ]
