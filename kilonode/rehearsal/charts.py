"""The Helm releases of Kueue and JobSet. A rehearsal has no registry, so each chart and program is from --binaries."""

import json
from collections.abc import Iterator, Sequence

from kilonode.core.model.resources import Resource, peek
from kilonode.core.model.values import at
from kilonode.core.objects import HELM_RELEASE, group_and_kind
from kilonode.offline import conda
from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.images.programs import Programs

_GROUPS = {"kueue": "kueue.x-k8s.io", "jobset": "jobset.x-k8s.io"}


def releases(resources: Sequence[Resource]) -> list[Resource]:
    return [resource for resource in resources if resource.type == HELM_RELEASE]


def images(resources: Sequence[Resource]) -> Iterator[str]:
    for release in releases(resources):
        for path in ("values.image", "values.controllerManager.manager.image"):
            if image := at(release.inputs, path):
                yield f"{image.get('repository')}:{image.get('tag')}"


def left_out(resources: Sequence[Resource], programs: Programs) -> list[Resource]:
    """The releases that cannot be installed, and the objects that only they would serve."""
    missing = [each for each in releases(resources) if peek(each.inputs, "name") not in programs.charts]
    groups = {_GROUPS.get(peek(each.inputs, "name")) for each in missing}
    return missing + [each for each in resources if each.is_kubernetes and group_and_kind(each.inputs)[0] in groups]


def install(cluster: Rehearsal, release: Resource) -> None:
    """With the major version of Helm that pulumi-kubernetes has built in."""
    name, folder = release.get("name"), cluster.sandbox.folder
    helm = ("env", f"HOME={folder}", conda.install("kubernetes-helm=3") / "helm", f"--kubeconfig={folder}/kubeconfig")
    flags = (f"--namespace={release.get('namespace')}", "--values=-", "--wait", "--timeout=280s")
    values = json.dumps(release.get("values"))
    cluster.sandbox.run(
        *helm, "upgrade", "--install", name, cluster.programs.charts[name], *flags, stdin=values, doing="helm"
    )
