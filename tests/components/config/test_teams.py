from copy import deepcopy

import pytest

from kilonode.components.addons import catalog
from kilonode.core.objects import identity
from tests.support.program.guards import H100
from tests.support.program.settings import A100, CONTAINER, GUID, errors, stack

FABRICS = H100 | {"min": 0, "max": 130, "nodesPerFabric": 2}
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
        ({"cluster.teams.x": {"readOnlyStorage": [CONTAINER]}}, "teams.x.readOnlyStorage", "workloadIdentity"),
        ({"cluster.teams.x": {"nodes": {"cpus": 1}}}, "teams.x.nodes.cpus", "did you mean cpu?"),
        ({"cluster.teams.x": {"nodes": {"cpu-0": 1}}}, "teams.x.nodes.cpu-0", "no pool or fabric"),
        ({"cluster.teams.x": {"nodes": {"system": 1}}}, "teams.x.nodes.system", "add-ons"),
        ({"cluster.teams.x": {"nodes": {"cpu": -1}}}, "teams.x.nodes.cpu", "0"),
        ({"cluster.teams.x": {"nodes": {"p": 1}}}, "teams.x.nodes", "add up to 11 nodes (vision 10, x 1)"),
        ({"cluster.teams.x": {"nodes": {"cpu": 9}}, "cluster.pools.cpu.spares": 2}, "teams.x.nodes", "8 beside its"),
        ({"cluster.teams.vision.nodes": {"p": 1}}, "teams.vision.nodes.p", "the whole of p"),
        ({"cluster.pools.h": FABRICS, "cluster.teams.x": {"nodes": {"h-1": 3}}}, "teams.x.nodes", "holds 2"),
        ({"cluster.pools.h": FABRICS, "cluster.teams.x": {"pools": ["h"]}}, "teams.x", "65 fabrics"),
        ({"cluster.pools.h": FABRICS, "cluster.pools.h-1": A100}, "pools.h-1", "name of a fabric"),
        ({"cluster.pools.cpu.spares": 10}, "pools.cpu.spares", "no node"),
        ({"cluster.podNetwork": "flannel", "cluster.pools.system.min": 2}, "pools.system.min", "host network"),
        ({"cluster.teams.x": {"fileSystems": ["home"]}}, "teams.x.fileSystems[0]", "has no 'home'"),
        ({"cluster.fileSystems.home.nfs": "nfs://10.0.2.4/home"}, "fileSystems.home.nfs", "SERVER:/PATH"),
        ({"cluster.fileSystems.home": {"nfs": "a:/", "options": ["a b"]}}, "fileSystems.home.options[0]", "option"),
        (
            {"cluster.apiServers.flags.feature-gates": "MutatingAdmissionPolicy=false"},
            "apiServers.flags.feature-gates",
            "cluster.teams",
        ),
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
