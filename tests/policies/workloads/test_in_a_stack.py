"""The rules that judge manifests by the cluster that they are for."""

import json

import pytest

from kilonode.core.model.resources import Resource, Stack
from kilonode.core.report import stack_of
from tests.support.cluster.queues import job
from tests.support.policies.stack_cases import CASES, MONITOR, within
from tests.support.policies.verdicts import assert_verdict


@pytest.mark.parametrize(
    ("rule", "stack", "objects", "says"), [pytest.param(r, *rest, id=f"{r}: {b}") for r, b, *rest in CASES]
)
def test_verdict(preview, rule, stack, objects, says):
    cluster = stack_of(preview(stack).resources).resources if stack else []
    files = [Resource("kubernetes", "", body, file="it.yaml") for body in objects]
    assert_verdict(rule, Stack([*cluster, *files]), says)


def test_a_preview_says_the_same_of_manifests(preview, tmp_path):
    objects = [MONITOR, within("vision", job("large", 99)), within("vision", job("host", 1, hostPID=True))]
    (tmp_path / "it.json").write_text(json.dumps({"kind": "List", "items": objects}))
    found = {(each.rule, each.resource) for each in preview("lab", f"cluster.manifests=[{tmp_path}]").findings}
    assert found >= {
        ("cluster-accepts", "ServiceMonitor/it"),
        ("cluster-accepts", "Job/vision/host"),
        ("job-can-start", "Job/vision/large"),
    }
