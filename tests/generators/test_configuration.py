import json

import jsonschema
import pytest
import yaml

from generators import configuration
from kilonode.components.config import Cluster
from tests.support.project import ROOT

SCHEMA = jsonschema.Draft202012Validator(configuration.schema())


def faults(cluster):
    stack = {"config": {"azure-native:location": "westus3", "kilonode:cluster": yaml.safe_load(cluster)}}
    return list(SCHEMA.iter_errors(stack))


def test_the_page_and_the_schema_are_current():
    assert (ROOT / "docs/reference/configuration.md").read_text() == configuration.page() + "\n", "run make docs"
    assert json.loads((ROOT / "stack.schema.json").read_bytes()) == configuration.schema(), "run make docs"


@pytest.mark.parametrize("stack", ["dev", "hub", "nodes-2500", "nodes-7500"])
def test_each_stack_file_fits_the_schema(stack):
    assert list(SCHEMA.iter_errors(yaml.safe_load((ROOT / f"Pulumi.{stack}.yaml").read_bytes()))) == []


@pytest.mark.parametrize(
    "cluster",
    [
        "{zones: [1, '2'], etcd: {events: null, leases: {}}}",
        "apiServers: {flags: {v: 3, profiling: false, goaway-chance: null}}",
        "pools: {system: {min: 2}, old: null}",
        "pools: {a: {vmSize: Standard_D15_v2, max: 1, taints: ['a=b:NoSchedule', {key: c, effect: NoExecute}]}}",
        "pools: {system: {sysctl: {vm.swappiness: 0}, labels: {team: 7}, kubelet: {maxPods: 9}}}",
    ],
)
def test_an_editor_accepts_what_the_program_does(cluster):
    assert Cluster.model_validate(yaml.safe_load(cluster))
    assert faults(cluster) == []


def test_an_editor_accepts_an_encrypted_webhook():
    assert faults("alerts: {webhook: {secure: 'v1:abc'}}") == []


@pytest.mark.parametrize(
    "cluster",
    ["zone: [1]", "zones: [4]", "kubernetesVersion: 1.36", "apiServers: {vmSize: D2}", "pools: {a: {max: 1}}"],
)
def test_an_editor_marks_a_mistake(cluster):
    assert faults(cluster)
