"""A worker's health service. It sets conditions on its own Node, and writes only when one changes."""

import argparse
import os
import subprocess
import time
from pathlib import Path

from kilonode.core import names

from .. import metadata
from ..client import Api
from ..service import every
from . import cuda, disk, gpus, kernel, maintenance
from .conditions import Health, Poll
from .ports import Ports
from .reporter import Reporter

_CHECK_SECONDS = 10
# The driver and the fabric manager may still be starting.
_PREFLIGHT_SECONDS = 300
_RECORDS = Path("/run/kilonode")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("server", "ca", "certificate", "node"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--label", action="append", default=[], help="KEY=VALUE for the Node, or KEY= to remove it")
    parser.add_argument("--disk", type=Path, required=True)
    parser.add_argument("--gpus", type=int, required=True)
    parser.add_argument("--infiniband-ports", type=int, default=0)
    parser.add_argument("--infiniband-rate", type=int, default=0, help="in Gb/s; by default that of the fastest port")
    parser.add_argument("--preflight-seconds", type=float, default=_PREFLIGHT_SECONDS)
    given = parser.parse_args()

    polls = _polls(given)
    health = Health(polls, cuda.check if given.gpus else None, _RECORDS / "health.json", given.preflight_seconds)
    api = Api(given.server, given.ca, given.certificate, given.certificate)
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    reporter = Reporter(api, given.node, boot, dict(label.split("=", 1) for label in given.label))
    kernel_log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    disks = [disk.block_device(path) for path in (given.disk, Path("/"))]

    def ask_azure() -> None:
        # The first call turns the service on, and may take two minutes. To approve an event would start it for all.
        events = metadata.read("scheduledevents?api-version=2020-07-01", timeout=150)
        health.maintenance = maintenance.notices(events, metadata.this_vm()["name"])
        if any(problem.reason == names.PREEMPT for problem in health.maintenance):
            # The kubelet holds a shutdown up while it stops its pods, which needs no API. First the condition goes out.
            time.sleep(1.5)
            subprocess.run(["systemctl", "poweroff"], check=False)

    def report() -> None:
        health.found.extend(kernel.read(kernel_log, disks))
        reporter.report(health.conditions())

    # Before the preflight can pass.
    health.found.extend(kernel.read(kernel_log, disks))
    for poll in polls:
        every(_CHECK_SECONDS, poll.run)
    every(2, health.preflight)
    every(2, ask_azure)
    every(1, report)


def _polls(given: argparse.Namespace) -> list[Poll]:
    polls = [Poll(lambda: disk.check(given.disk), names.DISK_DEGRADED)]
    if given.gpus and gpus.has_nvswitch():
        polls += [Poll(gpus.nvlinks, names.GPU_DEGRADED), Poll(gpus.fabric_manager, names.GPU_DEGRADED)]
    if given.gpus:
        polls += [Poll(lambda: gpus.present(given.gpus), names.GPU_DEGRADED), Poll(gpus.row_remaps, names.GPU_DEGRADED)]
    if given.infiniband_ports:
        ports = Ports(given.infiniband_ports, given.infiniband_rate, _RECORDS / "ports.json")
        polls.append(Poll(ports.check, names.PORTS_DEGRADED))
    return polls
