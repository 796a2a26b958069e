"""The components in someone else's program: examples/two-clusters."""

from collections import Counter

import pytest

from kilonode.components import config
from kilonode.components.config.errors import parse
from kilonode.core.errors import BadInput
from tests.support.policies.workload_cases import GANG, group, job
from tests.support.project import ROOT

EXAMPLE = ROOT / "examples/two-clusters"


@pytest.fixture(scope="module")
def lab(deployed):
    return deployed("prod", root=EXAMPLE)


def test_two_clusters_have_machines_of_their_own_and_only_one_has_a_prefix(lab):
    machines = lab.cloud.of_type("Microsoft.Compute/virtualMachines")
    assert Counter(machine["id"].split("/")[4] for machine in machines) == {
        "kilonode-prod-control-plane": 8,
        "kilonode-prod-eval-control-plane": 6,
    }
    names = {r["urn"].split("::")[-1] for r in lab.export("prod") if r["type"].endswith(":VirtualMachine")}
    assert {"etcd-main-0", "eval-etcd-main-0"} <= names


def test_the_programs_own_resources_build_on_each_clusters_outputs(lab):
    state = {(r["type"].split(":")[-1], r["urn"].split("::")[-1]): r for r in lab.export("prod")}
    for name, prefix in (("train", ""), ("eval", "eval-")):
        assert state["ConfigMap", f"{name}-datasets"]["provider"].split("::")[-2] == f"{prefix}kubernetes"
        reader = state["UserAssignedIdentity", f"{name}-reader"]["outputs"]["principalId"]
        assert state["RoleAssignment", f"{name}-reads-datasets"]["inputs"]["principalId"] == reader
        issuer = state["StorageAccount", f"{prefix}issuer"]["outputs"]["name"]
        assert state["FederatedIdentityCredential", f"{name}-reader"]["inputs"]["issuer"].startswith(
            f"https://{issuer}."
        )
        subnet = state["Subnet", f"{prefix}workers"]["id"]
        assert state["Stack", "lab-prod"]["outputs"][f"{name}WorkerSubnet"] == subnet


def test_the_second_spoke_writes_to_the_hub_only_after_the_first(lab):
    peerings = {r["urn"].split("::")[-1]: r for r in lab.export("prod") if r["type"].endswith("Peering")}
    assert peerings["spoke-to-hub"]["urn"] in peerings["eval-hub-to-spoke"]["dependencies"]


def test_a_second_update_changes_nothing(lab):
    report = lab.up("prod")
    assert report.passed and {resource.op for resource in report.resources} == {"same"}


def test_each_cluster_is_guarded_by_its_own_state(deployed, program):
    workspace = deployed("prod", root=EXAMPLE)
    source = (EXAMPLE / "__main__.py").read_text().replace("MainEtcdCluster(count=3)", "MainEtcdCluster(count=1)")
    workspace.project.main = program(source)
    found = workspace.up("prod").findings
    assert [(v.rule, v.message.split()[2]) for v in found] == [
        ("destroys-state", f"eval-etcd-main-{n},") for n in (1, 2)
    ]


def test_both_packs_judge_each_cluster_apart(preview, program):
    """Only `train` is large, and only its cluster has GPUs and the PodGroup that both jobs name."""
    source = (EXAMPLE / "__main__.py").read_text().replace("MainEtcdCluster(count=3)", "MainEtcdCluster(count=4)")
    source += f"""
for name, cluster in {{"train": train, "eval": evaluation}}.items():
    for body in [{job(labels=GANG)!r}, *[{group(4)!r}] * (name == "train")]:
        token = "kubernetes:{{apiVersion}}:{{kind}}".format_map(body)
        pulumi.CustomResource(token, name, body, pulumi.ResourceOptions(provider=cluster.provider))
"""
    # Our own sample of this name has a waiver of alerts-delivered, which is not this program's.
    root = program(
        source.replace("    alerts=alerts,\n", ""), "{region: westus3, gpuNodes: 600, alertWebhook: 'http://a'}"
    )
    (root / "Pulumi.test.yaml").rename(root / "Pulumi.dev.yaml")
    report = preview("dev", root=root)
    assert {(v.rule, v.resource) for v in report.findings if v.level == "mandatory"} == {
        ("alerts-delivered", "eval-api-servers"),
        ("etcd-quorum", "eval-etcd-main-0"),
        ("gang-required", "eval/Job/ns/it"),
        ("job-can-start", "eval/Job/ns/it"),
    }


def test_the_example_passes_both_packs(preview):
    assert preview("prod", root=EXAMPLE).passed


def test_settings_that_do_not_fit_together_are_bad_input(preview):
    with pytest.raises(BadInput, match=r"cluster.pools: need .* network.spokes.train"):
        preview("prod", "gpuNodes=5000", root=EXAMPLE)


def test_a_stack_file_takes_only_its_own_spelling_of_a_key():
    errors = []
    parse(config.Cluster, "cluster", {"api_servers": {}}, errors)
    assert errors == ["cluster.api_servers: unknown key; did you mean apiServers?"]
