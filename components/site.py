"""Where a stack is deployed, and the Azure names and ids that follow from that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import pulumi
from pulumi_azure_native import authorization, resources

from kilonode.core.azure import regions

from .engine.component import group_name, named


@dataclass(frozen=True)
class Site:
    stack: str
    location: str
    zones: list[str]
    subscription: str
    tenant: str
    tags: Mapping[str, str] = field(default_factory=dict)
    """For every Azure resource of a hub or a cluster."""

    @classmethod
    def current(cls, location: str, zones: list[str] | None = None, *, tags: Mapping[str, str] | None = None) -> Self:
        """The running stack in the default provider's subscription, by default with all of the region's zones."""
        account = authorization.get_client_config()
        zones = regions.zones(location) if zones is None else zones
        ids = account.subscription_id, account.tenant_id
        return cls(pulumi.get_stack(), regions.canonical(location), zones, *ids, tags or {})

    def group(self, purpose: str, parent: pulumi.Resource) -> resources.ResourceGroup:
        return resources.ResourceGroup(
            named(parent, purpose),
            resource_group_name=self.group_name(purpose),
            location=self.location,
            opts=pulumi.ResourceOptions(parent=parent),
        )

    def planned_id(self, purpose: str, path: str) -> str:
        """The id that a resource will have, for what must name it before it exists."""
        return f"/subscriptions/{self.subscription}/resourceGroups/{self.group_name(purpose)}/providers/{path}"

    def group_name(self, purpose: str) -> str:
        return group_name(self.stack, purpose)
