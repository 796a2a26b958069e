"""The faults in the kernel's log."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from kilonode.core import names

from .problem import Problem

# Only the kernel writes at a priority below 8. A job's name comes later in the line, and so cannot pass for a code.
_KERNEL = re.compile(r"[0-7],[^;]*;(.*)")
_XID = re.compile(r"NVRM: Xid \(PCI:[^)]*\): (\d+),")
_OFF_THE_BUS = re.compile(r"NVRM: (GPU \S+: GPU has fallen off the bus|The NVIDIA GPU \S+.*fallen off the bus)")
_FATAL_SXID = re.compile(r"(?:nvidia-nvswitch\d+: )?SXid \(PCI:[^)]*\): (\d+), Fatal,")


def read(descriptor: int, disks: Collection[str]) -> Iterator[Problem]:
    """All that has come since the last call. A broken pipe says that the kernel has overwritten some."""
    with suppress(BlockingIOError, BrokenPipeError):
        while data := os.read(descriptor, 8192):
            yield from filter(None, (problem(record, disks) for record in data.decode(errors="replace").splitlines()))


def problem(record: str, disks: Collection[str]) -> Problem | None:
    """Of a record of /dev/kmsg. `disks` names the machine's own block devices, as a pod may mount others."""
    if not (found := _KERNEL.match(record)):
        return None
    text = found[1]
    if xid := _XID.match(text):
        code = int(xid[1])
        if code in names.HARMLESS_XIDS or (code == names.RECOVERY_XID and text.endswith("to 0x0 (None)")):
            return None
        return Problem(names.GPU_FAILURE if code in names.FATAL_XIDS else names.GPU_DEGRADED, f"Xid{code}", text)
    if sxid := _FATAL_SXID.match(text):
        return Problem(names.GPU_FAILURE, f"SXid{sxid[1]}", text)
    if _OFF_THE_BUS.match(text):
        return Problem(names.GPU_FAILURE, "GpuLost", text)
    if any(text.startswith(f"Aborting journal on device {disk}-") for disk in disks):
        return Problem(names.DISK_FAILURE, "JournalAborted", text)
    if any(text.startswith(f"EXT4-fs error (device {disk})") for disk in disks):
        return Problem(names.DISK_DEGRADED, "FilesystemError", text)
    return None
