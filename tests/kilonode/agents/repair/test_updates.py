"""Workers' updates, and their labels and taints, in the simulated world."""

import pytest

from kilonode.agents.repair import view
from kilonode.core import names
from tests.support.repair_world import DAY, HOUR, HUNG, MINUTE, NO_DRIVER, XID_119, World


def revisions(world):
    return sorted(vm.revision for vm in world.vms.values())


def most_cordoned(world, seconds):
    """Before the first node is back at work, and afterwards."""
    most = {False: 0, True: 0}
    for _ in range(seconds // MINUTE):
        world.run(MINUTE)
        proven = any(vm.revision == "r2" and world.takes_jobs(vm) for vm in world.vms.values())
        most[proven] = max(most[proven], sum(vm.node.unschedulable for vm in world.vms.values()))
    return most[False], most[True]


@pytest.mark.parametrize(("most", "at_once"), [("5%", 2), ("1%", 1), ("7", 7), ("100%", 39)])
def test_one_node_goes_first_and_then_max_unavailable_follow(most, at_once):
    world = World({"gpu-0": 20, "gpu-1": 20}, most=most)
    world.revise("gpu", revision="r2")
    assert most_cordoned(world, 20 * HOUR // at_once + HOUR) == (1, at_once)
    world.run(DAY)
    assert revisions(world) == ["r2"] * 40 and world.did() == ["update"] * 40


@pytest.mark.parametrize("hold", [{"max_unavailable": "0"}, {"max_unavailable": "0%"}, {"size": "another"}])
def test_a_pool_that_is_held_or_resized_is_not_updated_and_its_cordons_go(hold):
    world = World({"gpu-0": 3})
    world.revise("gpu", revision="r2")
    world.run(5 * MINUTE)
    world.revise("gpu", **hold)
    world.run(DAY)
    assert world.did() == [] and all(map(world.takes_jobs, world.vms.values()))


def test_a_worker_of_no_revision_is_updated():
    world = World({"gpu-0": 2})
    for vm in world.vms.values():
        del vm.body["metadata"]["labels"][names.REVISION_LABEL]
        vm.body["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
        vm.node = view.node(vm.body)
    world.run(DAY)
    assert world.did() == ["update"] * 2


def test_a_long_job_runs_on_and_holds_up_no_node_that_goes_idle():
    world = World({"gpu-0": 3})
    for vm, seconds in zip(vms := world.of("gpu"), (30 * DAY, HOUR, HOUR), strict=True):
        world.run_job(vm, seconds)
    world.revise("gpu", revision="r2")
    world.run(DAY)
    assert ([vm.revision for vm in vms], len(vms[0].pods), vms[0].node.cordoned_for) == (
        ["r1", "r2", "r2"],
        1,
        "Update",
    )
    world.run(30 * DAY)
    assert world.did() == ["update"] * 3


@pytest.mark.parametrize("defect", [HUNG, XID_119, NO_DRIVER])
@pytest.mark.parametrize("cure", ["r1", "r3"])
def test_a_bad_image_stops_at_one_node_which_the_next_revision_mends(defect, cure):
    world = World({"gpu-0": 6}, most="3")
    world.bad_images["r2"] = defect
    world.revise("gpu", revision="r2")
    world.run(DAY)
    assert revisions(world) == ["r1"] * 5 + ["r2"] and world.decision.stopped == {"gpu"}
    assert world.did() == ["update", "restart", "reimage"] and sum(map(world.takes_jobs, world.vms.values())) == 5
    world.revise("gpu", revision=cure)
    world.run(DAY)
    assert revisions(world) == [cure] * 6 and all(map(world.takes_jobs, world.vms.values()))


def test_a_bad_image_takes_no_second_node_when_the_first_vanishes():
    world = World({"gpu-0": 3})
    world.bad_images["r2"] = HUNG
    world.revise("gpu", revision="r2")
    world.run(30 * MINUTE)
    world.vms = {name: vm for name, vm in world.vms.items() if vm.revision == "r1"}
    world.run(DAY)
    assert revisions(world) == ["r1"] * 2 and world.decision.stopped == {"gpu"}


def test_the_roll_stops_when_later_nodes_fail_and_deletes_none():
    world = World({"gpu-0": 10}, most="2")
    world.revise("gpu", revision="r2")
    while revisions(world).count("r2") < 2:
        world.run(10)
    world.afflict(max(world.of("gpu"), key=lambda vm: (vm.revision, vm.phase == "down")), XID_119._replace(cure=9))
    world.run(DAY)
    assert revisions(world).count("r2") <= 4 and "delete" not in world.did() and world.decision.stopped


def test_a_driver_that_fails_on_the_whole_pool_after_its_roll_can_be_taken_back():
    world = World({"gpu-0": 6}, most="2")
    world.bad_images["r1"] = XID_119
    for vm in world.vms.values():
        world.report(vm)
    world.run(HOUR)
    world.revise("gpu", revision="r0")
    world.run(DAY)
    assert world.did().count("update") == 6 and all(map(world.takes_jobs, world.vms.values()))


def test_a_node_that_comes_back_on_its_old_revision_is_not_updated_for_ever(monkeypatch):
    world = World({"gpu-0": 3})
    finish = world._finish
    monkeypatch.setattr(world, "_finish", lambda vm, step, _, *rest: finish(vm, step, "r1", *rest))
    for vm in world.vms.values():
        vm.defect = NO_DRIVER._replace(condition="plugin", reason="the user data did not run")
    world.revise("gpu", revision="r2")
    world.run(DAY)
    assert world.did().count("update") == 1 and world.decision.stopped


def test_the_system_pool_is_drained_one_node_at_a_time_and_a_job_there_is_waited_for():
    world = World({"system-0": 3}, most="100%")
    for vm in (vms := world.of("system")):
        world.run_job(vm, 30 * DAY, is_service=True)
    world.run_job(vms[0], DAY)
    world.revise("system", revision="r2")
    assert most_cordoned(world, 5 * HOUR) == (1, 1)
    assert [world.did(vm) for vm in vms] == [[], ["evict", "update"], ["evict", "update"]]
    world.run(DAY)
    assert revisions(world) == ["r2"] * 3


@pytest.mark.parametrize("others", [0, 1])
def test_the_last_system_node_that_works_keeps_dns_up(others):
    world = World({"system-0": 1 + others})
    last, *rest = world.of("system")
    for vm in rest:
        vm.body["metadata"]["annotations"][names.MARK] = "off"
        world.afflict(vm, HUNG)
    world.revise("system", revision="r2")
    world.run(DAY)
    assert world.did() == [] and world.takes_jobs(last)


def retag(world, **tags):
    tags = {f"{names.TEMPLATE_TAG}_{key}": value for key, value in (tags | {"label_kilonode_pool": "gpu"}).items()}
    body = {"sku": {"name": "size"}, "tags": tags | {names.REVISION_TAG: "r1"}}
    world.scale_sets["gpu-0"] = view.scale_set(body, world.scale_sets["gpu-0"])


def test_labels_and_taints_reach_running_nodes_at_once_and_a_persons_own_stay():
    world = World({"gpu-0": 1})
    (vm,), own = world.of("gpu"), {"key": "mine", "effect": "NoSchedule"}
    vm.body["metadata"]["labels"]["mine"], vm.body["spec"]["taints"] = "yes", [own]
    world.report(vm)
    retag(world, **{"label_lab_my~2rack": "a", "taint_lab_owner": "vision:NoSchedule", "taint_old": ":NoSchedule"})
    world.run(10)
    assert vm.node.labels["lab/my_rack"] == "a" and len(vm.node.taints) == 3
    world.elect()
    retag(world, taint_lab_owner="speech:NoSchedule")
    world.run(10)
    assert vm.node.taints == [own, {"key": "lab/owner", "value": "speech", "effect": "NoSchedule"}]
    assert {"mine", names.GPU_LABEL} <= vm.node.labels.keys() and "lab/my_rack" not in vm.node.labels
    world.run(DAY)
    assert world.did() == [] and world.decision.actions == []


def test_a_vm_that_was_booting_while_a_label_was_removed_loses_it_too():
    world = World({"gpu-0": 0})
    retag(world, label_rack="a")
    retag(world)
    vm = world.add("gpu-0", rack="a")
    world.run(10)
    assert "rack" not in vm.node.labels


def test_a_node_that_booted_as_a_teams_opens_to_all_though_no_leader_has_seen_that_tag():
    world = World({"gpu-0": 0})
    vm = world.add("gpu-0", **{names.TEAM_LABEL: "vision"})
    vm.body["spec"]["taints"] = [{"key": names.TEAM_LABEL, "value": "vision", "effect": "NoSchedule"}]
    world.run(10)
    assert names.TEAM_LABEL not in vm.node.labels and not vm.node.has_taint(names.TEAM_LABEL)


def test_a_taint_that_would_evict_waits_for_the_nodes_job():
    world = World({"gpu-0": 1})
    world.run_job(vm := world.of("gpu")[0], HOUR)
    retag(world, taint_retired=":NoExecute")
    world.run(HOUR - MINUTE)
    assert vm.node.taints == [{"key": "retired", "effect": "NoSchedule"}]
    world.run(2 * MINUTE)
    world.run_job(vm, DAY)
    world.run(HOUR)
    assert vm.node.taints == [{"key": "retired", "effect": "NoExecute"}]
