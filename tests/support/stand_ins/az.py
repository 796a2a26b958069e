"""az.py RECORDS ARGUMENT...: the Azure CLI, as far as the functions of docs/troubleshooting.md call it."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

KEPT_BYTES = 4096
KINDS = {"vm": "virtualMachines", "vmss": "virtualMachineScaleSets"}


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("records", type=Path)
    parser.add_argument("words", nargs="+")
    for flag in ("name", "method", "url", "ids", "command-id", "scripts", "query", "output"):
        parser.add_argument(f"--{flag}")
    given = parser.parse_args()
    records = json.loads(given.records.read_bytes())
    match given.words, given.query, given.output:
        case ["group", "show"], "id", "tsv":
            print(records["groups"][given.name])
        case ["rest"], "serialConsoleLogBlobUri", "tsv" if given.method == "post":
            print(records["vms"][given.url.partition("/retrieveBootDiagnosticsData?api-version=")[0]]["console"])
        case [kind, "run-command", "invoke"], "value[0].message", "tsv" if given.ids.split("/")[7] == KINDS[kind]:
            done = subprocess.run([*records["vms"][given.ids]["shell"], given.scripts], capture_output=True, text=True)
            print(f"Enable succeeded: \n[stdout]\n{done.stdout[-KEPT_BYTES:]}\n[stderr]\n{done.stderr[-KEPT_BYTES:]}")
        case _:
            sys.exit(f"the stand-in for az lacks {sys.argv[2:]}")


if __name__ == "__main__":
    main()
