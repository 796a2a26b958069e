"""Flags and config keys that a stack passes through, from its settings to the files of a machine."""

import random

import pytest

from kilonode.components.config.errors import ConfigError
from kilonode.components.passthrough.tables import table
from kilonode.components.releases import DEFAULT, RELEASES
from tests.support.program.passthrough import (
    API,
    CONTAINERD,
    ETCD,
    IMAGES,
    KUBELET,
    MIRRORS,
    OLD_CRI,
    PROGRAMS,
    RUNTIME,
    SCALER,
    SYSCTL,
    arriving,
    plugin,
)
from tests.support.program.settings import errors

OIDC = {"oidc-issuer-url": "https://login.invalid", "oidc-client-id": "kilonode"}
# The programs refuse to start with both.
EXCLUDED_BY = {"anonymous-auth": ["authentication-config"], "serializeImagePulls": ["maxParallelImagePulls"]}


@pytest.mark.parametrize(
    ("section", "given", "words"),
    [
        (API, {"oidc-isuer": "x"}, "did you mean oidc-issuer-url?"),
        (API, {"insecure-port": 0}, "has no flag insecure-port"),
        (API, {"no-such-flag": None}, "has no flag"),
        (API, {"secure-port": 443}, "probe relies on it"),
        (API, {"secure-port!": 443}, "probe relies on it"),
        (API, {"etcd-servers": None}, "etcd relies on it"),
        (API, {"etcd_servers": "https://10.2.0.99:2379"}, "etcd relies on it"),
        (API, {"enable-bootstrap-token-auth": False}, "joining relies on it"),
        (API, {"service-account-issuer": None}, "cannot be taken away"),
        (API, {"audit-policy-file": "/etc/kubernetes/audit.yaml"}, "no machine has"),
        (API, {"authentication-config": "/etc/mine.yaml"}, "no machine has"),
        (API, {"event-ttl": 60}, "a duration with a unit"),
        (API, {"profiling": "off"}, "true or false"),
        (API, {"max-requests-inflight": "many"}, "a whole number"),
        (API, {"goaway-chance": 0.5}, "0 to 0.02"),
        (API, {"feature-gates": "InPlacePodVerticalScalin=true"}, "did you mean InPlacePodVerticalScaling?"),
        (API, {"feature-gates": "AnonymousAuthConfigurableEndpoints=false"}, "locked"),
        (API, {"enable-admission-plugins": "PodSecurityPolicy"}, "no admission plugin"),
        (API, {"authorization-mode": "rbac"}, "wanted any of"),
        (API, {"runtime-config": "api/all=false"}, "the cluster needs"),
        (API, {"oidc-client-id": "kilonode"}, "oidc-issuer-url"),
        (API, {"tls-cipher-suites": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"}, "ECDSA"),
        (API, {"etcd-servers-overrides": "/pods#https://10.9.9.9:2379"}, "no member"),
        (API, {"max-requests-inflight": 0, "max-mutating-requests-inflight": 0}, "both be 0"),
        (API, {"version": True}, "keeps running"),
        (API, {"runtime-config": "coordination.k8s.io/v1=false"}, "the cluster needs"),
        (API, {"enable-admission-plugins": "AlwaysDeny"}, "every write"),
        (API, {"endpoint-reconciler-type": "none"}, "lease, master-count"),
        (API, {"event-ttl": "1h", "event_ttl": "2h"}, "given twice"),
        (API, {"v": 1, "--v": 2}, "given twice"),
        (ETCD, {"heartbeat-interval": 500}, "election-timeout 1000"),
        (ETCD, {"election-timeout": 60_000}, "50000"),
        (ETCD, {"snapshot_count": 1}, "did you mean snapshot-count?"),
        (ETCD, {"enable-v2": True}, "has no flag"),
        (ETCD, {"data-dir": "/srv/disk/other"}, "relies on it"),
        (ETCD, {"wal-dir": "/srv/disk/wal"}, "relies on it"),
        (ETCD, {"trusted-ca-file": "/etc/ssl/certs/ca-certificates.crt"}, "relies on it"),
        (ETCD, {"log-outputs": "x" * 70_000}, "past Azure's"),
        (SCALER, {"scale-down-uneeded-time": "1m"}, "did you mean scale-down-unneeded-time?"),
        (SCALER, {"leader-elect": False}, "relies on it"),
        (SCALER, {"expander": "cheapest"}, "wanted any of"),
        (SCALER, {"cores-total": "5"}, "MIN:MAX"),
        (SCALER, {"leader-elect-lease-duration": "5s"}, "longer than its renewal"),
        (KUBELET, {"maxPods": 2**31}, "below 2^31"),
        (KUBELET, {"providerID": "azure:///x"}, "its own VM"),
        (KUBELET, {"protectKernelDefaults": True}, "vm.overcommit_memory: 1"),
        (KUBELET, {"tlsCipherSuites": ["TLS_AES_128"]}, "no cipher suite"),
        (KUBELET, {"allowedUnsafeSysctls": ["vm.*"]}, "each pod has its own"),
        (KUBELET, {"maxpods": 10}, "did you mean maxPods?"),
        (KUBELET, {"maxPods": "many"}, "a whole number"),
        (KUBELET, {"authentication": {"anonymus": {"enabled": False}}}, "did you mean anonymous?"),
        (KUBELET, {"authentication": None}, "relies on it"),
        (KUBELET, {"port": 10251}, "relies on it"),
        (KUBELET, {"clusterDNS": "10.0.0.10"}, "wanted a list"),
        (KUBELET, {"clusterDNS": None}, "one or more addresses"),
        (KUBELET, {"imageGCHighThresholdPercent": 70}, "low threshold of 80"),
        (KUBELET, {"evictionSoft": {"memory.available": "1Gi"}}, "evictionSoftGracePeriod"),
        (KUBELET, {"kubeReserved": {"memory": "1GB"}}, "a unit of Kubernetes"),
        (KUBELET, {"serializeImagePulls": True, "maxParallelImagePulls": 3}, "serializeImagePulls"),
        (KUBELET, {"featureGates": {"DevicePlugins": True}}, "no feature gate"),
        (KUBELET, {"cpuManagerPolicy": "Static"}, "none, static"),
        (CONTAINERD, plugin(IMAGES, registry=MIRRORS | {"config_path": "/etc/certs.d"}), "beside config_path"),
        (CONTAINERD, plugin(OLD_CRI, registry=MIRRORS), f"no key registry; it belongs in plugins/{IMAGES}"),
        (KUBELET, {"anonymous": {"enabled": False}}, "it belongs in authentication"),
        (CONTAINERD, plugin(RUNTIME, containerd={"default_runtime_name": "kata"}), "no entry of runtimes"),
        (CONTAINERD, {"version": 2}, "relies on it"),
        (SYSCTL, {"net/ipv4/ip_forward": 0}, "pod network"),
        (SYSCTL, {"net.bridge.bridge-nf-call-iptables": 0}, "a Service"),
        (SYSCTL, {"nte.core.somaxconn": 1}, "under one of"),
        ("cluster.pools.cpu.taints", ["team=a:NoSchedule", "team=a:NoExecute"], "one for a key"),
        ("cluster.pools.cpu.labels", {"Team": "a", "team": "b"}, "one for a key"),
        ("cluster.pools.cpu.labels", {"kilonode/pool": "system"}, "pool's name"),
        ("cluster.sshPublicKey", "ssh-rsa AAAAB3NzaC1yc2E", "cut short"),
        ("cluster.image.preload", ["https://docker.io/x"], "an image name"),
        ("cluster.image.preload", ["docker.io/Library/x:"], "an image name"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_setting_that_could_not_work_is_one_error_at_its_key(section, given, words):
    (error,) = errors({section: given})
    assert section.startswith(error.partition(": ")[0]) or error.startswith(section)
    assert words in error


TOLERATION = "ExtendedResourceToleration"


@pytest.mark.parametrize(
    ("section", "given", "wanted"),
    [
        (API, {"enable-admission-plugins": "AlwaysPullImages"}, f"NodeRestriction,{TOLERATION},AlwaysPullImages"),
        (
            API,
            {"enable-admission-plugins": "AlwaysPullImages,NodeRestriction"},
            f"{TOLERATION},AlwaysPullImages,NodeRestriction",
        ),
        (API, {"authorization-mode": "RBAC"}, "Node,RBAC"),
        (API, {"api-audiences": "vault"}, "https://kubernetes.default.svc.cluster.local,vault"),
        (API, {"secure-port": 6443}, "6443"),
        (API, {"enable-logs-handler": False}, "false"),
        (ETCD, {"listen-client-urls": "https://127.0.0.1:2379"}, "https://10.2.0.10:2379,https://127.0.0.1:2379"),
        (ETCD, {"listen-metrics-urls": "http://0.0.0.0:2381"}, "http://0.0.0.0:2381"),
        (ETCD, {"quota-backend-bytes": "8e9"}, "8000000000"),
        (KUBELET, {"clusterDNS": ["169.254.20.10"]}, ["169.254.20.10", "172.16.0.10"]),
        (KUBELET, {"kubeReserved": {"cpu": 1}}, {"cpu": "1", "memory": "1Gi"}),
        (KUBELET, {"failSwapOn": "no"}, False),
    ],
)
def test_a_part_of_a_list_or_a_map_keeps_the_rest(section, given, wanted):
    assert arriving(section, given)[next(iter(given))] == wanted


def test_a_gate_of_the_users_keeps_the_one_that_gangs_need():
    flags = arriving(API, {"feature-gates": "WatchList=false"}, kubernetesVersion="1.37")
    assert flags["feature-gates"] == "GenericWorkload=true,WatchList=false"


def test_a_plugin_that_the_user_disables_is_not_also_enabled():
    given = {"enable-admission-plugins": "AlwaysPullImages", "disable-admission-plugins": "NodeRestriction"}
    assert arriving(API, given)["enable-admission-plugins"] == f"{TOLERATION},AlwaysPullImages"


def test_one_eviction_threshold_keeps_the_defaults_that_the_kubelet_would_drop():
    found = arriving(KUBELET, {"evictionHard": {"memory.available": "1Gi", "nodefs.inodesFree": None}})["evictionHard"]
    assert (found["memory.available"], found["nodefs.available"], found.get("nodefs.inodesFree")) == (
        "1Gi",
        "10%",
        None,
    )


def test_protected_kernel_defaults_pass_beside_the_sysctls_that_they_need():
    kernel = {"vm/overcommit_memory": 1, "kernel.panic": 10, "kernel.panic_on_oops": 1}
    assert arriving(KUBELET, {"protectKernelDefaults": True}, **{"pools.cpu.sysctl": kernel})["protectKernelDefaults"]


def test_a_mark_passes_what_the_table_lacks():
    assert arriving(API, {"brand-new!": "x"})["brand-new"] == "x"
    assert (
        arriving(KUBELET, {"brandNew!": {"a": 1}, "featureGates": {"New!": True}}).items()
        >= {
            "brandNew": {"a": 1},
            "featureGates": {"New": True},
        }.items()
    )


def test_each_release_has_a_table_of_its_own():
    assert "no key registry" in errors({CONTAINERD: plugin(OLD_CRI, registry=MIRRORS)})[0]
    assert arriving(CONTAINERD, plugin(OLD_CRI, registry=MIRRORS), kubernetesVersion="1.34")["plugins"][OLD_CRI][
        "registry"
    ]
    assert (
        "no feature gate"
        in errors({API: {"feature-gates": "GenericWorkload=true"}, "cluster.kubernetesVersion": "1.34"})[0]
    )


@pytest.mark.parametrize("minor", RELEASES)
@pytest.mark.parametrize("section", [API, ETCD, SCALER, KUBELET, CONTAINERD])
def test_each_release_accepts_all_that_we_set_ourselves(section, minor):
    ours = arriving(section, {}, kubernetesVersion=minor)
    of_one_member = {"name", "initial-advertise-peer-urls", "advertise-client-urls"}
    given = {key: value for key, value in ours.items() if key not in of_one_member}
    assert arriving(section, given, kubernetesVersion=minor).keys() == ours.keys()


def test_anonymous_callers_are_confined_unless_a_flag_rules_the_config_out():
    assert "authentication-config" in arriving(API, {})
    assert "authentication-config" not in arriving(API, OIDC)
    assert "authentication-config" not in arriving(API, {"anonymous-auth": True})


def test_faults_in_every_section_come_back_together_and_quote_no_value():
    wrong = {API: {"v": "s3cret"}, ETCD: {"tokne": "s3cret"}, SCALER: {"scan-interval": "s3cret"}}
    wrong |= {KUBELET: {"maxPods": "s3cret"}, CONTAINERD: {"oom_score": "s3cret"}}
    found = errors(wrong | {"cluster.image.mirror": "https://me:s3cret@mirror.invalid"})
    assert len(found) == 6
    assert "s3cret" not in str(found)


def _leaves(value, path=()):
    if isinstance(value, dict):
        return {leaf: found for key, inner in value.items() for leaf, found in _leaves(inner, (*path, key)).items()}
    return {path: value}


@pytest.mark.parametrize("section", [API, ETCD, SCALER, KUBELET, CONTAINERD, SYSCTL])
def test_any_accepted_value_arrives_as_typed_and_drops_none_of_ours(section):
    draw, ours, accepted = random.Random(section), _leaves(arriving(section, {})), 0
    pieces = [*" \"'\\$%#;:=,{}[]&*é", "${HOME}", "%n", "12.10", "0100", "yes", "null", "a"]
    values = {
        "string": lambda: "x" + "".join(draw.choices(pieces, k=draw.randrange(8))) + "x",
        "duration": lambda: f"{draw.randrange(1, 99)}h{draw.randrange(99)}s",
        "bool": lambda: draw.choice([True, False]),
        "int": lambda: draw.randrange(1, 2**31),
        "int32": lambda: draw.randrange(1, 2**31),
    }
    known = {"vm.swappiness": "int", "kernel.core_pattern": "string"}
    known = known if section == SYSCTL else table(PROGRAMS.get(section) or section.rpartition(".")[2], DEFAULT)
    names = [name for name, kind in known.items() if kind in values and "[]" not in name]
    for name in draw.choices(names, k=25):
        path, value = tuple(name.replace("*", "any").split("/")), values[known[name]]()
        value = given = value if section in (KUBELET, CONTAINERD) else str(value).replace("True", "true")
        for key in reversed(path):
            given = {key: given}
        try:
            found = _leaves(arriving(section, given))
        except ConfigError:
            continue
        accepted += 1
        # A flag that holds a list has our items before it.
        assert found[path] == value or found[path].endswith(f",{value}")
        kept = {key: own for key, own in ours.items() if key != path and key[0] not in EXCLUDED_BY.get(name, ())}
        assert {key: found.get(key) for key in kept} == kept
    assert accepted >= 12
