import tomllib

import pytest

from kilonode.components.boot import bake, worker
from kilonode.components.config.errors import ConfigError
from kilonode.components.releases import RELEASES


@pytest.fixture
def node(cluster, plan, machine):
    def boot(settings=None, **pool):
        pools = {"work": {"vmSize": "Standard_D15_v2", "max": 10} | pool}
        return machine(worker.user_data(cluster(pools=pools, **settings or {}), plan, "work"))

    return boot


def plugins(vm):
    return tomllib.loads(vm.files["/etc/containerd/config.toml"])["plugins"]


def test_a_pools_size_limits_change_no_boot_data(node):
    assert node(min=0, max=10).files == node(min=5, max=7000).files


def test_a_node_registers_with_its_pools_labels_taints_and_pod_limit(node):
    vm = node(labels={"team": "a"}, taints=["spot:NoExecute"], podsPerNode=5)
    assert vm.flags("kubelet")["node-labels"].endswith(",team=a,kilonode/pool=work,kilonode/signed-kubelet=true")
    assert vm.config("kubelet")["registerWithTaints"] == [{"key": "spot", "effect": "NoExecute"}]
    assert vm.config("kubelet")["maxPods"] == 6


@pytest.mark.parametrize("value", ["y", "N", "1e3", "0o7"])
def test_text_that_gos_yaml_takes_for_something_else_is_quoted(node, value):
    assert f'"{value}"' in node(taints=[f"x={value}:NoSchedule"]).files["/etc/kubernetes/kubelet.yaml"]


def test_kubelet_settings_merge_into_ours_and_null_removes(node):
    config = node(kubelet={"kubeReserved": {"cpu": "1"}, "rotateCertificates": None}).config("kubelet")
    assert config["kubeReserved"] == {"cpu": "1", "memory": "1Gi"}
    assert "rotateCertificates" not in config


def test_serial_pulls_drop_the_parallel_limit_that_the_kubelet_would_refuse(node):
    assert node().config("kubelet")["maxParallelImagePulls"] == 10
    assert "maxParallelImagePulls" not in node(kubelet={"serializeImagePulls": True}).config("kubelet")


def test_a_users_sysctl_replaces_ours(node):
    lines = node(sysctl={"net.ipv4.neigh.default.gc_thresh3": 1024}).files["/etc/sysctl.d/90-kilonode.conf"]
    assert [line for line in lines.splitlines() if "thresh3" in line] == ["net.ipv4.neigh.default.gc_thresh3 = 1024"]


def test_containerd_settings_merge_into_ours(node):
    images = "io.containerd.cri.v1.images"
    config = plugins(node(containerd={"plugins": {images: {"max_concurrent_downloads": 4}}}))[images]
    assert (config["max_concurrent_downloads"], config["image_pull_progress_timeout"]) == (4, "30m")


@pytest.mark.parametrize("version", RELEASES)
def test_the_sandbox_image_is_the_one_that_was_baked(node, cluster, version):
    config = plugins(node({"kubernetesVersion": version}))
    if "io.containerd.grpc.v1.cri" in config:
        image = config["io.containerd.grpc.v1.cri"]["sandbox_image"]
    else:
        image = config["io.containerd.cri.v1.images"]["pinned_images"]["sandbox"]
    assert f"\nPAUSE_IMAGE={image}\n" in bake.script(cluster(kubernetesVersion=version), "worker", [])


@pytest.mark.parametrize(("size", "runtime"), [("Standard_D15_v2", "runc"), ("Standard_NC24ads_A100_v4", "nvidia")])
def test_only_gpu_sizes_default_to_nvidias_runtime(node, size, runtime):
    config = plugins(node(vmSize=size))["io.containerd.cri.v1.runtime"]["containerd"]
    assert config["default_runtime_name"] == runtime
    assert config["runtimes"][runtime]["options"]["SystemdCgroup"]


def test_only_a_native_node_waits_for_pod_addresses(node):
    assert node(podsPerNode=7).command("kilonode-node")[1:] == ["7"]
    assert node({"podNetwork": "flannel"}, podsPerNode=7).command("kilonode-node")[1:] == ["0"]


def test_user_data_past_azures_limit_is_refused(node):
    with pytest.raises(ValueError, match="past Azure's 65,535"):
        node(sysctl={f"net.core.key{n}": n for n in range(3000)})


@pytest.mark.parametrize(
    "given",
    [
        {"serverTLSBootstrap": False},
        {"serverTLSBootstrap": None},
        {"featureGates": {"RotateKubeletServerCertificate": False}},
        {"tlsCertFile": "/etc/ssl/certs/theirs.pem"},
    ],
)
def test_a_pool_may_do_without_a_signed_certificate_unless_kubelets_are_verified(machine, cluster, plan, given):
    pools = {"cpu": {"vmSize": "Standard_D4ds_v5", "max": 1, "kubelet": given}}
    for pool, signed in {"system": True, "cpu": False}.items():
        node = machine(worker.user_data(cluster(pools=pools, apiServers={"verifyKubelets": False}), plan, pool))
        assert node.config("kubelet").get("serverTLSBootstrap", False) == signed
        assert ("kilonode/signed-kubelet=true" in node.flags("kubelet")["node-labels"]) == signed
    with pytest.raises(ConfigError, match=rf"pools\.cpu\.kubelet\.{next(iter(given))}.*verifyKubelets"):
        worker.user_data(cluster(pools=pools), plan, "cpu")


@pytest.mark.parametrize(
    ("change", "image", "is_new"),
    [
        ({"labels": {"rack": "a"}, "taints": ["old=true:NoExecute"], "max": 9, "maxUnavailable": 0}, "1", False),
        ({"sysctl": {"vm.swappiness": 1}}, "1", True),
        ({"podsPerNode": 3}, "1", True),
        ({}, "2", True),
    ],
)
def test_a_revision_follows_the_image_and_the_user_data_but_not_labels_or_taints(cluster, plan, change, image, is_new):
    pool = {"vmSize": "Standard_E20ds_v5", "max": 1}
    before = worker.revision(cluster(pools={"a": pool}), plan, "a", "1")
    assert (worker.revision(cluster(pools={"a": pool | change}), plan, "a", image) != before) == is_new


def test_repair_is_not_told_to_put_back_a_taint_that_the_pools_kubelet_leaves_out(cluster):
    pool = {"vmSize": "Standard_NC24ads_A100_v4", "max": 1, "taints": ["a=b:NoSchedule"]}
    own = {"kubelet": {"registerWithTaints": [{"key": "a", "value": "b", "effect": "NoSchedule"}]}}
    keys = [[taint.key for taint in worker.taints(cluster(pools={"a": each}), "a")] for each in (pool, pool | own)]
    assert keys == [["nvidia.com/gpu", "a"], ["a"]]
