"""What a change does to running nodes, jobs, people and history. Each case edits a recorded deployment."""

import copy
import re

import pytest

from kilonode.changes.preview import compare
from kilonode.cli.formats import groups
from kilonode.core.report import Report, Resource
from tests.support.changes import boot, one
from tests.support.project import ROOT

SET, VM, COMMAND = "VirtualMachineScaleSet", "VirtualMachine", "VirtualMachineRunCommandByVirtualMachine"
TEMPLATE = "k8s.io_cluster-autoscaler_node-template_"


def nothing(inputs):
    pass


def put(path, value):
    def edit(inputs):
        *way, last = path.split("/")
        for key in way:
            inputs = inputs.setdefault(key, {})
        inputs[last] = value

    return edit


def both(*edits):
    return lambda inputs: [edit(inputs) for edit in edits]


def bounds(least, most):
    return lambda inputs: inputs["tags"].update(min=str(least), max=str(most))


@pytest.fixture
def sides(recorded):
    """Two copies of the deployment, in which every resource is the same."""
    before = copy.deepcopy(recorded[0])
    for resource in before:
        resource.protect, resource.op = False, "same"
    return before, copy.deepcopy(before)


@pytest.fixture
def meaning(sides):
    """`meaning(kind, name, was, now)`: the first edit is made on both sides, and the second on the new one."""

    def of(kind, name, was, now, op="update"):
        old, new = (one(side, kind, name) for side in sides)
        was(old.inputs)
        both(was, now)(new.inputs)
        new.op = op
        return one(compare(sides[0], Report(sides[1])).changes, kind, name).meaning

    return of


def made(token, name, op, inputs, **fields):
    return Resource(f"urn:pulumi:a::b::{token}::{name}", token, name, op, False, inputs, **fields)


NEW_DATA = boot("gc_thresh1 = 8", "gc_thresh1 = 9")
REVISED = both(NEW_DATA, put("tags/kilonode-revision", "another"))
HELD = put("tags/kilonode-max-unavailable", "0")
RESIZE = put("sku/name", "Standard_NC96ads_A100_v4")
FABRIC = put(f"tags/{TEMPLATE}label_kilonode_fabric", "gpu-0")
NEW_KEY = put("virtualMachineProfile/osProfile/linuxConfiguration/ssh", {"publicKeys": [{"keyData": "ssh-rsa B"}]})


@pytest.mark.parametrize(
    ("was", "now", "words"),
    [
        (bounds(10, 10), REVISED, "reimages each node once it is idle, one first and then up to 5% at once"),
        (both(bounds(10, 10), HELD), REVISED, "only, since maxUnavailable is 0; the set is full (min = max) and"),
        (nothing, both(REVISED, RESIZE), "reaches new workers only, since a node of another size is not updated"),
        (nothing, HELD, "updates no more nodes"),
        (HELD, put("tags/kilonode-max-unavailable", "3"), "as they go idle, up to 3 at once in place of 0"),
        (bounds(10, 10), RESIZE, "reaches no running node, and no node or GPU goes or starts"),
        (bounds(10, 10), RESIZE, "running nodes keep the size Standard_NC24ads_A100_v4"),
        (nothing, RESIZE, "makes a mixed pool"),
        (FABRIC, RESIZE, "makes a mixed fabric"),
        (nothing, both(NEW_DATA, put(f"tags/{TEMPLATE}label_rack", "a")), "running nodes' labels (rack) at once"),
        (nothing, both(NEW_DATA, put(f"tags/{TEMPLATE}taint_old", ":NoExecute")), "(old) at once, and evicts no job"),
        (nothing, NEW_KEY, "running nodes refuse the old SSH key"),
        (nothing, put("virtualMachineProfile/storageProfile/imageReference/id", "another"), "keep their image"),
        (nothing, put("virtualMachineProfile/priority", "Spot"), "Azure refuses this"),
        (bounds(10, 10), bounds(4, 4), "are deleted as they go idle, and Azure may not give them back"),
        (nothing, bounds(0, 0), "lets up to 10 nodes go, each once it is idle: until then the set keeps its VMs and"),
    ],
)
def test_a_change_to_a_pool_says_what_its_running_nodes_keep(meaning, was, now, words):
    assert words in meaning(SET, "gpu-0", was, now)


@pytest.mark.parametrize(("was", "now"), [(bounds(4, 10), nothing), (bounds(4, 4), bounds(10, 10))])
def test_a_set_that_can_start_nodes_is_not_called_full(meaning, was, now):
    found = meaning(SET, "gpu-0", both(was, HELD), both(REVISED, now))
    assert found.startswith("reaches new workers only") and "full" not in found


def test_a_new_label_is_not_said_to_reimage_or_to_wait_for_new_workers(meaning):
    found = meaning(SET, "gpu-0", nothing, both(NEW_DATA, put(f"tags/{TEMPLATE}label_rack", "a")))
    assert found.startswith("changes running nodes' labels (rack) at once") and not re.search("reimage|only", found)


def test_no_node_is_said_to_be_updated_where_repair_is_off(sides, meaning):
    for side in sides:
        REPAIR_OFF(one(side, SET, "api-servers").inputs)
    assert "reaches new workers only, since repair is off" in meaning(SET, "gpu-0", nothing, REVISED)


@pytest.mark.parametrize(("most", "words"), [(2, "drains and reimages one node at a time"), (1, "cannot be drained")])
def test_the_system_pool_is_drained_unless_it_has_one_node(meaning, most, words):
    assert words in meaning(SET, "system-0", bounds(most, most), REVISED)


def test_running_nodes_keep_what_their_image_was_baked_with(recorded):
    assert "running nodes keep their old preloaded images" in one(recorded[1].changes, SET, "cpu-0").meaning


@pytest.mark.parametrize(
    ("least", "words"), [(0, "the update will check that it has no VMs, and refuses"), (2, "Their jobs are killed")]
)
def test_a_deleted_set_is_checked_by_the_update_unless_it_has_a_min(meaning, least, words):
    found = meaning(SET, "gpu-0", bounds(least, 10), nothing, "delete")
    assert words in found and ("will check" in found) == (least == 0)


@pytest.mark.parametrize(
    ("pool", "op", "most", "checked"),
    [("gpu", "create", 6, True), ("gpu", "update", 16, True), ("gpu", "update", 9, False), ("x", "create", 6, False)],
)
def test_a_set_that_shrinks_while_its_pool_grows_elsewhere_is_checked(sides, meaning, pool, op, most, checked):
    other = copy.deepcopy(one(sides[0], SET, "gpu-0"))
    other.name, other.urn = "other", other.urn.replace("gpu-0", "other")
    other.inputs["tags"][f"{TEMPLATE}label_kilonode_pool"] = pool
    if op == "update":
        sides[0].append(copy.deepcopy(other))
    other.op = op
    bounds(0, most)(other.inputs)
    sides[1].append(other)
    assert ("the update will check" in meaning(SET, "gpu-0", nothing, bounds(0, 4))) == checked


def login(client, more=""):
    line = "kind: AuthenticationConfiguration"
    return boot(line, f"{line}\n    jwt:\n    - issuer: {{url: 'https://a.example', audiences: [{client}]{more}}}")


REPAIR_OFF = boot("--enabled=true", "--enabled=false")


@pytest.mark.parametrize(
    ("was", "now", "words"),
    [
        (login("first"), boot("[first]", "[second]"), "changes the login, which signs people out"),
        (login("first"), boot("a.example", "b.example"), "changes the login, which signs people out"),
        (login("first", ", certificateAuthority: A"), boot("Authority: A", "Authority: B"), "signs people out unless"),
        (login("first"), boot("jwt:", "unused:"), "removes the login"),
        (nothing, login("first"), "adds a login"),
        (nothing, boot("/events#", "/pods#"), "the history of Events is lost"),
        (nothing, boot("/events#", "/leases#"), "every leader is elected again"),
        (nothing, boot("name: Coscheduling", "name: Other"), "each get half their pods and deadlock"),
        (nothing, boot("MostAllocated", "LeastAllocated"), "sets where new pods are placed"),
        (boot("--kubelet-certificate", "--x"), boot("--x-authority", "--kubelet-certificate-authority"), "`top` fail"),
        (nothing, boot("=NodeRestriction", "=PodTolerationRestriction"), "its Job never sees it end"),
        (nothing, REPAIR_OFF, "a failed worker stays"),
        (REPAIR_OFF, boot("--enabled=false", "--enabled=true"), "workers that have failed already"),
        (nothing, NEW_KEY, "and so do etcd members"),
        (nothing, NEW_DATA, "running jobs go on, and open `kubectl exec` and `logs` sessions drop"),
    ],
)
def test_a_roll_of_the_api_servers_says_what_changes_for_people_and_jobs(meaning, was, now, words):
    found = meaning(SET, "api-servers", was, now)
    assert found.startswith("rolls 5 API servers, one at a time") and words in found


def test_fewer_api_servers_explain_their_larger_batch(meaning):
    edit = both(put("sku/capacity", 3), put("upgradePolicy/rollingUpgradePolicy/maxBatchInstancePercent", 33))
    assert meaning(SET, "api-servers", nothing, edit) == "goes from 5 to 3 API servers"


def test_a_lower_quota_may_stop_writes(recorded):
    assert "refuses all writes" in one(recorded[1].changes, VM, "etcd-main-1").meaning


def test_the_generated_ssh_key_is_still_needed_by_running_workers(meaning):
    assert "accept no other until their update" in meaning("PrivateKey", "ssh", nothing, nothing, "delete")


def patch(member, op, revision, packages, name="patch"):
    script = (ROOT / "components/boot/scripts/etcd-patch.sh").read_text().partition("\n")[2]
    source = {"script": f"#!/bin/bash\nREVISION={revision}\nPACKAGES=({packages})\n\n{script}"}
    inputs = {key: member.inputs[key] for key in ("resourceGroupName", "vmName")} | {"source": source}
    return made(f"azure-native:compute:{COMMAND}", name, op, inputs)


IDLE = "only waits until every etcd member is healthy: it installs and removes nothing, with no reboot"
REBOOTS = "patches an etcd member and then reboots it, one at a time, once every etcd member is healthy"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (None, (1, "nfs-common"), "installs nfs-common on an etcd member, with no reboot and no restart of etcd"),
        ((2, "jq"), (2, "jq zip"), "installs zip on an etcd member, with no reboot and no restart of etcd"),
        ((2, "jq"), (2, ""), IDLE),
        (None, (2, ""), REBOOTS),
        ((2, "jq"), (3, "jq"), REBOOTS),
        (None, (2, "jq"), f"installs jq, {REBOOTS}"),
    ],
)
def test_etcd_reboots_only_for_a_new_revision(sides, old, new, expected):
    member = one(sides[0], VM, "etcd-main-0")
    for name in ("patch", "patched"):
        if old:
            sides[0].append(patch(member, "same", *old, name))
        sides[1].append(patch(member, "update" if old else "create", *new, name))
    assert [change.meaning for change in compare(sides[0], Report(sides[1])).changes] == [expected, IDLE]


@pytest.mark.parametrize(
    ("absent", "words"), [("etcd-events-1", "leaves its reboot to you, since a cluster of 2"), ("etcd-events-0", IDLE)]
)
def test_neither_a_small_cluster_nor_a_new_member_is_rebooted(sides, absent, words):
    member = one(sides[1], VM, "etcd-events-0")
    before, after = ([r for r in side if r.name != absent] for side in sides)
    if absent == member.name:
        member.op = "create"
        after.append(member)
    after.append(patch(member, "create", 2, ""))
    assert words in compare(before, Report(after)).changes[-1].meaning


def people(*ranges):
    def edit(inputs):
        (rule,) = (rule for rule in inputs["securityRules"] if rule["name"] == "ssh")
        rule["sourceAddressPrefixes"] = list(ranges)

    return edit


def hop(address):
    return {"routes": [{"addressPrefix": "0.0.0.0/0", "nextHopIpAddress": address}]}


GROUP, PEERING, GATEWAY = "NetworkSecurityGroup", "VirtualNetworkPeering", "VirtualNetworkGateway"
ROOTS = "vpnClientConfiguration/vpnClientRootCertificates"


@pytest.mark.parametrize(
    ("kind", "name", "was", "now", "words"),
    [
        (GROUP, "etcd", people("10.8.0.0/15"), people("10.8.0.0/16"), "no longer lets 10.9.0.0/16 reach port 22"),
        (GROUP, "etcd", people("10.8.0.0/16"), people("10.8.0.0/15"), "at once; lets 10.9.0.0/16 reach port 22"),
        (GROUP, "workers", nothing, lambda i: i["securityRules"].pop(1), "172.20.4.0/22 reach any port: people"),
        (PEERING, "spoke-to-hub", nothing, put("useRemoteGateways", False), "people on the VPN"),
        (PEERING, "hub-to-spoke", nothing, put("allowGatewayTransit", False), "people on the VPN"),
        (PEERING, "hub-to-spoke", put("allowForwardedTraffic", True), put("allowForwardedTraffic", False), "drops"),
        (GATEWAY, "vpn", put(ROOTS, [{"publicCertData": "a"}]), put(ROOTS, []), "can no longer connect to the VPN"),
        (GATEWAY, "vpn", nothing, put("vpnClientConfiguration/vpnClientAddressPool", {}), "other addresses: all drop"),
        (GATEWAY, "vpn", nothing, put("vpnClientConfiguration/aadAudience", "a"), "another Entra ID application"),
    ],
)
def test_a_change_to_the_network_says_who_is_shut_out(meaning, kind, name, was, now, words):
    assert words in meaning(kind, name, was, now)


def test_another_firewall_breaks_open_connections():
    old, new = (made("azure-native:network:RouteTable", "egress", "update", hop(f"10.0.0.{n}")) for n in (4, 5))
    assert "open connections through the old firewall break" in compare([old], Report([new])).changes[0].meaning


PROVIDERS = "/subscriptions/s/resourceGroups/g/providers"
REGISTRY = f"{PROVIDERS}/Microsoft.ContainerRegistry/registries/Lab"
CONTAINER = f"{PROVIDERS}/Microsoft.Storage/storageAccounts/lab/blobServices/default/containers/sets"
ACR_PULL, REPOSITORY_READER = "7f951dda-4ed3-4680-a7ca-43fe172d538d", "b93aa761-3e63-49ed-ac28-beffa264f7ac"


def role(sides, identity, op, scope, definition=ACR_PULL):
    inputs = {"principalId": identity, "roleDefinitionId": definition, "scope": scope}
    parent = one(sides[0], "UserAssignedIdentity", identity).parent
    found = made("azure-native:authorization:RoleAssignment", definition, op, inputs, parent=parent)
    if op != "create":
        sides[0].append(found)
    sides[1].append(found)


@pytest.mark.parametrize(
    ("identity", "op", "scope", "definition", "words"),
    [
        ("worker", "delete", REGISTRY, ACR_PULL, "pods that start or restart cannot pull their images from the regis"),
        ("worker", "delete", REGISTRY, REPOSITORY_READER, "its images are used by Deployment kube-system/coredns"),
        ("worker", "create", REGISTRY, ACR_PULL, "Pods on running nodes cannot pull"),
        ("image-builder", "delete", REGISTRY, ACR_PULL, "which can no longer pull from the registry lab"),
        ("api-server", "delete", CONTAINER, "any", "running ones too, can no longer read or write the container lab/"),
    ],
)
def test_a_role_on_a_registry_or_a_container_says_what_pods_lose(sides, identity, op, scope, definition, words):
    pod = one(sides[1], "Deployment", "kube-system/coredns").inputs["spec"]["template"]["spec"]
    pod["containers"][0]["image"] = "lab-a1b2.azurecr.io/dns:1"
    role(sides, identity, op, scope, definition)
    assert words in compare(sides[0], Report(sides[1])).changes[0].meaning


@pytest.mark.parametrize("op", ["create", "delete"])
def test_a_second_role_on_a_registry_stops_no_pull(sides, op):
    role(sides, "worker", "same", REGISTRY)
    role(sides, "worker", op, REGISTRY, REPOSITORY_READER)
    assert "pull" not in compare(sides[0], Report(sides[1])).changes[0].meaning


RESTART = put("spec/template/metadata/annotations", {"a": "b"})
CLAIM = put("spec/template/spec/volumes", [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])


def subjects(*groups):
    return put("subjects", [{"kind": "Group", "name": group} for group in groups])


NO_HAND_OVER = put("spec/template/spec/initContainers", [])


def file(name, text):
    return lambda inputs: inputs["data"].update({name: text})


@pytest.mark.parametrize(
    ("kind", "name", "op", "was", "now", "words"),
    [
        ("Deployment", "prometheus", "update", nothing, RESTART, "history and silences go to the new pod"),
        ("Deployment", "prometheus", "update", NO_HAND_OVER, RESTART, "pods; that erases Prometheus's history"),
        ("Deployment", "prometheus", "update", nothing, put("spec/replicas", 0), "erases Prometheus's history"),
        ("Deployment", "prometheus", "replace", nothing, put("spec/selector", {}), "erases Prometheus's history"),
        ("Deployment", "prometheus", "update", NO_HAND_OVER, RESTART, "erases Alertmanager's silences"),
        ("ConfigMap", "prometheus", "replace", nothing, file("alerts.yaml", ""), "no longer alerts on "),
        (
            *("ConfigMap", "prometheus", "replace"),
            *(file("prometheus.yaml", "remote_write: []"), file("prometheus.yaml", "")),
            "stops sending its samples",
        ),
        (
            *("ConfigMap", "alertmanager", "replace"),
            *(file("alertmanager.yaml", "webhook_configs: []"), file("alertmanager.yaml", "")),
            "alerts reach nobody",
        ),
    ],
)
def test_a_change_to_monitoring_says_what_is_lost(meaning, kind, name, op, was, now, words):
    assert words in meaning(kind, f"kilonode-system/{name}", was, now, op)


def test_a_prometheus_with_a_claim_keeps_its_history(meaning):
    assert meaning("Deployment", "kilonode-system/prometheus", CLAIM, RESTART) == "restarts its pods"


@pytest.mark.parametrize(("op", "lost"), [("update", "the Group b."), ("delete", "the Group a and the Group b.")])
def test_a_binding_names_who_loses_its_role(meaning, op, lost):
    found = meaning("ClusterRoleBinding", "kilonode:prometheus", subjects("a", "b"), subjects("a"), op)
    assert f"takes the role kilonode:prometheus in the whole cluster from {lost}" in found


def test_an_old_join_token_is_no_loss_to_running_nodes(meaning):
    found = meaning("Secret", "kube-system/bootstrap-token-1", nothing, nothing, "delete")
    assert "running nodes do not use it" in found


def test_a_new_stack_has_no_diffs_and_nothing_that_runs(sides):
    after = [*sides[1], made("azure-native:network:RouteTable", "egress", "create", hop("10.0.0.4"))]
    after.append(patch(one(after, VM, "etcd-main-0"), "create", 2, "jq"))
    role(([*after], after), "worker", "create", REGISTRY)
    one(after, "Namespace", "node-agents").inputs["metadata"]["labels"] = {"kilonode/team": "node-agents"}
    for resource in after:
        resource.op = "create"
    changes = compare([], Report(after)).changes
    assert {change.diff for change in changes} == {""}
    assert [c.meaning for c in changes if re.search("running|at once|reboots it|already|changes", c.meaning)] == []


def test_the_most_disturbing_meanings_come_first(sides):
    edits = [
        (SET, "cpu-0", "update", NEW_DATA),
        (SET, "api-servers", "update", NEW_DATA),
        ("Deployment", "kilonode-system/prometheus", "update", RESTART),
        (PEERING, "spoke-to-hub", "update", put("useRemoteGateways", False)),
        (SET, "gpu-0", "delete", nothing),
    ]
    for kind, name, op, edit in edits:
        (resource := one(sides[1], kind, name)).op = op
        edit(resource.inputs)
    report = compare(sides[0], Report(sides[1]))
    listed = [labels[0].partition(" ")[2] for labels in groups.effects(report.changes).values()]
    assert listed == [name for _, name, *_ in reversed(edits)]
    assert list(report.json()["changes"][0]) == ["op", "type", "name", "meaning", "diff"]
