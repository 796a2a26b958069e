"""What a role on a registry or on a blob container means to pods. The scope says which it is, whatever the role."""

import re
from collections.abc import Iterator

from kilonode.changes import pods
from kilonode.changes.effects import Effect, Harm, listed
from kilonode.changes.surroundings import Surroundings, holder
from kilonode.changes.update import Step

_REGISTRY = re.compile(r".*/microsoft\.containerregistry/registries/([^/]+)")
_CONTAINER = re.compile(r".*/storageaccounts/([^/]+)/blobservices/default/containers/([^/]+)")


def effects(step: Step, around: Surroundings) -> Iterator[Effect]:
    role = step.old or step.resource
    _, scope = holder(role)
    if around.is_first(step) or step.op == "update":
        return
    if holder(role) in around.kept_roles:
        if step.op == "create" and "-storage-blob-data-reader" in role.name:
            yield Effect(Harm.CUTS_OFF, "makes a container read-only: running pods too can no longer write it")
        return
    if registry := _REGISTRY.fullmatch(scope):
        yield _registry(step, registry[1], around)
    elif step.destroys and (container := _CONTAINER.fullmatch(scope)):
        yield Effect(
            Harm.CUTS_OFF,
            f"takes a role from an identity: the pods or machines that have it, running ones too, can no longer read "
            f"or write the container {container[1]}/{container[2]}. No data is deleted",
        )


def _registry(step: Step, name: str, around: Surroundings) -> Effect:
    of_workers = not around.worker_identities or step.resource.parent in around.worker_identities
    if step.op == "create":
        text = f"gives a role to an identity, to pull from the registry {name}"
        if of_workers:
            return Effect(Harm.CHANGES, f"{text}. Pods on running nodes cannot pull from it until those are updated")
        return Effect(Harm.ADDS, text)
    if not of_workers:
        return Effect(Harm.CHANGES, f"takes a role from an identity, which can no longer pull from the registry {name}")
    text = (
        f"takes a role from an identity: pods that start or restart cannot pull their images from the registry {name}, "
        "on running nodes too. Running containers go on"
    )
    if users := listed(map(pods.label, around.pullers.get(name, []))):
        text += f". In this stack its images are used by {users}"
    return Effect(Harm.CUTS_OFF, text)
