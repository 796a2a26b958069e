"""Turns what the checks find into a Node's conditions, and runs the preflight once in each boot."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from kilonode.core import names

from ..client import Json
from ..service import write
from .problem import Problem

Check = Callable[[], Problem | None]
_HUNG_SECONDS = 120
_PASSED = Problem(names.PREFLIGHT, "Passed", "")
_KNOWN_XIDS = {f"Xid{code}" for code in (*names.FATAL_XIDS, *names.RESET_XIDS, names.RECOVERY_XID)}


class Poll:
    """A check whose problem counts once it has been seen twice in a row, or that hangs."""

    def __init__(self, check: Check, degraded: str) -> None:
        self._check, self.degraded = check, degraded
        self._last: Problem | None = None
        self._confirmed: Problem | None = None
        self._finished = time.monotonic()
        self._running = threading.Lock()
        self.passed = self.is_settled = False

    def run(self) -> None:
        found = self._read()
        if not found or (self._last and found.condition == self._last.condition):
            self._confirmed, self.is_settled = found, True
        self._last, self._finished = found, time.monotonic()

    def passes_now(self) -> bool:
        """Checks out of turn. A problem that this finds does not count as one of the two in a row."""
        self._read()
        return self.passed

    def _read(self) -> Problem | None:
        with self._running:
            found = self._check()
            self.passed = not found or not _is_fault(found)
        return found

    def problem(self) -> Problem | None:
        is_faulty = self._confirmed and _is_fault(self._confirmed)
        if not is_faulty and time.monotonic() - self._finished > _HUNG_SECONDS:
            return Problem(self.degraded, "CheckHung", f"no answer for {_HUNG_SECONDS} seconds")
        return self._confirmed


class Health:
    def __init__(self, polls: list[Poll], exercise: Check | None, record: Path, preflight_seconds: float) -> None:
        """`exercise` uses the GPUs, if there are any. `record` keeps what lasts until the machine boots again."""
        self._polls, self._exercise, self._record = polls, exercise, record
        began, lasting = json.loads(record.read_bytes()) if record.exists() else (time.monotonic(), [])
        self._began, self._lasting = began, [Problem(*row) for row in lasting]
        self._deadline = began + preflight_seconds
        self._not_ready: Problem | None = None
        self._save()
        self.found: deque[Problem] = deque()
        """What any thread has found that lasts, such as a fault in the kernel's log."""
        self.maintenance: list[Problem] | None = None
        """None until Azure has answered, and meanwhile the Node's condition stays as it is."""

    def preflight(self) -> None:
        """Once it has passed the GPUs belong to jobs. Until then it is tried again, so a port that returns counts."""
        if self._is_decided() or _PASSED in self.found or not all(poll.passed for poll in self._polls):
            return
        problem = self._exercise() if self._exercise else None
        # The fabric manager is active some time before its GPUs are ready.
        if problem and problem.reason == "FabricManagerDown":
            self._not_ready = problem
            return
        if problem:
            self.found.append(problem)
        # A check's last reading is from before the exercise, and may be from before another check came to pass.
        if all(poll.passes_now() for poll in self._polls):
            self.found.append(_PASSED)

    def conditions(self) -> dict[str, Json]:
        """One that is left out stays as the Node has it, so that a restart of this service clears nothing."""
        while self.found:
            self._keep(self.found.popleft())
        is_starting = not self._is_decided() and time.monotonic() < self._deadline
        polled = [] if is_starting else [problem for poll in self._polls if (problem := poll.problem())]
        for problem in polled:
            if problem.condition in names.FATAL:
                self._keep(problem)

        kinds = {names.CHECK_BROKEN, names.DISK_FAILURE, *(poll.degraded for poll in self._polls)}
        if self._exercise:
            kinds.add(names.GPU_FAILURE)
        if self.maintenance is not None:
            kinds.add(names.MAINTENANCE)
        unsettled = set() if is_starting else {poll.degraded for poll in self._polls if not poll.is_settled}
        found = {kind: {"status": "False", "reason": "Healthy", "message": ""} for kind in kinds - unsettled}
        if not self._is_decided():
            faults = [] if is_starting else [each for each in (*polled, self._not_ready) if each and _is_fault(each)]
            if faults:
                polled.append(faults[0]._replace(condition=names.PREFLIGHT))
            elif not unsettled:
                found[names.PREFLIGHT] = {"status": "Unknown", "reason": "Running", "message": ""}
        # Of the problems of one condition the last is shown, and repair acts on its reason.
        for each in sorted((*(self.maintenance or ()), *polled, *self._lasting), key=_is_specific):
            status = str(each != _PASSED)
            found[each.condition] = {"status": status, "reason": each.reason, "message": each.message[:300]}
        return found

    def _is_decided(self) -> bool:
        return any(problem.condition == names.PREFLIGHT for problem in self._lasting)

    def _keep(self, problem: Problem) -> None:
        """The first of each kind. A fault before the preflight has passed fails it."""
        if (problem.condition, _is_specific(problem)) in (
            (each.condition, _is_specific(each)) for each in self._lasting
        ):
            return
        if problem == _PASSED and self._is_decided():
            return
        if problem != _PASSED and _is_fault(problem) and not self._is_decided():
            self._lasting.append(problem._replace(condition=names.PREFLIGHT))
        self._lasting.append(problem)
        self._save()

    def _save(self) -> None:
        write(self._record, [self._began, self._lasting])


def _is_fault(problem: Problem) -> bool:
    return problem.condition != names.CHECK_BROKEN


def _is_specific(problem: Problem) -> bool:
    if problem.reason.startswith("Xid"):
        return problem.reason in _KNOWN_XIDS
    return problem.reason not in ("CheckHung", "DriverUnresponsive")
