"""Registers objects with Pulumi, one resource each."""

from collections.abc import Sequence
from importlib import metadata

import pulumi

from kilonode.core.objects import Identity, Object, identity

from ..config.cluster import Cluster
from ..engine.component import named
from . import order

Waits = pulumi.Input[Sequence[pulumi.Input[pulumi.Resource]] | pulumi.Resource] | None

_PROVIDER_VERSION = metadata.version("pulumi_kubernetes")
_VERSIONS = ("v1alpha1", "v1alpha2", "v1alpha3", "v1beta1", "v1beta2", "v1", "v2beta1", "v2")
_OPEN_FIELDS = {"apiVersion", "kind", "metadata", "type", "immutable"}


class Objects:
    """A component's objects, in two parts, since the pools come between."""

    def __init__(
        self, cluster: Cluster, objects: list[Object], users: list[Object], parent: pulumi.Resource, after: Waits
    ) -> None:
        """Registers all that needs no pool. `users` says which of the objects come from the user's files.

        `after` is the component's `depends_on`, which the engine does not record for its first children.
        """
        self._parent, self._after = parent, after
        self._made: dict[Identity, pulumi.Resource] = {}
        steps = list(order.steps(cluster, objects, {identity(body) for body in users}))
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
        self._made[found] = register(found.resource_name, step.body, self._parent, [*earlier, *pools] or self._after)
        return self._made[found]


def register(name: str, body: Object, parent: pulumi.Resource, after: Waits) -> pulumi.Resource:
    """As the provider's own resource type, without the SDK's classes.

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
