"""The profiles of a KubeSchedulerConfiguration, and the plugins that they turn on."""

from typing import Any

from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import each, get


def profiles(machine: Machine) -> list[Any]:
    path = machine.flag("kube-scheduler", "config")
    return each(machine.document(path) if path else {}, "profiles") or [{}]


def enabled(profile: Any, plugin: str, point: str, *, by_default: bool = True) -> bool:
    """An extension point's own lists outrank multiPoint's, and within either, enabling outranks disabling."""
    for section in (point, "multiPoint"):
        if plugin in [get(entry, "name") for entry in each(profile, "plugins", section, "enabled")]:
            return True
        if {plugin, "*"} & {str(get(entry, "name")) for entry in each(profile, "plugins", section, "disabled")}:
            return False
    return by_default
