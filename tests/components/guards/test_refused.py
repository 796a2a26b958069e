"""What a plain `pulumi up` refuses, with no preview before it and `protect` off."""

import json

import pytest

from kilonode.offline.project import Project
from tests.support.program.guards import IMPORTER, OPEN, refusals
from tests.support.project import copy_program


@pytest.mark.parametrize(
    ("sets", "settings"),
    [
        (
            ["cluster.serviceCidr=172.16.0.0/15", "cluster.podNetwork=flannel", "hub.vpn.sku=VpnGw2AZ"],
            {"cluster.serviceCidr", "cluster.podNetwork"},
        ),
        (["azure-native:location=eastus2", "cluster.zones=[1, 2]"], {"azure-native:location", "cluster.zones"}),
        (["network.spokes.dev=10.101.0.0/19", "network.hub=10.100.0.0/23"], {"network.spokes.dev", "network.hub"}),
    ],
)
def test_what_is_fixed_for_life_is_refused_before_anything_is_touched(deployed, sets, settings):
    found = refusals(deployed("dev", *OPEN), *OPEN, *sets)
    assert {setting for rule, setting in found if rule == "fixed-for-life"} == settings


@pytest.mark.parametrize(
    ("sets", "settings"),
    [
        (["cluster.etcd.main.count=3", "cluster.etcd.events=null"], {"cluster.etcd.main.count", "cluster.etcd.events"}),
        (["cluster.etcd.events={count: 3, vmSize: Standard_D4ds_v5}"], {"cluster.etcd.events"}),
        (["cluster.etcd.events.disk=network", "cluster.etcd.main.disk=network"], {"cluster.etcd.events"}),
        (["cluster=null"], {"cluster"}),
    ],
)
def test_what_would_lose_etcds_data_is_refused_before_anything_is_touched(deployed, sets, settings):
    assert refusals(deployed("dev", *OPEN), *OPEN, *sets) == {("destroys-state", setting) for setting in settings}


def test_flags_that_would_hide_the_state_and_a_resize_that_azure_refuses_touch_nothing(deployed):
    flags = {
        "cluster.apiServers.flags.etcd-prefix": "/k8s",
        "cluster.apiServers.flags.etcd-servers-overrides": "/secrets#https://10.101.0.20:2379",
        "cluster.apiServers.flags.service-account-issuer": "https://other.invalid",
        "cluster.etcd.events.flags.force-new-cluster": "true",
    }
    sets = [f"{key}={value}" for key, value in flags.items()] + ["cluster.etcd.main.vmSize=Standard_D4ds_v6"]
    sets.append("cluster.pools.gpu.osDisk=Premium_LRS")
    assert refusals(deployed("dev", *OPEN), *OPEN, *sets) == {
        *(("destroys-state", key) for key in flags),
        ("destroys-state", "cluster.apiServers.flags.api-audiences"),
        ("azure-refuses", "cluster.etcd.main.vmSize"),
        ("azure-refuses", "cluster.pools.gpu.osDisk"),
    }


def test_an_edited_program_stores_no_other_key(deployed, tmp_path):
    copy_program(tmp_path)
    pki = tmp_path / "components/foundation/pki.py"
    edited = pki.read_text().replace('"encryption-key"', '"second-key"')
    pki.write_text(edited.replace('"ca.crt": self.ca,\n', '"ca.crt": self._authorities["etcd-ca"].certificate,\n'))
    workspace = deployed("dev", *OPEN)
    workspace.project, before = Project(tmp_path), json.dumps(workspace.cloud.resources)
    report = workspace.up("dev", OPEN)
    assert {(v.rule, v.resource) for v in report.findings} == {
        ("destroys-state", "encryption.key"),
        ("destroys-state", "ca.crt"),
    }
    assert json.dumps(workspace.cloud.resources) == before


def test_naming_a_rule_lets_its_change_through_and_no_other(deployed, monkeypatch):
    workspace, sets = deployed("dev", *OPEN), [*OPEN, "cluster.etcd.main.count=3"]
    monkeypatch.setenv("KILONODE_ALLOW", "destroys-state")
    assert refusals(workspace, *sets, "cluster.serviceCidr=172.17.0.0/16") == {
        ("fixed-for-life", "cluster.serviceCidr")
    }
    assert workspace.up("dev", sets).passed
    assert len(workspace.cloud.of_type("Microsoft.Compute/virtualMachines")) == 4


def test_a_program_that_imports_the_components_is_guarded_too(deployed, program, request):
    root = program(IMPORTER.format(root=str(request.config.rootpath)), "ours: {}")
    sets = ["ours.serviceCidr=172.17.0.0/16", 'ours.kubernetesVersion="1.34"']
    workspace = deployed("test", root=root)
    for _ in range(2):  # A refused update forgets nothing.
        assert refusals(workspace, *sets, stack="test") == {
            ("fixed-for-life", "cluster.serviceCidr"),
            ("version-skew", "cluster.kubernetesVersion"),
        }
