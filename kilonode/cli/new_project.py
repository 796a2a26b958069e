"""The files that `kilonode init` writes."""

import os
from pathlib import Path

from kilonode import copies
from kilonode.cli.formats.groups import some
from kilonode.core.errors import BadInput

_COPIED = (
    ".github/workflows/deploy.yml",
    ".github/workflows/preview.yml",
    ".gitignore",
    "Makefile",
    "Pulumi.dev.yaml",
    "policies/cluster/PulumiPolicy.yaml",
    "policies/workloads/PulumiPolicy.yaml",
    "stack.schema.json",
)

_PROGRAM = '''\
"""A stack holds a hub, a cluster, or both."""

from kilonode.components.program import main

main()
'''

_PACK = '''\
"""The entry point that Pulumi runs for `--policy-pack policies/{name}`."""

from pathlib import Path

from kilonode.policies.pack import serve

serve("{name}", Path(__file__).resolve().parents[1] / "waivers.yaml")
'''

_REQUIREMENTS = """\
# The release that this project runs. To upgrade, change this line: see README.md.
kilonode @ {pin}

# The libraries that the release was tested with.
"""

_README = """\
# Clusters

Kubernetes clusters on Azure, built by the release of Kilonode that `requirements.txt` pins.

```sh
make preview STACK=dev   # offline, with every policy pack
make up STACK=dev        # deploys to Azure
```

| To | Do |
|---|---|
| Change a cluster | Edit its `Pulumi.STACK.yaml`, and run `.venv/bin/kilonode preview STACK --against HEAD` |
| Upgrade Kilonode | Change the pin in `requirements.txt`, run `make .venv/installed`, and then the same command |
| Get alerts | Set `cluster.alerts.receiver`, and delete the waiver of `alerts-delivered` |
| Add a cluster | Copy `Pulumi.dev.yaml` to `Pulumi.NAME.yaml`, and rename `dev` in its `spokes` |
| Accept a finding | Add it to `policies/waivers.yaml` |
| Add rules | Put a CrossGuard pack in `policies/NAME/`, with a copy of `policies/cluster/PulumiPolicy.yaml` |
| Run plain `pulumi` | Run `make .venv/installed`, which installs a changed pin, and then `.venv/bin/pulumi` |

The manual is installed with the release, in `.venv/lib/python3.*/site-packages/kilonode/template/docs/`. Start with
`tutorial.md`.
"""


def thin(pin: str | None) -> dict[Path, bytes]:
    """A project that pins a release, and holds none of its source."""
    if pin is None:
        raise BadInput(
            "this Kilonode was installed by name, so there is no URL to pin. "
            "Install it from the path or URL of a wheel, from git+URL or from a folder"
        )
    libraries = copies.source("requirements.txt").read_text(encoding="utf-8").splitlines(keepends=True)
    # Each file ends with what belongs to the large samples.
    project = copies.source("Pulumi.yaml").read_text(encoding="utf-8").partition("      spokes:")[0]
    waivers = copies.source("policies/waivers.yaml").read_text(encoding="utf-8").partition("\n# The large samples")[0]
    written = {
        "Pulumi.yaml": f"{project}      spokes: {{}}\n",
        "policies/waivers.yaml": waivers,
        "__main__.py": _PROGRAM,
        "README.md": _README,
        "requirements.txt": _REQUIREMENTS.format(pin=pin) + "".join(line for line in libraries if line[0] != "#"),
        **{f"policies/{name}/__main__.py": _PACK.format(name=name) for name in ("cluster", "workloads")},
    }
    copied = {Path(name): copies.source(name).read_bytes() for name in _COPIED}
    return copied | {Path(name): text.encode() for name, text in written.items()}


def full() -> dict[Path, bytes]:
    """The whole repository but for its tests, so that it needs no installed Kilonode."""
    included = copies.pyproject()["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    found = {}
    for top in (copies.PACKAGE, *map(copies.source, included)):
        for path in (top, *top.rglob("*")):
            name = path.relative_to(top.parent)
            # What the wheel adds to the package is written to the top level only.
            added = any(map(name.is_relative_to, included.values()))
            if path.is_file() and "__pycache__" not in name.parts and not added:
                found[name] = path.read_bytes()
    return found


def write(folder: Path, files: dict[Path, bytes]) -> None:
    """If any file is in the way, none is written."""
    folders = {folder / parent for name in files for parent in name.parents} | set(folder.parents)
    taken = [folder / name for name in files if os.path.lexists(folder / name)]
    taken += [path for path in folders if os.path.lexists(path) and not path.is_dir()]
    if taken:
        raise BadInput(f"{some(sorted(map(str, taken)))} would be overwritten, so nothing was written")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            file.write(content)
