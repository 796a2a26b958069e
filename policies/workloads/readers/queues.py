"""The teams of a stack, and the flavors to which their queues admit a job."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from kilonode.core.model.resources import Resource, Stack, each, get, peek
from kilonode.core.names import TEAM_LABEL
from kilonode.core.quantities import quantity
from kilonode.core.shares import Shares

from .cluster import home_of, known
from .objects import api_group, of_kind
from .pods import Pod, Workload

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
# Kueue admits each pod of any other kind by itself.
_WHOLE = {
    "batch": "Job CronJob",
    "jobset.x-k8s.io": "JobSet",
    "kubeflow.org": "JAXJob MPIJob PyTorchJob TFJob",
    "trainer.kubeflow.org": "TrainJob",
    "ray.io": "RayCluster RayJob",
}
Quota = Mapping[str, float]


class Queues:
    def __init__(self, stack: Stack) -> None:
        cohorts = of_kind(stack, "Cohort")
        self.shares = Shares.among(known(cohort.inputs) for cohort in cohorts) or Shares({}, {}, {})
        spaces = (known(each.inputs).get("metadata") or {} for each in of_kind(stack, "Namespace") if not each.file)
        self.teams: dict[str, dict[str, Any]] = {
            str(space.get("name")): space["labels"] for space in spaces if TEAM_LABEL in (space.get("labels") or {})
        }
        """The labels of each team's namespace."""
        queues = {peek(queue.inputs, "metadata", "name"): queue for queue in of_kind(stack, "ClusterQueue")}
        self.own = {team: _quotas(queues[team]) for team in self.shares.placed if team in queues}
        """For each team, its quota of each flavor that it may use."""
        self.whole: dict[str, Counter[str]] = {}
        """For each flavor, what all teams and their cohort have."""
        for quotas in (*self.own.values(), *map(_quotas, cohorts)):
            for flavor, quota in quotas.items():
                self.whole.setdefault(flavor, Counter()).update(quota)

    def teams_of(self, resource: Resource) -> list[str]:
        """Its team. For a file that names no namespace, every team."""
        home = home_of(resource)
        if home is None:
            return list(self.teams)
        return [home] if home in self.teams else []

    def admit_whole(self, job: Workload) -> bool:
        """Whether a team's own queue holds the job's GPU pods to one flavor."""
        is_ours = job.resource.get("metadata", "labels", QUEUE_LABEL, default="default") == "default"
        is_whole = job.kind in _WHOLE.get(api_group(job.resource), "").split()
        return is_ours and is_whole and any(team in self.own for team in self.teams_of(job.resource))


def covers(quota: Quota, pods: Sequence[Pod]) -> bool:
    def asked(name: str) -> float:
        return sum(pod.count * (1 if name == "pods" else pod.requests.get(name, 0)) for pod in pods)

    return bool(quota) and all(asked(name) <= amount * (1 + 1e-9) for name, amount in quota.items())


def _quotas(holder: Resource) -> dict[str, Quota]:
    return {
        str(get(flavor, "name")): {
            str(get(quota, "name")): quantity(get(quota, "nominalQuota")) for quota in each(flavor, "resources")
        }
        for group in holder.each("spec", "resourceGroups")
        for flavor in each(group, "flavors")
    }
