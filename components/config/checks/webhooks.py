"""What the API servers call inside the cluster, and which workloads answer."""

from collections.abc import Iterator

from kilonode.core.model.values import items
from kilonode.core.objects import ADMISSION, Object, at, identity, pod_of, servers

from ..cluster import Cluster


def groups(body: Object) -> list[object]:
    """The API groups that it is there for. A wildcard names none."""
    rules = [rule for webhook in items(body, "webhooks") for rule in items(webhook, "rules")]
    return [at(body, "spec").get("group"), *(group for rule in rules for group in items(rule, "apiGroups"))]


def reachable(cluster: Cluster, server: Object) -> bool:
    """The API servers run outside the cluster, and so outside an overlay."""
    return cluster.pod_network != "flannel" or pod_of(server).get("hostNetwork") is True


def errors(cluster: Cluster, objects: list[Object]) -> Iterator[str]:
    """A webhook that fails closed and cannot be called refuses all that it matches, which may be every pod."""
    cut_off = {
        identity(server): body["metadata"]["name"]
        for body in objects
        for webhook in (items(body, "webhooks") if body["kind"] in ADMISSION else ())
        if at(webhook).get("failurePolicy") != "Ignore"
        for server in servers(body | {"webhooks": [webhook]}, objects)
        if not reachable(cluster, server)
    }
    for server, name in cut_off.items():
        yield (
            f"cluster.manifests: the {server.kind} {server.namespace}/{server.name} serves the webhook {name}, and the "
            "API servers cannot reach Flannel's addresses; set hostNetwork: true and dnsPolicy: "
            "ClusterFirstWithHostNet on its pods"
        )
