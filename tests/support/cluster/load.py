"""A steady load of writes through the load balancer, which proves afterwards that no acknowledged one was lost.

with WriteLoad(cluster) as load:
    break_something()
    load.wait_for(50)  # The cluster still takes writes.
    mend_it()
"""

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

from kilonode.rehearsal.api import ApiError

_WRITERS = 4
_PAUSE_SECONDS = 0.5
_PATIENCE_SECONDS = 5
_MAX_PER_WRITER = 10_000


class Write(NamedTuple):
    name: str
    version: str
    sent: float
    answered: float


class Refusal(NamedTuple):
    """Such a write may have been stored or not. Nothing was promised."""

    error: ApiError
    sent: float


class WriteLoad:
    """Writes flow by the time the block starts. Leaving it asserts that they flow again, and that none is lost."""

    def __init__(self, cluster):
        self.namespace = f"load-{uuid.uuid4().hex[:8]}"
        self.path = f"/api/v1/namespaces/{self.namespace}/configmaps"
        self.acknowledged: list[Write] = []
        self.refused: list[Refusal] = []
        self._cluster = cluster
        self._stopped = threading.Event()
        self._threads = ThreadPoolExecutor(_WRITERS)

    def __enter__(self):
        self._cluster.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        self._writers = [self._threads.submit(self._write, index) for index in range(_WRITERS)]
        try:
            self.wait_for(20)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure and not self._stopped.is_set():
                self.wait_for(20)
        finally:
            self.stop()
        if not failure:
            lost = self.lost()
            assert not lost, f"{len(lost)} of {len(self.acknowledged)} acknowledged writes are lost: {lost[:5]}"
            self._ask("DELETE", f"/api/v1/namespaces/{self.namespace}")

    def __str__(self):
        counts = f"{len(self.acknowledged)} writes acknowledged, {len(self.refused)} not"
        return f"{counts}; the longest gap was {self.longest_gap():.1f} s"

    def longest_gap(self):
        """In seconds, between two acknowledged writes."""
        return max(later - earlier for earlier, later in pairwise(sorted(w.answered for w in self.acknowledged)))

    def wait_for(self, number):
        """Returns once that many writes, all sent after this call, are acknowledged."""
        now = time.monotonic()
        self._cluster.sandbox.wait(f"{number} acknowledged writes", lambda: len(self.sent_since(now)) >= number)

    def sent_since(self, moment):
        """The acknowledged writes that were sent after a reading of time.monotonic()."""
        return [write for write in self.acknowledged if write.sent > moment]

    def stop(self):
        self._stopped.set()
        self._threads.shutdown()
        for writer in self._writers:
            writer.result()

    def lost(self):
        """The acknowledged writes that etcd does not hold. Read one by one, since a list may come from a cache."""
        writes = list(self.acknowledged)
        with ThreadPoolExecutor(_WRITERS) as threads:
            return [write for write, held in zip(writes, threads.map(self._held, writes), strict=True) if not held]

    def _write(self, writer):
        for index in range(_MAX_PER_WRITER):
            name, sent = f"write-{writer}-{index}", time.monotonic()
            body = {"metadata": {"name": name}, "data": {"name": name}}
            try:
                stored = self._cluster.api.request("POST", self.path, body, timeout=_PATIENCE_SECONDS)
                self.acknowledged.append(Write(name, stored["metadata"]["resourceVersion"], sent, time.monotonic()))
            except ApiError as error:
                self.refused.append(Refusal(error, sent))
            if self._stopped.wait(_PAUSE_SECONDS):
                return

    def _held(self, write):
        found = self._ask("GET", f"{self.path}/{write.name}")
        return (found.get("metadata", {}).get("resourceVersion"), found.get("data")) == (
            write.version,
            {"name": write.name},
        )

    def _ask(self, method, path):
        """The object, or {} where there is none. A server that is still recovering is asked again."""

        def attempt():
            try:
                return [self._cluster.api.request(method, path, timeout=_PATIENCE_SECONDS)]
            except ApiError as error:
                return [{}] if error.code == 404 else None

        return self._cluster.sandbox.wait(f"an answer to {method} {path}", attempt)[0]
