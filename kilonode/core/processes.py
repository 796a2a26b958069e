"""Processes and scratch folders that do not outlive the command, however it is told to stop."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from typing import Any

_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class _Stopped(SystemExit):
    """Unwinds the main thread, and exits with the status that a shell gives for the signal."""


class _Stop(threading.local):
    """For each thread, since Python runs handlers only in the main one."""

    signal = 0
    raised = False
    postponed = 0

    def handle(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:  # The terminal is gone, and a write to it would raise in the middle of cleaning.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        self.signal = self.signal or number
        self.raise_if_due()

    def raise_if_due(self) -> None:
        # Only once: a closing terminal and its shell each send a signal, and the second must not stop the cleaning.
        if self.signal and not self.raised and not self.postponed:
            self.raised = True
            raise _Stopped(128 + self.signal)


_stop = _Stop()


def exit_on_signals() -> None:
    """Makes each signal an exception, unless the caller has it ignored, as nohup does."""
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop.handle)

    def unraisable(event: "sys.UnraisableHookArgs") -> None:
        # Python drops an exception that is raised in a finalizer.
        if event.exc_type is _Stopped:
            threading.Timer(0.05, os.kill, (os.getpid(), _stop.signal)).start()
            _stop.raised = False

    sys.unraisablehook = unraisable


@contextmanager
def _uninterrupted() -> Iterator[None]:
    _stop.postponed += 1
    try:
        yield
    finally:
        _stop.postponed -= 1
        _stop.raise_if_due()


@contextmanager
def scratch() -> Iterator[Path]:
    with ExitStack() as stack:
        with _uninterrupted():
            folder = TemporaryDirectory(prefix="kilonode-")
            stack.callback(_uninterrupted()(folder.cleanup))
        yield Path(folder.name)


@contextmanager
def started(command: Sequence[str], *, terminal: bool = False, **options: Any) -> Iterator[subprocess.Popen[Any]]:
    """Starts a program. On leaving, it is ended with all that it has started.

    Unless it needs the terminal it gets a session of its own, by which its children are found even after it has died.
    A process group would not do, as the engine gives each plugin another.
    """
    with ExitStack() as stack:
        with _uninterrupted():
            process = stack.enter_context(subprocess.Popen(command, start_new_session=not terminal, **options))
            stack.callback(_end, process)
        yield process


@_uninterrupted()
def _end(process: subprocess.Popen[Any]) -> None:
    family = _family({process.pid})
    # At a second interrupt the engine ends its plugins, which is all that can be done on a system with no /proc.
    for patience in (0.2, 2):
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience)
    process.kill()
    deadline = monotonic() + 10
    while family and (family := _family({process.pid, *family})) and monotonic() < deadline:
        for member in family:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(member, signal.SIGKILL)
        sleep(0.01)


def _family(roots: set[int]) -> set[int]:
    """The living among these processes, the members of their sessions, and the descendants of both."""
    links = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):  # It has just ended.
            state, parent, _, session, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if state != b"Z":
                links[int(folder.name)] = {int(folder.name), int(parent), int(session)}
    found: set[int] = set()
    while more := {pid for pid, linked in links.items() if linked & (roots | found)} - found:
        found |= more
    return found
