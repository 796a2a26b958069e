"""The objects that give people their rights, and teams their namespaces."""

from collections.abc import Iterator

from kilonode.core.objects import Object, identity
from kilonode.core.refusals.objects import TEAM_LABEL

from ..config.cluster import Cluster
from ..config.people import PREFIX
from .objects import annotated, render


def objects(cluster: Cluster) -> Iterator[Object]:
    if cluster.login and cluster.login.admins:
        yield from render("admins.yaml", groups=_subjects(cluster.login.admins))
    if not cluster.teams:
        return
    names = sorted(cluster.teams)
    yield from render("team-policy.yaml")
    yield from render("teams.yaml", groups=_subjects([each for name in names for each in cluster.teams[name].groups]))
    for name in names:
        yield from render("team.yaml", name=name, groups=_subjects(cluster.teams[name].groups))


def settled(cluster: Cluster, body: Object) -> Object:
    """Makes a namespace its team's, also where the user's own Namespace takes the place of ours."""
    group, kind, _, name = identity(body)
    if (group, kind) != ("", "Namespace") or name not in cluster.teams:
        return body
    toleration = f'[{{"key":"{TEAM_LABEL}","operator":"Equal","value":"{name}","effect":"NoSchedule"}}]'
    body = annotated(body, {"scheduler.alpha.kubernetes.io/defaultTolerations": toleration})
    body["metadata"]["labels"] = (body["metadata"].get("labels") or {}) | {TEAM_LABEL: name}
    return body


def _subjects(groups: list[str]) -> list[Object]:
    return [
        {"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": PREFIX + group}
        for group in sorted(set(groups))
    ]
