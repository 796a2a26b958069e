"""Folders that are slow to make and named by their content, shared safely between concurrent runs."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

# Not conda/, whose Pulumi CLI runs on after this process has ended, as under `make up`.
_PRUNED = ("go", "hubs", "previews", "pyc", "rehearsal", "revisions")
_UNUSED_SECONDS = 14 * 24 * 3600
_held: dict[Path, BinaryIO] = {}


def root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "kilonode"


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:16]


def folder(name: str, fill: Callable[[Path], None]) -> Path:
    """The cached folder `name`. The first run to need it calls `fill`, and the others wait for that."""
    path = root() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    # Opening the lock for writing dates it, and so records the folder's last use.
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing := not (path / ".complete").exists():
            # Filled in place, because conda writes the final path into what it installs.
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            fill(path)
            (path / ".complete").touch()
        hold(path)
    if missing:
        _prune()
    return path


def hold(path: Path) -> None:
    """Keeps the cached folder that `path` is in, if any, from being pruned while this process lives."""
    for parent in (path.resolve(), *path.resolve().parents):
        if parent.is_relative_to(root().resolve()) and (parent / ".complete").exists():
            marker = (parent / ".complete").open("rb")
            fcntl.flock(marker, fcntl.LOCK_SH)
            if earlier := _held.get(parent):
                earlier.close()
            _held[parent] = marker


def held() -> list[int]:
    """A process that inherits these file descriptors holds the same folders."""
    return [marker.fileno() for marker in _held.values()]


def _prune() -> None:
    """Removes each folder that has long been unused, unless a run holds it or the PATH leads into it."""
    on_path = [Path(entry).resolve() for entry in os.get_exec_path()]
    for lock in (lock for kind in _PRUNED for lock in root().glob(f"{kind}/*.lock")):
        path = lock.with_suffix("")
        # A lock that is taken raises BlockingIOError. The lock file stays, as another run may be waiting on it.
        with suppress(OSError), lock.open("rb") as filling:
            fcntl.flock(filling, fcntl.LOCK_EX | fcntl.LOCK_NB)
            recent = time.time() - lock.stat().st_mtime < _UNUSED_SECONDS
            if recent or any(entry.is_relative_to(path.resolve()) for entry in on_path):
                continue
            # A fill that failed has left no marker.
            with suppress(FileNotFoundError), (path / ".complete").open("rb") as marker:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (path / ".complete").unlink()
            shutil.rmtree(path)
