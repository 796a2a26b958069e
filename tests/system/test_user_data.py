"""Rendered user data before the programs that read it. Needs cloud-init, shellcheck and systemd, and starts none."""

import re
import shutil
import subprocess
from ipaddress import IPv4Network
from pathlib import Path

import pytest
import yaml

from kilonode.components import boot, comments
from kilonode.components.addresses import AddressPlan
from kilonode.components.boot import api_server, bake, etcd, worker
from kilonode.components.config.cluster import Cluster
from kilonode.components.releases import RELEASES
from tests.support.program.settings import REGISTRY

PLAN = AddressPlan(IPv4Network("10.4.0.0/15"), IPv4Network("172.16.0.0/16"))
SETTINGS = {
    "etcd": {"leases": {"disk": "network"}},
    "apiServers": {"flags": {"audit-log-path": '/var/log/a "b" $c %z \\d ; e'}},
    "image": {"preload": ["python:3.13"]},
    "registries": [REGISTRY],
    "workloadIdentity": True,
    "pools": {"gpu": {"vmSize": "Standard_ND96isr_H100_v5", "max": 7500, "infiniband": True, "labels": {"team": "a"}}},
}
ROLES = {
    "etcd": lambda cluster: etcd.user_data(cluster, PLAN, "main", 0),
    "etcd-network-disk": lambda cluster: etcd.user_data(cluster, PLAN, "leases", 2),
    "api-server": lambda cluster: api_server.user_data(cluster, PLAN, "dev"),
    "worker": lambda cluster: worker.user_data(cluster, PLAN, "system"),
    "gpu-flannel": lambda cluster: worker.user_data(cluster.model_copy(update={"pod_network": "flannel"}), PLAN, "gpu"),
}
# What the bake installs, and so what a unit may run besides the user data's own scripts.
BAKED = {
    "control-plane": "etcd kube-apiserver kube-controller-manager kube-scheduler cluster-autoscaler"
    " cloud-controller-manager kilonode-repair kilonode-audit",
    "worker": "containerd kubelet kube-proxy kilonode-health",
}


@pytest.fixture(params=RELEASES)
def cluster(request):
    return Cluster.model_validate(SETTINGS | {"kubernetesVersion": request.param})


@pytest.fixture(params=ROLES)
def role(request):
    return request.param


@pytest.fixture
def commented(monkeypatch):
    """shellcheck's directives are comments. test_stripped_scripts.py shows that bash needs none of them."""
    monkeypatch.setattr(comments, "strip", lambda name, text: text)


def write(path, content, mode="0755"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    path.chmod(int(mode, 8))
    return path


def unpack(user_data, root):
    files = yaml.safe_load(user_data)["write_files"]
    return [write(root / file["path"].lstrip("/"), file["content"], file["permissions"]) for file in files]


def run(*command):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


def shellcheck(*paths):
    run("shellcheck", "--external-sources", f"--source-path={Path(boot.__file__).parent / 'scripts'}", *paths)


def test_cloud_init_accepts_it(cluster, role, tmp_path):
    assert "Valid" in run("cloud-init", "schema", "--config-file", write(tmp_path / "data", ROLES[role](cluster)))


@pytest.mark.usefixtures("commented")
def test_its_scripts_pass_shellcheck(cluster, role, tmp_path):
    shellcheck(*(path for path in unpack(ROLES[role](cluster), tmp_path) if path.match("lib/kilonode/*")))


def test_systemd_accepts_its_units_without_a_warning(cluster, role, tmp_path):
    user_data = ROLES[role](cluster)
    units = [path.name for path in unpack(user_data, tmp_path) if path.match("systemd/system/*")]
    programs = BAKED["control-plane" if role.startswith(("etcd", "api")) else "worker"].split()
    for path in ["bin/sh", "usr/sbin/waagent", *(f"usr/local/bin/{program}" for program in programs)]:
        write(tmp_path / path, "#!/bin/sh\n")
    for target in ("sysinit", "basic"):
        shutil.copy(f"/lib/systemd/system/{target}.target", tmp_path / "etc/systemd/system")

    assert run("systemd-analyze", "verify", f"--root={tmp_path}", "--man=no", *units) == ""
    assert set(re.findall(r"\S+\.(?:service|socket|timer)", " ".join(yaml.safe_load(user_data)["runcmd"][-1]))) <= set(
        units
    )


@pytest.mark.usefixtures("commented")
def test_the_bake_scripts_and_run_commands_pass_shellcheck(cluster, tmp_path):
    scripts = [
        bake.script(cluster, "control-plane", []),
        bake.script(cluster, "worker", []),
        bake.script(cluster, "worker", [], driver="595", infiniband=True, puller="identity"),
        etcd.patch_script(cluster),
        etcd.gate_script(ROLES["etcd"](cluster)),
        etcd.bootstrap_script(),
        api_server.wait_script(cluster, PLAN),
    ]
    shellcheck(*(write(tmp_path / str(index), script) for index, script in enumerate(scripts)))
