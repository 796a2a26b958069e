"""What changing each key of the config does to a running cluster, through the real engine.

Keys that do not get in each other's way share an update. Its refusals must be exactly those that its rows name.
"""

import json
import re
from functools import cache
from typing import NamedTuple

import pytest

from generators import configuration
from kilonode.changes.preview import compare
from kilonode.core.refusals import ALLOW, RULES
from tests.support.certificates import self_signed
from tests.support.program.company import COMPANY, HUB
from tests.support.program.guards import H100, body
from tests.support.program.settings import CONTAINER, GUID, HELD, PROVIDERS


class Does(NamedTuple):
    """The update passes, and the meaning or the diff of the resource has these words."""

    value: object
    resource: str
    words: str


class Refused(NamedTuple):
    value: object
    rule: str
    setting: str = ""
    """By default the key itself."""
    also: tuple = ()
    """Further rules and settings."""


API = "cluster.apiServers.allowFrom, cluster.trustedRanges or network"
PODS = "cluster.trustedRanges or network"
SHAPE = {"family": "x", "vcpus": 8, "memoryGiB": 64, "localDiskGiB": 100, "gpus": 1, "infinibandPorts": 1}
SMALL = {"vmSize": "Standard_E20ds_v5", "min": 1, "max": 2}
FABRICS = H100 | {"min": 4, "max": 4, "nodesPerFabric": 2}
WRITTEN = FABRICS | {"sets": [{"zone": 1, "max": 2}, {"zone": 1, "max": 2}]}
ETCD = {"count": 3, "vmSize": "Standard_D2ds_v5"}
SSH_KEY = f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'B' * 43}"
# Each key of a pool has a pool of its own, under its name in lower case. So has each key of a size.
POOLS = dict.fromkeys("vmsize min max zones podspernode spot reservation osdisk labels taints".split(), SMALL)  # noqa: SIM905
POOLS |= dict.fromkeys(("kubelet", "containerd", "sysctl", "gone", "owned", "maxunavailable", "spares"), SMALL)
POOLS |= {"infiniband": H100 | {"infiniband": False, "max": 1}, "fabrics": FABRICS, "gpudriver": FABRICS}
POOLS |= dict.fromkeys(("sets", "setzone", "setmax"), WRITTEN)
POOLS |= {f"s{n}": {"vmSize": f"Standard_X{n}", "max": 1, "infiniband": True} for n in range(7)}
FILES = ["gone", "nfs", "options", "readonly", "listed"]
LAB = {
    "hub.vpn.rootCertificate": "AAAA",
    "hub.vpn.clientId": GUID,
    "network.spokes.dev": "10.101.0.0/18",
    "cluster.pools": POOLS,
    "cluster.sizes": {f"Standard_X{n}": SHAPE for n in range(7)},
    "cluster.registries": [f"{PROVIDERS}/Microsoft.ContainerRegistry/registries/images"],
    "cluster.workloadIdentity": True,
    "cluster.alerts.webhook": "https://alerts.invalid/",
    "cluster.apiServers.verifyKubelets": False,
    "cluster.apiServers.allowFrom": ["10.200.0.0/16"],
    "cluster.login": {"clientId": GUID, "admins": ["ops"], "issuer": "https://login.invalid"},
    "cluster.login.certificateAuthority": "FILE:first.crt",
    "cluster.teams": {"vision": {"groups": ["eyes"], "pools": ["owned"], "storage": [CONTAINER]}, "guests": {}},
    "cluster.teams.vision.fileSystems": FILES,
    "cluster.fileSystems": {name: {"nfs": "a:/"} for name in FILES},
    "cluster.manifests": ["PATH:namespace.json"],
}

# By update: the stack and the settings that it runs with, and then each key's new value with what that does.
UPDATES = {
    "passing": (
        ("dev", LAB),
        {
            "tags": Does({"owner": "ops"}, "vault", "changes only its tags"),
            "hub.vpn.sku": Does("VpnGw2AZ", "vpn", "clients may drop"),
            "cluster.trustedRanges": Does(["10.210.0.0/16"], "workers", "lets 10.210.0.0/16 reach any port"),
            "cluster.dnsServers": Does(["10.100.1.10"], "spoke", "A running one follows once it restarts"),
            "cluster.kubernetesVersion": Does("1.36.1", "api-servers", "from Kubernetes 1.36.5 to 1.36.1"),
            "cluster.sshPublicKey": Does(SSH_KEY, "min-0", "running nodes refuse the old SSH key"),
            "cluster.joinToken": Does(2, "kube-system/bootstrap-token-2", "adds a token with which new workers join"),
            "cluster.etcd.main.quotaGiB": Does(6, "etcd-main-0", "lowers etcd's quota"),
            "cluster.etcd.main.vmSize": Does("Standard_D4ds_v5", "etcd-main-1", "wipes its local disk"),
            "cluster.etcd.events.disk": Does("network", "etcd-events-0", "moves etcd to an empty disk"),
            "cluster.etcd.events.count": Does(5, "etcd-events-4", "adds a member to a running etcd cluster"),
            "cluster.etcd.events.flags": Does({"log-level": "warn"}, "etcd-events-1", "how much it logs"),
            "cluster.etcd.leases": Does(ETCD, "api-servers", "every leader is elected again"),
            "cluster.apiServers.count": Does(7, "api-servers", "goes from 5 to 7 API servers"),
            "cluster.apiServers.vmSize": Does("Standard_D4ds_v5", "api-servers", "+  name: Standard_D4ds_v5"),
            "cluster.apiServers.flags": Does({"event-ttl": "2h"}, "api-servers", "how long Events are kept"),
            "cluster.apiServers.verifyKubelets": Does(True, "api-servers", "signed its own certificate"),
            "cluster.scheduler.strategy": Does("LeastAllocated", "api-servers", "kube-scheduler's profiles"),
            "cluster.autoscaler.flags": Does({"scale-down-unneeded-time": "1h"}, "api-servers", "how soon idle nodes"),
            "cluster.repair.enabled": Does(False, "api-servers", "a failed worker stays until you remove it"),
            "cluster.repair.maxPerHour": Does(5, "api-servers", "--max-per-hour, which sets"),
            "cluster.alerts.webhook": Does(None, "kilonode-system/alertmanager", "alerts reach nobody"),
            "cluster.alerts.rules": Does(["PATH:rules.json"], "kilonode-system/alerting-check", "fails the update"),
            "cluster.registries": Does([], "worker-acr-pull-images", "pods that start or restart cannot pull"),
            "cluster.pools.NAME.vmSize": Does("Standard_E32ds_v5", "vmsize-0", "makes a mixed pool"),
            "cluster.pools.NAME.min": Does(0, "min-0", "Azure may not give them back"),
            "cluster.pools.NAME.max": Does(1, "max-0", "until then the set keeps its VMs and jobs"),
            "cluster.pools.NAME.podsPerNode": Does(3, "podspernode-0", "-      - name: pod-4"),
            "cluster.pools.NAME.labels": Does({"a": "b"}, "labels-0", "running nodes' labels (a) at once"),
            "cluster.pools.NAME.taints": Does(["a=b:NoExecute"], "taints-0", "(a) at once, and evicts no job"),
            "cluster.pools.NAME.maxUnavailable": Does(0, "maxunavailable-0", "updates no more nodes"),
            "cluster.pools.NAME.kubelet": Does({"maxParallelImagePulls": 3}, "kubelet-0", "how many images it pulls"),
            "cluster.pools.NAME.containerd": Does({"oom_score": -9}, "containerd-0", "containerd's oom_score"),
            "cluster.pools.NAME.sysctl": Does({"vm.swappiness": 1}, "sysctl-0", "the kernel's vm.swappiness"),
            "cluster.pools.NAME.sets[N].max": Does([0, 4], "setmax-0", "lets up to 2 nodes go, each once it is idle"),
            "cluster.pools.NAME.spares": Does(1, "kilonode", "in no share, for any team"),
            "cluster.teams.NAME.pools": Does([], "vision", "those beyond it are then borrowers"),
            "cluster.fileSystems.NAME.options": Does(["vers=3"], "vision.options", "each pod that mounts it next"),
            "cluster.teams.NAME.storage": Does(
                [], "team-vision-storage-blob-data-contributor.lab.images", "No data is deleted"
            ),
        },
    ),
    "baking": (
        ("dev", LAB),
        {
            "cluster.image.preload": Does(["busybox:1.36"], "min-0", "their old preloaded images"),
            "cluster.image.mirror": Does("https://mirror.invalid", "etcd-main-0", "with no restart"),
            "cluster.image.packages": Does(["nfs-common"], "etcd-main-0-patch", "with no reboot"),
            "cluster.image.gpuDriver": Does("610", "fabrics-0", "595"),
            "cluster.pools.NAME.gpuDriver": Does("580", "gpudriver-0", "keep the GPU driver 595"),
            "cluster.egress.firewall": Does("10.100.1.4", "workers", "their open connections to outside"),
            "cluster.alerts.remoteWrite": Does(
                "https://a:b[c]d@store.invalid", "kilonode-system/prometheus", "history and silences go to the new"
            ),
            "cluster.alerts.receiver": Does({"slack_configs": [{}]}, "kilonode-system/alertmanager", "slack_configs"),
            "cluster.alerts.heartbeat": Does("https://beat.invalid", "kilonode-system/prometheus", "Watchdog"),
            "cluster.teams.NAME.nodes": Does({"min": 1}, "vision", "no VM is touched"),
            "cluster.teams.NAME.readOnlyStorage": Does(
                [f"{CONTAINER}2"], "team-vision-storage-blob-data-reader.lab.images2", "gives a role"
            ),
            "cluster.sizes.NAME": Does(SHAPE | {"gpus": 4}, "s6-0", "GPUs, not 1"),
            "cluster.sizes.NAME.family": Does("y", "s0-0", '"family": "y"'),
            "cluster.sizes.NAME.vcpus": Does(16, "s1-0", '"vcpus": 16'),
            "cluster.sizes.NAME.memoryGiB": Does(128, "s2-0", '"memory_gib": 128'),
            "cluster.sizes.NAME.localDiskGiB": Does(200, "s3-0", '"local_disk_gib": 200'),
            "cluster.sizes.NAME.gpus": Does(2, "s4-0", "each new one has 2 GPUs, not 1"),
            "cluster.sizes.NAME.infinibandPorts": Does(2, "s5-0", '"infiniband_ports": 2'),
        },
    ),
    "refused": (
        ("dev", LAB),
        {
            "network.vpnClients": Refused("172.20.8.0/22", "locks-out", also=[("locks-out", API), ("locks-out", PODS)]),
            "hub.vpn.rootCertificate": Refused("BBBB", "locks-out", "hub.vpn"),
            "cluster.serviceCidr": Refused("172.17.0.0/16", "fixed-for-life"),
            "cluster.podNetwork": Refused("flannel", "fixed-for-life"),
            "cluster.protect": Does(False, "", ""),
            "cluster.etcd.main.count": Refused(3, "destroys-state"),
            "cluster.etcd.main.flags": Refused(
                {"force-new-cluster": True}, "destroys-state", "cluster.etcd.main.flags.force-new-cluster"
            ),
            "cluster.etcd.events.vmSize": Refused("Standard_D4ds_v6", "azure-refuses"),
            "cluster.scheduler.gang": Refused(
                False, "kills-jobs", "cluster.kubernetesVersion or cluster.scheduler.gang"
            ),
            "cluster.pools.NAME": Refused(None, "kills-jobs"),
            "cluster.pools.NAME.zones": Refused([1], "azure-refuses", also=[("kills-jobs", "cluster.pools.zones")]),
            "cluster.pools.NAME.infiniband": Refused(True, "azure-refuses"),
            "cluster.pools.NAME.nodesPerFabric": Refused(4, "kills-jobs", "cluster.pools.fabrics"),
            "cluster.pools.NAME.sets": Refused([{"max": 4}], "kills-jobs", "cluster.pools.sets"),
            "cluster.pools.NAME.sets[N].zone": Refused(
                2, "kills-jobs", "cluster.pools.setzone", [("azure-refuses", "cluster.pools.setzone.zones")]
            ),
            "cluster.pools.NAME.spot": Refused(True, "azure-refuses"),
            "cluster.pools.NAME.capacityReservationGroup": Refused(HELD["capacityReservationGroup"], "azure-refuses"),
            "cluster.pools.NAME.osDisk": Refused("Premium_LRS", "azure-refuses"),
            "cluster.login.clientId": Refused("other", "locks-out", "cluster.login"),
            "cluster.login.admins": Refused([], "locks-out"),
            "cluster.teams.NAME.groups": Refused(["ears"], "locks-out"),
            "cluster.manifests": Refused([], "kills-jobs"),
            "cluster.fileSystems.NAME": Refused({"nfs": "b:/"}, "kills-jobs"),
            "cluster.fileSystems.NAME.nfs": Refused("b:/", "kills-jobs", "cluster.fileSystems.nfs"),
            "cluster.fileSystems.NAME.readOnly": Refused(True, "kills-jobs", "cluster.fileSystems.readonly"),
            "cluster.teams.NAME.fileSystems": Refused(FILES[:-1], "kills-jobs", "cluster.fileSystems.listed"),
        },
    ),
    "refused again": (
        ("dev", LAB),
        {
            "network.spokes": Refused({"dev": "10.101.0.0/17"}, "fixed-for-life", "network.spokes.dev"),
            "hub.vpn.clientId": Refused(None, "locks-out", "hub.vpn"),
            "cluster.adminCertificate": Does(2, "people-ca", "withdraws the admin's kubeconfig"),
            "cluster.etcd.events": Refused(None, "destroys-state"),
            "cluster.etcd.main.disk": Does("network", "etcd-main-0", "moves etcd to an empty disk"),
            "cluster.apiServers.allowFrom": Refused([], "locks-out", API),
            "cluster.login.certificateAuthority": Refused("FILE:second.crt", "locks-out", "cluster.login"),
            "cluster.teams.NAME": Refused(
                {"guests": {}}, "kills-jobs", also=[("kills-jobs", f"cluster.fileSystems.{name}") for name in FILES]
            ),
            "cluster.workloadIdentity": Refused(
                False, "destroys-state", "cluster.apiServers.flags.service-account-issuer"
            ),
        },
    ),
    "a company's hub": (
        ("dev", COMPANY),
        {
            "cluster.existingHub.vnetId": Refused(f"{HUB}2", "cuts-peering"),
            "cluster.existingHub.createHubSide": Refused(False, "cuts-peering"),
            "cluster.existingHub.useGateway": Does(True, "spoke-to-hub", "+useRemoteGateways: true"),
            "cluster.login.issuer": Refused("https://other.invalid", "locks-out", "cluster.login"),
            "cluster.image.revision": Does(2, "etcd-main-0-patch", "reboots it, one at a time"),
            "cluster.etcd.events.quotaGiB": Does(9, "etcd-events-0", "restarts etcd, one member at a time"),
        },
    ),
    "a hub of its own": (
        ("dev", COMPANY),
        {
            "cluster.existingHub": Refused(None, "cuts-peering", also=[("cuts-peering", "hub")]),
            "cluster.login": Refused(None, "locks-out"),
            "cluster.etcd.main": Refused(ETCD, "destroys-state", "cluster.etcd.main.count"),
        },
    ),
    "a spoke": (
        ("nodes-2500", ()),
        {
            "cluster.hubStack": Refused(None, "cuts-peering", "hub"),
            "cluster.podCidr": Refused("10.128.0.0/11", "fixed-for-life", "cluster.podNetwork"),
            "network.hub": Refused("10.0.0.0/23", "locks-out", PODS, [("locks-out", API)]),
            "azure-native:location": Refused("eastus2", "fixed-for-life"),
        },
    ),
    "zones": (
        ("dev", ()),
        {
            "cluster.zones": Refused(
                [1, 2],
                "fixed-for-life",
                also=[("kills-jobs", "cluster.pools.system")]
                + [("azure-refuses", f"cluster.pools.{pool}.zones") for pool in ("system", "cpu", "gpu")],
            )
        },
    ),
}
# What else must be set, and the keys that stand for one entry among several.
BESIDE = {"a hub of its own": ["hub={}", "network.vpnClients=172.20.4.0/22"], "a spoke": ["hub={}"]}
NAMES = {"": "gone", "capacityReservationGroup": "reservation", "nodesPerFabric": "fabrics"}
NAMES |= {"sets[N].zone": "setzone", "sets[N].max": "setmax"}


def path(key):
    """With the pool, the size or the team that is there for this key."""
    section, _, rest = key.partition(".NAME")
    rest = rest.removeprefix(".")
    if section in ("cluster.pools", "cluster.fileSystems"):
        name = NAMES.get(rest, rest.lower())
    else:
        name = "vision" if section == "cluster.teams" else f"Standard_X{[*SHAPE, ''].index(rest)}"
    return key.replace("NAME", name).replace("[N]", "[0]")


def arguments(key, value):
    if key == "cluster.teams.NAME":  # A team with no value is still a team.
        return [f"cluster.teams={json.dumps(value)}"]
    if key.endswith("sets[N].max"):
        return [f"{path(key).replace('[0]', f'[{n}]')}={most}" for n, most in enumerate(value)]
    return [f"{path(key) if 'NAME' in key else key}={json.dumps(value)}"]


@pytest.fixture(scope="module")
def updated(deployed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("first", "second"):
        self_signed(folder / f"{name}.crt", "DNS:login.invalid")
    (folder / "namespace.json").write_text(json.dumps(body("Namespace", namespace="stray")))
    (folder / "rules.json").write_text(json.dumps({"groups": [{"name": "a", "rules": [{"alert": "A", "expr": "up"}]}]}))

    def sets(values):
        found = [each for key, value in values.items() for each in arguments(key, value)]
        found = [re.sub(r'"FILE:(.*?)"', lambda m: json.dumps((folder / m[1]).read_text()), each) for each in found]
        return [each.replace("PATH:", f"{folder}/") for each in found]

    @cache
    def running(stack, base):
        return deployed(stack, *base).up(stack, base).resources

    @cache
    def run(update):
        (stack, base), rows = UPDATES[update]
        base = tuple(sets(base)) if isinstance(base, dict) else base
        workspace = deployed(stack, *base)
        workspace.packs, workspace.engine.variables[ALLOW] = [], ",".join(RULES)
        workspace.unprotect(stack)
        changes = sets({key: row.value for key, row in rows.items()})
        return compare(running(stack, base), workspace.preview(stack, [*base, *changes, *BESIDE.get(update, ())]))

    return run


def refusals(key, row):
    if not isinstance(row, Refused):
        return set()
    return {(row.rule, row.setting or (path(key) if "NAME" in key else key)), *row.also}


ROWS = [(update, key) for update, (_, rows) in UPDATES.items() for key in rows]


def test_every_key_has_a_row():
    keys = re.findall(r"(?m)^\| `(\S+)` \|", configuration.page())
    assert sorted(key for _, key in ROWS) == sorted([*keys, "azure-native:location"])


@pytest.mark.parametrize(("update", "key"), ROWS, ids=[key for _, key in ROWS])
def test_a_changed_key_does_what_its_row_says(updated, update, key):
    report, row = updated(update), UPDATES[update][1][key]
    if isinstance(row, Refused):
        assert refusals(key, row) <= {refusal[:2] for refusal in report.allowed}
        assert row.rule in {finding.rule for finding in report.findings if finding.level == "mandatory"}
    elif key == "cluster.protect":
        assert [resource.name for resource in report.resources if resource.protect and resource.op != "delete"] == []
    else:
        name = re.compile(rf"{re.escape(row.resource)}([-.][\da-f]+)?")
        said = "\n".join(f"{change.meaning}\n{change.diff}" for change in report.changes if name.fullmatch(change.name))
        assert row.words in said


@pytest.mark.parametrize("update", UPDATES)
def test_no_other_key_is_refused(updated, update):
    report, rows = updated(update), UPDATES[update][1]
    expected = set().union(*(refusals(key, row) for key, row in rows.items()))
    assert {refusal[:2] for refusal in report.allowed} == expected
    assert report.passed == (not expected)
