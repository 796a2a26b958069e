"""A sandbox cannot take its host down. Each load is small and ends by itself, so it is harmless without a cap too."""

import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from generators import upstream
from kilonode.core import cache
from kilonode.core.errors import ToolFailed
from kilonode.rehearsal.images import bake
from kilonode.rehearsal.sandbox import cap
from kilonode.rehearsal.sandbox.namespaces import FILES, Sandbox, confined

MIB = 2**20
FORKS = "import subprocess; [p.wait() for p in [subprocess.Popen(['sleep', '2']) for _ in range({})]]"


def fills(mebibytes, seconds=0):
    return (
        sys.executable,
        "-c",
        f"import time; held = b'x' * {mebibytes * MIB}; print(1, flush=True); time.sleep({seconds})",
    )


@pytest.fixture
def small(monkeypatch):
    """In a group of its own, since the shared limits of the usual one hold for every rehearsal on this host."""
    monkeypatch.setattr(cap, "GROUP", f"kilonode-test-{uuid.uuid4().hex[:8]}")
    monkeypatch.setattr(cap, "own_limits", lambda: cap.Limits(memory=128 * MIB, processes=40))
    monkeypatch.setattr(cap, "shared_limits", lambda: cap.Limits(memory=160 * MIB, processes=60))
    yield
    assert subprocess.run(["find", "/sys/fs/cgroup", "-name", cap.GROUP], capture_output=True).stdout == b""


def test_too_much_memory_ends_with_a_message_that_names_the_cap(small):
    with pytest.raises(ToolFailed, match="cap on memory: it may use 128 MiB"), Sandbox() as sandbox:
        sandbox.run(*fills(64))
        assert sandbox.cap.reached() is None
        sandbox.run(*fills(140))


def test_too_many_processes_end_with_a_message_that_names_the_cap(small):
    with pytest.raises(ToolFailed, match=r"cap on processes: .* 40 processes"), Sandbox() as sandbox:
        sandbox.run(sys.executable, "-c", FORKS.format(20))
        assert sandbox.cap.reached() is None
        sandbox.run(sys.executable, "-c", FORKS.format(50))


def test_a_wait_ends_when_a_helper_is_killed_at_the_cap(small):
    with Sandbox() as sandbox:
        sandbox.start("helper", *fills(140))
        with pytest.raises(ToolFailed, match="cap on memory"):
            sandbox.wait("what the helper would have done", lambda: None, 60)


def test_sandboxes_side_by_side_share_a_cap(small):
    with Sandbox() as first, Sandbox() as second:
        holder = first.start("holder", *fills(100, seconds=60))
        first.wait("its memory to be filled", first.log("holder").read_text)
        assert first.cap.reached() is None
        second.start("other", *fills(80)).wait()
        assert holder.wait(30) != 0
        assert "all rehearsals together 160 MiB" in first.cap.reached()


def test_a_go_build_is_capped(small, tmp_path, monkeypatch):
    (tmp_path / "go").symlink_to(sys.executable)
    monkeypatch.setattr("kilonode.rehearsal.sandbox.host.PATH", f"{tmp_path}:/usr/bin:/bin")
    with pytest.raises(ToolFailed, match="cap on memory"):
        upstream.go(tmp_path, *fills(140)[1:])


def test_every_process_of_a_cluster_is_under_its_cap_and_first_to_be_killed(unwise):
    """The first process holds the namespaces, and is outside so that it can always clean up."""
    listing = """
        for process in /proc/[0-9]*; do
            [ $process = /proc/1 ] || grep -qs 'State:.Z' $process/status ||
                echo $(cat $process/oom_score_adj $process/cgroup $process/comm 2>/dev/null || echo ended)
        done
    """
    unwise.sandbox.wait("pods", lambda: "coredns" in unwise.sandbox.run("sh", "-c", listing))
    processes = [line.split() for line in unwise.sandbox.run("sh", "-c", listing).splitlines() if "ended" not in line]
    assert {"systemd", "etcd", "kubelet", "containerd", "haproxy", "coredns"} <= {found[-1] for found in processes}
    for score, *cgroups, name in processes:
        capped = [line for line in cgroups if f"/{cap.GROUP}/{unwise.sandbox.folder.name}/" in line]
        assert (name, score, len(capped)) == (name, "1000", 1 if cap.has_cgroup_v2() else 2)


def test_a_bake_has_no_device_of_the_hosts_and_no_right_over_its_kernel_or_network(programs, tmp_path):
    script = """
        ls /dev | xargs
        for step in 'mknod /tmp/null c 1 3' 'touch /mirror/file'; do
            $step 2>/dev/null && echo "could $step"
        done
        grep CapBnd /proc/self/status | cut -f2
        cat /proc/self/oom_score_adj
    """
    (tmp_path / "bake.sh").write_text(script)
    for name in ("root", "mirror"):
        (tmp_path / name).mkdir()
    with Sandbox() as sandbox:
        sandbox.run("mount", "-t", "tmpfs", "tmpfs", tmp_path / "root")
        sandbox.run("mkdir", *(tmp_path / "root" / name for name in ("upper", "work")))
        layers = f"lowerdir={bake.debian()},upperdir={tmp_path}/root/upper,workdir={tmp_path}/root/work"
        sandbox.run("mount", "-t", "overlay", "-o", layers, "overlay", tmp_path / "root")
        arguments = (tmp_path / "root", tmp_path / "mirror", "/mirror", tmp_path / "bake.sh")
        devices, *could, rights, score = sandbox.run("bash", FILES / "bake.sh", *arguments).splitlines()
    assert devices == "fd full null ptmx pts random shm stderr stdin stdout urandom zero"
    assert (could, score) == ([], "1000")
    forbidden = {"net_admin": 12, "sys_module": 16, "sys_rawio": 17, "sys_boot": 22, "sys_time": 25}
    assert [name for name, bit in forbidden.items() if int(rights, 16) >> bit & 1] == []


def test_a_confined_command_leaves_no_mount(tmp_path):
    confined("mount", "-t", "tmpfs", "tmpfs", tmp_path, doing="mounting")
    assert not tmp_path.is_mount()


def test_nothing_is_run_by_the_process_id_of_a_sandbox_that_has_ended():
    with Sandbox() as sandbox:
        pass
    with pytest.raises(ToolFailed, match="has been removed"):
        sandbox.run("true")


def test_a_kept_sandbox_keeps_its_cached_folders_from_being_pruned(tmp_path, monkeypatch):
    def outlives_pruning():
        os.utime(cache.root() / "rehearsal/image.lock", (0, 0))
        cache.folder(f"hubs/{uuid.uuid4().hex}", lambda _: None)
        return (cache.root() / "rehearsal/image").exists()

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    keep = """if True:
        from kilonode.core import cache
        from kilonode.rehearsal.sandbox.namespaces import Sandbox
        cache.folder("rehearsal/image", lambda _: None)
        with Sandbox() as sandbox:
            sandbox.keep()
            print(sandbox.pid, sandbox.folder)
    """
    pid, folder = subprocess.check_output([sys.executable, "-c", keep], text=True).split()
    try:
        assert outlives_pruning()
    finally:
        os.kill(int(pid), signal.SIGTERM)
    deadline = time.monotonic() + 60
    while outlives_pruning() and time.monotonic() < deadline:
        time.sleep(0.5)
    assert not outlives_pruning() and not Path(folder).exists()
