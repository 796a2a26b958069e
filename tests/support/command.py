"""The installed `kilonode` command."""

import subprocess
import sys
from pathlib import Path

from tests.support.project import ROOT

KILONODE = Path(sys.executable).with_name("kilonode")


def kilonode(*arguments, cwd=ROOT):
    command = [KILONODE, *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
