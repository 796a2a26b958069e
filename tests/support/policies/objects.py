"""Objects and settings for the rules to judge."""

from tests.support.policies.workload_cases import (
    job,
)


def places(data):
    for key, child in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(child, dict | list):
            yield from places(child)


def annotated(body, key, value):
    return body | {"metadata": body["metadata"] | {"annotations": {key: value}}}


def sweep(value="true", **spec):
    return annotated(job(**spec), "kilonode/independent-pods", value)


UNWISE = {
    "cluster.etcd.main.count=4": "etcd-quorum",
    "cluster.etcd.main.disk=network": "etcd-local-disk",
    "cluster.etcd.main.quotaGiB=2": "etcd-quota",
    "cluster.etcd.events=null": "etcd-events-separate",
    "cluster.apiServers.count=3": "apiserver-count",
    "cluster.apiServers.vmSize=Standard_D8ds_v5": "apiserver-memory",
    "cluster.scheduler.strategy=LeastAllocated": "scheduler-bin-packing",
    "cluster.scheduler.gang=false": "scheduler-gang",
    "cluster.pools.cpu.kubelet.serializeImagePulls=true": "parallel-image-pulls",
    "cluster.pools.cpu.sysctl={net.ipv4.neigh.default.gc_thresh3: 1024}": "arp-cache",
    "cluster.protect=false": "etcd-protected",
    "cluster.autoscaler.flags={scale-down-unready-enabled: true}": "autoscaler-unready-guard",
}
