"""The VMs of a rehearsal, real and simulated: how one boots and goes, and which scale set lists it."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from kilonode.core.model.machines import Machine
from kilonode.rehearsal import api, nodes
from kilonode.rehearsal.azure import records
from kilonode.rehearsal.azure.network import VirtualNetwork
from kilonode.rehearsal.container import Container
from kilonode.rehearsal.images import masks
from kilonode.rehearsal.images.programs import Programs
from kilonode.rehearsal.sandbox.namespaces import Sandbox
from kilonode.rehearsal.state import State


@dataclass
class Instance:
    index: int
    name: str
    spec: Machine
    """Its own model: its set's as of its creation or its last upgrade."""
    state: str = "Creating"
    address: str = ""
    """Its primary one. A simulated node has none, unless something answers for it."""


class Fleet:
    api: api.Api

    def __init__(self, sandbox: Sandbox, state: State, programs: Programs, images: Mapping[str, Path]) -> None:
        """`images` has a root folder for each bake script."""
        self.sandbox, self.state, self.programs, self.images = sandbox, state, programs, dict(images)
        self.machines: dict[str, Container] = {}
        self.sets: dict[str, list[Container]] = {name: [] for name in state.machines}
        """The machines of each VM or scale set."""
        self.simulated: list[str] = []
        self.ever_simulated = 0
        self.azure = sandbox.folder / "azure"
        self.vnet = VirtualNetwork(sandbox)
        self.instances: dict[str, dict[int, Instance]] = defaultdict(dict)
        """What each workers' scale set lists."""
        self.next_index: dict[str, int] = defaultdict(int)

    def add(self, spec: Machine, index: int, state: str) -> Instance:
        self.next_index[spec.name] = max(self.next_index[spec.name], index + 1)
        instance = Instance(index, records.computer_name(spec, index), spec, state)
        return self.instances[spec.name].setdefault(index, instance)

    def discard(self, name: str) -> None:
        for members in list(self.instances.values()):
            for instance in list(members.values()):
                if instance.name == name:
                    del members[instance.index]

    def enrol(self, spec: Machine, index: int) -> tuple[str, list[IPv4Address]]:
        """Gives a new VM its name and addresses, and makes it known to instance metadata and to its scale set."""
        name = records.computer_name(spec, index)
        addresses = [IPv4Address(address) for address in spec.addresses if address]
        addresses += self.vnet.allocate(spec.network, spec.addresses.count(None))
        records.publish_machine(self.azure, self.state, spec, name, index, addresses)
        if spec.is_worker:
            self.add(spec, index, "Succeeded").address = str(addresses[0])
        return name, addresses

    def boot(self, spec: Machine, index: int = 0, files: Mapping[str, str] = {}) -> Container:
        """`files` are added to its root, by their paths from there."""
        name, addresses = self.enrol(spec, index)
        image = self.images[spec.bake_script]
        machine = Container(self.sandbox, self.vnet, name, image, spec, addresses)
        self.machines[name] = machine
        self.sets.setdefault(spec.name, []).append(machine)
        machine.create(masks.container_files(self.programs, spec.size) | dict(files))
        machine.start()
        self.advertise(machine, spec)
        return machine

    def advertise(self, machine: Container, spec: Machine) -> None:
        """In place of the device plugins, after each boot: the kubelet then takes its node's devices away."""
        if not (devices := {key: count for key, count in spec.node_template("resources").items() if "/" in key}):
            return
        boot = machine.run("cat /proc/sys/kernel/random/boot_id").strip()
        node = f"/api/v1/nodes?fieldSelector=metadata.name={machine.name}"
        self.sandbox.wait(
            f"{machine.name} to join",
            lambda: any(each["status"]["nodeInfo"]["bootID"] == boot for each in self.api.items(node)),
        )
        status = {"capacity": devices, "allocatable": devices}
        self.api.request("PATCH", f"/api/v1/nodes/{machine.name}/status", {"status": status})

    def destroy(self, machine: Container) -> None:
        """Deletes a VM, which may be stopped."""
        del self.machines[machine.name]
        for machines in self.sets.values():
            machines[:] = [other for other in machines if other is not machine]
        if machine.is_on:
            machine.kill()
        machine.delete()
        self.discard(machine.name)

    def register(self, bodies: list[dict[str, Any]]) -> None:
        before, self.ever_simulated = self.ever_simulated, self.ever_simulated + len(bodies)
        if bodies and not before:
            self.sandbox.start("nodes", sys.executable, "-m", "kilonode.rehearsal.nodes", self.sandbox.folder)
        self.simulated += [body["metadata"]["name"] for body in bodies]
        nodes.register(self.api, bodies)
