"""Load that grows with the number of nodes: agents that read the API, and Services over every node."""

import re
from typing import Any

from kilonode.core.model.resources import Resource, Stack, get, peek
from kilonode.core.model.values import leaves

from ..rule import Mismatch, Mismatches, as_rule, for_each
from .readers import rbac
from .readers.labels import Labelled
from .readers.objects import api_group, mapping, of_kind, possible_namespace
from .readers.pods import Pod, Workload, daemon_sets
from .readers.templates import unrendered

_BY_SLICES = "Change that role, and let its account list and watch EndpointSlices."
_ROLE = r"""(?m)^[^#\n]*?(?<![\w-])role["']?\s*:\s*["']?"""
_ENDPOINTS_DISCOVERY = re.compile(_ROLE + r"endpoints(?![\w-])")
_UNRENDERED_DISCOVERY = re.compile(_ROLE + r"(\$\{|\{\{(?![ -]*\$labels))")


def _account(pod: Pod) -> str:
    return str(get(pod.spec, "serviceAccountName") or get(pod.spec, "serviceAccount") or "default")


def _rights(pod: Pod, sort: rbac.Rbac) -> str | None:
    own_role = "system:node-proxier" if "kube-proxy" in pod.programs else None  # No node does without its watches.
    grants = sort.grants(account := _account(pod), possible_namespace(pod.owner), but_role=own_role)
    return f"that account {account} may {rbac.some([str(grant) for grant in grants], '; ')}" if grants else None


@for_each(daemon_sets)
def _watching(agent: Workload, stack: Stack) -> Mismatches:
    for pod in agent.pods:
        if found := _rights(pod, stack.view(rbac.watches)):
            yield Mismatch(agent.resource, found, "no list or watch")


@as_rule(
    "daemonset-api-access",
    what="No DaemonSet's account may list or watch.",
    reason="Log and metrics agents on every node made the API servers read 500 MB/s from etcd.",
    remedy="Drop those rights and read cluster state through the API cache, or from one Deployment.",
    cannot_see="Bindings that are only in the cluster, a token or kubeconfig from a Secret, a DaemonSet that an "
    "operator makes, and whether the agent uses its rights.",
)
def api_access(stack: Stack) -> Mismatches:
    yield from _watching(stack)
    yield from stack.view(rbac.watches).errors.values()


@for_each(daemon_sets)
def _getting(agent: Workload, stack: Stack) -> Mismatches:
    for pod in agent.pods:
        if not _rights(pod, stack.view(rbac.watches)) and (found := _rights(pod, stack.view(rbac.gets))):
            yield Mismatch(agent.resource, found, "no reads from every node")


@as_rule(
    "agent-polling",
    what="A DaemonSet's account should not read the API at all.",
    reason="An agent that may only get can still poll, once for each node.",
    remedy="Read cluster state through the API cache.",
    cannot_see="Whether or how often the agent polls, and bindings that are only in the cluster.",
    level="advisory",
)
def polling(stack: Stack) -> Mismatches:
    yield from _getting(stack)
    yield from stack.view(rbac.gets).errors.values()


def _agents(stack: Stack) -> Labelled[Pod]:
    pods: Labelled[Pod] = Labelled()
    for pod in (pod for agent in stack.view(daemon_sets) for pod in agent.readable_pods):
        pods.add(pod, _labels(pod), possible_namespace(pod.owner))
    return pods


def _labels(pod: Pod) -> Any:
    """As they are, even if unknown."""
    metadata = pod.holders[-2].get("metadata")
    return metadata.get("labels") if isinstance(metadata, dict) else metadata


def _endpoint_users(stack: Stack) -> list[Resource]:
    return of_kind(stack, "Service", "Endpoints", "ConfigMap", "Prometheus", "PrometheusAgent", "ScrapeConfig")


@as_rule(
    "endpoint-slices",
    what="A Service over a DaemonSet is headless or node-local, and nothing makes or watches Endpoints.",
    reason="Watches on the Endpoints of all-node Services grew with the square of the cluster. "
    "EndpointSlices cut that 1,000 times.",
    remedy="Make Services over DaemonSets headless or node-local, and write and discover EndpointSlices.",
    cannot_see="A program that watches Endpoints in its own code, scrape settings in a Secret, and how many nodes "
    "a DaemonSet's selector leaves it.",
)
@for_each(_endpoint_users)
def endpoint_slices(resource: Resource, stack: Stack) -> Mismatches:
    kind = resource.get("kind")
    if kind == "Service":
        yield from _service_over_agents(resource, stack)
    elif kind == "Endpoints":
        yield Mismatch(resource, "a hand-made Endpoints object", "an EndpointSlice", "Write it as an EndpointSlice.")
    elif kind == "ConfigMap":
        # Any ConfigMap may hold an output, such as a CA's certificate. Only scrape settings must be readable.
        data = peek(resource.inputs, "data")
        for key in data if isinstance(data, dict) else ():
            scrapes = "prometheus" in str(key) or "scrape" in str(key)
            text = str((get if scrapes else peek)(resource.inputs, "data", key))
            if "kubernetes_sd_configs" in text and _ENDPOINTS_DISCOVERY.search(text):
                yield Mismatch(resource, f"discovery with role: endpoints in {key}", "role: endpointslice", _BY_SLICES)
            elif "kubernetes_sd_configs" in text and _UNRENDERED_DISCOVERY.search(text):
                yield unrendered(resource, f"a discovery's role in {key}")
    elif kind == "ScrapeConfig":
        if "endpoints" in (str(leaf).lower() for leaf in leaves(resource.get("spec", "kubernetesSDConfigs"))):
            yield Mismatch(resource, "discovery with role: Endpoints", "role: EndpointSlice", _BY_SLICES)
    elif resource.get("spec", "serviceMonitorSelector") is not None:
        role = resource.get("spec", "serviceDiscoveryRole", default="Endpoints")
        if role != "EndpointSlice":
            yield Mismatch(resource, f"serviceDiscoveryRole {role}", "EndpointSlice", _BY_SLICES)


def _service_over_agents(service: Resource, stack: Stack) -> Mismatches:
    if not stack.view(daemon_sets) or api_group(service):
        return
    spec = service.get("spec")
    headless = "None" in [
        leaf for leaf in leaves([peek(spec, "clusterIP"), peek(spec, "clusterIPs")]) if isinstance(leaf, str)
    ]
    if headless or peek(spec, "internalTrafficPolicy") == "Local" or peek(spec, "type") == "ExternalName":
        return
    if not (selector := mapping(spec, "selector")):
        return
    # One finding, however many DaemonSets it covers.
    if pod := next(stack.view(_agents).select({"matchLabels": selector}, possible_namespace(service)), None):
        # If the match or the verdict rests on an unknown, this says so.
        _ = [(get(selector, key), get(pod.labels, key)) for key in selector]
        _ = [get(spec, key) for key in ("clusterIP", "internalTrafficPolicy", "type")]
        wanted = "a headless Service (clusterIP: None) or a node-local one (internalTrafficPolicy: Local)"
        yield Mismatch(service, f"a cluster IP over {pod.owner.label}", wanted, "Set one of those two in its spec.")
