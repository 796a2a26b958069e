import subprocess
import sys

import pytest

from kilonode.policies.registry import PACKS, RULES
from tests.support.policies.cluster_cases import CASES as CLUSTER
from tests.support.policies.stack_cases import CASES as IN_A_STACK
from tests.support.policies.workload_cases import CASES as WORKLOADS
from tests.support.project import ROOT


@pytest.mark.parametrize("name", RULES)
def test_every_rule_has_a_passing_and_a_failing_case(name):
    verdicts = [says for rule, *_, says in CLUSTER + WORKLOADS + IN_A_STACK if rule == name]
    assert None in verdicts
    assert any(says and "cannot be judged" not in says for says in verdicts)


def test_no_two_rules_share_a_name():
    assert len(RULES) == sum(map(len, PACKS.values()))


def test_rules_load_without_pulumi_or_the_program():
    code = "import sys, kilonode.policies.registry, kilonode.policies.waivers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not [module for module in loaded if module.startswith(("pulumi", "kilonode.components"))]
