"""What a firewall must let a cluster reach, read from its bakes, user data, roles and Kubernetes objects."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from kilonode.core import objects
from kilonode.core.model import images
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Resource, each, get, peek
from kilonode.core.model.topology import Subnet, default_hop
from kilonode.plan.inventory import Inventory, linked

_MANAGEMENT, _ENTRA = "management.azure.com", "login.microsoftonline.com"
_DEBIAN = ("http://deb.debian.org", "deb.debian.org", "http://debian-archive.trafficmanager.net")
_CONTAINER_INSTANCES = ("mcr.microsoft.com", _MANAGEMENT, _ENTRA)
# Where a host sends its callers for a token or a file. Its owner can change these at any time.
_REDIRECTS = {
    "dl.k8s.io": ("dl.k8s.io", "cdn.dl.k8s.io"),
    "docker.io": ("registry-1.docker.io", "auth.docker.io", "*.docker.com", "*.r2.cloudflarestorage.com"),
    "ghcr.io": ("ghcr.io", "pkg-containers.githubusercontent.com"),
    "github.com": ("github.com", "objects.githubusercontent.com", "release-assets.githubusercontent.com"),
    "mcr.microsoft.com": ("mcr.microsoft.com", "*.data.mcr.microsoft.com"),
    "nvcr.io": ("nvcr.io", "*.nvcr.io"),
    "quay.io": ("quay.io", "*.quay.io"),
    "registry.k8s.io": ("registry.k8s.io", "cdn.registry.k8s.io", "*.pkg.dev", "*.amazonaws.com"),
    "sts.windows.net": ("sts.windows.net", "login.windows.net"),
}
# Tokens' audiences and names inside the cluster, which nothing dials, and what has a service endpoint.
_NOT_THROUGH_IT = re.compile(
    r"(.*\.)?(vault\.azure\.net|core\.windows\.net|storage\.azure\.com|containerregistry\.azure\.net|svc|local)|[^.]*"
)
_URL = re.compile(r"https?://[-\w.]+(?::\d+)?")
_DOWNLOAD = re.compile(r'\b(?:download|url) "?([-\w]+(?:\.[-\w]+)+)/')
_MIRROR = re.compile(r"(?m)^MIRROR=(.*)$")
_IMAGES = re.compile(r"(?m)^\w+_IMAGES?=\(?([^()\n]*)")
_LEFT_OUT = "your jobs' registries and data, the hosts under alerts, and DNS"


@dataclass(frozen=True)
class Host:
    name: str
    ports: list[int]
    subnets: list[str]
    """Those that call it."""


@dataclass(frozen=True)
class Firewall:
    address: str
    subnets: dict[str, str]
    """The range of each subnet that is routed to it."""
    hosts: list[Host]
    bypass: list[str]
    """Azure's services that the subnets reach directly."""
    left_out: str = _LEFT_OUT


def firewall(found: Inventory) -> Firewall | None:
    routed = {subnet: address for subnet in found.subnets if (address := firewall_of(subnet))}
    if not routed:
        return None
    callers: dict[str, set[tuple[int, str]]] = defaultdict(set)
    for subnet in routed:
        for name, port in (call for target in _targets(found, subnet) for call in _dialled(target)):
            callers[name].add((port, subnet.resource.name))
    return Firewall(
        next(iter(routed.values())),
        {subnet.resource.name: ", ".join(map(str, subnet.prefixes)) for subnet in routed},
        [
            Host(name, sorted({port for port, _ in calls}), sorted({caller for _, caller in calls}))
            for name, calls in sorted(callers.items(), key=lambda item: item[0].split(".")[::-1])
        ],
        sorted(
            {get(endpoint, "service") for subnet in routed for endpoint in each(subnet.settings, "serviceEndpoints")}
        ),
    )


def firewall_of(subnet: Subnet) -> str | None:
    table = linked(subnet.resource, "routeTable", "RouteTable")
    return default_hop(table.each("routes") if table else None)


def _targets(found: Inventory, subnet: Subnet) -> Iterator[str]:
    """Each is a URL, or a host that speaks HTTPS."""
    for machine in found.inside(subnet):
        yield from _of_machine(found, machine)
    if any(machine.is_worker for machine in found.inside(subnet)):
        yield from _of_pods(found)
    for template in found.of("VirtualMachineImageTemplate"):
        if subnet.resource in template.sources.get("vmProfile", []):
            yield from _CONTAINER_INSTANCES if each(subnet.settings, "delegations") else _of_bake(template)


def _of_bake(template: Resource) -> Iterator[str]:
    script = images.script(tuple(images.commands(template)))
    yield from _DEBIAN
    yield from _downloads(script)
    if not _mirror(script):
        yield from (_registry(image) for names in _IMAGES.findall(script) for image in shlex.split(names))


def _of_machine(found: Inventory, machine: Machine) -> Iterator[str]:
    text = machine.user_data.text
    yield from (url for url in _URL.findall(text) if not _is_address(url))
    if machine.runs("cluster-autoscaler") or machine.runs("cloud-controller-manager"):
        yield _MANAGEMENT
    if machine.runs("etcd"):  # A member is upgraded and patched in place.
        yield from (*_DEBIAN, *_downloads(text))


def _of_pods(found: Inventory) -> Iterator[str]:
    yield from map(_registry, objects.images(found.objects))
    for grant in found.of("RoleAssignment"):
        scope = str(peek(grant.inputs, "scope")).lower()
        if "/microsoft.containerregistry/registries/" in scope:
            name = scope.rpartition("/")[2]
            yield f"{name}.azurecr.io"
    if found.of("FederatedIdentityCredential"):
        yield _ENTRA


def _mirror(script: str) -> str:
    return "".join(shlex.split(found[1])) if (found := _MIRROR.search(script)) else ""


def _downloads(script: str) -> list[str]:
    return [mirror] if (mirror := _mirror(script)) else _DOWNLOAD.findall(script)


def _registry(image: str) -> str:
    host, slash, _ = image.partition("/")
    return host if slash and ("." in host or ":" in host) else "docker.io"


def _is_address(url: str) -> bool:
    """In user data, those are the cluster's own."""
    try:
        return bool(ip_address(urlsplit(url).hostname or ""))
    except ValueError:
        return False


def _dialled(target: str) -> Iterator[tuple[str, int]]:
    url = urlsplit(target if "://" in target else f"https://{target}")
    host = url.hostname or ""
    if not _NOT_THROUGH_IT.fullmatch(host):
        names = (host, "*.data.azurecr.io") if host.endswith(".azurecr.io") else _REDIRECTS.get(host, (host,))
        yield from ((name, url.port or (80 if url.scheme == "http" else 443)) for name in names)
