"""Repair's decisions against a real kube-apiserver, with a clock that the test moves. tests/cluster boots the rest."""

import time
from types import SimpleNamespace

import pytest
from components.fleet import cordons, lease, metrics, names, replacement, view
from components.fleet.actions import Actions
from components.fleet.client import Api, CallFailed
from components.fleet.service import stamp

SET = "azure:///subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets/gpu-0"
NODES, PODS = "/api/v1/nodes", "/api/v1/namespaces/default/pods"
LEASES = "/apis/coordination.k8s.io/v1/namespaces"
PREFLIGHT = {"key": names.PREFLIGHT_TAINT, "effect": "NoSchedule"}


class Client(Api):
    """With a token for a login, and writes that can be refused."""

    def __init__(self, server):
        vars(self).update(real=server, refusals=[])

    def call(self, method, path, body=None, timeout=0):
        if method != "GET" and self.refusals:
            raise CallFailed("etcdserver: mvcc: database space exceeded", 500)
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        answer = self.real.call(method, path, body, content_type=kind)
        if answer.status >= 300:
            raise CallFailed(answer.text, answer.status)
        return answer.json


class Fleet:
    def __init__(self, api, clock):
        self.api, self.clock = api, clock
        self.vms, self.deleted, self.azure_is_down = {}, [], False
        self.elect()

    def elect(self, max_per_hour=20):
        """A leader that knows only what the API holds."""
        self.actions, self.elected = Actions(self.api), self.clock.now
        self.leader = replacement.Replacement(self.api, self, self.actions, replacement.Limits(max_per_hour, 600, 120))

    def instance(self, provider_id):
        return {"properties": self.vms[provider_id]} if provider_id in self.vms else None

    def delete(self, provider_id):
        if self.azure_is_down:
            raise CallFailed("TooManyRequests", 429)
        self.vms[provider_id]["provisioningState"] = "Deleting"
        self.deleted.append(self.vms[provider_id]["osProfile"]["computerName"])

    def add(self, count, labels=None, **spec):
        for index in range(len(self.vms), len(self.vms) + count):
            name, provider_id = f"n{index}", f"{SET}/virtualMachines/{index}"
            self.vms[provider_id] = {"osProfile": {"computerName": name}, "provisioningState": "Succeeded"}
            metadata = {"name": name, "labels": {names.POOL_LABEL: "gpu"} | (labels or {})}
            self.api.call("POST", NODES, {"metadata": metadata, "spec": {"providerID": provider_id} | spec})
            self.set(name, Ready="True")

    def set(self, *nodes, **statuses):
        common = {"reason": "Because", "lastTransitionTime": stamp(self.clock.now)}
        conditions = [{"type": kind, "status": status} | common for kind, status in statuses.items()]
        for name in nodes:
            self.api.call("PATCH", f"{NODES}/{name}/status", {"status": {"conditions": conditions}})

    def patch(self, name, **body):
        self.api.call("PATCH", f"{NODES}/{name}", body)

    def run_pod(self, name, node=None, gpus=0, **metadata):
        container = {"name": "work", "image": "work", "resources": {"limits": {names.GPU: gpus}}}
        spec = {"nodeName": node, "containers": [container]}
        self.api.call("POST", PODS, {"metadata": {"name": name} | metadata, "spec": spec})

    def view(self):
        pods = map(view.pod, self.api.call("GET", f"{PODS}?{view.UNFINISHED}")["items"])
        return [view.node(body) for body in self.api.call("GET", NODES)["items"]], list(filter(None, pods))

    def node(self, name):
        return view.node(self.api.call("GET", f"{NODES}/{name}"))

    def after(self, seconds, step=60, enabled=True):
        """Returns the VMs that have been deleted so far."""
        for _ in range(max(seconds // step, 1)):
            self.clock.now += min(step, seconds)
            cordons.tend(self.view()[0], self.actions, enabled)
            if enabled:
                with self.actions.attempt():
                    self.leader.run(*self.view(), self.clock.now - self.elected)
        return self.deleted

    def events(self, name):
        found = self.api.call("GET", f"/api/v1/events?fieldSelector=involvedObject.name={name}")["items"]
        return [each["reason"] for each in sorted(found, key=lambda each: int(each["metadata"]["resourceVersion"]))]


@pytest.fixture
def fleet(api_server, monkeypatch):
    # The API keeps whole seconds, and a fraction would carry a test that stops at a limit past it.
    clock = SimpleNamespace(now=int(time.time()))
    for module in (cordons, lease, replacement):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: clock.now, monotonic=lambda: clock.now))
    api_server.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    for path in (
        *(PODS, NODES, "/apis/policy/v1/namespaces/default/poddisruptionbudgets"),
        *(f"/api/v1/namespaces/{each}" for each in ("default/events", "kube-system/events", "kube-system/configmaps")),
        *(f"{LEASES}/{each}/leases" for each in ("kube-system", "kube-node-lease")),
    ):
        api_server.call("DELETE", path, {"gracePeriodSeconds": 0})
    fleet = Fleet(Client(api_server), clock)
    fleet.add(3)
    return fleet


@pytest.mark.parametrize("enabled", [True, False])
def test_the_taint_is_lifted_only_after_a_pass_and_also_where_repair_is_off(fleet, enabled):
    fleet.add(3, taints=[PREFLIGHT, {"key": "team", "effect": "NoSchedule"}])
    for name, status in {"n3": "False", "n4": "Unknown", "n5": "True"}.items():
        fleet.set(name, PreflightFailed=status)
    assert fleet.after(240, enabled=enabled) == ["n5"] * enabled
    assert [fleet.node(name).has_taint(names.PREFLIGHT_TAINT) for name in ("n3", "n4", "n5")] == [False, True, True]
    assert fleet.node("n3").has_taint("team") and fleet.node("n5").unschedulable == enabled


@pytest.mark.parametrize("stuck", [{"taints": [PREFLIGHT]}, {"labels": {names.GPU_LABEL: "nvidia"}}])
def test_a_node_that_gives_no_result_or_shows_no_gpu_is_replaced(fleet, stuck):
    fleet.add(1, **stuck)
    assert fleet.after(840, step=120) == []
    assert fleet.after(360) == ["n3"]


def test_a_warning_lets_the_job_finish_and_no_daemonset_keeps_the_node(fleet):
    fleet.run_pod("job", "n0")
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1"}
    fleet.run_pod("agent", "n0", ownerReferences=[owner])
    fleet.set("n0", GpuDegraded="True")
    assert fleet.after(7 * 86400, step=86400) == []
    assert fleet.events("n0") == ["Cordoned"]
    fleet.api.call("PATCH", f"{PODS}/job/status", {"status": {"phase": "Succeeded"}})
    assert fleet.after(60) == ["n0"]


def test_a_pod_that_the_view_has_yet_to_show_keeps_its_node(fleet):
    fleet.set("n0", MaintenanceScheduled="True")
    fleet.after(60)
    stale, fleet.clock.now = fleet.view(), fleet.clock.now + 900
    fleet.run_pod("late", "n0")
    fleet.leader.run(*stale, 600)
    assert fleet.deleted == []


def test_only_our_own_cordon_is_lifted_and_only_after_the_next_preflight(fleet):
    fleet.patch("n1", spec={"unschedulable": True})
    fleet.set("n0", "n1", MaintenanceScheduled="True")
    fleet.after(10)
    fleet.set("n0", "n1", MaintenanceScheduled="False", PreflightFailed="Unknown")
    fleet.after(10)
    assert fleet.node("n0").unschedulable
    fleet.set("n0", "n1", PreflightFailed="False")
    fleet.after(10)
    assert [fleet.node(name).unschedulable for name in ("n0", "n1")] == [False, True]


def test_a_fatal_fault_evicts_and_then_deletes_whatever_a_budget_says(fleet):
    fleet.run_pod("job", "n0")
    fleet.run_pod("guarded", "n0", labels={"guarded": "yes"})
    fleet.api.call("PATCH", f"{PODS}/guarded/status", {"status": {"phase": "Running"}})
    budget = {"metadata": {"name": "all"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"guarded": "yes"}}}}
    fleet.api.call("POST", "/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget)
    fleet.set("n0", GpuFailure="True")
    assert fleet.after(120) == []
    assert {pod.name: pod.terminating for pod in fleet.view()[1]} == {"job": True, "guarded": False}
    assert fleet.after(180) == ["n0"]
    fleet.vms.clear()
    fleet.after(60)
    assert fleet.events("n0") == ["Cordoned", "Evicted", "DeletingVM", "DeletedNode"]
    assert [node.name for node in fleet.view()[0]] == ["n1", "n2"]


def test_a_deletion_that_azure_dropped_is_asked_for_again(fleet):
    fleet.set("n0", DiskFailure="True")
    fleet.after(300)
    fleet.vms[f"{SET}/virtualMachines/0"]["provisioningState"] = "Failed"
    assert fleet.after(120) == ["n0", "n0"]


def test_a_silent_node_gets_ten_minutes_and_a_new_leader_does_not_start_them_again(fleet):
    fleet.set("n0", Ready="Unknown")
    assert fleet.after(420) == []
    fleet.elect()
    assert fleet.after(180) == []
    assert fleet.after(60) == ["n0"]


def test_a_silent_node_that_still_renews_its_lease_is_not_dead(fleet):
    fleet.set("n0", Ready="Unknown")
    spec = {"renewTime": stamp(fleet.clock.now + 900, "microseconds")}
    fleet.api.call("POST", f"{LEASES}/kube-node-lease/leases", {"metadata": {"name": "n0"}, "spec": spec})
    assert fleet.after(900, step=300) == []


@pytest.mark.parametrize("mark", ["off", "False", "ticket 12"])
def test_a_marked_node_is_left_alone(fleet, mark):
    fleet.patch("n0", metadata={"annotations": {names.MARK: mark}})
    fleet.set("n0", Ready="Unknown", GpuFailure="True")
    assert (fleet.after(3600, step=600), fleet.events("n0")) == ([], [])


def test_a_node_cannot_have_anothers_vm_deleted(fleet):
    fleet.add(1, providerID=f"{SET}/virtualMachines/0")
    fleet.set("n3", GpuFailure="True")
    assert fleet.after(600) == [] and fleet.actions.errors


def test_the_limit_holds_across_leaders_and_after_an_outage_of_azure(fleet):
    fleet.add(47)
    fleet.elect(max_per_hour=2)
    fleet.set("n0", "n1", "n2", "n3", "n4", GpuFailure="True")
    fleet.azure_is_down = True
    assert fleet.after(3400, step=850) == []
    fleet.azure_is_down = False
    assert len(fleet.after(60)) == 2
    fleet.elect(max_per_hour=2)
    assert (len(fleet.after(3400, step=850)), fleet.leader.waiting) == (2, 3)
    assert len(fleet.after(300, step=300)) == 4


@pytest.mark.parametrize("fault", [{"Ready": "Unknown"}, {"GpuFailure": "True"}, {"PreflightFailed": "True"}])
def test_it_stands_down_when_many_fail_at_once(fleet, fault):
    fleet.add(1)
    fleet.run_pod("job", "n0")
    fleet.set("n0", "n1", **fault)
    assert fleet.after(7200, step=600) == []
    assert fleet.leader.standing_down and not fleet.view()[1][0].terminating
    assert fleet.events("kilonode-repair") == ["StoodDown"]


def test_the_last_node_to_return_from_a_partition_gets_its_ten_minutes(fleet):
    fleet.set("n0", "n1", Ready="Unknown")
    fleet.after(3600, step=600)
    fleet.set("n0", Ready="True")
    fleet.after(60)
    fleet.elect()
    assert fleet.after(540) == []
    assert fleet.after(120) == ["n1"]


def test_nodes_that_start_or_that_the_autoscaler_removes_are_not_failing(fleet):
    fleet.add(3, taints=[{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}])
    fleet.set("n0", "n3", "n4", "n5", Ready="Unknown")
    fleet.set("n1", "n2", Ready="False")
    assert fleet.after(720, step=120) == ["n0"]


def test_nothing_is_deleted_while_etcd_refuses_writes(fleet):
    fleet.set("n0", Ready="Unknown")
    fleet.api.refusals.append(True)
    assert fleet.after(3600, step=600) == [] and fleet.actions.errors


def test_a_leader_stops_before_the_next_starts(fleet, monkeypatch):
    candidates = []
    for name in ("a", "b"):
        monkeypatch.setattr(lease.socket, "gethostname", lambda name=name: name)
        candidates.append(lease.Lease(fleet.api))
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


def test_the_metrics_count_nodes_gpus_and_pending_pods_and_name_none(fleet):
    for name in ("n0", "n1", "n2"):
        fleet.api.call("PATCH", f"{NODES}/{name}/status", {"status": {"capacity": {names.GPU: "8"}}})
    fleet.set("n2", GpuFailure="True")
    fleet.run_pod("job", "n0", gpus=3)
    fleet.run_pod("lone")
    fleet.run_pod("rank", labels={"scheduling.x-k8s.io/pod-group": "train"})
    lines = "".join(metrics.fleet(*fleet.view(), time.time() + 2000)).splitlines()
    found = {line.split()[0]: int(line.split()[1]) for line in lines if line[0] != "#" and not line.endswith(" 0")}
    assert found.pop('kilonode_gang_pending_seconds{namespace="default"}') >= 2000
    assert found == {
        **{f'kilonode_nodes{{pool="gpu",state="{state}"}}': 1 for state in ("busy", "idle", "failing")},
        'kilonode_gpus{pool="gpu",state="allocated"}': 3,
        'kilonode_gpus{pool="gpu",state="idle"}': 13,
        'kilonode_gpus{pool="gpu",state="unavailable"}': 8,
        'kilonode_pods_pending{namespace="default"}': 2,
    }
