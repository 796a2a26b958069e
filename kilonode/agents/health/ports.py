"""The InfiniBand ports."""

import json
import re
import time
from contextlib import suppress
from pathlib import Path

from kilonode.core import names

from ..service import write
from .problem import Problem, broken

# A port flaps once it has gone down this often in this time.
_FLAPS, _FLAP_SECONDS = 3, 3600


class Ports:
    def __init__(self, wanted: int, rate: int, record: Path, devices: Path = Path("/sys/class/infiniband")) -> None:
        """`rate` is in Gb/s, or 0 if it is not known. `record` keeps when each port went down."""
        self._wanted, self._rate, self._record, self._devices = wanted, rate, record, devices
        self._downs: dict[str, list[float]] = json.loads(record.read_bytes()) if record.exists() else {}
        self._last: dict[str, tuple[bool, int]] = {}

    def check(self) -> Problem | None:
        rates = {}
        for port in sorted(self._devices.glob("*/ports/*")):
            # The Ethernet adapter may be an RDMA device too.
            if _read(port / "link_layer") == "InfiniBand":
                name, is_active = port.parents[1].name, _read(port / "state").startswith("4:")
                self._note(name, is_active, _number(port / "counters/link_downed"))
                if is_active:
                    rates[name] = _number(port / "rate")

        since = time.monotonic() - _FLAP_SECONDS
        if flapping := [name for name, downs in self._downs.items() if sum(when > since for when in downs) >= _FLAPS]:
            message = f"{', '.join(flapping)} went down {_FLAPS} times within an hour"
            return Problem(names.PORTS_DEGRADED, "PortFlapping", message)
        if len(rates) < self._wanted:
            message = f"{len(rates)} of {self._wanted} InfiniBand ports are active"
            return Problem(names.PORTS_DEGRADED, "PortDown", message)
        full = self._rate or max(rates.values())
        if slow := [f"{name} runs at {rate}" for name, rate in rates.items() if 0 < rate < full]:
            return Problem(names.PORTS_DEGRADED, "PortSlow", f"{', '.join(slow)} of {full} Gb/s")
        return None if all(rates.values()) else broken("PortRate", "a port's rate cannot be read")

    def _note(self, name: str, is_active: bool, counter: int) -> None:
        """The counter also has the flaps that are too short to see, but a virtual port may lack it."""
        was_active, counted = self._last.get(name, (False, counter))
        self._last[name] = is_active, counter
        if new := min(counter - counted, _FLAPS) if counter else int(was_active and not is_active):
            self._downs[name] = (self._downs.get(name, []) + [time.monotonic()] * new)[-_FLAPS:]
            write(self._record, self._downs)


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""


def _number(path: Path) -> int:
    return int(found[0]) if (found := re.match(r"\d+", _read(path))) else 0
