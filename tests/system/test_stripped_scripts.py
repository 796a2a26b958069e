"""bash's own reading of each script, with and without its comments. Needs bash 5."""

import subprocess
from pathlib import Path

import pytest

from kilonode.components import comments

SCRIPTS = sorted(Path(comments.__file__).parent.rglob("*.sh"))


def parsed(script):
    printed = subprocess.run(["bash"], input=f"f() {{\n{script}\n}}; declare -f f", capture_output=True, text=True)
    assert (printed.returncode, printed.stderr) == (0, "")
    return printed.stdout


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.name)
def test_bash_reads_a_script_the_same_without_its_comments(path):
    text = path.read_text()
    assert comments.strip("a.sh", text) != text
    assert parsed(comments.strip("a.sh", text)) == parsed(text)
