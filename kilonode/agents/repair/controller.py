"""One round of repair: asks the decision, saves the ledger, and only then acts."""

import time
from collections.abc import Sequence

from ..client import Api, CallFailed
from ..events import Events
from ..scale_sets import ScaleSets
from . import metrics, nodes, store, view
from .decision import Decision, decide
from .decision.actions import Change, Operate
from .decision.fleet import Fleet, Limits, Node, Pod, ScaleSet
from .vms import Vms

# Of one round. The rest is asked for again, so new labels for thousands of nodes delay no cordon.
_WRITING_SECONDS = 3


class Controller:
    def __init__(self, api: Api, azure: ScaleSets, events: Events, limits: Limits) -> None:
        self._api, self._azure, self._events, self._limits = api, azure, events, limits
        self._vms = Vms(api, azure, events)
        self._store: store.Store | None = None
        self._writable_since = time.monotonic()
        self._held: set[tuple[str, str]] = set()
        self.scale_sets: dict[str, ScaleSet] = {}
        self.decision: Decision | None = None

    def read_scale_sets(self) -> None:
        with self._events.attempt():
            bodies = {body["name"].lower(): body for body in self._azure.all()}
            self.scale_sets = {name: view.scale_set(body, self.scale_sets.get(name)) for name, body in bodies.items()}

    def round(self, all_nodes: Sequence[Node], pods: Sequence[Pod], watched_since: float) -> None:
        with self._events.attempt():
            kept = self._store = self._store or store.Store(self._api)
            watched_for = time.monotonic() - max(watched_since, self._writable_since)
            fleet = Fleet(all_nodes, pods, self.scale_sets, self._vms.outcomes(kept.ledger.cases), watched_for)
            self.decision = decision = decide(fleet, kept.ledger, self._limits, kept.now())
            self._announce(decision)
            try:
                kept.keep(decision.ledger)
            except CallFailed:
                # The write may have happened. And while etcd refuses ours, it refuses the kubelets' too.
                self._store, self._writable_since = None, time.monotonic()
                self._write([each for each in decision.actions if isinstance(each, Change)])
                raise
            for action in decision.actions:
                if isinstance(action, Operate):
                    self._vms.start(action, decision.ledger.cases[action.node.name])
            self._write([each for each in decision.actions if not isinstance(each, Operate)])

    def _write(self, writes: list[nodes.Write]) -> None:
        deadline = time.monotonic() + _WRITING_SECONDS
        for write in sorted(writes, key=_urgency):
            with self._events.attempt():
                nodes.apply(write, self._api, self._events)
            if time.monotonic() > deadline:
                return

    def _announce(self, decision: Decision) -> None:
        held, subject = metrics.held(decision.workers), {"kind": "ConfigMap", "namespace": "kube-system"}
        for pool, reason in sorted(held.keys() - self._held):
            message = f"{reason}. It has a common cause, and the pool {pool} has it on {held[pool, reason]} nodes"
            self._events.record(store.NAME, "StoodDown", message, **subject)
        for pool, reason in sorted(self._held - held.keys()):
            self._events.record(store.NAME, "Resumed", f"{reason}. Few nodes of the pool {pool} have it", **subject)
        self._held = set(held)


def _urgency(write: nodes.Write) -> int:
    """Cordons, evictions, and then the rest."""
    if not isinstance(write, Change):
        return 1
    if write.wanted.unschedulable and not write.node.unschedulable:
        return 0
    return 2 if write.events or write.wanted.taints != write.node.taints else 3
