"""A team's identity in Azure, the containers that it may use, and the one service account that can become it."""

import pulumi
from pulumi_azure_native import managedidentity

from ..addons import resources
from ..addons.objects import render
from ..engine.component import Component, named
from ..foundation import Foundation
from ..identity import Identity, Role

_ACCOUNT = "storage"


class TeamStorage(Component):
    def __init__(self, team: str, base: Foundation, after: list[pulumi.Resource], opts: pulumi.ResourceOptions) -> None:
        assert base.issuer
        name = f"team-{team}"
        super().__init__(name, opts)
        self.identity = Identity(name, base.site, base.group, self.child())
        managedidentity.FederatedIdentityCredential(
            named(self, name),
            federated_identity_credential_resource_name="kubernetes",
            resource_name_=self.identity.resource.name,
            resource_group_name=base.group.name,
            issuer=base.issuer.url,
            subject=f"system:serviceaccount:{team}:{_ACCOUNT}",
            audiences=["api://AzureADTokenExchange"],
            opts=self.child(),
        )
        settings = base.cluster.teams[team]
        roles = {
            Role.STORAGE_BLOB_DATA_CONTRIBUTOR: settings.storage,
            Role.STORAGE_BLOB_DATA_READER: settings.read_only_storage,
        }
        for role, containers in roles.items():
            for lowered, container in {each.lower(): each for each in containers}.items():
                account, _, _, _, own = lowered.split("/")[-5:]
                self.identity.grant(role, container, suffix=f".{account}.{own}")
        login = {"client": self.identity.resource.client_id, "tenant": base.site.tenant}
        for body in render("team-storage.yaml", team=team, account=_ACCOUNT, **login):
            resources.register(f"{team}/{_ACCOUNT}", body, self, after)
        self.register_outputs({})
