"""The script that turns Debian 13 into a machine image. bake_steps/start.sh describes a mirror's layout."""

from collections.abc import Sequence
from fnmatch import fnmatch
from typing import Literal

from ..config.cluster import Cluster
from .agents import install
from .cloud_config import source, with_settings

Role = Literal["control-plane", "worker"]
_TOPOLOGY_COMMIT = "8e9d055fb9e1f7385da734969793861c447958a1"
_CLOUD_CONTROLLER = "mcr.microsoft.com/oss/v2/kubernetes/azure-cloud-controller-manager"


def script(
    cluster: Cluster, role: Role, agents: Sequence[str], *, driver: str = "", infiniband: bool = False, puller: str = ""
) -> str:
    """`agents` are the images of our DaemonSets, which a worker preloads beside the user's.

    `puller` is the id of the identity with which it pulls the private ones. Without a `driver` it has no GPUs.
    """
    release = cluster.release
    settings: dict[str, str | list[str]] = {"MIRROR": cluster.image.mirror or "", "KUBERNETES": release.kubernetes}
    settings |= patches(cluster)
    if role == "control-plane":
        coscheduling = f"registry.k8s.io/scheduler-plugins/kube-scheduler:v{release.coscheduling}"
        settings |= {
            "ETCD": release.etcd,
            "COSCHEDULING_IMAGE": coscheduling if cluster.gangs == "coscheduling" else "",
            "AUTOSCALER_IMAGE": f"registry.k8s.io/autoscaling/cluster-autoscaler:v{release.autoscaler}",
            "CLOUD_CONTROLLER_IMAGE": f"{_CLOUD_CONTROLLER}:v{release.cloud_controller}",
        }
    else:
        settings |= {
            "CONTAINERD": release.containerd,
            "RUNC": release.runc,
            "CNI": release.cni,
            "PAUSE_IMAGE": release.pause_image,
            "PRELOAD_IMAGES": sorted({full_name(image) for image in (*agents, *cluster.image.preload)}),
            "PRIVATE_IMAGES": private_images(cluster),
            "PULLER": puller,
        }
    parts = ["bake_steps/start", "scripts/packages", "scripts/download", "bake_steps/common"]
    if puller:
        parts += ["scripts/azure", "scripts/registry"]
    parts.append(f"bake_steps/{role}")
    if driver:
        settings["GPU_DRIVER"] = driver
        parts.append("bake_steps/gpu")
    if infiniband:
        settings["TOPOLOGY_COMMIT"] = _TOPOLOGY_COMMIT
        parts.append("bake_steps/infiniband")
    services = ["health"] if role == "worker" else ["repair", "audit"]
    steps = [*(source(f"{part}.sh") for part in parts), install(*services)]
    steps += [source("scripts/resource-disk.sh"), source("bake_steps/generalize.sh")]
    return with_settings(settings, "\n".join(steps))


def patches(cluster: Cluster) -> dict[str, str | list[str]]:
    return {"REVISION": str(cluster.image.revision), "PACKAGES": sorted(set(cluster.image.packages))}


def private_images(cluster: Cluster) -> list[str]:
    """Those preloaded from `registries`. A mirror has its own copies."""
    names = () if cluster.image.mirror else sorted(set(map(full_name, cluster.image.preload)))
    return [name for name in names if any(fnmatch(name.split("/")[0].lower(), host) for host in cluster.registry_hosts)]


def full_name(image: str) -> str:
    """The name under which the kubelet looks an image up. ctr completes no name by itself."""
    name, at, digest = image.partition("@")
    host, slash, path = name.partition("/")
    if not slash or not ("." in host or ":" in host or host == "localhost"):
        host, path = "docker.io", name
    if host == "index.docker.io":
        host = "docker.io"
    if host == "docker.io" and "/" not in path:
        path = f"library/{path}"
    repository, _, tag = path.partition(":")
    return f"{host}/{repository}@{digest}" if at else f"{host}/{repository}:{tag or 'latest'}"
