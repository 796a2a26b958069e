"""A finding, and its way to the command.

The engine carries only text from a program or a pack, so a file tells the command what each text stands for.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

VARIABLE = "KILONODE_FINDINGS"
ENFORCED = "KILONODE_PACKS"
"""Set by whatever names the packs to the engine, which does not tell the program of them."""
WAIVERS = "KILONODE_WAIVERS"
"""The waivers of a program that has no packs of its own."""


@dataclass(frozen=True)
class Finding:
    rule: str
    level: str
    """mandatory, advisory or waived."""
    resource: str
    message: str
    file: str | None = None
    line: int | None = None
    urn: str | None = None
    waivable: bool = True

    def json(self) -> dict[str, Any]:
        keys = ("rule", "level", "resource", "message", "file", "line")
        return {key: value for key in keys if (value := getattr(self, key)) is not None}


def record(text: str, **facts: Any) -> str:
    """Returns the text, for the engine."""
    if path := os.environ.get(VARIABLE):
        with Path(path).open("ab", buffering=0) as file:  # One write, as several processes share the file.
            file.write(json.dumps([text.strip(), facts]).encode() + b"\n")
    return text


def read(path: Path) -> dict[str, Any]:
    return dict(map(json.loads, path.read_bytes().splitlines()))
