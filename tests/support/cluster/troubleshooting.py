"""docs/troubleshooting.md, read and run as a user would."""

import json
import re
import shlex
import sys

from kilonode.rehearsal.azure import blobs, records
from kilonode.rehearsal.sandbox import host
from tests.support.project import ROOT

TEXT = (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8")
FUNCTIONS, *_BLOCKS = re.findall(r"(?s)```sh\n(.*?)```", TEXT)
COMMANDS = [line for block in _BLOCKS for line in block.splitlines()]


def run(cluster, start, names=None):
    """The one command that starts so, with `names` in place of the page's."""
    (command,) = (line for line in COMMANDS if line.startswith(start))
    for old, new in (names or {}).items():
        assert old in command
        command = command.replace(old, new)
    folder = cluster.sandbox.folder
    programs = {
        "az": [sys.executable, "-IS", ROOT / "tests/support/stand_ins/az.py", _publish(cluster)],
        "kubectl": cluster.sandbox.command(
            cluster.programs["kubectl"], f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}/kubectl"
        ),
    }
    defined = "".join(f'{name}() {{ {shlex.join(map(str, words))} "$@"; }}\n' for name, words in programs.items())
    return host.run("bash", "-c", f"exec 2>&1\n{defined}{FUNCTIONS}{command}\ntrue")


def row(words):
    """All that the first row with these words quotes from a command's output, less its alternatives."""
    cells = [line.split("|")[-3] for line in TEXT.splitlines() if line.startswith("|")]
    choices = (re.findall("`(.*?)`", choice) for cell in cells for choice in cell.split(" or "))
    return next(quoted for quoted in choices if set(words) <= set(quoted))


def await_row(cluster, words, start, names=None):
    """Until one line that the command prints has all that the row quotes. Returns all that it printed."""
    quoted, printed = row(words), [""]

    def says_it():
        printed[0] = run(cluster, start, names)
        return any(all(each in line for each in quoted) for line in printed[0].splitlines())

    try:
        cluster.sandbox.wait(f"{quoted}", says_it, 120)
    finally:
        print(printed[0])
    return printed[0]


def _publish(cluster):
    vms = {}
    for name, machines in cluster.sets.items():
        for machine in machines:
            spec = cluster.state.machines[name]
            where = (
                records.instance_id(spec, int(machine.name[-6:], 36)) if spec.is_set else spec.resource.outputs["id"]
            )
            vms[where] = {"console": machine.console.as_uri(), "shell": machine.command("bash", "-c")}
    groups = {each.get("resourceGroupName"): each.outputs["id"] for each in cluster.state.of("resources:ResourceGroup")}
    blobs.write(path := cluster.azure / "az.json", json.dumps({"vms": vms, "groups": groups}).encode())
    return path
