"""This checkout, and copies of it that a test may edit."""

import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def copy_program(folder):
    for name in ("components", "kilonode", "policies"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (*ROOT.glob("Pulumi*.yaml"), ROOT / "__main__.py"):
        shutil.copy(path, folder)
    return folder


def program_files():
    """By path, the text of each file that a project needs to run a program of its own."""
    paths = (path for name in ("components", "kilonode") for path in (ROOT / name).rglob("*"))
    return {path.relative_to(ROOT): path.read_text() for path in paths if path.is_file() and path.suffix != ".pyc"}
