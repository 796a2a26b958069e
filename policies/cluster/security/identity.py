"""Whether a node is who it says, and whether a pod can get its credentials."""

import re

from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Stack, each, get
from kilonode.core.model.values import items

from ...rule import Mismatch, Mismatches, as_rule, for_each
from ...workloads.readers.objects import of_kind
from .. import kubelet
from ..nodes import runtimes
from ..readers.roles import api_servers, running_pods, workers

_APPROVED = "system:certificates.k8s.io:certificatesigningrequests:nodeclient"
_INSECURE = re.compile(r"--kubelet-insecure-tls(=(1|t|T|true|True|TRUE))?")
# With any other value, pods are outside the cgroup that the node's firewall knows them by.
_CGROUPS = {"cgroupDriver": ("systemd",), "cgroupRoot": (None, "", "/"), "cgroupsPerQOS": (None, True)}
_CLOSED = {
    "pods": r"daddr \S*(metadata|169\.254\.169\.254) (reject|drop)|FORWARD.*169\.254\.169\.254",
    "pods on the host network": r"OUTPUT.*cgroup --path kubepods\.slice.*(REJECT|DROP)",
}


@as_rule(
    "kubelets-verified",
    what="The API servers and metrics-server verify each kubelet's certificate.",
    reason="Otherwise whoever answers at a node's address gets its `kubectl exec` sessions, and a token.",
    remedy="Set --kubelet-certificate-authority (cluster.apiServers.verifyKubelets: true).",
    cannot_see="Arguments that kubeadm or the image adds, and other programs that call kubelets.",
)
def kubelets_verified(stack: Stack) -> Mismatches:
    for server in api_servers(stack):
        api = server.user_data.programs["kube-apiserver"]
        if not api.partial and not api.flag("kubelet-certificate-authority"):
            yield Mismatch(
                server.resource, "API servers that take any kubelet's certificate", "a CA to check it against"
            )
    for owner, spec in running_pods(stack) if api_servers(stack) else ():
        for container in (one for one in items(spec, "containers") if "metrics-server" in str(get(one, "image"))):
            if any(_INSECURE.fullmatch(str(word)) for word in each(container, "command") + each(container, "args")):
                yield Mismatch(owner, "--kubelet-insecure-tls", "kubelets' certificates checked")


def _approvals(stack: Stack) -> Mismatches:
    roles = [_APPROVED] + [
        role.get("metadata", "name")
        for role in of_kind(stack, "ClusterRole")
        if any("certificatesigningrequests/nodeclient" in each(rule, "resources") for rule in role.each("rules"))
    ]
    for binding in of_kind(stack, "ClusterRoleBinding"):
        names = [str(get(subject, "name")) for subject in binding.each("subjects")]
        by_token = any(name.startswith(("system:bootstrap", "system:authenticated", "system:nodes")) for name in names)
        if by_token and binding.get("roleRef", "name") in (*roles, "cluster-admin"):
            yield Mismatch(binding, "that the join token gets any node's certificate", "a proof from the node's own VM")


@for_each(workers)
def _metadata(worker: Machine, _: Stack) -> Mismatches:
    wanted, data = "no credential of the node for any pod", worker.user_data
    started = "\n".join(" ".join(command.arguments) for command in worker.commands)
    scripts = "\n".join([data.followed(started), *data.boot_scripts])
    for who, pattern in _CLOSED.items():
        if not re.search(pattern, scripts):
            yield Mismatch(worker.resource, f"instance metadata open to {who}", wanted)
    config = kubelet.settings(worker)
    for key in (key for key, values in _CGROUPS.items() if get(config, key) not in values):
        yield Mismatch(worker.resource, f"that the kubelet's {key} puts pods outside kubepods.slice", wanted)
    has_specs = all(get(runtime, "base_runtime_spec") for runtime in runtimes(worker) or [{}])
    if not has_specs or not all("CAP_NET_RAW" in bake for bake in worker.bakes):
        yield Mismatch(worker.resource, "containers that may open raw sockets, and so read the node's tokens", wanted)


@as_rule(
    "node-identity",
    what="The join token alone makes nobody a node, and no pod gets its node's credentials.",
    reason="Whoever poses as a node reads the Secrets of its pods, whichever team they belong to.",
    remedy="Approve a node only on proof from its VM, and keep pods from instance metadata "
    "(cluster.manifests, cluster.pools.NAME.kubelet, .containerd).",
    cannot_see="What an approver checks, and a pod that is privileged, mounts a hostPath or adds NET_RAW or "
    "NET_ADMIN. It knows a firewall rule by its text.",
)
def node_identity(stack: Stack) -> Mismatches:
    if api_servers(stack):
        yield from _approvals(stack)
    yield from _metadata(stack)
