"""How many VMs Azure has in a scale set that the autoscaler owns. A write of fewer deletes the others, undrained."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import pulumi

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
    """As Azure has it now, or None."""
    with _unless_absent(name):
        return pulumi.runtime.invoke(*_request(parent, group, name)).value
    return None


async def scale_set_later(parent: pulumi.Resource | None, group: str, name: str) -> Any:
    with _unless_absent(name):
        return await pulumi.runtime.invoke_async(*_request(parent, group, name))
    return None


def _request(parent: pulumi.Resource | None, group: str, name: str) -> tuple[str, dict[str, str], pulumi.InvokeOptions]:
    options = pulumi.InvokeOptions(parent=parent, version=metadata.version("pulumi_azure_native"))
    return (
        "azure-native:compute:getVirtualMachineScaleSet",
        {"resourceGroupName": group, "vmScaleSetName": name},
        options,
    )


@contextmanager
def _unless_absent(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The SDK raises nothing narrower.
        if not _ABSENT.search(str(error)):
            raise pulumi.RunError(f"cannot read how many VMs {name} has, and so cannot change it: {error}") from None
