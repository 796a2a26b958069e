"""The Kubernetes objects that take people's jobs or data with them when they are deleted."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from kilonode.core.model.values import at, items
from kilonode.core.names import FILE_SYSTEM_LABEL, TEAM_LABEL
from kilonode.core.refusals import Refusal

_GANGS = "podgroups.scheduling.x-k8s.io"
_FILE_SYSTEMS = "cluster.fileSystems."
_RETENTION = "spec.persistentVolumeClaimRetentionPolicy"
# By API group and kind: what goes with it.
_HELD = {
    "core:Namespace": "every job, claim and Secret in it",
    "apiextensions.k8s.io:CustomResourceDefinition": "every object of its kind",
    "core:PersistentVolumeClaim": "its data, unless the volume is retained",
    "core:PersistentVolume": "its claim's way to the data",
    "apps:StatefulSet": "its claims",
}
REPLACED_FOR = {
    "apps:StatefulSet": "podManagementPolicy revisionHistoryLimit selector serviceName volumeClaimTemplates",
    "core:PersistentVolume": "awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker "
    "gcePersistentDisk glusterfs hostPath iscsi local nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO "
    "storageos vsphereVolume",
    "core:PersistentVolumeClaim": "accessModes selector storageClassName volumeName",
}
"""The keys of `spec` for which pulumi-kubernetes deletes such an object and makes it again."""


@dataclass(frozen=True)
class Holder:
    kind: str
    name: str
    setting: str
    digests: dict[str, str]
    """Of each key of `REPLACED_FOR` that it has."""
    is_deleted_whole: bool = True
    """False for a StatefulSet that leaves its claims behind."""
    replicas: float = 0
    loses_claims_as_it_shrinks: bool = False

    @classmethod
    def of(cls, body: Any) -> Self | None:
        """None for an object that holds nothing."""
        if (kind := kind_of(body)) not in _HELD:
            return None
        name, namespace = str(at(body, "metadata.name")), at(body, "metadata.namespace")
        values = {key: at(body, f"spec.{key}") for key in REPLACED_FOR.get(kind, "").split()}
        digests = {key: _digest(value) for key, value in values.items() if value is not None}
        if kind == "core:Namespace" and TEAM_LABEL in (at(body, "metadata.labels") or {}):
            return cls(kind, name, f"cluster.teams.{name}", digests)
        if name == _GANGS:
            return cls(kind, name, "cluster.kubernetesVersion or cluster.scheduler.gang", digests)
        name = f"{namespace}/{name}" if namespace else name
        if file_system := (at(body, "metadata.labels") or {}).get(FILE_SYSTEM_LABEL):
            return cls(kind, name, f"{_FILE_SYSTEMS}{file_system}", digests) if namespace else None
        if kind != "apps:StatefulSet":
            return cls(kind, name, "cluster.manifests", digests)
        if not items(body, "spec.volumeClaimTemplates"):
            return None
        deleted, scaled = (at(body, f"{_RETENTION}.{key}") == "Delete" for key in ("whenDeleted", "whenScaled"))
        replicas = count if isinstance(count := at(body, "spec.replicas"), int | float) else 1
        return cls(kind, name, "cluster.manifests", digests, deleted, replicas, scaled)

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        what = f"the {self.kind.partition(':')[2]} {self.name}"
        if new and new.digests == self.digests:
            if new.loses_claims_as_it_shrinks and new.replicas < self.replicas:
                reason = (
                    f"would delete the claims of the replicas that {what} loses. To keep them, set whenScaled: Retain"
                )
                yield Refusal("kills-jobs", self.setting, reason)
        elif self.setting.startswith(_FILE_SYSTEMS):
            reason = f"would delete {what}. Its files stay, but a job that mounts it could not start again"
            yield Refusal("kills-jobs", self.setting, f"{reason}. End those jobs first, or the update waits for them")
        elif self.is_deleted_whole:
            yield Refusal("kills-jobs", self.setting, f"would delete {what}, and {_HELD[self.kind]}. {self._way(new)}")

    def _way(self, new: Self | None) -> str:
        if new:
            keys = sorted(key for key in self.digests | new.digests if self.digests.get(key) != new.digests.get(key))
            return f"Its {', '.join(keys)} cannot change in place, so add another beside it"
        if self.name == _GANGS:
            return "A waiting job would lose its gang, and job manifests must change: see docs/researchers/jobs.md"
        return "To keep it, have it in cluster.manifests"


def kind_of(body: Any) -> str:
    """With the API group, since a custom kind may share a name with one of Kubernetes' own."""
    return f"{str(at(body, 'apiVersion')).rpartition('/')[0] or 'core'}:{at(body, 'kind')}"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]
