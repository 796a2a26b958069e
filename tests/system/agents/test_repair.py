"""Repair against a real kube-apiserver, with only the rights that the stack gives it and a clock that the test moves.

tests/kilonode/agents/repair has the decision, and tests/cluster boots the rest.
"""

import json
import time
from types import SimpleNamespace

import pytest

from kilonode.agents import lease
from kilonode.agents.client import CallFailed
from kilonode.agents.events import Events
from kilonode.agents.repair import controller, jobs, metrics, store, view, vms
from kilonode.agents.repair.decision.fleet import Limits
from kilonode.components.addons import catalog
from kilonode.components.config import Cluster
from kilonode.core import names
from tests.support.system.client import Client
from tests.support.system.servers import started_api_server

SET = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets/gpu-0"
NODES, PODS = "/api/v1/nodes", "/api/v1/namespaces/default/pods"
PREFLIGHT = {"key": names.PREFLIGHT_TAINT, "effect": "NoSchedule"}
USERS = {name: (name, "none") for name in (*names.CONTROLLERS, "person")}


class Fleet:
    """It also stands for Azure and for blob storage."""

    def __init__(self, server, clock):
        self.api, self.own, self.clock = Client(server), Client(server, "kilonode-repair"), clock
        self.vms, self.asked, self.blobs, self.refusal = {}, [], {}, None
        self.tags = {names.REVISION_TAG: "", f"{names.TEMPLATE_TAG}_label_kilonode_pool": "gpu"}
        self.elect()

    def elect(self, **limits):
        """A leader that knows only what the API holds."""
        self.events, self.elected = Events(self.own), self.clock.now
        self.leader = controller.Controller(self.own, self, self.events, Limits(**limits))

    def all(self):
        return [{"name": "gpu-0", "sku": {"name": "size"}, "tags": self.tags}]

    def instance(self, vm):
        return self.vms.get(vm)

    def console(self, vm):
        return b"NVRM: Xid"

    def __getattr__(self, call):
        assert call in ("restart", "reimage", "upgrade", "delete")

        def operate(vm):
            if self.refusal:
                raise self.refusal
            self.asked.append((call, self.vms[vm]["osProfile"]["computerName"]))
            if call == "delete":
                del self.vms[vm]

        return operate

    def add(self, count, **spec):
        for index in range(len(self.vms), len(self.vms) + count):
            name, vm = f"n{index}", f"{SET}/virtualMachines/{index}"
            self.vms[vm] = {"osProfile": {"computerName": name}, "provisioningState": "Succeeded"}
            metadata = {"name": name, "labels": {names.POOL_LABEL: "gpu", "node.kubernetes.io/instance-type": "size"}}
            self.api.call("POST", NODES, {"metadata": metadata, "spec": {"providerID": f"azure://{vm}"} | spec})
            self.set(name, Ready="True")

    def set(self, *nodes, reason="Xid119", **statuses):
        conditions = [{"type": kind, "status": status, "reason": reason} for kind, status in statuses.items()]
        for name in nodes:
            self.api.call("PATCH", f"{NODES}/{name}/status", {"status": {"conditions": conditions}})

    def run_pod(self, name, node=None, gpus=0, **metadata):
        container = {"name": "work", "image": "work", "resources": {"limits": {names.GPU: gpus}}}
        spec = {"nodeName": node, "containers": [container]}
        self.api.call("POST", PODS, {"metadata": {"name": name} | metadata, "spec": spec})

    def view(self):
        pods = map(view.pod, self.api.call("GET", f"{PODS}?{view.UNFINISHED}")["items"])
        return [view.node(body) for body in self.api.call("GET", NODES)["items"]], list(filter(None, pods))

    def node(self, name):
        return view.node(self.api.call("GET", f"{NODES}/{name}"))

    def after(self, seconds, step=60, seen=None):
        """Returns what Azure has been asked so far."""
        for _ in range(max(seconds // step, 1)):
            self.clock.now += min(step, seconds)
            self.leader.read_scale_sets()
            self.leader.round(*(seen or self.view()), self.elected)
        return self.asked

    def events_of(self, name):
        self.events.flush()
        found = self.api.call("GET", f"/api/v1/events?fieldSelector=involvedObject.name={name}")["items"]
        return [each["reason"] for each in sorted(found, key=lambda each: int(each["metadata"]["resourceVersion"]))]

    def series(self):
        decision, pods = self.leader.decision, self.view()[1]
        found = [*metrics.repairs(decision, self.leader.scale_sets)]
        found += [*metrics.fleet(decision.workers, pods), *jobs.waits(decision.workers, pods, time.time() + 2000)]
        samples = (sample for metric in found for sample in metric.samples if sample.value)
        return {(each.name.removeprefix("kilonode_"), *each.labels.values()): each.value for each in samples}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with started_api_server(tmp_path_factory.mktemp("api-server"), users=USERS) as server:
        own = (body for body in catalog.join_objects(Cluster()) if body["kind"] != "CustomResourceDefinition")
        server.apply(*own, {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
        yield server


@pytest.fixture
def fleet(server, monkeypatch):
    clock = SimpleNamespace(now=1000)
    for module in (controller, lease, store):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=time.time, monotonic=lambda: clock.now))
    for path in (
        *(PODS, NODES, "/apis/policy/v1/namespaces/default/poddisruptionbudgets"),
        *(f"/api/v1/namespaces/{each}" for each in ("default/events", "kube-system/events", "kube-system/configmaps")),
    ):
        server.call("DELETE", path, {"gracePeriodSeconds": 0})
    fleet = Fleet(server, clock)
    monkeypatch.setattr(vms, "start", lambda work: work())
    monkeypatch.setattr(vms.blobs, "append", fleet.blobs.__setitem__)
    fleet.add(3)
    return fleet


@pytest.mark.parametrize("enabled", [True, False])
def test_the_taint_is_lifted_only_after_a_pass_and_also_where_repair_is_off(fleet, enabled):
    fleet.elect(enabled=enabled)
    fleet.add(3, taints=[PREFLIGHT, {"key": "team", "effect": "NoSchedule"}])
    for name, status in {"n3": "False", "n4": "Unknown", "n5": "True"}.items():
        fleet.set(name, PreflightFailed=status)
    assert fleet.after(240) == [("restart", "n5")] * enabled
    assert [fleet.node(name).has_taint(names.PREFLIGHT_TAINT) for name in ("n3", "n4", "n5")] == [False, True, True]
    assert fleet.node("n3").has_taint("team") and fleet.node("n5").unschedulable == enabled
    assert fleet.events.errors == 0


def test_a_warning_lets_the_job_finish_and_no_daemonset_keeps_the_node(fleet):
    fleet.run_pod("job", "n0")
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1"}
    fleet.run_pod("agent", "n0", ownerReferences=[owner])
    fleet.set("n0", GpuDegraded="True", reason="Xid999")
    assert fleet.after(7 * 86400, step=86400) == []
    assert fleet.events_of("n0") == ["Cordoned"]
    fleet.api.call("PATCH", f"{PODS}/job/status", {"status": {"phase": "Succeeded"}})
    assert fleet.after(60) == [("restart", "n0")]


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda fleet: fleet.run_pod("late", "n0"),
        lambda fleet: fleet.set("n0", GpuDegraded="False"),
        lambda fleet: fleet.api.call("PATCH", f"{NODES}/n0", {"metadata": {"annotations": {names.MARK: "off"}}}),
        lambda fleet: fleet.vms[f"{SET}/virtualMachines/0"].update(provisioningState="Updating"),
    ],
)
def test_what_the_view_has_yet_to_show_calls_a_step_off(fleet, meanwhile):
    fleet.set("n0", GpuDegraded="True")
    fleet.after(60)
    stale = fleet.view()
    meanwhile(fleet)
    assert fleet.after(900, step=900, seen=stale) == []
    assert (fleet.events_of("n0"), fleet.events.errors) == (["Cordoned", "CalledOff"], 0)


def test_a_fatal_fault_evicts_whatever_a_budget_says_and_climbs_until_the_node_is_gone(fleet):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1"}
    fleet.run_pod("job", "n0", ownerReferences=[owner])
    fleet.run_pod("guarded", "n0", labels={"guarded": "yes"})
    fleet.api.call("PATCH", f"{PODS}/guarded/status", {"status": {"phase": "Running"}})
    budget = {"metadata": {"name": "all"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"guarded": "yes"}}}}
    fleet.api.call("POST", "/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget)
    fleet.set("n0", GpuFailure="True")
    assert fleet.after(120) == []
    assert {pod.name: pod.terminating for pod in fleet.view()[1]} == {"job": True, "guarded": False}
    assert fleet.after(120) == [("restart", "n0")]
    assert ("repair_node", "n0", "gpu", "Xid119", "default/guarded, default/train", "false") in fleet.series()
    assert fleet.blobs["repairs/n0.log"].endswith(b"Jobs: default/guarded, default/train\nNVRM: Xid\n")

    fleet.after(3 * 3600, step=600)
    assert fleet.events_of("n0") == ["Cordoned", "Evicted", "RestartingVM", "ReimagingVM", "DeletingVM", "DeletedNode"]
    assert ([node.name for node in fleet.view()[0]], fleet.events.errors) == (["n1", "n2"], 0)


@pytest.mark.parametrize("status", [404, 409, 500])
def test_each_refusal_of_azures_is_counted_and_logged_and_is_not_tried_again_at_once(fleet, status, capsys):
    fleet.refusal = CallFailed("ScopeLocked", status)
    fleet.set("n0", GpuFailure="True", reason="RowRemapFailed")
    fleet.after(1800)
    assert fleet.events.errors == fleet.events_of("n0").count("OperationFailed") == 3
    assert capsys.readouterr().out.count("ScopeLocked") == 3
    fleet.refusal = None
    assert fleet.after(900) == [("delete", "n0")]


def test_a_node_whose_vm_is_gone_is_deleted(fleet):
    fleet.set("n0", Ready="Unknown")
    del fleet.vms[f"{SET}/virtualMachines/0"]
    assert (fleet.after(900), fleet.events_of("n0")) == ([], ["Cordoned", "DeletedNode"])


def test_a_node_cannot_have_anothers_vm_touched(fleet):
    fleet.add(1, providerID=f"azure://{SET}/virtualMachines/0")
    fleet.set("n3", GpuFailure="True")
    assert fleet.after(600) == [] and fleet.events.errors


def test_the_limit_holds_across_leaders(fleet):
    fleet.add(17)
    fleet.elect(max_per_hour=2)
    for index, code in enumerate((48, 79, 95, 119)):
        fleet.set(f"n{index}", GpuFailure="True", reason=f"Xid{code}")
    assert len(fleet.after(300)) == 2
    fleet.elect(max_per_hour=2)
    assert {name for _, name in fleet.after(3000, step=600)} == {"n0", "n1"}
    assert fleet.series()["repair_nodes_waiting",] == 2


def test_a_replaced_leader_starts_nothing(fleet):
    fleet.set("n0", GpuFailure="True")
    fleet.after(31, step=31)
    old = fleet.leader
    fleet.elect()
    fleet.after(62, step=31)
    fleet.leader = old
    assert fleet.after(1) == []


@pytest.mark.parametrize("fault", [{"Ready": "Unknown"}, {"GpuFailure": "True"}, {"PreflightFailed": "True"}])
def test_it_stands_down_when_many_fail_at_once(fleet, fault):
    fleet.add(1)
    fleet.run_pod("job", "n0")
    fleet.set("n0", "n1", **fault)
    assert fleet.after(7200, step=600) == []
    assert fleet.series()["repair_standing_down",] and not fleet.view()[1][0].terminating
    assert fleet.events_of("kilonode-repair") == ["StoodDown"]


def test_nothing_is_touched_while_etcd_refuses_writes_or_until_the_nodes_could_report(fleet):
    fleet.set("n0", Ready="Unknown")
    fleet.after(540)
    fleet.own.refused.append("/")
    assert fleet.after(3600, step=600) == [] and fleet.events.errors
    fleet.own.refused.clear()
    assert fleet.after(100, step=20) == []
    assert fleet.after(300) == [("restart", "n0")]


def test_no_event_is_written_while_a_round_runs(fleet):
    """So an Events etcd that hangs delays no cordon."""
    fleet.own.refused.append("/events")
    fleet.set("n0", GpuFailure="True")
    fleet.after(1)
    assert (fleet.node("n0").unschedulable, fleet.events.errors) == (True, 0)


def test_an_update_upgrades_and_then_reimages_and_labels_come_at_once(fleet):
    fleet.tags |= {f"{names.TEMPLATE_TAG}_label_old": "a", f"{names.TEMPLATE_TAG}_taint_team": "a:NoSchedule"}
    fleet.after(1)
    del fleet.tags[f"{names.TEMPLATE_TAG}_label_old"]
    fleet.tags |= {names.REVISION_TAG: "new", names.MAX_UNAVAILABLE_TAG: "5%"}
    assert fleet.node("n1").labels["old"] == "a"
    assert fleet.after(1200) == [("upgrade", "n0"), ("reimage", "n0")]
    assert "old" not in fleet.node("n1").labels and fleet.node("n1").has_taint("team")
    assert (fleet.series()["nodes_outdated", "gpu"], fleet.events.errors) == (3, 0)


@pytest.mark.parametrize(("revision", "calls"), [("abc", ["reimage"]), (None, ["upgrade", "reimage"])])
def test_a_worker_whose_own_image_could_not_join_gets_its_sets_model_before_a_reimage(fleet, revision, calls):
    fleet.api.call("PATCH", f"{NODES}/n0", {"metadata": {"labels": {names.REVISION_LABEL: revision}}})
    fleet.set("n0", PreflightFailed="False", DiskFailure="True", reason="JournalAborted")
    assert fleet.after(240) == [(call, "n0") for call in calls]


def test_the_ledger_of_an_earlier_release_is_no_obstacle(fleet):
    earlier = {"metadata": {"name": store.NAME}, "data": {"ledger.json": json.dumps({"repairs": {}})}}
    fleet.api.call("POST", "/api/v1/namespaces/kube-system/configmaps", earlier)
    fleet.set("n0", GpuFailure="True")
    assert (fleet.after(180), fleet.events.errors) == ([("restart", "n0")], 0)


def test_a_leader_stops_before_the_next_starts(fleet, monkeypatch):
    candidates = []
    for name in ("a", "b"):
        monkeypatch.setattr(lease.socket, "gethostname", lambda name=name: name)
        candidates.append(lease.Lease(fleet.own))
    first, second = candidates
    first.contend()
    held = []
    for _ in range(8):
        second.contend()
        held.append(first.is_held() + 2 * second.is_held())
        fleet.clock.now += 5
    assert held == [1, 1, 1, 1, 0, 0, 2, 2]
    first.contend()
    assert not first.is_held()


def test_the_controllers_and_their_leases_do_not_queue_with_people(server):
    levels = server.call("GET", "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations").json["items"]
    by_uid = {each["metadata"]["uid"]: each["metadata"]["name"] for each in levels}
    paths = ("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/any", NODES)

    def levels_of(user):
        answers = (server.call("GET", path, token=user) for path in paths)
        return [by_uid[answer.headers["X-Kubernetes-PF-PriorityLevel-UID"]] for answer in answers]

    assert levels_of("person") == ["global-default"] * 2
    assert [levels_of(user) for user in names.CONTROLLERS] == [["leader-election", "workload-high"]] * 3


def test_the_metrics_count_nodes_gpus_and_pending_pods_and_name_only_a_node_in_repair(fleet):
    for name in ("n0", "n1", "n2"):
        status = {"capacity": {names.GPU: "8"}, "allocatable": {names.GPU: "8"}}
        fleet.api.call("PATCH", f"{NODES}/{name}/status", {"status": status})
    fleet.set("n2", GpuFailure="True")
    fleet.set("n1", HealthCheckBroken="True", reason="Cuda")
    fleet.tags["min"] = "5"
    fleet.run_pod("job", "n0", gpus=3)
    fleet.run_pod("lone")
    fleet.run_pod("rank", labels={"scheduling.x-k8s.io/pod-group": "train"})
    fleet.after(2, step=1)
    found = fleet.series()
    assert found.pop(("gang_pending_seconds", "default")) == found.pop(("gang_stuck_seconds", "default")) >= 2000
    assert found == {
        ("gpus_in_repair", "gpu"): 8,
        **{("nodes", "gpu", state): 1 for state in ("busy", "idle", "failing")},
        ("gpus", "gpu", "allocated"): 3,
        ("gpus", "gpu", "idle"): 13,
        ("gpus", "gpu", "unavailable"): 8,
        ("pods_pending", "default"): 2,
        ("repair_node", "n2", "gpu", "Xid119", "", "false"): 1,
        ("nodes_missing", "gpu-0"): 2,
        ("health_checks_broken", "gpu", "Cuda"): 1,
    }
