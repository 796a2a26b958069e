"""The objects that `cluster.manifests` names."""

import re
from collections.abc import Iterator
from pathlib import Path

from kilonode.core import manifests
from kilonode.core.objects import Identity, Object, at, drop_stray_namespaces, identity

# `kubectl get -o yaml` prints these fields, and an API server refuses them on a new object.
_SET_BY_SERVER = {"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"}
# This annotation repeats the whole object, and so would put a Secret's values in the open.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Helm runs its other hooks for `helm test`, a rollback or an uninstall, and some of those delete what the chart made.
_APPLIED_HOOKS = {"pre-install", "post-install", "pre-upgrade", "post-upgrade", "crd-install"}


def helm_hooks(body: Object) -> set[str]:
    return set((at(body, "metadata", "annotations").get("helm.sh/hook") or "").lower().replace(",", " ").split())


def load(paths: list[str]) -> tuple[list[Object], list[str]]:
    """Returns the objects of the files and folders, and every error with its key path."""
    objects: list[Object] = []
    errors: list[str] = []
    places: dict[Identity, str] = {}
    read = [_documents(path) for path in paths]
    drop_stray_namespaces([document.body for documents, _ in read for document in documents])
    for index, (documents, unreadable) in enumerate(read):
        key = f"cluster.manifests[{index}]"
        errors += [f"{key}: {error}" for error in unreadable]
        for document in documents:
            place = f"{document.file}:{document.line}"
            if problems := list(_problems(document.body)):
                errors += [f"{key}: {place}: {problem}" for problem in problems]
            elif (hooks := helm_hooks(document.body)) and hooks.isdisjoint(_APPLIED_HOOKS):
                continue
            elif (found := identity(document.body)) in places:
                errors.append(f"{key}: {place}: {found.kind} {found.name} is already given at {places[found]}")
            else:
                places[found] = place
                objects.append(_as_written(document.body))
    return objects, errors


def _documents(path: str) -> tuple[list[manifests.Document], list[str]]:
    """A chart leaves empty files in a folder. A path with no object at all would delete all that it held."""
    if not path.strip():
        return [], ["is empty; wanted a file or a folder"]
    documents, errors = [], []
    try:
        files = manifests.files(Path(path))
    except manifests.ManifestError as error:
        return [], [str(error)]
    for file in files:
        try:
            documents += manifests.read(file)
        except manifests.ManifestError as error:
            errors.append(str(error))
    return documents, errors if documents or errors else [f"{path}: holds no Kubernetes objects"]


def _problems(body: Object) -> Iterator[str]:
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    required = (
        ("apiVersion", body.get("apiVersion"), r"([-a-z0-9.]+/)?[a-z][-a-z0-9]*", "one such as v1 or apps/v1"),
        ("kind", body.get("kind"), r"[A-Z][A-Za-z0-9]*", "one such as ConfigMap, in that letter case"),
        ("metadata.name", metadata.get("name"), r"[^\s/%]+", "a fixed name as text, with no space, / or %"),
        ("metadata.namespace", metadata.get("namespace") or "default", r"[-a-z0-9]+", "a lower-case name as text"),
    )
    for field, value, pattern, wanted in required:
        if value is None:
            yield f"has no {field}; wanted {wanted}"
        elif not isinstance(value, str) or not re.fullmatch(pattern, value):
            yield f"{field} is {value!r}; wanted {wanted}"
    for field in ("labels", "annotations"):
        entries = metadata.get(field) or {}
        if not isinstance(entries, dict) or not all(isinstance(value, str | None) for value in entries.values()):
            yield f"metadata.{field} must map names to text; quote numbers, true and false"


def _as_written(body: Object) -> Object:
    metadata = {key: value for key, value in body["metadata"].items() if key not in _SET_BY_SERVER}
    if annotations := metadata.get("annotations"):
        metadata["annotations"] = {key: value for key, value in annotations.items() if key != _LAST_APPLIED}
    return {key: value for key, value in body.items() if key != "status"} | {"metadata": metadata}
