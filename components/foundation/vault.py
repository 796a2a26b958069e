"""Where machines keep what must outlive them: Key Vault for secrets, and blob storage for snapshots and audit logs."""

import uuid

import pulumi
import pulumi_random as random
from pulumi_azure_native import authorization, resources, storage

from ..blueprint import Blueprint
from ..engine.component import Component, named
from ..identity import Identity, Role
from .pki import Files

# Azure ends every older version of Key Vault's management API on 2027-02-27, and the SDK's typed classes use one.
_KEY_VAULT_API = "2026-02-01"
_AUDIT_DAYS = 365
# What is deleted or overwritten stays a version for the first of these, and can then be undeleted for the second.
_VERSION_DAYS, _UNDELETE_DAYS = 7, 30
_CONTAINERS = "Microsoft.Storage/storageAccounts/blobServices/containers"


class Vault(Component):
    def __init__(
        self, name: str, blueprint: Blueprint, group: resources.ResourceGroup, opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__(name, opts)
        site, protect = blueprint.site, blueprint.cluster.protect
        self._site, self.group, self.protect = site, group, protect
        # Vault and storage names are global, and a deleted vault keeps its name for days: hence a random suffix.
        suffix = random.RandomString(
            named(self, "suffix"), length=8, upper=False, special=False, opts=self.child(protect=protect)
        )
        stem = f"kn{site.stack.replace('-', '')[:14]}"
        self.name = pulumi.Output.concat(stem, suffix.result)
        self._vault = resources.Resource(
            named(self, "vault"),
            api_version=_KEY_VAULT_API,
            resource_provider_namespace="Microsoft.KeyVault",
            parent_resource_path="",
            resource_type="vaults",
            resource_name_=self.name,
            resource_group_name=group.name,
            location=site.location,
            properties={
                "tenantId": site.tenant,
                "sku": {"family": "A", "name": "standard"},
                "enableRbacAuthorization": True,
                "accessPolicies": [],
            },
            opts=self.child(protect=protect),
        )
        self.snapshots = self.account(self, "snapshots", self.name, public=False)
        self._versions = storage.BlobServiceProperties(
            named(self, "versions"),
            blob_services_name="default",
            account_name=self.snapshots.name,
            resource_group_name=group.name,
            is_versioning_enabled=True,
            delete_retention_policy={"enabled": True, "days": _UNDELETE_DAYS, "allow_permanent_delete": False},
            container_delete_retention_policy={"enabled": True, "days": _UNDELETE_DAYS},
            opts=self.child(),
        )
        self._role_id = str(uuid.uuid5(uuid.NAMESPACE_URL, site.planned_id("control-plane", "blob-writer")))
        # Storage Blob Data Contributor may delete the container. This role deletes neither that nor a version.
        self._role = authorization.RoleDefinition(
            named(self, "blob-writer"),
            role_definition_id=self._role_id,
            role_name=f"Kilonode blob writer ({site.stack}, {site.subscription})",
            scope=group.id,
            assignable_scopes=[group.id],
            permissions=[
                {
                    "actions": [f"{_CONTAINERS}/read"],
                    "data_actions": [
                        f"{_CONTAINERS}/blobs/{verb}" for verb in ("read", "write", "add/action", "delete")
                    ],
                }
            ],
            opts=self.child(),
        )
        self.register_outputs({})

    def share(self, name: str, files: Files, reader: Identity, *after: pulumi.Resource) -> pulumi.Resource:
        """Stores a role's files as one secret, so that a booting machine makes one request, and lets it read that."""
        value: pulumi.Output[str] = pulumi.Output.secret(pulumi.Output.json_dumps(files, sort_keys=True))
        template = {
            "$schema": "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#",
            "contentVersion": "1.0.0.0",
            # Azure keeps a secure parameter out of the deployment's history and logs.
            "parameters": {"value": {"type": "securestring"}},
            "resources": [
                {
                    "type": "Microsoft.KeyVault/vaults/secrets",
                    "apiVersion": _KEY_VAULT_API,
                    "name": pulumi.Output.concat(self.name, "/", name),
                    "properties": {"value": "[parameters('value')]"},
                }
            ],
        }
        # The provider would first read a generic resource at an API version of its own, which Key Vault lacks.
        # Deleting a deployment leaves its secret, which goes with the vault.
        secret = resources.Deployment(
            named(self, name),
            deployment_name=f"secret-{name}",
            resource_group_name=self.group.name,
            properties={
                "mode": resources.DeploymentMode.INCREMENTAL,
                "template": template,
                "parameters": {"value": {"value": value}},
            },
            opts=self.child(self._vault, *after),
        )
        reader.grant(Role.KEY_VAULT_SECRETS_USER, pulumi.Output.concat(self._vault.id, "/secrets/", name), secret)
        return secret

    def let_write(self, name: str, writer: Identity) -> None:
        """Makes a container. Nothing that the writer does there is beyond undoing."""
        writer.assign("blob-writer", self._role_id, self._container(name).id, self._role)

    def audit_container(self, writer: Identity) -> None:
        self.let_write("audit", writer)
        expiry: storage.ManagementPolicyDefinitionArgsDict = {
            "filters": {"blob_types": ["appendBlob"], "prefix_match": ["audit/"]},
            "actions": {"base_blob": {"delete": {"days_after_modification_greater_than": _AUDIT_DAYS}}},
        }
        versions: storage.ManagementPolicyDefinitionArgsDict = {
            "filters": {"blob_types": ["appendBlob", "blockBlob"]},
            "actions": {"version": {"delete": {"days_after_creation_greater_than": _VERSION_DAYS}}},
        }
        rules = {"audit": expiry, "versions": versions}
        storage.ManagementPolicy(
            named(self, "retention"),
            management_policy_name="default",
            account_name=self.snapshots.name,
            resource_group_name=self.group.name,
            policy={
                "rules": [
                    {"name": name, "type": "Lifecycle", "enabled": True, "definition": rule}
                    for name, rule in rules.items()
                ]
            },
            opts=self.child(self._versions),
        )

    def account(self, owner: Component, name: str, account: pulumi.Output[str], public: bool) -> storage.StorageAccount:
        """A storage account that no key opens. With `public`, a container may allow anonymous reads."""
        return storage.StorageAccount(
            named(owner, name),
            account_name=account,
            resource_group_name=self.group.name,
            location=self._site.location,
            kind="StorageV2",
            sku={"name": "Standard_ZRS" if self._site.zones else "Standard_LRS"},
            allow_blob_public_access=public,
            allow_shared_key_access=False,
            minimum_tls_version="TLS1_2",
            opts=owner.child(protect=self.protect),
        )

    def _container(self, name: str) -> storage.BlobContainer:
        return storage.BlobContainer(
            named(self, name),
            container_name=name,
            account_name=self.snapshots.name,
            resource_group_name=self.group.name,
            opts=self.child(self._versions, protect=self.protect),
        )
