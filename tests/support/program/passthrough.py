"""Settings that are passed through to a program, and what arrives there."""

import json
import re
import tomllib

from kilonode.components.boot import api_server, etcd, worker
from kilonode.core.model.boot.user_data import UserData
from tests.support.program.settings import stack

API, ETCD, SCALER = (f"cluster.{part}.flags" for part in ("apiServers", "etcd.main", "autoscaler"))
KUBELET, CONTAINERD, SYSCTL = (f"cluster.pools.cpu.{part}" for part in ("kubelet", "containerd", "sysctl"))
IMAGES, RUNTIME, OLD_CRI = (f"io.containerd.{name}" for name in ("cri.v1.images", "cri.v1.runtime", "grpc.v1.cri"))
MIRRORS = {"mirrors": {"docker.io": {"endpoint": ["https://mirror.invalid"]}}}
PROGRAMS = {API: "kube-apiserver", ETCD: "etcd", SCALER: "cluster-autoscaler"}


def files(section, changes):
    found = stack(changes)
    cluster, user_data = found.cluster, UserData()
    plan = found.address_plan(cluster)
    if section in (API, SCALER):
        user_data.add(api_server.user_data(cluster, plan, "a"))
    else:
        user_data.add(
            etcd.user_data(cluster, plan, "main", 0) if section == ETCD else worker.user_data(cluster, plan, "cpu")
        )
    return user_data.files


def arriving(section, given, **cluster):
    """As the program gets them: the flags once systemd has unquoted them, or the config file's content."""
    found = files(section, {section: given} | {f"cluster.{key}": value for key, value in cluster.items()})
    if section == KUBELET:
        return json.loads(found["/etc/kubernetes/kubelet.yaml"])
    if section == CONTAINERD:
        return tomllib.loads(found["/etc/containerd/config.toml"])
    if section == SYSCTL:
        return dict(line.split(" = ", 1) for line in found["/etc/sysctl.d/90-kilonode.conf"].splitlines())
    words = re.findall(r'(?m)^  ("?--.*?)(?: \\)?$', found[f"/etc/systemd/system/{PROGRAMS[section]}.service"])
    words = [re.sub(r"\\(.)|%(%)|\$(\$)", lambda m: m[m.lastindex], w[1:-1]) if w[0] == '"' else w for w in words]
    return dict(word[2:].split("=", 1) for word in words)


def plugin(name, **settings):
    return {"plugins": {name: settings}}
