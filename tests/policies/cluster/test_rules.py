import gzip
from base64 import b64encode

import pytest
import yaml

from kilonode.core.model.resources import Resource, Stack
from kilonode.policies.registry import PACKS, RULES
from tests.support.policies.cluster_cases import (
    AS_IT_IS,
    CASES,
    MUTATIONS,
    RECEIVER,
    VNET,
    no_denial,
    peering,
    put,
    rule,
)
from tests.support.policies.graph import Graph, encode
from tests.support.policies.verdicts import assert_verdict
from tests.support.program.company import COMPANY, HUB


def over(cases):
    parameters = [pytest.param(rule, *rest, id=f"{rule}: {behaviour}") for rule, behaviour, *rest in cases]
    return pytest.mark.parametrize(("rule", "change", "says"), parameters)


@pytest.fixture(scope="module")
def usual(preview):
    RECEIVER(graph := Graph(preview("nodes-7500")))
    stack = graph.stack()
    return {(f.resource, f.message) for rule in PACKS["cluster"] for f in rule.judge(stack)}


@over(MUTATIONS)
def test_no_mutation_of_the_sweep_goes_unnoticed_by_its_rule(preview, usual, rule, change, says):
    graph = Graph(preview("nodes-7500"))
    change(graph)
    new = {(f.resource, f.message) for f in RULES[rule].judge(graph.stack())} - usual
    assert [label for label, message in new if message.startswith("found ") and says in f"{label}: {message}"], new


def test_the_sweep_has_a_mutation_for_every_cluster_rule():
    assert {rule for rule, *_ in MUTATIONS} == {rule.name for rule in PACKS["cluster"]}


def test_every_cluster_rule_says_what_it_cannot_see():
    assert [rule.name for rule in PACKS["cluster"] if not rule.cannot_see] == []


@over([case for case in CASES if case not in MUTATIONS])
def test_verdict(preview, rule, change, says):
    graph = Graph(preview("nodes-7500"))
    change(graph)
    assert_verdict(rule, graph.stack(), says)


def test_a_peering_with_a_network_beside_the_hub_is_refused(preview):
    graph = Graph(preview("dev"))
    other = graph.add(VNET, "other", addressSpace={"addressPrefixes": ["10.9.0.0/16"]})
    sources = {"virtualNetworkName": [other], "remoteVirtualNetwork": [graph.find("spoke", VNET)]}
    graph.add("network:VirtualNetworkPeering", "shortcut", sources)
    assert [finding.resource for finding in RULES["spoke-isolation"].judge(graph.stack())] == ["shortcut"]


PEERING, ROUTES = "network:VirtualNetworkPeering", "network:RouteTable"


def hub_is(old, new):
    return put("spoke-to-hub", "remoteVirtualNetwork.id", HUB.replace(old, new), PEERING)


@over(
    [
        ("spoke-isolation", "as it is", AS_IT_IS, None),
        ("private-api", "as it is", AS_IT_IS, None),
        ("spoke-isolation", "a cluster as the hub", hub_is("company", "nodes-2500"), "spoke-to-hub: found a peering"),
        ("spoke-isolation", "another plan's", hub_is("/shared/", "/kilonode-x-network/"), "spoke-to-hub: found"),
        ("spoke-isolation", "a second peer", peering(), "shortcut: found a peering"),
        ("spoke-isolation", "another's offer", put("hub-to-spoke", "virtualNetworkName", "x", PEERING), "hub-to-spoke"),
        (
            "spoke-isolation",
            "no drop",
            put("egress", "routes.1.nextHopType", "VirtualAppliance", ROUTES),
            "a route for",
        ),
        ("spoke-isolation", "trust in a cluster", rule("workers", "10.4.0.0/24"), "admits cluster nodes-7500"),
        ("private-api", "Azure's default", no_denial, "open to the internet by rule AllowVnetInBound"),
    ]
)
def test_verdict_behind_a_companys_firewall(preview, rule, change, says):
    graph = Graph(preview("dev", *COMPANY))
    change(graph)
    assert_verdict(rule, graph.stack(), says)


def machine(custom_data):
    inputs = {"hardwareProfile": {"vmSize": "Standard_D4ds_v5"}, "osProfile": {"customData": custom_data}}
    return Stack([Resource("azure-native:compute/v20240301:VirtualMachine", "vm", inputs)])


SCRIPT = """#!/bin/sh
cat > /etc/default/etcd <<EOF
ETCD_QUOTA_BACKEND_BYTES="1024"
EOF
cat <<'EOF' | sudo tee /etc/systemd/system/store.service
[Service]
EnvironmentFile=-/etc/default/etcd
ExecStart=/opt/etcd \\
  --data-dir /mnt/etcd
EOF
"""
MIME = f"Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/x-shellscript\n\n{SCRIPT}\n--b--\n"
PACKED = {
    "a script": encode(SCRIPT),
    "CRLF and a BOM": encode("\ufeff" + SCRIPT.replace("\n", "\r\n")),
    "gzip": b64encode(gzip.compress(SCRIPT.encode())).decode(),
    "MIME": encode(MIME),
}


@pytest.mark.parametrize("form", PACKED)
def test_other_programs_boot_data_is_read(form):
    assert_verdict("etcd-quota", machine(PACKED[form]), "--quota-backend-bytes=1024")
    assert_verdict("etcd-local-disk", machine(PACKED[form]), None)


def test_kubeadm_stacks_the_control_plane():
    stack = machine(encode("#cloud-config\nruncmd:\n- [kubeadm, init]\n"))
    assert_verdict("etcd-dedicated", stack, "beside kube-apiserver and kubelet")
    assert_verdict("apiserver-dedicated", stack, "with a kubelet")


GANGED = {"schedulerName": "batch", "plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}}
PARALLEL = {"kind": "KubeletConfiguration", "serializeImagePulls": False}


def in_config_map(config):
    return {"kind": "ConfigMap", "data": {"config.yaml": yaml.safe_dump(config)}}


@pytest.mark.parametrize(
    ("config", "rule", "says"),
    [
        ({"kind": "KubeletConfiguration"}, "parallel-image-pulls", "serializeImagePulls: true"),
        ({"kind": "KubeletConfiguration", "maxParallelImagePulls": 5}, "parallel-image-pulls", None),
        ({"kind": "KubeSchedulerConfiguration"}, "scheduler-bin-packing", "LeastAllocated"),
        ({"kind": "KubeSchedulerConfiguration"}, "scheduler-gang", "one by one"),
        ({"kind": "KubeSchedulerConfiguration", "profiles": [{}, GANGED]}, "scheduler-gang", "only in batch"),
        ({"kind": "KubeSchedulerConfiguration", "profiles": [GANGED]}, "scheduler-gang", None),
        (PARALLEL | {"authentication": {"anonymous": {"enabled": "y"}}}, "no-unsafe-settings", "anonymous"),
    ],
)
@pytest.mark.parametrize("form", [dict, in_config_map])
def test_a_config_is_judged_on_its_own_and_in_a_config_map(form, config, rule, says):
    stack = Stack([Resource("kubernetes", "", form(config))])
    assert_verdict(rule, stack, says)
    assert not [f for other in RULES.values() if other.name[:5] != rule[:5] for f in other.judge(stack)]


@pytest.mark.parametrize(
    ("key", "text", "says"),
    [
        ("config.yaml", "kind: KubeSchedulerConfiguration\nprofiles: [", "cannot be judged"),
        ("config", '{"kind": "KubeSchedulerConfiguration"}', "one by one"),
        ("write.sh", "cat <<EOF\nkind: KubeSchedulerConfiguration\nEOF", None),
    ],
)
def test_a_config_map_counts_only_for_what_is_a_config(key, text, says):
    assert_verdict(
        "scheduler-gang", Stack([Resource("kubernetes", "", {"kind": "ConfigMap", "data": {key: text}})]), says
    )


OFF = "--scale-down-unready-enabled=false"


@pytest.mark.parametrize(
    ("container", "says"),
    [
        ({"args": ["--scale-down-unready-enabled", "false"]}, "Go reads as true"),
        ({"args": ["--scale-down-unready-enabled=no"]}, "unready-enabled=no"),
        ({"args": ["--", OFF]}, "the default"),
        ({"args": [OFF.replace("-un", "_un")]}, None),
        ({"args": ["--scale-down-unready-enabled=$(ON)"], "env": [{"name": "ON", "value": "False"}]}, None),
        ({"command": ["sh", "-c", f"sleep 1; exec /cluster-autoscaler {OFF}"]}, None),
        ({"command": ["sh", "-c", "/cluster-autoscaler"], "args": [OFF]}, "the default"),
    ],
)
def test_an_autoscalers_arguments_are_read_as_it_reads_them(container, says):
    pod = {"spec": {"containers": [{"image": "autoscaling/cluster-autoscaler:v1.36.0", **container}]}}
    deployment = Resource("kubernetes", "", {"kind": "Deployment", "spec": {"template": pod}})
    assert_verdict("autoscaler-unready-guard", Stack([deployment]), says)


def test_what_only_kubeadm_knows_is_not_called_unsafe():
    assert_verdict("no-unsafe-settings", machine(encode("#cloud-config\nruncmd:\n- kubeadm init\n")), None)


def test_etcds_config_file_has_its_own_words_for_tls():
    config = "listen-client-urls: https://0.0.0.0:2379\nclient-transport-security: {client-cert-auth: false}"
    script = (
        f"#!/bin/sh\ncat >/etc/etcd.yaml <<EOF\n{config}\nEOF\netcd --config-file /etc/etcd.yaml --client-cert-auth\n"
    )
    assert_verdict("no-unsafe-settings", machine(encode(script)), "--client-cert-auth off")


@pytest.mark.parametrize(("ports", "says"), [("6443", "port 6443 open"), ("2379-2380", "port 2379 open"), ("22", None)])
def test_a_security_group_without_machines_is_judged_on_kubernetes_ports(ports, says):
    rule = {"priority": 100, "direction": "Inbound", "access": "Allow", "destinationPortRange": ports}
    group = Resource("azure-native:network:NetworkSecurityGroup", "guard", {"securityRules": [rule]})
    assert_verdict("private-api", Stack([group]), says)
