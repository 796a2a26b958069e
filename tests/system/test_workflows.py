"""The GitHub workflows under actionlint, and their shell steps beside programs that stand in for those they call."""

import json
import os
import subprocess

import pytest
import yaml

from kilonode.offline import conda
from tests.support.project import ROOT

WORKFLOWS = sorted((ROOT / ".github/workflows").iterdir())
JOBS = [job for path in WORKFLOWS for job in yaml.safe_load(path.read_text())["jobs"].values()]
STEPS = {step.get("id"): step for job in JOBS for step in job["steps"]}
GH = """\
if [ "$2" = --paginate ]; then cat comments.json; else echo "$4 $5" > request; cp "${7#body=@}" posted; fi
"""
# Each token is new, and the second request fails.
CURL = """\
[[ $(cat) == "Authorization: Bearer request" && ${*: -1} == *"=2.0&audience=api://AzureADTokenExchange" ]] || exit 22
echo >> requests; count=$(wc -l < requests)
[ "$count" != 2 ] || exit 22
echo "{\\"value\\": \\"token-$count\\"}"
"""
MAKE = """\
for _ in {1..2000}; do
  token=$(cat "$AZURE_FEDERATED_TOKEN_FILE"); echo "$token" >> seen
  [[ $token == token-1 ]] || exit 7
  /bin/sleep 0.01
done
"""


@pytest.fixture
def runner(tmp_path):
    def run(step, cwd=tmp_path, **programs):
        for name, body in programs.items():
            program = tmp_path / ".venv/bin" / name
            program.parent.mkdir(parents=True, exist_ok=True)
            program.write_text(f"#!/bin/bash\n{body}")
            program.chmod(0o755)
        environment = {
            "PATH": f"{tmp_path}/.venv/bin:{os.defpath}",
            "RUNNER_TEMP": str(tmp_path),
            "GITHUB_OUTPUT": str(tmp_path / "output"),
            "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
            "GITHUB_BASE_REF": "main",
            "GITHUB_REPOSITORY": "o/r",
            "ACTIONS_ID_TOKEN_REQUEST_URL": "https://github.invalid/token?api-version=2.0",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "request",
            "NUMBER": "7",
            "STACK": "dev",
        }
        return subprocess.run(["bash", "-ec", STEPS[step]["run"]], cwd=cwd, env=environment, check=False).returncode

    return run


def test_the_workflows_pass_actionlint():
    run = subprocess.run([conda.install("actionlint") / "actionlint", *WORKFLOWS], capture_output=True, check=False)
    assert (len(WORKFLOWS), run.returncode, run.stdout) == (2, 0, b"")


def test_every_stack_is_previewed(runner, tmp_path):
    assert runner("list", cwd=ROOT) == 0
    assert (tmp_path / "output").read_text() == 'names=["dev","h100-2000","hub","lab","nodes-2500","nodes-7500"]\n'


@pytest.mark.parametrize(
    ("kilonode", "status", "said"),
    [
        ("echo etcd-quorum; exit 1", 1, "\netcd-quorum\n"),
        ("echo 'error: unknown key' >&2; exit 2", 2, "could not run\n\n    error: unknown key\n"),
    ],
)
def test_a_failed_preview_fails_the_job_and_is_still_posted(runner, tmp_path, kilonode, status, said):
    (tmp_path / "comments.json").write_text("[]")
    assert runner("preview", kilonode=kilonode) == status
    assert STEPS["comment"]["if"].startswith("!cancelled()")
    assert runner("comment", gh=GH) == 0
    assert (tmp_path / "request").read_text() == "POST repos/o/r/issues/7/comments\n"
    assert (tmp_path / "posted").read_text().endswith(said)


def test_a_second_run_edits_its_own_comment_and_nobody_elses(runner, tmp_path):
    bot = "github-actions[bot]"
    comments = [(1, "someone", "dev"), (2, bot, "dev-2"), (3, bot, "dev")]
    pages = [[{"id": n, "user": {"login": who}, "body": f"<!-- kilonode {stack} -->"}] for n, who, stack in comments]
    (tmp_path / "comments.json").write_text("".join(map(json.dumps, pages)))
    assert (runner("preview", kilonode="echo passed"), runner("comment", gh=GH)) == (0, 0)
    assert (tmp_path / "request").read_text() == "PATCH repos/o/r/issues/comments/3\n"


def test_the_backend_has_a_whole_and_fresh_token_for_as_long_as_a_deployment_lasts(runner, tmp_path):
    assert runner("up", curl=CURL, make=MAKE, sleep="/bin/sleep 0.2") == 7
    *earlier, last = (tmp_path / "seen").read_text().splitlines()
    assert set(earlier) <= {"token-1"}
    assert int(last.removeprefix("token-")) > 2
    assert {"AZURE_CLIENT_ID", "AZURE_TENANT_ID"} <= set(STEPS["up"]["env"])


def test_without_a_token_nothing_is_deployed(runner, tmp_path):
    assert runner("up", curl="exit 22", make="touch deployed") != 0
    assert not (tmp_path / "deployed").exists()
