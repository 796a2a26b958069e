"""The members of etcd: each keeps its data, its place and the names by which the others find it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from kilonode.core.azure import sizes
from kilonode.core.model.values import at, items
from kilonode.core.refusals import REBUILD, Refusal, fixed
from kilonode.core.refusals.keys import DISTRUSTS

_LOSES_DATA = "the member would not find its data, or the others would not find the member"
_FORCE = "force-new-cluster"
_MAY_GROW = ("listen-client-urls", "advertise-client-urls", "listen-peer-urls", "initial-advertise-peer-urls")
_TRUST = ("trusted-ca-file", "peer-trusted-ca-file")
_FIXED = ("name", "data-dir", "wal-dir", "config-file", "initial-cluster", "initial-cluster-state")
_FLAGS = (*_FIXED, "initial-cluster-token", *_MAY_GROW, *_TRUST, _FORCE)
# The scripts that join, snapshot and restore a member have their own copy.
_VARIABLES = ("MEMBER", "DATA_DIR", "PEER_URL", "CONTAINER")
_QUORUM = 3


def settings(flag: Callable[[str], str | None], variables: Mapping[str, str]) -> dict[str, str]:
    """What matters among a member's flags and its scripts' variables. One that is not given is empty."""
    return {name: flag(name) or "" for name in _FLAGS} | {name: variables.get(name, "") for name in _VARIABLES}


@dataclass(frozen=True)
class Member:
    zone: str
    size_name: str
    size: sizes.Size | None
    has_network_disk: bool
    settings: dict[str, str]
    """One that is not known has no entry."""
    boots_generation_2: bool = False
    address: str | None = None

    @classmethod
    def of(cls, vm: Any, settings: dict[str, str], address: str | None = None) -> Self:
        name = str(at(vm, "hardwareProfile.vmSize"))
        return cls(
            ", ".join(items(vm, "zones")) or "none",
            name,
            sizes.find(name, at(vm, f"tags.{sizes.TAG}")),
            bool(items(vm, "storageProfile.dataDisks")),
            settings,
            "-gen2" in str(at(vm, "storageProfile.imageReference.id")),
            address,
        )

    def is_wiped_by(self, new: Self) -> bool:
        """A resize empties a VM's local disk, and a member that moves to another disk starts on an empty one."""
        is_resized = self.size_name.lower() != new.size_name.lower()
        return self.has_network_disk != new.has_network_disk or (is_resized and not self.has_network_disk)


@dataclass(frozen=True)
class Etcd:
    which: str
    members: Mapping[str, Member | None]
    """By their resources' names. None is a member of which nothing more is known."""
    takes_turns: bool = True
    """Whether a change reaches each member only once the one before is healthy."""

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        setting = f"cluster.etcd.{self.which}"
        for name, was in self.members.items():
            if not new or name not in new.members:
                reason = f"would delete {name}, which is an etcd member, with its data. {REBUILD}"
                yield Refusal("destroys-state", f"{setting}.count" if new and new.members else setting, reason, name)
            elif was and (now := new.members[name]):
                yield from fixed("cluster.zones", f"the zone of {name}", was.zone, now.zone, name)
                if why := _why_not_resized(was, now):
                    yield Refusal("azure-refuses", f"{setting}.vmSize", why, name)
                if was.is_wiped_by(now) and (cause := self._no_copy(new)):
                    yield Refusal("destroys-state", setting, f"wipes each member's disk, and {cause}", name)
                for key, reason in _reasons(was, now):
                    yield Refusal("destroys-state", setting + key, f"{reason}. {REBUILD}", name)

    def _no_copy(self, new: Self) -> str | None:
        if (count := len(self.members)) < _QUORUM:
            return f"a cluster of {count} has no quorum left to copy it from. Grow it to {_QUORUM} members first"
        if not new.takes_turns:
            return "the members do not wait for each other. Make each depend on the gate of the one before"
        return None


def _reasons(old: Member, new: Member) -> Iterator[tuple[str, str]]:
    """The end of each setting's key path, and what its change does."""
    if old.address and new.address and old.address != new.address:
        yield "", f"changes its address from {old.address} to {new.address}: the others would not find the member"
    for name, was in old.settings.items():
        now = new.settings.get(name, was)
        change = f"from {was or 'none'} to {now or 'none'}: {DISTRUSTS if name in _TRUST else _LOSES_DATA}"
        if was == now or (name in _MAY_GROW and was and set(was.split(",")) <= set(now.split(","))):
            continue
        if name == _FORCE:
            if [side.lower() in ("true", "t", "1") for side in (was, now)] == [False, True]:
                effect = "each member would drop the others, and the copies would diverge"
                yield f".flags.{name}", f"turns on etcd's --{name}: {effect}"
        elif name in _FLAGS:
            yield f".flags.{name}", f"changes etcd's --{name} {change}"
        elif was:
            yield "", f"changes its scripts' {name} {change}"


def _why_not_resized(old: Member, new: Member) -> str | None:
    """A member keeps its disk controller and its image."""
    if not new.size:
        return None
    if old.size and old.size.disk_controller != new.size.disk_controller:
        return (
            f"found {new.size.name}, which is {new.size.disk_controller}, wanted a size that is "
            f"{old.size.disk_controller}, as {old.size.name} is: Azure does not resize a VM between the two"
        )
    if new.size.generation == 1 and old.boots_generation_2:
        return f"found {new.size.name}, wanted a size that boots the members' image, which is of Hyper-V generation 2"
    return None
