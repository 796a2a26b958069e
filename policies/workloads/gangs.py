"""Whether a job's pods start together, and whether they can start at all."""

from typing import Any, NamedTuple

from kilonode.core.model.resources import Resource, Stack, Unreadable, each, get, whole

from ..rule import Mismatch, Mismatches, as_rule, for_each
from .jobs import INDEPENDENT, gpu_pods, is_independent, serves
from .readers.markers import DEFAULT, LABEL, RETIRED_LABELS, Gangs, Schedulers, markers, scheduler_of
from .readers.objects import api_group, mapping
from .readers.pod_groups import Gang, PodGroups
from .readers.pods import Pod, Workload, workloads
from .readers.pools import GPU, Pools
from .readers.runtimes import reference, runtime_of

_RAY_GANG = "ray.io/gang-scheduling-enabled"
_VOLCANO_MINIMUM = "scheduling.volcano.sh/group-min-member"
_UNHEARD = "Ask for the gang in the way that its scheduler reads, as in docs/researchers/jobs.md."
_COVERS, _STARTS = "a gang that covers them all", "a gang that can start"


class Gap(NamedTuple):
    found: str
    wanted: str = _COVERS
    remedy: str = ""


@as_rule(
    "gang-required",
    what="A job of several GPU pods has a gang that covers them all, that can be reached, and that its scheduler "
    "reads.",
    reason="Two jobs each got half of their pods, and each waited for the other's GPUs.",
    remedy="Add a PodGroup whose minMember is the number of pods, and label them scheduling.x-k8s.io/pod-group. "
    "From Kubernetes 1.37, set its schedulingPolicy.gang.minCount, and name it in their schedulingGroup. "
    'If the pods do not wait for each other, annotate the job kilonode/independent-pods: "true".',
    cannot_see="Without a stack, the cluster's schedulers and pools. With one, taints, quotas, shared GPUs and "
    "what else runs on the nodes. Nor an operator's own gang setting, a JobSet's start order, YuniKorn's task "
    "groups, or GPUs claimed through dynamic resource allocation.",
)
@for_each(workloads)
def gang(job: Workload, stack: Stack) -> Mismatches:
    try:
        gap = _gap(job, stack)
    except Unreadable:
        # Only a job of GPU pods has to show its gang.
        if serves(job) or not any(pod.uses_gpus for pod in job.pods):
            return
        raise
    if gap:
        count = sum(pod.count for pod in job.pods if pod.uses_gpus)
        pods = f"{count} GPU pod{'' if count == 1 else 's'} and " if count else ""
        yield Mismatch(job.resource, pods + gap.found, gap.wanted, gap.remedy)


def _gap(job: Workload, stack: Stack) -> Gap | None:
    together = gpu_pods(job)
    if job.kind == "TrainJob":
        return _runtime_gap(job, stack) if together else None
    # Volcano's Job makes its own PodGroup, whatever its pods name.
    if _is_volcano_job(job) or not any(any(markers(pod)) for pod in job.pods):
        return _own_gap(job, together, stack)
    joined = {pod: stack.view(PodGroups).joined(pod) for pod in job.pods if pod.count}
    for pod, found in joined.items():
        if isinstance(found, str) and (pod.uses_gpus or together) and not serves(job):
            is_absent = found.endswith("not in the input")
            return Gap(found, _STARTS, "Add that PodGroup, or check its file with the job." if is_absent else _UNHEARD)
    gangs = {pod: found for pod, found in joined.items() if isinstance(found, Gang)}
    if together and (any(pod not in gangs for pod in together) or len({gangs[pod] for pod in together}) > 1):
        return Gap("not all of them in one gang", remedy="Name the same PodGroup in each template of GPU pods.")
    waits = not serves(job) and not is_independent(job)
    for pod, found in gangs.items():
        covered = waits and pod.uses_gpus
        if gap := _ordered(job, found.group.minimum) or _gang_gap(found, stack, covered=covered):
            return gap
    return None


def _gang_gap(gang: Gang, stack: Stack, *, covered: bool) -> Gap | None:
    """Each gang is judged once, however many workloads are in it."""
    groups, group = stack.view(PodGroups), gang.group
    source, minimum, reserved = f"the minimum of gang {gang.marker.name}", group.minimum, get(group.reserved, GPU)
    key = _unreachable, gang.name, minimum, str(reserved)
    gap = stack.once(key, lambda: _unreachable(source, minimum, groups.namesakes(gang), stack, reserved))
    if gap or not covered:
        return gap
    return stack.once((_uncovered, gang.name, group), lambda: _uncovered(source, minimum, groups.members(gang)))


def _uncovered(source: str, minimum: int, members: list[Pod]) -> Gap | None:
    # An MPI launcher may be created only once its workers run, so a gang need not wait for it.
    needed = sum(pod.count for pod in members if pod.uses_gpus or "Launcher" not in pod.path)
    if max(minimum, 1) >= needed:
        return None
    return Gap(f"{source} at {minimum} of {needed}", remedy=f"Raise that minimum to {needed}.")


def _unreachable(source: str, minimum: int, members: list[Pod], stack: Stack, reserved: Any = None) -> Gap | None:
    if any(pod.is_on_every_node for pod in members):
        return None
    if minimum > (most := sum(pod.most for pod in members)):
        found = f"{source} at {minimum}, but only {most} of its pods will exist, so it can never start"
        return Gap(found, _STARTS, f"Lower that minimum to {most}, or run {minimum} pods at once.")
    if shortfall := stack.view(Pools).shortfall(members, minimum, reserved):
        remedy = "Make the job smaller, or its pool larger (cluster.pools.NAME.max)."
        return Gap(f"{source} at {minimum}, but {shortfall}, so it can never start", _STARTS, remedy)
    return None


def _ordered(job: Workload, minimum: int) -> Gap | None:
    if job.kind != "StatefulSet" or minimum < 2 or sum(pod.count for pod in job.pods) < 2:
        return None
    policy = job.resource.get("spec", "podManagementPolicy", default="OrderedReady")
    found = f"podManagementPolicy {policy}, whose first pod waits for a gang that is never created"
    return None if policy == "Parallel" else Gap(found, "Parallel", "Set podManagementPolicy: Parallel.")


def _is_volcano_job(job: Workload) -> bool:
    return job.kind in ("Job", "CronJob") and api_group(job.resource) == "batch.volcano.sh"


def _own_gap(job: Workload, together: list[Pod], stack: Stack) -> Gap | None:
    """For a job whose pods name no gang. Its controller may make one."""
    if (asked := _own_gang(job, stack.view(Schedulers)) if job.pods else None) is None:
        return _no_gang(job, together)
    source, given, deafness = asked
    minimum = whole(given, job.resource, source)
    if deafness:
        return Gap(deafness, _STARTS, _UNHEARD) if together else None
    gap = _ordered(job, minimum) or _unreachable(source, minimum, job.pods, stack)
    return gap or (_uncovered(source, minimum, job.pods) if together else None)


def _own_gang(job: Workload, schedulers: Schedulers) -> tuple[str, Any, str | None] | None:
    """What sets the minimum of that gang, the minimum, and why no scheduler would act on it."""
    resource = job.resource

    def without_volcano(written: str, default: str) -> str | None:
        deaf = (schedulers.deafness(scheduler_of(pod, default), Gangs.VOLCANO, written) for pod in job.pods)
        return next(filter(None, deaf), None)

    def without(written: str, *gangs: Gangs) -> str | None:
        lacking = f"{written}, but the cluster runs no scheduler with {' or '.join(gangs)}"
        return lacking if schedulers.lacks(*gangs) else None

    if _is_volcano_job(job):
        spec = resource.get("spec", "jobTemplate", "spec") or resource.get("spec")
        by_task = (get(task, "minAvailable", default=get(task, "replicas", default=1)) for task in each(spec, "tasks"))
        minimum = get(spec, "minAvailable") or sum(whole(count, resource, "minAvailable") for count in by_task)
        return "minAvailable", minimum, without_volcano("a Job's gang", str(get(spec, "schedulerName") or "volcano"))
    if (minimum := resource.get("spec", "runPolicy", "schedulingPolicy", "minAvailable")) is not None:
        return "minAvailable", minimum, without("minAvailable", Gangs.COSCHEDULING, Gangs.VOLCANO)
    if gangs := _policy_gangs(resource):
        return "its gang", sum(pod.count for pod in job.pods), without("a podGroupPolicy", *gangs)
    if job.kind.startswith("Ray") and str(resource.get("metadata", "labels", _RAY_GANG)).lower() == "true":
        return "its gang", sum(pod.count for pod in job.pods), without(f"the label {_RAY_GANG}", *Gangs)
    if job.kind in ("Job", "StatefulSet") and (minimum := resource.get("metadata", "annotations", _VOLCANO_MINIMUM)):
        written = f"the annotation {_VOLCANO_MINIMUM}"
        return written, minimum, without_volcano(written, DEFAULT)
    return None


def _no_gang(job: Workload, together: list[Pod]) -> Gap | None:
    for pod in job.pods if not serves(job) and not is_independent(job) else ():
        # Even one pod that has it was meant for a gang.
        if (label := next((key for key in RETIRED_LABELS if key in pod.labels), None)) and pod.uses_gpus:
            return Gap(f"only the label {label}, which Coscheduling no longer reads", remedy=f"Rename it to {LABEL}.")
    if not together:
        return None
    if job.resource.get("metadata", "labels", _RAY_GANG) is not None:
        remedy = 'Set it to "true".' if job.kind.startswith("Ray") else ""
        return Gap(f'no gang, as the label {_RAY_GANG} counts only on a Ray resource and as "true"', remedy=remedy)
    if any(value is True for value in job.annotated(INDEPENDENT)):
        return Gap(f"no gang, and {INDEPENDENT} without the quotes that an annotation needs", remedy='Write "true".')
    return Gap("no gang", remedy=_for_an_operator(job))


def _for_an_operator(job: Workload) -> str:
    """Empty for a kind whose PodGroup the user writes."""
    if api_group(job.resource) == "kubeflow.org":
        return "Set runPolicy.schedulingPolicy.minAvailable to the number of pods."
    return f'Label it {_RAY_GANG}: "true".' if api_group(job.resource) == "ray.io" else ""


def _policy_gangs(runtime: Resource) -> list[Gangs]:
    policy = mapping(runtime.inputs, "spec", "podGroupPolicy")
    kinds = {"coscheduling": Gangs.COSCHEDULING, "volcano": Gangs.VOLCANO}
    return [gangs for key, gangs in kinds.items() if isinstance(get(policy, key), dict)]


def _runtime_gap(job: Workload, stack: Stack) -> Gap | None:
    """A TrainJob has a gang if its runtime asks for one."""
    if not (runtime := runtime_of(job, stack)):
        return Gap(f"{' '.join(reference(job))}, which is not in the input", remedy="Check the runtime's file with it.")
    if not (gangs := _policy_gangs(runtime)):
        return Gap(f"no podGroupPolicy in {runtime.label}", remedy="Set the runtime's podGroupPolicy.coscheduling.")
    if stack.view(Schedulers).lacks(*gangs):
        return Gap(f"a podGroupPolicy for {gangs[0]}, which the cluster does not run", _STARTS, _UNHEARD)
    return _unreachable("its gang", sum(pod.count for pod in job.pods), job.pods, stack)
