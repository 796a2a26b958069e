"""`kilonode rehearse` as a user runs it. However it ends, it leaves nothing behind."""

import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.cluster.stacks import COMMON, SMALL
from tests.support.project import ROOT


@dataclass
class Run:
    process: subprocess.Popen
    folder: Path
    namespaces: set

    def leftovers(self):
        found = [self.folder] if self.folder.exists() else []
        found += [line for line in Path("/proc/mounts").read_text().splitlines() if self.folder.name in line]
        found += subprocess.run(
            ["find", "/sys/fs/cgroup", "-name", self.folder.name], capture_output=True, text=True, check=False
        ).stdout.split()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                # The kernel gives a dead namespace's number to the next one, which may be another rehearsal's.
                groups = (process / "cgroup").read_text()
                if "kilonode-rehearsal-" in groups and self.folder.name not in groups:
                    continue
                if namespaces(process) & self.namespaces or self.folder.name in (process / "cmdline").read_text():
                    found.append(process)
        return found


def namespaces(process):
    return {(process / "ns" / kind).readlink() for kind in ("net", "mnt", "pid")}


def child(pid):
    return next(
        found
        for found in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        if "sandbox.sh" in (command := Path(f"/proc/{found}/cmdline").read_text()) or "hold" in command
    )


@contextmanager
def rehearsal(*sets, flags=()):
    """Yields once a machine is up, and has been seen among the leftovers."""
    settings = [f"--set={setting}" for setting in (*COMMON, *SMALL, *sets)]
    with subprocess.Popen(
        [Path(sys.executable).with_name("kilonode"), "rehearse", "dev", *settings, *flags],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            progress = []
            while "Running etcd-main-0-gate\n" not in progress:
                progress.append(process.stderr.readline())
                assert progress[-1], "".join(progress)
            holder = child(process.pid)
            folder = Path(Path(f"/proc/{holder}/cmdline").read_text().split("\0")[2])
            run = Run(process, folder, namespaces(Path("/proc", child(child(holder)))))
            assert len(run.leftovers()) > 5
            yield run
        finally:
            process.terminate()


def test_a_sound_stack_passes_and_says_what_ran():
    with rehearsal(flags=["--nodes=25"]) as run:
        printed, errors = run.process.communicate()
    assert (run.process.returncode, run.leftovers()) == (0, []), errors
    assert re.search(r"kube-apiserver \d+\.\d+\.\d+.* etcd \d+\.\d+\.\d+.* containerd \d", printed)
    assert "cluster.scheduler.gang=false" in printed
    for line in (
        r"cluster-autoscaler\.service does not run: it has no package.*",
        r"/usr/local/sbin/runc wraps runc.*",
        r"sysctls that only seem set: vm\.overcommit_memory=1.*",
        r"/etc/kilonode/endpoints\.env names stand-ins: METADATA_URL=http://192\.0\.2\.1.*",
        r"etcd 3\.\d+\.\d+ is replaced by etcd 3\.\d+\.\d+",
        r"docker\.io/library/busybox:1\.37 is replaced by busybox",
        r"\S+/cluster-autoscaler:\S+ is replaced by a script that fails",
        r"\S+/coredns:\S+ is replaced by coredns \d\S+",
    ):
        assert re.search(f"(?m)^  {line}$", printed), line
    assert "ok  25 simulated nodes are ready" in printed


def test_a_failed_boot_shows_the_log_of_the_failing_unit():
    with rehearsal("cluster.apiServers.flags.no-such-flag!=1") as run:
        _, errors = run.process.communicate()
    assert (run.process.returncode, run.leftovers()) == (1, []), errors
    assert "kube-apiserver.service fails on api-000000" in errors, errors
    assert "unknown flag: --no-such-flag" in errors, errors
    assert "Traceback" not in errors, errors


def test_ctrl_c_ends_it():
    with rehearsal() as run:
        run.process.send_signal(signal.SIGINT)
        _, errors = run.process.communicate()
    assert (run.process.returncode, run.leftovers()) == (130, [])
    assert "Traceback" not in errors


def test_a_kept_cluster_can_be_used_and_removed_as_it_says():
    with rehearsal("cluster.pools.cpu.kubelet.cpuManagerPolicy!=many", flags=["--keep"]) as run:
        printed, errors = run.process.communicate()
    use, look, remove = re.findall(r"(?m)^    (\S.*)$", printed)
    try:
        assert (run.process.returncode, "kubelet.service fails on cpu-0-" in errors) == (1, True), errors
        assert "system-0-000000" in subprocess.check_output(shlex.split(use), text=True)
        assert "etcd" in subprocess.check_output(shlex.split(look), text=True)
    finally:
        subprocess.run(remove, shell=True, check=True)
    deadline = time.monotonic() + 120
    while run.leftovers() and time.monotonic() < deadline:
        time.sleep(1)
    assert run.leftovers() == []
