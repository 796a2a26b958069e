import copy

import pytest

from kilonode.core.model.resources import Resource, Stack
from kilonode.policies.registry import PACKS
from tests.support.policies.objects import places
from tests.support.policies.workload_cases import (
    CASES,
    GANG,
    GPU,
    agent,
    binding,
    group,
    job,
    role,
    scrapes,
    service,
    template,
    thing,
)

SPELLINGS = ["{{ .Release.Namespace }}", "a-{{x}}", "${NAME}", "$(NAME)", "$NAME", "<%= name %>", "<name>", "__NAME__"]
X = "{{ .Values.x }}"


def mandatory(objects):
    stack = Stack([Resource("kubernetes", "", inputs) for inputs in objects])
    return [finding for rule in PACKS["workloads"] for finding in rule.judge(stack) if finding.level == "mandatory"]


@pytest.mark.parametrize("text", SPELLINGS)
def test_a_subject_s_unrendered_namespace_is_named(text):
    (finding,) = mandatory([agent(), role("list"), binding(name="agent", home=text)])
    assert finding.resource == "ClusterRoleBinding/b"
    assert "a template expression in subjects.namespace" in finding.message


def test_a_finding_names_its_object_as_written():
    (finding,) = mandatory([agent(X, hostNetwork=True)])
    assert finding.resource == f"DaemonSet/{X}/agent"


@pytest.mark.parametrize(
    "objects",
    [
        [job(labels=GANG), group(X)],
        [job(labels=GANG), group(namespace=X)],
        [job(labels=GANG, schedulerName=X), group()],
        [job(container={"resources": {"limits": {X: 1}}})],
        [agent(hostNetwork=True, sink=X)],
        [scrapes(X)],
    ],
)
def test_what_would_pass_only_with_the_right_value_fails(objects):
    assert mandatory(objects)


def test_no_failing_case_passes_once_any_one_of_its_values_is_a_template():
    """Not what says which sort of thing an object is, or how a pod's program is known."""
    tried = 0
    for rule, behaviour, objects, says in CASES:
        if not says or rule in ("agent-polling", "overlay-bypass"):
            continue
        for index, (holder, key) in enumerate(place for inputs in objects for place in places(inputs)):
            if isinstance(holder[key], dict | list | None) or key in ("kind", "image", "k8s-app", "prometheus.yml"):
                continue
            changed = [copy.deepcopy(inputs) for inputs in objects]
            holder, key = [place for inputs in changed for place in places(inputs)][index]
            holder[key] = X
            tried += 1
            assert mandatory(changed), (rule, behaviour, key)
    assert tried > 400


@pytest.mark.parametrize(
    "objects",
    [
        [thing("PrometheusRule", spec={"groups": [{"rules": [{"annotations": {"summary": "{{ $labels.pod }}"}}]}]})],
        [thing("ConfigMap", data={"prometheus.rules": "summary: {{ $value }}"})],
        [thing("Workflow", api="argoproj.io/v1alpha1", spec={"templates": [{"steps": [[{"template": "{{item}}"}]]}]})],
        [thing("ExternalSecret", spec={"target": {"template": "{{ .password }}"}})],
        [agent(hostNetwork=True, sink="--format={{.ID}} --node=$(NODE) ${HOME}")],
        [thing("Deployment", X, X, spec={"replicas": X, "template": template({"k8s-app": X}, GPU)})],
        [job(1, container={"resources": X}), job(X, container={"image": X})],
        [agent(), role("list"), binding(name="another", home=X)],
        [agent(), role("create"), binding(name=X)],
        [agent(), role(X, name="unbound"), service(app=X, clusterIP="None"), service(X, app="web")],
    ],
)
def test_an_expression_that_no_rule_needs_is_no_finding(objects):
    assert mandatory(objects) == []
