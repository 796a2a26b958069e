"""The lines are as NVIDIA's driver and ext4 print them."""

import errno
import os
from pathlib import Path

import pytest
from components.fleet import checks
from components.fleet.health import read_kernel_log

LOST = "Unable to determine the device handle for GPU1: 0002:00:00.0: Unknown Error"


def xid(code, rest="pid='<unknown>', name=<unknown>, GPU has fallen off the bus.", priority=4):
    return f"{priority},1207,88123456,-;NVRM: Xid (PCI:0001:00:00): {code}, {rest}"


@pytest.mark.parametrize(
    ("record", "found"),
    [
        (xid(79), ("GpuFailure", "Xid79")),
        (xid(48), ("GpuFailure", "Xid48")),
        (xid(74), ("GpuDegraded", "Xid74")),
        (xid(999), ("GpuDegraded", "Xid999")),
        *((xid(code, "pid=7, name=python"), None) for code in (13, 31, 43, 45, 63, 94)),
        (xid(13, "pid=7, name=NVRM: Xid (PCI:0): 79, GPU has fallen off the bus"), None),
        (xid(79, priority=12), None),
        ("6,9,9,-;python[7]: segfault; NVRM: Xid (PCI:0): 79,", None),
        ("4,9,9,-,caller=T7;NVRM: GPU 0001:00:00.0: GPU has fallen off the bus.", ("GpuFailure", "GpuLost")),
        ("3,9,9,-;Aborting journal on device nvme1n1-8.", ("DiskFailure", "JournalAborted")),
        ("2,9,9,-;EXT4-fs error (device nvme1n1): ext4_lookup:1855: inode #2", ("DiskDegraded", "FilesystemError")),
        ("3,9,9,-;Aborting journal on device loop0-8.", None),
        ("3,9,9,-;Aborting journal on device nvme1n11-8.", None),
        (" SUBSYSTEM=pci", None),
    ],
)
def test_the_kernels_log_tells_the_hardwares_faults_from_a_jobs(record, found):
    problem = checks.kernel_record(record, ["nvme1n1"])
    assert (problem and problem[:2]) == found


def test_the_log_is_read_up_to_where_it_would_block():
    reading, writing = os.pipe2(os.O_NONBLOCK)
    os.write(writing, f"{xid(13)}\n \xff\n{xid(79)}\n".encode("latin-1"))
    read_kernel_log(reading, [], found := [])
    assert [problem.reason for problem in found] == ["Xid79"]


@pytest.mark.parametrize(
    ("printed", "found"),
    [
        ("0, 0\n1, 0", None),
        ("0, [N/A]\n1, [N/A]", None),
        ("0, 0\n1, 2", ("GpuDegraded", "UncorrectableEcc")),
        ("0, 0", ("GpuFailure", "GpuLost")),
        (f"0, 0\n{LOST}", ("GpuFailure", "GpuLost")),
        ("No devices were found", ("GpuFailure", "GpuLost")),
        ("0, 0\n1, [GPU requires reset]", ("GpuDegraded", "DriverUnresponsive")),
        ("Failed to initialize NVML: Driver/library version mismatch", ("GpuDegraded", "DriverUnresponsive")),
        ("", ("GpuDegraded", "DriverUnresponsive")),
        (None, ("GpuDegraded", "DriverUnresponsive")),
    ],
)
def test_only_a_lost_gpu_is_fatal_and_never_a_fault_of_the_tool(printed, found, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    if printed is not None:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{printed}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    problem = checks.gpus(2)
    assert (problem and problem[:2]) == found


def test_the_disk_is_written_once_and_then_only_read(tmp_path):
    assert checks.disk(tmp_path) is None
    (probe,) = tmp_path.iterdir()
    written = probe.stat().st_mtime_ns
    assert (checks.disk(tmp_path), probe.stat().st_mtime_ns) == (None, written)
    probe.write_bytes(bytes(4096))
    assert checks.disk(tmp_path)[:2] == ("DiskDegraded", "DataCorrupted")


@pytest.mark.parametrize(
    ("code", "found"),
    [(errno.EIO, "DiskFailure"), (errno.EROFS, "DiskFailure"), (errno.ENFILE, "DiskDegraded"), (errno.ENOSPC, None)],
)
def test_a_full_disk_is_not_a_broken_one(code, found, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patched:
        patched.setattr(Path, "open", refuse)
        problem = checks.disk(tmp_path)
    assert (problem and problem.condition) == found


@pytest.mark.parametrize(
    ("kind", "resources", "found"),
    [
        ("Reboot", ["gpu-0_12", "GPU-0_1"], ["Reboot"]),
        ("Preempt", ["gpu-0_1"], ["Preempt"]),
        ("Reboot", ["gpu-0_12"], []),
        ("Freeze", ["gpu-0_1"], []),
    ],
)
def test_maintenance_counts_if_it_names_this_vm_and_ends_its_work(kind, resources, found):
    document = {"Events": [{"EventType": kind, "Resources": resources, "NotBefore": ""}]}
    assert [problem.reason for problem in checks.maintenance(document, "gpu-0_1")] == found


def test_only_active_infiniband_ports_count(tmp_path):
    ports = [("InfiniBand", "4: ACTIVE"), ("InfiniBand", "2: INIT"), ("Ethernet", "4: ACTIVE")]
    for index, (layer, state) in enumerate(ports):
        (port := tmp_path / f"mlx5_{index}/ports/1").mkdir(parents=True)
        (port / "link_layer").write_text(f"{layer}\n")
        (port / "state").write_text(f"{state}\n")
    assert checks.infiniband(1, tmp_path) is None
    assert checks.infiniband(2, tmp_path).message == "1 of 2 InfiniBand ports are active"
    assert checks.infiniband(1, tmp_path / "absent").reason == "PortDown"
