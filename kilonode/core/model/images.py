"""The Image Builder templates that bake a machine's image, and what they run."""

import re
from functools import lru_cache
from typing import Any

from kilonode.core.model.azure import among, upstream
from kilonode.core.model.resources import Resource, Stack, Unknown, each, peek
from kilonode.core.model.text import decode, unpacked, without_comments

TEMPLATE = "virtualmachineimages:VirtualMachineImageTemplate"
_PIPED = re.compile(r"echo (?P<data>[A-Za-z0-9+/=]+) \| base64 -d > ?(?P<path>\S+)")


def templates(machine: Resource, image: Any, stack: Stack) -> list[Resource]:
    if isinstance(image, Unknown):
        return among(upstream([machine]), TEMPLATE)
    return [
        template
        for template in among(stack.resources, TEMPLATE)
        for target in template.each("distribute")
        if f"{image}/".lower().startswith(f"{peek(target, 'galleryImageId')}/".lower())
    ]


def commands(template: Resource) -> list[str]:
    return [str(line) for step in template.each("customize") for line in each(step, "inline")]


def written(command: str) -> dict[str, str]:
    """By its path, the file that a command carries in base64. Raises ValueError where that is not valid."""
    piped = _PIPED.fullmatch(command)
    return {piped["path"]: decode(piped["data"], "base64")} if piped else {}


@lru_cache(maxsize=16)
def script(lines: tuple[str, ...]) -> str:
    """The commands and all that they hold in base64, without comments, or a script that they write and never run."""

    def is_idle(line: str) -> bool:
        piped = _PIPED.fullmatch(line)
        if not piped or not piped["data"].startswith("IyE"):  # `#!` in base64
            return False
        return not any(piped["path"].rpartition("/")[2] in other for other in lines if other != line)

    return without_comments(unpacked("\n".join(line for line in lines if not is_idle(line))))
