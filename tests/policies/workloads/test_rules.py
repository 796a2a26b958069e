import copy
import random

import pytest

from kilonode.core.model.resources import Resource, Stack
from kilonode.policies.registry import RULES
from tests.support.policies.objects import places
from tests.support.policies.verdicts import assert_verdict
from tests.support.policies.workload_cases import CASES, agent, binding, gathering, role, service


@pytest.mark.parametrize(("rule", "objects", "says"), [pytest.param(r, *rest, id=f"{r}: {b}") for r, b, *rest in CASES])
def test_verdict(rule, objects, says):
    assert_verdict(rule, Stack([Resource("kubernetes", "", inputs) for inputs in objects]), says)


def test_a_finding_keeps_the_file_and_line_of_its_object():
    objects = [role("list"), binding(), agent()]
    stack = Stack([Resource("kubernetes", "", inputs, file="a.yaml", line=n) for n, inputs in enumerate(objects, 1)])
    (finding,) = RULES["daemonset-api-access"].judge(stack)
    assert (finding.file, finding.line) == ("a.yaml", 3)


def judged(rule, objects):
    return RULES[rule].judge(Stack([Resource("kubernetes", "", inputs) for inputs in objects]))


def test_a_finding_does_not_grow_with_the_bindings_that_reach_its_agent():
    def longest(count):
        homes = [f"{n:04}" for n in range(count)]
        everyone = [binding(namespace=home, as_="Group", name="system:authenticated") for home in homes]
        findings = judged("daemonset-api-access", [role("list"), *everyone, *map(agent, homes)])
        assert len(findings) == count
        return max(len(finding.message) for finding in findings)

    assert longest(100) == longest(10)


def test_a_service_over_many_agents_is_one_finding():
    agents = [agent() | {"metadata": {"name": f"agent-{n}"}} for n in range(5)]
    assert len(judged("endpoint-slices", [*agents, service()])) == 1


def test_every_binding_to_a_missing_role_is_named_and_hides_no_right():
    missing = [binding(f"gone-{n}", namespace=f"n{n}") for n in range(10)]
    labels = {finding.resource for finding in judged("daemonset-api-access", [agent(), *missing, binding("view")])}
    assert labels == {"DaemonSet/ns/agent", *(f"RoleBinding/n{n}/b" for n in range(10))}


def test_aggregation_is_followed_through_a_long_ring_of_roles():
    ring = [
        gathering({"n": f"{(n + 1) % 2000}"}) | {"metadata": {"name": f"r{n}", "labels": {"n": f"{n}"}}}
        for n in range(2000)
    ]
    assert judged("daemonset-api-access", [agent(), *ring, binding("r1")]) == []
    (finding,) = judged("daemonset-api-access", [agent(), *ring, role("list", labels={"n": "0"}), binding("r1")])
    assert "may list pods (role r1" in finding.message


def test_a_malformed_object_never_crashes_a_rule():
    chance = random.Random(1)
    for _, _, objects, _ in CASES * 10:
        objects = copy.deepcopy(objects)
        holder, key = chance.choice([place for inputs in objects for place in places(inputs)])
        holder[key] = chance.choice([None, 3, 1.5, True, "text", [], [None], [[1]], {}, {1: {}}])
        stack = Stack([Resource("kubernetes", "", inputs) for inputs in objects])
        for rule in RULES.values():
            assert all(finding.message and ": " not in finding.resource for finding in rule.judge(stack))
