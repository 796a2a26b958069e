"""Faults that are alike have a common cause, such as a switch, an image or our own check. No VM is to blame for it."""

from collections import Counter

from .faults import Severity
from .worker import Worker

# Published fleets lose under 2% of their nodes in a day, to all causes together.
_SHARE, _FEW, _MANY = 0.03, 2, 100


def trip(workers: list[Worker]) -> None:
    if not (faulty := [(each, each.fault) for each in workers if each.counts and each.fault]):
        return
    sizes = Counter(group for each in workers for group in _groups(each))
    alike = Counter((group, fault.kind) for each, fault in faulty for group in _groups(each))
    for each, fault in faulty:
        each.is_common = any(_too_many(alike[group, fault.kind], sizes[group]) for group in _groups(each))

    # A node shows only its worst fault, so one outage can hide another on all of a set but one.
    blind = {each.node.scale_set for each, _ in faulty if each.is_common}
    blind -= {each.node.scale_set for each in workers if each.works}
    for each, fault in faulty:
        if each.node.scale_set in blind and fault.severity != Severity.FATAL:
            each.is_common = True

    # Kubernetes keeps pods off a silent node whatever we do.
    held = [each for each, fault in faulty if each.is_common and fault.severity != Severity.SILENT]
    by_pool = Counter(each.node.pool for each in held)
    for each in held:
        each.is_spared = 2 * by_pool[each.node.pool] > sizes["pool", each.node.pool]


def _groups(worker: Worker) -> tuple[tuple[str, ...], ...]:
    node = worker.node
    pool = ("pool", node.pool)
    return ("cluster",), ("zone", node.zone), pool, (*pool, node.revision), ("set", node.scale_set)


def _too_many(alike: int, nodes: int) -> bool:
    """One node can always be repaired, however small its pool."""
    return alike > min(max(_SHARE * nodes, _FEW), _MANY) or (alike > 1 and 2 * alike >= nodes)
