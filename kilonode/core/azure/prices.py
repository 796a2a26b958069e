"""List prices of Linux VMs, pay as you go. `make prices` writes the table, whose first cell is its date."""

import csv
from functools import cache
from pathlib import Path

from kilonode.core.azure import regions

TABLE = Path(__file__).with_suffix(".csv")
HOURS_PER_MONTH = 730


@cache
def _rows() -> list[list[str]]:
    return list(csv.reader(TABLE.read_text(encoding="utf-8").splitlines()))


def date() -> str:
    return _rows()[0][0]


@cache
def monthly(size: str, location: str) -> float | None:
    """In US dollars."""
    row = next((row for row in _rows() if row[0].lower() == size.lower()), [])
    hourly = dict(zip(_rows()[0], row, strict=False)).get(regions.canonical(location))
    return float(hourly) * HOURS_PER_MONTH if hourly else None
