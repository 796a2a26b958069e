"""One kind of fault at a time, in the simulated world."""

import pytest

from kilonode.agents.repair import metrics, view
from kilonode.agents.repair.decision.fleet import Devices, Limits
from kilonode.core import names
from tests.support.repair_world import (
    BROKEN_DISK,
    DAY,
    DEAD,
    HOUR,
    HUNG,
    MINUTE,
    NEVER,
    NO_DRIVER,
    NO_FABRIC_MANAGER,
    NO_PLUGIN,
    PORT_DOWN,
    REMAP_FAILED,
    SLOW_PORT,
    WITHDRAWN,
    XID_79,
    XID_119,
    Defect,
    World,
)

LADDER = ["restart", "reimage", "delete"]
UNKNOWN_XID = Defect("GpuDegraded", "Xid999", is_doubtful=True)


@pytest.fixture
def world():
    return World({"gpu-0": 6})


@pytest.fixture
def vm(world):
    return world.of("gpu")[0]


def cordoned(world):
    return sum(vm.node.unschedulable for vm in world.vms.values())


@pytest.mark.parametrize(
    ("defect", "steps"),
    [
        *((each, ["restart"]) for each in (XID_119, HUNG, SLOW_PORT, NO_FABRIC_MANAGER, WITHDRAWN)),
        (BROKEN_DISK, ["reimage"]),
        (REMAP_FAILED, ["delete"]),
        *((each, LADDER) for each in (XID_79, DEAD, PORT_DOWN, NO_FABRIC_MANAGER._replace(cure=NEVER))),
    ],
)
def test_the_first_rung_fits_the_fault_and_the_pool_is_whole_within_three_hours(world, vm, defect, steps):
    world.afflict(vm, defect)
    world.run(3 * HOUR)
    assert world.did() == steps
    assert sum(map(world.takes_jobs, world.vms.values())) == len(world.vms) == 6


@pytest.mark.parametrize("defect", [NO_DRIVER, NO_PLUGIN, NO_DRIVER._replace(reason="CheckHung")])
def test_a_check_that_cannot_run_costs_no_job_and_no_vm(world, vm, defect):
    world.run_job(vm, 3 * DAY)
    world.afflict(vm, defect)
    world.run(3 * DAY - MINUTE)
    assert (world.did(), cordoned(world)) == ([], 1)
    world.run(DAY)
    assert world.did() == ["restart", "reimage"] and world.decision.workers[0].is_stuck


@pytest.mark.parametrize(
    ("first", "second", "days", "last"),
    [
        (XID_119, XID_119, 6, "delete"),
        (XID_119, XID_119, 8, "restart"),
        (XID_119, SLOW_PORT, 1, "restart"),
        (HUNG, HUNG, 1, "restart"),
        (UNKNOWN_XID, UNKNOWN_XID, 1, "restart"),
    ],
)
def test_only_hardware_that_fails_again_within_a_week_is_deleted(world, vm, first, second, days, last):
    world.afflict(vm, first)
    world.run(days * DAY)
    world.elect()
    world.afflict(vm, second)
    world.run(HOUR)
    assert world.did() == ["restart", last]


def test_the_only_node_of_an_image_that_never_passed_is_not_deleted():
    world = World({"gpu-0": 1})
    (vm,) = world.of("gpu")
    world.afflict(vm, XID_79)
    world.reboot(vm)
    world.set(vm, phase="preflight")
    world.run(DAY)
    assert world.did() == ["restart", "reimage"]


@pytest.mark.parametrize(
    ("defect", "sets", "each", "cordons"),
    [(PORT_DOWN, 20, 100, 0), (NO_DRIVER, 20, 100, 0), (PORT_DOWN, 1, 100, 100), (NO_PLUGIN, 20, 5, 100)],
)
def test_a_fault_of_many_touches_no_vm_and_cordons_no_pool_to_a_halt(defect, sets, each, cordons):
    world = World({f"gpu-{chr(97 + index)}": 100 for index in range(20)})
    for name in list(world.scale_sets)[:sets]:
        for vm in world.of(name)[:each]:
            world.set(vm, outages=[defect])
    world.run(2 * HOUR)
    assert (world.did(), cordoned(world)) == ([], cordons)
    assert metrics.held(world.decision.workers) == {("gpu", defect.reason): sets * each}


def test_the_ports_faults_are_alike(world):
    for vm, reason in zip(world.of("gpu"), ("PortDown", "PortSlow", "PortFlapping"), strict=False):
        world.afflict(vm, PORT_DOWN._replace(reason=reason))
    world.run(DAY)
    assert world.did() == []


@pytest.mark.parametrize("defect", [HUNG, XID_119])
def test_the_last_node_to_return_from_an_outage_gets_ten_minutes(world, vm, defect):
    world.run_job(vm, DAY)
    world.outage(world.of("gpu")[1:], defect, HOUR)
    world.afflict(vm, defect)
    world.run(HOUR + 9 * MINUTE)
    assert world.did() == []
    for _ in range(5):
        world.run(MINUTE)
    assert world.did()[0] == "evict"


def test_a_node_that_reboots_is_closed_until_it_has_passed_its_preflight_again(world, vm):
    world.reboot(vm, 5 * MINUTE, 3 * MINUTE)
    world.run(7 * MINUTE)
    assert vm.node.has_taint(names.PREFLIGHT_TAINT)
    world.run(HOUR)
    assert world.did() == [] and world.takes_jobs(vm)


def test_a_notice_cordons_until_the_node_is_back_however_slow_its_reboot(world, vm):
    world.set(vm, notice=True)
    world.run(2 * DAY)
    world.reboot(vm, 20 * MINUTE)
    world.run(22 * MINUTE)
    assert cordoned(world) == 1
    world.run(5 * MINUTE)
    assert world.did() == [] and world.takes_jobs(vm)


def test_a_notice_cordons_a_node_that_has_shut_down_before_repair_looks(world, vm):
    world.set(vm, notice=True)
    world.reboot(vm)
    world.run(10)
    assert vm.node.cordoned_for == "Reboot"


def test_gpus_under_another_of_nvidias_names_count(vm):
    parts = {"nvidia.com/mig-1g.10gb": "7", names.GPU: "0"}
    vm.body["status"] |= {"capacity": parts, "allocatable": parts}
    assert view.node(vm.body).gpus == Devices(7, 7)


def test_a_fabrics_node_with_no_rdma_resource_is_faulty(world, vm):
    vm.body["metadata"]["labels"][names.FABRIC_LABEL] = "gpu-0"
    world.report(vm)
    world.run(20 * MINUTE)
    assert vm.node.cordoned_for == "NoPorts"


def test_a_persons_cordon_shortens_no_wait_and_is_never_lifted(world, vm):
    vm.body["spec"]["unschedulable"] = True
    world.report(vm)
    world.run(HOUR)
    world.outage([vm], SLOW_PORT, 4)
    world.run(HOUR)
    assert world.did() == []
    world.afflict(vm, XID_119)
    world.run(HOUR)
    assert (world.did(), cordoned(world)) == (["restart"], 1)


@pytest.mark.parametrize("skew", [-11 * MINUTE, DAY])
def test_silence_is_timed_by_the_leaders_and_a_new_one_does_not_start_again(world, vm, skew):
    vm.skew = skew
    world.run_job(vm, DAY)
    world.outage([vm], HUNG, 4)
    world.run(HOUR)
    world.afflict(vm, HUNG)
    for minute in range(9):
        world.run(MINUTE)
        vm.body["status"]["conditions"][0]["status"] = ("False", "Unknown")[minute % 2]
        vm.node = view.node(vm.body)
        if minute == 6:
            world.elect()
    assert world.did() == []
    for _ in range(3):
        world.run(MINUTE)
    assert world.did() == ["evict"]


def test_once_a_dead_vm_has_been_restarted_kubernetes_may_end_its_pods(world, vm):
    world.run_job(vm, DAY)
    world.afflict(vm, DEAD)
    while world.did() != ["evict", "restart"]:
        assert not vm.node.has_taint("node.kubernetes.io/out-of-service")
        world.run(10)
    pods = vm.pods
    world.run(5 * MINUTE)
    vm.pods = pods  # No kubelet has confirmed their end.
    world.run(10)
    assert vm.node.has_taint("node.kubernetes.io/out-of-service")
    world.set(vm, defect=None, pods=[])
    world.run(HOUR)
    assert world.takes_jobs(vm)


def test_evictions_are_not_rationed_and_fatal_faults_come_first():
    world = World({"gpu-0": 100}, limits=Limits(max_per_hour=1))
    first, second, fatal, *spot = world.of("gpu")[:23]
    for vm in spot:
        world.set(vm, notice=True)
    for vm, defect in ((first, SLOW_PORT), (second, NO_FABRIC_MANAGER)):
        world.afflict(vm, defect)
    world.run(20 * MINUTE)
    world.run_job(fatal, DAY)
    world.afflict(fatal, XID_119)
    world.run(45)
    assert world.did(fatal) == ["evict"]
    world.elect()
    world.run(30 * MINUTE)
    assert sum(each.is_rationed for each in world.decision.workers) == 2
    world.run(3 * HOUR)
    assert [name for _, name, what in world.log if what == "restart"] == [first.name, fatal.name, second.name]


@pytest.mark.parametrize("reason", ["PortFlapping", "PortSlow", "RowRemapFailed", "Xid154", "Xid64"])
def test_a_job_has_a_day_on_degraded_hardware(world, vm, reason):
    world.run_job(vm, 30 * DAY)
    world.afflict(vm, Defect("GpuDegraded", reason, NEVER))
    world.run(DAY)
    assert (world.did(), cordoned(world)) == ([], 1)
    world.run(20 * MINUTE)
    world.run(MINUTE)
    assert world.did()[0] == "evict"


def test_a_step_that_azure_refuses_is_tried_again_and_is_no_rung(world, vm):
    world.azure_errors = 1
    world.afflict(vm, XID_119)
    world.run(5 * HOUR)
    assert set(world.did()) == {"refused"} and 10 < len(world.did()) <= 30
    world.azure_errors = 0
    world.run(HOUR)
    assert world.did()[-2:] == ["refused", "restart"] and world.takes_jobs(vm)


@pytest.mark.parametrize("mark", ["off", "False", "ticket 12"])
def test_a_marked_node_is_left_alone(world, vm, mark):
    vm.body["metadata"]["annotations"][names.MARK] = mark
    world.afflict(vm, XID_79)
    world.revise("gpu", revision="r2")
    world.run(DAY)
    assert (world.did(vm), vm.node.unschedulable) == ([], False)


def test_nodes_that_start_or_that_the_autoscaler_removes_are_not_failing():
    world = World({"gpu-0": 7})
    dead, *others = world.of("gpu")
    for vm in others[:3]:
        vm.body["spec"]["taints"] = [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]
        world.afflict(vm, DEAD)
    for vm in others[3:]:
        world.reboot(vm, 0, 9 * MINUTE)
    world.afflict(dead, HUNG)
    world.run(HOUR)
    assert [(name, what) for _, name, what in world.log] == [(dead.name, "restart")]


def test_with_repair_off_only_the_preflights_taint_is_tended_and_our_cordons_go(world, vm):
    world.afflict(vm, SLOW_PORT)
    world.run(MINUTE)
    world.limits = Limits(enabled=False)
    world.revise("gpu", revision="r2")
    world.reboot(world.of("gpu")[1])
    world.run(DAY)
    assert world.did() == [] and all(map(world.takes_jobs, world.vms.values()))
