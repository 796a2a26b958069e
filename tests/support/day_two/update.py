"""A second `up` on a rehearsed cluster, applied as Azure and the providers would apply it."""

import json
import shutil
import threading
from dataclasses import replace
from graphlib import TopologicalSorter

from kilonode.core.errors import ToolFailed
from kilonode.core.model.machines import SCALE_SET, VM
from kilonode.rehearsal import api
from kilonode.rehearsal.azure import blobs, records
from kilonode.rehearsal.deployment import Deployment
from kilonode.rehearsal.images import bake, mirror
from tests.support.cluster.control_plane import eventually, reconnect

_SECRETS = threading.Lock()
# A script's deadlines go by bash's own clock, so this ends a wait of many minutes after a few tries.
_FAST_CLOCK = "sleep() { command sleep 2; SECONDS=$((SECONDS + 200)); }"


class Update(Deployment):
    """`done` holds the inputs of each resource as last applied, so an update that failed goes on from there."""

    def __init__(self, cluster, done, after_step=lambda _: None, surge_quota=True):
        super().__init__(cluster, {}, print)
        self.failed = []
        """The resources whose write has failed."""
        self._surge_quota = surge_quota
        self.steps = []
        """The names of what it changed, in order."""
        self._done, self._after_step = done, after_step
        steps = self._steps | {
            VM: self._change_machine,
            SCALE_SET: self._change_any_scale_set,
            "microsoft.keyvault/secrets": self._write_secret,
            "pulumi:kubernetes": self._take_kubeconfig,
        }
        self._steps = {key: self._if_changed(step) for key, step in steps.items()}

    def apply(self, state, programs):
        cluster = self._cluster
        secrets = (cluster.azure / "secrets.json").read_bytes()
        before = dict.fromkeys(self._done, ())
        before |= {each.urn: [other.urn for other in each.dependencies] for each in cluster.state.resources}
        cluster.state, cluster.programs = state, programs
        cluster.publish()
        # Each secret changes in its own step.
        blobs.write(cluster.azure / "secrets.json", secrets)
        for script in {state.machines[each].bake_script for each in ("api-servers", "system-0")} - set(cluster.images):
            cluster.images[script] = bake.bake(script, programs)
            mirror.fill(cluster.sandbox.folder / "mirror", script, programs)
        self.run()
        kept = {resource.urn for resource in state.resources}
        # Each before what it depends on.
        for urn in reversed([*TopologicalSorter(before).static_order()]):
            if urn not in kept and (gone := self._done.pop(urn, None)) and gone.is_kubernetes:
                cluster.kubectl("delete", "--timeout=280s", "--filename=-", stdin=json.dumps(gone.inputs))
        for name in cluster.scale_sets.created.keys() - state.machines.keys():
            cluster.scale_sets.resize(cluster.scale_sets.created.pop(name), 0).result()

    def _if_changed(self, step):
        def run(resource):
            if resource.urn not in self._done or self._done[resource.urn].inputs != resource.inputs:
                step(resource)
                self._done[resource.urn] = resource
                self.steps.append(resource.name)
                self._after_step(resource.name)

        return run

    def _inspect(self, stalled=False):
        """Azure looks at no unit. Only the stack's own gates may stop an update."""
        if stalled:
            super()._inspect(stalled)

    def _run_command(self, resource):
        if resource.name == "api-ready" and not self._surge_quota:
            script = resource.inputs["source"]["script"].replace("\n", f"\n{_FAST_CLOCK}\n", 1)
            resource = replace(resource, inputs=resource.inputs | {"source": {"script": script}})
        try:
            super()._run_command(resource)
        except ToolFailed:
            self.failed.append(resource)
            raise

    def _object(self, resource):
        """The provider replaces a Job whose template has changed."""
        if resource.inputs["kind"] == "Job":
            self._cluster.kubectl("delete", "--ignore-not-found", "--filename=-", stdin=json.dumps(resource.inputs))
        super()._object(resource)

    def _take_kubeconfig(self, provider):
        cluster = self._cluster
        api.save(cluster.sandbox.folder, provider.inputs["kubeconfig"], f"https://{cluster.balancer.address}")
        reconnect(cluster)

    def _write_secret(self, resource):
        path = self._cluster.azure / "secrets.json"
        with _SECRETS:
            blobs.write(path, json.dumps(json.loads(path.read_bytes()) | records.secrets_of(resource)).encode())

    def _change_machine(self, resource):
        """New user data reaches no running VM. A new size moves it to another host, with a blank local disk."""
        cluster, before = self._cluster, self._done.get(resource.urn)
        if before is None:
            self._machine(resource)
        elif before.inputs["hardwareProfile"] != resource.inputs["hardwareProfile"]:
            machine = cluster.machines[resource.name]
            machine.kill()
            wipe(machine)
            spec = cluster.state.machines[machine.name]
            records.publish_machine(cluster.azure, cluster.state, spec, machine.name, 0, machine.addresses)
            machine.start()

    def _change_any_scale_set(self, resource):
        """Azure makes a workers' set as large as the write says, whatever runs on its VMs."""
        spec, sets = self._cluster.state.machines[resource.name], self._cluster.scale_sets
        if not spec.is_worker:
            self._change_scale_set(resource)
            return
        system = self._cluster.images[self._cluster.state.machines["system-0"].bake_script]
        self._cluster.images.setdefault(spec.bake_script, system)
        is_new = spec.name not in sets.created
        sets.create(spec, 0)
        if is_new or spec.count < len(sets.kept(spec)):
            sets.resize(spec, spec.count).result()

    def _change_scale_set(self, resource):
        """A manual set keeps its VMs. A rolling one gets a new VM, and loses an old one once that is healthy."""
        cluster, spec = self._cluster, self._cluster.state.machines[resource.name]
        if resource.inputs["upgradePolicy"]["mode"] != "Rolling":
            return
        for vm in cluster.sets[spec.name]:
            # Tags reach a running VM at once. Nothing else does, unless the VM's profile has changed.
            records.publish_machine(cluster.azure, cluster.state, spec, vm.name, int(vm.name[-6:], 36), vm.addresses)
        before = self._done[resource.urn].inputs
        same = all(before[key] == resource.inputs[key] for key in ("virtualMachineProfile", "sku"))
        # Without quota Azure updates each VM in place and reports success. cloud-init does not run again.
        if same or not self._surge_quota:
            return
        (health,) = resource.inputs["virtualMachineProfile"]["extensionProfile"]["extensions"]
        probe = "curl -sfk '{protocol}://localhost:{port:.0f}{requestPath}'".format_map(health["settings"])
        for old in list(cluster.sets[spec.name]):
            new = cluster.boot(spec, 1 + max(int(vm.name[-6:], 36) for vm in cluster.sets[spec.name]))
            cluster.balancer.add(new.name, new.address)
            eventually(cluster, f"{new.name} to be healthy", lambda new=new: new.run(probe))
            # In place of the pause between batches.
            cluster.sandbox.wait("the load balancer", lambda new=new: new.name in cluster.balancer.healthy())
            cluster.balancer.remove(old.name)
            cluster.remove(old)
            reconnect(cluster)


def wipe(machine):
    """Hands a stopped machine a blank local disk."""
    shutil.rmtree(machine.disk)
    machine.disk.mkdir()
