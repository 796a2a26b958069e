import json
import os
import subprocess
import sys

import pytest

from tests.support.command import KILONODE, kilonode
from tests.support.project import copy_program

POD = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostNetwork: %s, containers: [{name: a}]}}"


def files(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.fixture
def checkout(tmp_path):
    return copy_program(tmp_path)


@pytest.mark.parametrize("stack", ["dev", "hub", "nodes-2500", "nodes-7500"])
def test_each_stack_passes(preview, stack):
    report = preview(stack)
    assert [finding for finding in report.findings if finding.level == "mandatory"] == []
    assert {resource.op for resource in report.resources} == {"create"}


def test_flannel_stays_visible_as_waived(preview):
    waived = [(v.rule, v.resource) for v in preview("nodes-2500").findings if v.level == "waived"]
    assert [(rule, "flannel" in resource) for rule, resource in waived] == [
        ("alerts-delivered", False),
        ("daemonset-api-access", True),
    ]


def test_json_is_all_of_standard_output_and_the_checkout_stays_clean(checkout):
    before = files(checkout)
    run = kilonode("preview", "nodes-7500", "--format", "json", "--set", "cluster.pools.cpu.max=2400", cwd=checkout)
    assert run.returncode == 0, run.stderr
    assert "Previewing nodes-7500" in run.stderr
    report = json.loads(run.stdout)
    assert list(report) == ["resources", "violations"]
    assert {tuple(resource) for resource in report["resources"]} == {("urn", "type", "name", "op", "protect", "inputs")}
    assert {tuple(finding) for finding in report["violations"]} == {("rule", "level", "resource", "message")}
    by_name = {r["name"]: r for r in report["resources"] if r["type"].endswith(("VirtualMachine", "ScaleSet"))}
    assert sum(int(r["inputs"]["tags"]["max"]) for name, r in by_name.items() if name.startswith("cpu")) == 2400
    assert by_name["etcd-main-0"]["protect"] is True
    assert files(checkout) == before


def test_a_broken_rule_exits_1_under_a_short_summary():
    run = kilonode("preview", "nodes-7500", "--set", "cluster.etcd.main.count=4")
    assert run.returncode == 1, run.stderr
    assert "mandatory etcd-quorum" in run.stdout
    assert "up to 5,000 Standard_NC24ads_A100_v4" in run.stdout
    assert run.stdout.splitlines()[-1].startswith("Failed")
    assert len(run.stdout.splitlines()) < 40


def test_an_impossible_config_exits_2_with_every_error():
    run = kilonode("preview", "dev", "--set", "cluster.kubernetesVersion=1.40", "--set", "cluster.zone=[1]")
    assert (run.returncode, run.stdout) == (2, "")
    assert "cluster.kubernetesVersion: found '1.40'" in run.stderr
    assert "cluster.zone" in run.stderr
    assert "Traceback" not in run.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nodes7500"], "did you mean nodes-7500?"),
        (["dev", "--set", "cluster.zones"], "expected PATH=VALUE"),
        (["dev", "--format", "xml"], "--format"),
        (["nodes-7500", "--set", "cluster.hubStack=hbu"], "cluster.hubStack: no stack hbu"),
        (["nodes-7500", "--set", "cluster.hubStack=nodes-2500"], "is a spoke"),
    ],
)
def test_a_mistyped_command_exits_2(arguments, message):
    run = kilonode("preview", *arguments)
    assert (run.returncode, run.stdout) == (2, "")
    assert message in run.stderr


def test_a_program_that_crashes_exits_3(program):
    run = kilonode("preview", "test", cwd=program("raise KeyError('the cause')"))
    assert (run.returncode, run.stdout) == (3, "")
    assert "the cause" in run.stderr


@pytest.mark.parametrize(
    "pack",
    [
        "raise KeyError('the cause')",
        "from pulumi_policy import *\n"
        "PolicyPack('p', [StackValidationPolicy('r', 'A rule.', lambda *_: {}['the cause'])])",
    ],
    ids=["starting", "judging"],
)
def test_a_pack_that_crashes_exits_3(program, pack):
    root = program("")
    (root / "policies/own").mkdir(parents=True)
    (root / "policies/own/PulumiPolicy.yaml").write_text("runtime: python\n")
    (root / "policies/own/__main__.py").write_text(pack)
    run = kilonode("preview", "test", cwd=root)
    assert run.returncode == 3
    assert "the cause" in run.stderr


def test_the_command_starts_without_the_heavy_libraries():
    code = "import sys, kilonode.cli; print(*{'pulumi', 'grpc', 'rattler', 'cryptography'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path, monkeypatch):
    pod = (
        "{apiVersion: v1, kind: Pod, metadata: {name: tr\u00e4in}, spec: {hostNetwork: true, containers: [{name: a}]}}"
    )
    (tmp_path / "pod.yaml").write_text(pod, encoding="utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    run = kilonode("check", "pod.yaml", cwd=tmp_path)
    assert (run.returncode, run.stderr) == (1, "")
    assert "pod.yaml:1 Pod/tr\\xe4in" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["check", "good.yaml"], 0),
        (["check", "good.yaml", "--format=sarif"], 0),
        (["check", "bad.yaml"], 1),
    ],
)
def test_the_status_is_the_same_when_nobody_reads(tmp_path, arguments, status):
    (tmp_path / "good.yaml").write_text(POD % "false")
    (tmp_path / "bad.yaml").write_text(POD % "true")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        assert subprocess.call([KILONODE, *arguments], cwd=tmp_path, stdout=pipe) == status


@pytest.mark.parametrize(
    ("redirection", "status", "said"),
    [("<&- >&- 2>&-", 0, ""), (">/dev/full", 3, "error: cannot write to standard output: No space left on device\n")],
)
def test_a_closed_output_is_no_failure_and_a_full_disk_is(tmp_path, redirection, status, said):
    (tmp_path / "good.yaml").write_text(POD % "false")
    command = ["sh", "-c", f'"$0" check good.yaml {redirection}', KILONODE]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stderr) == (status, said)


@pytest.mark.parametrize("error", ["ValueError", "EOFError", "BrokenPipeError", "BaseException"])
def test_an_unexpected_exception_exits_3_with_one_line(tmp_path, error):
    code = (
        "from kilonode import cli\nfrom kilonode.cli import new_project\n"
        f"def fail(): raise {error}(32, 'the cause') if {error} is BrokenPipeError else {error}('the\\ncause')\n"
        "new_project.full = fail\ncli.main()"
    )
    command = [sys.executable, "-c", code, "init", "--full", tmp_path]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    (line,) = run.stderr.splitlines()
    assert (run.returncode, line.startswith(f"error: unexpected {error}"), line.endswith("the cause")) == (
        3,
        True,
        True,
    )


def test_a_malformed_waiver_exits_2_as_in_check(checkout):
    (checkout / "__main__.py").write_text("")
    (checkout / "policies/waivers.yaml").write_text("- {rule: arp-cache}")
    run = kilonode("preview", "dev", cwd=checkout)
    assert (run.returncode, run.stdout) == (2, "")
    assert "policies/waivers.yaml:1: waiver 1: has no resource and no reason" in run.stderr
