"""Whether snapshots and the audit log can be had back after a machine has deleted or overwritten them."""

from fnmatch import fnmatch

from kilonode.core.model import stateful
from kilonode.core.model.azure import among, parents
from kilonode.core.model.resources import Resource, Stack, each, get, peek, whole

from ..rule import Mismatch, Mismatches, as_rule
from .readers.roles import etcd_members, in_cluster

_DAYS = 30
_ACCOUNT = "storage:StorageAccount"
_BUILT_IN = {
    "ba92f5b4-2d11-453d-a403-e96b0029c9fe": "Storage Blob Data Contributor",
    "b7e6dc6d-f1e8-4753-8033-0f276bb0955b": "Storage Blob Data Owner",
    "17d1049b-9a84-46fb-8f53-869881c3d3ab": "Storage Account Contributor",
    "b24988ac-6180-42a0-ab88-20f7382dd24c": "Contributor",
    "8e3af657-a8ff-443c-a75c-2fe8c4bcb635": "Owner",
}
_DESTROYING = [
    f"microsoft.storage/storageaccounts/{action}"
    for action in (
        *(
            "delete",
            "listkeys/action",
            "managementpolicies/write",
            "blobservices/write",
            "blobservices/containers/delete",
        ),
        *(f"blobservices/containers/blobs/{verb}/action" for verb in ("deleteblobversion", "permanentdelete")),
    )
]


def _retention(account: Resource, stack: Stack) -> Mismatches:
    services = among(stack.resources, "storage:BlobServiceProperties")
    service = next((one for one in services if account in parents(stack, one, "accountName", _ACCOUNT)), None)
    settings, owner = service.inputs if service else {}, service or account
    if get(settings, "isVersioningEnabled") is not True:
        yield Mismatch(owner, "backups that can be overwritten for good", "isVersioningEnabled: true")
    for key, what in {"deleteRetentionPolicy": "blob", "containerDeleteRetentionPolicy": "container"}.items():
        days = whole(get(settings, key, "days", default=0), owner, key) if get(settings, key, "enabled") else 0
        if days < _DAYS:
            yield Mismatch(owner, f"that a deleted {what} is kept for {days} days", f"{_DAYS} or more")


def _destroying_role(grant: Resource, stack: Stack) -> str | None:
    role_id = str(peek(grant.inputs, "roleDefinitionId")).rpartition("/")[2].lower()
    for role in among(stack.resources, "authorization:RoleDefinition"):
        if peek(role.inputs, "roleDefinitionId") == role_id or role in grant.sources.get("roleDefinitionId", []):
            given = [
                name for one in role.each("permissions") for name in each(one, "actions") + each(one, "dataActions")
            ]
            if any(fnmatch(action, str(pattern).lower()) for pattern in given for action in _DESTROYING):
                return role.name
    return _BUILT_IN.get(role_id)


@as_rule(
    "backups-recoverable",
    what="Snapshots and the audit log can be had back for 30 days, whatever a machine's identity does.",
    reason="The machine that writes a backup is the one that a mistake or an intruder is on.",
    remedy="Turn on versions and soft delete, and give machines a role that deletes no container or version.",
    cannot_see="Roles that are given or defined outside the stack, or on a scope that is written as text.",
)
def recoverable(stack: Stack) -> Mismatches:
    if not etcd_members(stack):
        return
    holders = stateful.by_role(stack)
    stores = holders["the snapshot store"] + holders["the audit log"]
    for account in among(stores, _ACCOUNT):
        yield from _retention(account, stack)
    scopes = {*stores, *among((one for store in stores for one in store.dependencies), "resources:ResourceGroup")}
    machines = [machine.resource for machine in in_cluster(stack)]
    principals = {*machines, *(identity for machine in machines for identity in machine.sources.get("identity", []))}
    for grant in among(stack.resources, "authorization:RoleAssignment"):
        is_of_backups = principals & {*grant.sources.get("principalId", [])} and scopes & {
            *grant.sources.get("scope", [])
        }
        if is_of_backups and (role := _destroying_role(grant, stack)):
            yield Mismatch(grant, f"a machine with the role {role} on the backups", "a role that deletes only blobs")
