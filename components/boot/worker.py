"""A worker's user data: containerd, the kubelet, kube-proxy and the health service."""

import hashlib
import json
from typing import Any

import tomli_w

from kilonode.core.names import FABRIC_LABEL, PREFLIGHT_TAINT, REVISION_LABEL

from ..addresses import API_PORT, KUBELET_PORT, AddressPlan
from ..config.cluster import Cluster
from ..config.pool import GPU_MOUNTS_LABEL, Pool, Taint
from ..passthrough import documents, node
from . import containerd, contract, machine
from .cloud_config import Files, render, scripts, source, with_settings
from .contract import DISK, SECRETS_DIR
from .systemd import WithVariables, flags, unit

_KUBELET_CONFIG = "/etc/kubernetes/kubelet.yaml"
# The certificates are on the OS disk, so that a node keeps its identity when the local disk is wiped.
_CERTIFICATES = "/var/lib/kilonode/kubelet"
_CERTIFICATE = f"{_CERTIFICATES}/kubelet-client-current.pem"
_LOGIN = {"client-certificate": _CERTIFICATE, "client-key": _CERTIFICATE}
# Tells these nodes from those that sign their own serving certificates.
_SIGNED_LABEL = "kilonode/signed-kubelet"
# On the OS disk, so it is absent after a reimage. Azure keeps the local disk through one.
_STORE_PREPARED = "/var/lib/kilonode/store-prepared"
_RESOLVERS = ("/run/kilonode/resolv.conf", "/etc/resolv.conf", "/run/systemd/resolve/resolv.conf")
_PROVIDER_CONFIG = "/etc/kubernetes/credential-provider.yaml"
_TOOLKIT_CONFIG = "/etc/nvidia-container-runtime/config.toml"
# By default a container gets the GPUs that its environment names, and CUDA's images name them all.
_ONLY_ITS_OWN_GPUS = """\
accept-nvidia-visible-devices-envvar-when-unprivileged = false
accept-nvidia-visible-devices-as-volume-mounts = true
"""

_SSH_KEYS = """\
Match User kilonode
  AuthorizedKeysFile none
  AuthorizedKeysCommand /usr/local/lib/kilonode/ssh-keys
  AuthorizedKeysCommandUser root
"""

KUBE_RESERVED = {"cpu": "100m", "memory": "1Gi"}

_SYSCTL = machine.ARP_CACHE | {
    "net.ipv4.ip_forward": 1,
    "net.bridge.bridge-nf-call-iptables": 1,
    "net.netfilter.nf_conntrack_max": 1_048_576,
    # Each container and each followed log takes an instance, and the default is 128.
    "fs.inotify.max_user_instances": 8192,
}


def user_data(cluster: Cluster, plan: AddressPlan, pool_name: str, revision: str = "") -> str:
    files = _files(cluster, plan, pool_name, cluster.node_labels(pool_name), cluster.node_taints(pool_name), revision)
    services = ["containerd", "kubelet", "kube-proxy", "kilonode-health"]
    if cluster.pools[pool_name].infiniband:
        services.insert(0, "kilonode-fabric")
    return render(files, [f"{name}.service" for name in services])


def revision(cluster: Cluster, plan: AddressPlan, pool_name: str, image: str) -> str:
    """A digest of all that a worker takes in only at its first boot. Repair gives it its labels and taints at once."""
    files = _files(cluster, plan, pool_name, {}, [], "")
    return hashlib.sha256(json.dumps([image, files]).encode()).hexdigest()[:12]


def signs_its_own(cluster: Cluster, pool: Pool) -> bool:
    """Whether its kubelets serve a certificate that the cluster's CA has not signed."""
    return bool(node.against_signing(documents.read("kubelet", cluster.minor, pool.kubelet, [])))


def taints(cluster: Cluster, pool_name: str) -> list[Taint]:
    """Those of the pool that its kubelets register with. A list in the pool's `kubelet` takes the place of ours."""
    ours, own = cluster.node_taints(pool_name), cluster.pools[pool_name].kubelet.get("registerWithTaints", ...)
    if own is ...:
        return ours
    keys = [each.get("key") for each in own if isinstance(each, dict)] if isinstance(own, list) else []
    return [taint for taint in ours if taint.key in keys]


def _files(
    cluster: Cluster, plan: AddressPlan, pool_name: str, labels: dict[str, str], taints: list[Taint], revision: str
) -> Files:
    pool = cluster.pools[pool_name]
    errors: dict[str, documents.Errors] = {"kubelet": [], "containerd": [], "sysctl": [*node.sysctl(pool.sysctl)]}
    ours = containerd.config(cluster.release, gpu=bool(pool.size.gpus), infiniband=pool.infiniband)
    runtime = documents.over(ours, documents.read("containerd", cluster.minor, pool.containerd, errors["containerd"]))
    errors["containerd"] += documents.checked(pool.containerd, node.containerd(ours, runtime))
    kubelet = _kubelet_config(cluster, plan, pool_name, taints, errors["kubelet"])
    machine.refuse_settings(cluster, ((("pools", pool_name, k, *path), why) for k in errors for path, why in errors[k]))
    of_boot = {
        REVISION_LABEL: revision,
        GPU_MOUNTS_LABEL: "true" if pool.size.gpus and cluster.isolates_gpus else "",
        _SIGNED_LABEL: "true" if kubelet.get("serverTLSBootstrap") else "",
    }
    return (
        machine.secrets(contract.WORKER_SECRET, contract.WORKER_FILES)
        | machine.disk("local", "--stripe", f"--wipe-unless={_STORE_PREPARED}")
        | machine.sysctl(_SYSCTL, pool.sysctl)
        | {"/etc/modules-load.d/kilonode.conf": "overlay\nbr_netfilter\nnf_conntrack\n"}
        | scripts("prepare-store", "prepare-node", "ssh-keys")
        | {"/etc/ssh/sshd_config.d/10-kilonode.conf": _SSH_KEYS}
        | unit("kilonode-store.service", [DISK, _STORE_PREPARED])
        | {"/etc/kilonode/pods.nft": source("scripts/pods.nft")}
        | unit(
            "kilonode-node.service", [str(cluster.pods_per_node(pool_name) if cluster.pod_network == "native" else 0)]
        )
        | {"/etc/containerd/config.toml": tomli_w.dumps(runtime)}
        | unit("containerd.service")
        | _kubelet(cluster, plan, pool, kubelet, labels | {key: value for key, value in of_boot.items() if value})
        | _kube_proxy(cluster, plan)
        | _health(plan, pool, of_boot)
        | ({_TOOLKIT_CONFIG: _ONLY_ITS_OWN_GPUS} if pool.size.gpus and cluster.isolates_gpus else {})
        | (_fabric(pool) if pool.infiniband else {})
        | (_credential_provider(cluster) if cluster.registries else {})
    )


def _fabric(pool: Pool) -> Files:
    topology = [f"/usr/local/share/nccl/{pool.size.nccl_topology}-topo.xml"] if pool.size.nccl_topology else []
    # The device plugin passes over a port that lacks the device file of any of these.
    modules = {"/etc/modules-load.d/kilonode-rdma.conf": "mlx5_ib\nib_uverbs\nib_umad\nrdma_ucm\n"}
    return modules | scripts("prepare-fabric") | unit("kilonode-fabric.service", topology)


def _credential_provider(cluster: Cluster) -> Files:
    provider = {
        "name": "registry-credentials",
        "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
        "matchImages": cluster.registry_hosts,
        "defaultCacheDuration": "1h",
    }
    config = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig", "providers": [provider]}
    return scripts("registry", "registry-credentials") | {_PROVIDER_CONFIG: json.dumps(config, indent=2) + "\n"}


def _server(plan: AddressPlan) -> str:
    return f"https://{plan.load_balancer}:{API_PORT}"


def _kubelet(cluster: Cluster, plan: AddressPlan, pool: Pool, config: dict[str, Any], labels: dict[str, str]) -> Files:
    if pool.infiniband:
        labels = labels | {FABRIC_LABEL: "${SCALE_SET}"}
    arguments = {
        "config": _KUBELET_CONFIG,
        "kubeconfig": machine.kubeconfig_path("kubelet"),
        "cert-dir": _CERTIFICATES,
        # With these flags from instance metadata, no node needs a cloud agent.
        "hostname-override": WithVariables("${NODE_NAME}"),
        "node-ip": WithVariables("${ADDRESS}"),
        "provider-id": WithVariables("${PROVIDER_ID}"),
        "node-labels": WithVariables(",".join(["${PLACEMENT_LABELS}", *(f"{k}={v}" for k, v in labels.items())])),
    }
    if cluster.registries:
        arguments["image-credential-provider-config"] = _PROVIDER_CONFIG
        arguments["image-credential-provider-bin-dir"] = "/usr/local/lib/kilonode"
    # JSON is YAML with every string quoted. The kubelet would read a bare y or 1e3 as a boolean or a number.
    return (
        {_KUBELET_CONFIG: json.dumps(config, indent=2) + "\n"}
        | {path: with_settings({"API_URL": _server(plan)}, text) for path, text in scripts("join").items()}
        | unit("kilonode-proof.socket")
        | unit("kilonode-proof@.service")
        | machine.kubeconfig("kubelet", _server(plan), _LOGIN)
        | unit("kubelet.service", flags(arguments))
    )


def _kubelet_config(
    cluster: Cluster, plan: AddressPlan, pool_name: str, taints: list[Taint], errors: documents.Errors
) -> dict[str, Any]:
    given, sysctl = cluster.pools[pool_name].kubelet, cluster.pools[pool_name].sysctl
    ours: dict[str, Any] = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": KUBELET_PORT,
        "authentication": {
            "anonymous": {"enabled": False},
            "webhook": {"enabled": True},
            "x509": {"clientCAFile": f"{SECRETS_DIR}/ca.crt"},
        },
        "authorization": {"mode": "Webhook"},
        "rotateCertificates": True,
        "enableProfilingHandler": False,
        "containerRuntimeEndpoint": node.RUNTIME_ENDPOINT,
        "cgroupDriver": "systemd",
        "clusterDNS": [str(plan.dns_service)],
        "clusterDomain": "cluster.local",
        "resolvConf": _RESOLVERS[0],
        "maxPods": cluster.max_pods(pool_name),
        "registerWithTaints": [taint.model_dump(exclude_defaults=True) for taint in taints],
        # A job that takes a whole node would otherwise starve the kubelet, and the node would look dead.
        "kubeReserved": KUBE_RESERVED,
        # One image of many gigabytes would hold up every other pull.
        "serializeImagePulls": False,
        "maxParallelImagePulls": 10,
    }
    theirs = documents.read("kubelet", cluster.minor, given, errors)
    if theirs.get("serializeImagePulls", False) is not False:
        del ours["maxParallelImagePulls"]  # The kubelet refuses to start with both.
    if cluster.pools[pool_name].spot and "shutdownGracePeriodByPodPriority" not in theirs:
        # The health service powers the machine off when Azure gives its 30 seconds of notice.
        ours["shutdownGracePeriod"] = "25s"
    if theirs.get("evictionHard") and "mergeDefaultEvictionSettings" not in theirs:
        ours["evictionHard"] = node.EVICTION_HARD
    if not (unsigned := node.against_signing(theirs)):
        ours["serverTLSBootstrap"] = True
    elif cluster.api_servers.verify_kubelets:
        why = "leaves the kubelet without the signed certificate that apiServers.verifyKubelets demands"
        errors += documents.checked(given, ((path, why) for path in unsigned))
    config = documents.over(ours, theirs)
    paths = [*_RESOLVERS, *machine.secret_paths(contract.WORKER_FILES)]
    errors += documents.checked(given, node.kubelet(ours, config, cluster.minor, paths, sysctl))
    if cluster.pools[pool_name].size.gpus:
        # Last, so that it stays when the pool gives a list of its own.
        preflight = {"key": PREFLIGHT_TAINT, "effect": "NoSchedule"}
        config["registerWithTaints"] = [*config.get("registerWithTaints", ()), preflight]
    return config


def _health(plan: AddressPlan, pool: Pool, labels: dict[str, str]) -> Files:
    login = {"server": _server(plan), "ca": f"{SECRETS_DIR}/ca.crt", "certificate": _CERTIFICATE}
    arguments = {**login, "node": WithVariables("${NODE_NAME}"), "disk": DISK, "gpus": pool.size.gpus}
    arguments["label"] = [f"{key}={value}" for key, value in labels.items()]
    if pool.infiniband:
        arguments |= {"infiniband-ports": pool.size.infiniband_ports, "infiniband-rate": pool.size.infiniband_rate}
    return unit("kilonode-health.service", flags(arguments))


def _kube_proxy(cluster: Cluster, plan: AddressPlan) -> Files:
    arguments = {
        "kubeconfig": machine.kubeconfig_path("kube-proxy"),
        "hostname-override": WithVariables("${NODE_NAME}"),
        "proxy-mode": "nftables",
        # Leaves the table's size to the sysctl, which a pool can set.
        "conntrack-max-per-core": 0,
        **({"cluster-cidr": cluster.pod_cidr} if cluster.pod_network == "flannel" else {}),
    }
    return machine.kubeconfig("kube-proxy", _server(plan), _LOGIN) | unit("kube-proxy.service", flags(arguments))
