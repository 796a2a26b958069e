"""The resources that hold what a cluster cannot make again."""

from kilonode.core.model.azure import among, upstream
from kilonode.core.model.machines import Machine, machines
from kilonode.core.model.resources import Resource, Stack

VAULTS = ("keyvault:Vault", "microsoft.keyvault/vaults")
SECRETS = ("keyvault:Secret", "microsoft.keyvault/secrets")


def by_role(stack: Stack) -> dict[str, list[Resource]]:
    etcd = [machine for machine in stack.view(machines) if machine.holds("etcd")]
    in_cluster = [m for m in stack.view(machines) if m in etcd or m.is_worker or m.holds("kube-apiserver")]
    certificates = among(stack.resources, "tls:SelfSignedCert", "tls:LocallySignedCert")
    authorities = [each for each in certificates if each.get("isCaCertificate") and not is_for_people(each, stack)]
    stored = _stored(stack)
    # Keys with another job: a certificate's, or the one for SSH.
    others = upstream(certificates) + [key for member in etcd for key in member.resource.sources.get("osProfile", [])]
    containers = among(_used_by(in_cluster, stack), "storage:BlobContainer")
    return {
        "an etcd member": [member.resource for member in etcd],
        "the snapshot store": among(_used_by(etcd, stack), "storage:StorageAccount", "storage:BlobContainer"),
        "the audit log": [container for container in containers if container.get("containerName") == "audit"],
        "the vault": among(_used_by(in_cluster, stack), *VAULTS),
        "a CA key": among(upstream(authorities), "tls:PrivateKey"),
        "the encryption key": among(stored, "random:RandomBytes"),
        "a certificate authority": authorities,
        "the service account key": [key for key in among(stored, "tls:PrivateKey") if key not in others],
    }


def is_for_people(authority: Resource, stack: Stack) -> bool:
    """Whether a CA signs only clients' certificates that no machine gets. No machine suffers if it is replaced."""
    issued = [each for each in among(stack.resources, "tls:LocallySignedCert") if authority in each.dependencies]
    of_machines = (each in _stored(stack) or "server_auth" in each.each("allowedUses") for each in issued)
    return bool(issued) and not any(of_machines)


def _stored(stack: Stack) -> list[Resource]:
    return [source for secret in among(stack.resources, *SECRETS) for source in secret.dependencies]


def _used_by(users: list[Machine], stack: Stack) -> list[Resource]:
    """What the machines are built from, and what their identities have rights on."""
    own = [machine.resource for machine in users]
    principals = {*own, *(identity for resource in own for identity in resource.sources.get("identity", []))}
    grants = among(stack.resources, "authorization:RoleAssignment")
    used = upstream(own + [grant for grant in grants if principals & set(grant.sources.get("principalId", []))])
    logs = {account for resource in own for account in resource.sources.get("diagnosticsProfile", [])}
    return [resource for resource in used if resource not in logs]
