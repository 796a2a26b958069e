"""Leader election on a Lease. Only each machine's own clock is compared with itself."""

import socket
import time

from .client import Api
from .service import stamp

_LEASES, _NAME = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", "kilonode-repair"
# A leader that cannot renew stops before another may start.
_HELD_SECONDS, _EXPIRY_SECONDS = 20, 30


class Lease:
    def __init__(self, api: Api) -> None:
        self._api, self._holder = api, socket.gethostname()
        self._seen, self._seen_at = "", 0.0
        self._held_until = 0.0

    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    def contend(self) -> None:
        began = time.monotonic()
        lease = self._api.find(f"{_LEASES}/{_NAME}") or {"metadata": {"name": _NAME}}
        if (version := lease["metadata"].get("resourceVersion", "")) != self._seen:
            self._seen, self._seen_at = version, time.monotonic()
        holder = lease.get("spec", {}).get("holderIdentity")
        if holder and holder != self._holder and time.monotonic() - self._seen_at < _EXPIRY_SECONDS:
            self._held_until = 0
            return
        lease["spec"] = {
            "holderIdentity": self._holder,
            "leaseDurationSeconds": _EXPIRY_SECONDS,
            "renewTime": stamp(time.time(), "microseconds"),
        }
        self._api.save(_LEASES, lease)
        self._held_until = began + _HELD_SECONDS
