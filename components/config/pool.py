"""The settings of a worker pool, and what follows from them for its nodes and scale sets."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationInfo, field_validator, model_validator

from kilonode.core.azure import limits
from kilonode.core.azure.sizes import Size
from kilonode.core.names import FABRIC_LABEL, POOL_LABEL, REVISION_LABEL

from .shapes import VmSize, size_of
from .values import Count, GpuDriver, LabelKey, LabelValue, Section, Sysctl, Zone, resource_id

GPU_MOUNTS_LABEL = "kilonode/gpu-mounts"
"""Of a node that takes a container's GPUs from its mounts, and not from its environment."""
RDMA, RDMA_PODS = "rdma/ib", 64
"""The resource that gives a pod every port of its node, and how many pods may share them."""

# The other tags of a set need the rest of Azure's 50.
_MAX_LABELS_AND_TAINTS = limits.TAGS_PER_RESOURCE - 20
# The autoscaler lists each set's VMs every two minutes, and this leaves most of Azure's rate to others.
_MAX_SETS = 250


class Taint(Section):
    """Written as in a Node, or as `key=value:Effect`."""

    key: LabelKey
    value: LabelValue = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, taint: Any) -> Any:
        if not isinstance(taint, str):
            return taint
        pair, colon, effect = taint.rpartition(":")
        if not colon:
            raise ValueError(f"found {taint!r}, wanted key=value:Effect")
        key, _, value = pair.partition("=")
        return {"key": key, "value": value, "effect": effect}


SYSTEM_TAINT = Taint.model_validate("CriticalAddonsOnly=true:NoSchedule")
GPU_TAINT = Taint.model_validate("nvidia.com/gpu=present:NoSchedule")
SPOT_TAINT = Taint.model_validate("kubernetes.azure.com/scalesetpriority=spot:NoSchedule")
"""As on AKS, where it is a label too."""


def _kubelet_may_set(key: str) -> str:
    if key.lower() == POOL_LABEL:
        raise ValueError("is the pool's name, on which the add-ons and the autoscaler rely")
    if key.lower() == REVISION_LABEL:
        raise ValueError("is the node's revision, by which repair finds the nodes to update")
    reserved = re.match(r"([^/]+\.)?(kubernetes|k8s)\.io/", key)
    if reserved and not re.match(r"([^/]+\.)?(node|kubelet)\.kubernetes\.io/", key):
        raise ValueError(f"{key} has Kubernetes' prefix, under which a kubelet refuses most labels; use your own")
    return key


def _with_local_disk(name: str) -> str:
    if not size_of(name).local_disk_gib:
        raise ValueError(f"{name} has no local disk for the container store; choose a size with a d, as in D16ds_v5")
    return name


def _count_or_share(value: object) -> str:
    if not (found := re.fullmatch(r"(0|[1-9]\d{0,5})(?:\.0)? ?(%?)", str(value).strip())):
        raise ValueError(f"found {value}, wanted a whole number of nodes, or a share such as 5%")
    if found[2] and int(found[1]) > 100:
        raise ValueError(f"found {value}, wanted at most 100%")
    return found[1] + found[2]


class ScaleSet(Section):
    zone: Zone | None = Field(default=None, description="Its one zone. Null takes it from the pool's `zones`.")
    max: Count = Field(ge=0, description="Its most nodes. With 0 it sheds them all, each as it goes idle.")


class Placed(NamedTuple):
    """A scale set, written out or not, with its share of the pool's `min`."""

    min: int
    max: int
    zones: list[str]


class Pool(Section):
    vm_size: Annotated[VmSize, AfterValidator(_with_local_disk)] = Field(description="A size with a local disk.")
    min: Count = Field(default=0, ge=0, description="The minimum number of nodes, which the autoscaler keeps.")
    max: Count = Field(ge=0, description="The maximum number of nodes.")
    zones: list[Zone] | None = Field(
        default=None, description="The zones that sell this size. Null takes the cluster's. A set cannot lose one."
    )
    pods_per_node: Count = Field(
        default=7,
        ge=1,
        le=250,
        description="Pod addresses on each node, by default at least one for each GPU. The host network needs none.",
    )
    infiniband: bool = Field(default=False, description="Makes each scale set one fabric. Fixed for a pool's life.")
    nodes_per_fabric: Count = Field(
        default=limits.VMS_PER_PLACEMENT_GROUP,
        ge=1,
        le=limits.VMS_PER_FABRIC,
        description="The most nodes of a fabric. More than 100 takes a support request to Azure.",
    )
    sets: list[Annotated[ScaleSet | None, BeforeValidator(lambda entry: None if entry == "" else entry)]] | None = (
        Field(
            default=None,
            description="Each scale set in order, or null in the place of a removed one. They add up to `max`. "
            "Without it they follow from `max`, `nodesPerFabric` and `zones`.",
        )
    )
    spares: Count = Field(
        default=0,
        ge=0,
        description="Nodes of each fabric, or of a pool without fabrics, that teams' queues leave free for restarts.",
    )
    spot: bool = Field(default=False, description="Spot VMs, which Azure may evict. Fixed for a pool's life.")
    capacity_reservation_group: Annotated[str, resource_id("Microsoft.Compute/capacityReservationGroups")] | None = (
        Field(default=None, description="The id of a group that holds capacity for it. Fixed for a pool's life.")
    )
    os_disk: Literal["StandardSSD_LRS", "Premium_LRS"] = Field(
        default="StandardSSD_LRS",
        description="Premium_LRS copies large preloaded images sooner. Fixed for a pool's life.",
    )
    gpu_driver: GpuDriver | None = Field(default=None, description="In place of `image.gpuDriver`, for this pool.")
    max_unavailable: Annotated[int | str, BeforeValidator(_count_or_share)] = Field(
        default="5%", description="How many of its nodes are updated at once, as a number or a share. 0 updates none."
    )
    labels: dict[Annotated[LabelKey, AfterValidator(_kubelet_may_set)], LabelValue] = Field(
        default={}, description="Node labels."
    )
    taints: list[Taint] = Field(
        default=[], description="As `key=value:Effect` or as in a Node. One with a key of ours takes its place."
    )
    kubelet: dict[str, JsonValue] = Field(default={}, description="Merged over our KubeletConfiguration.")
    containerd: dict[str, JsonValue] = Field(default={}, description="Merged over our containerd config.")
    sysctl: Sysctl = Field(default={}, description="Merged over our kernel settings.")

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max})")
        if self.gpu_driver and not self.size.gpus:
            raise ValueError(f"has a gpuDriver, but vmSize {self.vm_size} has no GPU")
        if self.os_disk == "Premium_LRS" and not self.size.premium_storage:
            raise ValueError(f"vmSize {self.vm_size} takes no premium osDisk; choose a size with an s, as in D16ds_v5")
        if self.sets is None and self.infiniband and self.max > self.nodes_per_fabric * _MAX_SETS:
            raise ValueError(f"would have more than {_MAX_SETS} scale sets; raise nodesPerFabric or lower max")
        if self.infiniband and FABRIC_LABEL in map(str.lower, self.labels):
            raise ValueError(f"has the label {FABRIC_LABEL}, which names each node's scale set; remove it")
        if (count := len(self.labels) + len(self.taints)) > _MAX_LABELS_AND_TAINTS:
            raise ValueError(f"has {count} labels and taints; a scale set's tags hold {_MAX_LABELS_AND_TAINTS}")
        # The autoscaler learns of each from a tag, whose name has the key alone and any letter case.
        for what, keys in {"labels": [*self.labels], "taints": [taint.key for taint in set(self.taints)]}.items():
            for key, count in Counter(key.lower() for key in keys).most_common(1):
                if count > 1:
                    raise ValueError(f"has {count} {what} with the key {key}; a scale set's tags hold one for a key")
        return self

    @field_validator("sets")
    @classmethod
    def _sets_fit(cls, sets: list[ScaleSet | None] | None, info: ValidationInfo) -> list[ScaleSet | None] | None:
        if sets is None:
            return None
        if len(sets) > _MAX_SETS:
            raise ValueError(f"has {len(sets):,} entries; a pool may have {_MAX_SETS}")
        sizes = [each.max for each in sets if each]
        most = limits.VMS_PER_FABRIC if info.data.get("infiniband") else limits.VMS_PER_SCALE_SET
        if (largest := max(sizes, default=0)) > most:
            raise ValueError(f"has a set with a max of {largest:,}; Azure allows {most:,}")
        if sum(sizes) != info.data.get("max", sum(sizes)):
            raise ValueError(f"add up to {sum(sizes):,} nodes, and the pool's max is {info.data['max']:,}")
        return sets

    @property
    def size(self) -> Size:
        return size_of(self.vm_size)

    def scale_sets(self, zones: Sequence[str] = ()) -> dict[int, Placed]:
        """By place. `zones` are the cluster's. Sets fill in order, so raising `max` leaves the full ones alone."""
        own: list[str] = list(zones) if self.zones is None else sorted(set(self.zones))
        step, sets = self.nodes_per_fabric if self.infiniband else limits.VMS_PER_SCALE_SET, self.sets
        if sets is None:
            sets = [ScaleSet(max=min(self.max - first, step)) for first in range(0, self.max, step)]
        placed, unplaced = {}, self.min
        for index, each in enumerate(sets):
            if each:
                # A set has a placement group in each of its zones, so the fabrics take the zones in turn.
                derived = [own[index % len(own)]] if self.infiniband and own else own
                placed[index] = Placed(min(unplaced, each.max), each.max, [each.zone] if each.zone else derived)
                unplaced -= placed[index].min
        return placed
