"""What a change costs the cluster's monitoring: its history, its silences and its alerts."""

import re
from collections.abc import Iterator

from kilonode.changes import pods
from kilonode.changes.effects import Effect, Harm, listed
from kilonode.changes.update import Step
from kilonode.core.model import history
from kilonode.core.model.values import at
from kilonode.core.objects import images
from kilonode.core.report import Resource

# Our receiver comes before that of the heartbeat, which tells nobody of an alert.
_RECEIVER = r"(?s)\A(?:(?!- name: heartbeat).)*\w_configs:"
# By the name of the image.
_STATE = {
    "prometheus": "that erases Prometheus's history, which is in its pod, and starts each alert's wait again",
    "alertmanager": "that erases Alertmanager's silences, which are in its pod, so silenced alerts are sent again",
}


def lost_with_pods(workload: Resource | None, successor: Resource | None = None) -> Iterator[Effect]:
    """`successor` is the workload after an update that rolls its pods."""
    old, new = (at(side and side.inputs, "spec") for side in (workload, successor))
    if history.is_on_a_volume(old):
        return
    if history.is_handed_over(old) and history.is_handed_over(new):
        yield Effect(
            Harm.RESTARTS, "history and silences go to the new pod, and no alert is sent while they are copied"
        )
        return
    names = {re.split("[:@]", image.rpartition("/")[2])[0] for image in images(pods.specs(workload))}
    yield from (Effect(Harm.ERASES, text) for name, text in _STATE.items() if name in names)


def of_config(step: Step) -> Iterator[Effect]:
    old, new = (side if isinstance(side, dict) else {} for side in step.values("data"))

    def lost(pattern: str, file: str) -> bool:
        return bool(re.search(pattern, str(old.get(file))) and not re.search(pattern, str(new.get(file))))

    if "alertmanager.yaml" in new and lost(_RECEIVER, "alertmanager.yaml"):
        yield Effect(Harm.CUTS_OFF, "Alertmanager has no receiver left, so alerts reach nobody")
    if "prometheus.yaml" not in new:
        return
    if lost(r"(?m)^remote_write:", "prometheus.yaml"):
        yield Effect(Harm.CUTS_OFF, "Prometheus stops sending its samples to the remote store")
    before, after = (set(re.findall(r"- alert: (\S+)", "\n".join(map(str, side.values())))) for side in (old, new))
    if gone := listed(sorted(before - after)):
        yield Effect(Harm.CUTS_OFF, f"Prometheus no longer alerts on {gone}")
