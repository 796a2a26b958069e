"""Both packs under the real Pulumi engine."""

import pytest
import yaml

from tests.support.policies.objects import UNWISE
from tests.support.policies.workload_cases import agent, binding, role

MACHINE = """
import base64
import pulumi_random as random
from pulumi_azure_native import compute, network, resources

group = resources.ResourceGroup("group")
there = {"resource_group_name": group.name, "location": "westus3"}
ssh = {"name": "ssh", "priority": 100, "direction": "Inbound", "access": "Allow", "protocol": "Tcp",
       "source_address_prefix": "*", "source_port_range": "*",
       "destination_address_prefix": "*", "destination_port_range": "22"}
guard = network.NetworkSecurityGroup("guard", security_rules=[ssh], **there)
vnet = network.VirtualNetwork("vnet", address_space={"address_prefixes": ["10.0.0.0/16"]}, **there)
subnet = network.Subnet("subnet", resource_group_name=group.name, virtual_network_name=vnet.name,
                        address_prefix="10.0.0.0/24", network_security_group={"id": guard.id})
password = random.RandomPassword("password", length=20).result

def machine(name, boot):
    addresses = [{"name": "ip", "subnet": {"id": subnet.id}}]
    nic = network.NetworkInterface(name, ip_configurations=addresses, **there)
    image = {"publisher": "Debian", "offer": "debian-13", "sku": "13-gen2", "version": "latest"}
    compute.VirtualMachine(
        name,
        hardware_profile={"vm_size": "Standard_D4ds_v5"},
        network_profile={"network_interfaces": [{"id": nic.id}]},
        os_profile={"computer_name": name, "admin_username": "ops", "admin_password": password},
        storage_profile={"image_reference": image, "os_disk": {"create_option": "FromImage"}},
        user_data=boot,
        **there,
    )

def script(text):
    return base64.b64encode(f"#!/bin/sh\\n{text}\\n".encode()).decode()

machine("web", script("apt-get install -y nginx"))
machine("app", vnet.id.apply(lambda network: script(f"echo {network}")))
"""
ETCD = """
machine("plain", script("etcd --data-dir=/var/lib/etcd"))
machine("generated", password.apply(lambda token: script(f"etcd --initial-cluster-token={token}")))
"""


def blocked(report):
    assert not [finding for finding in report.findings if "can't run policy" in finding.message]
    return {(finding.rule, finding.resource) for finding in report.findings if finding.level == "mandatory"}


@pytest.mark.parametrize("stack", ["dev", "hub", "nodes-2500", "nodes-7500"])
def test_every_stack_passes_and_only_flannel_and_the_lack_of_a_receiver_are_waived(preview, stack):
    report = preview(stack)
    assert blocked(report) == set()
    waived = [(finding.rule, finding.resource) for finding in report.findings if finding.level == "waived"]
    receiver, flannel = ("alerts-delivered", "api-servers"), ("daemonset-api-access", "DaemonSet/node-agents/flannel")
    assert waived == {"hub": [], "nodes-2500": [receiver, flannel]}.get(stack, [receiver])


def test_each_unwise_setting_is_rejected_by_its_rule(preview):
    assert {rule for rule, _ in blocked(preview("nodes-7500", *UNWISE))} == set(UNWISE.values())


def test_a_watching_agent_is_rejected_before_any_cluster_exists(preview, tmp_path):
    manifest = tmp_path / "agent.yaml"
    daemon_set = agent()
    daemon_set["spec"]["selector"] = {"matchLabels": {"app": "agent"}}
    rbac = [item | {"apiVersion": "rbac.authorization.k8s.io/v1"} for item in (role("list", "watch"), binding())]
    manifest.write_text(yaml.safe_dump_all([daemon_set | {"apiVersion": "apps/v1"}, *rbac]))
    report = preview("dev", f"cluster.manifests=['{manifest}']")
    assert blocked(report) == {("daemonset-api-access", "DaemonSet/ns/agent")}


def test_another_program_is_judged_and_a_generated_value_hides_nothing(preview, program):
    found = blocked(preview("test", root=program(MACHINE + ETCD)))
    assert {("etcd-quota", "plain"), ("etcd-local-disk", "plain"), ("private-api", "guard")} <= found
    assert {("etcd-quota", "generated"), ("no-secrets-in-boot-data", "generated")} <= found
    assert "web" not in {resource for _, resource in found}


def test_a_program_without_kubernetes_has_no_finding(preview, program):
    assert preview("test", root=program(MACHINE)).findings == []


def test_a_deployed_stack_is_judged_as_a_new_one_is(deployed):
    report = deployed("dev").preview("dev", ["cluster.apiServers.allowFrom=[0.0.0.0/0]"])
    assert blocked(report) == {("private-api", "api-servers"), ("spoke-isolation", "api-servers")}
