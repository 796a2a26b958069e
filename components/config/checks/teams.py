"""Checks of `login` and `teams` against the other settings."""

import re
from collections.abc import Iterator

from kilonode.core.errors import suggest

from ..cluster import Cluster
from ..people import Team, is_guid


def errors(cluster: Cluster) -> Iterator[str]:
    if login := cluster.login:
        if not login.issuer and not is_guid(login.client_id):
            yield "cluster.login.clientId: wanted the application's GUID in Entra ID, or else login.issuer"
        if not login.issuer and login.certificate_authority:
            yield "cluster.login.certificateAuthority: has no effect without login.issuer"
    for name, team in cluster.teams.items():
        yield from (f"cluster.teams.{name}.{error}" for error in _of_team(cluster, team))
    for flag, value in cluster.api_servers.flags.items():
        yield from (f"cluster.apiServers.flags.{flag}: {error}" for error in _of_flag(cluster, flag, value))


def _of_team(cluster: Cluster, team: Team) -> Iterator[str]:
    if team.groups and not cluster.login:
        yield "groups: nobody can sign in without cluster.login"
    for key, containers in {"storage": team.storage, "readOnlyStorage": team.read_only_storage}.items():
        if containers and not cluster.workload_identity:
            yield f"{key}: needs cluster.workloadIdentity: true"
    for index, container in enumerate(team.read_only_storage):
        if container.lower() in map(str.lower, team.storage):
            yield f"readOnlyStorage[{index}]: is in storage too, which lets the team write it; remove one of them"
    for index, wanted in enumerate(team.file_systems):
        if wanted not in cluster.file_systems:
            yield f"fileSystems[{index}]: cluster.fileSystems has no {wanted!r}{suggest(wanted, cluster.file_systems)}"


def _of_flag(cluster: Cluster, flag: str, value: str | None) -> Iterator[str]:
    name = flag.removesuffix("!").replace("_", "-")
    own_login = value is not None and re.match("oidc-|anonymous-auth", name)
    if cluster.login and (own_login or name == "authentication-config"):
        yield "would take away the authentication config, which holds cluster.login; remove one of them"
    needed = cluster.mutating_policies != "v1" and name in ("feature-gates", "runtime-config")
    api = f"admissionregistration.k8s.io/{cluster.mutating_policies}"
    turned_off = re.search(f"(?i)(MutatingAdmissionPolicy|{api})=[f0]", value or "")
    if cluster.teams and (turned_off or (needed and value is None)):
        yield "would take away MutatingAdmissionPolicy, on which cluster.teams relies"
    if cluster.teams and name == "disable-admission-plugins":
        for plugin in re.findall(r"\b(Priority|(?:Mutating|Validating)Admission\w+)\b", value or ""):
            yield f"cannot disable {plugin}, on which cluster.teams relies"
