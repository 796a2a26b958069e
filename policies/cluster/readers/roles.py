"""The machines that each rule judges."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from kilonode.core.model.machines import Machine, machines
from kilonode.core.model.resources import Resource, Stack, peek

from ...rule import Check, Mismatches
from ...workloads.readers.objects import of_kind

LARGE = 500
"""Past this many nodes, etcd and the API servers need five members each."""


class Roles:
    """The machines by what they are set up for. The lists are empty in a stack without Kubernetes."""

    def __init__(self, stack: Stack) -> None:
        every = stack.view(machines)
        self.etcd = [machine for machine in every if machine.holds("etcd")]
        self.api_servers = [machine for machine in every if machine.holds("kube-apiserver")]
        self.schedulers = [machine for machine in every if machine.holds("kube-scheduler")]
        self.autoscalers = [machine for machine in every if machine.holds("cluster-autoscaler")]
        self.workers = [machine for machine in every if machine.is_worker]
        self.machines = list(dict.fromkeys(self.etcd + self.api_servers + self.schedulers + self.workers))
        unreadable = {machine: machine.unreadable for machine in every if machine.unreadable}
        # With no sign of a cluster, user data that cannot be read is some other machine's, and no business of ours.
        self.unreadable = list(unreadable.values()) if self.machines or any(map(_hints, unreadable)) else []

    @property
    def size(self) -> int:
        return sum(worker.max for worker in self.workers)

    @property
    def replicas_wanted(self) -> int:
        return 5 if self.size > LARGE else 3


def _hints(machine: Machine) -> bool:
    """A name never makes a rule pass. It can show that unreadable user data is a cluster's."""
    return machine.has_autoscaler_tags or bool(re.search(r"(?i)etcd|kube|k8s|api-?server", machine.resource.name))


def role(name: str) -> Callable[[Stack], list[Machine]]:
    return lambda stack: list(getattr(stack.view(Roles), name))


etcd_members, api_servers, workers, in_cluster = role("etcd"), role("api_servers"), role("workers"), role("machines")


def running_pods(stack: Stack) -> Iterator[tuple[Resource, Any]]:
    """The spec of each pod that is kept running, with its object. One that is unknown runs nothing that we can read."""
    for owner in of_kind(stack, "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Pod"):
        if peek(owner.inputs, "spec", "replicas") != 0:
            yield owner, peek(owner.inputs, "spec", "template", "spec") or peek(owner.inputs, "spec")


def by_role(check: Check) -> Check:
    """Beside a cluster, a machine whose user data cannot be read may have any role, so the rule fails on it."""

    def checked(stack: Stack) -> Mismatches:
        yield from stack.view(Roles).unreadable
        yield from check(stack)

    return checked
