"""The most that a stack's pools could hold of a gang: every pool at its maximum, and nothing else running."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from kilonode.core.model.machines import Machine, machines
from kilonode.core.model.resources import Stack, each, get, peek
from kilonode.core.quantities import quantity

from .objects import mapping, selects
from .pods import Pod

GPU = "nvidia.com/gpu"
_EVERY_NODE = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
_RESOURCES = (GPU, "cpu", "memory")


class Shape(NamedTuple):
    requests: tuple[float, ...]
    """Of each of `_RESOURCES`."""
    sets: tuple[Machine, ...]
    """Those on which it may run."""


class Pools:
    def __init__(self, stack: Stack) -> None:
        found = stack.view(machines)
        # A machine that cannot be read may be a pool, and the cluster pack reports it.
        workers = [] if any(machine.unreadable for machine in found) else [m for m in found if m.is_worker]
        self._labels = {
            worker: worker.node_template("label") | _EVERY_NODE | {"node.kubernetes.io/instance-type": worker.size_name}
            for worker in workers
        }
        # A label that no pool declares may come from an agent, and excludes none.
        self._keys = {key for labels in self._labels.values() for key in labels}

    @property
    def are_known(self) -> bool:
        return bool(self._labels)

    @property
    def all(self) -> list[Machine]:
        return list(self._labels)

    def declares(self, label: str) -> bool:
        return label in self._keys

    def room(self, pod: Pod, scale_set: Machine) -> int:
        """For pods of that shape."""
        return _room(Shape(tuple(pod.requests.get(name, 0) for name in _RESOURCES), (scale_set,)))

    def shortfall(self, pods: Iterable[Pod], minimum: int, reserved: Any = None) -> str | None:
        """`reserved` is the number of GPUs that the gang wants free before it starts."""
        if not self._labels:
            return None
        shapes: Counter[Shape] = Counter()
        for pod in pods:
            shapes[Shape(tuple(pod.requests.get(name, 0) for name in _RESOURCES), self.sets(pod))] += pod.most
        held = sum(min(count, _room(shape)) for shape, count in shapes.items())
        if held < minimum:
            return f"the pools hold only {held} of its pods"
        # Pods of several shapes compete for the same GPUs. At best, the smallest are the ones that start.
        gpus, left = 0.0, minimum
        for shape, count in sorted(shapes.items(), key=lambda item: item[0].requests):
            gpus, left = gpus + shape.requests[0] * min(count, left), max(left - count, 0)
        sets = {each_set for shape in shapes if shape.requests[0] for each_set in shape.sets}
        for wanted, among in ((gpus, sets), (quantity(reserved), set(self._labels))):
            if wanted and wanted > (there := sum(one.max * one.size.gpus for one in among)):
                return f"it needs {wanted:.0f} GPUs, of which the pools hold only {there}"
        return None

    def sets(self, pod: Pod) -> tuple[Machine, ...]:
        wanted = {key: value for key, value in mapping(pod.spec, "nodeSelector").items() if key in self._keys}
        selectors = [
            {"matchLabels": wanted, "matchExpressions": list(filter(self._decides, each(term, "matchExpressions")))}
            for term in pod.node_terms or [{}]
        ]
        return tuple(one for one, labels in self._labels.items() if any(selects(term, labels) for term in selectors))

    def _decides(self, expression: Any) -> bool:
        return str(get(expression, "key")) in self._keys and get(expression, "operator") not in ("Gt", "Lt")


def _room(shape: Shape) -> int:
    def on_a_node(machine: Machine) -> int:
        has = (machine.size.gpus, machine.size.vcpus, machine.size.memory_gib * 2**30)
        pods = quantity(peek(machine.node_template("resources"), "pods")) or 110  # The kubelet's default.
        return int(min([pods, *(there / asked for there, asked in zip(has, shape.requests, strict=True) if asked)]))

    return sum(machine.max * on_a_node(machine) for machine in shape.sets)
