"""What a Node should look like: its cordon, our own taints, and the labels and taints of its pool."""

from dataclasses import replace

from kilonode.core import names

from ...client import Json
from . import faults
from .actions import Change
from .faults import Severity
from .fleet import Limits, Node, ScaleSet
from .ledger import Ledger
from .worker import Worker

_PREFLIGHT = {"key": names.PREFLIGHT_TAINT, "effect": "NoSchedule"}
# Kubernetes then ends the terminating pods of a node that is not ready, so that their jobs can start others.
_OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "value": "kilonode", "effect": "NoSchedule"}
# A VM of state format 2 registers with these, and no job tolerates them.
_OF_A_TEAM = {f"{kind}:{names.TEAM_LABEL}" for kind in ("label", "taint")}


def change(worker: Worker, ledger: Ledger, limits: Limits) -> Change | None:
    node = wanted = worker.node
    events: list[tuple[str, str]] = []
    if why := _why_cordoned(worker, ledger, limits):
        if not node.unschedulable:
            wanted = replace(wanted, unschedulable=True, cordoned_for=why.partition(".")[0] or "Unknown")
            events.append(("Cordoned", why))
    elif node.cordoned_for and (why := _why_uncordoned(worker, limits)):
        wanted = replace(wanted, unschedulable=False, cordoned_for="")
        events.append(("Uncordoned", why))

    if names.GPU_LABEL in node.labels and not faults.has_passed(node):
        # The kubelet sets it only on a new Node, and the preflight runs at each boot.
        if not node.has_taint(names.PREFLIGHT_TAINT):
            wanted = replace(wanted, taints=[*wanted.taints, _PREFLIGHT])
    elif node.has_taint(names.PREFLIGHT_TAINT) and faults.has_passed(node) and not _is_faulty(node):
        wanted = replace(wanted, taints=[each for each in wanted.taints if each["key"] != names.PREFLIGHT_TAINT])
        events.append(("PreflightPassed", "Its GPUs and its local disk work"))

    # Once Azure has restarted the VM, nothing of its pods still runs.
    is_dead = bool(worker.case and worker.case.climbed and worker.pods and not node.is_ready)
    is_dead = is_dead or (limits.enabled and _is_given_up(worker))
    if is_dead and not node.has_taint(_OUT_OF_SERVICE["key"]):
        wanted = replace(wanted, taints=[*wanted.taints, _OUT_OF_SERVICE])
    elif not is_dead and _OUT_OF_SERVICE in node.taints:
        wanted = replace(wanted, taints=[each for each in wanted.taints if each != _OUT_OF_SERVICE])

    if worker.scale_set:
        wanted = _as_its_pool(wanted, worker.scale_set, is_busy=bool(worker.pods))
    return None if wanted is node else Change(node, wanted, events)


def _is_given_up(worker: Worker) -> bool:
    """Whether jobs have deleted their pods on a silent node. A JobSet restarts only once the last of those has gone.

    The node may still run them, which a Job allows and a StatefulSet does not.
    """
    ending = [pod for pod in worker.pods if pod.terminating]
    is_silent = worker.is_ours and worker.node.status("Ready") == "Unknown"
    return is_silent and bool(ending) and all(pod.of_a_job for pod in ending)


def _is_faulty(node: Node) -> bool:
    return any(node.status(kind) == "True" for kind in (*names.FATAL, *names.DEGRADED))


def _why_cordoned(worker: Worker, ledger: Ledger, limits: Limits) -> str:
    fault = worker.fault
    if worker.is_in_step and worker.case:
        return f"{worker.case.reason}. Azure is working on its VM"
    if worker.node.name in ledger.waiting:
        return "Update. It takes its scale set's revision once it is idle"
    if not (limits.enabled and fault) or worker.is_spared:
        return ""
    # A spot VM shuts down within seconds of its notice.
    if fault.severity == Severity.SILENT and (notice := faults.notice(worker.node)):
        return str(notice)
    if not worker.counts:
        return ""
    # Kubernetes has tainted a silent node already. Ours keeps it closed when it returns from its restart.
    return str(fault) if fault.severity != Severity.SILENT or worker.is_due else ""


def _why_uncordoned(worker: Worker, limits: Limits) -> str:
    if not limits.enabled:
        return "Repair is off"
    if worker.is_spared:
        return "Most of its pool has the same problem"
    return "" if worker.fault else "The problem is gone"


def _as_its_pool(node: Node, scale_set: ScaleSet, is_busy: bool) -> Node:
    """Returns the same object if nothing differs."""
    had = scale_set.ever_managed | _OF_A_TEAM if node.managed is None else node.managed.split()
    keys = managed_keys(scale_set.labels, scale_set.taints)
    labels = {key: value for key, value in node.labels.items() if f"label:{key}" not in had} | scale_set.labels
    taints = [each for each in node.taints if (key := f"taint:{each['key']}") not in had and key not in keys]
    for taint in scale_set.taints:
        # A new NoExecute would evict the node's jobs.
        is_harmful = is_busy and taint["effect"] == "NoExecute" and taint not in node.taints
        taints.append(taint | {"effect": "NoSchedule"} if is_harmful else taint)
    managed = " ".join(sorted(keys))
    has_taints = len(taints) == len(node.taints) and all(each in node.taints for each in taints)
    if has_taints and (labels, managed) == (node.labels, node.managed):
        return node
    return replace(node, labels=labels, taints=taints, managed=managed)


def managed_keys(labels: dict[str, str], taints: list[Json]) -> frozenset[str]:
    return frozenset((*(f"label:{key}" for key in labels), *(f"taint:{each['key']}" for each in taints)))
