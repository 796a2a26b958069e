"""The Pulumi CLI, cut off from the user's account, plugins and network.

It is run directly: the Automation API cannot unset the user's PULUMI_* variables, and starts the CLI four times
for each update.
"""

import functools
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import date
from pathlib import Path
from typing import Any

from kilonode.core import cache, processes
from kilonode.core.errors import ToolFailed
from kilonode.offline import conda
from kilonode.offline.encrypted import PASSPHRASE

Event = dict[str, Any]

SECRET = "[secret]"
_SIGNATURE, _OF_A_SECRET = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"
PACKAGES = ("pulumi-core>=3.125", "pulumi-sdk-python")

# The engine asks pip which providers to download. Offline it needs none, and pip takes a second or is not installed.
_PYTHON = """\
#!/bin/sh
case "$*" in "-m pip list "*) echo '[]'; exit ;; esac
exec {} "$@"
"""


@functools.cache
def executable() -> Path:
    """`pulumi` on the PATH, or else conda-forge's."""
    found = shutil.which("pulumi")
    return Path(found).absolute() if found else conda.install(*PACKAGES) / "pulumi"


class Engine:
    def __init__(self, scratch: Path) -> None:
        self.home = scratch / "home"
        self.backend = scratch / "backend"
        self.project = scratch / "project"
        self.virtualenv = scratch / "virtualenv"
        self._temporary = scratch / "tmp"
        self.variables: dict[str, str] = {}
        """Added to the environment of the engine and the program."""
        for folder in (self.home, self.backend, self.project, self._temporary, self.virtualenv / "bin"):
            folder.mkdir(parents=True, exist_ok=True)
        (python := self.virtualenv / "bin/python").write_text(_PYTHON.format(shlex.quote(sys.executable)), "utf-8")
        python.chmod(0o755)

    def output(self, *arguments: str) -> str:
        with self._start(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate()
        if process.returncode:
            raise ToolFailed(f"pulumi {' '.join(arguments)} failed:\n{errors.strip()}")
        return str(output)

    def follow(self, *arguments: str, on_event: Callable[[Event], None]) -> str | None:
        """Runs an operation and passes on its events as they come. Returns what it printed if it failed."""
        log, printed = self.home / "events.jsonl", self.home / "printed.txt"
        log.write_bytes(b"")
        with (
            log.open("rb") as events,
            printed.open("wb") as output,
            self._start((*arguments, "--event-log", str(log)), stdout=output, stderr=output) as process,
        ):
            rest, running = b"", True
            while running:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
                running = process.returncode is None
                *lines, rest = (rest + events.read()).split(b"\n")
                for line in lines:
                    on_event(json.loads(line, object_hook=_masked))
        return printed.read_text(encoding="utf-8", errors="replace") if process.returncode else None

    def _start(self, arguments: tuple[str, ...], **streams: Any) -> AbstractContextManager[subprocess.Popen[str]]:
        command = [str(executable()), "--non-interactive", "--color=never", *arguments]
        return processes.started(
            command, cwd=self.project, env=self.environment(), stdin=subprocess.DEVNULL, encoding="utf-8", **streams
        )

    def environment(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")} | {
            "PATH": os.pathsep.join([str(executable().parent), os.environ.get("PATH", os.defpath)]),
            "PULUMI_HOME": str(self.home),
            "PULUMI_BACKEND_URL": f"file://{self.backend}",
            "PULUMI_CONFIG_PASSPHRASE": PASSPHRASE,
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            # A real provider on the PATH would be preferred to ours, and would call Azure.
            "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
            "PULUMI_DEBUG_COMMANDS": "true",  # for --event-log
            "PULUMI_SKIP_CHECKPOINTS": "true",  # the state is otherwise written whole after each resource
            "PULUMI_EXPERIMENTAL": "true",  # for the line above
            # Not beside the user's program. Each month has a folder, so that files of deleted sources are pruned.
            "PYTHONPYCACHEPREFIX": str(cache.folder(f"pyc/{date.today():%Y-%m}", lambda _: None)),
            "PYTHONDONTWRITEBYTECODE": "",
            "TMPDIR": str(self._temporary),  # A killed process leaves its temporary files.
            **self.variables,
        }


def _masked(value: Event) -> Event | str:
    return SECRET if value.get(_SIGNATURE) == _OF_A_SECRET else value
