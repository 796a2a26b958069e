"""The user's tags, through the real engine."""

import inspect
from importlib import import_module

import pytest

from kilonode.changes.preview import compare
from kilonode.components.config import stack
from kilonode.components.config.checks import tags
from kilonode.components.config.errors import ConfigError
from tests.support.program.company import COMPANY
from tests.support.program.settings import errors
from tests.support.program.updates import SETS, changed

TAGS = {"cost-center": "0100", "createdBy": "research"}


def takes_tags(token):
    package, module, name = token.split(":")
    if package != "azure-native":
        return False
    return (
        "tags" in inspect.signature(getattr(import_module(f"pulumi_azure_native.{module}"), f"{name}Args")).parameters
    )


def test_every_resource_that_takes_tags_has_them_as_typed_and_so_does_what_a_bake_makes(preview):
    resources = [r for r in preview("dev", *COMPANY).resources if takes_tags(r.type)]
    assert len({r.type for r in resources}) > 15
    assert [r.name for r in resources if not TAGS.items() <= r.inputs.get("tags", {}).items()] == []
    template = next(r.inputs for r in resources if "distribute" in r.inputs)
    assert (template["distribute"][0]["artifactTags"], template["managedResourceTags"]) == (
        TAGS,
        {"cost-center": "0100"},
    )


def test_a_new_tag_reaches_hub_and_machines_and_neither_runs_nor_seems_to_run_anything(deployed):
    public = "cluster.apiServers.allowFrom=[203.0.113.7/32]"
    workspace, sets = deployed("dev"), [public, "tags.owner=vision"]
    before = workspace.up("dev", [public])
    report = compare([r for r in before.resources if r.op != "delete"], workspace.preview("dev", sets))
    assert {change.meaning for change in report.changes} == {"changes only its tags, which restarts nothing"}

    (cpu,) = (found for found in workspace.cloud.of_type(SETS) if found["name"] == "cpu-0")
    cpu["sku"]["capacity"] = 7
    steps = changed(workspace.up("dev", sets))
    assert steps == changed(report) and {op for op, *_ in steps} == {"update"}
    kinds = {kind for _, kind, _ in steps}
    assert kinds >= {"VirtualNetworkGateway", "VirtualMachine", "Resource", "StorageAccount"}
    assert not kinds & {"AzureCliScript", "Deployment", "VirtualMachineRunCommandByVirtualMachine"}
    cpu = workspace.cloud.get(cpu["id"])
    assert (cpu["sku"]["capacity"], cpu["tags"]["owner"]) == (7, "vision")


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"Max": 1}, "tags.Max: is a name that Kilonode or the autoscaler reads"),
        ({"Kilonode-Vault": "x"}, "is a name that"),
        ({"k8s.io_cluster-autoscaler_node-template_label_a": "x"}, "is a name that"),
        ({"team/name": "x"}, "takes no /"),
        ({"a" * 129: "x"}, "1 to 128"),
        ({"a ": "x"}, "no space at an end"),
        ({"a": "x" * 257}, "tags.a: has 257 characters"),
        ({"a": "x\ny"}, "line break"),
        ({"a": {"b": 1}}, "tags.a: wanted a string"),
        ({"Owner": "a", "owner": "b"}, "tags: has owner 2 times"),
        (dict.fromkeys(map(str, range(51)), "x"), "tags: found 51"),
        (["a"], "tags: wanted keys and values"),
    ],
)
def test_a_tag_that_azure_or_a_machine_would_not_take_is_refused(given, says):
    (error,) = errors({"tags": given})
    assert says in error


def test_scalars_are_text_and_pulumis_own_tags_are_not_ours():
    assert tags.read({"a": 1, "b": True, "c": None}, []) == {"a": "1", "b": "true", "c": ""}
    with pytest.raises(ConfigError) as raised:
        stack.from_engine("kilonode", "a", {"pulumi:tags": '{"a": "b"}'})
    assert "tags" not in str(raised.value)


def test_the_budget_is_what_a_scale_set_really_has_and_one_for_secure_settings(preview):
    (gpu,) = (r for r in preview("dev", *COMPANY).resources if r.name == "gpu-0")
    room = 50 - 1 - (len(gpu.inputs["tags"]) - len(TAGS))
    pools = {"cluster.pools": {"gpu": {"vmSize": "Standard_NC24ads_A100_v4", "max": 1}}}
    (error,) = errors(pools | {"tags": dict.fromkeys(map(str, range(room + 1)), "x")})
    assert error.startswith("cluster.pools.gpu: its scale sets would have 51 tags")
