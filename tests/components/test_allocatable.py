import pytest

from kilonode.components.allocatable import allocatable
from kilonode.components.config.cluster import Cluster


def offered(**kubelet):
    pool = {"vmSize": "Standard_D15_v2", "max": 1, "kubelet": kubelet}
    return allocatable(Cluster.model_validate({"pools": {"cpu": pool}}), "cpu")


def test_an_empty_sets_node_has_its_local_disk_and_lacks_what_the_kubelet_keeps():
    """The size has 20 cores, 140 GiB of memory and 1,000 GiB of disk."""
    found = offered()
    assert (found["cpu"], found["memory"], found["ephemeral-storage"]) == ("20000m", "139369Mi", "903168Mi")


@pytest.mark.parametrize(
    ("kubelet", "resource", "amount"),
    [
        ({"systemReserved": {"cpu": "2"}}, "cpu", "18000m"),
        ({"kubeReserved": {"memory": "11Gi"}}, "memory", "129129Mi"),
        ({"evictionHard": {"nodefs.available": "80Gi"}}, "ephemeral-storage", "921600Mi"),
        ({"evictionHard": {"memory.available": "50%"}}, "memory", "69222Mi"),
    ],
)
def test_a_pools_own_reservations_count(kubelet, resource, amount):
    assert offered(**kubelet)[resource] == amount
