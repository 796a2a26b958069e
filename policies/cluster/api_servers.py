"""The API servers: how many, how large, and what replaces one that fails."""

from kilonode.core.azure.sizes import API_SERVER_GIB_PER_NODE
from kilonode.core.model.azure import referred
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Stack, each, get, peek

from ..rule import Mismatch, Mismatches, as_rule, for_each
from .readers.roles import Roles, api_servers


@as_rule(
    "apiserver-count",
    what="There are at least 3 API servers, or 5 past 500 nodes.",
    reason="When one stops, the others take all its watches at once.",
    remedy="Add API servers (cluster.apiServers.count).",
    cannot_see="Whether a server starts with its flags, and a capacity that was changed in Azure.",
)
def count(stack: Stack) -> Mismatches:
    cluster = stack.view(Roles)
    found = sum(server.count for server in cluster.api_servers)
    for server in cluster.api_servers:
        if lapse := server.lapse("kube-apiserver"):
            yield Mismatch(server.resource, lapse, "an API server that runs on every boot")
    if cluster.api_servers and found < cluster.replicas_wanted:
        wanted = f"at least {cluster.replicas_wanted} for {cluster.size:,} nodes"
        yield Mismatch(cluster.api_servers[0].resource, f"an API server count of {found}", wanted)


@as_rule(
    "apiserver-dedicated",
    what="API servers run outside the cluster, as system services on VMs with no kubelet.",
    reason="A control plane inside the cluster shares the cluster's load and its failures.",
    remedy="Start kube-apiserver from a systemd unit, on VMs that do not join the cluster.",
    cannot_see="A kubelet that only the image starts.",
)
@for_each(api_servers)
def dedicated(server: Machine, _: Stack) -> Mismatches:
    if server.user_data.programs["kube-apiserver"].as_pod or server.may_run("kubelet"):
        yield Mismatch(server.resource, "kube-apiserver on a VM with a kubelet", "a system service outside the cluster")


def _has_health_signal(server: Machine) -> bool:
    extensions = each(server.profile("extensionProfile"), "extensions")
    reports = any(str(get(extension, "type")).startswith("ApplicationHealth") for extension in extensions)
    return reports or "healthProbe" in (server.profile("networkProfile") or {})


def _behind_internal_balancer(server: Machine, stack: Stack) -> bool:
    return any(
        "subnet" in frontend and peek(frontend, "publicIPAddress") is None
        for interface in server.interfaces
        for address in interface.addresses
        for pool in each(address, "loadBalancerBackendAddressPools")
        for balancer in referred(stack, interface.owner, interface.key, pool, "network:LoadBalancer")
        for frontend in balancer.each("frontendIPConfigurations")
    )


@as_rule(
    "apiserver-self-healing",
    what="API servers are a scale set with automatic repair, behind an internal load balancer.",
    reason="They hold no state, so a failed one is best replaced with nobody's help.",
    remedy="Use a scale set with automaticRepairsPolicy, a health signal and an internal load balancer's pool.",
    cannot_see="Whether the health signal tells a failed server from a sound one, or the balancer has a rule for it.",
)
@for_each(api_servers)
def self_healing(server: Machine, stack: Stack) -> Mismatches:
    if not server.is_set:
        yield Mismatch(server.resource, "an API server on a single VM", "a scale set")
        return
    if server.resource.get("automaticRepairsPolicy", "enabled") is not True:
        yield Mismatch(server.resource, "automatic repair off", "automaticRepairsPolicy.enabled: true")
    if not _has_health_signal(server):
        yield Mismatch(server.resource, "no health signal for repair", "the Application Health extension or a probe")
    if not _behind_internal_balancer(server, stack):
        yield Mismatch(server.resource, "no internal load balancer in front", "the set in the backend pool of one")


@as_rule(
    "apiserver-memory",
    what="Each API server has 1.5 times 70 GB of memory for each 7,500 nodes.",
    reason="The heap grew linearly, to 70 GB on each server at 7,500 nodes.",
    remedy="Choose a size with more memory (cluster.apiServers.vmSize).",
    cannot_see="The real heap, which also grows with pods, objects and watches, and workers in another stack.",
)
@for_each(api_servers)
def memory(server: Machine, stack: Stack) -> Mismatches:
    nodes = stack.view(Roles).size
    needed = API_SERVER_GIB_PER_NODE * nodes
    if server.size.memory_gib < needed:
        found = f"{server.size.name} with {server.size.memory_gib} GiB"
        yield Mismatch(server.resource, found, f"at least {needed:.1f} GiB for {nodes:,} nodes")
