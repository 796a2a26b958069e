"""The cgroups that cap a sandbox's memory and processes, under either version of cgroups.

kilonode/            every sandbox together, so that rehearsals side by side leave the host its share
    SANDBOX/         one sandbox
        helpers/     where its programs start. runc puts each machine beside this cgroup, or under it in version 1
"""

import os
import re
import select
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kilonode.core.errors import ToolFailed

GROUP = "kilonode"
_ROOT = Path("/sys/fs/cgroup")
_MEMORY_SHARE = 0.75
# The kernel's out-of-memory killer takes the highest score first, and 1000 is the highest.
_JOIN = 'echo 1000 >/proc/self/oom_score_adj && echo 0 >"$1" && echo 0 >"$2" && shift 2 && exec "$@"'


class Limits(NamedTuple):
    memory: int
    """In bytes."""
    processes: int
    """Each thread counts."""

    def __str__(self) -> str:
        return f"{self.memory // 2**20:,} MiB of memory and {self.processes:,} processes"


def has_cgroup_v2() -> bool:
    return (_ROOT / "cgroup.controllers").exists()


def shared_limits() -> Limits:
    return Limits(int(_memory("MemTotal") * _MEMORY_SHARE), _max_processes() // 2)


def own_limits() -> Limits:
    """For a sandbox that starts now, beside whatever else the host runs."""
    return Limits(int(_memory("MemAvailable") * _MEMORY_SHARE), _max_processes() // 4)


class Cap:
    def __init__(self, name: str) -> None:
        """sandbox.sh removes the cgroups."""
        self.limits, self._shared = own_limits(), shared_limits()
        self._memory, self._pids = (_parent(controller) / GROUP / name for controller in ("memory", "pids"))
        try:
            self._create()
            self._earlier_refusals = self._group_refusals()
            self._alarm = None if has_cgroup_v2() else _oom_alarm(self._memory)
        except OSError as error:
            raise ToolFailed(f"cannot cap memory and processes with cgroups here: {error}") from None

    def command(self, *command: str) -> list[str]:
        """Runs a program under the cap, as the first to be killed when the host is out of memory."""
        members = (str(cgroup / "helpers/cgroup.procs") for cgroup in (self._memory, self._pids))
        return ["sh", "-c", _JOIN, "sh", *members, *command]

    def reached(self) -> str | None:
        """A message, once the kernel has killed a process or refused to make one."""
        if self._alarm:
            killed = bool(select.select([self._alarm], [], [], 0)[0])
        else:
            killed = _counted(self._memory / "memory.events", "oom_kill") > 0
        # Depending on the kernel, a refusal counts where the process is or where the limit is.
        counters = [Path(folder, "pids.events") for folder, _, _ in os.walk(self._pids)]
        refused = any(_counted(file, "max") for file in counters) or self._group_refusals() > self._earlier_refusals
        if not killed and not refused:
            return None
        return (
            f"the rehearsal reached its cap on {'memory' if killed else 'processes'}: it may use {self.limits}, "
            f"and all rehearsals together {self._shared}"
        )

    def close(self) -> None:
        if self._alarm:
            os.close(self._alarm)
            self._alarm = None

    def _group_refusals(self) -> int:
        return _counted(self._pids.parent / "pids.events", "max")

    def _create(self) -> None:
        for cgroup in (self._memory, self._pids):
            # A sandbox that ends removes the group if it is empty, which may fall between two steps of the first try.
            with suppress(FileNotFoundError):
                (cgroup / "helpers").mkdir(parents=True, exist_ok=True)
            (cgroup / "helpers").mkdir(parents=True, exist_ok=True)
        for cgroup in (_ROOT, self._memory.parent, self._memory) if has_cgroup_v2() else ():
            (cgroup / "cgroup.subtree_control").write_text("+memory +pids")
        _limit(self._memory.parent, self._pids.parent, self._shared)
        _limit(self._memory, self._pids, self.limits)


def _parent(controller: str) -> Path:
    """Version 2 allows no limits under a cgroup that has processes, so only version 1 stays under the caller's."""
    if has_cgroup_v2():
        return _ROOT
    own = re.search(rf"(?m)^\d+:{controller}:/(.*)$", Path("/proc/self/cgroup").read_text())
    if not own or not (_ROOT / controller).is_dir():
        raise ToolFailed(f"a rehearsal needs the {controller} controller of cgroups, which this machine lacks")
    # A container may see its own cgroup as the root of the mount.
    return nested if (nested := _ROOT / controller / own[1]).is_dir() else _ROOT / controller


def _limit(memory: Path, pids: Path, limits: Limits) -> None:
    (pids / "pids.max").write_text(str(limits.processes))
    (memory / ("memory.max" if has_cgroup_v2() else "memory.limit_in_bytes")).write_text(str(limits.memory))
    # Swapping would stall the host in place of ending the rehearsal. A kernel that does not count swap has no file.
    for name, value in {"memory.swap.max": 0, "memory.memsw.limit_in_bytes": limits.memory}.items():
        if (memory / name).exists():
            (memory / name).write_text(str(value))


def _oom_alarm(cgroup: Path) -> int:
    """Version 1 counts a kill only in the victim's cgroup, which systemd then removes. An eventfd hears of them all."""
    alarm = os.eventfd(0)
    with (cgroup / "memory.oom_control").open() as control:
        (cgroup / "cgroup.event_control").write_text(f"{alarm} {control.fileno()}")
    return alarm


def _counted(file: Path, event: str) -> int:
    try:
        return int(dict(line.split() for line in file.read_text().splitlines())[event])
    except OSError:  # The cgroup has just been removed.
        return 0


def _memory(field: str) -> int:
    return int(re.findall(rf"{field}: +(\d+) kB", Path("/proc/meminfo").read_text())[0]) * 1024


def _max_processes() -> int:
    return min(int(Path("/proc/sys/kernel", name).read_text()) for name in ("pid_max", "threads-max"))
