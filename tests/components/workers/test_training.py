"""Fabrics, spot VMs, registries, the issuer and patches, through the real engine."""

import json

from kilonode.changes.preview import compare
from kilonode.cli.formats import markdown
from kilonode.core.model.text import script_settings
from kilonode.plan import capacity, pages
from tests.support.program.guards import OPEN, refusals
from tests.support.program.settings import HELD, REGISTRY, SHAPE
from tests.support.program.updates import by_name

POOLS = {
    "ib": {"vmSize": "Standard_ND96isr_H200_v5", "max": 5, "zones": [1, 3], "infiniband": True, "nodesPerFabric": 2},
    "own": {"vmSize": "Standard_X64_v9", "max": 1, **HELD},
}
EVERYTHING = (
    *(f"cluster.pools.{name}={json.dumps(pool)}" for name, pool in POOLS.items()),
    f"cluster.sizes.Standard_X64_v9={json.dumps(SHAPE)}",
    f"cluster.registries=[{REGISTRY}]",
    "cluster.image={revision: 2, packages: [nfs-common], gpuDriver: 580, preload: [mylab.azurecr.io/train]}",
    "cluster.workloadIdentity=true",
)


def issuers(report):
    return by_name(report)["api-servers"].holds("kube-apiserver").listed("service-account-issuer")


def outputs(workspace):
    """As `make up` reads them."""
    return json.loads(workspace.engine.output("stack", "output", "--json", "--stack", "dev"))


def test_the_h100_stack_passes_with_a_placement_group_for_each_set(preview):
    report = preview("h100-2000")
    assert [(each.rule, each.level) for each in report.findings] == [("alerts-delivered", "waived")]
    found = by_name(report)
    fabrics = [(m.fabric, m.max, m.zones, m.resource.get("singlePlacementGroup")) for m in found.values() if m.fabric]
    assert sorted(fabrics) == sorted((f"h100-{n}", 100, ["1"], True) for n in range(20))
    assert "ibverbs" in found["h100-0"].bake_script and "ibverbs" not in found["spot-0"].bake_script
    assert (found["spot-0"].is_spot, found["spot-0"].profile("evictionPolicy")) == (True, "Delete")
    assert issuers(report)[0] == "${ISSUER}"
    assert not any("Run the update again" in note for note in report.notes)


def test_the_plan_counts_spot_apart_and_prices_each_pool(preview):
    plan = capacity.plan("h100-2000", preview("h100-2000").resources)
    assert {each.family: each.full for each in plan.quota}["lowPriorityCores"] == 500 * 64
    assert f"{2000 * 96 + 10 * 8 + 5 * 16 + 3 * 8:,}" in pages.text(plan).partition("Total regional")[2].split("\n")[0]
    cost = json.loads(pages.as_json(plan))["cost"]
    pools = {pool["name"]: (pool["idle"], pool["full"]) for pool in cost["pools"]}
    assert pools["h100"] == (0, round(2000 * 98.32 * 730))
    assert cost["idle"] == pools["system"][0] + pools["control plane"][0] > 0
    assert (cost["full"], cost["unpriced"]) == (sum(full for _, full in pools.values()), [])


def test_a_running_cluster_gains_everything_and_keeps_its_machines(deployed):
    workspace = deployed("dev", *OPEN)
    before = workspace.up("dev", OPEN).resources
    first = workspace.up("dev", (*OPEN, *EVERYTHING))
    assert first.passed, first.findings
    gone = {r.type.rpartition(":")[2] for r in first.resources if r.op in ("delete", "replace")}
    assert gone <= {"VirtualMachineImageTemplate"}
    found = by_name(first)
    assert [found[f"ib-{n}"].zones for n in range(3)] == [["1"], ["3"], ["1"]]
    assert found["own-0"].size.vcpus == 64
    assert found["own-0"].profile("capacityReservation", "capacityReservationGroup", "id") in HELD.values()

    baked = script_settings(found["ib-0"].bake_script)
    assert [baked[key] for key in ("REVISION", "PACKAGES", "GPU_DRIVER")] == [["2"], ["nfs-common"], ["580"]]
    assert found["ib-0"].templates[0].get("vmProfile", "userAssignedIdentities") == baked["PULLER"]
    roles = workspace.cloud.of_type("Microsoft.Authorization/roleAssignments")
    # The workers and the bake each have AcrPull, and the role that a registry with repository permissions wants.
    pulls = sorted(role["roleDefinitionId"][-36:] for role in roles if role["scope"] == REGISTRY)
    assert pulls == ["7f951dda-4ed3-4680-a7ca-43fe172d538d"] * 2 + ["b93aa761-3e63-49ed-ac28-beffa264f7ac"] * 2

    resources = {r.name: r for r in first.resources if "RunCommand" in r.type or "ScaleSet" in r.type}
    chain = ["etcd-main-bootstrap", *(f"etcd-main-{n}-patch" for n in range(5)), "etcd-main-patched", "api-servers"]
    assert all(resources[chain[n]].urn in resources[name].dependencies for n, name in enumerate(chain[1:]))

    compared = compare(before, first)
    assert compared.passed, compared.findings
    assert compared.cost["after"]["idle"] == compared.cost["before"]["idle"]
    assert compared.cost["unpriced"] == ["Standard_X64_v9"]
    assert f"(+{compared.cost['after']['full'] - compared.cost['before']['full']:,})" in markdown.render(compared, "")

    assert issuers(first)[1] == "${ISSUER}" and any("Run the update again" in note for note in first.notes)
    assert "workloadIdentity" in outputs(workspace)["updateAgain"]
    second = workspace.up("dev", (*OPEN, *EVERYTHING))
    assert "updateAgain" not in outputs(workspace)
    assert issuers(second) == issuers(first)[::-1] and compare(first.resources, second).passed
    assert {r.op for r in workspace.preview("dev", (*OPEN, *EVERYTHING)).resources} == {"same"}


def test_what_takes_new_sets_is_refused_with_the_way_to_move(deployed):
    workspace = deployed("dev", *OPEN)
    sets = (
        "cluster.pools.cpu.spot=true",
        "cluster.pools.gpu.vmSize=Standard_ND96isr_H100_v5",
        "cluster.pools.gpu.infiniband=true",
        f"cluster.pools.system.capacityReservationGroup={HELD['capacityReservationGroup']}",
    )
    settings = ("cpu.spot", "gpu.infiniband", "system.capacityReservationGroup")
    assert refusals(workspace, *OPEN, *sets) == {("azure-refuses", f"cluster.pools.{each}") for each in settings}
    # As --against does.
    workspace.engine.variables["KILONODE_ALLOW"] = "azure-refuses"
    found = [each for each in workspace.preview("dev", (*OPEN, *sets)).findings if each.rule == "azure-refuses"]
    assert {each.resource for each in found if "add a new pool" in each.message} == {"cpu-0", "gpu-0", "system-0"}
