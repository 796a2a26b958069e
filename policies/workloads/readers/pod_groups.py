"""The gangs that an input declares, and the pods that join each, from any number of workloads."""

from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

from kilonode.core.model.resources import Resource, Stack, Unreadable, get, peek, whole

from .markers import Gangs, Marker, Schedulers, markers, scheduler_of
from .objects import Index, mapping, namespace, of_kind, possible_namespace
from .pods import Pod, workloads

_BY_API_GROUP = {
    "scheduling.x-k8s.io": [Gangs.COSCHEDULING],
    "scheduling.k8s.io": [Gangs.NATIVE],
    "scheduling.volcano.sh": [Gangs.VOLCANO],
    "scheduling.incubator.k8s.io": [Gangs.VOLCANO],
    # A file with no group says nothing of whose it is.
    "": list(Gangs),
}


@dataclass(frozen=True, eq=False)
class Group:
    resource: Resource
    spec: Any
    """A PodGroup's, or an entry of a native Workload."""

    @property
    def api_version(self) -> str:
        return str(self.resource.get("apiVersion"))

    @property
    def minimum(self) -> int:
        paths = (("minMember",), ("schedulingPolicy", "gang", "minCount"), ("policy", "gang", "minCount"))
        return whole(next(filter(None, (get(self.spec, *path) for path in paths)), 0), self.resource, "the minimum")

    @property
    def reserved(self) -> dict[str, Any]:
        return mapping(self.spec, "minResources")


class Gang(NamedTuple):
    marker: Marker
    group: Group
    home: str | None

    @property
    def name(self) -> Hashable:
        return self.marker.gangs, self.marker.name, self.marker.replica, self.home


class PodGroups:
    def __init__(self, stack: Stack) -> None:
        self._schedulers = stack.view(Schedulers)
        self._groups: Index[Group] = Index()
        for resource in of_kind(stack, "PodGroup", "Workload"):
            with suppress(Unreadable):  # Pods that name it will find it missing.
                self._declare(resource)
        # The same object in two files is one object.
        self._members: dict[Hashable, dict[Hashable, Pod]] = defaultdict(dict)
        self._namesakes: dict[Hashable, dict[Hashable, Pod]] = defaultdict(dict)
        for pod in (pod for workload in stack.view(workloads) for pod in workload.readable_pods):
            with suppress(Unreadable):  # That is a finding on the pod's own workload, if it has GPUs.
                if isinstance(gang := self.joined(pod), Gang):
                    self._members[gang.name, gang.group][pod.identity] = pod
                    self._namesakes[gang.name][pod.identity] = pod

    def _declare(self, resource: Resource) -> None:
        if (name := peek(resource.inputs, "metadata", "name")) is None:
            return
        groups = {str(name): Group(resource, resource.inputs.get("spec"))}
        if resource.get("kind") == "Workload":
            entries = resource.each("spec", "podGroups")
            groups = {f"{name}/{get(entry, 'name')}": Group(resource, entry) for entry in entries}
        api_group = str(peek(resource.inputs, "apiVersion") or "").rpartition("/")[0]
        for known_as, group in groups.items():
            for gangs in (None, *_BY_API_GROUP.get(api_group, ())):
                for place in _places(resource):
                    self._groups.add((gangs, known_as, place), possible_namespace(resource), group)

    def _find(self, gangs: Gangs | None, name: str, owner: Resource) -> Group | None:
        """A repository may hold several of one name. The nearest is meant."""
        found = (self._groups.last((gangs, name, place), namespace(owner)) for place in _places(owner))
        return next(filter(None, found), None)

    def joined(self, pod: Pod) -> Gang | str | None:
        """The pod's gang, or why its markers give it none. A pod may have a marker for each of several clusters."""
        if not (marked := list(markers(pod))):
            return None
        deaf = {marker: self._schedulers.deafness(scheduler_of(pod), marker.gangs, marker.written) for marker in marked}
        if not (heard := [marker for marker in marked if not deaf[marker]]):
            return deaf[marked[0]]
        for marker in heard:
            if group := self._find(marker.gangs, marker.name, pod.owner):
                _ = group.api_version  # It was indexed even if this is unknown.
                return Gang(marker, group, namespace(group.resource) or namespace(pod.owner))
        marker = heard[0]
        if other := self._find(None, marker.name, pod.owner):
            return f"a gang named {marker.name}, whose PodGroup is of {other.api_version}, not for {marker.gangs}"
        return f"a gang named {marker.name}, whose PodGroup is not in the input"

    def members(self, gang: Gang) -> list[Pod]:
        return list(self._members[gang.name, gang.group].values())

    def namesakes(self, gang: Gang) -> list[Pod]:
        """With those that are nearer to another PodGroup of its name. Applied together, they are one gang."""
        return list(self._namesakes[gang.name].values())


def _places(resource: Resource) -> list[str | None]:
    """From the nearest: its file, its folder, and anywhere."""
    return [resource.file, str(PurePath(resource.file).parent), None] if resource.file else [None]
