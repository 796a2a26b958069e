from types import SimpleNamespace

import pytest
from components.fleet import health
from components.fleet.checks import Problem
from components.fleet.client import CallFailed

LOST, ECC = Problem("GpuFailure", "GpuLost", ""), Problem("GpuDegraded", "UncorrectableEcc", "")


class Worker:
    def __init__(self, record, clock):
        self.clock, self.fault = clock, None
        self.poll = health.Poll(lambda: self.fault, "GpuDegraded")
        self.health = health.Health([self.poll], True, record, preflight_seconds=300)

    def sees(self, *faults):
        """Returns the conditions that are not False, with their reasons."""
        for self.fault in faults:
            self.clock.now += 10
            self.poll.run()
            self.health.conditions()
        return {kind: each["reason"] for kind, each in self.health.conditions().items() if each["status"] != "False"}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(health, "time", SimpleNamespace(monotonic=lambda: clock.now, time=lambda: clock.now))
    return clock


@pytest.fixture
def start(tmp_path, clock):
    return lambda: Worker(tmp_path / "health.json", clock)


def test_the_preflight_waits_for_a_driver_that_is_starting(start):
    worker = start()
    assert worker.sees() == worker.sees(*[LOST] * 20) == {"PreflightFailed": "Running"}
    assert worker.sees(None) == {}


def test_a_failed_preflight_stays_failed(start):
    worker = start()
    assert worker.sees(*[ECC] * 31)["PreflightFailed"] == "UncorrectableEcc"
    assert worker.sees(None) == start().sees(None) == {"PreflightFailed": "UncorrectableEcc"}


def test_an_xid_at_boot_fails_the_preflight_though_every_gpu_answers(start):
    worker = start()
    worker.health.logged.append(Problem("GpuDegraded", "Xid64", ""))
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
        self.calls, self.conditions, self.down = [], [], False

    def call(self, method, _, body=None):
        self.calls.append(method)
        if self.down:
            raise CallFailed("down")
        self.conditions += body["status"]["conditions"] if body else []
        return {"status": {"conditions": self.conditions}}


def test_it_writes_only_what_has_changed_or_was_lost(clock):
    api, well = Api(), {"DiskFailure": {"status": "False", "reason": "Healthy", "message": ""}}
    reporter = health.Reporter(api, "worker")

    def hour():
        api.calls.clear()
        for _ in range(3600):
            clock.now += 1
            reporter.report(well)
        return api.calls.count("PATCH")

    assert [hour(), hour()] == [1, 0]
    assert len(api.calls) <= 15
    api.conditions.clear()
    assert hour() == 1


def test_a_change_that_could_not_be_written_is_written_later(clock):
    api, broken = Api(), {"DiskFailure": {"status": "True", "reason": "IoError", "message": ""}}
    reporter = health.Reporter(api, "worker")
    reporter.report({})
    api.down = True
    with pytest.raises(CallFailed):
        reporter.report(broken)
    api.down, clock.now = False, clock.now + 10
    reporter.report(broken)
    assert [each["reason"] for each in api.conditions] == ["IoError"]
