"""What our storage accounts have in common."""

import pulumi
from pulumi_azure_native import resources, storage

from ..engine.component import Component, named
from ..site import Site


def storage_account(
    owner: Component,
    name: str,
    account_name: pulumi.Output[str],
    site: Site,
    group: resources.ResourceGroup,
    *,
    public: bool,
    protect: bool,
) -> storage.StorageAccount:
    """No key opens it. With `public`, a container may allow anonymous reads."""
    return storage.StorageAccount(
        named(owner, name),
        account_name=account_name,
        resource_group_name=group.name,
        location=site.location,
        kind="StorageV2",
        sku={"name": "Standard_ZRS" if site.zones else "Standard_LRS"},
        allow_blob_public_access=public,
        allow_shared_key_access=False,
        minimum_tls_version="TLS1_2",
        opts=owner.child(protect=protect),
    )
