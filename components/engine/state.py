"""What earlier updates left in this stack's state, as the engine gives it to the program."""

from functools import cache
from typing import Any, NamedTuple

import pulumi
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime import rpc, settings
from pulumi.runtime.proto.resource_pb2 import ResourceInvokeRequest
from pydantic.alias_generators import to_camel

Outputs = dict[str, Any]


class Key(NamedTuple):
    """The end of a URN, with each type as its last word."""

    parent: str
    kind: str
    name: str


def saved() -> dict[Key, Outputs]:
    """Each resource's outputs. A component's are those that it last registered."""
    return _read(settings.get_root_resource())


def children(parent: str, kind: str) -> dict[str, Outputs]:
    return {key.name: outputs for key, outputs in saved().items() if (key.parent, key.kind) == (parent, kind)}


def named(kind: str, name: str) -> Outputs | None:
    """Under any parent."""
    return next((outputs for key, outputs in saved().items() if (key.kind, key.name) == (kind, name)), None)


def key_of(args: pulumi.ResourceTransformationArgs) -> Key:
    return Key(type(args.opts.parent).__name__, last_word(args.type_), args.name)


def parameters(run_command: Outputs | None) -> dict[str, str]:
    return {each["name"]: each["value"] for each in (run_command or {}).get("parameters") or []}


def keep_known(parent: pulumi.Resource, resource: pulumi.CustomResource, name: str, *outputs: str) -> None:
    """For outputs that last as long as their resource.

    The provider forgets them in the preview of any update, so a new tag would seem to replace all that they go into.
    """
    last = children(type(parent).__name__, type(resource).__name__).get(name, {})
    for output in outputs if pulumi.runtime.is_dry_run() else ():
        if value := last.get(to_camel(output)):
            # The id is unknown if the resource is to be replaced.
            vars(resource)[output] = pulumi.Output.all(resource.id, value).apply(lambda both: both[1])


def last_word(type_token: str) -> str:
    return type_token.rpartition(":")[2]


@cache
def _read(root: pulumi.Resource | None) -> dict[Key, Outputs]:
    """Once for each run, of which one process may have several."""
    # The engine crashes if asked for the state of a stack that has none. Old outputs show that it has one.
    marker = pulumi.ComponentResource("kilonode:index:State", "state")
    owners = filter(None, [marker, root])
    deployed = any(
        pulumi.runtime.invoke("pulumi:pulumi:getResource", {"urn": r.urn}).value.get("state") for r in owners
    )
    marker.register_outputs({"deployed": True})
    if not deployed:
        return {}

    arguments = Struct()
    arguments["stackName"] = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    # The SDK's own invoke would look up each resource that an output refers to, and none is registered yet.
    monitor: Any = settings.get_monitor()
    answer = monitor.Invoke(ResourceInvokeRequest(tok="pulumi:pulumi:readStackResourceOutputs", args=arguments))
    resources, _ = rpc.deserialize_properties_unwrap_secrets(getattr(answer, "return"))
    return {_key(urn): resource["outputs"] for urn, resource in resources["outputs"].items()}


def _key(urn: str) -> Key:
    _, _, types, name = urn.split("::", 3)
    *_, parent, kind = ["", *types.split("$")]
    return Key(last_word(parent), last_word(kind), name)
