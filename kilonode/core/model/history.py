"""Whether a pod's data reaches the pod that follows it."""

from typing import Any

from kilonode.core.model.resources import peek

_LASTING = ("persistentVolumeClaim", "hostPath", "nfs")
_HAND_OVER = {"take-history", "give-history"}


def is_on_a_volume(workload: Any) -> bool:
    """`workload` is the spec of a Deployment or the like."""
    volumes = peek(workload, "template", "spec", "volumes") or []
    return bool(
        peek(workload, "volumeClaimTemplates") or any(peek(each, kind) for each in volumes for kind in _LASTING)
    )


def is_handed_over(workload: Any) -> bool:
    """By our two containers. Recreate makes the next pod only once this one is gone."""
    names = {str(peek(each, "name")) for each in peek(workload, "template", "spec", "initContainers") or []}
    return names >= _HAND_OVER and peek(workload, "strategy", "type") != "Recreate"
