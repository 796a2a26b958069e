"""What Azure does to a worker's VM short of deleting it: a notice, a restart, a reimage, and its set's new model."""

import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from kilonode.core.errors import KilonodeError
from kilonode.core.model.machines import Machine
from kilonode.rehearsal.azure import blobs
from kilonode.rehearsal.compute.scale_sets import Refused, ScaleSets
from kilonode.rehearsal.container import Container
from kilonode.rehearsal.fleet import Fleet, Instance

# Of a restart that its set does not approve by itself.
_NOTICE_SECONDS = 900


class Vms:
    def __init__(self, fleet: Fleet, sets: ScaleSets) -> None:
        self._fleet, self._sets = fleet, sets
        self._lock, self._notices = threading.Lock(), dict[str, dict[str, object]]()
        self.asked: list[tuple[str, str]] = []
        """Each call and the name of its VM, in order."""
        self.failing = False
        """Whether operations are accepted and then fail, which leaves their VMs in the state Failed."""

    def announce(self, name: str, kind: str | None, source: str = "Platform") -> None:
        """Schedules an event for a VM, or with no `kind` ends it. Every VM is told."""
        scale_set, _, number = name.rpartition("-")
        event = {"EventId": name, "EventType": kind, "EventSource": source, "EventStatus": "Scheduled"}
        details = {"Resources": [f"{scale_set}_{int(number, 36)}"], "NotBefore": "Mon, 19 Sep 2033 18:29:47 GMT"}
        with self._lock:
            self._notices[name] = {**event, **details}
            events = [each for each in self._notices.values() if each["EventType"]]
            document = {"DocumentIncarnation": 1, "Events": events}
            blobs.write(self._fleet.azure / "events.json", json.dumps(document).encode())

    def operate(self, call: str, spec: Machine, instances: list[Instance]) -> Future[None]:
        """`call` is restart, reimage or manualupgrade."""
        work = {"restart": self._restart, "reimage": self._reimage, "manualupgrade": self._upgrade}[call]
        if any(instance.state not in ("Succeeded", "Failed") for instance in instances):
            raise Refused(409, "OperationNotAllowed", "Another operation on the VM is in progress")
        for instance in instances:
            instance.state = "Updating"
            self.asked.append((call, instance.name))

        def one(instance: Instance) -> None:
            state = "Failed"
            try:
                if self.failing:
                    raise Refused(200, "InternalExecutionError", "An internal execution error occurred")
                work(instance, spec)
                state = "Succeeded"
            finally:
                instance.state = state if instance.state == "Updating" else instance.state

        def every() -> None:
            with ThreadPoolExecutor() as threads:
                list(threads.map(one, instances))

        return self._sets.later(every)

    def _restart(self, instance: Instance, spec: Machine) -> None:
        self.announce(instance.name, "Reboot", "User")
        if not spec.resource.get("scheduledEventsPolicy", "userInitiatedReboot", "automaticallyApprove"):
            time.sleep(_NOTICE_SECONDS)
        self._cycle(instance)
        self.announce(instance.name, None)

    def _reimage(self, instance: Instance, _: Machine) -> None:
        """From the VM's own model, and not its set's."""
        image, user_data = self._fleet.images[instance.spec.bake_script], instance.spec.user_data
        self._cycle(instance, lambda machine: machine.reimage(image, user_data))

    def _upgrade(self, instance: Instance, spec: Machine) -> None:
        """With a new image it is taken to reboot. It boots the old disk, on which cloud-init has run already."""
        before, instance.spec = instance.spec, spec
        if before.image_ids != spec.image_ids:
            self._cycle(instance)

    def _cycle(self, instance: Instance, meanwhile: Callable[[Container], None] = lambda _: None) -> None:
        if not (machine := self._fleet.machines.get(instance.name)):
            return  # A simulated node.
        if machine.is_on:
            machine.kill()
        meanwhile(machine)
        machine.start()

        def advertise() -> None:
            with suppress(KilonodeError):
                self._fleet.advertise(machine, instance.spec)

        # Azure does not wait for the node to join, which it may never do.
        threading.Thread(target=advertise, daemon=True).start()
