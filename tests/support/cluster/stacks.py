"""The shapes of rehearsed clusters, and settings and faults for them."""

import json
import re
from contextlib import contextmanager
from datetime import UTC, datetime
from unittest import mock

from kilonode.offline.providers import tls
from kilonode.rehearsal.api import ApiError
from tests.support.cluster.control_plane import (
    await_recovery,
    etcdctl,
    members,
)

PRELOADED = "docker.io/library/busybox:1.37"
COMMON = ("cluster.pools.cpu.max=100", f"cluster.image.preload={json.dumps([PRELOADED])}")
SMALL = ("cluster.etcd.main.count=1", "cluster.etcd.events=null", "cluster.apiServers.count=1")


@contextmanager
def issued(ago):
    """Certificates are dated as by a `pulumi up` of that long ago."""
    with mock.patch.object(tls, "datetime", wraps=datetime) as clock:
        clock.now.return_value = datetime.now(UTC) - ago
        yield


ETCD_UNIT = "/etc/systemd/system/etcd.service"


def write(cluster, namespace, size=0):
    """The error, if the write is refused."""
    body = {"metadata": {"generateName": "filler-"}, "data": {"filler": "x" * size}}
    try:
        cluster.api.request("POST", f"/api/v1/namespaces/{namespace}/configmaps", body)
    except ApiError as error:
        return error
    return None


@contextmanager
def quota(cluster, limit):
    """The stack cannot say less than 1 GiB, which is slow to fill. Afterwards it does as the alert advises."""
    units = {member: member.run(f"cat {ETCD_UNIT}") for member in members(cluster, "main")}
    restart = f"cat > {ETCD_UNIT} && systemctl daemon-reload && systemctl restart etcd"
    try:
        for member, unit in units.items():
            member.run(restart, stdin=re.sub(r"(?<=--quota-backend-bytes=)\d+", str(limit), unit))
        yield
    finally:
        for member, unit in units.items():
            member.run(restart, stdin=unit)
        etcdctl(member, "alarm disarm")
        await_recovery(cluster)


UNNEEDED_SECONDS = 15
DELAYS = {
    "scan-interval": "2s",
    "scale-down-unneeded-time": f"{UNNEEDED_SECONDS}s",
    "scale-down-delay-after-add": "10s",
    "scale-down-delay-after-failure": "10s",
    "unremovable-node-recheck-timeout": "5s",
    "initial-node-group-backoff-duration": "20s",
    "max-node-group-backoff-duration": "20s",
}
