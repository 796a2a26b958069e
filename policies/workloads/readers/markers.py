"""How pods ask for a gang, and which scheduler reads each way of asking."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from itertools import pairwise
from typing import Any, NamedTuple

from kilonode.core.model.machines import machines
from kilonode.core.model.resources import Stack, Unreadable, each, get
from kilonode.core.model.scheduler import enabled, profiles

from .embedded import configs
from .pods import Pod, workloads

DEFAULT = "default-scheduler"
LABEL = "scheduling.x-k8s.io/pod-group"
RETIRED_LABELS = ("pod-group.scheduling.sigs.k8s.io", "pod-group.scheduling.sigs.k8s.io/name")
_ANNOTATIONS = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")


class Gangs(StrEnum):
    COSCHEDULING = "Coscheduling"
    NATIVE = "Kubernetes' own gangs"
    VOLCANO = "Volcano"


class Marker(NamedTuple):
    gangs: Gangs
    name: str
    written: str
    replica: str = ""
    """Pods of one native Workload form a gang for each value of this."""


def markers(pod: Pod) -> Iterator[Marker]:
    if reference := get(pod.spec, "workloadRef"):
        name, replica = f"{get(reference, 'name')}/{get(reference, 'podGroup')}", get(reference, "podGroupReplicaKey")
        yield Marker(Gangs.NATIVE, name, "workloadRef", str(replica))
    if name := get(pod.spec, "schedulingGroup", "podGroupName"):
        yield Marker(Gangs.NATIVE, str(name), "schedulingGroup")
    if name := get(pod.labels, LABEL):
        yield Marker(Gangs.COSCHEDULING, str(name), f"the label {LABEL}")
    for key in _ANNOTATIONS:
        if name := get(pod.annotations, key):
            yield Marker(Gangs.VOLCANO, str(name), f"the annotation {key}")


def scheduler_of(pod: Pod, default: str = DEFAULT) -> str:
    return str(get(pod.spec, "schedulerName") or default)


class Schedulers:
    """The schedulers that the input shows. With a control plane in it, those are all that the cluster has."""

    def __init__(self, stack: Stack) -> None:
        self._gangs: dict[str, set[Gangs]] = defaultdict(set)
        self._is_cluster = False
        for machine in stack.view(machines):
            # One that cannot be read is a finding of scheduler-gang.
            with suppress(Unreadable):
                if machine.runs("kube-scheduler"):
                    gates = (machine.flag("kube-scheduler", "feature-gates") or "").lower().replace(" ", "")
                    self._add(profiles(machine), native="genericworkload=true" in gates.split(","))
                    self._is_cluster = True
        for config in configs(stack, "KubeSchedulerConfiguration"):
            with suppress(Unreadable):
                # A config file does not show feature gates.
                self._add(each(config.settings, "profiles") or [{}], native=not self._is_cluster)
        for workload in stack.view(workloads):
            for pod in workload.readable_pods if workload.kind == "Deployment" else ():
                with suppress(Unreadable):
                    for name in _volcano_names(pod):
                        self._gangs[name].add(Gangs.VOLCANO)
        self._anywhere = set().union(*self._gangs.values())

    def _add(self, configured: list[Any], *, native: bool) -> None:
        for profile in configured:
            has = {
                Gangs.NATIVE: native,
                Gangs.COSCHEDULING: enabled(profile, "Coscheduling", "permit", by_default=False),
            }
            self._gangs[str(get(profile, "schedulerName", default=DEFAULT))] |= {gangs for gangs in has if has[gangs]}

    def _of(self, scheduler: str) -> set[Gangs]:
        if scheduler in self._gangs or self._is_cluster:
            return self._gangs.get(scheduler, set())
        if "volcano" in scheduler or scheduler == "kube-batch":
            return {Gangs.VOLCANO}
        return set() if scheduler in ("yunikorn", "kai-scheduler") else {Gangs.COSCHEDULING, Gangs.NATIVE}

    def deafness(self, scheduler: str, gangs: Gangs, written: str) -> str | None:
        """Why the scheduler that pods name would not act on what they say."""
        if gangs in self._of(scheduler):
            return None
        if self._is_cluster and scheduler not in self._gangs:
            return f"{written} for the scheduler {scheduler}, which the cluster does not run"
        has = " and ".join(sorted(self._gangs.get(scheduler, ())))
        text = f"{written}, which is for {gangs}, and which {scheduler} does not read"
        return f"{text} (it has {has})" if has else text

    def has(self, scheduler: str) -> bool:
        return scheduler in self._gangs or not self._is_cluster

    def lacks(self, *gangs: Gangs) -> bool:
        """For an operator, which names the scheduler itself."""
        return self._is_cluster and self._anywhere.isdisjoint(gangs)


def _volcano_names(pod: Pod) -> list[str]:
    if pod.programs.isdisjoint(("vc-scheduler", "volcano-scheduler")):
        return []
    words = [part for container in pod.containers for word in each(container, "args") for part in str(word).split("=")]
    return [name for flag, name in pairwise(words) if flag == "--scheduler-name"] or ["volcano"]
