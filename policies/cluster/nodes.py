"""A worker's kubelet, container runtime, image and kernel."""

import re
import tomllib
from fnmatch import fnmatch
from pathlib import PurePosixPath
from typing import Any

from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Stack, Unreadable, each, get, whole
from kilonode.core.model.text import assignments
from kilonode.core.quantities import DURATION, seconds

from ..rule import Mismatch, Mismatches, as_rule, for_each
from . import kubelet
from .readers.disks import off_local_disk
from .readers.roles import workers

_DOWNLOADS = 10
_DEFAULT_DOWNLOADS = 3
_PULL_TIMEOUT_SECONDS = 30 * 60
_ARP_THRESHOLDS = {1: (128, 80_000), 2: (512, 90_000), 3: (1024, 100_000)}  # The kernel's default, and our least.
_SYSCTL_FOLDERS = [f"{root}/sysctl.d" for root in ("/lib", "/usr/lib", "/usr/local/lib", "/run", "/etc")]
_APPLIES = re.compile(
    r"sysctl\b.* (--system|--load|-\w*p|\S*gc_thresh)|restart\b.*(systemd-sysctl|procps)|procps restart"
)


def _toml(worker: Machine, path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(worker.file(path))
    except tomllib.TOMLDecodeError as error:
        raise Unreadable(worker.resource, f"found an error in {path} ({error}), wanted TOML. Correct it.") from None


def _containerd(worker: Machine) -> dict[str, Any]:
    """Its config file, under those of the user data's files that it imports."""
    program = worker.holds("containerd")
    path = (program and (program.flag("config") or program.flag("c"))) or "/etc/containerd/config.toml"
    config = _toml(worker, path)
    for pattern in each(config, "imports"):
        for imported in sorted(worker.user_data.files):
            if imported != path and PurePosixPath(imported).match(str(PurePosixPath(path).parent / str(pattern))):
                config = kubelet.merged(config, _toml(worker, imported))
    return config


def runtimes(worker: Machine) -> list[Any]:
    plugins = get(_containerd(worker), "plugins", default={})
    return [one for plugin in plugins.values() for one in get(plugin, "containerd", "runtimes", default={}).values()]


def _pull_settings(worker: Machine) -> dict[str, Any]:
    """containerd's image settings, under the names of config version 3. It ignores those of the wrong version."""
    config = _containerd(worker)
    if config.get("version") not in (None, 1, 2):
        return dict(get(config, "plugins", "io.containerd.cri.v1.images", default={}))
    cri = dict(get(config, "plugins", "io.containerd.grpc.v1.cri", default={}))
    moved = {"pinned_images": {"sandbox": cri.get("sandbox_image")}}
    return cri | dict(get(cri, "containerd", default={})) | moved


def _downloads(worker: Machine) -> int:
    """The CRI plugin's own limit holds when it pulls by itself, which any of these settings makes it do."""
    settings = _pull_settings(worker)
    limit = settings.get("max_concurrent_downloads", _DEFAULT_DOWNLOADS)
    local = ("use_local_image_pull", "discard_unpacked_layers", "image_pull_with_sync_fs")
    if limit == _DEFAULT_DOWNLOADS and not any(settings.get(key) for key in local):
        transfer = get(_containerd(worker), "plugins", "io.containerd.transfer.v1.local")
        limit = get(transfer, "max_concurrent_downloads", default=_DEFAULT_DOWNLOADS)
    return whole(limit, worker.resource, "max_concurrent_downloads")


@as_rule(
    "parallel-image-pulls",
    what="Workers pull images in parallel, with 10 concurrent downloads.",
    reason="One 17 GB image blocked every other pull.",
    remedy="Change the kubelet's or containerd's config (cluster.pools.NAME.kubelet, .containerd).",
    cannot_see="Config files that only the image holds, and a registry's own limits.",
    judges_files=True,
)
@for_each(kubelet.kubelets)
def parallel_pulls(node: kubelet.Kubelet, _: Stack) -> Mismatches:
    resource, config = node.resource, kubelet.settings(node)
    at_once = get(config, "maxParallelImagePulls")
    # Left unset, it is off only where a limit above 1 is given.
    if get(config, "serializeImagePulls", default=at_once in (None, 1)) not in kubelet.NO:
        yield Mismatch(resource, "serializeImagePulls: true", "false")
    elif at_once == 1:
        yield Mismatch(resource, "maxParallelImagePulls: 1", "more than 1, or no limit")
    if isinstance(node, Machine) and 0 < (downloads := _downloads(node)) < _DOWNLOADS:
        yield Mismatch(resource, f"max_concurrent_downloads = {downloads}", f"at least {_DOWNLOADS}")


@as_rule(
    "image-pull-timeout",
    what="A pull may make no progress for 30 minutes.",
    reason="Slow extraction looked like no progress, and cancelled pulls.",
    remedy="Set image_pull_progress_timeout in containerd's config (cluster.pools.NAME.containerd).",
    cannot_see="Config files that only the image holds, and the timeouts of a proxy or a registry.",
)
@for_each(workers)
def pull_timeout(worker: Machine, _: Stack) -> Mismatches:
    timeout = str(_pull_settings(worker).get("image_pull_progress_timeout", "5m0s"))
    if not re.fullmatch(DURATION, timeout) or seconds(timeout) < _PULL_TIMEOUT_SECONDS:
        yield Mismatch(worker.resource, f"image_pull_progress_timeout = {timeout}", "at least 30m")


@as_rule(
    "runtime-local-disk",
    what="The container store is overlayfs on the local SSD.",
    reason="Unpacking large images on a network disk is slow, and starves the system of its disk.",
    remedy="Put containerd's root on the local disk, with the default snapshotter (cluster.pools.NAME.containerd).",
    cannot_see="Whether a mount succeeds, and whether the disk has room for the images.",
)
@for_each(workers)
def runtime_disk(worker: Machine, _: Stack) -> Mismatches:
    program = worker.holds("containerd")
    root = (program and program.flag("root")) or _containerd(worker).get("root") or "/var/lib/containerd"
    if where := off_local_disk(worker, str(root)):
        yield Mismatch(worker.resource, where, "the container store on the VM's local SSD")
    if (snapshotter := _pull_settings(worker).get("snapshotter") or "overlayfs") != "overlayfs":
        yield Mismatch(worker.resource, f"snapshotter {snapshotter}", "overlayfs")


@as_rule(
    "preloaded-images",
    what="Workers boot from a baked gallery image that holds the pause image, with its images pinned.",
    reason="Nodes behind one NAT address used up a registry's quota.",
    remedy="Bake an image that pulls and pins the sandbox image under the name that containerd's config gives.",
    disagreement="Polaris's `pullPolicyNotAlways` wants a pull at each start. That asks the registry again "
    "from every node, through one NAT gateway. Name images by digest instead.",
    cannot_see="Whether the bake succeeds, and which images the jobs need. It looks in the bake's text for a "
    "name and a label.",
)
@for_each(workers)
def preloaded_images(worker: Machine, _: Stack) -> Mismatches:
    if not worker.image_ids:
        reference = worker.profile("storageProfile", "imageReference")
        found = f"the marketplace image {get(reference, 'publisher')}/{get(reference, 'offer')}"
        yield Mismatch(worker.resource, found, "a baked gallery image")
        return
    if not (scripts := worker.bakes):
        problem = "found an image that no template in this stack bakes, wanted a bake to read. Add it, or a waiver."
        raise Unreadable(worker.resource, problem)
    pause = get(_pull_settings(worker), "pinned_images", "sandbox")
    for script in scripts:
        if not re.search(rf"(?<![\w./-]){re.escape(str(pause))}(?![\w.-])" if pause else r"/pause:", script):
            yield Mismatch(worker.resource, f"a bake without {pause or 'a pause image'}", "the sandbox image preloaded")
        if "io.cri-containerd.pinned=pinned" not in script:
            yield Mismatch(worker.resource, "a bake that pins no image", "the label io.cri-containerd.pinned=pinned")


def _sysctl(worker: Machine) -> dict[str, str]:
    """Later files win, by file name; then /etc/sysctl.conf; then commands."""
    files = worker.user_data.files
    named = {PurePosixPath(p).name: p for folder in _SYSCTL_FOLDERS for p in files if fnmatch(p, f"{folder}/*.conf")}
    texts = [files.get(path, "") for path in (*(named[name] for name in sorted(named)), "/etc/sysctl.conf")]
    texts += ["\n".join(command.arguments) for command in worker.commands if command.name == "sysctl"]
    return {key.lstrip("-").replace("/", "."): value for text in texts for key, value in assignments(text)}


def _applies_sysctl(worker: Machine) -> bool:
    """systemd has read the files before cloud-init writes them."""
    scripts = [*worker.user_data.boot_scripts, *(" ".join(command.arguments) for command in worker.commands)]
    scripts += [
        line for name in worker.boot.first for line in worker.user_data.units.get(name, {}).get("ExecStartPre", [])
    ]
    return worker.boot.reboots or bool(_APPLIES.search(worker.user_data.followed("\n".join(scripts))))


@as_rule(
    "arp-cache",
    what="Workers' gc_thresh1, 2 and 3 are at least 80,000, 90,000 and 100,000.",
    reason="A full neighbour table caused DNS failures and hung connections.",
    remedy="Raise the threshold in /etc/sysctl.d (cluster.pools.NAME.sysctl).",
    cannot_see="Values that the image or a privileged pod sets, and the size that the table reaches.",
)
@for_each(workers)
def arp_cache(worker: Machine, _: Stack) -> Mismatches:
    settings = _sysctl(worker)
    for number, (default, least) in _ARP_THRESHOLDS.items():
        key = f"net.ipv4.neigh.default.gc_thresh{number}"
        if (found := whole(settings.get(key, default), worker.resource, key)) < least:
            yield Mismatch(worker.resource, f"{key} = {found}", f"at least {least}")
    if any(".gc_thresh" in key for key in settings) and not _applies_sysctl(worker):
        yield Mismatch(worker.resource, "thresholds that nothing applies until a reboot", "`sysctl --system` at boot")
