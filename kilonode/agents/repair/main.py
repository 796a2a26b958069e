"""The repair controller. It runs on every API server, and acts on the one that holds the lease."""

import argparse
import os
import time
from collections.abc import Iterator

import prometheus_client
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from kilonode.core import names

from .. import approver
from ..client import Api
from ..events import Events
from ..lease import Lease
from ..scale_sets import ScaleSets
from ..service import every, log
from ..watch import Mirror
from . import jobs, metrics, view
from .controller import Controller
from .decision.fleet import Limits


class Service(Collector):
    def __init__(self, api: Api, limits: Limits) -> None:
        self._limits, self._lease, self._events = limits, Lease(api), Events(api)
        self._nodes = Mirror(api, "/api/v1/nodes?", view.node)
        self._pods = Mirror(api, f"/api/v1/pods?{view.UNFINISHED}", view.pod)
        self._requests = Mirror(api, f"{approver.REQUESTS}?", approver.pending)
        self._api, self._shares = api, view.shares(None)
        azure = ScaleSets()
        self._controller = Controller(api, azure, self._events, limits)
        self._approver = approver.Approver(api, azure, self._events)

    def run(self) -> None:
        every(5, self._lease.contend)
        while not self._lease.is_held():
            time.sleep(0.2)
        log("Leading")
        for mirror in (self._nodes, self._pods, self._requests):
            every(0.1, mirror.follow)
        every(self._limits.grace_seconds / 4, self._controller.read_scale_sets)
        every(self._limits.grace_seconds / 4, self._read_shares)
        every(1, self._repair)
        every(1, self._approve)
        every(0.2, self._events.flush)
        while self._lease.is_held():
            time.sleep(0.2)
        log("Lost the lease")
        os._exit(0)

    def _watched_since(self) -> float | None:
        nodes, pods = self._nodes.current_since, self._pods.current_since
        return max(nodes, pods) if nodes and pods else None

    def _read_shares(self) -> None:
        self._shares = view.shares(self._api.find(f"/apis/kueue.x-k8s.io/v1beta2/cohorts/{names.COHORT}"))

    def _repair(self) -> None:
        if since := self._watched_since():
            self._controller.round(self._nodes.items(), self._pods.items(), since)

    def _approve(self) -> None:
        if self._nodes.current_since and self._requests.current_since:
            self._approver.run(self._requests.items(), {node.name for node in self._nodes.items()})

    def collect(self) -> Iterator[Metric]:
        decision = self._controller.decision if self._lease.is_held() and self._watched_since() else None
        yield metrics.family("repair_leader", "", {(): bool(decision)})
        if decision:
            yield metrics.family("repair_errors_total", "", {(): self._events.errors})
            yield metrics.family("repair_actions_total", "action", {(k,): n for k, n in self._events.counts.items()})
            waited = max((time.time() - request.created for request in self._requests.items()), default=0)
            yield metrics.family("certificate_pending_seconds", "", {(): round(waited)})
            yield from metrics.repairs(decision, self._controller.scale_sets)
            yield from metrics.fleet(decision.workers, self._pods.items())
            yield from jobs.usage(decision.workers, self._shares)
            yield from jobs.waits(decision.workers, self._pods.items(), time.time())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("server", "ca", "certificate", "key"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--enabled", choices=("true", "false"), required=True)
    parser.add_argument("--max-per-hour", type=int, required=True)
    parser.add_argument("--dead-seconds", type=float, default=Limits.dead_seconds)
    parser.add_argument("--grace-seconds", type=float, default=Limits.grace_seconds)
    parser.add_argument("--boot-seconds", type=float, default=Limits.boot_seconds)
    given = parser.parse_args()

    waits = given.dead_seconds, given.grace_seconds, given.boot_seconds
    limits = Limits(given.enabled == "true", given.max_per_hour, *waits)
    service = Service(Api(given.server, given.ca, given.certificate, given.key), limits)
    registry = prometheus_client.CollectorRegistry()
    registry.register(service)
    prometheus_client.start_http_server(names.REPAIR_PORT, registry=registry)
    service.run()
