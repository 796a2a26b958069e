"""The teams' shares as Kueue's objects: a flavor for each fabric or pool, a queue for each team, and their cohort."""

import json
import zlib
from collections.abc import Iterator, Mapping

from kilonode.core.model.values import items
from kilonode.core.names import COHORT, FABRIC_LABEL, GPU, POOL_LABEL
from kilonode.core.objects import Object
from kilonode.core.quantities import quantity
from kilonode.core.shares import Nodes, Shares

from ..allocatable import allocatable
from ..config.checks.shares import FLAVORS_PER_QUEUE, KUEUE_API
from ..config.cluster import Cluster
from ..config.pool import RDMA
from .objects import render

_COUNTED = ("cpu", "memory", GPU, "pods")
# Ours is told to ignore these. Any other would hold back each job that asks for one.
_COUNTED_BY_THEIRS = (*_COUNTED, "ephemeral-storage", RDMA)
_TAINTS_PER_FLAVOR = 8


def objects(cluster: Cluster, own_kueue: bool) -> Iterator[Object]:
    shares = cluster.shares()
    nodes = {pool: allocatable(cluster, pool) | {"pods": str(cluster.pods_per_node(pool))} for pool in shares.room}
    shapes = {flavor: nodes[pool] for pool, flavors in shares.room.items() for flavor in flavors}
    counted = _COUNTED_BY_THEIRS if own_kueue else _COUNTED

    def groups(share: Nodes) -> list[Object]:
        flavors = [
            {"name": flavor, "resources": [_quota(name, shapes[flavor].get(name, "0"), count) for name in counted]}
            for flavor, count in share.items()
        ]
        return [{"coveredResources": list(counted), "flavors": flavors}] if flavors else []

    yield from _fitting(cluster, nodes)
    yield from (_flavor(cluster, pool, flavor) for pool, flavors in shares.room.items() for flavor in flavors)
    unowned = list(shares.unowned.items())
    for first in range(0, len(unowned) or 1, FLAVORS_PER_QUEUE):
        spec: Object = {"resourceGroups": groups(dict(unowned[first : first + FLAVORS_PER_QUEUE]))}
        metadata: Object = {"name": COHORT, "annotations": shares.annotation()}
        if first:  # A cohort lends all that it holds to the members of its parent.
            spec, metadata = spec | {"parentName": COHORT}, {"name": f"{COHORT}-{first // FLAVORS_PER_QUEUE}"}
        yield {"apiVersion": KUEUE_API, "kind": "Cohort", "metadata": metadata, "spec": spec}
    open_to_all = dict(unowned)
    for team in shares.placed:
        yield from render("queue.yaml", team=team, cohort=COHORT, groups=groups(_listed(shares, team, open_to_all)))


def shrinks(before: Object, after: Object) -> bool:
    """Whether a queue or a cohort has less of any quota."""

    def quotas(body: Object) -> dict[tuple[str, str], float]:
        flavors = (flavor for group in items(body, "spec.resourceGroups") for flavor in items(group, "flavors"))
        return {
            (flavor.get("name"), each.get("name")): quantity(each.get("nominalQuota"))
            for flavor in flavors
            for each in items(flavor, "resources")
        }

    now = quotas(after)
    return any(now.get(key, 0) < amount * (1 - 1e-9) for key, amount in quotas(before).items())


def _quota(name: str, of_a_node: str, nodes: int) -> Object:
    unit = of_a_node.lstrip("0123456789")
    return {"name": name, "nominalQuota": f"{int(of_a_node.removesuffix(unit)) * nodes}{unit}" if nodes else "0"}


def _listed(shares: Shares, team: str, unowned: Nodes) -> Nodes:
    """Kueue tries them in order: the team's own, then those where a borrower is safest."""
    own = dict(sorted(shares.placed[team].items(), key=lambda pair: -pair[1]))
    others = [flavor for flavor, nodes in shares.flavors.items() if nodes and flavor not in own]
    if len(own) + len(others) > FLAVORS_PER_QUEUE:
        # Each team gets every pool without fabrics, and its own lasting choice of the fabrics.
        others.sort(key=lambda flavor: (flavor not in shares.room, zlib.crc32(f"{flavor} {team}".encode())))
        del others[FLAVORS_PER_QUEUE - len(own) :]
    return own | dict.fromkeys(sorted(others, key=lambda flavor: flavor not in unowned), 0)


def _flavor(cluster: Cluster, pool: str, name: str) -> Object:
    """Kueue gives an admitted job these labels as its selector, and these tolerations. It must have the others."""
    spec: Object = {"nodeLabels": {POOL_LABEL: pool} | ({FABRIC_LABEL: name} if name != pool else {})}
    taints = [taint for taint in cluster.node_taints(pool) if taint.effect != "PreferNoSchedule"]
    if cluster.pools[pool].size.gpus:
        spec["tolerations"] = [{"key": GPU, "operator": "Exists"}]
        taints = [taint for taint in taints if taint.key != GPU]
    if taints:
        spec["nodeTaints"] = [taint.model_dump(exclude_defaults=True) for taint in taints[:_TAINTS_PER_FLAVOR]]
    return {"apiVersion": KUEUE_API, "kind": "ResourceFlavor", "metadata": {"name": name}, "spec": spec}


def _fitting(cluster: Cluster, nodes: Mapping[str, Mapping[str, str]]) -> list[Object]:
    names = ("cpu", "memory", "ephemeral-storage", GPU, RDMA)
    sizes = {pool: {name: float(quantity(node.get(name))) for name in names} for pool, node in nodes.items()}
    labels = {
        pool: cluster.node_labels(pool) | {"node.kubernetes.io/instance-type": cluster.pools[pool].size.name}
        for pool in nodes
    }
    tables = {
        "sizes": sizes,
        "labels": labels,
        "keys": sorted({FABRIC_LABEL, *(key for own in labels.values() for key in own)}),
        "sets": {name: pool for pool in nodes for name in cluster.scale_sets(pool)},
    }
    # JSON is CEL too.
    values = {name: f"dyn({json.dumps(table, sort_keys=True)})" for name, table in tables.items()}
    return render("fitting.yaml", api=f"admissionregistration.k8s.io/{cluster.mutating_policies}", **values)
