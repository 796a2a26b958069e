"""What it means for a namespace to be a team's, and for its queue and its share to change."""

from collections.abc import Iterator
from typing import Any

from kilonode.changes import pods
from kilonode.changes.effects import Effect, Harm, counted, listed
from kilonode.changes.surroundings import Surroundings, cluster_of
from kilonode.changes.update import Step
from kilonode.core import team_policy
from kilonode.core.model.values import at
from kilonode.core.names import COHORT, TEAM_LABEL
from kilonode.core.report import Resource
from kilonode.core.shares import Nodes


def of_namespace(step: Step, around: Surroundings) -> Iterator[Effect]:
    old, new = _labels(step.old), _labels(step.new)
    if TEAM_LABEL in old and TEAM_LABEL not in new:
        text = "is no longer a team's: its pods go on, and new ones lose the team's limits and its queue"
        yield Effect(Harm.CUTS_OFF, text)
    if TEAM_LABEL not in new or around.is_first(step):
        return
    if TEAM_LABEL not in old:
        text = "becomes a team's: running pods go on, but new ones with hostPath, privileged, hostNetwork and the like"
        yield Effect(Harm.CHANGES if step.op == "create" else Harm.CUTS_OFF, f"{text} are refused")
    elif _may_use_host_network(step.old) and not _may_use_host_network(step.new):
        yield Effect(Harm.CUTS_OFF, "running pods go on, but new ones with hostNetwork or a hostPort are refused")
    else:
        return
    inside = around.workloads.get((cluster_of(step.resource), str(at(step.resource.inputs, "metadata.name"))), [])
    if refused := [f"{pods.label(one)} ({why})" for one in inside if (why := _refused(one, around))]:
        yield Effect(Harm.CUTS_OFF, f"the pods of {listed(refused)} could not be made again")
    if step.op == "create":
        text = "if the namespace exists already, as one that kubectl made, the update fails, since Pulumi adopts none"
        yield Effect(Harm.CHANGES, text)


def of_workload(workload: Resource, around: Surroundings) -> Iterator[Effect]:
    if why := _refused(workload, around):
        yield Effect(Harm.CUTS_OFF, f"its namespace is a team's, which refuses its new pods ({why})")


def of_queues(step: Step, around: Surroundings) -> Iterator[Effect]:
    """Nothing for an object that is not one of the teams' queues, flavors or cohorts."""
    if not step.resource.type.startswith("kubernetes:kueue.x-k8s.io/") or not (shares := around.shares(step)):
        return
    (old, new), kind, name = shares, step.resource.inputs["kind"], at(step.resource.inputs, "metadata.name")
    if kind == "ClusterQueue" and step.new and name in new.placed:
        was, now = old.placed.get(name, {}) if old else {}, new.placed[name]
        if was == now:
            yield Effect(Harm.CHANGES, "changes where the team's jobs may run or borrow. Running jobs go on")
        elif any(now.get(flavor, 0) < nodes for flavor, nodes in was.items()):
            text = f"the share goes from {_share(was)} to {_share(now)}, and no VM is touched. Running jobs go on, "
            yield Effect(Harm.RESTARTS, f"{text}but those beyond it are then borrowers, which an owner can preempt")
        else:
            text = f"the share goes from {_share(was)} to {_share(now)}, and no VM is touched"
            yield Effect(Harm.CHANGES, f"{text}. The team's jobs can preempt borrowers there")
    elif kind == "Cohort" and step.op == "update" and str(name).startswith(COHORT):
        yield Effect(Harm.CHANGES, f"leaves {counted(sum(new.unowned.values()), 'node')} in no share, for any team")
    elif kind == "ResourceFlavor" and step.op == "update" and name in new.flavors:
        yield Effect(Harm.CHANGES, "changes which jobs are admitted to these nodes. Running jobs go on")


def of_chart(step: Step, around: Surroundings) -> Iterator[Effect]:
    if (name := step.resource.inputs.get("name")) not in ("kueue", "jobset"):
        return
    if step.op == "update":
        yield Effect(Harm.CHANGES, f"restarts {name}. Running jobs go on, and new ones wait for it")
    elif step.old:
        yield Effect(Harm.DESTROYS, f"uninstalls {name}, and nothing looks after its jobs any longer")
    elif name == "kueue" and not around.is_first(step):
        text = "installs kueue. The teams' new jobs wait in its queues. Those that run go on, and use no share"
        yield Effect(Harm.CHANGES, text)
    else:
        yield Effect(Harm.ADDS, f"installs {name} on the system pool")


def _share(nodes: Nodes) -> str:
    return listed(f"{count:,} of {flavor}" for flavor, count in nodes.items()) or "nothing"


def _labels(namespace: Resource | None) -> dict[str, Any]:
    labels = at(namespace and namespace.inputs, "metadata.labels")
    return labels if isinstance(labels, dict) else {}


def _may_use_host_network(namespace: Resource | None) -> bool:
    return team_policy.may_use_host_network(_labels(namespace))


def _refused(workload: Resource, around: Surroundings) -> str:
    name = pods.namespace(workload)
    namespace = around.find("Namespace", name, workload)
    if TEAM_LABEL not in _labels(namespace):
        return ""
    found: list[str] = []
    for spec in pods.specs(workload):
        priority_class = around.find("PriorityClass", spec.get("priorityClassName"), workload)
        found += team_policy.refused(spec, _labels(namespace), at(priority_class and priority_class.inputs, "value"))
    return ", ".join(dict.fromkeys(found))
