"""How many VMs Azure has in a scale set that the autoscaler owns. A write of fewer deletes the others, undrained."""

import re
from importlib import metadata
from typing import Any

import pulumi
from pulumi.runtime.sync_await import _sync_await

_GET = "azure-native:compute:getVirtualMachineScaleSet"
_ABSENT = re.compile(r"\bResource(Group)?NotFound\b")


def current(parent: pulumi.Resource, group: str, name: str, initial: int, waits: list[Any]) -> pulumi.Output[int]:
    """What the set has once `waits`, all else that its write waits for, have resolved: that can take hours."""

    async def read() -> int:
        if (found := await scale_set_later(parent, group, name)) and not pulumi.runtime.is_dry_run():
            await pulumi.Output.from_input(waits).future()
            found = await scale_set_later(parent, group, name)
        return vms(found) if found else initial

    return pulumi.Output.from_input(read())


def vms(scale_set: Any) -> int:
    return int(scale_set["sku"]["capacity"])


def scale_set(parent: pulumi.Resource | None, group: str, name: str) -> Any:
    return _sync_await(scale_set_later(parent, group, name))


async def scale_set_later(parent: pulumi.Resource | None, group: str, name: str) -> Any:
    """As Azure has it now, or None."""
    options = pulumi.InvokeOptions(parent=parent, version=metadata.version("pulumi_azure_native"))
    try:
        return await pulumi.runtime.invoke_async(_GET, {"resourceGroupName": group, "vmScaleSetName": name}, options)
    except Exception as error:  # The SDK raises nothing narrower.
        if _ABSENT.search(str(error)):
            return None
        raise pulumi.RunError(f"cannot read how many VMs {name} has, and so cannot change it: {error}") from None
