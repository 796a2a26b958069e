"""What repair does for a job whose node is silent, and what it tells Prometheus of jobs."""

import pytest

from kilonode.agents.repair import jobs, metrics, view
from kilonode.core import names
from tests.support.repair_world import HUNG, MINUTE, XID_79, World

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


def pod(name="train", owner="Job", gpus=8, labels=(), deleted=False, **spec):
    metadata = {"namespace": "lab", "name": name, "uid": name, "creationTimestamp": "1970-01-01T00:00:00Z"}
    metadata |= {"ownerReferences": [{"kind": owner, "name": "train"}], "labels": dict(labels)}
    container = {"resources": {"limits": {names.GPU: str(gpus)}}}
    return view.pod(
        {
            "metadata": metadata | ({"deletionTimestamp": ""} if deleted else {}),
            "spec": {"containers": [container]} | spec,
        }
    )


def values(families):
    return {(family.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


@pytest.mark.parametrize(
    ("pods", "released"),
    [([("Job", True)], True), ([("Job", False)], False), ([("Job", True), ("StatefulSet", True)], False)],
)
def test_a_pod_that_its_job_has_deleted_does_not_wait_for_the_repair_of_its_silent_node(pods, released):
    world = World({"gpu-0": 6})
    vm = world.of("gpu")[0]
    vm.pods = [pod(owner, owner, deleted=deleted, nodeName=vm.name) for owner, deleted in pods]
    world.run(MINUTE)
    assert not vm.node.has_taint(OUT_OF_SERVICE)
    world.afflict(vm, HUNG)
    world.run(20)
    assert vm.node.has_taint(OUT_OF_SERVICE) == released and world.did() == []
    world.set(vm, pods=[], defect=None)
    world.run(20)
    assert world.takes_jobs(vm)


@pytest.mark.parametrize(
    ("count", "spec", "is_stuck"),
    [
        (2, {}, True),
        (3, {}, False),
        (2, {"nodeSelector": {names.POOL_LABEL: "other"}}, False),
        (2, {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}, False),
    ],
)
def test_a_gang_is_stuck_only_if_it_could_run(count, spec, is_stuck):
    world = World({"gpu-0": 4, "cpu-0": 5})
    for vm in world.of("cpu"):
        vm.body["status"] |= {"capacity": {}, "allocatable": {}}
        vm.node = view.node(vm.body)
    for vm in world.of("gpu")[:2]:
        world.run_job(vm, 60 * MINUTE)
    world.run(1)
    gang = [pod(f"rank-{n}", labels={"scheduling.x-k8s.io/pod-group": "train"}, **spec) for n in range(count)]
    found = values(jobs.waits(world.decision.workers, gang, 3000))
    assert found.get(("kilonode_gang_stuck_seconds", "lab")) == (3000 if is_stuck else None)


def test_gpus_are_counted_by_team_and_those_in_repair_by_pool():
    world = World({"gpu-0": 6})
    for vm in world.of("gpu")[:3]:
        world.run_job(vm, 60 * MINUTE)
    world.afflict(world.of("gpu")[5], XID_79)
    world.run(30)
    assert values(jobs.usage(world.decision.workers, {"lab": {"gpu": 2}, "idle": {"gpu": 1}})) == {
        ("kilonode_gpus_allocated", "lab"): 24,
        ("kilonode_gpus_borrowed", "lab"): 8,
        ("kilonode_gpus_allocated", "idle"): 0,
        ("kilonode_gpus_borrowed", "idle"): 0,
    }
    assert values(metrics.repairs(world.decision, world.scale_sets))["kilonode_gpus_in_repair", "gpu"] == 8


@pytest.mark.parametrize("text", ["", "[]", '{"placed": {"a": 1}}', '{"placed": {"a": {"b": "c"}}}'])
def test_shares_that_were_edited_by_hand_count_as_none(text):
    assert view.shares({"metadata": {"annotations": {names.SHARES: text}}}) == {}
