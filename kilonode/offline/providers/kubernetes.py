"""Stands in for pulumi-kubernetes. There is no API server behind it, so it checks names and immutable fields only."""

import re
import uuid

import yaml

from kilonode.core.model.values import UNKNOWN, at, changed
from kilonode.core.objects import CLUSTER_WIDE, HELM_RELEASE, group_and_kind
from kilonode.offline.cloud import Properties
from kilonode.offline.providers import immutable
from kilonode.offline.providers.base import BaseProvider, Difference, Refused, Urn

_AUTONAMED = "pulumi.com/autonamed"
_SUBDOMAIN = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


class Provider(BaseProvider):
    rule = "kubernetes-refuses"

    def diff_config(self, old: Properties, new: Properties) -> Difference:
        changes = changed(old, new)
        if "clusterIdentifier" in old and "clusterIdentifier" in new:
            return Difference(changes, [key for key in changes if key == "clusterIdentifier"])
        moved = "kubeconfig" in changes and _clusters(old) != _clusters(new)
        return Difference(changes, ["kubeconfig"] if moved else [])

    def check(self, urn: Urn, old: Properties, new: Properties, seed: bytes) -> Properties:
        metadata = new.get("metadata", {})
        if urn.type == HELM_RELEASE or metadata == UNKNOWN or "name" in metadata or "generateName" in metadata:
            return new
        name = at(old, "metadata.name") or f"{urn.name}-{seed.hex()[:8]}"
        annotations = (at(metadata, "annotations") or {}) | {_AUTONAMED: "true"}
        return new | {"metadata": metadata | {"name": name, "annotations": annotations}}

    def diff(self, urn: Urn, old: Properties, new: Properties, state: Properties) -> Difference:
        if urn.type == HELM_RELEASE:
            return Difference(changed(old, new), [key for key in changed(old, new) if key in ("name", "namespace")])
        mutable = self.config.get(f"enable{new.get('kind')}Mutable") in (True, "true")
        replaces = immutable.replacing(urn.type, old, new, mutable_data=mutable)
        renamed = {"metadata.name", "metadata.namespace"} & set(replaces)
        same_name = not renamed and _AUTONAMED not in (at(new, "metadata.annotations") or {})
        return Difference(changed(old, new), sorted({path.partition(".")[0] for path in replaces}), same_name)

    def write(self, urn: Urn, inputs: Properties, state: Properties | None, preview: bool) -> Properties:
        name = at(inputs, "metadata.name")
        # Roles and their bindings take nearly any name, as in system:node.
        if name and not urn.type.startswith("kubernetes:rbac.") and not _SUBDOMAIN.fullmatch(name):
            raise Refused(f"the name {name} is not a lower-case RFC 1123 subdomain")
        if state and (fields := immutable.refused(urn.type, state, inputs)):
            raise Refused(f"the API server refuses this change to {', '.join(fields)}. Give the object a new name")
        if preview:
            return inputs
        if urn.type == HELM_RELEASE:
            return inputs | {"id": f"{inputs.get('namespace')}/{inputs.get('name')}"}
        uid = at(state, "metadata.uid") or str(uuid.uuid4())
        metadata = {"name": f"{at(inputs, 'metadata.generateName')}{uid[:5]}", "uid": uid} | inputs["metadata"]
        if group_and_kind(inputs) in CLUSTER_WIDE:  # The API server drops a namespace that it names.
            metadata.pop("namespace", None)
        return inputs | {
            "id": "/".join(filter(None, [metadata.get("namespace"), metadata["name"]])),
            "metadata": metadata,
        }


def _clusters(config: Properties) -> object:
    kubeconfig = at(config, "kubeconfig")
    return at(yaml.safe_load(kubeconfig), "clusters") if kubeconfig else None
