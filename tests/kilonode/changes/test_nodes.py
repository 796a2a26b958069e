import copy
import json

import pytest

from kilonode.changes.preview import compare
from kilonode.cli.formats import markdown, text
from kilonode.core.report import Report
from kilonode.plan import capacity, pages
from tests.support.changes import one

SET = "VirtualMachineScaleSet"


def counts(report):
    return [tuple(report.json()["nodes"][key].values()) for key in ("go", "start", "onDemand")]


def tags(**values):
    return lambda inputs: inputs["tags"].update(values)


def size(name):
    return lambda inputs: inputs["sku"].update(name=f"Standard_{name}")


@pytest.mark.parametrize(
    ("name", "op", "edit", "expected"),
    [
        ("gpu-0", "delete", len, [(10, 10), (0, 0), (0, 0)]),
        ("gpu-0", "replace", tags(min="1"), [(10, 10), (1, 1), (9, 9)]),
        ("gpu-0", "update", tags(max="4"), [(6, 6), (0, 0), (0, 0)]),
        ("gpu-0", "update", tags(min="900", max="1000"), [(0, 0), (900, 900), (90, 90)]),
        ("system-0", "update", tags(min="1"), [(1, 0), (0, 0), (0, 0)]),
        ("gpu-0", "update", size("E20ds_v5"), [(0, 10), (0, 0), (0, 0)]),
        ("gpu-0", "update", size("NC96ads_A100_v4"), [(0, 0), (0, 0), (0, 30)]),
        ("api-servers", "update", lambda inputs: inputs["sku"].update(capacity=7), [(0, 0)] * 3),
    ],
)
def test_the_nodes_and_gpus_that_go_or_start_are_counted(edited, name, op, edit, expected):
    assert counts(edited(SET, name, op, edit)) == expected


def test_the_first_lines_say_what_a_renamed_pool_loses_and_starts(recorded, capsys):
    after = copy.deepcopy(recorded[0])
    for resource in after:
        resource.op = "same"
    (old := one(after, SET, "gpu-0")).op = "delete"
    for index in range(2):
        new = copy.deepcopy(old)
        new.op, new.name, new.urn = "create", f"big-{index}", old.urn.replace("gpu-0", f"big-{index}")
        new.inputs["tags"] = {key: "big" if value == "gpu" else value for key, value in new.inputs["tags"].items()}
        tags(min="1000", max="1000")(new.inputs)
        after.append(new)
    report = compare(recorded[0], Report(after))
    first = "Up to 10 nodes and 10 GPUs go. 2,000 nodes and 2,000 GPUs start."
    print(text.render(report))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == first and lines[3].startswith("  big: none before, 2,000 to 2,000 Standard_NC24ads_A100_v4")
    assert lines[1].startswith("  List prices a month: idle $")
    assert markdown.render(report, "preview").splitlines()[2] == f"**{first}**"
    assert [pool["name"] for pool in report.nodes["pools"]] == ["gpu", "big"]


def test_a_change_that_moves_no_node_says_so(recorded):
    assert "**No node or GPU goes or starts.**" in markdown.render(recorded[1], "preview")


def fixed(resources, **counts):
    """As `plan` sees pools whose min is their max."""
    found = copy.deepcopy(resources)
    for resource in found:
        resource.op = "same"
    for pool, count in counts.items():
        inputs = one(found, SET, f"{pool}-0").inputs
        tags(min=str(count), max=str(count))(inputs)
        size("NC24ads_A100_v4")(inputs)
        inputs["sku"]["capacity"] = count
    return found


@pytest.mark.parametrize(("cpu", "gpu"), [(16, 48), (0, 32)])
def test_the_vms_that_a_set_has_yet_to_shed_are_in_no_count_or_price(recorded, capsys, cpu, gpu):
    before, after = fixed(recorded[0], cpu=32, gpu=32), fixed(recorded[0], cpu=cpu, gpu=gpu)
    planned = [json.loads(pages.as_json(capacity.plan("dev", side)))["cost"] for side in (before, after)]
    for name in ("cpu-0", "gpu-0"):
        (running := one(after, SET, name)).op = "update"
        running.inputs["sku"]["capacity"] = 32
    report = compare(before, Report(after))
    assert [report.cost[side] for side in ("before", "after")] == [
        {"idle": cost["idle"], "full": cost["full"]} for cost in planned
    ]
    print(text.render(report))
    assert f"up to {cpu + gpu} Standard_NC24ads_A100_v4" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [
        ("NC96ads_A100_v4", 8, [(0, 0), (0, 0), (0, 0)]),
        ("E20ds_v5", 8, [(0, 0), (0, 0), (0, 0)]),
        ("NC96ads_A100_v4", 10, [(0, 0), (2, 8), (0, 0)]),
        ("E20ds_v5", 6, [(2, 2), (0, 0), (0, 0)]),
    ],
)
def test_another_size_moves_no_gpu_of_a_fixed_pools_running_nodes(recorded, name, count, expected):
    after = fixed(recorded[0], gpu=count)
    (resized := one(after, SET, "gpu-0")).op = "update"
    size(name)(resized.inputs)
    assert counts(compare(fixed(recorded[0], gpu=8), Report(after))) == expected
