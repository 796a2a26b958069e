"""Each expected figure is worked out from the stack file, and not from the resources."""

import copy
import dataclasses
import json
import re

import pytest

from kilonode.plan import capacity, pages


@pytest.fixture
def plan(preview):
    return lambda stack, *sets: capacity.plan(stack, preview(stack, *sets).resources)


def limit(plan, words):
    (found,) = (each for each in plan.limits if words in each.name)
    return found


def test_quota_counts_each_family_at_its_maximum_with_a_spare_server_and_the_bakes(plan):
    quota = {each.family: (each.idle, each.full, each.request) for each in plan("nodes-7500").quota}
    assert quota == {
        "StandardNCADSA100v4Family": (0, 5000 * 24, 5000 * 24),
        "standardDv2Family": (0, 2500 * 20, 2500 * 20),
        "standardEDSv5Family": (5 * 16 + 10 * 8, 5 * 16 + 10 * 8, 6 * 16 + 10 * 8),
        "standardDDSv5Family": (8 * 16, 8 * 16, 8 * 16 + 4 * 4),
    }


def test_native_pod_addresses_fill_the_vnet_first(plan):
    found = plan("nodes-7500")
    workers, control_plane = 7500 * 8 + 10 * 31, 8 + 6 + 1
    assert (found.first_limit.used, found.first_limit.limit) == (workers + control_plane, 65_536)
    assert found.first_limit.nodes == (65_536 - control_plane) * 7510 // workers
    assert (limit(found, "subnet workers").used, limit(found, "subnet workers").limit) == (workers, 65_531)
    assert (found.nat_ports_per_node, found.public_addresses) == (16 * 64_512 // (7510 + 13), 16 + 4)
    assert [each.max for each in found.scale_sets if each.name.startswith("cpu")] == [1000, 1000, 500]
    assert {image.name: (image.replicas, image.machines) for image in found.images}["worker-gen2-gpu"] == (50, 5000)


def test_each_bake_takes_an_address_and_container_cores_and_each_script_a_core(preview):
    resources = preview("dev").resources
    scripts = [each for each in resources if each.type.endswith(":AzureCliScript")]
    found = json.loads(pages.as_json(capacity.plan("dev", resources)))
    assert (found["publicAddresses"], found["containerCores"]) == (1 + 16 + 3, 3 * 4 + len(scripts))
    one_more = capacity.plan("dev", [*resources, dataclasses.replace(scripts[0], urn="another")])
    assert f"Container instance cores: {found['containerCores'] + 1}." in pages.text(one_more)


def test_with_flannel_the_api_servers_memory_comes_first(plan):
    found = plan("nodes-2500")
    assert (found.first_limit.name, found.first_limit.nodes) == ("API server memory, in GiB", 64 * 2**30 // 14_000_000)
    assert (limit(found, "podCidr").used, limit(found, "podCidr").nodes) == (2505, 8192)
    assert limit(found, "subnet workers").used == 2505


def test_a_limit_that_is_passed_is_said_so(preview):
    resources = copy.deepcopy(preview("nodes-7500").resources)
    (servers,) = (r for r in resources if r.name == "api-servers" and r.type.endswith("ScaleSet"))
    servers.inputs["sku"]["name"] = "Standard_D8ds_v5"
    assert "Already past a limit: API server memory" in pages.text(capacity.plan("large", resources))


def test_a_hub_needs_one_address_and_no_machine(plan):
    found = plan("hub")
    assert (found.quota, found.first_limit, found.public_addresses, found.container_cores) == ([], None, 1, 0)
    assert "VPN gateway" in pages.markdown(found)


@pytest.mark.parametrize("stack", ["dev", "hub", "nodes-2500", "nodes-7500"])
def test_each_arrow_of_the_picture_joins_two_of_its_boxes_and_no_box_is_alone(plan, stack):
    picture = plan(stack).topology
    boxes = set(re.findall(r'(\w+)\(?\["', picture))
    arrows = re.sub(r'\(?\[".*?"\]\)?|-- \w+ ', "", picture)
    joined = {word for line in arrows.splitlines() if "-->" in line for word in re.findall(r"\w+", line)}
    assert joined <= boxes
    assert boxes - joined <= {"VirtualNetwork_hub"}


def test_the_formats_hold_the_same_figures(plan):
    found = plan("nodes-7500")
    assert json.loads(pages.as_json(found))["firstLimit"]["nodes"] == found.first_limit.nodes
    assert re.search(r"(?m)^\| standardDv2Family +\| Standard_D15_v2 +\| +0 \| +50,000 \|", pages.markdown(found))
    assert re.search(r"(?m)^Total regional vCPUs +288 +170,288 +170,320$", pages.text(found))


def test_the_readme_shows_the_current_picture(plan, request):
    assert plan("nodes-7500").topology in (request.config.rootpath / "README.md").read_text(encoding="utf-8")


def test_each_share_has_its_fabrics_and_its_largest_guaranteed_job(plan):
    found = plan("lab", "cluster.teams.language.nodes.h100=120")
    assert {(each.team, each.pool): (each.flavors, each.largest_job) for each in found.shares} == {
        ("language", "h100"): ({"h100-0": 98, "h100-1": 22}, 98),
        ("speech", "h100"): ({"h100-1": 48}, 48),
        ("vision", "h100"): ({"h100-2": 48}, 48),
        ("vision", "cpu"): ({"cpu": 10}, 10),
    }
