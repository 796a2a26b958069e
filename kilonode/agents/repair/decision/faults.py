"""What is wrong with a node, by its Node alone, and how long each kind of fault is waited out."""

from enum import IntEnum
from typing import NamedTuple

from kilonode.core import names

from .fleet import Limits, Node

# As node-problem-detector sets them. Their reasons are its own, so the condition names the fault.
DETECTED = ("KernelDeadlock", "ReadonlyFilesystem")


class Severity(IntEnum):
    """The most urgent first."""

    FATAL = 1
    """Its jobs are dead already."""
    SILENT = 2
    UNFIT = 3
    """It has failed its preflight."""
    DEGRADED = 4
    """A job on it may yet finish."""
    STARTING = 5
    """It is not yet fit for work, as any node is for a while after a boot."""
    NOTICE = 6
    """Azure is about to stop it."""


# A VM is deleted if the same part fails again within a week.
_HARDWARE = {
    "gpu": (
        *("GpuLost", "UncorrectableEcc", "RowRemapPending", "RowRemapFailed", "NvlinkDown", "WrongResult"),
        *(f"Xid{code}" for code in names.FATAL_XIDS | names.RESET_XIDS),
    ),
    "ports": ("PortDown", "PortSlow", "PortFlapping"),
    "disk": ("IoError", "JournalAborted", "FilesystemError", "DataCorrupted"),
}
_PARTS = {reason: part for part, reasons in _HARDWARE.items() for reason in reasons}
# A VM is deleted for these only if a restart and a reimage both fail to cure it.
_SOFTWARE = {"NotReady", "FabricManagerDown", "GpusWithdrawn", f"Xid{names.RECOVERY_XID}", *DETECTED}


class Fault(NamedTuple):
    severity: Severity
    reason: str
    message: str

    @property
    def part(self) -> str:
        """The hardware that it blames, if any."""
        return "gpu" if self.reason.startswith("SXid") else _PARTS.get(self.reason, "")

    @property
    def is_unsure(self) -> bool:
        """It may be our check's fault, or a job's, and so never costs a job or a VM."""
        return not self.part and self.reason not in _SOFTWARE

    @property
    def kind(self) -> str:
        """Faults of one kind are alike. One bad switch shows in each of the ports' ways."""
        return "Ports" if self.part == "ports" else self.reason

    @property
    def needs_reimage(self) -> bool:
        return self.part == "disk" or self.reason == "ReadonlyFilesystem"

    @property
    def is_for_good(self) -> bool:
        return self.reason == "RowRemapFailed"

    def __str__(self) -> str:
        return f"{self.reason}. {self.message}"


def of(node: Node) -> Fault | None:
    is_current = _is_of_this_boot(node)
    if is_current and (found := _first(node, Severity.FATAL, *names.FATAL)):
        return found
    if not node.is_ready:
        return silence(node)
    if not is_current or node.status(names.PREFLIGHT) == "Unknown":
        return Fault(Severity.STARTING, "PreflightTimedOut", "the health service has given no result")
    return (
        _first(node, Severity.UNFIT, names.PREFLIGHT)
        or _first(node, Severity.DEGRADED, *names.DEGRADED, *DETECTED)
        or _devices(node)
        or notice(node)
    )


def notice(node: Node) -> Fault | None:
    return _first(node, Severity.NOTICE, names.MAINTENANCE)


def silence(node: Node) -> Fault:
    ready = node.conditions.get("Ready")
    return Fault(Severity.SILENT, "NotReady", ready.message if ready else "")


def has_passed(node: Node) -> bool:
    """Its preflight, since it last booted. A worker of an earlier release has none unless it has GPUs."""
    return _is_of_this_boot(node) and node.status(names.PREFLIGHT) in ("False", None)


def waits(fault: Fault, node: Node, limits: Limits) -> tuple[float, float]:
    """How long it must last before it counts as a fault, and before its node is repaired."""
    booting = limits.boot_seconds / 3, limits.boot_seconds
    match fault.severity:
        case Severity.FATAL:
            # A moment, in which a fault of many nodes shows as one.
            return 0, limits.grace_seconds / 8
        case Severity.SILENT if notice(node):
            return booting
        case Severity.SILENT:
            # Each new node is not ready at first.
            return 0 if node.status("Ready") == "Unknown" else limits.grace_seconds, limits.dead_seconds
        case Severity.UNFIT:
            return 0, limits.grace_seconds
        case Severity.DEGRADED:
            return 0, limits.idle_seconds
        case Severity.STARTING:
            return booting
        case Severity.NOTICE:
            return 0, float("inf")


def _is_of_this_boot(node: Node) -> bool:
    """Of its conditions. A worker of an earlier release has no revision, and does not name its boot."""
    preflight = node.conditions.get(names.PREFLIGHT)
    if node.revision:
        return bool(preflight and node.boot in preflight.message)
    return bool(preflight) or not node.has_taint(names.PREFLIGHT_TAINT)


def _first(node: Node, severity: Severity, *kinds: str) -> Fault | None:
    for kind in kinds:
        if (found := node.conditions.get(kind)) and found.status == "True":
            return Fault(severity, kind if kind in DETECTED else found.reason, f"{kind}: {found.message}")
    return None


def _devices(node: Node) -> Fault | None:
    """The kubelet leaves a device in its capacity when a plugin withdraws it. It offers none while a plugin starts."""
    if 0 < node.gpus.allocatable < node.gpus.capacity:
        message = f"the device plugin offers {node.gpus.allocatable} of {node.gpus.capacity} GPUs"
        return Fault(Severity.DEGRADED, "GpusWithdrawn", message)
    if names.GPU_LABEL in node.labels and not node.gpus.allocatable:
        return Fault(Severity.STARTING, "NoGpus", "the device plugin offers no GPU")
    if names.FABRIC_LABEL in node.labels and not node.ports.allocatable:
        return Fault(Severity.STARTING, "NoPorts", "the device plugin offers no InfiniBand port")
    return None
