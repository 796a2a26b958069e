"""What repair has done, and what has failed: each is logged and counted, and an action also becomes an Event."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager

from .client import Api, CallFailed, Json, Stale
from .service import log, stamp

_ROUTINE = ("PreflightPassed", "Uncordoned", "UpdatingVM", "DeletedNode", "CalledOff", "Resumed")
_WARNINGS = (
    *("Cordoned", "Evicted", "RestartingVM", "ReimagingVM", "DeletingVM", "OperationFailed", "StoodDown"),
    "DeniedCertificate",
)
# While Events cannot be written the oldest are dropped. The log has them all.
_MOST_WAITING = 5000


class Events:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._waiting: deque[Json] = deque(maxlen=_MOST_WAITING)
        # Prometheus sees no increase in a series that starts at 1.
        self.counts = Counter(dict.fromkeys((*_ROUTINE, *_WARNINGS), 0))
        self.errors = 0

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """One node's failure must not hold up the others."""
        try:
            yield
        except Stale:
            pass  # The view was a moment behind, and the next round has caught up.
        except CallFailed as error:
            self.errors += 1
            log(str(error))

    def record(self, name: str, action: str, message: str, **subject: str) -> None:
        """Never waits, since the etcd of Events may hang. The subject is a Node unless `subject` has a `kind`."""
        self.counts[action] += 1
        log(f"{action} {name}: {message}")
        now = stamp(time.time())
        event = {
            "metadata": {"generateName": f"{name}.", "namespace": subject.get("namespace", "default")},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, **subject},
            "type": "Warning" if action in _WARNINGS else "Normal",
            "reason": action,
            "message": message[:1000],
            "source": {"component": "kilonode-repair"},
            **{"firstTimestamp": now, "lastTimestamp": now, "count": 1},
        }
        self._waiting.append(event)

    def flush(self) -> None:
        while self._waiting:
            event = self._waiting.popleft()
            with self.attempt():
                self._api.call("POST", f"/api/v1/namespaces/{event['metadata']['namespace']}/events", event)
