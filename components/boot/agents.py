"""The part of a bake script that installs the services in `kilonode/agents/`."""

from pathlib import Path

from kilonode import core

from .. import comments

_PACKAGE = Path(core.__file__).parents[1]
SOURCE = _PACKAGE / "agents"
_SHARED = ("__init__.py", "client.py", "metadata.py", "service.py")
# Each image gets only its own modules, so that a change to repair bakes no worker image, and reimages no worker.
MODULES = {
    "health": (*_SHARED, "health/*.py"),
    "repair": (
        *_SHARED,
        *("approver.py", "blobs.py", "events.py", "lease.py", "scale_sets.py", "watch.py", "repair/**/*.py"),
    ),
    "audit": (*_SHARED, "blobs.py", "audit/*.py"),
}
LIBRARIES = {"health": ("urllib3",), "repair": ("cryptography", "prometheus-client", "urllib3"), "audit": ("urllib3",)}
_FOLDER = "/usr/local/lib/kilonode"
_LAUNCHER = """\
#!/usr/bin/python3 -IB
import sys
sys.path.append("{folder}")
from kilonode.agents.{service}.main import main
main()
"""


def contents(service: str) -> dict[str, str]:
    paths = sorted(path for pattern in MODULES[service] for path in SOURCE.glob(pattern))
    paths.append(_PACKAGE / "core/names.py")
    return {
        f"{_FOLDER}/{path.relative_to(_PACKAGE.parent)}": comments.python(path.read_text(encoding="utf-8"))
        for path in paths
    } | {f"/usr/local/bin/kilonode-{service}": _LAUNCHER.format(folder=_FOLDER, service=service)}


def install(*services: str) -> str:
    texts = {path: text for service in services for path, text in contents(service).items()}
    packages = sorted({f"python3-{library}" for service in services for library in LIBRARIES[service]})
    folders = sorted({path.rpartition("/")[0] for path in texts})
    written = "".join(f"cat >{path} <<'END'\n{text}END\n" for path, text in texts.items())
    programs = [f"/usr/local/bin/kilonode-{service}" for service in services]
    # Fails the bake if the image's Python cannot run one.
    tried = "".join(f"chmod 755 {program}\n{program} --help >/dev/null\n" for program in programs)
    return f"packages python3 {' '.join(packages)}\nmkdir -p {' '.join(folders)}\n{written}{tried}"
