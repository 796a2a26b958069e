"""Which workloads are jobs of several GPU pods, and how their pods talk."""

from contextlib import suppress

from kilonode.core.model.resources import Stack, Unreadable, each, get
from kilonode.core.names import GPU

from ..rule import Mismatch, Mismatches, as_rule, for_each
from .readers.pods import Pod, Workload, daemon_sets, workloads
from .readers.runtimes import pods_of

INDEPENDENT = "kilonode/independent-pods"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
# The ends of the kinds whose replicas serve alone, so that half of them is no deadlock.
_SERVING = (
    *("Deployment", "DeploymentConfig", "ReplicaSet", "ReplicationController", "DaemonSet", "PodTemplate"),
    *("Rollout", "CloneSet", "Service", "Server", "ServingRuntime"),
)


def serves(workload: Workload) -> bool:
    return workload.kind.endswith(_SERVING)


def is_independent(workload: Workload) -> bool:
    return "true" in workload.annotated(INDEPENDENT)


def gpu_pods(workload: Workload) -> list[Pod]:
    """The job's GPU pods, if several must run at once."""
    if serves(workload):
        return []
    with suppress(Unreadable):  # Of a lone pod, nothing more need be readable.
        if sum(pod.count for pod in workload.pods) < 2:
            return []
    pods = [pod for pod in workload.pods if pod.uses_gpus]
    if not pods or is_independent(workload):
        return []
    pods = [pod for pod in pods if pod.count]
    return pods if sum(pod.count for pod in pods) > 1 else []


def _has_flannel(stack: Stack) -> bool:
    pods = (pod for agent in stack.view(daemon_sets) for pod in agent.readable_pods)
    return any("flannel" in program for pod in pods for program in pod.programs)


@as_rule(
    "overlay-bypass",
    what="Beside Flannel, a job of several GPU pods uses the host network.",
    reason="Flannel carried about 2 Gbit/s, against 10 to 15 between hosts.",
    remedy="Set hostNetwork: true and dnsPolicy: ClusterFirstWithHostNet on the job's pods.",
    cannot_see="A Flannel that is not in the input, its backend, and a second network such as InfiniBand.",
    disagreement="kube-linter's `host-network` and Polaris's `hostNetworkSet` forbid this fix, as the pod can "
    "then reach the node's identity. Native pod addresses give the speed without that risk.",
    level="advisory",
)
@for_each(workloads)
def overlay_bypass(job: Workload, stack: Stack) -> Mismatches:
    # A TrainJob's network is its runtime's choice.
    if job.kind != "TrainJob" and stack.view(_has_flannel) and not all(pod.on_host_network for pod in gpu_pods(job)):
        yield Mismatch(job.resource, "GPU pods that talk through Flannel", "hostNetwork: true")


@as_rule(
    "shared-memory",
    what="A pod that has several GPUs, or is one of a job's several GPU pods, should mount /dev/shm.",
    reason="A container gets 64 MB there. NCCL and PyTorch's data loaders need more, and crash with a bus error.",
    remedy="Mount a volume with emptyDir: {medium: Memory} at /dev/shm.",
    cannot_see="What the program uses, and a mount that an operator adds.",
    level="advisory",
)
@for_each(workloads)
def shared_memory(job: Workload, stack: Stack) -> Mismatches:
    # KubeRay mounts it by itself. gang-required reports a job that cannot be read.
    if job.kind.startswith("Ray") or job.kind.endswith(("DaemonSet", "Runtime")):
        return
    with suppress(Unreadable):
        for pod in pods_of(job, stack):
            paths = {get(mount, "mountPath") for one in pod.containers for mount in each(one, "volumeMounts")}
            is_small = paths.isdisjoint(("/dev/shm", "/dev/shm/")) and not get(pod.spec, "hostIPC")
            if is_small and (pod.requests.get(GPU, 0) > 1 or (pod.uses_gpus and gpu_pods(job))):
                yield Mismatch(job.resource, "GPU pods with 64 MB of shared memory", "a volume at /dev/shm")
