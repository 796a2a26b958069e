"""Seeded edits of a running cluster's pools, teams and manifests, under the real engine.

SEEDS=10 runs ten sequences in place of one.
"""

import copy
import json
import os
import random
from collections import Counter

import pytest
import yaml

from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from tests.support.changes import run
from tests.support.program.guards import CPU, H100, body, claim, edited, way
from tests.support.program.settings import GUID
from tests.support.program.updates import SETS
from tests.support.project import program_files

STEPS = 6
HOLDERS = (":Namespace", ":CustomResourceDefinition", ":PersistentVolumeClaim")
OBJECTS = [
    body("Namespace", "runs"),
    body("CustomResourceDefinition", "runs.example.com", "apiextensions.k8s.io/v1"),
    claim(storageClassName="fast"),
    body("ConfigMap", "one", data={"a": "b"}),
    body("ConfigMap", "two"),
]
START = {
    "pools": {"ib": H100 | {"min": 120, "max": 200}, "cpu": CPU | {"max": 1200}},
    "teams": {"vision": {"groups": ["eyes"]}, "guests": {}},
    "objects": OBJECTS,
}


def files(lab):
    cluster = {
        "etcd": {"main": {"count": 1}, "events": None},
        "apiServers": {"count": 1},
        "login": {"clientId": GUID},
        "manifests": ["objects.yaml"],
        "pools": lab["pools"],
        "teams": lab["teams"],
    }
    network = {"hub": "10.0.0.0/22", "vpnClients": "10.1.0.0/22", "spokes": {"lab": "10.2.0.0/15"}}
    config = {"azure-native:location": "westus3", "network": network, "hub": {}, "cluster": cluster}
    return {
        "Pulumi.yaml": "name: kilonode\nruntime: python\n",
        "__main__.py": "from components.program import main\nmain()\n",
        "Pulumi.lab.yaml": yaml.safe_dump({"config": json.loads(json.dumps(config))}),
        "objects.yaml": yaml.safe_dump_all([body("ConfigMap", "kept"), *lab["objects"]]),
    }


def edit(draw, lab):
    lab = copy.deepcopy(lab)
    pools, teams, objects = lab.values()
    for part in draw.choices(["pool", "pools", "teams", "objects"], [4, 1, 2, 2], k=draw.randint(1, 2)):
        if part == "pool" and pools:
            name = draw.choice(sorted(pools))
            pools[name] = edited(draw, pools[name])
        elif part == "pools":
            old = pools.pop(draw.choice([*sorted(pools), ""]), CPU | {"max": 5})
            pools |= draw.choice([{}, {f"p{draw.randrange(3)}": old}])
        elif part == "teams":
            name = draw.choice(["vision", "guests", "speech"])
            teams[name] = {"groups": draw.sample(["eyes", "ears"], draw.randint(0, 2))}
            if draw.random() < 0.4:
                del teams[name]
        elif part == "objects":
            one = draw.choice([*OBJECTS, claim(storageClassName="slow")])
            rest = [each for each in objects if (each["kind"], each["metadata"]) != (one["kind"], one["metadata"])]
            objects[:] = rest if one in objects else [*rest, one]
    return lab


def workers(workspace):
    return {found["name"]: found for found in workspace.cloud.of_type(SETS) if "max" in found["tags"]}


def refused(report):
    return Counter(v.rule for v in report.findings if v.level == "mandatory")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 1))))
def test_each_update_is_refused_whole_or_loses_nothing_and_against_knows_what_it_can(
    seed, repository, tmp_path_factory
):
    draw, lab, asked, outcomes = random.Random(seed), START, None, []
    root = repository(program_files() | files(lab))
    workspace = Workspace(Project(root), tmp_path_factory.mktemp("real"))
    workspace.deploy("lab")
    for step in range(STEPS):
        is_printed, asked = bool(asked), asked or edit(draw, lab)
        for name, text in files(asked).items():
            (root / name).write_text(text)
        # With every set at its `min`, a pull request knows as much as the update does.
        is_idle = draw.random() < 0.5
        for found in [] if is_printed else workers(workspace).values():
            least, most = int(found["tags"]["min"]), int(found["tags"]["max"])
            found["sku"]["capacity"] = (
                least if is_idle else draw.randint(least, max(most, int(found["sku"]["capacity"])))
            )
        vms = {name: found["sku"]["capacity"] for name, found in workers(workspace).items()}
        before = json.dumps(workspace.cloud.resources)

        against = run(root, "lab", tmp_path_factory.mktemp("against"))
        workspace.project = Project(root)
        report = workspace.up("lab")
        print(step, json.dumps(asked), vms, report.findings, against.findings, sep="\n")
        outcomes.append(report.passed)
        if is_idle and not is_printed:
            assert set(refused(against)) == set(refused(report))
        if against.passed and not report.passed:
            assert all("running VM" in v.message for v in report.findings)
            assert "the update will check" in " ".join(change.meaning for change in against.changes)

        if report.passed:
            after = workers(workspace)
            assert all(after[name]["sku"]["capacity"] == count for name, count in vms.items() if count)
            assert [r.urn for r in report.resources if r.op in ("delete", "replace") and r.type.endswith(HOLDERS)] == []
            lab, asked, root = asked, None, repository(program_files() | files(asked))
            continue
        assert json.dumps(workspace.cloud.resources) == before and not is_printed
        assert [r.urn for r in report.resources if r.op != "same"] == []
        # Next comes the edit of the pools alone, with the settings that its refusals print.
        ways = {v.resource.split(".")[2]: way(v.message) for v in report.findings if way(v.message)}
        pools = asked["pools"] | {name: (asked["pools"].get(name) or lab["pools"][name]) | ways[name] for name in ways}
        asked = lab | {"pools": pools} if ways else None
    assert seed or {*outcomes} == {True, False}
