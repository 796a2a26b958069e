"""Which of a stack's scale sets could run a pod if nothing else ran there, and why the others could not."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Stack, Unreadable, each, get
from kilonode.core.names import GPU, SYSTEM
from kilonode.core.objects import tolerates
from kilonode.core.quantities import quantity

from .cluster import Cluster, known
from .objects import mapping
from .pods import Pod, daemon_sets
from .pools import Pools

_SET_BY_NODES = re.compile(r"([^/]*\.)?kubernetes\.io/.*|kilonode/(revision|gpu-mounts|signed-kubelet)")
_OUR_PLUGINS = ("nvidia-device-plugin-mounts", "rdma-device-plugin")


class Obstacle(NamedTuple):
    found: str
    remedy: str


class Nodes:
    def __init__(self, stack: Stack) -> None:
        self._pools, self._cluster = stack.view(Pools), stack.view(Cluster)
        self.sets = [one for one in self._pools.all if one.max]
        self._offers = {one: _offered(one) for one in self.sets}
        self._taints = {one: one.node_template("taint") for one in self.sets}
        self._tolerates_devices = self._cluster.admits_with("ExtendedResourceToleration")
        self._has_other_devices = self._cluster.runs("(gpu|network)-operator")
        self.agents: dict[Machine, list[Pod]] = {one: [] for one in self.sets}
        """The DaemonSets' pods on each node. Those of one image are taken to divide the nodes between them."""
        for pod in (pod for agent in stack.view(daemon_sets) for pod in agent.readable_pods):
            with suppress(Unreadable):
                self._add_agent(pod)

    def _add_agent(self, pod: Pod) -> None:
        paths = (str(get(volume, "hostPath", "path")) for volume in each(pod.spec, "volumes"))
        if pod.owner.get("metadata", "name") not in _OUR_PLUGINS:
            self._has_other_devices |= any(re.search("device-plugins|plugins_registry", path) for path in paths)
        # It is for nodes of a kind that no pool has, or for some that an agent labels.
        keys = [
            get(each_one, "key")
            for term in pod.node_terms
            for each_one in each(term, "matchExpressions")
            if get(each_one, "operator") in ("In", "Exists")
        ]
        if any(map(self._is_undeclared, [*mapping(pod.spec, "nodeSelector"), *keys])):
            return
        for one in self._selected(pod):
            is_twin = pod.programs == {"k8s-device-plugin"} and any(
                pod.programs == each.programs for each in self.agents[one]
            )
            if not self._untolerated(pod, one) and not is_twin:
                self.agents[one].append(pod)

    def slots(self, one: Machine) -> int:
        """For pods other than the DaemonSets'."""
        return int(self._offers[one]["pods"]) - len(self.agents[one])

    def per_node(self, pod: Pod, one: Machine) -> int:
        offers = self._offers[one]
        asked = {name: amount for name, amount in pod.requests.items() if self._is_known(name)}
        return int(min([self.slots(one), *(offers.get(name, 0) / amount for name, amount in asked.items())]))

    def fitting(self, pod: Pod) -> list[Machine]:
        return [one for one in self._selected(pod) if self.per_node(pod, one) > 0 and not self._untolerated(pod, one)]

    def obstacle(self, pod: Pod) -> Obstacle | None:
        """The first reason why no node could run it."""
        return next(self._obstacles(pod), None)

    def _obstacles(self, pod: Pod) -> Iterator[Obstacle]:
        if not self._cluster.runs("feature-discovery|gpu-operator"):
            for key in filter(self._is_undeclared, mapping(pod.spec, "nodeSelector")):
                remedy = "Take it out of the nodeSelector, or give a pool that label (cluster.pools.NAME.labels)."
                yield Obstacle(f"a selector for the label {key}, which no pool has", remedy)
        if self.fitting(pod):
            return
        if not (selected := self._selected(pod)):
            names = ", ".join(sorted({str(one.fabric or one.pool or one.name) for one in self.sets})[:10])
            yield Obstacle("a node selector or affinity that no node meets", f"Correct it. The cluster has {names}.")
        if large := [one for one in selected if self.per_node(pod, one) > 0]:
            one = min(large, key=lambda one: (one.pool == SYSTEM, one.size.gpus))
            if one.pool != SYSTEM or len(selected) == 1:
                key = self._untolerated(pod, one)[0]
                found = f"no toleration of {key}, which the pool {one.pool} needs, and no other pool that fits"
                yield Obstacle(found, f"Add tolerations: [{{key: {key}, operator: Exists}}], or ask for other nodes.")
        selected = [one for one in selected if one.pool != SYSTEM] or selected
        for name, amount in pod.requests.items():
            if self._is_known(name) and (most := max(self._offers[one].get(name, 0) for one in selected)) < amount:
                yield self._too_much(name, amount, most)
        if all(self.slots(one) < 1 for one in selected):
            yield Obstacle("no pod slot beside the DaemonSets' pods", "Raise cluster.pools.NAME.podsPerNode.")
        yield Obstacle("requests that no one node meets together", "Ask for less in each pod.")

    def _too_much(self, name: str, amount: float, most: float) -> Obstacle:
        if not most:
            devices = sorted({key for offers in self._offers.values() for key in offers if "/" in key and offers[key]})
            if name in devices:
                return Obstacle(f"a request for {name}, which none of the selected nodes has", "Select other nodes.")
            has = f"The cluster has {' and '.join(devices)}." if devices else "No pool has a device."
            return Obstacle(f"a request for {name}, which no node offers", f"Take it out, or correct its name. {has}")
        shown = [f"{each / 2**30:,.1f}Gi" if each > 2**20 else f"{each:g}" for each in (amount, most)]
        found = f"a request for {shown[0]} of {name}, and no node that offers more than {shown[1]}"
        return Obstacle(found, "Ask for less in each pod, and run more pods.")

    def _is_known(self, resource: str) -> bool:
        is_ours = resource in (GPU, "cpu", "memory", "ephemeral-storage") or any(
            resource in each for each in self._offers.values()
        )
        return is_ours or ("/" in resource and not self._has_other_devices)

    def _is_undeclared(self, label: str) -> bool:
        return not self._pools.declares(label) and not _SET_BY_NODES.fullmatch(label)

    def _selected(self, pod: Pod) -> list[Machine]:
        host = str(get(pod.spec, "nodeSelector", "kubernetes.io/hostname", default=""))
        found = [one for one in self._pools.sets(pod) if one.max]
        return (
            [one for one in found if host.startswith(str(one.profile("osProfile", "computerNamePrefix") or ""))]
            if host
            else found
        )

    def _untolerated(self, pod: Pod, one: Machine) -> list[str]:
        if get(pod.spec, "nodeName"):
            return []
        tolerations = known(each(pod.spec, "tolerations"))
        if self._tolerates_devices:
            tolerations += [{"key": name, "operator": "Exists"} for name in pod.requests if "/" in name]
        return [
            key
            for key, text in self._taints[one].items()
            for value, _, effect in [text.rpartition(":")]
            if effect != "PreferNoSchedule" and not any(tolerates(each, key, value, effect) for each in tolerations)
        ]


def _offered(one: Machine) -> dict[str, float]:
    size = one.size
    by_size = {GPU: size.gpus, "cpu": size.vcpus, "memory": size.memory_gib * 2**30, "pods": 110}
    tagged = {name: quantity(amount) for name, amount in one.node_template("resources").items()}
    return {"ephemeral-storage": float("inf")} | by_size | tagged
