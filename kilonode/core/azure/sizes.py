"""VM sizes, from the size pages and retirement notices of Azure's compute documentation."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

# An API server's heap grew linearly to 70 GB at 7,500 nodes. Half as much again absorbs the clients of one that fails.
API_SERVER_GIB_PER_NODE = 1.5 * 70e9 / 7_500 / 2**30


@dataclass(frozen=True)
class Retirement:
    """The end of a series. From `closed`, new subscriptions cannot deploy it and old ones get no more quota."""

    retired: date
    successor: str
    closed: date | None = None


@dataclass(frozen=True)
class Size:
    name: str
    family: str
    """The name under which Azure counts its vCPU quota."""
    vcpus: int
    memory_gib: int
    local_disk_gib: int
    """Each of the local disks that a worker uses, or 0."""
    gpus: int = 0
    generation: int = 2
    """The newest Hyper-V generation that it boots."""
    premium_storage: bool = True
    accelerated_networking: bool = True
    retirement: Retirement | None = None
    local_disks: int = 1
    """How many it has of those."""
    infiniband_ports: int = 0
    infiniband_rate: int = 0
    """Of each port, in Gb/s. 0 where it is not known."""
    nccl_topology: str = ""
    """The name of Microsoft's topology file for it."""

    @property
    def store_gib(self) -> int:
        """Of a worker, which stripes its local disks."""
        return self.local_disk_gib * self.local_disks

    @property
    def disk_controller(self) -> str:
        """Of its managed disks. From v6 on, a size has only NVMe."""
        return "NVMe" if self.name.endswith(("_v6", "_v7")) else "SCSI"


def _series(family: str, shapes: dict[str, tuple[int, int, int, int]], **traits: Any) -> list[Size]:
    return [replace(Size(f"Standard_{name}", family, *shape), **traits) for name, shape in shapes.items()]


# By vCPUs: how many local NVMe disks a D or E size of v6 or v7 has, and the GiB of each.
_NVME = {2: (1, 110), 4: (1, 220), 8: (1, 440), 16: (2, 440), 20: (2, 550), 32: (4, 440), 48: (6, 440), 64: (4, 880)}
_NVME |= {96: (6, 880), 128: (4, 1760), 160: (4, 2200), 192: (6, 1760)}
# Each series with a local disk: its further vCPU counts, its quota family, and that of its twin without one.
_GENERAL = {
    "Dds_v5": ((), "standardDDSv5Family", "standardDSv5Family"),
    "Dlds_v5": ((), "standardDLDSv5Family", "standardDLSv5Family"),
    "Dads_v5": ((), "standardDADSv5Family", "standardDASv5Family"),
    "Eds_v5": ((20,), "standardEDSv5Family", "standardESv5Family"),
    "Eads_v5": ((20,), "standardEADSv5Family", "standardEASv5Family"),
    "Dds_v6": ((128, 192), "StandardDdsv6Family", "StandardDsv6Family"),
    "Dlds_v6": ((128,), "StandardDldsv6Family", "StandardDlsv6Family"),
    "Dads_v6": ((), "standardDadv6Family", "standardDav6Family"),
    "Dalds_v6": ((), "standardDaldv6Family", "standardDalv6Family"),
    "Eds_v6": ((20, 128), "StandardEdsv6Family", "StandardEsv6Family"),
    "Eads_v6": ((20,), "standardEadv6Family", "standardEav6Family"),
    "Dds_v7": ((128, 192), "StandardDdsv7Family", "StandardDsv7Family"),
    "Dlds_v7": ((128, 192), "StandardDldsv7Family", "StandardDlsv7Family"),
    "Dads_v7": ((128, 160), "StandardDadsv7Family", "StandardDasv7Family"),
    "Dalds_v7": ((128, 160), "StandardDaldsv7Family", "StandardDalsv7Family"),
    "Eds_v7": ((20, 128, 192), "StandardEdsv7Family", "StandardEsv7Family"),
    "Eads_v7": ((128, 160), "StandardEadsv7Family", "StandardEasv7Family"),
}
_CAPPED_MEMORY = dict.fromkeys(("Eds_v5", "Eads_v5", "Eads_v6"), 672)


def _general() -> Iterator[Size]:
    for series, (further, family, twin) in _GENERAL.items():
        gib_per_vcpu = 8 if series[0] == "E" else 2 if "l" in series else 4
        for n in sorted((2, 4, 8, 16, 32, 48, 64, 96, *further)):
            memory = min(n * gib_per_vcpu, _CAPPED_MEMORY.get(series, n * gib_per_vcpu))
            disks, gib = (1, 75 * n // 2) if series.endswith("v5") else _NVME[n]
            name = f"Standard_{series[0]}{n}{series[1:]}"
            yield Size(name, family, n, memory, gib, local_disks=disks)
            yield Size(name.replace("ds_", "s_"), twin, n, memory, 0)


_DV2_END = Retirement(date(2028, 5, 1), "Standard_E20ds_v5", closed=date(2026, 7, 1))
_ND_V4 = {"infiniband_ports": 8, "infiniband_rate": 200, "nccl_topology": "ndv4"}
_ND_V5 = {"infiniband_ports": 8, "infiniband_rate": 400, "nccl_topology": "ndv5", "local_disks": 8}

# Each shape is (vCPUs, memory in GiB, each local disk in GiB, GPUs).
_SIZES = [
    *_general(),
    *(
        Size(f"Standard_L{8 * n}s_v3", "standardLSv3Family", 8 * n, 64 * n, 1788, local_disks=n)
        for n in (1, 2, 4, 6, 8, 10)
    ),
    *_series(
        "standardDv2Family",
        {"D13_v2": (8, 56, 400, 0), "D14_v2": (16, 112, 800, 0), "D15_v2": (20, 140, 1000, 0)},
        generation=1,
        premium_storage=False,
        retirement=_DV2_END,
    ),
    *_series("standardDSv2Family", {"DS15_v2": (20, 140, 280, 0)}, retirement=_DV2_END),
    *_series(
        "standardNCFamily",
        {"NC24": (24, 224, 1440, 4), "NC24r": (24, 224, 1440, 4)},
        generation=1,
        premium_storage=False,
        accelerated_networking=False,
        retirement=Retirement(date(2023, 9, 6), "Standard_NC24ads_A100_v4"),
    ),
    *_series(
        "standardNCSv3Family",
        {"NC24s_v3": (24, 448, 2948, 4)},
        accelerated_networking=False,
        retirement=Retirement(date(2025, 9, 30), "Standard_NC24ads_A100_v4"),
    ),
    *_series(
        "Standard NCASv3_T4 Family",
        {
            "NC4as_T4_v3": (4, 28, 176, 1),
            "NC8as_T4_v3": (8, 56, 352, 1),
            "NC16as_T4_v3": (16, 110, 352, 1),
            "NC64as_T4_v3": (64, 440, 2816, 4),
        },
    ),
    *(
        Size(f"Standard_NC{24 * n}ads_A100_v4", "StandardNCADSA100v4Family", 24 * n, 220 * n, 894, n, local_disks=n)
        for n in (1, 2, 4)
    ),
    *_series(
        "StandardNCadsH100v5Family", {"NC40ads_H100_v5": (40, 320, 3576, 1), "NC80adis_H100_v5": (80, 640, 7152, 2)}
    ),
    # Its page lists one disk of 6,000 GiB. A running VM has eight NVMe disks, beside a SCSI disk of 2.8 TiB.
    *_series("Standard NDASv4_A100 Family", {"ND96asr_v4": (96, 900, 894, 8)}, local_disks=8, **_ND_V4),
    *_series("standard NDAMSv4_A100Family", {"ND96amsr_A100_v4": (96, 1800, 6400, 8)}, **_ND_V4),
    *_series("standardNDSH100v5Family", {"ND96isr_H100_v5": (96, 1900, 3500, 8)}, **_ND_V5),
    *_series("standardNDISRH200V5Family", {"ND96isr_H200_v5": (96, 1850, 3500, 8)}, **_ND_V5),
]

SIZES = {size.name: size for size in _SIZES}
_BY_LOWER_NAME = {name.lower(): size for name, size in SIZES.items()}

TAG = "kilonode-size"
"""A machine of a size that its stack describes carries the shape in this tag, for the rules and the plan."""
_TAGGED = {"family": str, "vcpus": int, "memory_gib": int, "local_disk_gib": int, "gpus": int, "infiniband_ports": int}


def tags(size: Size) -> dict[str, str]:
    return {} if SIZES.get(size.name) == size else {TAG: json.dumps({key: getattr(size, key) for key in _TAGGED})}


def find(name: str, tag: object = None) -> Size | None:
    """Looks a size up as Azure does, in any letter case. `tag` is the value of a machine's `TAG`."""
    if not isinstance(tag, str):
        return _BY_LOWER_NAME.get(name.lower())
    try:
        shape = json.loads(tag)
        return Size(name, **{key: kind(shape[key]) for key, kind in _TAGGED.items()})
    except (ValueError, TypeError, KeyError):
        return None
