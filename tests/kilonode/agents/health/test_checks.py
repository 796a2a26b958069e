"""The lines are as NVIDIA's driver and ext4 print them."""

import errno
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from kilonode.agents.health import disk, gpus, kernel, maintenance, ports

LOST = "Unable to determine the device handle for GPU1: 0002:00:00.0: Unknown Error"


@pytest.fixture
def prints(tmp_path, monkeypatch):
    """With None the program is missing."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(program, printed):
        if printed is not None:
            (tmp_path / program).write_text(f"#!/bin/sh\necho '{printed}'\n")
            (tmp_path / program).chmod(0o755)

    return install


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
        (xid(154, "GPU recovery action changed from 0x0 (None) to 0x2 (OS Reboot)"), ("GpuDegraded", "Xid154")),
        (xid(154, "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"), None),
        ("3,9,9,-;nvidia-nvswitch2: SXid (PCI:0000:07:00.0): 20034, Fatal, Link 30 LTSSM", ("GpuFailure", "SXid20034")),
        ("3,9,9,-;nvidia-nvswitch2: SXid (PCI:0000:07:00.0): 12028, Non-fatal, Link 32 egress", None),
        (" SUBSYSTEM=pci", None),
    ],
)
def test_the_kernels_log_tells_the_hardwares_faults_from_a_jobs(record, found):
    problem = kernel.problem(record, ["nvme1n1"])
    assert (problem and problem[:2]) == found


def test_the_log_is_read_up_to_where_it_would_block():
    reading, writing = os.pipe2(os.O_NONBLOCK)
    os.write(writing, f"{xid(13)}\n \xff\n{xid(79)}\n".encode("latin-1"))
    assert [problem.reason for problem in kernel.read(reading, [])] == ["Xid79"]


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
def test_only_a_lost_gpu_is_fatal_and_never_a_fault_of_the_tool(printed, found, prints):
    prints("nvidia-smi", printed)
    problem = gpus.present(2)
    assert (problem and problem[:2]) == found


LINKS = "GPU 0: NVIDIA H100 (UUID: GPU-1)\n\t Link 0: 26.562 GB/s\nGPU 1: NVIDIA H100 (UUID: GPU-2)\n"


@pytest.mark.parametrize(
    ("check", "printed", "reason"),
    [
        *((gpus.row_remaps, printed, None) for printed in ("0, 0\n0, 0", "No, No", "[N/A], [N/A]")),
        (gpus.row_remaps, "No, No\nYes, No", "RowRemapPending"),
        (gpus.row_remaps, "1, 0\n0, 1", "RowRemapFailed"),
        (gpus.nvlinks, f"{LINKS}\t Link 0: 26.562 GB/s", None),
        (gpus.nvlinks, f"{LINKS}\t Link 0: 26.562 GB/s\n\t Link 1: <inactive>", "NvlinkDown"),
        (gpus.nvlinks, f"{LINKS}NVML: Unable to retrieve NVLink information as all links are inActive", "NvlinkDown"),
        (gpus.fabric_manager, "active", None),
        *((gpus.fabric_manager, state, "FabricManagerDown") for state in ("failed", "inactive", "activating")),
    ],
)
def test_a_fault_that_leaves_every_gpu_listed_is_found(check, printed, reason, prints):
    for program in ("nvidia-smi", "systemctl"):
        prints(program, printed)
    problem = check()
    assert (problem and problem[:2]) == (reason and ("GpuDegraded", reason))


@pytest.mark.parametrize("check", [gpus.row_remaps, gpus.nvlinks, gpus.fabric_manager])
@pytest.mark.parametrize("printed", [None, "", "Field is not a valid field to query.", f"{LINKS}a new format"])
def test_a_check_that_cannot_read_its_answer_blames_no_hardware(check, printed, prints):
    for program in ("nvidia-smi", "systemctl"):
        prints(program, printed)
    assert check().condition == "HealthCheckBroken"


@pytest.mark.parametrize(("kind", "found"), [("0x068000", True), ("0x030200", False)])
def test_only_a_machine_with_an_nvswitch_needs_the_fabric_manager(kind, found, tmp_path):
    (tmp_path / "device").mkdir()
    (tmp_path / "device/vendor").write_text("0x10de\n")
    (tmp_path / "device/class").write_text(f"{kind}\n")
    assert gpus.has_nvswitch(tmp_path) == found


def test_the_disk_is_written_once_and_then_only_read(tmp_path):
    assert disk.check(tmp_path) is None
    (probe,) = tmp_path.iterdir()
    written = probe.stat().st_mtime_ns
    assert (disk.check(tmp_path), probe.stat().st_mtime_ns) == (None, written)
    probe.write_bytes(bytes(4096))
    assert disk.check(tmp_path)[:2] == ("DiskDegraded", "DataCorrupted")


@pytest.mark.parametrize(
    ("code", "found"),
    [
        (errno.EIO, "DiskFailure"),
        (errno.EROFS, "DiskFailure"),
        (errno.ENFILE, "HealthCheckBroken"),
        (errno.ENOSPC, None),
    ],
)
def test_a_full_disk_is_not_a_broken_one(code, found, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patched:
        patched.setattr(Path, "open", refuse)
        problem = disk.check(tmp_path)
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
    assert [problem.reason for problem in maintenance.notices(document, "gpu-0_1")] == found


@pytest.fixture
def port(tmp_path):
    """`port(0, state="1: DOWN")` writes a port's files."""

    def write(index, **files):
        (folder := tmp_path / f"mlx5_{index}/ports/1/counters").mkdir(parents=True, exist_ok=True)
        for name, text in (
            {"link_layer": "InfiniBand", "state": "4: ACTIVE", "rate": "400 Gb/sec (4X)"} | files
        ).items():
            ((folder if name == "link_downed" else folder.parent) / name).write_text(f"{text}\n")

    return write


def test_only_active_infiniband_ports_count(tmp_path, port):
    port(0), port(1, state="2: INIT"), port(2, link_layer="Ethernet", rate="100 Gb/sec")
    record = tmp_path / "ports.json"
    assert ports.Ports(1, 400, record, tmp_path).check() is None
    assert ports.Ports(2, 400, record, tmp_path).check().message == "1 of 2 InfiniBand ports are active"
    assert ports.Ports(1, 400, record, tmp_path / "absent").check().reason == "PortDown"


@pytest.mark.parametrize(
    ("wanted", "rates", "found"),
    [
        (400, (400, 100), ("InfinibandDegraded", "PortSlow")),
        (400, (100, 100), ("InfinibandDegraded", "PortSlow")),
        (0, (200, 50), ("InfinibandDegraded", "PortSlow")),
        (0, (200, 200), None),
        (400, (400, "unknown"), ("HealthCheckBroken", "PortRate")),
    ],
)
def test_a_port_runs_at_its_sizes_rate_or_else_at_its_neighbours(tmp_path, port, wanted, rates, found):
    for index, rate in enumerate(rates):
        port(index, rate=f"{rate} Gb/sec (4X)")
    problem = ports.Ports(2, wanted, tmp_path / "ports.json", tmp_path).check()
    assert (problem and problem[:2]) == found


@pytest.mark.parametrize("has_counter", [True, False])
def test_a_port_that_went_down_three_times_flaps_for_an_hour_and_through_a_restart(
    tmp_path, port, monkeypatch, has_counter
):
    clock = SimpleNamespace(monotonic=lambda: 10_000)
    monkeypatch.setattr(ports, "time", clock)
    watched, found = ports.Ports(1, 400, tmp_path / "ports.json", tmp_path), []
    for downs in range(7, 11):
        if downs > 7 and not has_counter:
            port(0, state="1: DOWN")
            watched.check()
        port(0, link_downed=downs * has_counter)
        found.append(watched.check())
    assert [problem and problem.reason for problem in found] == [None, None, None, "PortFlapping"]
    restarted = ports.Ports(1, 400, tmp_path / "ports.json", tmp_path)
    assert restarted.check().reason == "PortFlapping"
    clock.monotonic = lambda: 13_601
    assert restarted.check() is None
