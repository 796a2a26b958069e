"""Where the issuer of pods' tokens is published. It is public, and so apart from the storage that holds snapshots."""

import pulumi
from pulumi_azure_native import resources, storage

from ..engine.component import Component, named
from ..site import Site
from .accounts import storage_account

_CONTAINER = "issuer"


class Issuer(Component):
    """It is protected, since whoever took the account's name after it could sign in as any of the cluster's pods."""

    def __init__(
        self,
        name: str,
        site: Site,
        group: resources.ResourceGroup,
        vault_name: pulumi.Output[str],
        protect: bool,
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__(name, opts)
        account_name = vault_name.apply(lambda taken: f"id{taken[2:]}")
        self.account = storage_account(self, name, account_name, site, group, public=True, protect=protect)
        self.container = storage.BlobContainer(
            named(self, name),
            container_name=_CONTAINER,
            account_name=self.account.name,
            resource_group_name=group.name,
            public_access=storage.PublicAccess.BLOB,
            opts=self.child(protect=protect),
        )
        self.url = pulumi.Output.concat("https://", self.account.name, f".blob.core.windows.net/{_CONTAINER}")
        self.register_outputs({})
