"""The local disk."""

import errno
import os
from pathlib import Path

from kilonode.core import names

from .problem import Problem, broken

_BROKEN_DISK = (errno.EIO, errno.EROFS, errno.ENXIO, errno.ENODEV, errno.EBADMSG)
_PATTERN = bytes(range(256)) * 16


def block_device(path: Path) -> str:
    device = path.stat().st_dev
    return Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve().name


def check(folder: Path) -> Problem | None:
    """Writes a block once, and from then on reads it back from the device."""
    probe = folder / ".kilonode-health"
    try:
        if not probe.exists():
            with (partial := probe.with_suffix(".partial")).open("wb") as file:
                file.write(_PATTERN)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(probe)
        # For writing too, which a read-only file system refuses.
        with probe.open("r+b") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            if file.read() != _PATTERN:
                return Problem(names.DISK_DEGRADED, "DataCorrupted", f"{probe} is not as it was written")
    except OSError as error:
        if error.errno in _BROKEN_DISK:
            return Problem(names.DISK_FAILURE, "IoError", str(error))
        if error.errno != errno.ENOSPC:  # The kubelet deals with a full disk.
            return broken("Disk", str(error))
    return None
