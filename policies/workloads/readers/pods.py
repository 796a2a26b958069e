"""The one way to find the pods of an object of any kind, and how many of each run at once."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from kilonode.core.model.resources import Resource, Stack, Unknown, Unreadable, each, get, peek, whole
from kilonode.core.quantities import QUANTITY, quantity

from .objects import api_group, mapping
from .templates import EXPRESSION, Unrendered

# These start no pod, though they may hold a schema, a pattern or an unknown that looks like one.
_NO_PODS = {
    "CustomResourceDefinition",
    "ConfigMap",
    "Secret",
    "Service",
    "ClusterPolicy",
    "Policy",
    "ControllerRevision",
    # Their `containers` only patch a pod whose other settings the operator chooses.
    "Alertmanager",
    "Prometheus",
    "PrometheusAgent",
}
_ON_THE_WAY_TO_PODS = ("spec", "template", "jobTemplate", "tasks", "replicatedJobs")
_COUNTS = ("replicas", "parallelism", "numNodes", "numOfHosts")
# In other kinds, a `template` with {{ }} in it is most often text for an operator to fill in.
_WORKLOADS = ("Pod", "Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "Job", "JobSet")
_DECISIVE = {key.lower(): key for key in ("hostNetwork", "serviceAccount", "serviceAccountName")}


@dataclass(frozen=True, eq=False)
class Pod:
    owner: Resource
    holders: tuple[dict[str, Any], ...]
    """The maps that lead from the object to the pod's spec, which is the last."""
    path: tuple[str, ...]
    place: int = 0
    """Among its owner's pod templates."""

    @property
    def spec(self) -> dict[str, Any]:
        return self.holders[-1]

    @property
    def identity(self) -> Hashable:
        """The same for the copies of one object in several files."""
        if peek(self.owner.inputs, "metadata", "name") is None:
            return self
        return self.owner.label, self.place

    @property
    def on_host_network(self) -> bool:
        # As text it is no boolean to the API server, but what its author meant is plain.
        return str(get(self.spec, "hostNetwork")).lower() in ("true", "y", "yes", "on")

    @property
    def is_on_every_node(self) -> bool:
        return str(self.owner.get("kind")).endswith("DaemonSet")

    @property
    def labels(self) -> dict[str, Any]:
        return mapping(self.holders[-2], "metadata", "labels")

    @property
    def annotations(self) -> dict[str, Any]:
        return mapping(self.holders[-2], "metadata", "annotations")

    @property
    def containers(self) -> list[Any]:
        return each(self.spec, "containers") + each(self.spec, "initContainers")

    @property
    def programs(self) -> set[str]:
        """Each image's name without its registry, folder, tag and digest. An unknown one is the program's own build."""
        found = (peek(self.spec, key) for key in ("containers", "initContainers"))
        images = (str(peek(one, "image") or "") for many in found if isinstance(many, list) for one in many)
        return {image.partition("@")[0].rpartition("/")[2].partition(":")[0] for image in images}

    @property
    def node_terms(self) -> list[Any]:
        """Of its required node affinity. A node must meet one of them."""
        required = get(self.spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
        return each(required, "nodeSelectorTerms")

    @property
    def uses_gpus(self) -> bool:
        return self.asks_for(lambda key: _is_gpu(key) or EXPRESSION.search(key))

    def asks_for(self, is_wanted: Callable[[str], object]) -> bool:
        """Whether a container has a limit or a request above 0, of a resource with such a name."""
        return any(
            is_wanted(key) and self._amount(key, amount) > 0
            for container in self.containers
            for section in ("limits", "requests")
            for key, amount in mapping(container, "resources", section).items()
            if isinstance(key, str)
        )

    def _amount(self, name: str, given: Any) -> float:
        if given is not None and not QUANTITY.fullmatch(str(given).strip()):
            raise Unreadable(self.owner, f"found {name} set to {str(given)!r}, wanted a number. Correct it.")
        return quantity(given)

    @cached_property
    def requests(self) -> dict[str, float]:
        """As the scheduler counts them. A limit stands for a missing request."""

        def of(container: Any) -> Counter[str]:
            given = mapping(container, "resources", "limits") | mapping(container, "resources", "requests")
            return Counter({str(name): self._amount(str(name), get(given, name)) for name in given})

        total = sum(map(of, each(self.spec, "containers")), Counter[str]())
        for container in each(self.spec, "initContainers"):
            total = total + of(container) if get(container, "restartPolicy") == "Always" else total | of(container)
        return dict(total)

    @property
    def count(self) -> int:
        """Counts multiply on the way down: a JobSet has `replicas` Jobs, each of `parallelism` pods."""
        total = 1
        for holder in self.holders[:-1]:
            if "leaderWorkerTemplate" in holder:  # Each replica is a group that starts and serves alone.
                continue
            if "workerTemplate" in holder and "leaderWorkerTemplate" in self.path:  # Its size counts its leader.
                workers = self._number(holder, "size") - ("leaderTemplate" in holder)
                total *= 1 if "leaderTemplate" in self.path else workers
            for key in _COUNTS:
                count = self._number(holder, key)
                if key == "parallelism":
                    count = min(count, self._number(holder, "completions", count))
                if key == "replicas" and "groupName" in holder:  # Ray keeps a group within its bounds.
                    count = max(count, self._number(holder, "minReplicas", 0))
                    count = min(count, self._number(holder, "maxReplicas", count))
                total *= count
        return total

    @property
    def jobs(self) -> int:
        """How many of a JobSet's Jobs its pods are in."""
        return self._number(self.holders[2], "replicas") if self.path[1:2] == ("replicatedJobs",) else 1

    @property
    def most(self) -> int:
        """How many will exist while none of them runs, in all of its owner's groups."""
        if "Launcher" in self.path and self.owner.get("spec", "launcherCreationPolicy") == "WaitForWorkersReady":
            return 0
        grouped = (holder for holder in self.holders if "leaderWorkerTemplate" in holder)
        return self.count * self._number(next(grouped, {}), "replicas")

    def _number(self, holder: dict[str, Any], key: str, default: int = 1) -> int:
        return whole(get(holder, key, default=default), self.owner, key)


def _is_gpu(resource: str) -> bool:
    return "gpu" in resource.rpartition("/")[2].split(".") or resource.startswith(("nvidia.com/mig-", "gpu."))


@dataclass(eq=False)
class Workload:
    resource: Resource

    @property
    def kind(self) -> str:
        return str(self.resource.get("kind"))

    @cached_property
    def pods(self) -> list[Pod]:
        if self.kind == "TrainJob":  # It gives its pods' number and resources, and its runtime has their template.
            trainer = mapping(self.resource.inputs, "spec", "trainer")
            spec = {"containers": [{"resources": get(trainer, "resourcesPerNode")}]}
            return [Pod(self.resource, (trainer, spec), ("spec", "trainer"))]
        return [replace(pod, place=place) for place, pod in enumerate(self._search(self.resource.inputs, (), ()))]

    @property
    def readable_pods(self) -> list[Pod]:
        """For an index of all pods. A workload whose own cannot be read has its finding for that."""
        try:
            return self.pods
        except Unreadable:
            return []

    def annotated(self, key: str) -> list[Any]:
        """An annotation's values, on the object and on each template on the way to its pods."""
        holders = [self.resource.inputs, *(holder for pod in self.pods for holder in pod.holders[1:-1])]
        return [get(holder, "metadata", "annotations", key) for holder in holders]

    def _is_workflow(self, data: dict[str, Any]) -> bool:
        """An Argo workflow has its pods' settings beside its steps, and no pod template."""
        return "templates" in data and api_group(self.resource) == "argoproj.io"

    def _search(self, data: Any, holders: tuple[dict[str, Any], ...], path: tuple[str, ...]) -> Iterator[Pod]:
        if isinstance(data, Unrendered) and not self.kind.endswith(_WORKLOADS):
            return
        if isinstance(data, Unknown):
            if path[-1] in _ON_THE_WAY_TO_PODS or any(key.endswith("ReplicaSpecs") for key in path[-2:]):
                data.refuse()
        elif isinstance(data, list):
            for item in data:
                yield from self._search(item, holders, path)
        elif isinstance(data, dict):
            if holders and (isinstance(data.get("containers"), list | Unknown) or self._is_workflow(data)):
                for key in data:
                    if (right := _DECISIVE.get(str(key).lower(), key)) != key:
                        raise Unreadable(self.resource, f"found the key {key}, wanted {right}. Correct its case.")
                yield Pod(self.resource, (*holders, data), path)
                return
            for key, child in data.items():
                if key not in ("metadata", "status"):
                    yield from self._search(child, (*holders, data), (*path, str(key)))


def workloads(stack: Stack) -> list[Workload]:
    return [Workload(r) for r in stack.resources if r.is_kubernetes and str(r.get("kind")) not in _NO_PODS]


def daemon_sets(stack: Stack) -> list[Workload]:
    return [workload for workload in stack.view(workloads) if workload.kind.endswith("DaemonSet")]
