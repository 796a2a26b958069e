"""Sign-in and teams, through the real engine."""

import json

import yaml

from kilonode.changes.preview import compare
from kilonode.core.shares import Shares
from kilonode.offline.cloud import TENANT
from tests.support.program.guards import OPEN
from tests.support.program.settings import CONTAINER, LAB, TEAMS
from tests.support.program.updates import by_name


def test_a_running_cluster_gains_sign_in_and_teams_and_keeps_its_machines(deployed):
    workspace, sets = deployed("dev", *OPEN), (*OPEN, *LAB, "cluster.workloadIdentity=true")
    report = workspace.up("dev", sets)
    assert report.passed, report.findings
    assert [r.name for r in report.resources if r.op in ("delete", "replace")] == []
    assert [r.name for r in report.resources if r.op == "update" and r.name.startswith("etcd")] == []

    machines = by_name(report)
    assert [r.name for r in report.resources if r.op == "update" and r.name in ("gpu-0", "cpu-0")] == []
    assert Shares.among(r.inputs for r in report.resources).placed == {"guests": {}, "vision": {"gpu": 10}}
    assert f"https://sts.windows.net/{TENANT}/" in machines["api-servers"].user_data.text
    roles = workspace.cloud.of_type("Microsoft.Authorization/roleAssignments")
    assert [role["scope"].lower() for role in roles if "/lab/" in role["scope"].lower()] == [CONTAINER.lower()]

    outputs = json.loads(workspace.engine.output("stack", "output", "--json", "--stack=dev"))
    assert outputs["kubeconfig"] == "[secret]"
    (user,) = yaml.safe_load(outputs["loginKubeconfig"])["users"]
    assert list(user["user"]) == ["exec"] and f"--tenant-id={TENANT}" in user["user"]["exec"]["args"]

    fewer = f"cluster.teams={json.dumps({'vision': TEAMS['vision']})}"
    workspace.engine.variables["KILONODE_ALLOW"] = "kills-jobs"
    later = workspace.preview("dev", (*sets, fewer))
    assert [(each.rule, each.setting) for each in later.allowed] == [("kills-jobs", "cluster.teams.guests")]
    changes = compare(report.resources, later).changes
    assert any(each.name == "guests" and "running pods" in each.meaning for each in changes)
