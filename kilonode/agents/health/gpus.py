"""The GPUs as nvidia-smi shows them, and the fabric manager."""

import re
import subprocess
from pathlib import Path

from kilonode.core import names

from .problem import Problem, broken

_GPU_IS_LOST = re.compile("Unable to determine the device handle|GPU is lost|No devices were found")
_GPU_ROW = re.compile(r"(?m)^(\d+), (\d+|\[?N/A\]?|\[Not Supported\])$")
# Newer drivers print No and Yes. A GPU before the A100 remaps no rows.
_REMAP = r"(0|1|No|Yes|\[?N/A\]?|\[Not Supported\])"
_REMAP_ROW = re.compile(rf"(?m)^{_REMAP}, {_REMAP}$")
_LINK_DOWN = re.compile(r"(?i)Link \d+: <inactive>|all links are inactive")
_LINK_UP = re.compile(r"Link \d+: [\d.]+ GB/s")


def present(wanted: int) -> Problem | None:
    """Each GPU answers, and has no uncorrectable memory error."""
    printed = _run("nvidia-smi", "--query-gpu=index,ecc.errors.uncorrected.volatile.total", "--format=csv,noheader")
    errors = dict(_GPU_ROW.findall(printed))
    if len(errors) < wanted:
        message = f"{len(errors)} of {wanted} GPUs answer. {' '.join(_GPU_ROW.sub('', printed).split())}".strip()
        # A fault of the tool, such as a library that no longer fits the driver, leaves running jobs unharmed.
        if _GPU_IS_LOST.search(printed) or (errors and len(printed.splitlines()) == len(errors)):
            return Problem(names.GPU_FAILURE, "GpuLost", message)
        return Problem(names.GPU_DEGRADED, "DriverUnresponsive", message)
    if faulty := ", ".join(index for index, count in errors.items() if count.isdecimal() and int(count)):
        return Problem(names.GPU_DEGRADED, "UncorrectableEcc", f"uncorrectable memory errors on GPU {faulty}")
    return None


def row_remaps() -> Problem | None:
    """Unlike the count of errors, a failed remap is kept on the GPU, and so shows on a new VM."""
    query = "--query-remapped-rows=remapped_rows.pending,remapped_rows.failure"
    if not (rows := _REMAP_ROW.findall(printed := _run("nvidia-smi", query, "--format=csv,noheader"))):
        return broken("RowRemaps", printed)
    for column, reason, state in ((1, "RowRemapFailed", "has failed"), (0, "RowRemapPending", "waits for a reset")):
        if faulty := ", ".join(str(index) for index, row in enumerate(rows) if row[column] in ("1", "Yes")):
            return Problem(names.GPU_DEGRADED, reason, f"a row remap {state} on GPU {faulty}")
    return None


def has_nvswitch(devices: Path = Path("/sys/bus/pci/devices")) -> bool:
    """An NVSwitch is NVIDIA's only bridge of the class "other"."""
    kinds = ([(device / name).read_text().strip() for name in ("vendor", "class")] for device in devices.glob("*"))
    return ["0x10de", "0x068000"] in kinds


def fabric_manager() -> Problem | None:
    """Without it nvidia-smi lists every GPU behind an NVSwitch, and none does any work."""
    state = _run("systemctl", "is-active", "nvidia-fabricmanager").strip()
    if state in ("activating", "deactivating", "failed", "inactive"):
        return Problem(names.GPU_DEGRADED, "FabricManagerDown", f"nvidia-fabricmanager is {state}")
    return None if state == "active" else broken("FabricManager", state)


def nvlinks() -> Problem | None:
    """Only for GPUs behind an NVSwitch. Others have links that lead nowhere."""
    printed = _run("nvidia-smi", "nvlink", "--status")
    gpus = re.split(r"(?m)^GPU \d+:", printed)[1:]
    if faulty := ", ".join(str(index) for index, links in enumerate(gpus) if _LINK_DOWN.search(links)):
        return Problem(names.GPU_DEGRADED, "NvlinkDown", f"an NVLink is inactive on GPU {faulty}")
    return None if gpus and all(map(_LINK_UP.search, gpus)) else broken("Nvlinks", printed)


def _run(*command: str) -> str:
    """All that it prints, or why it did not run."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return done.stdout + done.stderr
