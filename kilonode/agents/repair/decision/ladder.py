"""Restart, reimage, delete: which faulty node takes which rung, and when its pods are evicted."""

from collections.abc import Iterator

from . import faults
from .actions import Action, Evict, Step
from .faults import Fault, Severity
from .fleet import Limits
from .ledger import Case, Ledger
from .worker import Worker

_HOUR, _WEEK = 3600, 7 * 86400
# How long a job may go on with a degraded node. It leaves time for a checkpoint, and for a person to read the alert.
_DEADLINE_SECONDS = 86400


def climb(workers: list[Worker], ledger: Ledger, limits: Limits, now: float, watched_for: float) -> Iterator[Action]:
    ledger.touched = {name: when for name, when in ledger.touched.items() if now - when < _HOUR}
    ledger.repaired = {part: when for part, when in ledger.repaired.items() if now - when < _WEEK}
    under_way = (name for name, case in ledger.cases.items() if case.ended is None and case.step != Step.UPDATE)
    counted = {*ledger.touched, *under_way}

    faulty = [(each, each.fault) for each in workers if each.counts and each.fault]
    for worker, fault in sorted(faulty, key=lambda pair: (pair[1].severity, ledger.seen[pair[0].node.name].since)):
        node, seen = worker.node, ledger.seen[worker.node.name]
        if worker.is_common:
            ledger.seen[node.name] = seen._replace(held=now)
            continue
        if fault.severity == Severity.SILENT and watched_for < limits.grace_seconds:
            continue
        overdue = now - seen.since - faults.waits(fault, node, limits)[1]
        if seen.held is not None:
            # After an outage the nodes return one by one, and the last has been faulty for long.
            overdue = min(overdue, now - seen.held - limits.dead_seconds)
        worker.is_due, jobs_overdue = overdue >= 0, overdue - _time_for_jobs(fault)
        if jobs_overdue >= 0:
            yield from (Evict(node, pod, str(fault)) for pod in worker.pods if not pod.terminating)
        # A disruption budget, or a pod that does not stop, delays the repair by the grace period and no longer.
        is_clear = jobs_overdue >= limits.grace_seconds if worker.pods else now - seen.since >= limits.grace_seconds / 2
        if not (worker.is_due and is_clear and node.vm and node.unschedulable):
            continue
        if not (step := _next_step(worker, fault, workers, ledger)):
            worker.is_stuck = True
        elif node.name not in counted and len(counted) >= limits.max_per_hour:
            worker.is_rationed = True
        else:
            counted.add(node.name)
            ledger.touched[node.name] = now
            yield worker.begin(step, str(fault), _case(worker, fault, step, seen.jobs, now), ledger)


def _time_for_jobs(fault: Fault) -> float:
    if fault.severity in (Severity.FATAL, Severity.SILENT):
        return 0
    return float("inf") if fault.is_unsure else _DEADLINE_SECONDS


def _climbed(case: Case | None, fault: Fault) -> int:
    """Rungs that were for a doubtful fault are not held against a real one."""
    return case.climbed if case and (fault.is_unsure or not case.unsure) else 0


def _next_step(worker: Worker, fault: Fault, workers: list[Worker], ledger: Ledger) -> Step | None:
    climbed = _climbed(worker.case, fault)
    is_hopeless = climbed >= Step.REIMAGE or fault.is_for_good or f"{worker.node.name} {fault.part}" in ledger.repaired
    if is_hopeless and _is_to_blame(worker, fault, workers):
        return Step.DELETE
    if climbed >= Step.REIMAGE:
        return None
    return Step.REIMAGE if climbed or fault.needs_reimage else Step.RESTART


def _is_to_blame(worker: Worker, fault: Fault, workers: list[Worker]) -> bool:
    """Whether the VM is, and not our check, its image, its fabric or its zone. Azure may not give it back."""
    node, case = worker.node, worker.case
    # A VM that failed in its update worked until then.
    if fault.is_unsure or (case and case.revision):
        return False
    working = [each.node for each in workers if each.works]
    if fault.part == "ports" and not any(other.scale_set == node.scale_set for other in working):
        return False
    if fault.severity == Severity.SILENT and not any(other.zone == node.zone for other in working):
        return False
    if any((other.pool, other.revision) == (node.pool, node.revision) for other in working):
        return True
    # The last nodes of a bad image that is being taken back had passed too, and an update cures them.
    return not worker.is_outdated and (case.had_passed if case else faults.has_passed(node))


def _case(worker: Worker, fault: Fault, step: Step, jobs: str, now: float) -> Case:
    node = worker.node
    case = worker.case or Case(node.pool, step, "", jobs, now, node.boot, had_passed=faults.has_passed(node))
    return case._replace(
        step=step,
        reason=fault.reason,
        began=now,
        boot=node.boot,
        ended=None,
        failed=False,
        climbed=_climbed(worker.case, fault),
        unsure=fault.is_unsure,
        part=case.part or fault.part,
    )
