import random

import pytest
import yaml

from kilonode.components.config.errors import ConfigError
from kilonode.components.config.stack import load
from tests.support.imports import reached
from tests.support.program.settings import errors, stack
from tests.support.project import ROOT


@pytest.mark.parametrize("size", [2500, 7500])
def test_a_stack_has_the_workers_that_its_name_says(size):
    shared = yaml.safe_load((ROOT / "Pulumi.yaml").read_text())["config"]["network"]["value"]
    own = yaml.safe_load((ROOT / f"Pulumi.nodes-{size}.yaml").read_text())["config"]["kilonode:cluster"]
    cluster = load(f"nodes-{size}", "westus3", {"network": shared, "cluster": own}).cluster
    assert cluster.size - cluster.pools["system"].max == size


def test_an_unquoted_version_is_refused_and_never_read_as_another():
    (error,) = errors({"cluster.kubernetesVersion": yaml.safe_load("1.40")})
    assert error.startswith("cluster.kubernetesVersion: ")
    assert "quote it" in error


def test_a_full_version_keeps_the_rest_of_its_release():
    release = stack({"cluster.kubernetesVersion": "v1.35.2"}).cluster.release
    assert (release.kubernetes, release.coscheduling) == ("1.35.2", "0.35.7")


def test_zones_may_be_integers_and_default_to_those_of_the_region():
    assert stack({"cluster.zones": [3, 1, "2"]}).zones == ["1", "2", "3"]
    assert stack().zones == ["1", "2", "3"]
    assert stack(location="West Central US").zones == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"network.spokes.b": "10.2.0.0/15"}, ["network.spokes.a", "network.spokes.b", "10.2.0.0/15"]),
        ({"cluster.serviceCidr": "10.0.1.0/24"}, ["cluster.serviceCidr", "10.0.1.0/24", "network.hub", "10.0.0.0/22"]),
        ({"network.spokes.a": "10.3.0.0/15"}, ["network.spokes.a", "10.3.0.0/15", "host bits", "10.2.0.0/15"]),
        (
            {"network.spokes.a": "10.2.0.0/24", "cluster.pools.cpu.max": 100},
            ["network.spokes.a", "cluster.pools", "824"],
        ),
        ({"network.spokes.a": "10.2.0.0/28"}, ["network.spokes.a", "10.2.0.0/28", "too small"]),
        ({"cluster.pools.cpu.max": 7500, "cluster.pools.cpu.podsPerNode": 8}, ["cluster.pools", "65,536"]),
        ({"cluster.podNetwork": "flannel", "cluster.podCidr": "10.64.0.0/22"}, ["cluster.podCidr", "4 nodes", "13"]),
        ({"cluster.serviceCidr": "169.254.0.0/16"}, ["cluster.serviceCidr", "Azure reserves"]),
        ({"cluster.etcd.main.cuont": 3}, ["cluster.etcd.main.cuont: unknown key", "did you mean count?"]),
        ({"cluster.etcd.events.quotagib": 3}, ["cluster.etcd.events.quotagib", "did you mean quotaGiB?"]),
        ({"cluster.pools.cpu.label": {}}, ["cluster.pools.cpu.label", "did you mean labels?"]),
        ({"clustre": {}}, ["clustre: unknown key", "did you mean cluster?"]),
        ({"cluster.pools.cpu.vmSize": "D15v2"}, ["cluster.pools.cpu.vmSize", "did you mean Standard_D15_v2?"]),
        ({"cluster.pools.cpu.vmSize": "Standard_D16s_v5"}, ["cluster.pools.cpu.vmSize", "no local disk"]),
        ({"cluster.etcd.main.vmSize": "Standard_D16s_v5"}, ["cluster.etcd.main", "no local disk"]),
        ({"cluster.etcd.main.count": True}, ["cluster.etcd.main.count", "whole number"]),
        ({"cluster.pools.cpu.min": 11}, ["cluster.pools.cpu", "min (11) is above max (10)"]),
        ({"cluster.pools.system.min": 0}, ["cluster.pools.system.min", "DNS"]),
        ({"cluster.pools.cpu.labels": {"node-role.kubernetes.io/x": ""}}, ['labels["node-role', "kubelet refuses"]),
        ({"cluster.pools.cpu.labels": {"team": "a,b=c"}}, ["cluster.pools.cpu.labels.team", "label value"]),
        ({"cluster.pools.cpu.taints": ["team=a"]}, ["cluster.pools.cpu.taints[0]", "key=value:Effect"]),
        ({"cluster.apiServers.flags": {"v": "2\nExecStart=/bin/sh"}}, ["cluster.apiServers.flags.v", "line break"]),
        ({"cluster.kubernetesVersion": "1.33"}, ["cluster.kubernetesVersion", "1.34, 1.35, 1.36"]),
        ({"cluster.pools.cpu.kubelet": {"volumePluginDir": "x" * 70_000}}, ["cluster.pools.cpu: ", "past Azure's"]),
        ({"cluster.pools.cpu.containerd": {"imports": [None]}}, ["cluster.pools.cpu: ", "TOML"]),
        ({"cluster.hubStack": None}, ["cluster.hubStack", "must name"]),
        ({"hub": {}}, ["cluster.hubStack", "hub of its own"]),
        ({"cluster.manifests": ["absent.yaml"]}, ["cluster.manifests[0]", "absent.yaml"]),
    ],
)
def test_one_fault_gives_one_error_that_names_its_keys_and_values(changes, words):
    (error,) = errors(changes)
    assert [word for word in words if word not in error] == []


@pytest.mark.parametrize(
    ("flag", "breaks", "works"),
    [
        ("tls-min-version", "VersionTLS13", "VersionTLS12"),
        ("tls_min_version", "VersionTLS13", None),
        ("anonymous-auth", False, True),
        ("anonymous-auth", "0", "1"),
        ("secure-port", 443, 6443),
        ("bind-address", "127.0.0.1", "0.0.0.0"),
    ],
)
def test_a_flag_that_would_fail_azures_probes_is_refused(flag, breaks, works):
    (error,) = errors({"cluster.apiServers.flags": {flag: breaks}})
    assert error.startswith(f"cluster.apiServers.flags.{flag}: ")
    assert "probe" in error
    assert flag in stack({"cluster.apiServers.flags": {flag: works}}).cluster.api_servers.flags


def test_the_stack_and_its_region_are_checked_too():
    assert errors(name="c") == ["network.spokes.c: is required, as the address range of this cluster"]
    assert errors(location="westsu3") == ["azure-native:location: unknown region 'westsu3'; did you mean westus3?"]
    assert errors(location=None) == ["azure-native:location: is required"]
    assert "no availability zones" in errors({"cluster.zones": [1]}, location="westus")[0]
    assert errors({"cluster.zones": None, "cluster.pools.system.zones": [1]}, location="westus") == [
        "cluster.pools.system.zones: westus has no availability zones; remove the key"
    ]
    assert errors(name="My_Stack")[0].startswith("stack: ")


def test_faults_of_every_kind_come_back_together():
    found = errors(
        {
            "cluster.etcd.main.cuont": 3,
            "cluster.apiServers.vmSize": "Standard_E16ds_v9",
            "cluster.serviceCidr": "10.0.0.0/16",
            "cluster.pools.cpu.max": 9000,
            "network.spokes.b": "nonsense",
        }
    )
    assert {error.partition(": ")[0] for error in found} == {
        "cluster.etcd.main.cuont",
        "cluster.apiServers.vmSize",
        "cluster.serviceCidr",
        "cluster.pools",
        "network.spokes.b",
    }


def test_a_secret_in_the_wrong_form_is_not_repeated():
    found = errors({"cluster.alerts.webhook": "hooks/s3cret", "cluster.sshPublicKey": "-----BEGIN s3cret"})
    assert len(found) == 2
    assert "s3cret" not in str(found)


def test_letter_case_and_blank_keys_give_the_clean_result():
    typed = {
        "cluster.podNetwork": "Native",
        "cluster.scheduler.strategy": "mostallocated",
        "cluster.pools.cpu.vmSize": "standard_d15_v2",
        "cluster.pools.cpu.labels": None,
        "cluster.apiServers": None,
        "cluster.sshPublicKey": "",
    }
    assert stack(typed) == stack()


def test_null_takes_the_events_cluster_away():
    assert list(stack({"cluster.etcd.events": None}).cluster.etcd.clusters) == ["main"]


def test_null_takes_a_pool_away():
    assert list(stack({"cluster.pools.cpu": None}).cluster.pools) == ["system"]


def test_a_sysctl_key_means_the_same_nested_or_dotted():
    nested = stack({"cluster.pools.cpu.sysctl.vm.swappiness": 0})
    assert nested.cluster.pools["cpu"].sysctl == {"vm.swappiness": "0"}


def test_no_value_in_any_place_gives_a_traceback():
    paths = ["network", "network.spokes", "network.hub", "hub", "hub.vpn.rootCertificate", "cluster", "cluster.etcd"]
    paths += [f"cluster.{key}" for key in ("zones", "pools", "pools.system", "pools.system.min", "etcd.main.count")]
    paths += [f"cluster.pools.cpu.{key}" for key in ("taints", "sysctl", "labels", "max", "vmSize", "kubelet")]
    values = [None, "", "x", 0, -1, 1.5, True, [], [1], [{"kee": 1}], ["a:b"], {}, {"a": None}, {"a": {"b": []}}]
    refused = 0
    for path in paths:
        for value in random.Random(path).sample(values, 10):
            try:
                stack({path: value})
            except ConfigError as error:
                assert error.errors
                refused += 1
    assert refused > len(paths)


def test_a_gang_that_the_release_cannot_serve_is_refused(tmp_path):
    (group := tmp_path / "group.yaml").write_text(
        "{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: train}, spec: {minMember: 2}}"
    )
    assert len(stack({"cluster.manifests": [str(group)]}).manifests) == 1
    (error,) = errors({"cluster.manifests": [str(group)], "cluster.kubernetesVersion": "1.37"})
    assert error.startswith("cluster.manifests: the PodGroup train is Coscheduling's")


def test_the_settings_and_user_data_need_no_pulumi():
    found = reached("kilonode.components.config", "kilonode.components.boot", "kilonode.core")
    assert [name for name in found if name.startswith("pulumi")] == []
    assert "pulumi" in reached("kilonode.components.program")
