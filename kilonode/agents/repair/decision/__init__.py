"""Repair's one decision. It reads no clock and makes no call, so a simulation can run it through any history."""

from collections import defaultdict
from typing import NamedTuple

from . import breaker, faults, ladder, nodes, updates
from .actions import Action, Forget
from .fleet import Fleet, Limits, Outcome, Pod
from .ledger import Ledger
from .worker import Worker, look


class Decision(NamedTuple):
    ledger: Ledger
    actions: list[Action]
    workers: list[Worker]
    """How it saw each node, for the metrics."""
    stopped: set[str]
    """The pools whose update has stopped."""


def decide(fleet: Fleet, before: Ledger, limits: Limits, now: float) -> Decision:
    ledger, present = before.copy(), {node.name for node in fleet.nodes}
    ledger.seen = {name: seen for name, seen in ledger.seen.items() if name in present}
    ledger.cases = {name: case for name, case in ledger.cases.items() if name in present or case.revision}

    pods: dict[str, list[Pod]] = defaultdict(list)
    for pod in fleet.pods:
        pods[pod.node].append(pod)
    workers = [
        Worker(node, pods[node.name], fleet.scale_sets.get(node.scale_set), faults.of(node)) for node in fleet.nodes
    ]
    actions: list[Action] = []
    for worker in workers:
        outcome = fleet.outcomes.get(worker.node.name)
        look(worker, outcome, ledger, limits, now)
        if outcome is Outcome.GONE:
            actions.append(Forget(worker.node))

    stopped: set[str] = set()
    if limits.enabled:
        breaker.trip(workers)
        actions += ladder.climb(workers, ledger, limits, now, fleet.watched_for)
        actions += updates.roll(workers, ledger, limits, now, stopped)
    else:
        ledger.waiting = {}
    actions += filter(None, (nodes.change(worker, ledger, limits) for worker in workers if worker.is_ours))
    return Decision(ledger, actions, workers, stopped)
