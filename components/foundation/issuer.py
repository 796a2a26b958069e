"""Where the issuer of pods' tokens is published. It is public, and so apart from the storage that holds snapshots."""

import pulumi
from pulumi_azure_native import storage

from ..engine.component import Component, named
from .vault import Vault

_CONTAINER = "issuer"


class Issuer(Component):
    """It is protected, since whoever took the account's name after it could sign in as any of the cluster's pods."""

    def __init__(self, name: str, vault: Vault, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        self.account = vault.account(self, name, vault.name.apply(lambda taken: f"id{taken[2:]}"), public=True)
        self.container = storage.BlobContainer(
            named(self, name),
            container_name=_CONTAINER,
            account_name=self.account.name,
            resource_group_name=vault.group.name,
            public_access=storage.PublicAccess.BLOB,
            opts=self.child(protect=vault.protect),
        )
        self.url = pulumi.Output.concat("https://", self.account.name, f".blob.core.windows.net/{_CONTAINER}")
        self.register_outputs({})
