"""Registers objects with Pulumi, one resource each."""

from collections.abc import Sequence
from importlib import metadata
from operator import attrgetter

import pulumi
import pulumi_kubernetes
from pydantic.alias_generators import to_snake

from kilonode.core.objects import Identity, Object, identity

from ..config.cluster import Cluster
from ..engine.component import named
from . import order

Waits = pulumi.Input[Sequence[pulumi.Input[pulumi.Resource]] | pulumi.Resource] | None

_PROVIDER_VERSION = metadata.version("pulumi_kubernetes")
_VERSIONS = ("v1alpha1", "v1alpha2", "v1alpha3", "v1beta1", "v1beta2", "v1", "v2beta1", "v2")
_OPEN_FIELDS = {"apiVersion", "kind", "metadata", "type", "immutable"}


def waits_of(opts: pulumi.ResourceOptions | None) -> Waits:
    """A component's `depends_on`, to hand to its first children: the engine does not record it for them."""
    return opts.depends_on if opts else None


class Objects:
    """A component's objects, in two parts, since the pools come between."""

    def __init__(
        self,
        cluster: Cluster,
        objects: list[Object],
        parent: pulumi.Resource,
        after: Waits,
        users: Sequence[Object] = (),
    ) -> None:
        """Registers all that needs no pool. `users` says which of the objects come from the user's files."""
        self._parent, self._after, self._theirs = parent, after, {identity(body) for body in users}
        self._made: dict[Identity, pulumi.Resource] = {}
        steps = list(order.steps(cluster, objects, self._theirs))
        first = next((index for index, step in enumerate(steps) if step.after_pools), len(steps))
        early = [(step, self._register(step)) for step in steps[:first]]
        self.before_pools = [resource for step, resource in early if step.before_pools]
        self._later = steps[first:]

    def finish(self, pools: Sequence[pulumi.Resource]) -> list[pulumi.Resource]:
        """Registers the rest, and returns every object."""
        for step in self._later:
            self._register(step, pools if step.after_pools else ())
        return list(self._made.values())

    def _register(self, step: order.Step, pools: Sequence[pulumi.Resource] = ()) -> pulumi.Resource:
        found, earlier = identity(step.body), [self._made[each] for each in dict.fromkeys(step.after)]
        register = _register_as_written if found in self._theirs else register_typed
        self._made[found] = register(found.resource_name, step.body, self._parent, [*earlier, *pools] or self._after)
        return self._made[found]


def register_typed(name: str, body: Object, parent: pulumi.Resource, after: Waits) -> pulumi.Resource:
    """The SDK's modules load on first use, so only the groups that a cluster has cost any time."""
    group, _, version = body["apiVersion"].rpartition("/")
    typed = attrgetter(f"{group.partition('.')[0] or 'core'}.{version}.{body['kind']}")(pulumi_kubernetes)
    arguments = {to_snake(field): value for field, value in body.items()}
    resource: pulumi.Resource = typed(
        named(parent, name), opts=pulumi.ResourceOptions(parent=parent, depends_on=after), **arguments
    )
    return resource


def _register_as_written(name: str, body: Object, parent: pulumi.Resource, after: Waits) -> pulumi.Resource:
    """The same resource type, without the SDK's classes.

    Those meet a misplaced list with a traceback that quotes it, and CustomResource drops every field beside `spec`.
    """
    group, _, version = body["apiVersion"].rpartition("/")
    kind = body["kind"]
    opts = pulumi.ResourceOptions(parent=parent, depends_on=after, version=_PROVIDER_VERSION)
    if group:
        # Without aliases a new apiVersion would create the object and then delete it, as the old resource.
        opts.aliases = [pulumi.Alias(type_=f"kubernetes:{group}/{old}:{kind}") for old in _VERSIONS if old != version]
    elif kind == "Secret":
        opts.additional_secret_outputs = ["data", "stringData"]
        body = {key: value if key in _OPEN_FIELDS else pulumi.Output.secret(value) for key, value in body.items()}
    return pulumi.CustomResource(f"kubernetes:{group or 'core'}/{version}:{kind}", named(parent, name), body, opts)
