from types import SimpleNamespace

import pytest

from kilonode.agents.client import CallFailed
from kilonode.agents.health import conditions, reporter
from kilonode.agents.health.problem import Problem, broken

LOST, ECC = Problem("GpuFailure", "GpuLost", ""), Problem("GpuDegraded", "UncorrectableEcc", "")


class Worker:
    def __init__(self, record, clock):
        self.clock, self.fault, self.cuda, self.exercised = clock, None, None, 0
        self.poll = conditions.Poll(lambda: self.fault, "GpuDegraded")
        self.health = conditions.Health([self.poll], self.exercise, record, preflight_seconds=300)

    def exercise(self):
        self.exercised += 1
        return self.cuda

    def sees(self, *faults):
        """Returns the conditions that are not False, with their reasons."""
        for self.fault in faults:
            self.clock.now += 10
            self.poll.run()
            self.health.preflight()
            self.health.conditions()
        return {kind: each["reason"] for kind, each in self.health.conditions().items() if each["status"] != "False"}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    for module in (conditions, reporter):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now, time=lambda: clock.now))
    return clock


@pytest.fixture
def start(tmp_path, clock):
    return lambda: Worker(tmp_path / "health.json", clock)


def test_the_preflight_waits_for_a_driver_that_is_starting(start):
    worker = start()
    assert worker.sees() == worker.sees(*[LOST] * 20) == {"PreflightFailed": "Running"}
    assert worker.sees(None) == {}


def test_the_preflight_does_not_pass_on_a_reading_from_before_a_fault(start):
    """Each check has its own turn, so the last one may come to pass after another has stopped passing."""
    worker = start()
    worker.poll.run()
    worker.fault = ECC
    worker.health.preflight()
    assert worker.sees() == {"PreflightFailed": "Running"}
    assert worker.sees(None) == {}


def test_a_fault_that_the_use_of_the_gpus_brings_out_holds_the_preflight_up(tmp_path, clock):
    found = [None]
    poll = conditions.Poll(lambda: found[-1], "GpuDegraded")
    health = conditions.Health([poll], lambda: found.append(ECC), tmp_path / "health.json", preflight_seconds=300)
    poll.run()
    health.preflight()
    health.preflight()
    assert (health.conditions()["PreflightFailed"]["reason"], found) == ("Running", [None, ECC])


def test_a_preflight_fails_for_as_long_as_its_fault_lasts(start):
    """Or the nodes that booted in a switch's outage would all stay out of work."""
    assert start().sees(*[ECC] * 31)["PreflightFailed"] == "UncorrectableEcc"
    worker = start()
    assert not {"PreflightFailed", "GpuDegraded"} & worker.health.conditions().keys()
    assert worker.sees(ECC, ECC)["PreflightFailed"] == "UncorrectableEcc"
    assert (worker.exercised, worker.sees(None)) == (0, {})


def test_the_gpus_are_used_once_in_a_boot_and_never_under_a_job(start):
    first = start()
    first.sees(None, None)
    (second := start()).sees(None, None)
    assert (first.exercised, second.exercised) == (1, 0)


def test_cuda_waits_for_the_fabric_manager_and_then_fails_the_preflight(start):
    worker = start()
    worker.cuda = Problem("GpuDegraded", "FabricManagerDown", "")
    assert worker.sees(*[None] * 20) == {"PreflightFailed": "Running"}
    assert worker.sees(*[None] * 11) == {"PreflightFailed": "FabricManagerDown"}
    worker.cuda = None
    assert worker.sees(None) == {}


def test_a_wrong_result_is_not_tried_again_until_it_passes(start):
    worker = start()
    worker.cuda = Problem("GpuDegraded", "WrongResult", "")
    assert worker.sees(None) == start().sees(None) == dict.fromkeys(("PreflightFailed", "GpuDegraded"), "WrongResult")


def test_a_node_whose_checks_cannot_run_passes_and_says_so(start):
    worker = start()
    worker.cuda = broken("Cuda", "")
    assert worker.sees(broken("Nvlinks", ""), None) == {"HealthCheckBroken": "Cuda"}


def test_a_restart_of_the_service_beside_a_faulty_gpu_clears_nothing(start):
    start().sees(None, ECC, ECC)
    worker = start()
    worker.sees(ECC)
    assert "GpuDegraded" not in worker.health.conditions()
    assert worker.sees(ECC) == {"GpuDegraded": "UncorrectableEcc"}


def test_an_unknown_xid_hides_no_fault_that_has_a_deadline(start):
    worker = start()
    worker.sees(None)
    worker.health.found.append(Problem("GpuDegraded", "Xid999", ""))
    assert worker.sees(ECC, ECC) == {"GpuDegraded": "UncorrectableEcc"}
    worker.health.found.append(Problem("GpuDegraded", "Xid154", ""))
    assert worker.sees(None) == {"GpuDegraded": "Xid154"}


def test_an_xid_at_boot_fails_the_preflight_though_every_gpu_answers(start):
    worker = start()
    worker.health.found.append(Problem("GpuDegraded", "Xid64", ""))
    assert worker.sees(None) == {"PreflightFailed": "Xid64", "GpuDegraded": "Xid64"}


def test_one_bad_reading_costs_no_job(start):
    assert start().sees(None, LOST, None, ECC, LOST, None) == {}


def test_a_fatal_fault_outlasts_a_good_reading_and_a_restart_and_a_warning_does_not(start):
    worker = start()
    assert worker.sees(None, ECC, ECC) == {"GpuDegraded": "UncorrectableEcc"}
    assert worker.sees(None) == {}
    assert worker.sees(LOST, LOST, None) == start().sees(None) == {"GpuFailure": "GpuLost"}


def test_a_check_that_hangs_is_a_warning(start, clock):
    worker = start()
    worker.sees(None)
    clock.now += 121
    assert worker.sees() == {"GpuDegraded": "CheckHung"}


class Api:
    def __init__(self):
        self.calls, self.conditions, self.down, self.labels = [], [], False, {}

    def call(self, method, _, body=None):
        self.calls.append(method)
        if self.down:
            raise CallFailed("down")
        self.conditions += (body or {}).get("status", {}).get("conditions", [])
        self.labels |= (body or {}).get("metadata", {}).get("labels", {})
        return {"metadata": {"labels": self.labels}, "status": {"conditions": self.conditions}}


def test_it_writes_only_what_has_changed_or_was_lost(clock):
    api, well = Api(), {"DiskFailure": {"status": "False", "reason": "Healthy", "message": ""}}
    writer = reporter.Reporter(api, "worker", "first", {})

    def hour():
        api.calls.clear()
        for _ in range(3600):
            clock.now += 1
            writer.report(well)
        return api.calls.count("PATCH")

    assert [hour(), hour()] == [1, 0]
    assert len(api.calls) <= 15
    api.conditions.clear()
    assert hour() == 1


def test_a_change_that_could_not_be_written_is_written_later(clock):
    api, faulty = Api(), {"DiskFailure": {"status": "True", "reason": "IoError", "message": ""}}
    writer = reporter.Reporter(api, "worker", "first", {})
    writer.report({})
    api.down = True
    with pytest.raises(CallFailed):
        writer.report(faulty)
    api.down, clock.now = False, clock.now + 10
    writer.report(faulty)
    assert [each["reason"] for each in api.conditions] == ["IoError"]


def test_after_a_reimage_the_node_names_its_new_boot_and_revision(clock):
    api, passed = Api(), {"PreflightFailed": {"status": "False", "reason": "Passed", "message": ""}}
    reporter.Reporter(api, "worker", "first", {"kilonode/revision": "a", "old": "true"}).report(passed)
    reporter.Reporter(api, "worker", "second", {"kilonode/revision": "b", "old": "", "absent": ""}).report(passed)
    assert [each["message"] for each in api.conditions] == ["(boot first)", "(boot second)"]
    assert api.labels == {"kilonode/revision": "b", "old": None}
