"""The workers' scale sets, which grow and shrink. Their attributes make them as unkind as Azure can be."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from kilonode.core.model.machines import Machine
from kilonode.rehearsal import nodes
from kilonode.rehearsal.azure import records
from kilonode.rehearsal.fleet import Fleet, Instance


class Refused(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class ScaleSets:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._lock, self._threads = threading.Lock(), ThreadPoolExecutor(32)
        self.created: dict[str, Machine] = {}
        """Each set's model, as last written."""
        self.deleted: list[str] = []
        """The name of each VM whose deletion was asked for."""
        self.most_real = 4
        """Of a set's VMs. Any more are simulated nodes."""
        self.delay = 0.0
        """Seconds that each operation takes before it has any effect."""
        self.quota: dict[str, int] = {}
        """By set. A larger capacity is refused at once."""
        self.available: dict[str, int] = {}
        """By set. Any more VMs are accepted, and then fail, as when a region has run out."""
        self.is_locked = False
        """As by a lock that forbids deletions."""

    def create(self, spec: Machine, capacity: int) -> None:
        """Whoever calls this boots its first VMs."""
        for index in range(capacity):
            self._fleet.add(spec, index, "Succeeded")
        self.created[spec.name] = spec

    def find(self, spec: Machine, indexes: list[int]) -> list[Instance]:
        members = self._fleet.instances[spec.name]
        if unknown := set(indexes) - set(members):
            raise Refused(400, "InvalidParameter", f"The instance ids {sorted(unknown)} are not active")
        return [members[index] for index in indexes]

    def kept(self, spec: Machine) -> list[Instance]:
        """Those that the set's capacity counts."""
        return [
            instance for instance in list(self._fleet.instances[spec.name].values()) if instance.state != "Deleting"
        ]

    def resize(self, spec: Machine, capacity: int) -> Future[None]:
        """A lower capacity deletes the newest VMs, whatever runs on them."""
        with self._lock:
            kept = self.kept(spec)
            if capacity < len(kept):
                return self.delete(spec, [instance.index for instance in kept[capacity:]])
            if capacity > max(self.quota.get(spec.name, capacity), len(kept)):
                message = (
                    f"Operation could not be completed as it results in exceeding approved {spec.size.family} quota"
                )
                raise Refused(409, "OperationNotAllowed", message)
            new = [
                self._fleet.add(spec, self._fleet.next_index[spec.name], "Creating")
                for _ in range(capacity - len(kept))
            ]
        room = max(self.available.get(spec.name, capacity) - sum(each.state != "Failed" for each in kept), 0)
        real = max(self.most_real - sum(each.name in self._fleet.machines for each in kept), 0)
        return self.later(lambda: self._create(spec, new[:room][:real], new[:room][real:], new[room:]))

    def delete(self, spec: Machine, indexes: list[int]) -> Future[None]:
        if self.is_locked:
            raise Refused(409, "ScopeLocked", "The scope cannot perform delete operation because it is locked")
        going = [instance for instance in self.find(spec, indexes) if instance.state != "Deleting"]
        for instance in going:
            instance.state = "Deleting"
            self.deleted.append(instance.name)
        return self.later(lambda: self._destroy(going))

    def later(self, work: Callable[[], None]) -> Future[None]:
        def run() -> None:
            time.sleep(self.delay)
            work()

        return self._threads.submit(run)

    def _create(self, spec: Machine, real: list[Instance], simulated: list[Instance], failed: list[Instance]) -> None:
        for instance in failed:
            instance.state = "Failed"
        bodies = [nodes.node(spec, each.name, f"azure://{records.instance_id(spec, each.index)}") for each in simulated]
        self._fleet.register(bodies)
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda instance: self._fleet.boot(spec, instance.index), real))
        for instance in (*real, *simulated):
            instance.state = "Succeeded" if instance.state == "Creating" else instance.state
        if failed:
            raise Refused(
                200, "AllocationFailed", "Allocation failed. We do not have sufficient capacity in this region"
            )

    def _destroy(self, going: list[Instance]) -> None:
        """Their Nodes stay, for repair or the cloud controller to delete."""
        fleet = self._fleet
        for instance in going:
            if machine := fleet.machines.get(instance.name):
                fleet.destroy(machine)
            elif instance.name in fleet.simulated:
                fleet.simulated.remove(instance.name)
                nodes.silence(fleet.api, instance.name)
            fleet.discard(instance.name)
