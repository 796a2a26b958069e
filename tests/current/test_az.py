"""The real Azure CLI reads each `az` command in the docs' shell blocks. It has no network, and stops at the login."""

import re
import shlex
import subprocess
import sys

import pytest

from kilonode.core import cache
from tests.support.cluster.troubleshooting import FUNCTIONS
from tests.support.project import ROOT

RELEASE = "azure-cli==2.91.0"
DOCS = ROOT / "docs"
# Prints what `az group show` would, and records its arguments.
RECORDER = """az() {
  echo "${*@Q}" >&2
  echo /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/group
}
curl() { :; }
pulumi() { echo output; }
"""
CALLS = "for name in etcd-main-0 api-000000 cpu-0-00000a; do console $name; on $name true; done"


def commands():
    text = "".join(page.read_text(encoding="utf-8") for page in sorted(DOCS.rglob("*.md"))).replace("\\\n", "")
    lines = re.findall(r"(?m)^(az [^|\n]*)$", "".join(re.findall(r"(?s)```sh\n(.*?)```", text)))
    script = "\n".join([RECORDER, FUNCTIONS, CALLS, *lines])
    recorded = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=True).stderr
    return [shlex.split(line) for line in sorted(set(recorded.splitlines()))]


@pytest.fixture(scope="module")
def az(tmp_path_factory):
    def install(folder):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*pip, f"--target={folder}", RELEASE], check=True)

    environment = {
        "PYTHONPATH": str(cache.folder(f"pip/{RELEASE}", install)),
        "PATH": "/usr/bin",
        "HOME": str(tmp_path_factory.mktemp("home")),
        "AZURE_CORE_COLLECT_TELEMETRY": "no",
        "AZURE_EXTENSION_USE_DYNAMIC_INSTALL": "no",
    }

    def run(*arguments):
        command = ["unshare", "--net", sys.executable, "-S", "-m", "azure.cli", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False).stderr

    return run


@pytest.mark.parametrize("arguments", commands(), ids=lambda arguments: " ".join(arguments[:3]))
def test_it_lacks_only_a_login_or_a_yes(az, arguments):
    assert re.search("az login|prompt for confirmation", az(*arguments))


@pytest.mark.parametrize("mistake", ["--nmae=a", "--query=[.a"])
def test_a_mistake_is_found_before_the_login(az, mistake):
    said = az("group", "show", "--name=a", mistake)
    assert "ERROR" in said and "az login" not in said
