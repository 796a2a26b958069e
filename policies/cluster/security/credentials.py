"""Credentials in boot data. A finding says what kind each is and where, and never quotes it."""

from kilonode.core.model import images
from kilonode.core.model.azure import among
from kilonode.core.model.machines import RUN_COMMAND, Machine, machines
from kilonode.core.model.resources import Resource, Stack
from kilonode.core.model.secrets import boot_data
from kilonode.core.model.secrets.redaction import USER_DATA, secure_settings
from kilonode.core.model.text import unpacked

from ...rule import Mismatch, Mismatches, as_rule, for_each
from ..readers.roles import Roles, in_cluster

_WANTED = "no secret in boot data"
_GENERATED = {"random:RandomPassword": ("result",), "random:RandomBytes": ("base64", "hex")}
_SHORTEST_GENERATED = 8


def _generated(stack: Stack) -> dict[str, str]:
    """The values that are known once deployed, which no pattern could recognise."""
    return {
        value: resource.name
        for kind, keys in _GENERATED.items()
        for resource in among(stack.resources, kind)
        for key in keys
        if len(value := resource.outputs.get(key, "")) >= _SHORTEST_GENERATED
    }


def _generated_in(resource: Resource, texts: dict[str, str], stack: Stack) -> Mismatches:
    texts = {place: unpacked(text) for place, text in texts.items()} if stack.view(_generated) else {}
    for value, name in stack.view(_generated).items():
        if place := next((place for place, text in texts.items() if value in text), None):
            yield Mismatch(resource, f"the value of {name} in {place}", _WANTED)


@for_each(machines)
def _in_user_data(machine: Machine, stack: Stack) -> Mismatches:
    if paths := secure_settings(machine.resource.inputs):
        yield Mismatch(machine.resource, f"the secure settings {', '.join(paths)} in {USER_DATA}", _WANTED)
    if not machine.unreadable:
        user_data = machine.user_data
        yield from _generated_in(machine.resource, user_data.files | {USER_DATA: "\n".join(user_data.texts)}, stack)
    elif stack.view(Roles).unreadable:  # Beside a cluster, the user data may hold that cluster's keys.
        yield machine.unreadable


def _scripted(stack: Stack) -> list[Resource]:
    return among(stack.resources, RUN_COMMAND, images.TEMPLATE) if in_cluster(stack) else []


@for_each(_scripted)
def _in_scripts(resource: Resource, stack: Stack) -> Mismatches:
    script = "\n".join([str(resource.get("source", "script", default="")), *images.commands(resource)])
    return _generated_in(resource, {"its script": script}, stack)


@as_rule(
    "no-secrets-in-boot-data",
    what="User data, bakes, run commands and extensions hold no key, token or password, and no `secure:` setting.",
    reason="Any process on the VM can read userData from instance metadata, and so can any reader in Azure.",
    remedy="Keep it in Key Vault, and fetch it at boot with the machine's identity.",
    across_clusters=True,
    cannot_see="A value with no telling shape under a key that does not name a credential, one that a script "
    "puts together or downloads, and files in the base image. Mark such a setting `secure:`.",
    needs_roles=False,
)
def in_boot_data(stack: Stack) -> Mismatches:
    for resource, sightings in stack.view(boot_data.redacted).sightings.items():
        yield from (Mismatch(resource, f"{what} in {place}", _WANTED) for what, place in sightings if what)
    yield from _in_user_data(stack)
    yield from _in_scripts(stack)
