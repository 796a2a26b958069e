"""Refuses settings that a deployed stack cannot follow, before any resource is touched.

`core.refusals` says what is refused. `deployed.py` reads its facts from the state, and `wanted.py` from the settings.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import pulumi

from kilonode.core import findings, refusals
from kilonode.core.refusals import Refusal, compare
from kilonode.core.refusals.keys import Keys

from .. import config, releases
from ..addons import catalog
from ..config.stack import Stack
from ..engine import state
from ..engine.component import group_name
from .deployed import Deployed, deployed_hub
from .wanted import Wanted, wanted_hub

_NEW_GANGS = (
    "job manifests must change: Coscheduling cannot run on Kubernetes {}, which has gangs of its own. This update "
    "deletes every PodGroup of scheduling.x-k8s.io, and a pod that has only its label is then placed alone. Use a "
    "PodGroup of scheduling.k8s.io/v1beta1, and spec.schedulingGroup.podGroupName in each pod: see "
    "docs/researchers/jobs.md"
)


def enforce(found: Iterable[Refusal], outcome: str = "Nothing was changed") -> None:
    allowed, refused = refusals.allowed(), {}
    for refusal in found:
        if refusal.rule in allowed:
            _say_allowed(pulumi.runtime.get_root_resource(), refusal)
        else:
            refused[refusal[:3]] = f"refused ({refusal.rule}) {refusal.setting}: {refusal.reason}"
    if refused:
        last = f"{outcome}. docs/operators/changes.md says how to do this on purpose"
        if (names := {rule for rule, *_ in refused}) <= {*refusals.ROUTINE}:
            last = f"{outcome}. To do this on purpose, set {refusals.ALLOW}={','.join(sorted(names))} for one update"
        raise pulumi.RunError(findings.record("\n".join([*refused.values(), last]), refusals=[*refused]))


@cache
def _say_allowed(root: pulumi.Resource | None, refusal: Refusal) -> None:
    """Once for each run."""
    pulumi.log.warn(findings.record(f"allowed ({refusal.rule}) {refusal.setting}: {refusal.reason}", allowed=refusal))


def of_stack(stack: Stack, hub_id: str | None) -> list[Refusal]:
    """`hub_id` is the VNet of the stack that `cluster.hubStack` names."""
    found = of_hub(stack.location, stack.network, stack.hub)
    deployed = Deployed(stack.name, group_name(stack.name, "workers"))
    if not (cluster := stack.cluster):
        if deployed.members():
            reason = "is gone, and this update would delete etcd, its snapshots and every worker"
            found.append(Refusal("destroys-state", "cluster", reason))
        return found
    if not deployed.exists():
        return found
    hub = ("cluster.hubStack", hub_id)
    if stack.hub:
        hub = ("hub", None if state.children("Hub", "VirtualNetwork") else "a new hub")
    plan = stack.address_plan(cluster)
    objects = catalog.addon_objects(cluster, plan, stack.manifests, stack.name, any(deployed.older_workers(cluster)))
    wanted = Wanted(stack.name, "", stack.location, stack.zones, stack.network, cluster, plan, objects, hub)
    return found + of_cluster(deployed, wanted)


def of_hub(location: str, ranges: config.Network, hub: config.Hub | None) -> list[Refusal]:
    return compare(deployed_hub(), wanted_hub(location, ranges, hub) if hub else {})


def of_cluster(deployed: Deployed, wanted: Wanted) -> list[Refusal]:
    return compare(deployed.facts(wanted), wanted.facts) if deployed.exists() else []


def same_keys(deployed: Deployed, *secrets: Mapping[str, pulumi.Output[str]]) -> pulumi.Output[list[pulumi.Resource]]:
    """Ends the program if the vault is to hold other keys. Only the engine has them, so the vault waits."""

    async def check() -> list[pulumi.Resource]:
        found: list[Refusal] = []
        for file, key in deployed.keys().items():
            # A key that a preview does not know is a new one, and resolves to None.
            stored = [{file: await files[file].future()} for files in secrets if file in files]
            for files in stored or [{}]:
                found += Keys("", {file: key}).refusals(Keys("", files))
        enforce(found, "No key in the vault was changed")
        return []

    return pulumi.Output.from_input(check())


def before_deletions(deployed: Deployed, wanted: Wanted, steps: Sequence[pulumi.Resource]) -> None:
    """Asks Azure again about the sets that are to go, since a job may have started one while `steps` took their hour.

    The engine deletes last of all, and not after the program has failed.
    """
    names = {name for pool in wanted.pools.values() for name in pool.sets}
    if pulumi.runtime.is_dry_run() or not (going := {name for name in deployed.scale_sets() if name not in names}):
        return

    async def check() -> None:
        await pulumi.Output.all(*(step.urn for step in steps)).future()
        pools = await deployed.pools_later({name.rpartition("-")[0] for name in going})
        enforce(compare(pools, wanted.pools), "The rest of the update is done, and nothing was deleted")

    pulumi.Output.all(check())  # The program waits for every output.


def warn(deployed: Deployed, cluster: config.Cluster) -> None:
    """Of what may be harmful or not."""
    version = deployed.version()
    if not cluster.teams and any(pool.spares for pool in cluster.pools.values()):
        pulumi.log.warn("spares hold nodes back only from the teams' queues, and this cluster has no teams")
    if version and cluster.gangs == "native" and releases.release(version).coscheduling:
        pulumi.log.warn(_NEW_GANGS.format(releases.minor(cluster.release.kubernetes)))
