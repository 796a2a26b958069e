"""Loops, logs, records and times."""

import json
import os
import threading
import time
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from .client import CallFailed


def log(text: str) -> None:
    print(text, flush=True)


def write(path: Path, record: object) -> None:
    """Whole or not at all."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(record))
    partial.replace(path)


def stamp(seconds: float, timespec: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def epoch(text: str | None) -> float:
    return datetime.fromisoformat(text).timestamp() if text else 0


def every(seconds: float, step: Callable[[], object]) -> None:
    """Repeats a step on a thread of its own. A call that fails is logged once, and tried again."""

    def loop() -> None:
        logged = ""
        while True:
            try:
                step()
                logged = ""
            except CallFailed as error:
                if logged != (logged := str(error)):
                    log(logged)
            time.sleep(seconds)

    start(loop)


def start(work: Callable[[], object]) -> None:
    """On a thread of its own."""

    def run() -> None:
        try:
            work()
        except Exception:
            # Otherwise the service would live on without this thread. systemd starts it again.
            traceback.print_exc()
            os._exit(1)

    threading.Thread(target=run).start()
