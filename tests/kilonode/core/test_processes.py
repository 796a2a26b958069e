import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

# A child in a process group of its own, as the engine's plugins are. Neither it nor its parent takes a hint.
STUBBORN = """
import os, signal, subprocess, sys, time
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.SIG_IGN)
subprocess.Popen(["sleep", "60"], process_group=0)
open("started", "w").close()
"""
COMMAND = """
import sys, time
from kilonode.core import processes
processes.exit_on_signals()
with processes.scratch(), processes.started([sys.executable, "-c", sys.argv[1]], terminal=sys.argv[2] == "terminal"):
    time.sleep(60)
"""


def working_in(*folders):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found += [process.name] * any(map((process / "cwd").readlink().is_relative_to, folders))
    return found


def start(command, root, scratch, **streams):
    """Returns once the innermost program runs."""

    def as_a_shell_does():
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)

    environment = os.environ | {"TMPDIR": str(scratch)}
    run = subprocess.Popen(
        command, cwd=root, env=environment, start_new_session=True, preexec_fn=as_a_shell_does, **streams
    )
    while not (root / "started").exists():
        assert run.poll() is None
        time.sleep(0.05)
    assert any(scratch.iterdir())
    return run


@pytest.mark.parametrize(
    ("number", "kind", "parent"),
    [
        (signal.SIGTERM, "terminal", "signal.signal(signal.SIGINT, signal.SIG_DFL); time.sleep(60)"),
        (signal.SIGINT, "session", "time.sleep(60)"),
        (signal.SIGQUIT, "session", "sys.exit()"),
    ],
)
def test_signals_leave_nothing_however_many_come(tmp_path, tmp_path_factory, number, kind, parent):
    scratch = tmp_path_factory.mktemp("scratch")
    run = start([sys.executable, "-c", COMMAND, STUBBORN + parent, kind], tmp_path, scratch, stderr=subprocess.PIPE)
    while any(scratch.iterdir()) and run.poll() is None:
        run.send_signal(number)
        time.sleep(0.01)
    assert run.communicate()[1] == b""
    assert run.returncode in (128 + number, -number)
    assert (working_in(tmp_path), list(scratch.iterdir())) == ([], [])


def test_closing_the_terminal_of_a_preview_leaves_nothing(program, tmp_path):
    root = program(f"{STUBBORN}\nimport tempfile\ntempfile.mkdtemp()\ntime.sleep(60)")
    window, terminal = pty.openpty()
    command = [Path(sys.executable).with_name("kilonode"), "preview", "test"]
    run = start(command, root, tmp_path, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    os.close(window)
    os.killpg(run.pid, signal.SIGHUP)
    assert (run.wait(), working_in(root, tmp_path), list(tmp_path.iterdir())) == (128 + signal.SIGHUP, [], [])
