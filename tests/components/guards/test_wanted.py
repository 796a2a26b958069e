"""One stack's settings compared with another's. `test_refused.py` compares them with a state, under the engine."""

import pytest

from kilonode.components.addons import catalog
from kilonode.components.boot import api_server, cloud_config, etcd
from kilonode.components.config import stack
from kilonode.components.guards import Wanted
from kilonode.components.guards.wanted import wanted_hub
from kilonode.core.refusals import compare
from kilonode.core.refusals.api_servers import ApiServers, Version
from tests.support.program.company import HUB
from tests.support.program.guards import body, claim
from tests.support.program.settings import GUID

NETWORK = {"hub": "10.0.0.0/22", "vpnClients": "10.1.0.0/22", "spokes": {"test": "10.2.0.0/16"}}
SECRETS = {"etcd-servers-overrides": "/secrets#https://10.2.0.20:2379"}
ISSUER = "https://kubernetes.default.svc.cluster.local"
FLAGS = "cluster.apiServers.flags."


def facts(*manifests, **cluster):
    hub = {} if "existingHub" in cluster else {"hub": {}}
    found = stack.load("test", "westus3", {"network": NETWORK, "cluster": cluster, **hub})
    plan = found.address_plan(found.cluster)
    objects = catalog.addon_objects(found.cluster, plan, list(manifests))
    return Wanted("test", "", found.location, found.zones, found.network, found.cluster, plan, objects).facts


def api(flags=None, **cluster):
    return facts(apiServers={"flags": flags or {}}, **cluster)


def faults(running, wanted):
    return [refusal.setting.removeprefix(FLAGS) for refusal in compare(running, wanted)]


def rules(running, wanted):
    return {refusal.rule for refusal in compare(running, wanted)}


@pytest.mark.parametrize("flags", [{"etcd-prefix": "/k8s"}, SECRETS, {"storage-media-type": "application/json"}])
def test_a_flag_that_the_state_relies_on_can_be_kept_but_not_set_or_taken_away(flags):
    assert faults(api(), api(flags)) == faults(api(flags), api()) == list(flags)
    assert faults(api(flags), api(flags)) == []


def test_an_audience_can_be_added_but_not_taken_away():
    more = api({"api-audiences": "other"})
    assert (faults(api(), more), faults(more, api())) == ([], ["api-audiences"])


def test_what_leaves_the_state_in_its_place_passes():
    same = {"etcd-prefix": "registry/", "api-audiences": f"other,{ISSUER}", "v": "3"}
    assert faults(api(etcd={"main": {"count": 3}}), api(same, etcd={"leases": {}})) == []
    assert set(faults(api(), api(etcd={"events": None}))) == {"cluster.etcd.events"}


def test_a_flag_that_is_not_known_is_not_compared():
    known = {"api-servers": ApiServers("", {"etcd-prefix": ["/registry"], "etcd-servers-overrides": []}, [])}
    wanted = api({"etcd-prefix": "/k8s", "api-audiences": "other"} | SECRETS)
    assert (faults(known, wanted), faults(known, api())) == (["etcd-prefix", "etcd-servers-overrides"], [])


@pytest.mark.parametrize(("old", "new"), [('"key1"', '"key2"'), ("providers: [", "providers: [{identity: {}}, ")])
def test_an_edited_encryption_config_is_refused(monkeypatch, old, new):
    running = api()

    def scripts(*names):
        return {path: text.replace(old, new) for path, text in cloud_config.scripts(*names).items()}

    monkeypatch.setattr(api_server, "scripts", scripts)
    assert faults(running, api()) == ["encryption-provider-config"]


def test_a_member_keeps_its_directory_and_may_stop_forcing_a_new_cluster(monkeypatch):
    forced = facts(etcd={"main": {"flags": {"force-new-cluster": True}}})
    assert faults(forced, facts()) == []
    monkeypatch.setattr(etcd, "DISK", "/srv/other")
    assert "cluster.etcd.main.flags.data-dir" in faults(forced, facts())


@pytest.mark.parametrize(
    ("running", "wanted", "says"),
    [("1.34.3", "1.36.5", "1.35 first"), ("1.36.5", "1.35.9", "1.36 or later"), ("1.9.0", "1.11.0", "1.10 first")],
)
def test_a_version_cannot_skip_a_minor_or_go_back(running, wanted, says):
    (refusal,) = Version(running).refusals(Version(wanted))
    assert says in refusal.reason


@pytest.mark.parametrize("wanted", ["1.35.1", "1.35.9", "1.36.0"])
def test_any_patch_and_the_next_minor_are_allowed(wanted):
    assert list(Version("1.35.4").refusals(Version(wanted))) == []


def test_the_api_servers_cannot_lose_a_zone_that_no_etcd_member_is_in():
    small = {"etcd": {"main": {"count": 1}, "events": None}}
    assert faults(facts(**small), facts(zones=[1], **small)) == ["cluster.zones", "cluster.pools.system.zones"]


def stateful(replicas=3, **retention):
    spec = {"replicas": replicas, "volumeClaimTemplates": [{}], "persistentVolumeClaimRetentionPolicy": retention}
    return body("StatefulSet", version="apps/v1", spec=spec)


def binding(*groups, role="edit", kind="RoleBinding"):
    subjects = [{"kind": "Group", "name": group} for group in groups]
    return body(kind, version="rbac.authorization.k8s.io/v1", roleRef={"name": role}, subjects=subjects)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (body("Namespace"), None, "kills-jobs"),
        # Pulumi would know it by another name, and delete it under the old one.
        (body("Namespace"), body("Namespace", namespace="stray"), "kills-jobs"),
        (body("CustomResourceDefinition", version="apiextensions.k8s.io/v1"), None, "kills-jobs"),
        (claim(), None, "kills-jobs"),
        (claim(storageClassName="a"), claim(storageClassName="b"), "kills-jobs"),
        (claim(storageClassName="a"), claim(), "kills-jobs"),
        (claim(), claim(resources={"requests": {"storage": "2Ti"}}), None),
        (body("PersistentVolume", spec={"nfs": {"path": "/a"}}), body("PersistentVolume", spec={}), "kills-jobs"),
        (stateful(whenDeleted="Delete"), None, "kills-jobs"),
        (stateful(), stateful(2, whenScaled="Delete"), "kills-jobs"),
        (stateful(), stateful(4, whenScaled="Delete"), None),
        (stateful(), stateful(0), None),
        (stateful(), None, None),
        (body("Namespace", version="example.com/v1"), None, None),
        (body("ConfigMap"), None, None),
        (binding("a", "b"), binding("a"), "locks-out"),
        (binding("a", role="view"), binding("a", "b"), None),
        (binding("a"), binding("a", role="cluster-admin", kind="ClusterRoleBinding"), None),
        (binding("system:authenticated"), None, None),
    ],
)
def test_an_object_goes_unless_it_holds_something_or_gives_someone_rights(before, after, expected):
    assert rules(facts(before), facts(*filter(None, [after]))) == {expected} - {None}


LOGIN = {"clientId": GUID, "admins": ["ops"]}
LAB = {"login": LOGIN, "teams": {"vision": {"groups": ["eyes", "ears"]}}}
OIDC = {"oidc-issuer-url": "https://login.invalid", "oidc-client-id": "one"}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (LAB, {"login": LOGIN}, "kills-jobs"),
        (LAB, LAB | {"teams": {"sight": LAB["teams"]["vision"]}}, "kills-jobs"),
        (LAB, LAB | {"teams": {"vision": {"groups": ["eyes"]}}}, "locks-out"),
        (LAB, {"login": LOGIN | {"admins": ["ops", "ears"]}, "teams": {"vision": {"groups": ["eyes"]}}}, None),
        (LAB, LAB | {"login": LOGIN | {"admins": []}}, "locks-out"),
        (LAB, LAB | {"login": LOGIN | {"clientId": GUID.upper()}}, None),
        (LAB, LAB | {"login": LOGIN | {"clientId": GUID.replace("6", "7")}}, "locks-out"),
        (LAB, LAB | {"login": LOGIN | {"issuer": "https://login.invalid"}}, "locks-out"),
        ({"login": {"clientId": GUID}}, {}, "locks-out"),
        ({}, LAB, None),
        ({"apiServers": {"flags": OIDC}}, {"apiServers": {"flags": OIDC | {"oidc-client-id": "two"}}}, "locks-out"),
        ({"trustedRanges": ["10.200.0.0/16"]}, {}, "locks-out"),
        ({"trustedRanges": ["10.200.0.0/16"]}, {"apiServers": {"allowFrom": ["10.200.0.0/16"]}}, "locks-out"),
        ({"trustedRanges": ["10.200.0.0/16"]}, {"trustedRanges": ["10.200.0.0/17", "10.200.128.0/17"]}, None),
        (
            {"apiServers": {"allowFrom": ["203.0.113.0/24"]}},
            {"apiServers": {"allowFrom": ["203.0.113.0/25"]}},
            "locks-out",
        ),
        ({"apiServers": {"allowFrom": ["10.200.0.0/16"]}}, {"trustedRanges": ["10.200.0.0/15"]}, None),
        ({"existingHub": {"vnetId": HUB, "useGateway": True}}, {"existingHub": {"vnetId": HUB}}, "locks-out"),
        ({"existingHub": {"vnetId": HUB}}, {"existingHub": {"vnetId": HUB, "useGateway": True}}, None),
    ],
)
def test_people_keep_their_teams_and_their_ways_in(before, after, expected):
    assert rules(facts(**before), facts(**after)) == {expected} - {None}


def test_a_team_that_goes_can_leave_its_namespace_behind():
    assert rules(facts(teams={"vision": {}, "b": {}}), facts(body("Namespace", "vision"), teams={"b": {}})) == set()


def test_the_vpn_can_gain_a_root_certificate_and_not_lose_one():
    def hub(root):
        found = stack.load("hub", "westus3", {"network": NETWORK, "hub": {"vpn": {"rootCertificate": root}}})
        return wanted_hub(found.location, found.network, found.hub)

    assert [rules(hub(old), hub(new)) for old, new in ((None, "AAAA"), ("AAAA", "BBBB"), ("AAAA", None))] == [
        set(),
        {"locks-out"},
        {"locks-out"},
    ]


def test_the_vpn_can_gain_an_application_and_not_lose_or_change_it():
    def hub(client):
        found = stack.load("hub", "westus3", {"network": NETWORK, "hub": {"vpn": {"clientId": client}}})
        return wanted_hub(found.location, found.network, found.hub)

    pairs = ((None, GUID), (GUID, GUID.upper()), (GUID, GUID.replace("6", "7")), (GUID, None))
    assert [rules(hub(old), hub(new)) for old, new in pairs] == [set(), set(), {"locks-out"}, {"locks-out"}]


def test_kubelets_are_not_verified_while_a_pool_signs_its_own_certificates():
    off, own = {"apiServers": {"verifyKubelets": False}}, {"system": {"kubelet": {"serverTLSBootstrap": False}}}
    assert rules(facts(**off), facts()) == set()
    assert faults(facts(**off, pools=own), facts()) == ["cluster.apiServers.verifyKubelets"]
