"""The last check of a stack's config: that its user data can be written."""

from collections.abc import Iterator
from functools import partial

from ..config.errors import ConfigError
from ..config.stack import Stack
from . import api_server, etcd, worker


def errors(stack: Stack) -> Iterator[str]:
    """Settings that we pass through may be unknown to their program, too large for Azure, or have no spelling."""
    if not (cluster := stack.cluster):
        return
    plan = stack.address_plan(cluster)
    renderers = {f"cluster.pools.{pool}": partial(worker.user_data, cluster, plan, pool) for pool in cluster.pools}
    renderers["cluster.apiServers"] = partial(api_server.user_data, cluster, plan, stack.name)
    for name, members in cluster.etcd.clusters.items():
        if members.flags:
            renderers[f"cluster.etcd.{name}"] = partial(etcd.user_data, cluster, plan, name, members.count - 1)
    for key, render in renderers.items():
        try:
            render()
        except ConfigError as error:
            yield from error.errors
        except (TypeError, ValueError) as error:
            yield f"{key}: {error}"
