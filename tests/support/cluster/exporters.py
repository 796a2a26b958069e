"""Pods that serve fixed metrics: one in the format of dcgm-exporter 4.8.2, and one as a user's own."""

from kilonode.rehearsal.smoke import server_pod

_FIELDS = "GPU_UTIL FB_USED POWER_USAGE GPU_TEMP POWER_VIOLATION THERMAL_VIOLATION SM_CLOCK"
_HOLDERS = ("torch-ranks-0-3-x7k2p", "sweep-b4zq9", "my-shell", "")


def _gpus():
    for field in _FIELDS.split():
        for index, pod in enumerate(_HOLDERS):
            labels = f'gpu="{index}",UUID="GPU-{index}",device="nvidia{index}",modelName="NVIDIA H100",Hostname="it"'
            holder = f',container="rank",namespace="lab",pod="{pod}"' if pod else ""
            yield f"DCGM_FI_DEV_{field}{{{labels}{holder}}} 50\n"


def start(cluster, namespace):
    exporters = {
        "gpus": ({"app.kubernetes.io/name": "dcgm-exporter"}, "".join(_gpus())),
        "own": ({"prometheus.io/scrape": "true"}, "tokens_total 7\nkilonode_repair_leader 1\n"),
    }
    for name, (labels, text) in exporters.items():
        pod = server_pod(cluster, name, namespace, nodeName=cluster.sets["cpu-0"][0].name)
        pod["metadata"]["labels"] |= labels
        (container,) = pod["spec"]["containers"]
        container["ports"] = [{"name": "metrics", "containerPort": 8080}]
        container["env"] = [{"name": "TEXT", "value": text}]
        serve = 'printf %s "$TEXT" > /dev/shm/metrics; exec busybox httpd -f -p 8080 -h /dev/shm'
        container["command"] = ["busybox", "sh", "-c", serve]
        cluster.apply(pod)
