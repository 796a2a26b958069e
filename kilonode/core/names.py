"""What the agents, the program and the rules agree on. The bake copies this file into every image."""

PREFLIGHT_TAINT = "startup-taint.cluster-autoscaler.kubernetes.io/preflight"
"""The prefix declares it to the autoscaler. A flag would be lost to a user who names a startup taint of their own."""
POOL_LABEL = "kilonode/pool"
GPU_LABEL = "kubernetes.azure.com/accelerator"
"""The autoscaler tells GPU nodes by this label, and waits for their GPUs before it counts them ready."""
GPU = "nvidia.com/gpu"
FABRIC_LABEL = "kilonode/fabric"
REVISION_LABEL = "kilonode/revision"
"""A digest of the image and the user data that a node booted from, less its labels and taints."""
TEAM_LABEL = "kilonode/team"
"""The label of a team's namespace."""
FILE_SYSTEM_LABEL = "kilonode/file-system"
"""The label of the volumes and claims of `fileSystems`."""
COHORT, SHARES = "kilonode", "kilonode/shares"
"""Kueue's cohort of all teams, and its annotation that says where their shares lie."""
SYSTEM = "system"
"""The pool of the add-ons."""

# Tags of a workers' scale set.
REVISION_TAG = "kilonode-revision"
MAX_UNAVAILABLE_TAG = "kilonode-max-unavailable"
TEMPLATE_TAG = "k8s.io_cluster-autoscaler_node-template"

MARK = "kilonode/repair"
"""An annotation. A person sets it to `off`."""
CORDONED = "kilonode/cordoned"
"""An annotation with the reason for a cordon of ours. No other cordon is ever lifted."""
MANAGED = "kilonode/managed"
"""An annotation with the keys of the labels and taints that the node has from its pool."""

# Conditions, as node-problem-detector has them: the type names a problem, and True says that the node has it.
PREFLIGHT = "PreflightFailed"
"""Its message ends in the id of the boot, which tells a Node's conditions from those of the boot before."""
CHECK_BROKEN = "HealthCheckBroken"
"""A check of ours could not run. That says nothing about the hardware."""
MAINTENANCE = "MaintenanceScheduled"
GPU_FAILURE, GPU_DEGRADED = "GpuFailure", "GpuDegraded"
DISK_FAILURE, DISK_DEGRADED = "DiskFailure", "DiskDegraded"
PORTS_DEGRADED = "InfinibandDegraded"
FATAL = (GPU_FAILURE, DISK_FAILURE)
DEGRADED = (GPU_DEGRADED, DISK_DEGRADED, PORTS_DEGRADED)
PREEMPT = "Preempt"
"""The reason of `MAINTENANCE` on a spot VM that Azure is evicting."""

REPAIR_PORT = 2383
PROOF_PORT = 2384
"""A worker answers here with the digest of its request to join."""
CONTROLLERS = ("cluster-autoscaler", "cloud-controller-manager", "kilonode-repair")
"""The control plane's users whose names do not begin with `system:`."""

HARMLESS_XIDS = frozenset(
    (
        # A job's own errors, by NVIDIA's catalog or its device plugin. After 94, ECC's count speaks for the GPU.
        *(8, 11, 13, 25, 31, 32, 39, 40, 41, 45, 60, *range(68, 73), 75, 76, 77, 80, *range(82, 87), 88, 89, 94),
        *(*range(96, 106), 109, *range(126, 136), 139),
        # Notices.
        *(37, 38, 43, 44, 63, 66, 67, 92, 93, 106, 107, 121, 137, 141, 152, 153, 157, 160, 161),
    )
)
FATAL_XIDS = frozenset((48, 79, 95, 119, 120, 140, 143))
"""The GPU has stopped, or has corrupted its work. After any other Xid a job may yet finish."""
RESET_XIDS = frozenset((46, 62, 64, 74, 110, 136, 155, 156, 158))
"""NVIDIA's catalog asks for a reset of the GPU."""
RECOVERY_XID = 154
"""The driver names the cure that another fault needs."""


def template_tag(part: str, key: str) -> str:
    """The tag that gives a set's nodes a `label`, a `taint` or one of their `resources`. Its name takes no slash."""
    return f"{TEMPLATE_TAG}_{part}_{key.replace('_', '~2').replace('/', '_')}"


def node_template(tags: dict[str, str], part: str) -> dict[str, str]:
    prefix = template_tag(part, "")
    own = (key for key in tags if key.startswith(prefix))
    return {key.removeprefix(prefix).replace("_", "/").replace("~2", "_"): tags[key] for key in own}
