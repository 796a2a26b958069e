from copy import deepcopy

import pytest

from kilonode.components.addons import catalog
from kilonode.core.objects import identity
from tests.support.program.settings import A100, CONTAINER, GUID, errors, stack

LAB = {
    "cluster.login": {"clientId": GUID, "admins": ["ops"]},
    "cluster.pools.p": A100,
    "cluster.teams.vision": {"groups": ["eyes"], "pools": ["p"]},
}


@pytest.mark.parametrize(
    ("changes", "key", "says"),
    [
        ({"cluster.login": None}, "teams.vision.groups", "without cluster.login"),
        ({"cluster.login.clientId": "kubernetes"}, "login.clientId", "GUID"),
        ({"cluster.login.issuer": "http://login.example.com"}, "login.issuer", "https"),
        ({"cluster.login.issuer": "https://a:b@login.example.com"}, "login.issuer", "no login"),
        ({"cluster.login.certificateAuthority": "ca.crt"}, "login.certificateAuthority", "PEM"),
        ({"cluster.login.admins": [" "]}, "login.admins[0]", "empty"),
        ({"cluster.login.admins": [f"OIDC:{GUID}"]}, "login.admins[0]", "leave out oidc:"),
        ({"cluster.login.admins": [f"{GUID}, {GUID}"]}, "login.admins[0]", "one GUID"),
        ({"cluster.teams.x": {"groups": [f"{{{GUID}}}"]}}, "teams.x.groups[0]", "one GUID"),
        ({"cluster.teams.kube-system": {}}, "teams.kube-system", "another name"),
        ({"cluster.teams.Speech": {}}, "teams.Speech", "lower-case"),
        ({"cluster.teams.x": {"pools": ["p"]}}, "teams.x.pools[0]", "one owner"),
        ({"cluster.teams.x": {"pools": ["P"]}}, "teams.x.pools[0]", "did you mean p?"),
        ({"cluster.teams.x": {"pools": ["system"]}}, "teams.x.pools[0]", "add-ons"),
        ({"cluster.teams.x": {"storage": [CONTAINER]}}, "teams.x.storage", "workloadIdentity"),
        ({"cluster.teams.x": {"storage": [CONTAINER.partition("/blob")[0]]}}, "teams.x.storage[0]", "containers/NAME"),
        ({"cluster.pools.p.taints": ["kilonode/team=x:NoSchedule"]}, "teams.vision.pools[0]", "of its own"),
        ({"cluster.apiServers.flags.anonymous-auth": True}, "apiServers.flags.anonymous-auth", "cluster.login"),
        (
            {"cluster.apiServers.flags.disable-admission-plugins": "ValidatingAdmissionPolicy"},
            "apiServers.flags.disable-admission-plugins",
            "cluster.teams",
        ),
    ],
)
def test_what_cannot_work_is_a_config_error(changes, key, says):
    (error,) = errors(deepcopy(LAB) | changes)
    assert error.startswith(f"cluster.{key}: ") and says in error


def test_a_guid_is_spelt_as_in_a_token_and_a_name_is_left_alone():
    login = stack(LAB | {"cluster.login": {"clientId": GUID.upper(), "admins": [f" {GUID.upper()}", "Ops", 7]}})
    assert (login.cluster.login.client_id, login.cluster.login.admins) == (GUID, [GUID, "Ops", "7"])


def test_a_team_may_be_a_name_alone():
    assert stack({"cluster.teams": {"guests": None, "others": ""}}).cluster.teams["guests"].pools == []


def test_a_namespace_of_the_users_own_becomes_the_teams_and_keeps_its_labels():
    found = stack(LAB)
    own = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "vision", "labels": {"a": "b"}}}
    objects = catalog.addon_objects(found.cluster, found.address_plan(found.cluster), [own], "dev")
    (metadata,) = (body["metadata"] for body in objects if identity(body) == identity(own))
    assert metadata["labels"] == {"a": "b", "kilonode/team": "vision"}
    assert '"value":"vision"' in metadata["annotations"]["scheduler.alpha.kubernetes.io/defaultTolerations"]
