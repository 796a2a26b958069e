"""Writes components/passthrough/accepted/ from the programs of each release. `make tables AUTOSCALER=CLONE` runs it.

The autoscaler has no Go module to build, so its flags are read from the release branches of a clone of its repository.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from generators import upstream
from kilonode.components.passthrough.tables import FOLDER
from kilonode.components.releases import RELEASES

_DESCRIBE = Path(__file__).with_name("describe")
# containerd moves these sections of a version 2 config to their present places.
_MOVED = re.compile(r"^plugins/io\.containerd\.cri\.v1\.(runtime|images)/")
_CRI = "plugins/io.containerd.grpc.v1.cri/"
_RENAMED = {
    "sandbox_image": "string",
    "containerd/snapshotter": "string",
    "containerd/disable_snapshot_annotations": "bool",
    "containerd/discard_unpacked_layers": "bool",
    "containerd/runtimes/*/sandbox_mode": "string",
}


Rows = set[tuple[str, ...]]


def describer(name: str) -> upstream.Packages:
    return {"describe": [_DESCRIBE / f"{name}.go", _DESCRIBE / "keys.go"]}


def described(minor: str) -> Rows:
    """Rows of table, name and type."""
    folders = (
        upstream.kubernetes(minor, describer("kubernetes")),
        upstream.build("go.etcd.io/etcd/server/v3", upstream.ETCD, describer("etcd")),
        upstream.build("github.com/containerd/containerd/v2", upstream.CONTAINERD, describer("containerd")),
    )
    lines = "".join(subprocess.check_output([folder / "describe"], text=True) for folder in folders).splitlines()
    rows = {(table, name.lstrip("/"), kind) for table, name, kind in (line.split(" ", 2) for line in lines)}
    # A plugin that is not built in takes no config.
    rows -= {("containerd", "plugins/*", "any")}
    if RELEASES[minor].containerd_config == 2:
        # One key is in both sections, and the images' is the older.
        moved = {_MOVED.sub(_CRI, name): kind for _, name, kind in sorted(rows, reverse=True) if _MOVED.match(name)}
        moved |= {_CRI + name: kind for name, kind in _RENAMED.items()}
        rows |= {("containerd", *row) for row in moved.items()}
    return {(table, name, _plain(kind)) for table, name, kind in rows}


def autoscaler(clone: str, minor: str) -> Rows:
    """Its source has its own flags. Those of its libraries are in its FAQ, which older branches let go stale."""

    def read(minor: str, path: str) -> str:
        branches = subprocess.check_output(["git", "-C", clone, "for-each-ref", "--format=%(refname)"], text=True)
        branch = next(ref for ref in branches.split() if ref.endswith(f"/cluster-autoscaler-release-{minor}"))
        return subprocess.check_output(["git", "-C", clone, "show", f"{branch}:cluster-autoscaler/{path}"], text=True)

    def own(minor: str) -> dict[str, str]:
        defined = r'(?:flag\.(\w+?)(?:Var)?|\w+Flag)\(\s*(?:&[\w.]+, )?"([-\w]+)"'
        return {name: _plain(kind) for kind, name in re.findall(defined, read(minor, "config/flags/flags.go"))}

    *_, newest = RELEASES
    listed = set(re.findall(r"(?m)^\| `([-\w]+)` \|", read(newest, "FAQ.md")))
    flags = dict.fromkeys(listed - own(newest).keys(), "string") | {"v": "uint"} | own(minor)
    return {("cluster-autoscaler", name.replace("_", "-"), kind) for name, kind in flags.items()}


def _plain(kind: str) -> str:
    kind = kind.lower().replace("level", "uint")
    found = re.fullmatch(r"(any|bool|duration|false|float|int32|int|true|uint)\d*", kind)
    return found[1] if found else "string"


def main(clone: str) -> None:
    tables: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for minor in RELEASES:
        for table, name, kind in described(minor) | autoscaler(clone, minor):
            tables[table][name, kind].append(minor)
    for table, rows in tables.items():
        lines = (" ".join(row if minors == list(RELEASES) else [*row, *minors]) for row, minors in sorted(rows.items()))
        (FOLDER / f"{table}.txt").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main(sys.argv[1])
