"""Writes the conditions, and the labels that tell of the image, to this machine's Node. It writes only what differs."""

import random
import time

from kilonode.core import names

from ..client import Api, Json
from ..service import log, stamp

# A Node that was made again, or restored from a snapshot, has lost its conditions.
_REREAD_SECONDS = 300


class Reporter:
    def __init__(self, api: Api, node: str, boot: str, labels: dict[str, str]) -> None:
        """A kubelet sets labels only on a new Node, and a reimaged VM keeps its Node. An empty value removes one."""
        self._api, self._path, self._boot, self._labels = api, f"/api/v1/nodes/{node}", boot, labels
        self._reported: dict[str, Json] = {}
        self._reread = self._retry = 0.0

    def report(self, conditions: dict[str, Json]) -> None:
        if time.monotonic() < self._retry:
            return
        # Stays only if a call fails. It is random, so that all nodes do not return to a recovering API at once.
        self._retry = time.monotonic() + random.uniform(2, 10)
        if time.monotonic() > self._reread:
            self._read()
        now, changed = stamp(time.time()), []
        for kind, wanted in conditions.items():
            was = self._reported.get(kind, {})
            differs = (was.get("status"), was.get("reason")) != (wanted["status"], wanted["reason"])
            if kind == names.PREFLIGHT:
                wanted = wanted | {"message": f"{wanted['message']} (boot {self._boot})".strip()}
                differs = differs or self._boot not in was.get("message", "")
            if differs:
                changed.append({"type": kind, **wanted, "lastHeartbeatTime": now, "lastTransitionTime": now})
        if changed:
            self._api.call("PATCH", f"{self._path}/status", {"status": {"conditions": changed}})
            self._reported |= {each["type"]: each for each in changed}
            log("; ".join("{type}={status} {reason} {message}".format_map(each).strip() for each in changed))
        self._retry = 0

    def _read(self) -> None:
        node = self._api.call("GET", f"{self._path}?resourceVersion=0")
        has = node["metadata"].get("labels", {})
        if labels := {key: value or None for key, value in self._labels.items() if has.get(key, "") != value}:
            self._api.call("PATCH", self._path, {"metadata": {"labels": labels}})
        self._reported = {each["type"]: each for each in node["status"].get("conditions", [])}
        self._reread = time.monotonic() + _REREAD_SECONDS * random.uniform(0.8, 1.2)
