"""What each release's programs accept. A line of accepted/ has a name, a type and, unless all have it, the releases."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from kilonode.core.errors import suggest
from kilonode.core.quantities import DURATION

FOLDER = Path(__file__).with_name("accepted")
UNCHECKED = "!"
"""After a name, passes it on without a look at the table."""

_NUMBER = r"(\d+\.?\d*|\.\d+)"
_TRUE, _FALSE = "1|t|T|true|TRUE|True", "0|f|F|false|FALSE|False"
# As Go parses them. A feature gate that is locked has its one value as its type.
TYPES = {
    "any": (".*", "anything"),
    "string": (".*", "text"),
    "bool": (f"{_TRUE}|{_FALSE}", "true or false"),
    "true": (_TRUE, "true, to which it is locked"),
    "false": (_FALSE, "false, to which it is locked"),
    "int": (r"[-+]?(0|[1-9](_?\d){0,18})", "a whole number, with no leading zero"),
    "int32": (r"[-+]?(0|[1-9](_?\d){0,9})", "a whole number below 2^31, with no leading zero"),
    "uint": (r"0|[1-9](_?\d){0,19}", "a whole number from 0, with no leading zero"),
    "float": (rf"[-+]?{_NUMBER}([eE][-+]?\d+)?", "a number"),
    "duration": (DURATION, "a duration with a unit, such as 90s or 1h30m"),
}
WHOLE = {"int": 2**63, "int32": 2**31, "uint": 2**64}
"""The types of whole numbers, each with its bound."""


@cache
def table(name: str, minor: str) -> dict[str, str]:
    rows = map(str.split, (FOLDER / f"{name}.txt").read_text(encoding="utf-8").splitlines())
    return {key: kind for key, kind, *minors in rows if minor in minors or not minors}


def lacking(what: str, name: str, known: list[str] | dict[str, str]) -> str:
    return f"{what} {name}" + (suggest(name, known) or f"; to pass it unchecked, put {UNCHECKED} after the key")


def type_error(kind: str, text: str) -> str | None:
    """It does not quote the value, which may be a credential."""
    pattern, wanted = TYPES[kind]
    fits = re.fullmatch(pattern, text, re.ASCII | re.DOTALL) and (kind not in WHOLE or abs(int(text)) < WHOLE[kind])
    return None if fits else f"wanted {wanted}"


def suite_errors(suites: Iterable[str], minor: str) -> list[str]:
    known = table("cipher-suites", minor)
    return [lacking("Go has no cipher suite", suite, known) for suite in suites if suite not in known]


def gate_errors(gates: dict[str, str], minor: str, of: str = "feature-gates") -> list[str]:
    known = {"AllAlpha": "bool", "AllBeta": "bool"} | table(of, minor)
    return [
        f"{name}: {error}" if name in known else lacking(f"Kubernetes {minor} has no feature gate", name, known)
        for name, value in gates.items()
        if name not in known or (error := type_error(known[name], value))
    ]
