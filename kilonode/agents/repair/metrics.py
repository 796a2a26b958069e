"""The fleet as Prometheus's metrics. Only a node that is in repair has a series of its own."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from kilonode.core import names

from .decision import Decision
from .decision.faults import Severity
from .decision.fleet import Pod, ScaleSet
from .decision.worker import Worker

_STATES = ("starting", "idle", "busy", "cordoned", "failing", "leaving")


def family(name: str, labels: str, values: Mapping[Any, float]) -> Metric:
    """Each key is a tuple of the labels' values. docs/operators/monitoring.md says what each series counts."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(f"kilonode_{name}", "", labels=labels.split())
    for key, value in values.items():
        metric.add_metric(key, value)
    return metric


def held(workers: list[Worker]) -> Counter[tuple[str, str]]:
    """The faults that the breaker holds, by pool and reason. Azure gives its notices by the hundred."""
    faults = ((each.node.pool, each.fault) for each in workers if each.is_common)
    return Counter((pool, fault.reason) for pool, fault in faults if fault and fault.severity != Severity.NOTICE)


def repairs(decision: Decision, scale_sets: Mapping[str, ScaleSet]) -> Iterator[Metric]:
    workers, common, in_repair = decision.workers, held(decision.workers), list(_in_repair(decision))
    yield family("repair_standing_down", "", {(): bool(common)})
    yield family("repair_nodes_held", "pool reason", common)
    yield family("repair_nodes_waiting", "", {(): sum(each.is_rationed for each in workers)})
    yield family("repair_node", "node pool reason workload stuck", dict.fromkeys(in_repair, 1))
    lost = Counter({(each.node.pool,): 0 for each in workers if gpus_of(each)})
    named = {name for name, *_ in in_repair}
    for worker in (each for each in workers if each.node.name in named and gpus_of(each)):
        lost[worker.node.pool,] += max(gpus_of(worker) - sum(pod.gpus for pod in worker.pods), 0)
    yield family("gpus_in_repair", "pool", lost)

    yield family("nodes_outdated", "pool", Counter((each.node.pool,) for each in workers if each.is_outdated))
    yield family("update_stopped", "pool", {(pool,): 1 for pool in decision.stopped})
    sizes = Counter(each.node.scale_set for each in workers)
    missing = {(name,): max(each.min - sizes[name], 0) for name, each in scale_sets.items()}
    yield family("nodes_missing", "scale_set", missing)
    broken = (each.node for each in workers if each.node.status(names.CHECK_BROKEN) == "True")
    checks = Counter((node.pool, node.conditions[names.CHECK_BROKEN].reason) for node in broken)
    yield family("health_checks_broken", "pool check", checks)


def gpus_of(worker: Worker) -> int:
    return worker.node.gpus.capacity or (worker.scale_set.gpus if worker.scale_set else 0)


def _in_repair(decision: Decision) -> Iterator[tuple[str, ...]]:
    for worker in decision.workers:
        node, case, fault = worker.node, worker.case, worker.fault
        if not worker.is_ours or worker.is_common:
            continue
        if case and case.reason != "Update":
            yield node.name, node.pool, case.reason, case.jobs, str(worker.is_stuck).lower()
        elif fault and fault.severity != Severity.NOTICE and worker.counts and node.unschedulable:
            yield node.name, node.pool, fault.reason, decision.ledger.seen[node.name].jobs, "false"


def fleet(workers: list[Worker], pods: Sequence[Pod]) -> Iterator[Metric]:
    pending = [pod for pod in pods if not pod.node and not pod.terminating]
    states = Counter({(pool, state): 0 for pool in {each.node.pool for each in workers} for state in _STATES})
    gpus: Counter[tuple[str, str]] = Counter()
    for worker in workers:
        node, state = worker.node, state_of(worker)
        states[node.pool, state] += 1
        if node.gpus.capacity:
            used = sum(pod.gpus for pod in worker.pods)
            idle = max(node.gpus.allocatable - used, 0) if state in ("idle", "busy") else 0
            gpus[node.pool, "allocated"] += used
            gpus[node.pool, "idle"] += idle
            gpus[node.pool, "unavailable"] += max(node.gpus.capacity - used - idle, 0)
    yield family("nodes", "pool state", states)
    yield family("gpus", "pool state", gpus)
    yield family("pods_pending", "namespace", Counter((pod.namespace,) for pod in pending))


def state_of(worker: Worker) -> str:
    node, fault = worker.node, worker.fault
    if node.is_leaving:
        return "leaving"
    if fault and worker.counts and fault.severity not in (Severity.DEGRADED, Severity.NOTICE):
        return "failing"
    if node.unschedulable:
        return "cordoned"
    if (fault and fault.severity in (Severity.SILENT, Severity.STARTING)) or node.has_taint(names.PREFLIGHT_TAINT):
        return "starting"
    return "busy" if worker.pods else "idle"
