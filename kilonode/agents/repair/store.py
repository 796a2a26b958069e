"""Keeps the ledger and its clock in a ConfigMap, for the next leader."""

import json
import time
from itertools import islice

from ..client import Api
from .decision.ledger import Case, Ledger, Sighting

_CONFIG_MAPS, NAME, _KEY = "/api/v1/namespaces/kube-system/configmaps", "kilonode-repair", "cases.json"
# A change of leader sets the clock back by at most this.
_SAVE_SECONDS = 30
# A ConfigMap holds 1 MiB. The next leader sees the other nodes for itself, and starts their waits again.
_MOST_WAITS = 1000


class Store:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._body = api.find(f"{_CONFIG_MAPS}/{NAME}") or {"metadata": {"name": NAME}}
        kept = json.loads(self._body.get("data", {}).get(_KEY, "{}"))
        self._saved = kept.pop("clock", 0)
        self._offset = self._saved - time.monotonic()
        for table, row in {"seen": Sighting, "cases": Case}.items():
            kept[table] = {name: row(**values) for name, values in kept.get(table, {}).items()}
        self.ledger = Ledger(**kept)

    def now(self) -> float:
        return float(self._offset + time.monotonic())

    def keep(self, ledger: Ledger) -> None:
        """Fails where etcd takes no writes, and for a leader that has been replaced. Then make a new store."""
        if ledger.cases != self.ledger.cases or self.now() - self._saved > _SAVE_SECONDS:
            kept = dict(vars(ledger))
            kept["waiting"] = dict(islice(ledger.waiting.items(), _MOST_WAITS))
            kept["seen"] = {name: seen._asdict() for name, seen in islice(ledger.seen.items(), _MOST_WAITS)}
            kept["cases"] = {name: case._asdict() for name, case in ledger.cases.items()}
            kept["clock"] = self.now()
            self._body = self._api.save(_CONFIG_MAPS, self._body | {"data": {_KEY: json.dumps(kept)}})
            self._saved = kept["clock"]
        self.ledger = ledger
