"""A node as one round of the decision sees it. Looking at it also brings its entries in the ledger up to date."""

from dataclasses import dataclass

from . import faults
from .actions import Operate, Step
from .faults import Fault, Severity
from .fleet import Limits, Node, Outcome, Pod, ScaleSet
from .ledger import Case, Ledger, Sighting


@dataclass(slots=True)
class Worker:
    node: Node
    pods: list[Pod]
    scale_set: ScaleSet | None
    fault: Fault | None
    case: Case | None = None
    is_in_step: bool = False
    """Azure is working on its VM, or may be, or the VM is booting from that. Its fault means nothing meanwhile."""
    counts: bool = False
    """Its fault has lasted long enough to be one."""
    is_common: bool = False
    """So many others have its fault that the breaker holds it."""
    is_spared: bool = False
    """From a cordon, which would halt its pool."""
    is_due: bool = False
    is_rationed: bool = False
    is_stuck: bool = False
    """Nothing that repair may do has cured it."""

    @property
    def is_ours(self) -> bool:
        return not self.node.marked and not self.node.is_leaving

    @property
    def is_outdated(self) -> bool:
        return self.scale_set is not None and self.scale_set.revision not in ("", self.node.revision)

    @property
    def works(self) -> bool:
        return not self.is_in_step and _works(self.fault)

    def begin(self, step: Step, why: str, case: Case, ledger: Ledger) -> Operate:
        self.case = ledger.cases[self.node.name] = case
        self.is_in_step = True
        return Operate(self.node, step, why, needs_idle=not self.pods)


def look(worker: Worker, outcome: Outcome | None, ledger: Ledger, limits: Limits, now: float) -> None:
    name = worker.node.name
    if case := ledger.cases.get(name):
        if case.ended is None and outcome in (Outcome.DONE, Outcome.FAILED):
            case = ledger.cases[name] = _ended(case, outcome, now)
            if case.step != Step.UPDATE:
                ledger.touched[name] = now
        worker.case, worker.fault = case, _fault_after(case, worker)
        worker.is_in_step = _is_in_step(case, worker, limits, now)
        if worker.works:
            _close(worker, case, ledger, now)

    if not worker.fault or not worker.is_ours or (worker.case and worker.case.ended is None):
        ledger.seen.pop(name, None)
        return
    seen = ledger.seen.get(name)
    if not seen or seen.severity != worker.fault.severity:
        jobs = ", ".join(sorted({f"{pod.namespace}/{pod.owner}" for pod in worker.pods}))[:200]
        seen = ledger.seen[name] = Sighting(worker.fault.severity, now, jobs or (seen.jobs if seen else ""))
    worker.counts = not worker.is_in_step and now - seen.since >= faults.waits(worker.fault, worker.node, limits)[0]


def _works(fault: Fault | None) -> bool:
    return not fault or fault.severity == Severity.NOTICE


def _ended(case: Case, outcome: Outcome | None, now: float) -> Case:
    if outcome is Outcome.FAILED:
        return case._replace(ended=now, failed=True)
    if case.step == Step.UPDATE:
        return case._replace(ended=now, updated=True, climbed=0)
    return case._replace(ended=now, climbed=min(case.step, Step.REIMAGE))


def _fault_after(case: Case, worker: Worker) -> Fault | None:
    node, scale_set = worker.node, worker.scale_set
    if not node.is_ready:
        # Its conditions may be from before the step.
        return faults.silence(node)
    is_wanted = not scale_set or scale_set.revision == case.revision
    if _works(worker.fault) and case.updated and node.revision != case.revision and is_wanted:
        return Fault(Severity.STARTING, "OldRevision", "it came back from its update on another revision")
    return worker.fault


def _is_in_step(case: Case, worker: Worker, limits: Limits, now: float) -> bool:
    if case.ended is None:
        return True
    if worker.fault and worker.fault.severity in (Severity.SILENT, Severity.STARTING):
        return now - case.ended < limits.boot_seconds
    if case.failed:
        return now - case.ended < limits.dead_seconds
    return worker.node.boot == case.boot and now - case.ended < limits.boot_seconds


def _close(worker: Worker, case: Case, ledger: Ledger, now: float) -> None:
    node, worker.case = worker.node, None
    del ledger.cases[node.name]
    if case.part and case.climbed:
        ledger.repaired[f"{node.name} {case.part}"] = now
    if case.revision and case.revision == node.revision:
        ledger.proven[node.pool] = case.revision
