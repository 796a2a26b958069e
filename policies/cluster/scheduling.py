"""How the scheduler fills nodes."""

import re
from collections.abc import Iterator
from typing import Any

from kilonode.core.model.boot.flags import Program
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Resource, Stack, Unreadable, each, get
from kilonode.core.model.scheduler import enabled, profiles
from kilonode.core.quantities import boolean

from ..rule import Mismatch, Mismatches, as_rule, for_each
from ..workloads.readers.embedded import Config, configs
from .readers.roles import Roles

Scheduler = Machine | Config
"""A machine that should run one, or a config on its own."""
_DEFAULT = "default-scheduler"


def _schedulers(stack: Stack) -> list[Scheduler]:
    cluster = stack.view(Roles)
    return [*(cluster.schedulers or cluster.api_servers), *configs(stack, "KubeSchedulerConfiguration")]


def _profiles(scheduler: Scheduler) -> tuple[Resource, list[Any]]:
    if isinstance(scheduler, Config):
        return scheduler.resource, each(scheduler.settings, "profiles") or [{}]
    if not scheduler.holds("kube-scheduler"):
        problem = "found no kube-scheduler in any user data, wanted its settings. Start it from a unit written there."
        raise Unreadable(scheduler.resource, problem)
    return scheduler.resource, profiles(scheduler)


def _name(profile: Any) -> str:
    return str(get(profile, "schedulerName", default=_DEFAULT))


def _lapse(scheduler: Scheduler) -> Mismatches:
    if isinstance(scheduler, Machine) and (lapse := scheduler.lapse("kube-scheduler")):
        yield Mismatch(scheduler.resource, lapse, "a scheduler that runs on every boot")


def _arguments(profile: Any, plugin: str) -> Any:
    return next((get(entry, "args") for entry in each(profile, "pluginConfig") if get(entry, "name") == plugin), None)


def _spreading(profile: Any) -> Iterator[tuple[str, str]]:
    """What a profile does against packing, and what it should do."""
    strategy = get(_arguments(profile, "NodeResourcesFit"), "scoringStrategy")
    if (chosen := get(strategy, "type", default="LeastAllocated")) != "MostAllocated":
        yield f"scoring strategy {chosen}", "MostAllocated"
    if not enabled(profile, "NodeResourcesFit", "score"):
        yield "NodeResourcesFit's scoring off", "it on"
    if not any("gpu" in str(get(resource, "name")) for resource in each(strategy, "resources")):
        yield "no weight for GPUs", "nvidia.com/gpu in scoringStrategy.resources"
    if enabled(profile, "NodeResourcesBalancedAllocation", "score"):
        yield "NodeResourcesBalancedAllocation on", "it disabled"
    spread = _arguments(profile, "PodTopologySpread")
    by_default = get(spread, "defaultingType") != "List" or each(spread, "defaultConstraints")
    if by_default and enabled(profile, "PodTopologySpread", "score"):
        yield "default topology spreading on", "PodTopologySpread with defaultingType: List and no defaultConstraints"


@as_rule(
    "scheduler-bin-packing",
    what="The scheduler scores by MostAllocated, with GPUs weighted and the defaults that undo it turned off.",
    reason="Spreading kept idle nodes alive and starved large pods.",
    remedy="Change the KubeSchedulerConfiguration (cluster.scheduler.strategy: MostAllocated).",
    disagreement="kube-linter's `no-anti-affinity` wants every Deployment spread over hosts. That suits a "
    "service; on batch work it undoes packing, and keeps half-empty nodes alive.",
    cannot_see="Pods that spread themselves or name another scheduler, and whether a config outside user data is"
    " in use.",
    judges_files=True,
)
@for_each(_schedulers)
def bin_packing(scheduler: Scheduler, _: Stack) -> Mismatches:
    resource, configured = _profiles(scheduler)
    yield from _lapse(scheduler)
    for profile in configured:
        for found, wanted in _spreading(profile):
            yield Mismatch(resource, f"{found} in {_name(profile)}", wanted)


def _is_on(program: Program, gate: str) -> bool:
    """A gate may be given for its component, as `kube:Name`."""
    gates = {name.removeprefix("kube:"): value for name, value in program.mapped("feature-gates").items()}
    return bool(boolean(gates.get(gate, "")))


def _gang_apis(api: Program) -> list[str]:
    """The versions of scheduling.k8s.io that it serves beyond v1. A version's own entry outranks `api/all`."""
    served = {name: boolean(value or "true") for name, value in api.mapped("runtime-config").items()}
    versions = [name for name, on in served.items() if on and re.fullmatch(r"scheduling\.k8s\.io/v1[ab]\w+", name)]
    beta = "scheduling.k8s.io/v1beta1"
    return [*versions, beta] if served.get(beta, served.get("api/beta", served.get("api/all"))) else versions


def _has_native_gangs(scheduler: Machine, stack: Stack) -> bool:
    program = scheduler.user_data.programs["kube-scheduler"]
    for server in stack.view(Roles).api_servers:
        api = server.user_data.programs["kube-apiserver"]
        # No version of its API is served by default, and the scheduler waits for it for ever.
        if not (versions := _gang_apis(api)) or not _is_on(api, "GenericWorkload"):
            return False
        # Before 1.37, whose API is beta, gangs have a gate of their own.
        alpha = any(version.endswith(("v1alpha1", "v1alpha2")) for version in versions)
        if alpha and not _is_on(program, "GangScheduling"):
            return False
    return _is_on(program, "GenericWorkload")


def _version_skew(scheduler: Machine) -> Mismatches:
    """Coscheduling v0.N is kube-scheduler 1.N, which may trail the API servers by one minor and never lead them."""
    for script in scheduler.bakes:
        plugin = re.search(r"scheduler-plugins/kube-scheduler:v0\.(\d+)", script)
        api = re.search(r"(?i)(?:kubernetes\w*=\W?|/release/)v?1\.(\d+)", script)
        if plugin and api and int(api[1]) - int(plugin[1]) not in (0, 1):
            found = f"Coscheduling v0.{plugin[1]} with Kubernetes 1.{api[1]}"
            yield Mismatch(scheduler.resource, found, f"v0.{api[1]} or v0.{int(api[1]) - 1}")


@as_rule(
    "scheduler-gang",
    what="The scheduler starts a job's pods all together or not at all.",
    reason="Two jobs each got half of their pods and deadlocked.",
    remedy="Enable Coscheduling under plugins.multiPoint of default-scheduler (cluster.scheduler.gang: true). "
    "From Kubernetes 1.37, keep "
    "GenericWorkload=true in --feature-gates and scheduling.k8s.io/v1beta1 in --runtime-config.",
    cannot_see="Whether the scheduler's binary has the plugin, and the feature gates of a config that has no machine.",
    judges_files=True,
)
@for_each(_schedulers)
def gang(scheduler: Scheduler, stack: Stack) -> Mismatches:
    resource, configured = _profiles(scheduler)
    yield from _lapse(scheduler)
    ganged = [_name(profile) for profile in configured if enabled(profile, "Coscheduling", "permit", by_default=False)]
    # A config with no default profile is that of a second scheduler, which pods must ask for.
    is_second = isinstance(scheduler, Config) and _DEFAULT not in map(_name, configured)
    if _DEFAULT in ganged or (ganged and is_second):
        yield from _version_skew(scheduler) if isinstance(scheduler, Machine) else ()
    elif isinstance(scheduler, Config) or not _has_native_gangs(scheduler, stack):
        if ganged:
            yield Mismatch(resource, f"Coscheduling only in {', '.join(ganged)}", f"it in {_DEFAULT}, which pods get")
        else:
            wanted = "Coscheduling or Kubernetes' gang scheduling"
            yield Mismatch(resource, "a scheduler that places pods one by one", wanted)
