"""The tables of what a release accepts, and our refusals, before the packaged kube-apiserver and kubelet."""

import json
import re
import subprocess

import pytest

from kilonode.components.passthrough.tables import table
from kilonode.offline.conda import install
from tests.support.program.passthrough import API, KUBELET, arriving
from tests.support.program.settings import errors

MINOR = "1.34"
SAMPLES = {"bool": True, "int": 1, "int32": 1, "uint": 1, "float": 0.01, "duration": "1s", "string": ""}


def run(program, *arguments):
    folder = install("coredns", *(f"kubernetes-{part}={MINOR}" for part in ("client", "node", "server")))
    done = subprocess.run([folder / program, *arguments], capture_output=True, text=True, timeout=120, check=False)
    return done.returncode, done.stdout + done.stderr


def kubelet(tmp_path, config):
    """It ends at a value that it refuses, before it touches this machine."""
    header = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "oomScoreAdj": 5000}
    (path := tmp_path / "kubelet.json").write_text(json.dumps(config | header))
    status, printed = run("kubelet", f"--config={path}")
    assert status and "oomScoreAdj" in printed, printed
    return printed


def test_kube_apiserver_takes_every_flag_and_gate_of_its_table_and_lists_no_other():
    known = table("kube-apiserver", MINOR)
    typed = [f"--{name}={SAMPLES[kind]}" for name, kind in known.items() if kind != "string"]
    gates = table("feature-gates", MINOR).items()
    typed.append("--feature-gates=" + ",".join(f"{name}={kind.replace('bool', 'false')}" for name, kind in gates))
    status, printed = run("kube-apiserver", *typed, "--help")
    assert status == 0, printed
    assert set(re.findall(r"(?m)^ +(?:-\w, )?--([-\w]+)", printed)) - {"help"} <= set(known)
    assert "unknown flag" in run("kube-apiserver", "--oidc-isuer=x", "--help")[1]


def test_the_kubelet_reads_every_key_of_its_table(tmp_path):
    config = {}
    for path, kind in table("kubelet", MINOR).items():
        *parents, last = path.split("/")
        if kind in SAMPLES and not {"*", "[]"} & {*parents, last} and parents != ["logging"]:
            holder = config
            for key in parents:
                holder = holder.setdefault(key, {})
            holder[last] = SAMPLES[kind]
    assert len(config) > 100
    assert "unknown field" not in kubelet(tmp_path, config)
    assert "unknown field" in kubelet(tmp_path, {"maxpods": 1})


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"goaway-chance": 0.5}, "goaway-chance"),
        ({"max-requests-inflight": -1}, "max-requests-inflight"),
        ({"authorization-mode": "Webhook"}, "Webhook's authorization config file"),
        ({"enable-admission-plugins": "PodSecurityPolicy"}, "PodSecurityPolicy"),
        ({"enable-admission-plugins": "Priority", "disable-admission-plugins": "Priority"}, "overlapped"),
        ({"oidc-client-id": "kilonode"}, "oidc-issuer-url"),
        ({"service-node-port-range": "5-4"}, "service-node-port-range"),
        ({"kubernetes-service-node-port": 5}, "kubernetes service node port range"),
        ({"audit-log-path": "-", "audit-log-format": "yaml"}, "invalid audit log format"),
        ({"audit-log-path": "-", "audit-log-mode": "fast"}, "invalid audit log mode"),
        ({"admission-control": "Priority", "enable-admission-plugins": "Priority"}, "mutually exclusive"),
        ({"request-timeout": "-1s"}, "request-timeout"),
        ({"emulated-version": "1.30"}, "emulation version"),
    ],
)
def test_kube_apiserver_refuses_what_we_refuse(tmp_path, given, said):
    assert errors({API: given})
    # With no etcd-servers it ends in any case, once it has listed what else is wrong.
    flags = (f"--{name}={value}" for name, value in given.items())
    assert said in run("kube-apiserver", f"--cert-dir={tmp_path}", "--advertise-address=192.0.2.1", *flags)[1]


@pytest.mark.parametrize(
    "given",
    [
        {"imageGCHighThresholdPercent": 70},
        {"maxParallelImagePulls": 3, "serializeImagePulls": True},
        {"containerLogMaxFiles": 1},
        {"shutdownGracePeriodCriticalPods": "1m"},
        {"enforceNodeAllocatable": ["kube-reserved"]},
        {"topologyManagerPolicy": "numa"},
        {"readOnlyPort": 70_000},
        {"kubeAPIQPS": -1},
        {"nodeLeaseDurationSeconds": -1},
        {"imageMaximumGCAge": "1m"},
        {"cgroupsPerQOS": False},
        {"cpuCFSQuotaPeriod": "5s"},
        {"runOnce": True},
    ],
)
def test_the_kubelet_refuses_what_we_refuse(tmp_path, given):
    assert errors({KUBELET: given})
    assert next(iter(given)) in kubelet(tmp_path, given)


def test_the_kubelet_finds_no_other_fault_in_our_own_config(tmp_path):
    ours = arriving(KUBELET, {"evictionHard": {"memory.available": "1Gi"}}, kubernetesVersion=MINOR)
    assert kubelet(tmp_path, ours).count("invalid configuration") == kubelet(tmp_path, {}).count(
        "invalid configuration"
    )
