"""The inputs that reach a machine as plain text: user data, run commands, extensions and the steps of a bake."""

from dataclasses import dataclass, field
from typing import Any

from kilonode.core.azure.tags import SECURE_TAG
from kilonode.core.model.azure import kind
from kilonode.core.model.images import TEMPLATE
from kilonode.core.model.machines import EXTENSION, RUN_COMMAND, SCALE_SET, VM
from kilonode.core.model.resources import Resource, Stack, peek
from kilonode.core.model.secrets.redaction import Redactor, Sighting, hides_secure_settings, secure_settings
from kilonode.core.model.text import decode

_USER_DATA = ("userData", "customData")
_SCRIPTS = {"customize": "the bake", "source": "the script", "parameters": "the parameters", "settings": "the settings"}
_CARRIERS = (
    *(VM, SCALE_SET, TEMPLATE, RUN_COMMAND, EXTENSION),
    *("compute:VirtualMachineScaleSetVMRunCommand", "compute:VirtualMachineScaleSetExtension"),
)


@dataclass
class Redacted:
    redactor: Redactor
    inputs: dict[Resource, dict[str, Any]] = field(default_factory=dict)
    sightings: dict[Resource, list[Sighting]] = field(default_factory=dict)
    """Of the resources that hold boot data."""


def _is_opaque(inputs: dict[str, Any], encoded: str) -> bool:
    """Only a pool's user data is ever masked whole. The refusals of a change read the control plane's."""
    if peek(inputs, "tags", "max") is None or not secure_settings(inputs):
        return False
    try:
        return hides_secure_settings(inputs, decode(encoded, "base64"))
    except ValueError:
        return True


def redacted(stack: Stack) -> Redacted:
    resources = stack.resources
    carriers = [resource for resource in resources if kind(resource) in _CARRIERS]
    redactor = Redactor(path for resource in carriers for path in secure_settings(resource.inputs))
    found = Redacted(redactor)

    def walk(value: Any, key: str, inputs: dict[str, Any]) -> Any:
        if key in _USER_DATA and isinstance(value, str):
            return redactor.whole(value) if _is_opaque(inputs, value) else redactor.user_data(value)
        if key == "tags" and isinstance(value, dict) and SECURE_TAG in value:
            return redactor.tags(value)
        if key in _SCRIPTS:
            return redactor.data(value, _SCRIPTS[key])
        if isinstance(value, dict):
            return {each: walk(item, each, inputs) for each, item in value.items()}
        return [walk(item, "", inputs) for item in value] if isinstance(value, list) else value

    # Machines first, since a run command may repeat their files.
    for resource in sorted(carriers, key=lambda resource: kind(resource) not in (VM, SCALE_SET)):
        known = len(redactor.sightings)
        found.inputs[resource] = walk(resource.inputs, "", resource.inputs)
        found.sightings[resource] = list(dict.fromkeys(redactor.sightings[known:]))
    found.inputs = {resource: redactor.elsewhere(found.inputs.get(resource, resource.inputs)) for resource in resources}
    return found
