"""The `cluster` settings. They refuse the impossible; the policy packs refuse the unwise."""

from collections.abc import Sequence
from ipaddress import IPv4Network
from itertools import product
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, PrivateAttr, field_validator, model_validator

from kilonode.core.azure.sizes import API_SERVER_GIB_PER_NODE, Size
from kilonode.core.names import GPU_LABEL, POOL_LABEL, SYSTEM
from kilonode.core.shares import Nodes, Shares

from .. import releases
from .alerts import Alerts
from .errors import Location, key_path
from .file_systems import FileSystem, FileSystemName
from .network import PRIVATE, Address, Egress, ExistingHub
from .people import Login, Team, TeamName
from .pool import GPU_TAINT, SPOT_TAINT, SYSTEM_TAINT, Placed, Pool, Taint
from .shapes import Shape, SizeName, VmSize, size_of, with_shapes
from .values import (
    Cidr,
    Count,
    Flags,
    GpuDriver,
    ImageName,
    KubernetesVersion,
    Section,
    Zone,
    matching,
    resource_id,
)

MAX_ETCD_MEMBERS = 9
_MIN_RSA_BITS = 2048
_PASSED_THROUGH = {"flags", "kubelet", "containerd", "sysctl", "labels", "taints"}
_SYSTEM_POOL = {"vmSize": "Standard_D8ds_v5", "min": 3}

_PoolName = Annotated[
    str, AfterValidator(matching(r"[a-z]([-a-z0-9]{0,14}[a-z0-9])?", "up to 16 lower-case letters, digits and hyphens"))
]
_Mirror = Annotated[
    str,
    AfterValidator(matching(r"(https?|file)://[-\w.~:/%+]+", "an http, https or file URL with no login or query")),
    AfterValidator(lambda url: url.rstrip("/")),
]
_Package = Annotated[str, AfterValidator(matching(r"[a-z0-9][-+.a-z0-9]*[+a-z0-9]", "the name of a Debian package"))]
_Registry = Annotated[str, resource_id("Microsoft.ContainerRegistry/registries", "[a-z0-9]{5,50}")]


def _ssh_public_key(key: str) -> str:
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    if not (key := key.strip()).startswith(("ssh-rsa ", "ssh-ed25519 ")) or "\n" in key:
        raise ValueError("wanted one line that starts with ssh-rsa or ssh-ed25519, the only types that Azure takes")
    try:
        bits = getattr(load_ssh_public_key(key.encode()), "key_size", _MIN_RSA_BITS)
    except ValueError:
        raise ValueError("is damaged or cut short; paste the whole line of the .pub file") from None
    if bits < _MIN_RSA_BITS:
        raise ValueError(f"found an RSA key of {bits} bits, wanted the {_MIN_RSA_BITS} or more that Azure takes")
    return key


class EtcdCluster(Section):
    count: Count = Field(default=3, ge=1, le=MAX_ETCD_MEMBERS, description="Members.")
    vm_size: VmSize = Field(default="Standard_D16ds_v5", description="Each member's size.")
    disk: Literal["local", "network"] = Field(default="local", description="Where the data directory is.")
    quota_gib: Count = Field(default=8, ge=1, le=100, alias="quotaGiB", description="The most that the database holds.")
    flags: Flags = Field(default={}, description="Merged over our etcd flags.")

    @model_validator(mode="after")
    def _has_its_disk(self) -> Self:
        if self.disk == "local" and not self.size.local_disk_gib:
            raise ValueError(f"vmSize {self.vm_size} has no local disk; choose a size with a d, as in D16ds_v5")
        return self

    @property
    def size(self) -> Size:
        return size_of(self.vm_size)


class MainEtcdCluster(EtcdCluster):
    count: Count = Field(default=5, ge=1, le=MAX_ETCD_MEMBERS, description="Members.")


class Etcd(Section):
    main: MainEtcdCluster = Field(default=MainEtcdCluster(), description="Holds the cluster's state.")
    events: EtcdCluster | None = Field(default=EtcdCluster(), description="Holds Events. Null keeps them in main.")
    leases: EtcdCluster | None = Field(default=None, description="Holds Leases. Null keeps them in main.")

    @property
    def clusters(self) -> dict[str, EtcdCluster]:
        named = {"main": self.main, "events": self.events, "leases": self.leases}
        return {name: cluster for name, cluster in named.items() if cluster}


class ApiServers(Section):
    count: Count = Field(default=5, ge=1, le=20, description="VMs.")
    vm_size: VmSize = Field(default="Standard_E16ds_v5", description="Each VM's size.")
    flags: Flags = Field(default={}, description="Merged over our kube-apiserver flags.")
    allow_from: list[Cidr] = Field(
        default=[], description="Ranges that reach the API. A public one adds a public address."
    )
    verify_kubelets: bool = Field(
        default=True,
        description="Demands kubelets' signed certificates. Turn it off only while workers sign their own.",
    )

    @property
    def is_public(self) -> bool:
        return not all(any(map(cidr.subnet_of, PRIVATE)) for cidr in self.allow_from)

    @property
    def size(self) -> Size:
        return size_of(self.vm_size)


class Scheduler(Section):
    strategy: Literal["MostAllocated", "LeastAllocated"] = Field(
        default="MostAllocated", description="MostAllocated packs pods; LeastAllocated is upstream's default."
    )
    gang: bool = Field(default=True, description="Whether a job's pods start all together or not at all.")


class Autoscaler(Section):
    flags: Flags = Field(default={}, description="Merged over our cluster-autoscaler flags.")


class Repair(Section):
    enabled: bool = Field(default=True, description="Whether failed workers are repaired, and outdated ones updated.")
    max_per_hour: Count = Field(default=20, ge=1, description="The most VMs restarted, reimaged or deleted an hour.")


class Image(Section):
    preload: list[ImageName] = Field(default=[], description="Container images to bake into every worker.")
    mirror: _Mirror | None = Field(default=None, description="Where the bake downloads from, in place of upstream.")
    revision: Count = Field(default=1, ge=1, description="Add 1 to bake again with current patches, and to patch etcd.")
    packages: list[_Package] = Field(default=[], description="Further Debian packages for every machine.")
    gpu_driver: GpuDriver = Field(default="595", description="A branch or a version of NVIDIA's open driver.")


class Circumstances(NamedTuple):
    """What a cluster takes from the rest of its stack."""

    secure: Sequence[Location] = ()
    """The settings that are encrypted in the stack's file."""
    short_of_addresses: bool = False
    """The network has no room for a pod on each GPU, which the rule pod-per-gpu reports."""
    own_device_plugin: bool = False


class Cluster(Section):
    hub_stack: str | None = Field(default=None, description="The hub's stack, unless this stack has its own hub.")
    existing_hub: ExistingHub | None = Field(default=None, description="A company's VNet, in place of hubStack.")
    trusted_ranges: list[Cidr] = Field(
        default=[], description="Private ranges that reach the API, pods and SSH, as the hub does."
    )
    egress: Egress = Egress()
    dns_servers: list[Address] = Field(default=[], description="The VNet's DNS servers, in place of Azure's.")
    kubernetes_version: KubernetesVersion = Field(
        default=releases.DEFAULT, description=f"A patch release, or one of {', '.join(releases.RELEASES)}. Quote it."
    )
    pod_network: Literal["native", "flannel"] = Field(
        default="native", description="native gives pods addresses of the VNet; flannel is an overlay."
    )
    pod_cidr: Cidr = Field(default=IPv4Network("10.192.0.0/11"), description="Flannel's addresses: a /24 a node.")
    service_cidr: Cidr = Field(
        default=IPv4Network("172.16.0.0/16"), description="The addresses of Services. Fixed for life."
    )
    zones: list[Zone] | None = Field(
        default=None, description="Availability zones. Null takes all that the region has."
    )
    ssh_public_key: Annotated[str, AfterValidator(_ssh_public_key)] | None = Field(
        default=None, description="For the user `kilonode`. Null makes a key and exports it as a secret."
    )
    protect: bool = Field(default=True, description="Whether Pulumi refuses to delete what holds state.")
    join_token: Count = Field(default=1, ge=1, description="Add 1 to rotate it. The token before stays valid.")
    admin_certificate: Count = Field(
        default=1,
        ge=1,
        description="Add 1 to withdraw the output `kubeconfig`, and the certificates signed for people.",
    )
    etcd: Etcd = Etcd()
    api_servers: ApiServers = ApiServers()
    scheduler: Scheduler = Scheduler()
    autoscaler: Autoscaler = Autoscaler()
    repair: Repair = Repair()
    alerts: Alerts = Alerts()
    image: Image = Image()
    registries: list[_Registry] = Field(
        default=[], description="The ids of container registries that workers and the bake pull from."
    )
    workload_identity: bool = Field(
        default=False, description="Publishes the issuer of pods' tokens, for Entra ID to trust. It cannot be undone."
    )
    sizes: dict[SizeName, Shape] = Field(default={}, description="A VM size that our table lacks.")
    pools: dict[_PoolName, Pool] = Field(
        default={},
        description="Worker pools. `system` always exists, by default with {min} of {vmSize}.".format_map(_SYSTEM_POOL),
    )
    login: Login | None = Field(default=None, description="Lets people sign in with Entra ID or another OIDC issuer.")
    teams: dict[TeamName, Team] = Field(default={}, description="Each is a namespace, its groups and its share.")
    file_systems: dict[FileSystemName, FileSystem] = Field(default={}, description="NFS exports for teams to mount.")
    manifests: list[str] = Field(default=[], description="Files and folders of further Kubernetes objects.")
    _circumstances: Circumstances = PrivateAttr(default=Circumstances())

    @model_validator(mode="before")
    @classmethod
    def _with_shapes(cls, values: Any) -> Any:
        return with_shapes(values)

    @field_validator("pools", mode="before")
    @classmethod
    def _with_system_pool(cls, pools: Any) -> Any:
        if not isinstance(pools, dict) or not isinstance(given := pools.get(SYSTEM) or {}, dict):
            return pools
        system = _SYSTEM_POOL | given
        # Null takes a pool away, as it does an etcd cluster.
        return {name: pool for name, pool in pools.items() if pool is not None} | {
            SYSTEM: {"max": system["min"]} | system
        }

    def under(self, circumstances: Circumstances) -> Self:
        copy = self.model_copy()
        copy._circumstances = circumstances
        return copy

    @property
    def isolates_gpus(self) -> bool:
        """The node and the device plugin must agree on it, so a plugin from `manifests` keeps NVIDIA's defaults."""
        return not self._circumstances.own_device_plugin

    @property
    def registry_hosts(self) -> list[str]:
        """As patterns. A registry may have a hash after its name, and each of its replicas a host of its own."""
        names = sorted({registry.rpartition("/")[2].lower() for registry in self.registries})
        forms = product(names, ("", "-*"), ("", ".*.geo"), ("", ":443"))
        return [f"{name}{suffix}{replica}.azurecr.io{port}" for name, suffix, replica, port in forms]

    def secure(self, *sections: Location) -> list[str]:
        """The key paths of the settings that go into user data from these sections, and are encrypted in the file."""
        inside = (
            here for here in self._circumstances.secure for section in sections if here[: len(section)] == section
        )
        return [key_path("cluster", here) for here in inside if _PASSED_THROUGH & set(here)]

    @property
    def minor(self) -> str:
        return releases.minor(self.kubernetes_version)

    @property
    def release(self) -> releases.Release:
        return releases.release(self.kubernetes_version)

    @property
    def gangs(self) -> Literal["coscheduling", "native"] | None:
        if not self.scheduler.gang:
            return None
        return "coscheduling" if self.release.coscheduling else "native"

    @property
    def mutating_policies(self) -> Literal["v1beta1", "v1"]:
        """The version of MutatingAdmissionPolicy. The beta is served only on request."""
        return "v1beta1" if self.minor in ("1.34", "1.35") else "v1"

    @property
    def size(self) -> int:
        """The sum of the pools' maxima."""
        return sum(pool.max for pool in self.pools.values())

    @property
    def rated_size(self) -> int:
        """As many nodes as the API servers have memory for.

        Limits follow this and not `size`, so that raising a pool's maximum restarts nothing.
        """
        return int(self.api_servers.size.memory_gib / API_SERVER_GIB_PER_NODE)

    @property
    def dns_replicas(self) -> int:
        """One DNS pod on each node that the system pool always has."""
        return self.pools[SYSTEM].min

    def scale_sets(self, pool: str, zones: Sequence[str] = ()) -> dict[str, Placed]:
        """By name. `zones` are those of the cluster in its region."""
        return {f"{pool}-{index}": placed for index, placed in self.pools[pool].scale_sets(zones).items()}

    def flavors(self, name: str) -> Nodes:
        """A pool's fabrics, or else the pool itself, each with the nodes that queues may fill."""
        pool = self.pools[name]
        sizes = {own: each.max for own, each in self.scale_sets(name).items()} if pool.infiniband else {name: pool.max}
        return {flavor: max(nodes - pool.spares, 0) for flavor, nodes in sizes.items()}

    def shares(self) -> Shares:
        room = {name: self.flavors(name) for name in sorted(self.pools) if name != SYSTEM}
        asked = {
            name: {flavor: nodes for pool in team.pools for flavor, nodes in room[pool].items()} | team.nodes
            for name, team in sorted(self.teams.items())
        }
        return Shares.place(room, asked)

    def node_labels(self, name: str) -> dict[str, str]:
        pool = self.pools[name]
        ours = {POOL_LABEL: name} | ({GPU_LABEL: "nvidia"} if pool.size.gpus else {})
        return pool.labels | ours | ({SPOT_TAINT.key: SPOT_TAINT.value} if pool.spot else {})

    def node_taints(self, name: str) -> list[Taint]:
        """A pool's own taints, and ours that keep other pods off the system pool, GPUs and spot VMs."""
        pool = self.pools[name]
        needed = {SYSTEM_TAINT: name == SYSTEM, GPU_TAINT: pool.size.gpus, SPOT_TAINT: pool.spot}
        ours = [taint for taint in needed if needed[taint]]
        return list({taint.key: taint for taint in ours + pool.taints}.values())

    def pods_per_node(self, name: str) -> int:
        pool = self.pools[name]
        fixed = "pods_per_node" in pool.model_fields_set or self._circumstances.short_of_addresses
        return pool.pods_per_node if fixed else max(pool.pods_per_node, pool.size.gpus)

    def addresses_per_node(self, name: str) -> int:
        return 1 + self.pods_per_node(name) if self.pod_network == "native" else 1

    def max_pods(self, name: str) -> int:
        """The kubelet counts pods on the host network too: the exporters, and any device plugins and Flannel."""
        pool = self.pools[name]
        for_gpus = 2 if pool.size.gpus else 0
        return self.pods_per_node(name) + 1 + for_gpus + pool.infiniband + (self.pod_network == "flannel")
