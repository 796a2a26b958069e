"""The current Pulumi CLI, over every stack with both packs."""

import json
import os
import subprocess

import pytest

from generators import upstream
from tests.support.command import kilonode
from tests.support.policies.objects import UNWISE


@pytest.fixture(autouse=True)
def current(monkeypatch):
    monkeypatch.setenv("PATH", str(upstream.pulumi()), prepend=os.pathsep)
    monkeypatch.setenv("PULUMI_SKIP_UPDATE_CHECK", "true")
    assert subprocess.check_output(["pulumi", "version"], text=True).strip() == upstream.PULUMI


def report(*arguments, status):
    run = kilonode("preview", *arguments, "--format=json")
    assert run.returncode == status, run.stderr
    return json.loads(run.stdout)


def rules(found, level):
    return {finding["rule"] for finding in found["violations"] if finding["level"] == level}


@pytest.mark.parametrize("stack", ["dev", "hub", "nodes-2500", "nodes-7500"])
def test_each_stack_passes_and_both_packs_have_their_say(stack):
    found = report(stack, status=0)
    assert {resource["op"] for resource in found["resources"]} == {"create"}
    assert ("vm-size-lifecycle" in rules(found, "advisory")) == (stack != "hub")
    assert ("daemonset-api-access" in rules(found, "waived")) == (stack == "nodes-2500")


def test_each_unwise_setting_is_rejected_by_its_rule():
    found = report("nodes-7500", *(f"--set={setting}" for setting in UNWISE), status=1)
    assert rules(found, "mandatory") == set(UNWISE.values())


def test_a_mistake_in_the_config_is_bad_input():
    run = kilonode("preview", "dev", "--set=cluster.zone=1")
    assert (run.returncode, "did you mean zones?" in run.stderr) == (2, True)


def test_a_deployed_stack_refuses_an_older_version():
    found = report("dev", "--against=HEAD", '--set=cluster.kubernetesVersion="1.35"', status=1)
    assert "version-skew" in rules(found, "mandatory")


def test_a_plan_finds_the_links_between_resources():
    run = kilonode("plan", "nodes-7500", "--format=json")
    assert json.loads(run.stdout)["firstLimit"]["name"] == "Addresses in the VNet spoke"
