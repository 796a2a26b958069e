import pytest

from kilonode.components.allocatable import allocatable
from kilonode.components.boot import bake
from kilonode.core.azure import sizes
from tests.support.program.settings import A100, HELD, REGISTRY, SHAPE, errors, stack

H100 = {"vmSize": "Standard_ND96isr_H100_v5", "max": 10}


def with_pool(pool, **more):
    return stack({"cluster.pools.p": pool, **more}).cluster


@pytest.mark.parametrize(
    ("pool", "key", "says"),
    [
        (A100 | {"infiniband": True}, ".infiniband", "has none"),
        (H100 | {"nodesPerFabric": 50}, ".nodesPerFabric", "no effect"),
        (H100 | {"infiniband": True, "nodesPerFabric": 301}, ".nodesPerFabric", "300"),
        (H100 | {"infiniband": True, "nodesPerFabric": 1, "max": 10**9}, "", "scale sets"),
        (H100 | {"infiniband": True, "labels": {"kilonode/fabric": "a"}}, "", "remove it"),
        (H100 | HELD, ".capacityReservationGroup", "ND96isr"),
        (A100 | HELD | {"spot": True}, ".capacityReservationGroup", "spot"),
        (A100 | HELD | {"vmSize": "Standard_NC40ads_H100_v5"}, ".capacityReservationGroup", "NC40ads"),
        (A100 | {"capacityReservationGroup": "held"}, ".capacityReservationGroup", "a whole id"),
        (A100 | {"vmSize": "Standard_Q1_v9"}, ".vmSize", "cluster.sizes"),
    ],
)
def test_what_azure_refuses_in_a_pool_is_a_config_error(pool, key, says):
    (error,) = errors({"cluster.pools.p": pool})
    assert error.startswith(f"cluster.pools.p{key}: ") and says in error


@pytest.mark.parametrize(
    "changes",
    [
        {"cluster.pools.system.spot": True},
        {"cluster.registries": ["lab.azurecr.io"]},
        {"cluster.image.packages": ["vim; reboot"]},
        {"cluster.image.packages": ["systemd-"]},
        {"cluster.image.gpuDriver": "latest"},
        {"cluster.image.revision": 0},
    ],
)
def test_a_bad_setting_is_named(changes):
    (error,) = errors(changes)
    assert error.startswith(*changes)


def test_only_a_spoke_clashes_with_the_range_of_rdma():
    pool = H100 | {"infiniband": True}
    assert str(with_pool(pool).service_cidr) == "172.16.0.0/16"
    moved = {"network.spokes.a": "172.16.0.0/16", "cluster.serviceCidr": "172.17.0.0/16", "cluster.pools.p": pool}
    assert "Azure reserves 172.16.0.0/16" in errors(moved)[0]


def test_1950_nodes_are_20_fabrics():
    sets = with_pool(H100 | {"infiniband": True, "min": 150, "max": 1950}).pools["p"].scale_sets()
    assert [each[:2] for each in sets.values()] == [(100, 100), (50, 100), *[(0, 100)] * 17, (0, 50)]


@pytest.mark.parametrize(("more", "pods"), [({}, 8), ({"podsPerNode": 2}, 2), ({"max": 7500}, 7)])
def test_each_gpu_gets_an_address_unless_that_is_declined_or_would_not_fit(more, pods):
    assert with_pool(H100 | more).addresses_per_node("p") == 1 + pods


def test_the_template_has_all_of_the_local_disks_and_the_ports():
    found = allocatable(with_pool(H100 | {"infiniband": True}), "p")
    assert (found["ephemeral-storage"], found["rdma/ib"]) == (f"{8 * 3500 * 1024 * 0.98 * 0.9:.0f}Mi", "64")


def test_an_a100_nodes_template_has_its_eight_nvme_disks():
    found = allocatable(with_pool({"vmSize": "Standard_ND96asr_v4", "max": 1}), "p")
    assert found["ephemeral-storage"] == f"{8 * 894 * 1024 * 0.98 * 0.9:.0f}Mi"


@pytest.mark.parametrize("name", ["Standard_X64_v9", "Standard_D2ds_v5"])
def test_a_stacks_own_size_is_used_in_any_letter_case_and_travels_in_a_tag(name):
    size = with_pool({"vmSize": name.upper(), "max": 1}, **{"cluster.sizes": {name: SHAPE}}).pools["p"].size
    assert (size.name, size.vcpus, size.gpus) == (name, 64, 2)
    assert sizes.find(name, sizes.tags(size)[sizes.TAG]) == size
    assert sizes.tags(sizes.SIZES["Standard_D2ds_v5"]) == {}


def test_a_fault_in_a_size_is_reported_once():
    changes = {"cluster.sizes.Standard_X1": SHAPE | {"vcpus": 0}, "cluster.pools.cpu.vmSize": "Standard_X1"}
    assert [error.partition(":")[0] for error in errors(changes)] == ["cluster.sizes.Standard_X1.vcpus"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("D64ads_v6", ("standardDadv6Family", 64, 256, 3520)),
        ("E96ads_v6", ("standardEadv6Family", 96, 672, 5280)),
        ("E96s_v6", ("StandardEsv6Family", 96, 768, 0)),
        ("D48lds_v5", ("standardDLDSv5Family", 48, 96, 1800)),
        ("ND96isr_H200_v5", ("standardNDISRH200V5Family", 96, 1850, 28000)),
    ],
)
def test_a_size_is_as_azure_documents_it(name, shape):
    size = sizes.SIZES[f"Standard_{name}"]
    assert (size.family, size.vcpus, size.memory_gib, size.store_gib) == shape


def test_only_images_of_the_registries_are_preloaded_with_a_login():
    images = ["mylab.azurecr.io/a", "mylab-f3k2.azurecr.io/a:1", "other.azurecr.io/a", "mylab.azurecr.io.example/a"]
    cluster = stack({"cluster.registries": [REGISTRY], "cluster.image.preload": images}).cluster
    assert bake.private_images(cluster) == ["mylab-f3k2.azurecr.io/a:1", "mylab.azurecr.io/a:latest"]
    others = ["MyLab.azurecr.io:443/a:1", "mylab-f3k2.westus3.geo.azurecr.io/a:1", "mylab.westus3.geo.azurecr.io/a:1"]
    image = cluster.image.model_copy(update={"preload": [*others, "other.westus3.geo.azurecr.io/a"]})
    assert bake.private_images(cluster.model_copy(update={"image": image})) == others
    assert bake.full_name("index.docker.io/python") == bake.full_name("python")


def test_a_device_plugin_of_the_users_keeps_nvidias_defaults(tmp_path):
    head = "apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: nvidia-device-plugin, namespace: node-agents}\n"
    (path := tmp_path / "plugin.yaml").write_text(head)
    assert stack().cluster.isolates_gpus and not stack({"cluster.manifests": [str(path)]}).cluster.isolates_gpus
