"""The objects that give people their rights, and teams their namespaces, queues and file systems."""

import hashlib
from collections.abc import Iterator

from kilonode.core.names import FILE_SYSTEM_LABEL, TEAM_LABEL
from kilonode.core.objects import Object, at, identity

from ..config.cluster import Cluster
from ..config.file_systems import FileSystem
from ..config.people import PREFIX
from . import charts, queues
from .objects import render


def objects(cluster: Cluster, manifests: list[Object]) -> Iterator[Object]:
    if cluster.login and cluster.login.admins:
        yield from render("admins.yaml", groups=_subjects(cluster.login.admins))
    if not cluster.teams:
        return
    names = sorted(cluster.teams)
    yield from render("team-policy.yaml") + render("share-policy.yaml")
    yield from render("teams.yaml", groups=_subjects([each for name in names for each in cluster.teams[name].groups]))
    yield from charts.objects(cluster, manifests)
    yield from queues.objects(cluster, charts.has_own_kueue(manifests))
    for name in names:
        yield from render("team.yaml", name=name, groups=_subjects(cluster.teams[name].groups))
        for each in dict.fromkeys(cluster.teams[name].file_systems):
            yield from _claim(name, each, cluster.file_systems[each])


def settled(cluster: Cluster, body: Object) -> Object:
    """Makes a namespace its team's, also where the user's own Namespace takes the place of ours."""
    group, kind, _, name = identity(body)
    if (group, kind) != ("", "Namespace") or name not in cluster.teams:
        return body
    return body | {"metadata": body["metadata"] | {"labels": at(body, "metadata", "labels") | {TEAM_LABEL: name}}}


def _claim(team: str, name: str, file_system: FileSystem) -> list[Object]:
    server, _, path = file_system.nfs.partition(":")
    read_only = file_system.read_only or "ro" in file_system.options
    # A volume's source cannot change, and it cannot be deleted while it is bound. So another source has another volume.
    digest = hashlib.sha256(f"{file_system.nfs} {read_only}".encode()).hexdigest()[:8]
    return render(
        "file-system.yaml",
        name=name,
        team=team,
        volume=f"{team}.{name}.{digest}",
        labels={FILE_SYSTEM_LABEL: name},
        nfs={"server": server, "path": path, "readOnly": read_only},
        # The kubelet ignores a volume's readOnly, and leaves that to each pod. And Azure's portal suggests `rw`.
        options=[each for each in file_system.options if each not in ("ro", "rw")] + (["ro"] if read_only else []),
        mode="ReadOnlyMany" if read_only else "ReadWriteMany",
    )


def _subjects(groups: list[str]) -> list[Object]:
    return [
        {"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": PREFIX + group}
        for group in sorted(set(groups))
    ]
