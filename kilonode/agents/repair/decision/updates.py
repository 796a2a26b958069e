"""Brings nodes to their scale set's revision: one node of a pool first, and then `maxUnavailable` at once."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum

from kilonode.core import names

from .actions import Action, Evict, Step
from .faults import Severity
from .fleet import Limits
from .ledger import Case, Ledger
from .worker import Worker

# In the whole cluster. Azure takes 500 reimages a minute in a region, and each is then polled.
_MOST_AT_ONCE = 250
_OF_AN_IMAGE = (Severity.FATAL, Severity.UNFIT, Severity.DEGRADED, Severity.STARTING)


class _Turn(IntEnum):
    LEFT_OVER = 1
    """From an update that did not finish, or whose revision has been withdrawn. It is out of work already."""
    IDLE = 2
    BUSY = 3
    STUCK = 4
    """The new revision may cure it. If it does not, that stops the roll, so it comes last."""


def roll(workers: list[Worker], ledger: Ledger, limits: Limits, now: float, stopped: set[str]) -> Iterator[Action]:
    """Adds to `stopped` each pool whose updated nodes fail."""
    pools: dict[str, list[Worker]] = defaultdict(list)
    for worker in workers:
        if worker.scale_set:
            pools[worker.node.pool].append(worker)
    waited, ledger.waiting = ledger.waiting, {}
    present = {worker.node.name for worker in workers}
    under_way = sum(case.step == Step.UPDATE and case.ended is None for case in ledger.cases.values())

    for pool, members in pools.items():
        wanted = {(each.scale_set.revision, each.scale_set.max_unavailable) for each in members if each.scale_set}
        # An update of the stack writes a pool's sets one at a time.
        if len(wanted) > 1:
            continue
        ((revision, most),) = wanted
        was_lost = _was_lost(pool, revision, members, present, ledger)
        turns = [(turn, each) for each in members if revision and (turn := _turn(each, revision, members))]
        if was_lost or any(_has_failed(each, revision) for each in members):
            # With nothing left to update, a fault of many nodes is the breaker's news.
            if turns or any(each.case and each.case.revision for each in members):
                stopped.add(pool)
            continue
        room = _allowed(most, len(members)) if turns else 0
        if pool == names.SYSTEM or ledger.proven.get(pool) != revision:
            room = min(room, 1)
        room -= sum(bool(each.is_in_step and each.case and each.case.revision) for each in members)

        # A node that has gone idle takes the place of a busy one, whose job may run for weeks.
        turns.sort(key=lambda pair: (pair[0], pair[1].node.name not in waited, pair[1].node.name))
        for _, worker in turns[: max(room, 0)]:
            node = worker.node
            since = ledger.waiting[node.name] = waited.get(node.name, now) if node.unschedulable else now
            if now - since < limits.idle_seconds or _is_busy(worker):
                continue
            why = f"Update. From the revision {node.revision or 'none'} to {revision}"
            yield from (Evict(node, pod, why) for pod in worker.pods if not pod.terminating)
            if not worker.pods and under_way < _MOST_AT_ONCE:
                under_way += 1
                case = Case(pool, Step.UPDATE, "Update", "", now, node.boot, revision=revision)
                yield worker.begin(Step.UPDATE, why, case, ledger)


def _allowed(most: str, nodes: int) -> int:
    if not (number := most.removesuffix("%")).isdecimal() or not int(number):
        return 0
    return max(nodes * int(number) // 100, 1) if most.endswith("%") else int(number)


def _is_busy(worker: Worker) -> bool:
    """The add-ons never end, so the system pool's replicas are drained."""
    return any(not (worker.node.pool == names.SYSTEM and pod.is_service) for pod in worker.pods)


def _turn(worker: Worker, revision: str, members: list[Worker]) -> _Turn | None:
    node, fault, case = worker.node, worker.fault, worker.case
    if not worker.is_ours or worker.is_in_step or (node.unschedulable and not node.cordoned_for):
        return None
    # To take another size a VM must leave its host, and Azure may have no other.
    size = node.labels.get("node.kubernetes.io/instance-type", "")
    if not worker.scale_set or size.lower() != worker.scale_set.size.lower():
        return None
    if case and case.revision:
        return None if case.updated and case.revision == revision else _Turn.LEFT_OVER
    if node.revision == revision:
        return None
    if worker.is_stuck:
        return _Turn.STUCK
    # The ladder has a node's own fault. One that many have may be their image's, unless it is of the network.
    if fault and not (worker.is_common and fault.part != "ports" and fault.severity in _OF_AN_IMAGE):
        return None
    if node.pool == names.SYSTEM and not fault:
        others = [each for each in members if each is not worker]
        if not others or not all(each.works for each in others):
            return None  # DNS would have nowhere to run.
    return _Turn.BUSY if _is_busy(worker) else _Turn.IDLE


def _has_failed(worker: Worker, revision: str) -> bool:
    if not worker.is_ours or worker.works:
        return False
    if (case := worker.case) and case.updated and case.revision == revision:
        return case.step != Step.UPDATE or not worker.is_in_step
    return worker.is_common and worker.node.revision == revision


def _was_lost(pool: str, revision: str, members: list[Worker], present: set[str], ledger: Ledger) -> bool:
    """Whether a node vanished in its update. A bad image must not take the next, until one is seen to work on it."""
    works = any(each.works and each.node.revision == revision for each in members)
    lost = False
    for name, case in list(ledger.cases.items()):
        if case.pool == pool and name not in present:
            if works or case.revision != revision:
                del ledger.cases[name]
            else:
                lost = True
    return lost
