"""A stack running in a sandbox: its network, its machines and its API."""

import json
import shlex
import sys
from collections.abc import Mapping
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from kilonode.core.model.machines import Machine
from kilonode.rehearsal import api, nodes
from kilonode.rehearsal.azure import records
from kilonode.rehearsal.azure.balancer import Balancer
from kilonode.rehearsal.compute.resource_manager import ResourceManager
from kilonode.rehearsal.compute.scale_sets import ScaleSets
from kilonode.rehearsal.compute.vms import Vms
from kilonode.rehearsal.container import Container
from kilonode.rehearsal.fleet import Fleet
from kilonode.rehearsal.images.programs import Programs
from kilonode.rehearsal.sandbox.namespaces import Sandbox
from kilonode.rehearsal.state import State


class Rehearsal(Fleet):
    def __init__(self, sandbox: Sandbox, state: State, programs: Programs, images: Mapping[str, Path]) -> None:
        """Sets up what Azure provides, and no machine yet."""
        super().__init__(sandbox, state, programs, images)
        self.publish()
        sandbox.start("azure", sys.executable, "-m", "kilonode.rehearsal.azure.services", self.azure)
        self.scale_sets = ScaleSets(self)
        self.vms = Vms(self, self.scale_sets)
        self.resource_manager = ResourceManager(self, self.scale_sets, self.vms)

        (inner,) = (r for r in state.of("network:LoadBalancer") if "subnet" in r.each("frontendIPConfigurations")[0])
        self.balancer = Balancer(sandbox, self.vnet, inner.inputs)
        api.save(sandbox.folder, state.of("pulumi:Stack")[0].outputs["kubeconfig"], f"https://{self.balancer.address}")
        self.api = api.Api(sandbox.folder, sandbox.network)

    def publish(self) -> None:
        """Puts the state's secrets, roles and security rules into effect."""
        records.publish_stack(self.azure, self.state)
        for subnet in (resource.inputs for resource in self.state.of("network:Subnet")):
            if group := subnet.get("networkSecurityGroup"):
                rules = self.state.find(group["id"]).each("securityRules")
                self.vnet.secure(IPv4Network(subnet["addressPrefix"]), rules)

    def remove(self, machine: Container) -> None:
        """Deletes a VM, and its Node as the cloud controller would."""
        self.destroy(machine)
        if "kubelet" in machine.user_data.programs:
            self.kubectl("delete", "node", machine.name, "--ignore-not-found")

    def running(self, program: str) -> list[Container]:
        """The machines whose user data starts `etcd`, `kube-apiserver` or `kubelet`."""
        return [machine for _, machine in sorted(self.machines.items()) if program in machine.user_data.programs]

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        folder = self.sandbox.folder
        flags = (f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}/kubectl")
        return self.sandbox.run(self.programs["kubectl"], *flags, *arguments, stdin=stdin)

    def apply(self, *objects: Mapping[str, Any]) -> None:
        everything = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", stdin=everything)

    def load_image(self, worker: Container, image: str, content: bytes) -> None:
        """Puts an OCI archive in a worker's store, as a pull would."""
        (archive := worker.disk / "image.tar").write_bytes(content)
        worker.run(f"ctr --namespace k8s.io images import --index-name {shlex.quote(image)} /srv/disk/image.tar")
        archive.unlink()

    def simulate(self, spec: Machine, number: int) -> list[str]:
        """Adds simulated nodes like a scale set's, and returns their names."""
        names = [f"{spec.name}-simulated-{self.ever_simulated + index}" for index in range(number)]
        self.register([nodes.node(spec, name) for name in names])
        return names
