"""The namespaces and the cap that hold a rehearsal. The network has no route out, and nothing outlives them."""

import ctypes
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Self, TypeVar

from kilonode.core import cache
from kilonode.core.errors import ToolFailed
from kilonode.rehearsal.sandbox import cap, host

T = TypeVar("T")
FILES = Path(__file__).parents[1] / "files"
_CLONE_NEWNET = 0x40000000
_LIBC = ctypes.CDLL(None, use_errno=True)


class Sandbox:
    def __init__(self, *, online: bool = False) -> None:
        """An `online` sandbox stays in the host's network, for work that downloads."""
        self._namespaces = ["--ipc", "--mount", "--pid", "--uts", *([] if online else ["--net"])]

    def __enter__(self) -> Self:
        # The cgroups take the folder's name.
        self.folder = Path(tempfile.mkdtemp(prefix="kilonode-rehearsal-", dir=host.SCRATCH))
        self._ended = threading.Event()
        self._kept = False
        self._closers: list[Callable[[], None]] = []
        self._started: list[subprocess.Popen[bytes]] = []
        # The holder cleans up, so it is outside the cap, and in a session of its own where Ctrl-C cannot reach it.
        self._holder = subprocess.Popen(
            ["bash", FILES / "sandbox.sh", self.folder, cap.GROUP, *self._namespaces],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            pass_fds=cache.held(),  # A kept rehearsal goes on using its images.
            start_new_session=True,
        )
        assert self._holder.stdout
        answer = self._holder.stdout.readline().decode().strip()
        try:
            if not answer.isdecimal():
                raise ToolFailed(f"cannot make namespaces here: {answer}")
            self.pid = int(answer)
            self.cap = cap.Cap(self.folder.name)
        except ToolFailed:
            self._holder.communicate()
            raise
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """A failure at the cap shows as a crash or a timeout of something else, so the cap is named first."""
        self._ended.set()
        while self._closers:
            self._closers.pop()()
        reached = self.cap.reached() if isinstance(error, Exception) else None
        self.cap.close()
        if not self._kept:
            self._holder.communicate()
            for process in self._started:
                process.wait()
        if reached and reached not in str(error):
            raise ToolFailed(f"{reached}. Then: {error}") from error
        if reached:
            raise ToolFailed(reached) from error

    def on_exit(self, *closers: Callable[[], None]) -> None:
        """The last runs first. A socket that stayed open would keep the network alive."""
        self._closers += closers

    def keep(self) -> None:
        """Lets it outlive this process, until `pid` gets SIGTERM."""
        assert self._holder.stdin
        self._holder.stdin.write(b"keep\n")
        self._holder.stdin.flush()
        self._kept = True

    def command(self, *command: str | Path) -> list[str]:
        # Once the holder has ended, its process id may come to name a process in the host's own namespaces.
        if self._holder.poll() is not None:
            raise ToolFailed("the rehearsal has been removed")
        return ["nsenter", f"--target={self.pid}", *self._namespaces, *map(str, command)]

    def run(self, *command: str | Path, stdin: str = "", doing: str = "") -> str:
        return host.run(*self.cap.command(*self.command(*command)), stdin=stdin, doing=doing or Path(command[0]).name)

    def start(self, name: str, *command: str | Path, stdin: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        """Starts a program that ends with the sandbox. It prints to `log(name)`."""
        with self.log(name).open("ab") as log:
            process = subprocess.Popen(
                self.cap.command(*self.command(*command)),
                stdin=stdin,
                stdout=log,
                stderr=log,
                env=os.environ | {"PATH": host.PATH},
                start_new_session=True,
            )
        self._started.append(process)
        return process

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def wait(self, what: str, condition: Callable[[], T | None], seconds: float = 300) -> T:
        """Returns the condition's first true value."""
        deadline, attempts = time.monotonic() + seconds, count(1)
        while not (value := condition()):
            if self._ended.wait(1) or time.monotonic() > deadline:
                raise ToolFailed(f"gave up waiting for {what}")
            # Looking at every cgroup each second would slow the machines.
            if next(attempts) % 10 == 0 and (reached := self.cap.reached()):
                raise ToolFailed(reached)
        return value

    @contextmanager
    def network(self) -> Iterator[None]:
        """Sockets that this thread opens meanwhile are in the sandbox's network."""
        with Path("/proc/thread-self/ns/net").open() as own, Path(f"/proc/{self.pid}/ns/net").open() as inner:
            _enter(inner.fileno())
            try:
                yield
            finally:
                _enter(own.fileno())


def confined(*command: str | Path, doing: str) -> str:
    """Runs a download or a build under a cap. No mount or process of it outlives the call."""
    with Sandbox(online=True) as sandbox:
        return sandbox.run(*command, doing=doing)


def _enter(namespace: int) -> None:
    if _LIBC.setns(namespace, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")
