"""`make up`, beside a stand-in for pulumi."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.support.project import ROOT

PACKS = ("cluster", "our lab's", "workloads")
# The stack asks for another update until it has had $NEEDED. The call numbered $FAILS fails.
PULUMI = r"""#!/bin/sh
echo "$1 $2" >>calls
[ "$(wc -l <calls)" != "$FAILS" ] || exit 255
case "$*" in
up*) printf '%s\n' "$@" >>arguments; command -v python >interpreter ;;
'stack output --json --stack dev')
  [ "$(grep -c ^up calls)" -ge "$NEEDED" ] || again='"updateAgain": "a reason",'
  printf '{\n%s\n"vault": "updateAgain"\n}\n' "$again" ;;
esac
"""


@pytest.fixture
def make_up(tmp_path):
    files = {tmp_path / "policies" / pack / "PulumiPolicy.yaml": "" for pack in PACKS} | {
        tmp_path / "policies/helpers/shared.py": "",
        tmp_path / "Pulumi.yaml": "name: kilonode",
        tmp_path / "Pulumi.dev.yaml": "",
        tmp_path / ".venv/bin/python": f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"',
        tmp_path / "bin/pulumi": PULUMI,
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def run(needed, fails=0):
        command = ["make", "--file", ROOT / "Makefile", "--old-file=.venv/installed", "up", "STACK=dev"]
        environment = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
        environment |= {"NEEDED": str(needed), "FAILS": str(fails)}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize("needed", [1, 2])
def test_up_runs_as_many_updates_as_the_stack_needs_each_with_every_pack(make_up, tmp_path, needed):
    assert make_up(needed).returncode == 0
    update = ["up", "--stack", "dev", *(f"--policy-pack={tmp_path}/policies/{pack}" for pack in PACKS)]
    assert (tmp_path / "arguments").read_text().splitlines() == update * needed
    assert (tmp_path / "interpreter").read_text() == f"{tmp_path}/.venv/bin/python\n"


def test_up_fails_if_two_updates_leave_the_stack_unfinished(make_up, tmp_path):
    run = make_up(needed=99)
    assert run.returncode != 0 and "updateAgain" in run.stderr
    assert (tmp_path / "calls").read_text().count("up --stack") == 2


@pytest.mark.parametrize("call", range(1, 6))
def test_up_ends_at_the_first_failure_of_pulumi(make_up, tmp_path, call):
    assert make_up(needed=2, fails=call).returncode != 0
    assert len((tmp_path / "calls").read_text().splitlines()) == call


def test_preview_takes_each_stack_that_the_project_has_and_fails_if_any_does(tmp_path):
    (command := tmp_path / ".venv/bin/kilonode").parent.mkdir(parents=True)
    command.write_text('#!/bin/sh\necho "$*"; [ "$2" != bad ]')
    command.chmod(0o755)

    def preview(*stacks, arguments=()):
        for stack in stacks:
            (tmp_path / f"Pulumi.{stack}.yaml").touch()
        make = ["make", "--silent", "--file", ROOT / "Makefile", "--old-file=.venv/installed", "preview", *arguments]
        done = subprocess.run(make, cwd=tmp_path, capture_output=True, text=True, check=False)
        return done.returncode == 0, done.stdout.splitlines()

    assert preview() == (False, [])
    assert preview("dev") == (True, ["preview dev"])
    assert preview("bad") == (False, ["preview bad", "preview dev"])
    assert preview(arguments=["STACK=dev"]) == (True, ["preview dev"])
