"""The health service and repair on real machines, up to the VM's deletion. Every fault of a GPU is injected."""

import json
import time
from itertools import count
from pathlib import Path

import pytest

from kilonode.agents.names import PREFLIGHT_TAINT
from kilonode.rehearsal import masks
from kilonode.rehearsal.api import is_ready
from tests.cluster import fleet
from tests.cluster.control_plane import eventually, scratch_namespace
from tests.cluster.prometheus import await_firing, await_quiet, value
from tests.cluster.test_alerts import quota, write

GPU = {"nvidia.com/gpu": 1}
INDEXES = count(40)
DASHBOARD = Path(__file__).parents[2] / "docs/dashboard.json"


@pytest.fixture(scope="module")
def cluster(watched):
    """Other tests kill machines for longer than a hurried repair would wait."""
    (server,) = watched.running("kube-apiserver")
    unit = server.run(f"cat {fleet.UNIT}")
    fleet.hurry_repair(watched)
    yield watched
    server.run(f"cat > {fleet.UNIT} && systemctl daemon-reload && systemctl restart kilonode-repair", stdin=unit)
    for machine in list(watched.sets["gpu-0"]):
        watched.remove(machine)


@pytest.fixture
def namespace(cluster):
    cluster.scale_sets.deleted.clear()
    with scratch_namespace(cluster) as name:
        yield name


def boot(cluster, files=()):
    return cluster.boot(cluster.state.machines["gpu-0"], next(INDEXES), dict(files))


def gpu_node(cluster):
    return next(iter(cluster.sets["gpu-0"]), None) or boot(cluster)


def await_gone(cluster, machine):
    eventually(cluster, f"{machine.name} to go", lambda: not fleet.node(cluster, machine.name))
    assert cluster.scale_sets.deleted == [machine.name] and machine.name not in cluster.machines


def test_a_node_that_fails_its_preflight_never_runs_a_job_and_is_deleted(cluster, namespace):
    fleet.submit(cluster, namespace, "train", "gpu", GPU)
    faulty = boot(cluster, {masks.NVIDIA_SMI: "No devices were found\n"})
    fleet.add_flags(faulty, "kilonode-health", "--preflight-seconds=1")
    assert PREFLIGHT_TAINT in [taint["key"] for taint in fleet.node(cluster, faulty.name)["spec"]["taints"]]
    await_gone(cluster, faulty)
    assert fleet.events(cluster, faulty.name)[:2] == [("Cordoned", "GpuLost"), ("DeletingVM", "GpuLost")]
    assert [pod["spec"].get("nodeName") for pod in fleet.pods_of(cluster, namespace, "train")] == [None]

    sound = boot(cluster)
    assert fleet.await_running(cluster, namespace, "train") == [sound.name]
    assert [reason for reason, _ in fleet.events(cluster, sound.name)] == ["PreflightPassed"]
    assert fleet.finish(cluster, namespace, "train") == 0


def test_xid_13_changes_nothing_and_a_reboot_cordons_until_azure_calls_it_off(cluster, namespace):
    machine = gpu_node(cluster)
    fleet.submit(cluster, namespace, "train", "gpu", GPU)
    fleet.await_running(cluster, namespace, "train")
    fleet.log_xid(machine, 13)
    # The service reads the log each second, and so before it next asks Azure.
    time.sleep(2)
    fleet.announce(cluster, machine)
    fleet.await_event(cluster, machine.name, "Cordoned")
    fleet.announce(cluster)
    fleet.await_event(cluster, machine.name, "Uncordoned")
    assert fleet.events(cluster, machine.name)[1:] == [("Cordoned", "Reboot"), ("Uncordoned", "The problem is gone")]
    assert not fleet.events(cluster, cluster.sets["cpu-0"][0].name)
    assert fleet.finish(cluster, namespace, "train") == 0


def test_prometheus_knows_the_fleet_and_answers_every_query_of_the_dashboard(cluster, namespace):
    gpu_node(cluster)
    fleet.submit(cluster, namespace, "train", "gpu", GPU, pods=2, labels={"scheduling.x-k8s.io/pod-group": "train"})
    wanted = {
        'kilonode_gpus{pool="gpu",state="allocated"}': 1,
        'kilonode_nodes{pool="gpu",state="busy"}': 1,
        f'kilonode_pods_pending{{namespace="{namespace}"}}': 1,
        'count(up{job=~"scheduler|controller-manager|repair"} == 1)': 3,
    }
    eventually(cluster, "the fleet's series", lambda: {query: value(cluster, query) for query in wanted} == wanted)
    assert value(cluster, 'count({job=~"scheduler|controller-manager|repair",pod!=""})') is None
    for panel in json.loads(DASHBOARD.read_bytes())["panels"]:
        for query in (target["expr"].replace("$cluster", ".*") for target in panel["targets"]):
            if "cluster_autoscaler_" not in query:
                eventually(cluster, query, lambda query=query: value(cluster, query) is not None)
    await_firing(cluster, "AutoscalerHalted")


def test_with_half_the_workers_cut_off_no_vm_is_deleted_and_an_alert_fires(cluster, namespace):
    half = [gpu_node(cluster), *cluster.sets["cpu-0"]]
    spare = cluster.simulate(cluster.state.machines["cpu-0"], 1)
    await_quiet(cluster, "RepairStoodDown", "kilonode_repair_leader")
    with fleet.cut_off(cluster, half):
        await_firing(cluster, "RepairStoodDown")
        time.sleep(fleet.DEAD_SECONDS)
    eventually(cluster, "their return", lambda: all(is_ready(fleet.node(cluster, each.name)) for each in half))
    fleet.await_event(cluster, "kilonode-repair", "Resumed")
    cluster.dismiss(spare)
    assert cluster.scale_sets.deleted == []


def test_with_etcd_refusing_writes_no_vm_is_deleted_and_an_alert_fires(cluster, namespace):
    await_quiet(cluster, "RepairDown", "kilonode_repair_leader")
    # The database is past this already.
    with quota(cluster, 2**16):
        eventually(cluster, "writes to fail", lambda: "space exceeded" in str(write(cluster, namespace)))
        await_firing(cluster, "RepairDown")
    assert cluster.scale_sets.deleted == []


def test_a_scheduled_reboot_lets_the_job_finish_and_then_the_vm_goes(cluster, namespace):
    machine = gpu_node(cluster)
    fleet.submit(cluster, namespace, "train", "gpu", GPU)
    fleet.await_running(cluster, namespace, "train")
    fleet.announce(cluster, machine)
    eventually(cluster, "a cordon", lambda: fleet.node(cluster, machine.name)["spec"].get("unschedulable"))
    time.sleep(fleet.DEAD_SECONDS + 2 * fleet.GRACE_SECONDS)
    assert cluster.scale_sets.deleted == []
    assert fleet.finish(cluster, namespace, "train") == 0
    await_gone(cluster, machine)
    fleet.announce(cluster)


def test_xid_79_evicts_and_deletes_the_vm_though_azure_throttles(cluster, namespace):
    machine = gpu_node(cluster)
    fleet.submit(cluster, namespace, "train", "gpu", GPU)
    fleet.await_running(cluster, namespace, "train")
    cluster.resource_manager.throttled_until = time.monotonic() + 10
    fleet.log_xid(machine, 79)
    await_gone(cluster, machine)
    steps = [(step, "Xid79") for step in ("Cordoned", "DeletingVM")]
    assert [each for each in fleet.events(cluster, machine.name) if each[1] == "Xid79"] == steps
    assert "Evicted" in dict(fleet.events(cluster, machine.name))
    assert sum(calls for (*_, status), calls in cluster.resource_manager.calls.items() if status == 429) == 1


def test_a_killed_machine_loses_its_vm_and_its_node(cluster, namespace):
    machine = gpu_node(cluster)
    fleet.await_event(cluster, machine.name, "PreflightPassed")
    machine.kill()
    await_gone(cluster, machine)
    assert fleet.events(cluster, machine.name)[1] == ("DeletingVM", "NotReady")
