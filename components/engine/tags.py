"""Puts the user's tags on every Azure resource of a component, in such a way that a change to them runs nothing."""

from collections.abc import Mapping
from typing import Any

import pulumi

from . import retries, state

# Azure runs a script or a deployment again when it is written, and refuses to write a template twice.
_AS_CREATED = {
    "AzureCliScript": ["tags"],
    "Deployment": ["tags"],
    "VirtualMachineImageTemplate": ["tags", "managedResourceTags", "distribute[0].artifactTags"],
    "VirtualMachineRunCommandByVirtualMachine": ["tags"],
}


def applied(tags: Mapping[str, str], opts: pulumi.ResourceOptions | None) -> pulumi.ResourceOptions:
    """A component's options. Its children inherit the transformation."""

    def transformation(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        # The SDK lists every input that a type has, given or not.
        if not args.type_.startswith("azure-native:") or "tags" not in args.props:
            return None
        key = state.key_of(args)
        own: Any = args.props["tags"]
        props = {**args.props, "tags": {**tags, **(own or {})}} if tags else args.props
        # What failed is written again anyway, and a policy that demands a tag may be the cause.
        as_created = ["tags"] if retries.is_spoke(key) else _AS_CREATED.get(key.kind)
        kept = pulumi.ResourceOptions(ignore_changes=None if retries.failed(key) else as_created)
        return pulumi.ResourceTransformationResult(props, args.opts.merge(kept))

    return pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(transformations=[transformation]))
