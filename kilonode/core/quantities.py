"""Kubernetes' amounts, such as 100m and 1Gi, and Go's durations."""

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


def quantity(value: object) -> float:
    """0 for what is none, since the API server refuses that anyway."""
    found = QUANTITY.fullmatch(str(value).strip())
    return float(found[1]) * _SCALES[found[2]] if found else 0


def seconds(duration: object) -> float:
    length = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, str(duration)))
    return -length if str(duration).startswith("-") else length
