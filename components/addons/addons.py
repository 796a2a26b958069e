"""The two components that hold Kubernetes objects: those that the first worker needs, and all others."""

from collections.abc import Mapping, Sequence

import pulumi

from kilonode.core.objects import Identity, Object

from ..config.cluster import Cluster
from ..engine.component import Component
from . import catalog, metrics_server, resources

Tokens = Mapping[int, tuple[pulumi.Output[str], pulumi.Output[str]]]


class Join(Component):
    """The token that workers join with, and the rights of the services that run outside the cluster."""

    def __init__(self, name: str, cluster: Cluster, tokens: Tokens, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        for number, (token_id, secret) in tokens.items():
            token = catalog.bootstrap_token(pulumi.Output.concat("bootstrap-token-", token_id), token_id, secret)
            resources.register(f"kube-system/bootstrap-token-{number}", token, self, opts.depends_on)
        resources.Objects(cluster, catalog.join_objects(cluster), [], self, opts.depends_on, resources.Earlier())
        self.register_outputs({})


class Addons(Component):
    """Our add-ons need only the system pool. The user's may need any, so `add_workloads` follows the pools."""

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        objects: list[Object],
        manifests: list[Object],
        earlier: resources.Earlier,
        opts: pulumi.ResourceOptions,
    ) -> None:
        """`manifests` are those of the objects that come from the user's files."""
        super().__init__(name, opts)
        if not metrics_server.is_among(objects):
            pulumi.log.warn(
                "the system pool has no room for metrics-server, so `kubectl top` will not work: "
                "raise cluster.pools.system.max"
            )
        self._objects = resources.Objects(cluster, objects, manifests, self, opts.depends_on, earlier)
        self.ours = self._objects.before_pools

    def add_workloads(self, pools: Sequence[pulumi.Resource]) -> dict[Identity, pulumi.Resource]:
        """Returns every object."""
        made = self._objects.finish(pools)
        self.register_outputs({})
        return made
