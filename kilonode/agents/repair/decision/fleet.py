"""What the decision is told: the nodes, the pods, the scale sets, and how Azure's operations have ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from kilonode.core import names

from ...client import Json


class Condition(NamedTuple):
    """With no time, since a worker's clock may be wrong."""

    status: str
    reason: str = ""
    message: str = ""


class Devices(NamedTuple):
    capacity: int = 0
    allocatable: int = 0


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    uid: str
    version: str
    vm: str
    """The resource id of its VM. Empty for a node that is in no scale set."""
    boot: str
    labels: dict[str, str]
    taints: list[Json]
    unschedulable: bool
    cordoned_for: str
    """The reason of a cordon of ours."""
    marked: bool
    managed: str | None
    """As in `label:KEY taint:KEY`. None until repair has first seen the node."""
    conditions: dict[str, Condition]
    gpus: Devices
    """Under any of NVIDIA's names, as a user's own plugin may offer parts of GPUs."""
    ports: Devices

    @property
    def pool(self) -> str:
        return self.labels.get(names.POOL_LABEL, "")

    @property
    def scale_set(self) -> str:
        return self.vm.split("/")[-3].lower() if self.vm else ""

    @property
    def zone(self) -> str:
        return self.labels.get("topology.kubernetes.io/zone", "")

    @property
    def revision(self) -> str:
        return self.labels.get(names.REVISION_LABEL, "")

    @property
    def is_ready(self) -> bool:
        return self.status("Ready") == "True"

    @property
    def is_leaving(self) -> bool:
        return self.has_taint("ToBeDeletedByClusterAutoscaler")

    def status(self, condition: str) -> str | None:
        return found.status if (found := self.conditions.get(condition)) else None

    def has_taint(self, key: str) -> bool:
        return any(taint["key"] == key for taint in self.taints)


class Wait(NamedTuple):
    """Of a pod that the scheduler has yet to place."""

    gang: str
    selector: frozenset[tuple[str, str]]
    tolerated: frozenset[str]
    """The keys of its tolerations."""
    is_admitted: bool
    """By Kueue."""


class Pod(NamedTuple):
    namespace: str
    name: str
    uid: str
    node: str
    owner: str
    """Its Job or the like, or else its own name."""
    is_service: bool
    """Whether it is a replica, which can start again elsewhere with no loss of work."""
    gpus: int
    in_gang: bool
    created: float
    terminating: bool
    of_a_job: bool = False
    wait: Wait | None = None


class ScaleSet(NamedTuple):
    size: str
    min: int
    revision: str
    """Empty until an update of the stack has tagged the set."""
    max_unavailable: str
    labels: dict[str, str]
    taints: list[Json]
    ever_managed: frozenset[str]
    """The keys that it has had in this leader's time. A VM may have booted with ones that have since been removed."""
    gpus: int = 0
    """Of each node. One that is restarting shows none."""


class Outcome(Enum):
    DONE = "done"
    FAILED = "failed"
    """Or was called off, or was another leader's. Azure may yet carry it out."""
    GONE = "the VM no longer exists"


class Fleet(NamedTuple):
    nodes: Sequence[Node]
    pods: Sequence[Pod]
    scale_sets: Mapping[str, ScaleSet]
    outcomes: Mapping[str, Outcome]
    """By node. An operation that has none is still under way."""
    watched_for: float
    """For how many seconds the API has answered and has taken writes."""


@dataclass(frozen=True)
class Limits:
    enabled: bool = True
    max_per_hour: int = 20
    dead_seconds: float = 600
    """How long a node stays silent before it counts as dead. A reboot must fit in it."""
    grace_seconds: float = 120
    """For evicted pods to stop, and for nodes to report after an outage."""
    boot_seconds: float = 1800
    """For a VM to boot, copy its preloaded images and pass its preflight."""

    @property
    def idle_seconds(self) -> float:
        """A pod that was given a node before its cordon is bound once its gang is whole, up to 10 minutes later."""
        return self.dead_seconds + self.grace_seconds
