"""A managed identity, and the roles that it holds."""

from enum import Enum
from typing import Any

import pulumi
from pulumi_azure_native import authorization, managedidentity, resources

from .engine import state
from .engine.component import Component, named
from .site import Site


class Role(Enum):
    ACR_PULL = "7f951dda-4ed3-4680-a7ca-43fe172d538d"
    ACR_REPOSITORY_READER = "b93aa761-3e63-49ed-ac28-beffa264f7ac"
    CONTRIBUTOR = "b24988ac-6180-42a0-ab88-20f7382dd24c"
    KEY_VAULT_SECRETS_USER = "4633458b-17de-408a-b874-0445c86b69e6"
    STORAGE_BLOB_DATA_CONTRIBUTOR = "ba92f5b4-2d11-453d-a403-e96b0029c9fe"
    STORAGE_BLOB_DATA_READER = "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1"
    VIRTUAL_MACHINE_CONTRIBUTOR = "9980e02c-c2be-4d73-94e8-173b1dc7cf3c"


class Identity(Component):
    def __init__(self, name: str, site: Site, group: resources.ResourceGroup, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        self._role = name
        self._site = site
        self.resource = managedidentity.UserAssignedIdentity(
            named(self, name),
            resource_name_=name,
            resource_group_name=group.name,
            location=site.location,
            opts=self.child(),
        )
        state.keep_known(self, self.resource, named(self, name), "client_id", "principal_id")
        self.assigned: Any = {"type": "UserAssigned", "user_assigned_identities": [self.resource.id]}
        """As the `identity` of any resource. The SDK has a type of this shape for each."""
        self.grants: list[pulumi.Resource] = []
        self.register_outputs({})

    def let_pull(self, registries: list[str]) -> None:
        """A registry honours one of the two roles: the second if it has repository permissions."""
        for name, registry in {registry.rpartition("/")[2].lower(): registry for registry in registries}.items():
            for role in (Role.ACR_PULL, Role.ACR_REPOSITORY_READER):
                self.grant(role, registry, suffix=f"-{name}")

    def grant(self, role: Role, scope: pulumi.Input[str], *after: pulumi.Resource, suffix: str = "") -> None:
        self.assign(f"{role.name.lower().replace('_', '-')}{suffix}", role.value, scope, *after)

    def assign(self, name: str, role_id: str, scope: pulumi.Input[str], *after: pulumi.Resource) -> None:
        subscription = scope.split("/")[2] if isinstance(scope, str) else self._site.subscription
        definitions = f"/subscriptions/{subscription}/providers/Microsoft.Authorization/roleDefinitions"
        self.grants.append(
            authorization.RoleAssignment(
                named(self, f"{self._role}-{name}"),
                principal_id=self.resource.principal_id,
                # With the type given, Azure does not look for an identity that Entra ID has yet to replicate.
                principal_type="ServicePrincipal",
                role_definition_id=f"{definitions}/{role_id}",
                scope=scope,
                opts=self.child(*after),
            )
        )
