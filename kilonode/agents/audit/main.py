"""Ships the audit log to blob storage, where each server has a blob for each hour and adds gzip members to it."""

import argparse
import gzip
import hashlib
import json
import os
import re
import signal
import socket
import threading
import zlib
from contextlib import suppress
from io import BufferedIOBase
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from .. import blobs
from ..client import CallFailed
from ..service import log
from .events import is_routine, parsed, redacted

# All that a VM can take with it, if it is cut off while storage answers.
_SECONDS = 2
# Before compression. A block may have 4 MiB.
_BATCH_BYTES = 3 * 2**20
# An attribute of the log's folder, which needs no room on a full disk.
_SHIPPED = "user.shipped"


class _Mark(NamedTuple):
    """How far the log has been shipped. A rotation renames a file and may compress it, but keeps its first line."""

    rotated: str = ""
    """The name of the last rotated file that is done."""
    first_line: str = ""
    """The digest of that of the file after it."""
    offset: int = 0


class Shipper:
    def __init__(self, path: Path) -> None:
        self._path, self._folder = path, path.parent
        self._rotated = re.compile(rf"({re.escape(path.stem)}-\d{{4}}-[-T.\d]+{re.escape(path.suffix)})(\.gz)?")

    def ship(self) -> None:
        """All that is on the disk. After a failure, the last batch may be shipped twice."""
        # Opened first, so that no rotation can put a file between those listed and this one.
        with suppress(FileNotFoundError), self._path.open("rb") as current:
            names = {found[1] for path in self._folder.iterdir() if (found := self._rotated.fullmatch(path.name))}
            for name in sorted(names):
                if name > self._mark().rotated:
                    self._drain_rotated(self._folder / name)
                    self._save(self._mark()._replace(rotated=name))
            self._drain(current)

    def _drain_rotated(self, path: Path) -> None:
        """kube-apiserver deletes the plain file once the compressed one is whole."""
        try:
            with path.open("rb") if path.exists() else gzip.open(f"{path}.gz") as file:
                self._drain(file)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            log(f"The rest of {path}.gz is lost: {error}")

    def _drain(self, file: BufferedIOBase) -> None:
        first_line, mark = hashlib.sha256(file.readline()).hexdigest(), self._mark()
        offset = mark.offset if mark.first_line == first_line else 0
        file.seek(offset)
        while lines := file.readlines(_BATCH_BYTES):
            whole = [line for line in lines if line.endswith(b"\n")]
            if whole:
                _send(whole)
                offset += sum(map(len, whole))
                # Or after a power cut the mark could be ahead of the file.
                os.fsync(file.fileno())
                self._save(_Mark(mark.rotated, first_line, offset))
            if whole != lines:
                return

    def _mark(self) -> _Mark:
        if _SHIPPED not in os.listxattr(self._folder):
            return _Mark()
        return _Mark(*json.loads(os.getxattr(self._folder, _SHIPPED)))

    def _save(self, mark: _Mark) -> None:
        os.setxattr(self._folder, _SHIPPED, json.dumps(mark).encode())


def _send(lines: list[bytes]) -> None:
    events = filter(None, map(parsed, lines))
    kept = (redacted(event) for event in events if not is_routine(event))
    for hour, batch in groupby(kept, lambda event: event["stageTimestamp"][:13]):
        text = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in batch)
        blobs.append(f"{re.sub('[-T]', '/', hour)}/{socket.gethostname()}.jsonl.gz", gzip.compress(text.encode(), 6))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--stamp", type=Path, required=True, help="touched whenever nothing is left to ship")
    given = parser.parse_args()

    shipper, stopping, last, logged = Shipper(given.log), threading.Event(), False, ""
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    while not last:
        last = stopping.wait(_SECONDS)
        try:
            shipper.ship()
            given.stamp.touch()
            logged = ""
        except CallFailed as error:
            # Each of storage's messages has its own id and time.
            if logged != (logged := str(error).partition("RequestId")[0]):
                log(logged)
