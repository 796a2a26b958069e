"""The one table of Kubernetes releases, and of the programs that go with each."""

from dataclasses import dataclass, replace
from functools import partial


@dataclass(frozen=True, kw_only=True)
class Release:
    kubernetes: str
    etcd: str
    containerd: str
    containerd_config: int
    """The version of containerd's config file that we write."""
    runc: str
    cni: str
    pause: str
    coredns: str
    coscheduling: str | None
    """None where no build of it may run, as a scheduler trails the API servers by one minor at most."""
    autoscaler: str
    cloud_controller: str

    @property
    def pause_image(self) -> str:
        return f"registry.k8s.io/pause:{self.pause}"


_release = partial(Release, etcd="3.6.14", containerd="2.3.4", runc="1.4.3", cni="1.9.1")
RELEASES = {
    "1.34": _release(
        kubernetes="1.34.12",
        containerd_config=2,
        pause="3.10.1",
        coredns="1.12.1",
        coscheduling="0.34.7",
        autoscaler="1.34.3",
        cloud_controller="1.34.13",
    ),
    "1.35": _release(
        kubernetes="1.35.9",
        containerd_config=3,
        pause="3.10.1",
        coredns="1.13.1",
        coscheduling="0.35.7",
        autoscaler="1.35.2",
        cloud_controller="1.35.9",
    ),
    "1.36": _release(
        kubernetes="1.36.5",
        containerd_config=3,
        pause="3.10.2",
        coredns="1.14.2",
        coscheduling="0.35.7",
        autoscaler="1.36.1",
        cloud_controller="1.36.7",
    ),
    "1.37": _release(
        kubernetes="1.37.2",
        containerd_config=3,
        pause="3.10.2",
        coredns="1.14.6",
        coscheduling=None,
        autoscaler="1.37.0",
        cloud_controller="1.37.0",
    ),
}
DEFAULT = "1.36"
KUEUE, JOBSET = "0.17.8", "0.12.0"
"""The same with every release."""


def minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


def release(version: str) -> Release:
    """The row for `1.36`, or that row at the patch that `1.36.2` names."""
    row = RELEASES[minor(version)]
    return row if version in RELEASES else replace(row, kubernetes=version)
