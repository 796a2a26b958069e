"""Checks of `login` and `teams` against the other settings."""

import re
from collections.abc import Iterator

from kilonode.core.errors import suggest
from kilonode.core.names import SYSTEM
from kilonode.core.refusals.objects import TEAM_LABEL

from ..cluster import Cluster
from ..people import Team, is_guid


def errors(cluster: Cluster) -> Iterator[str]:
    if login := cluster.login:
        if not login.issuer and not is_guid(login.client_id):
            yield "cluster.login.clientId: wanted the application's GUID in Entra ID, or else login.issuer"
        if not login.issuer and login.certificate_authority:
            yield "cluster.login.certificateAuthority: has no effect without login.issuer"
    for name, team in cluster.teams.items():
        yield from (f"cluster.teams.{name}.{error}" for error in _of_team(cluster, name, team))
    for flag, value in cluster.api_servers.flags.items():
        yield from (f"cluster.apiServers.flags.{flag}: {error}" for error in _of_flag(cluster, flag, value))


def _of_team(cluster: Cluster, name: str, team: Team) -> Iterator[str]:
    if team.groups and not cluster.login:
        yield "groups: nobody can sign in without cluster.login"
    if team.storage and not cluster.workload_identity:
        yield "storage: needs cluster.workloadIdentity: true"
    for index, pool in enumerate(team.pools):
        if pool == SYSTEM:
            yield f"pools[{index}]: {SYSTEM} runs the add-ons of the whole cluster"
        elif pool not in cluster.pools:
            yield f"pools[{index}]: there is no pool {pool!r}{suggest(pool, cluster.pools)}"
        elif (owner := cluster.team_of(pool)) != name:
            yield f"pools[{index}]: {pool} is the team {owner}'s too; a pool has one owner, or none and is open to all"
        elif TEAM_LABEL in map(str.lower, [*(own := cluster.pools[pool]).labels, *(each.key for each in own.taints)]):
            yield f"pools[{index}]: {pool} has a label or taint {TEAM_LABEL} of its own; remove it"


def _of_flag(cluster: Cluster, flag: str, value: str | None) -> Iterator[str]:
    name = flag.removesuffix("!").replace("_", "-")
    own_login = value is not None and re.match("oidc-|anonymous-auth", name)
    if cluster.login and (own_login or name == "authentication-config"):
        yield "would take away the authentication config, which holds cluster.login; remove one of them"
    if cluster.teams and name == "enable-admission-plugins" and value is None:
        yield "would take away PodTolerationRestriction, by which a team's pods reach its pools"
    if cluster.teams and name == "disable-admission-plugins":
        for plugin in re.findall(r"\b(PodTolerationRestriction|Priority|ValidatingAdmissionPolicy)\b", value or ""):
            yield f"cannot disable {plugin}, on which cluster.teams relies"
