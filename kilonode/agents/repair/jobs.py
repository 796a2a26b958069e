"""The jobs as Prometheus's metrics: whose the GPUs are, and who waits for them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client.core import Metric

from kilonode.core import names

from .decision.fleet import Pod, Wait
from .decision.worker import Worker
from .metrics import family, gpus_of, state_of


def usage(workers: list[Worker], shares: Mapping[str, Mapping[str, int]]) -> Iterator[Metric]:
    held: Counter[tuple[str, str]] = Counter()
    per_node: dict[str, int] = {}
    for worker in workers:
        flavor = worker.node.labels.get(names.FABRIC_LABEL, worker.node.pool)
        per_node[flavor] = max(per_node.get(flavor, 0), gpus_of(worker))
        for pod in worker.pods:
            held[pod.namespace, flavor] += pod.gpus
    allocated = Counter({(team,): 0 for team in shares})
    borrowed = allocated.copy()
    for (namespace, flavor), gpus in (+held).items():
        allocated[namespace,] += gpus
        if namespace in shares:
            borrowed[namespace,] += max(gpus - shares[namespace].get(flavor, 0) * per_node[flavor], 0)
    yield family("gpus_allocated", "namespace", allocated)
    yield family("gpus_borrowed", "namespace", borrowed)


def waits(workers: list[Worker], pods: Sequence[Pod], now: float) -> Iterator[Metric]:
    def longest(some: Iterable[Pod]) -> dict[tuple[str], int]:
        return {(pod.namespace,): round(now - pod.created) for pod in sorted(some, key=lambda pod: -pod.created)}

    waiting = [(pod, pod.wait) for pod in pods if pod.wait and not pod.terminating]
    gangs: dict[tuple[str, str], list[Pod]] = defaultdict(list)
    for pod, wait in waiting:
        if wait.gang:
            gangs[pod.namespace, wait.gang].append(pod)
    room = _Room(workers)
    yield family("gang_pending_seconds", "namespace", longest(pod for gang in gangs.values() for pod in gang))
    stuck = (pod for gang in gangs.values() if room.holds(gang) for pod in gang)
    yield family("gang_stuck_seconds", "namespace", longest(stuck))
    yield family("admitted_pending_seconds", "namespace", longest(pod for pod, wait in waiting if wait.is_admitted))


class _Room:
    """What is free, as far as GPUs, selectors and taints tell. A pod with no GPU is taken to need an idle node."""

    def __init__(self, workers: list[Worker]) -> None:
        self._open = [each for each in workers if state_of(each) in ("idle", "busy")]
        self._slots: dict[tuple[Wait, int], int] = {}

    def holds(self, gang: list[Pod]) -> bool:
        shapes = Counter((pod.wait._replace(gang=""), pod.gpus) for pod in gang if pod.wait)
        for shape in shapes.keys() - self._slots.keys():
            self._slots[shape] = sum(_slots(worker, *shape) for worker in self._open)
        return all(count <= self._slots[shape] for shape, count in shapes.items())


def _free_gpus(worker: Worker) -> int:
    return max(worker.node.gpus.allocatable - sum(pod.gpus for pod in worker.pods), 0)


def _slots(worker: Worker, wait: Wait, gpus: int) -> int:
    node = worker.node
    closed = {taint["key"] for taint in node.taints if taint["effect"] != "PreferNoSchedule"} - wait.tolerated
    if (closed and "" not in wait.tolerated) or not wait.selector <= node.labels.items():
        return 0
    return _free_gpus(worker) // gpus if gpus else not worker.pods
