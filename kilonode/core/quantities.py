"""Kubernetes' amounts, such as 100m and 1Gi, and Go's durations and booleans."""

import re

QUANTITY = re.compile(r"\+?((?:\d{1,30}\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)(m|[kMGTPE]|[KMGTPE]i|)")
_SCALES = {"": 1, "m": 1e-3} | {
    suffix: base**power
    for base, suffixes in ((1000, "k M G T P E"), (1024, "Ki Mi Gi Ti Pi Ei"))
    for power, suffix in enumerate(suffixes.split(), 1)
}
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"(\d+\.?\d*|\.\d+)({'|'.join(_UNITS)})"
DURATION = rf"[-+]?(0|({_PART})+)"
_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLEANS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)


def boolean(text: str) -> bool | None:
    """None for a text, such as `no`, on which a Go program exits."""
    return _BOOLEANS.get(text)


def quantity(value: object) -> float:
    """0 for what is none, since the API server refuses that anyway."""
    found = QUANTITY.fullmatch(str(value).strip())
    return float(found[1]) * _SCALES[found[2]] if found else 0


def seconds(duration: object) -> float:
    length = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, str(duration)))
    return -length if str(duration).startswith("-") else length
