"""Where cluster DNS runs, and whether pods on the host network can use it."""

import re
from typing import Any

from kilonode.core.model.resources import Stack, each, get, peek
from kilonode.core.model.values import leaves

from ..rule import Mismatch, Mismatches, as_rule, for_each
from .readers.objects import namespace, selects
from .readers.pods import Pod, Workload, workloads
from .readers.templates import EXPRESSION, unrendered

_HOSTNAME = "kubernetes.io/hostname"
_SERVICE = re.compile(r"(?i)\.svc(?![\w-])|cluster\.local")
# These flags' values look like a Service, and are only compared.
_NEVER_RESOLVED = ("--service-account-issuer=", "--api-audiences=")
# Cluster DNS needs them before it can answer.
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")
# A command or a variable may hold {{ }} for a program's own use. These are a chart's.
_FROM_A_CHART = re.compile(r"\{\{[^{}]{0,200}\.(Values|Release)\b|\{\{-? *(include|template|tpl) ")


def _serves_dns(pod: Pod) -> bool:
    # A template in the label matters only where the image does not say what runs.
    read = get if any(map(EXPRESSION.search, pod.programs)) else peek
    return read(pod.holders[-2], "metadata", "labels", "k8s-app") in ("kube-dns", "coredns") or any(
        program.endswith("coredns") or program.startswith("k8s-dns-kube-dns") for program in pod.programs
    )


def _repels_its_replicas(term: Any, pod: Pod) -> bool:
    namespaces, selector = each(term, "namespaces"), get(term, "namespaceSelector")
    home = namespace(pod.owner) if namespaces or selector else None
    if selector is not None:
        at_home = home in namespaces or selects(selector, {"kubernetes.io/metadata.name": home})
    else:
        at_home = not namespaces or home is None or home in namespaces
    return at_home and get(term, "topologyKey") == _HOSTNAME and selects(get(term, "labelSelector"), pod.labels)


@as_rule(
    "dns-anti-affinity",
    what="Cluster DNS has required anti-affinity by hostname.",
    reason="Packing put 10 or more DNS pods on one VM, past Azure's limit on each VM's queries.",
    remedy="Add that term under affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution.",
    cannot_see="A DNS server that has neither CoreDNS's or kube-dns's image nor their `k8s-app` label.",
    disagreement="kube-linter's `no-anti-affinity` is content with a preferred term. A packing scheduler can "
    "outscore a preference, so this rule takes only a required one.",
)
@for_each(workloads)
def anti_affinity(workload: Workload, _: Stack) -> Mismatches:
    # One replica counts too, since an autoscaler usually owns that number.
    if workload.kind not in ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"):
        return
    for pod in filter(_serves_dns, workload.pods):
        affinity = get(pod.spec, "affinity", "podAntiAffinity")
        required = each(affinity, "requiredDuringSchedulingIgnoredDuringExecution")
        if any(_repels_its_replicas(term, pod) for term in required):
            continue
        found = "only preferred anti-affinity" if affinity else "no anti-affinity"
        remedy = ""
        if required:
            found = "required anti-affinity that misses its own pods or is not by hostname"
            remedy = "Correct that term's topologyKey, labelSelector and namespaces."
        yield Mismatch(workload.resource, found, f"required anti-affinity to its own pods by {_HOSTNAME}", remedy)


def _names_a_service(pod: Pod) -> bool:
    texts = [leaf for leaf in leaves(pod.spec) if isinstance(leaf, str) and not leaf.startswith(_NEVER_RESOLVED)]
    if any(map(_SERVICE.search, texts)):
        return True
    for leaf in leaves([get(container, key) for container in pod.containers for key in ("args", "command", "env")]):
        if isinstance(get(leaf), str) and _FROM_A_CHART.search(leaf):
            raise unrendered(pod.owner, "a command or a variable, which may name a Service")
    return False


@as_rule(
    "host-network-dns",
    what="A pod on the host network chooses its DNS policy. A DaemonSet or a static Pod of the control plane "
    "need not, if its spec names no Service (`.svc`, `cluster.local`).",
    reason="On the host network, the default policy silently uses the node's resolver, which knows no Service.",
    remedy="Set dnsPolicy: ClusterFirstWithHostNet, or Default if the pod needs no cluster names.",
    cannot_see="A Service that a DaemonSet knows by a short name, or from its image, a ConfigMap or a Secret.",
    disagreement="kube-linter's `host-network` and Polaris's `hostNetworkSet` flag the host network itself. "
    "This rule allows it, and asks only that DNS still works.",
)
@for_each(workloads)
def host_network(workload: Workload, _: Stack) -> Mismatches:
    for pod in workload.pods:
        policy = peek(pod.spec, "dnsPolicy")
        if policy in ("ClusterFirstWithHostNet", "Default", "None") or not pod.on_host_network:
            continue
        is_static = workload.kind == "Pod" and not pod.programs.isdisjoint(_CONTROL_PLANE)
        if not (pod.is_on_every_node or is_static) or _names_a_service(pod):
            found = f"hostNetwork with dnsPolicy {get(pod.spec, 'dnsPolicy') or 'unset'}"
            yield Mismatch(workload.resource, found, "ClusterFirstWithHostNet")
