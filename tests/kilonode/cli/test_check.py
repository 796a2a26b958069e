import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from kilonode.cli import app
from kilonode.cli.check import refusal, run
from kilonode.core.errors import BadInput
from tests.support.policies.workload_cases import agent, binding, role, thing

AGENT = yaml.safe_dump(agent(hostNetwork=True))
PATCH = "- op: add\n  value:\n    apiVersion: v1\n"
WAIVER = "- rule: host-network-dns\n  resource: DaemonSet/ns/agent\n  reason: It resolves nothing.\n"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def found(report):
    return [(finding.rule, finding.level, finding.file, finding.line) for finding in report.findings]


def test_rights_are_followed_across_files_lists_and_standard_input(monkeypatch):
    listed = {"apiVersion": "v1", "kind": "List", "items": [role("watch")]}
    write({"a/role.JSON": json.dumps(listed), "a/b/agent.YML": f"# An agent\n---\n{yaml.safe_dump(agent())}"})
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(yaml.safe_dump(binding()).encode())))
    report = run(["a", "-"])
    assert found(report) == [("daemonset-api-access", "mandatory", "a/b/agent.YML", 3)]
    assert [resource.name for resource in report.resources] == ["agent", "reader", "b"]


def test_config_files_are_judged_and_a_secret_is_not_shown():
    kinds = ("KubeletConfiguration", "KubeSchedulerConfiguration")
    objects = [*({"apiVersion": "v1", "kind": kind} for kind in kinds), thing("Secret", stringData={"a": "hunter2"})]
    write({"all.yaml": yaml.safe_dump_all(objects)})
    report = run(["all.yaml"])
    assert {rule for rule, *_ in found(report)} == {"parallel-image-pulls", "scheduler-bin-packing", "scheduler-gang"}
    assert "hunter2" not in json.dumps(report.json())


def test_other_yaml_is_skipped_with_a_note_and_each_file_counts_once():
    other = {"values.yaml": "kind: DaemonSet", "patch.yaml": PATCH, "kustomization.yaml": "resources: []"}
    write(other | {".github/ci.yaml": "[", "chart/Chart.yaml": "", "chart/templates/a.yaml": "{{", "a.yaml": AGENT})
    Path("loop").symlink_to(".")
    Path("b.yaml").symlink_to("a.yaml")
    report = run([".", "a.yaml", "./a.yaml"])
    assert found(report) == [("host-network-dns", "mandatory", "a.yaml", 1)]
    assert {note.split()[0] for note in report.notes} == {*other, ".github", "chart"}


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({}, "in: cannot be read"),
        ({"in": "# nothing\n"}, "in: no manifests"),
        ({"in/notes.txt": AGENT}, "in: no manifests"),
        ({"in/Chart.yaml": "apiVersion: v2"}, "helm template in"),
        ({"in/a.yaml": AGENT, "in/b.yaml": "a: 1\nb: c: d\n"}, "in/b.yaml:2: is not valid YAML"),
        ({"in/a.yaml": AGENT, "in/b.yaml": yaml.safe_dump([agent()])}, "in/b.yaml:1: found a list"),
        ({"in/a.yaml": f"{PATCH}---\n{AGENT}"}, "in/a.yaml:1: found a list"),
        ({"in/a.yaml": f"a: 1\n---\n{AGENT}"}, "in/a.yaml:1: this object has no apiVersion"),
        ({"in/a.yaml": AGENT.replace("kind: DaemonSet\n", "")}, "has no kind"),
        ({"in/a.yaml": AGENT.replace("kind:", "Kind:")}, "write 'Kind' as kind"),
        ({"in/a.yaml": AGENT.replace("DaemonSet", "Daemonset")}, "as DaemonSet"),
        ({"in": AGENT.replace("DaemonSet", "DaemonSet.")}, "must be ASCII letters"),
        ({"in": AGENT.replace("kind: ", "kind:\N{NO-BREAK SPACE}")}, "no-break space"),
        ({"in": f"```yaml\n{AGENT}```\n"}, "Markdown fence"),
        ({"in": AGENT, "policies/waivers.yaml": WAIVER.partition("  reason")[0]}, "waiver 1: has no reason"),
    ],
)
def test_bad_input_is_refused_even_beside_good(files, says):
    write(files | {"good.yaml": AGENT})
    with pytest.raises(BadInput, match=says):
        raise refusal(run(["good.yaml", "in"]))


def test_a_link_to_nothing_is_not_passed_over():
    write({"a.yaml": AGENT})
    Path("b.yaml").symlink_to("gone.yaml")
    with pytest.raises(BadInput, match=r"b\.yaml: cannot be read"):
        raise refusal(run(["."]))


TEMPLATES = {
    "k/a.yaml": "{{- if .Values.on }}\nkind: A\n",
    "k/good.yaml": AGENT,
    "k/templates/b.yaml": AGENT.replace("name: agent", "name: {{ .Release.Name }}"),
    "k/templates/deep/c.tmpl.yaml": "{% for a in b %}\n",
}


@pytest.mark.parametrize("output", ["text", "json", "markdown", "sarif"])
def test_every_unreadable_file_is_named_and_the_rest_judged_in_each_format(output):
    write(TEMPLATES)
    result = CliRunner().invoke(app, ["check", "k", "k/a.yaml", "gone", "--format", output])
    assert isinstance(result.exception, BadInput)
    assert "host-network-dns" in result.stdout
    for name in {*TEMPLATES, "gone"} - {"k/good.yaml"}:
        assert name in result.stdout
        assert str(result.exception).count(f"{name}:") == 1


def test_a_report_with_an_unreadable_file_is_no_pass_and_nothing_readable_is_no_report():
    write(TEMPLATES | {"k/good.yaml": yaml.safe_dump(agent())})
    assert not run(["k"]).passed
    with pytest.raises(BadInput, match=r"(?s)b\.yaml:.*c\.tmpl\.yaml:"):
        run(["k/templates"])


@pytest.mark.parametrize(
    ("globs", "left"),
    [
        (["a.yaml", "templates"], ""),
        (["./k/templates/"], "a"),
        (["templates/*"], "a"),
        (["**/templates/**"], "a"),
        (["*/templates/*.yaml"], "ac"),
        (["k/**/?.yaml"], "c"),
        (["*.tmpl.yaml"], "ab"),
        (["{cwd}/k/a.yaml"], "bc"),
        (["/a.yaml", "plates"], "abc"),
    ],
)
def test_a_glob_excludes_files_and_folders_at_any_depth(globs, left):
    write(TEMPLATES)
    report = run(["k", "k/templates/b.yaml"], [glob.format(cwd=Path.cwd()) for glob in globs])
    assert "".join(Path(file).name[0] for rule, _, file, _ in found(report) if rule == "unreadable-file") == left
    assert len(report.notes) == 2 * (left == "abc")


def test_excluding_what_is_unreadable_gives_the_verdict_and_excluding_all_gives_none():
    write(TEMPLATES)
    assert CliRunner().invoke(app, ["check", "k", "--exclude", "a.yaml", "--exclude", "templates"]).exit_code == 1
    with pytest.raises(BadInput, match="leaves none"):
        run(["k"], ["*.yaml"])


def test_a_file_is_judged_as_kubectl_reads_it():
    write({"y.yaml": AGENT.replace("true", "y"), "n.yaml": AGENT.replace("true", "n"), "aws.yaml": "a: !Ref b"})
    assert found(run(["."])) == [("host-network-dns", "mandatory", "y.yaml", 1)]


def test_waivers_above_the_current_folder_waive_expire_or_are_unused(monkeypatch):
    waivers = [
        WAIVER,
        WAIVER.replace("/ns/", "/gone/"),
        WAIVER.replace("/ns/", "/old/") + "  expires: 2020-01-01\n",
        WAIVER.replace("/ns/", "/old/") + "  stack: dev\n",
        WAIVER.replace("host-network-dns", "etcd-quota"),
    ]
    write({"policies/waivers.yaml": "".join(waivers), "k/a.yaml": AGENT, "k/b.yaml": AGENT.replace(": ns", ": old")})
    monkeypatch.chdir("k")
    report = run(["."])
    assert found(report) == [
        ("host-network-dns", "waived", "a.yaml", 1),
        ("host-network-dns", "mandatory", "b.yaml", 1),
        ("unused-waiver", "advisory", "../policies/waivers.yaml", 4),
    ]
    assert report.findings[0].message.endswith("It resolves nothing.")
    assert report.findings[1].message.endswith("expired on 2020-01-01.")


def test_nothing_in_a_strangers_repository_is_run_or_installed(tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')"
    names = (
        "policies/__init__.py",
        "policies/check.py",
        "kilonode/__init__.py",
        "yaml.py",
        "pinned/kilonode/__init__.py",
    )
    write(dict.fromkeys(names, trap) | {"policies/workloads/PulumiPolicy.yaml": "", "a.yaml": AGENT})
    write({"k/Pulumi.yaml": "name: theirs", "k/requirements.txt": f"kilonode @ {(tmp_path / 'pinned').as_uri()}"})
    command = Path(sys.executable).with_name("kilonode")
    for folder in (".", "k"):
        done = subprocess.run([command, "check", tmp_path / "a.yaml"], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 1 and "host-network-dns" in done.stdout, done.stderr
    assert not (tmp_path / "ran").exists()


def test_a_crash_of_the_rules_is_no_pass():
    write({"a.yaml": AGENT})
    code = "from kilonode import cli, policies; import kilonode.policies.rule as r; r.Rule.judge = None; cli.main()"
    done = subprocess.run([sys.executable, "-c", code, "check", "a.yaml"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "") and "unexpected TypeError" in done.stderr


def test_the_example_job_passes_and_would_not_with_a_smaller_gang(request):
    example = request.config.rootpath / "examples/mpi-job.yaml"
    assert run([str(example)]).findings == []
    write({"job.yaml": example.read_text().replace("minMember: 4", "minMember: 3")})
    assert [finding.rule for finding in run(["job.yaml"]).findings] == ["gang-required"]
