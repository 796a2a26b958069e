"""Completes the files in units/ with their arguments."""

import re
from collections.abc import Iterable, Mapping

from ..config.values import as_text
from .cloud_config import Files, source


class WithVariables(str):
    """An argument of ours in which systemd expands ${VARIABLES}. Any other argument reaches the program as it is."""


def spelled(values: Mapping[str, object]) -> dict[str, list[str]]:
    """Every value of each flag, as its program gets it. A list repeats its flag."""
    listed = {name: value if isinstance(value, list) else [value] for name, value in values.items()}
    return {name: [one if isinstance(one, str) else str(as_text(one)) for one in listed[name]] for name in listed}


def flags(values: Mapping[str, object]) -> list[str]:
    def flag(name: str, value: str) -> str:
        return WithVariables(f"--{name}={value}") if isinstance(value, WithVariables) else f"--{name}={value}"

    return [flag(name, one) for name, texts in spelled(values).items() for one in texts]


def _quoted(argument: str) -> str:
    if isinstance(argument, WithVariables) or re.fullmatch(r"[-\w./:=,@+]+", argument):
        return argument
    return '"' + argument.translate(str.maketrans({"\\": r"\\", '"': r"\"", "%": "%%", "$": "$$"})) + '"'


def unit(name: str, arguments: Iterable[str] = ()) -> Files:
    added = "".join(f" \\\n  {_quoted(argument)}" for argument in arguments)
    text = re.sub(r"(?m)^ExecStart=.*", lambda line: line[0] + added, source(f"units/{name}"))
    return {f"/etc/systemd/system/{name}": text}
