"""What a rehearsal needs of this machine, and how it runs this machine's programs."""

import functools
import os
import platform
import shutil
import subprocess
from pathlib import Path

from kilonode.core import cache
from kilonode.core.errors import ToolFailed
from kilonode.rehearsal.sandbox import cap

PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
# Not /tmp, which may be memory: the machines' disks are in here.
SCRATCH = "/var/tmp"
_DISK_GIB = 8
# From benchmarks/nodes.py, with the margin that docs/benchmarks.md gives.
_MACHINES_CORES, _NODE_CORES = 1.0, 0.001
_MACHINES_MIB, _NODE_MIB = 4000, 1
# Runnable threads for each core. A healthy boot of every machine at once stays below this.
_OVERLOAD = 8
_PACKAGES = {
    "haproxy": "haproxy",
    "ip": "iproute2",
    "mmdebstrap": "mmdebstrap",
    "nft": "nftables",
    "nsenter": "util-linux",
    "runc": "runc",
}


def check() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise ToolFailed(f"a rehearsal needs Linux on x86_64, and this is {platform.system()} on {platform.machine()}")
    if os.geteuid():
        raise ToolFailed("a rehearsal needs root, to make containers and networks: run it with sudo")
    if missing := [package for program, package in _PACKAGES.items() if not shutil.which(program, path=PATH)]:
        raise ToolFailed(f"a rehearsal needs more programs: apt-get install {' '.join(missing)}")
    if " cgroup2 " not in Path("/proc/mounts").read_text():
        raise ToolFailed("a rehearsal needs version 2 cgroups, alone or beside version 1, and this machine mounts none")
    for folder in (Path(SCRATCH), cache.root()):
        check_disk(folder, _DISK_GIB)


def check_disk(folder: Path, gibibytes: int) -> None:
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free / 2**30
    if free < gibibytes:
        raise ToolFailed(f"the disk of {folder} has {free:.1f} GiB free, and this needs {gibibytes} GiB")


def max_nodes() -> int:
    """How many simulated nodes this host can carry beside the production control plane."""
    by_cpu = (cores() - _MACHINES_CORES) / _NODE_CORES
    by_memory = (cap.own_limits().memory / 2**20 - _MACHINES_MIB) / _NODE_MIB
    return int(min(by_cpu, by_memory)) // 100 * 100


def cores() -> int:
    return len(os.sched_getaffinity(0))


def overload() -> str | None:
    """A message, if programs have lately waited so long for a core that sound ones miss their deadlines."""
    load = max(os.getloadavg()[:2])
    return (
        f"this host is overloaded, with a load of {load:.0f} on {cores()} cores" if load > _OVERLOAD * cores() else None
    )


@functools.cache
def has_roomy_disk() -> bool:
    """Kubelets see all of this disk, and evict pods once under 15% of it is free."""
    disk = shutil.disk_usage(SCRATCH)
    return disk.free > 0.15 * disk.total + 30 * 2**30


def run(*command: str | Path, stdin: str = "", doing: str = "") -> str:
    """Returns a program's standard output, or raises with the end of all that it printed."""
    done = subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {"PATH": PATH},
        check=False,
    )
    if done.returncode:
        raise ToolFailed(f"{doing or Path(command[0]).name} failed:\n{(done.stdout + done.stderr).strip()[-4000:]}")
    return done.stdout
