"""Writes kilonode/core/azure/prices.csv, from the copy of Azure's retail prices that its Karpenter provider keeps."""

import re
import subprocess
import sys

from kilonode.core.azure import prices, regions, sizes

source = subprocess.check_output(
    ["git", "-C", sys.argv[1], "show", "HEAD:pkg/providers/pricing/zz_generated.pricing.go"], text=True
)
by_region = {
    region: dict(re.findall(r'"(\S+)": +([\d.]+)', listed))
    for region, listed in re.findall(r'(?s)Prices\["(\w+)"\] = map\[string\]float64\{(.*?)\}', source)
    if region in regions.ZONAL | regions.WITHOUT_ZONES
}
rows = [[re.findall(r"generated at ([\d-]+)", source)[0], *by_region]]
rows += [
    [size, *(f"{float(each[size]):g}" if size in each else "" for each in by_region.values())] for size in sizes.SIZES
]
prices.TABLE.write_text("".join(",".join(row) + "\n" for row in rows))
