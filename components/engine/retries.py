"""Writes an Azure resource again if its last write failed.

The engine does so itself, unless a refresh came between: that clears the failure, and what waits for the resource
would go ahead. So a resource that the state shows as unfinished gets an input that has changed.
"""

from datetime import UTC, datetime

import pulumi

from . import state

# The provider counts an input that it does not know as a change, and leaves it out of the request.
_ATTEMPT = "kilonodeAttempt"


def transformation(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
    if not args.type_.startswith("azure-native:"):
        return None
    key = state.key_of(args)
    # Azure runs a script again only for a request that differs.
    inputs = [_ATTEMPT, "force_update_tag"] if key.kind == "AzureCliScript" else [_ATTEMPT]
    if not (attempt := _attempt(key)):
        return pulumi.ResourceTransformationResult(
            args.props, args.opts.merge(pulumi.ResourceOptions(ignore_changes=inputs))
        )
    opts = args.opts
    if key.kind == "VirtualMachineImageTemplate":  # A failed template can only be deleted.
        opts = opts.merge(pulumi.ResourceOptions(replace_on_changes=inputs, delete_before_replace=True))
    return pulumi.ResourceTransformationResult({**args.props, **dict.fromkeys(inputs, attempt)}, opts)


def parameters(parent: pulumi.Resource | None, run_command: str) -> dict[str, str]:
    """What makes a run command's request differ after a failure, and then stay as it is."""
    key = state.Key(type(parent).__name__, "VirtualMachineRunCommandByVirtualMachine", run_command)
    attempt = _attempt(key) or state.parameters(state.saved().get(key)).get("attempt")
    return {"attempt": attempt} if attempt else {}


def unfinished(outputs: state.Outputs) -> bool:
    """A write that timed out leaves any state, and one that could not be read back leaves no outputs."""
    holder = outputs if "provisioningState" in outputs else outputs.get("properties") or {}
    return not outputs or holder.get("provisioningState", "Succeeded") != "Succeeded"


def failed(key: state.Key) -> bool:
    outputs = state.saved().get(key)
    if is_spoke(key) and key._replace(kind="Subnet", name=f"{key.name.removesuffix('spoke')}workers") in state.saved():
        return False  # It was finished once, and Azure shows it as updating whenever a subnet or a peering is.
    return outputs is not None and unfinished(outputs)


def is_spoke(key: state.Key) -> bool:
    """The provider sends every address in use with a VNet, which Azure refuses for a large cluster."""
    return (key.parent, key.kind) == ("Spoke", "VirtualNetwork")


def _attempt(key: state.Key) -> str | None:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}" if failed(key) else None
