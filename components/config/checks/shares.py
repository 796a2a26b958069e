"""Checks of the teams' shares against the pools, and of what their queues need."""

from collections import Counter
from collections.abc import Iterator

from kilonode.core.errors import suggest
from kilonode.core.model.values import items
from kilonode.core.names import SYSTEM
from kilonode.core.objects import Object, at, identity

from ..cluster import Cluster

FLAVORS_PER_QUEUE = 64
"""Kueue's limit, for a cohort too."""
KUEUE_API = "kueue.x-k8s.io/v1beta2"
# One node each for Kueue and JobSet, whose ports are the same, and one for the new pod of an update.
_HOST_NETWORK_NODES = 3


def errors(cluster: Cluster, manifests: list[Object]) -> Iterator[str]:
    if cluster.pools[SYSTEM].spares:
        yield f"cluster.pools.{SYSTEM}.spares: this pool runs the add-ons, and no team's jobs; remove the key"
    for name, pool in cluster.pools.items():
        if pool.spares and pool.max and name != SYSTEM and not any(cluster.flavors(name).values()):
            yield f"cluster.pools.{name}.spares: {pool.spares} would leave no node of the pool for a job"
    if cluster.teams:
        yield from list(_names(cluster)) or list(_sizes(cluster)) or _spread(cluster)
        yield from _kueue(cluster, manifests)


def _pools_by_key(cluster: Cluster) -> dict[str, str]:
    pools = [name for name in cluster.pools if name != SYSTEM]
    return {key: pool for pool in pools for key in (*cluster.flavors(pool), pool)}


def _names(cluster: Cluster) -> Iterator[str]:
    known = _pools_by_key(cluster)
    for name, pool in cluster.pools.items():
        for fabric in cluster.pools.keys() & cluster.flavors(name) if pool.infiniband else ():
            yield f"cluster.pools.{fabric}: is also the name of a fabric of {name}, so no share could tell them apart"
    owners: dict[str, str] = {}
    for name, team in sorted(cluster.teams.items()):
        keys = {f"pools[{index}]": pool for index, pool in enumerate(team.pools)}
        for path, key in (keys | {f"nodes.{key}": key for key in team.nodes}).items():
            where, is_whole = f"cluster.teams.{name}.{path}", path in keys
            if key == SYSTEM:
                yield f"{where}: {SYSTEM} runs the add-ons of the whole cluster"
            elif is_whole and key not in cluster.pools:
                yield f"{where}: there is no pool {key!r}{suggest(key, cluster.pools)}"
            elif key not in known:
                yield f"{where}: there is no pool or fabric {key!r}{suggest(key, known)}"
            elif is_whole and (owner := owners.setdefault(key, name)) != name:
                yield f"{where}: {key} is the team {owner}'s too; a pool has one owner, so divide it with nodes"
            elif not is_whole and known[key] in team.pools:
                yield f"{where}: the team has the whole of {known[key]} in pools; remove one of them"


def _sizes(cluster: Cluster) -> Iterator[str]:
    pools, asked = _pools_by_key(cluster), dict[str, Counter[str]]()
    for name, team in cluster.teams.items():
        whole = {flavor: nodes for pool in team.pools for flavor, nodes in cluster.flavors(pool).items()}
        for key, nodes in (whole | team.nodes).items():
            for place in {key, pools[key]} if nodes else ():
                asked.setdefault(place, Counter())[name] += nodes
    for key, teams in sorted(asked.items()):
        flavors = cluster.flavors(pools[key])
        if teams.total() > (room := flavors.get(key, sum(flavors.values()))):
            largest = ", ".join(f"{name} {nodes:,}" for name, nodes in teams.most_common(5))
            beside = " beside its spares" if cluster.pools[pools[key]].spares else ""
            named = (name for name, _ in teams.most_common() if cluster.teams[name].nodes)
            yield (
                f"cluster.teams.{next(named)}.nodes: the shares of {key} add up to {teams.total():,} nodes "
                f"({largest}), and it holds {room:,}{beside}"
            )


def _spread(cluster: Cluster) -> Iterator[str]:
    for name, own in cluster.shares().placed.items():
        if len(own) > FLAVORS_PER_QUEUE:
            yield (
                f"cluster.teams.{name}: its share lies in {len(own)} fabrics and pools, and a queue of Kueue's holds "
                f"{FLAVORS_PER_QUEUE}; divide it between two teams"
            )


def own_definition(manifests: list[Object], name: str) -> Object | None:
    return next((body for body in manifests if identity(body)[1::2] == ("CustomResourceDefinition", name)), None)


def _kueue(cluster: Cluster, manifests: list[Object]) -> Iterator[str]:
    if own := own_definition(manifests, "clusterqueues.kueue.x-k8s.io"):
        if KUEUE_API.partition("/")[2] not in (at(version).get("name") for version in items(own, "spec.versions")):
            yield f"cluster.manifests: its Kueue lacks {KUEUE_API}, which cluster.teams needs; use 0.15 or later"
    elif cluster.pod_network == "flannel" and cluster.pools[SYSTEM].min < _HOST_NETWORK_NODES:
        yield (
            f"cluster.pools.{SYSTEM}.min: found {cluster.pools[SYSTEM].min}, wanted at least {_HOST_NETWORK_NODES}. "
            "With Flannel, the teams' Kueue and JobSet run on the host network, each on a node of its own"
        )
