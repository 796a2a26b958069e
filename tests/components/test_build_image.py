"""build-image.sh beside a stand-in for az, on a clock that only `sleep` moves."""

import os
import subprocess

import pytest

from tests.support.project import ROOT

SCRIPT = ROOT / "components/foundation/build-image.sh"
# As az 2.67: `show` exits with 3 for a 404 and with 1 for any other error, and prints nothing for a null.
# `invoke-action` polls, so it can fail with the build under way. A new run shows only after a while.
AZURE = r"""
save() { declare -p now calls began run started version >state; }
pass() {
  now=$((now + $1))
  if ((began >= 0)); then
    ((now < began + 100)) || run=Running started=at-$began
    ((now < began + 200)) || [[ $LEAVES == Absent ]] || version=Creating
    ((now < began + 260)) || run=$ENDS
    ((now < began + 320)) || version=$LEAVES began=-1
  fi
  save
}
sleep() { . ./state; pass "$1"; ((now < 4000)) || kill -9 0; }
az() (
  . ./state
  calls=$((calls + 1)); save
  [[ " $FAILING " != *" $calls "* ]] || { echo "ERROR: (TooManyRequests)" >&2; exit 1; }
  case "$2 $4 ${6-}" in
    "show template properties.lastRunStatus.runState") echo "$run" ;;
    "show template properties.lastRunStatus.startTime") echo "$started" ;;
    "show template properties.lastRunStatus.message") echo "no such package" ;;
    "show template properties.provisioningState") echo "$TEMPLATE_STATE" ;;
    "show template properties.provisioningError.message") echo "no such source" ;;
    "show version properties.provisioningState") [[ $version != Absent ]] || exit 3; echo "$version" ;;
    "delete version ") echo "delete $version" >>writes; version=Absent; save ;;
    "invoke-action template run")
      [[ $TEMPLATE_STATE == Succeeded ]] || exit 1
      echo run >>writes
      [[ $version == Absent ]] || exit 1
      began=$now; save; exit 1 ;;
    *) echo "unknown: $*" >>writes; exit 2 ;;
  esac
)
export -f save pass sleep az
now=0 calls=0; save
bash "$0"
"""
FRESH = {"began": "-1", "run": "", "started": "", "version": "Absent"}
FAILED = FRESH | {"run": "Failed", "started": "before"}
UNDER_WAY = FRESH | {"began": "0", "run": "Running", "started": "at-0"}


@pytest.fixture
def attempt(tmp_path):
    def run(state, **changes):
        (tmp_path / "writes").write_text("")
        environment = {"PATH": os.defpath, "TEMPLATE": "template", "VERSION": "version", "FAILING": ""}
        environment |= {"TEMPLATE_STATE": "Succeeded", "ENDS": "Succeeded", "LEAVES": "Succeeded"} | state | changes
        done = subprocess.run(
            ["bash", "-c", AZURE, SCRIPT],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
            start_new_session=True,
        )
        done.writes = (tmp_path / "writes").read_text().splitlines()
        state_lines = (tmp_path / "state").read_text().splitlines()
        done.left = dict(line.split()[2].replace('"', "").split("=") for line in state_lines)
        return done

    return run


@pytest.mark.parametrize(
    ("state", "writes"),
    [
        (FRESH, ["run"]),
        (FAILED, ["run"]),
        (FAILED | {"version": "Failed"}, ["delete Failed", "run"]),
        (UNDER_WAY, []),
        (FRESH | {"version": "Succeeded"}, []),
    ],
    ids=["fresh", "failed", "failed-version", "under-way", "built"],
)
def test_whichever_call_fails_the_image_is_built_once(attempt, state, writes):
    for failing in range(int(attempt(state).left["calls"]) + 1):
        done = attempt(state, FAILING=str(failing))
        assert (done.returncode, done.writes, done.left["version"]) == (0, writes, "Succeeded"), failing


def test_a_long_outage_is_waited_out(attempt):
    done = attempt(FRESH, FAILING=" ".join(map(str, range(1, 100))))
    assert (done.returncode, done.writes) == (0, ["run"])


@pytest.mark.parametrize(("leaves", "writes"), [("Succeeded", []), ("Failed", ["delete Failed", "run"])])
def test_a_version_that_outlasts_its_run_is_waited_for(attempt, leaves, writes):
    done = attempt(FAILED | {"began": "0", "version": "Creating"}, ENDS="Failed", LEAVES=leaves)
    assert (done.writes, done.returncode) == (writes, int(leaves == "Failed"))


@pytest.mark.parametrize("leaves", ["Absent", "Failed"])
def test_a_failed_build_says_why_and_the_next_attempt_builds_again(attempt, leaves):
    done = attempt(FRESH, ENDS="Failed", LEAVES=leaves)
    assert (done.returncode, done.writes) == (1, ["run"])
    assert done.stderr.endswith("The image was not built: no such package\n")
    again = attempt(FAILED | {"version": done.left["version"]})
    assert (again.returncode, again.writes[-1]) == (0, "run")


def test_a_template_that_cannot_run_says_why(attempt):
    done = attempt(FRESH, TEMPLATE_STATE="Failed")
    assert (done.returncode, done.stderr) == (1, "The image was not built: no such source\n")
