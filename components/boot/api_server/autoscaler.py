"""The flags of cluster-autoscaler."""

from ...addresses import AUTOSCALER_PORT
from .. import contract, machine


def flags(stack: str, cloud_config: str, client_qps: int) -> dict[str, object]:
    tags = f"{contract.AUTOSCALER_ENABLED_TAG}=true,{contract.AUTOSCALER_NAME_TAG}={stack}"
    return {
        "kubeconfig": machine.kubeconfig_path("autoscaler"),
        "address": f":{AUTOSCALER_PORT}",
        "emit-per-nodegroup-metrics": True,
        "leader-elect": True,
        "cloud-provider": "azure",
        "cloud-config": cloud_config,
        "node-group-auto-discovery": f"label:{tags}",
        "enforce-node-group-min-size": True,
        # When etcd refuses writes every node looks unready, and the autoscaler would remove them all.
        "scale-down-unready-enabled": False,
        # Only a node on which nothing but DaemonSets asks for anything is a candidate.
        "scale-down-utilization-threshold": 0,
        "scale-down-gpu-utilization-threshold": 0,
        "ignore-daemonsets-utilization": True,
        # That still takes in a pod with no requests, and any pod without a GPU on a GPU node.
        "max-drain-parallelism": 0,
        # Growth in one pool would otherwise keep every other from shrinking.
        "scale-down-delay-type-local": True,
        # One call to Azure for each VM would be throttled.
        "node-deletion-batcher-interval": "10s",
        "max-scale-down-parallelism": 100,
        # Of one step. The next may follow at once.
        "max-nodes-per-scaleup": 500,
        # A GPU VM, its copy of the preloaded images and its preflight may outlast the default of 15 minutes.
        "max-node-provision-time": "30m",
        # Otherwise a VM that never joins, or that Azure failed to make, stays in a pool that is at its minimum.
        "force-delete-unregistered-nodes": True,
        "force-delete-failed-nodes": True,
        # By default an empty set's nodes are for ever taken to be like its last, whatever its tags now say.
        "node-info-cache-expire-time": "10m",
        # The pools' maxima are the limit. The defaults stop short of 7,500 large nodes.
        "cores-total": "0:10000000",
        "memory-total": "0:100000000",
        "kube-client-qps": client_qps,
        "kube-client-burst": 2 * client_qps,
    }
