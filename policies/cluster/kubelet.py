"""A kubelet's settings as it reads them, and whether its machine can hold what they promise."""

import re
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import Any

from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Resource, Stack, Unreadable, get, peek, whole
from kilonode.core.quantities import QUANTITY, quantity

from ..rule import Mismatch, Mismatches, as_rule, for_each
from ..workloads.readers.embedded import Config, configs
from ..workloads.readers.objects import mapping, of_kind
from .readers.roles import api_servers, workers

Kubelet = Machine | Config

NO = (False, "n", "N")
"""What a kubelet reads as false, once PyYAML has read it."""

# Without a config file, a kubelet keeps the defaults of its first releases.
_WITHOUT_A_FILE = {
    "authentication": {"anonymous": {"enabled": True}},
    "authorization": {"mode": "AlwaysAllow"},
    "readOnlyPort": 10255,
}
_SWITCHES = {"serialize-image-pulls": "serializeImagePulls", "anonymous-auth": "authentication.anonymous.enabled"}
_VALUES = {
    "authorization-mode": "authorization.mode",
    "read-only-port": "readOnlyPort",
    "port": "port",
    "max-pods": "maxPods",
    "pods-per-core": "podsPerCore",
    "reserved-cpus": "reservedSystemCPUs",
}
_RESERVATIONS = {"kube-reserved": "kubeReserved", "system-reserved": "systemReserved"}
_DEFAULT_MAX_PODS = 110
# kube-proxy and a network's agent, on most clusters. They take a place among maxPods, and no address.
_LEAST_HOST_PODS = 2
_GIB = 2**30


def kubelets(stack: Stack) -> list[Kubelet]:
    return [*workers(stack), *configs(stack, "KubeletConfiguration")]


def settings(node: Kubelet) -> dict[str, Any]:
    """Its config file, under its drop-ins, under its flags."""
    if isinstance(node, Config):
        return node.settings
    if not (kubelet := node.holds("kubelet")):
        problem = "found no kubelet in the user data, wanted its settings. Write its unit and config there."
        raise Unreadable(node.resource, problem)
    path, folder = kubelet.flag("config"), kubelet.flag("config-dir")
    layers = [node.document(path) if path else {} if kubelet.partial else _WITHOUT_A_FILE]
    drop_ins = [
        path for path in sorted(node.user_data.files) if folder and fnmatch(path, f"{folder.rstrip('/')}/*.conf")
    ]
    layers += map(node.document, drop_ins)
    # A value that Go refuses is taken for true, which no rule passes.
    layers += [_nested(key, not kubelet.is_off(flag)) for flag, key in _SWITCHES.items() if kubelet.flag(flag)]
    layers += [_nested(key, value) for flag, key in _VALUES.items() if (value := kubelet.flag(flag))]
    config: dict[str, Any] = {}
    for layer in layers:
        config = merged(config, layer)
    return config | {key: pairs for flag, key in _RESERVATIONS.items() if (pairs := kubelet.mapped(flag))}


def merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    return under | {
        key: merged(under[key], value) if isinstance(value, dict) and isinstance(under.get(key), dict) else value
        for key, value in over.items()
    }


def _nested(path: str, value: Any) -> dict[str, Any]:
    key, _, rest = path.partition(".")
    return {key: _nested(rest, value) if rest else value}


def _pod_addresses(worker: Machine, stack: Stack) -> int | None:
    """The size of a node's range, or else its secondary addresses. None where the pod network has its own plan."""
    for server in api_servers(stack):
        manager = server.holds("kube-controller-manager")
        if manager and manager.switch("allocate-node-cidrs", default=False):
            mask = manager.flag("node-cidr-mask-size-ipv4") or manager.flag("node-cidr-mask-size") or 24
            return (1 << max(32 - whole(mask, server.resource, "--node-cidr-mask-size"), 0)) - 2
    addresses = [address for interface in worker.interfaces for address in interface.addresses]
    return sum(peek(address, "privateIPAddressVersion") != "IPv6" for address in addresses[1:]) or None


def _host_pods(stack: Stack) -> int:
    """Agents of one image that each choose their nodes are taken for variants, of which a node runs one."""
    agents = set[object]()
    for index, agent in enumerate(of_kind(stack, "DaemonSet")):
        pod = peek(agent.inputs, "spec", "template", "spec")
        if peek(pod, "hostNetwork") is True:
            chooses = peek(pod, "affinity", "nodeAffinity") and isinstance(containers := peek(pod, "containers"), list)
            agents.add(str([peek(each, "image") for each in containers]) if chooses else index)
    return max(len(agents), _LEAST_HOST_PODS)


def _amount(text: Any, capacity: float, resource: Resource) -> float:
    """A quantity, or a percentage of the capacity."""
    if not QUANTITY.fullmatch(number := str(text).removesuffix("%")):
        raise Unreadable(resource, f"found a reservation of {text}, wanted a quantity such as 500m or 1Gi. Correct it.")
    return quantity(number) * capacity / 100 if str(text).endswith("%") else quantity(number)


def _overreserved(worker: Machine, config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, signal in {"cpu": "", "memory": "memory.available"}.items():
        holders = [*((key, name) for key in _RESERVATIONS.values()), ("evictionHard", signal)]
        if given := [amount for key, item in holders if (amount := mapping(config, key).get(item)) is not None]:
            size, (scale, unit) = worker.size, (_GIB, "GiB") if signal else (1, "vCPUs")
            has = size.memory_gib if signal else size.vcpus
            reserved = sum(_amount(amount, has * scale, worker.resource) for amount in given) / scale
            if reserved >= has:
                yield f"{reserved:.4g} {unit} kept from pods", f"less than the {has} {unit} of {size.name}"
    disk = [mapping(config, key).get("ephemeral-storage", 0) for key in _RESERVATIONS.values()]
    if any(disk):
        room = max(worker.size.store_gib, worker.profile("storageProfile", "osDisk", "diskSizeGB") or 0)
        if room and (reserved := sum(_amount(amount, 0, worker.resource) for amount in disk) / _GIB) >= room:
            yield f"{reserved:.4g} GiB of disk kept from pods", f"less than the {room} GiB of its disks"
    if spans := re.findall(r"(\d{1,4})(?:-(\d{1,4}))?", str(get(config, "reservedSystemCPUs", default=""))):
        cpus = {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}
        if not cpus < set(range(worker.size.vcpus)):
            yield f"reservedSystemCPUs: {config['reservedSystemCPUs']}", f"some of its {worker.size.vcpus} vCPUs"


@as_rule(
    "kubelet-capacity",
    what="A worker has addresses for its maxPods, and more CPU, memory and disk than its kubelet reserves.",
    reason="The scheduler believes maxPods, so pods past the last address never start. A kubelet that reserves "
    "all of its machine runs no pod.",
    remedy="Lower the setting (cluster.pools.NAME.kubelet), or give the node more (.podsPerNode, .vmSize).",
    cannot_see="A pod network with an address plan of its own, and the memory that the kernel takes. It counts "
    "every DaemonSet on the host network, and at least two, as running on each node.",
)
@for_each(workers)
def capacity(worker: Machine, stack: Stack) -> Mismatches:
    config, resource = settings(worker), worker.resource
    # Unless all its arguments are here, a maxPods that is absent may be set elsewhere.
    unseen = "maxPods" not in config and worker.user_data.programs["kubelet"].partial
    if not unseen and (addresses := _pod_addresses(worker, stack)):
        pods = whole(get(config, "maxPods", default=0), resource, "maxPods") or _DEFAULT_MAX_PODS
        if per_core := whole(get(config, "podsPerCore", default=0), resource, "podsPerCore"):
            pods = min(pods, per_core * worker.size.vcpus)
        if pods > addresses + (on_host := stack.view(_host_pods)):
            wanted = f"at most {addresses + on_host}, with {on_host} pods on the host network"
            yield Mismatch(resource, f"maxPods: {pods} with {addresses} pod addresses", wanted)
    for found, wanted in _overreserved(worker, config):
        yield Mismatch(resource, found, wanted)


@as_rule(
    "pod-per-gpu",
    what="A node has a pod address for each of its GPUs.",
    reason="With fewer, jobs of one GPU leave some idle.",
    remedy="Give the NIC more addresses (cluster.pools.NAME.podsPerNode), and the network room for them.",
    cannot_see="Whether jobs take whole nodes, and a pod network with its own plan.",
    level="advisory",
)
@for_each(workers)
def pod_per_gpu(worker: Machine, stack: Stack) -> Mismatches:
    if (size := worker.known_size) and (addresses := _pod_addresses(worker, stack)) and addresses < size.gpus:
        yield Mismatch(worker.resource, f"{addresses} pod addresses", f"one for each of its {size.gpus} GPUs")
