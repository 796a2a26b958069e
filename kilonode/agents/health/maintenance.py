"""Azure's Scheduled Events."""

from kilonode.core import names

from ..client import Json
from .problem import Problem


def notices(document: Json, vm: str) -> list[Problem]:
    """Every VM of a placement group gets each event. A freeze is a pause of seconds, which a job outlasts."""
    return [
        Problem(names.MAINTENANCE, event["EventType"], f"Azure starts it from {event.get('NotBefore') or 'now'}")
        for event in sorted(document.get("Events", []), key=lambda event: event["EventType"] == names.PREEMPT)
        if event["EventType"] != "Freeze" and vm.lower() in (name.lower() for name in event["Resources"])
    ]
