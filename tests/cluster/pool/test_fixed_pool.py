"""A fixed pool's life, in order, while jobs run on it. The real autoscaler takes part if it is in --binaries."""

import json
import time
from pathlib import Path

import pytest

from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.deployment import Deployment
from kilonode.rehearsal.images import masks
from kilonode.rehearsal.preparation import prepare
from kilonode.rehearsal.sandbox.namespaces import Sandbox
from tests.support.cluster import fleet, prometheus
from tests.support.cluster.control_plane import eventually, scratch_namespace
from tests.support.cluster.jobs import WHOLE_NODE
from tests.support.cluster.stacks import COMMON, DELAYS, PRELOADED, SMALL
from tests.support.day_two.life import Life
from tests.support.project import ROOT

H100 = {"vmSize": "Standard_ND96isr_H100_v5", "infiniband": True, "zones": [1], "podsPerNode": 2, "min": 2, "max": 2}


def pool(*sizes, least):
    """Its sets are in the zones 1 and 2."""
    sets = [None if most is None else {"zone": zone, "max": most} for zone, most in enumerate(sizes, 1)]
    values = {"min": least, "max": sum(filter(None, sizes)), "sets": sets}
    return [f"cluster.pools.h100.{key}={json.dumps(value)}" for key, value in values.items()]


@pytest.fixture(scope="module")
def life(all_programs, tmp_path_factory):
    sets = [*COMMON, *SMALL, "cluster.pools.gpu=null", f"cluster.pools.h100={json.dumps(H100)}"]
    sets += ["cluster.pools.system.min=1", f"cluster.autoscaler.flags={DELAYS}"]
    workspace = Workspace(Project(ROOT), tmp_path_factory.mktemp("pool"))
    prepared = prepare(workspace, "dev", sets, all_programs, print)
    with Sandbox() as sandbox:
        cluster = Rehearsal(sandbox, prepared.state, all_programs, prepared.images)
        Deployment(cluster, {"system-0": 1, "h100-0": 2}, print).run()
        fleet.hurry_repair(cluster)
        prometheus.hurry(cluster)
        yield Life(workspace, cluster, sets)


def machines(cluster):
    return sorted(cluster.sets["h100-0"], key=lambda machine: machine.name)


def start_job(cluster, namespace, machine):
    """Returns a function that says whether it still has its first container."""

    def containers():
        (pod,) = fleet.pods_of(cluster, namespace, "train")
        return [(each["containerID"], each["state"]) for each in pod["status"]["containerStatuses"]]

    fleet.submit(cluster, namespace, "train", "h100", WHOLE_NODE, nodeSelector={"kubernetes.io/hostname": machine.name})
    assert fleet.await_running(cluster, namespace, "train") == [machine.name]
    started = containers()
    return lambda: containers() == started


def await_revision(cluster, machine):
    wanted = cluster.state.machines["h100-0"].tags["kilonode-revision"]

    def is_updated():
        labels = fleet.node(cluster, machine.name)["metadata"]["labels"]
        return labels["kilonode/revision"] == wanted and fleet.is_at_work(cluster, machine.name)

    cluster.sandbox.wait(f"{machine.name} to work on {wanted}", is_updated, 600)


def test_every_port_of_the_fabric_goes_down_and_comes_back_and_no_vm_is_touched(life):
    cluster = life.cluster

    def set_ports(state):
        for machine in machines(cluster):
            machine.run(f"echo '{state}' | tee /{masks.PORTS}/*/ports/1/state")

    with scratch_namespace(cluster) as namespace:
        await_revision(cluster, machines(cluster)[0])
        is_untouched = start_job(cluster, namespace, machines(cluster)[1])
        set_ports("1: DOWN")
        assert "PortDown at once that repair touches none" in prometheus.await_firing(cluster, "RepairStoodDown")
        time.sleep(fleet.DEAD_SECONDS + fleet.GRACE_SECONDS)
        assert all(fleet.is_at_work(cluster, machine.name) for machine in machines(cluster))
        set_ports("4: ACTIVE")
        eventually(cluster, "the ports", lambda: "PortDown" not in str(cluster.api.items("/api/v1/nodes")))
        assert is_untouched() and (cluster.vms.asked, cluster.scale_sets.deleted) == ([], [])


def test_a_new_image_reaches_each_node_once_it_is_idle_and_a_label_at_once(life):
    cluster, image = life.cluster, "docker.io/library/busybox:1.36"
    idle, busy = machines(cluster)
    with scratch_namespace(cluster) as namespace:
        is_untouched = start_job(cluster, namespace, busy)
        life.up(f"cluster.image.preload={json.dumps([PRELOADED, image])}", "cluster.pools.h100.labels={rack: a}")
        await_revision(cluster, idle)
        fleet.await_event(cluster, busy.name, "Cordoned")
        time.sleep(fleet.DEAD_SECONDS + 2 * fleet.GRACE_SECONDS)
        assert is_untouched() and fleet.asked(cluster, busy) == []
        assert fleet.node(cluster, busy.name)["metadata"]["labels"]["rack"] == "a"
        assert fleet.finish(cluster, namespace, "train") == 0
    await_revision(cluster, busy)
    for machine in (idle, busy):
        assert image in machine.run("ctr --namespace k8s.io images list --quiet").split()
        assert fleet.asked(cluster, machine) == ["manualupgrade", "reimage"]
    assert cluster.scale_sets.deleted == []


def test_a_bad_image_stops_at_one_node_and_taking_it_back_mends_that(life):
    cluster, layer = life.cluster, life.cluster.sandbox.folder / "bad-driver"
    (drop_in := layer / "etc/systemd/system/kilonode-health.service.d/driver.conf").parent.mkdir(parents=True)
    drop_in.write_text(f'[Service]\nExecStartPre=+sh -c "{fleet.logging(119)}"\n')
    cluster.vms.asked.clear()

    def spoil(step):
        """No GPU image is baked here, so the new driver is a layer over the old image."""
        if step == "h100-0":
            script = cluster.state.machines[step].bake_script
            cluster.images[script] = Path(f"{layer}:{cluster.images[script]}")

    life.up("cluster.pools.h100.gpuDriver='610'", "cluster.pools.h100.maxUnavailable=2", after_step=spoil)
    first, second = machines(cluster)
    stuck = f'kilonode_repair_node{{node="{first.name}",reason="Xid119",stuck="true"}}'
    cluster.sandbox.wait("repair to give up", lambda: prometheus.value(cluster, stuck), 900)
    for alert in ("UpdateStopped", "RepairStuck"):
        prometheus.await_firing(cluster, alert)
    assert cluster.vms.asked == [(call, first.name) for call in ("manualupgrade", "reimage", "restart", "reimage")]
    assert fleet.is_at_work(cluster, second.name)

    life.up("cluster.pools.h100.gpuDriver=null")
    await_revision(cluster, first)
    assert (fleet.asked(cluster, second), cluster.scale_sets.deleted) == ([], [])


def test_a_job_outlasts_a_larger_fabric_in_a_second_zone_and_the_shrinking_of_its_own_set(life):
    cluster, has_autoscaler = life.cluster, "cluster-autoscaler" in life.cluster.programs.own
    vms = cluster.instances

    def await_shed(machine):
        if not has_autoscaler:
            cluster.remove(machine)
        cluster.sandbox.wait(f"{machine.name} to go", lambda: machine.name not in str(vms["h100-0"]), 300)

    with scratch_namespace(cluster) as namespace:
        # Azure deletes the newest VM first.
        idle, busy = machines(cluster)
        is_untouched = start_job(cluster, namespace, busy)

        life.up(*pool(2, 300, least=3))
        assert (cluster.state.machines["h100-1"].zones, cluster.state.machines["h100-1"].bounds) == (["2"], (1, 300))
        fleet.submit(cluster, namespace, "next", "h100", WHOLE_NODE, nodeSelector={"kilonode/fabric": "h100-1"})
        assert fleet.await_running(cluster, namespace, "next") == ["h100-1-000000"]
        assert is_untouched() and cluster.scale_sets.deleted == []

        life.up(*pool(0, 300, least=1))
        await_shed(idle)
        with pytest.raises(AssertionError, match=r"kills-jobs.*h100-0 \(1 running VM\)"):
            life.up(*pool(None, 300, least=1))
        assert is_untouched()
        assert [fleet.finish(cluster, namespace, job) for job in ("train", "next")] == [0, 0]

    await_shed(busy)
    life.up(*pool(None, 300, least=1))
    assert (cluster.scale_sets.created.keys() & {"h100-0", "h100-1"}, len(vms["h100-1"])) == ({"h100-1"}, 1)
