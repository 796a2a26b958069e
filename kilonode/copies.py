"""Finds the files of the repository that a project gets a copy of."""

import tomllib
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parent
IN_WHEEL = (PACKAGE / "template").is_dir()


def source(name: str) -> Path:
    """A file or folder of the repository: in the wheel, or else in the checkout that this runs from."""
    if not IN_WHEEL:
        return PACKAGE.parent / name
    return path if (path := PACKAGE / "template" / name).exists() else PACKAGE / name


def pyproject() -> dict[str, Any]:
    return tomllib.loads(source("pyproject.toml").read_text(encoding="utf-8"))
