"""The release of Kilonode that a project pins in requirements.txt, and how to run that release.

A pin is a URL that pip installs. Kilonode is on no index, so its bare name would fetch someone else's package.
"""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from kilonode import copies
from kilonode.core import cache, processes
from kilonode.core.errors import BadInput, ToolFailed

_RUNNING = "KILONODE_RELEASE"
_NAMED = re.compile(r"kilonode\s*@\s*(\S+)", re.IGNORECASE)
# The name with a version, or a path or URL that has the name in it.
_OTHER_FORMS = re.compile(r"kilonode(?![\w.-])|(-e\s*|--editable[\s=]+)?[\w+:.-]*/.*kilonode|kilonode-.*\.whl$", re.I)
_EXACT = re.compile(r"git\+.*@[0-9a-f]{40}(#subdirectory=.*)?|.*#sha256=[0-9a-f]{64}(&subdirectory=.*)?")
# A command's stand-ins serve one version of each provider, and the Azure SDK takes minutes to install.
_PROVIDER_SDKS = re.compile(r"pulumi[-_](azure[-_]native|kubernetes|random|tls)", re.IGNORECASE)


@dataclass(frozen=True)
class Release:
    pin: str | None = None
    """Exact, and without credentials. None for a project that has no pin."""
    moves: bool = False
    """Whether the same line of requirements.txt can name other code tomorrow."""
    package: Path = copies.PACKAGE
    variables: dict[str, str] = field(default_factory=dict)
    """Make Python import this release. Empty for the one that is running."""


def running() -> str | None:
    """The pin of the running release. None if it was installed by name, which leaves no record (PEP 610)."""
    if pin := os.environ.get(_RUNNING):
        return pin
    if not copies.IN_WHEEL:
        return copies.PACKAGE.parent.as_uri()
    for found in metadata.distributions(name="kilonode", path=[str(copies.PACKAGE.parent)]):
        if record := found.read_text("direct_url.json"):
            return from_direct_url(json.loads(record))
    return None


def from_direct_url(record: dict[str, Any]) -> str:
    url, fragment = _public(record["url"]), []
    if vcs := record.get("vcs_info"):
        url = _with_host(f"{vcs['vcs']}+{url}@{vcs['commit_id']}")
    if digest := record.get("archive_info", {}).get("hashes", {}).get("sha256"):
        fragment.append(f"sha256={digest}")
    if "subdirectory" in record:
        fragment.append(f"subdirectory={record['subdirectory']}")
    return f"{url}#{'&'.join(fragment)}" if fragment else url


def release(root: Path) -> Release:
    """The release that the project in `root` pins. Unless it is the running one, it is installed into the cache."""
    lines = _requirements(root)
    line = next((line for line in lines if _OTHER_FORMS.match(line)), None)
    if line is None or (root / "kilonode/__init__.py").is_file():
        return Release()
    line = _with_host(line)
    if not (named := _NAMED.fullmatch(line)):
        raise BadInput(
            "requirements.txt: write Kilonode's line as `kilonode @ URL`, with the URL of a wheel, of a git commit "
            "(git+URL@COMMIT) or of a folder (file:///PATH). Kilonode is on no index, so never install it by name"
        )
    pin = _public(named[1])
    moves = not _EXACT.fullmatch(pin)
    if moves and not _folder(pin):
        pin = _resolve(line, root)
    folder = _folder(pin)
    # A folder may have changed since the running release was installed from it.
    is_running = folder == copies.PACKAGE.parent if folder else pin == running()
    if is_running:
        return Release(pin, moves)

    wanted = [*([] if folder else [line]), *filter(_is_lacking, lines)]
    paths = [*filter(None, [folder]), *([_install(pin, wanted, root)] if wanted else [])]
    search = os.pathsep.join(filter(None, [*map(str, paths), os.environ.get("PYTHONPATH")]))
    return Release(pin, moves, paths[0] / "kilonode", {"PYTHONPATH": search, _RUNNING: pin})


def _requirements(root: Path) -> list[str]:
    path = root / "requirements.txt"
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    return [re.sub(r"(^|\s)#.*", "", line).strip() for line in re.sub(r"\\\n", "", text).splitlines()]


def _public(url: str) -> str:
    """Without what may be a credential: a password, a user name other than `git`, and a query."""
    return re.sub(r"(?<=://)(?!git@[^/@]*/)[^/]*@|\?[^#]*", "", url)


def _with_host(text: str) -> str:
    """The pip that comes with Python 3.11 refuses a named requirement whose git URL has no host."""
    return text.replace("git+file:///", "git+file://localhost/")


def _folder(pin: str) -> Path | None:
    """A checkout can be imported where it is."""
    path = Path(unquote(urlsplit(pin).path)).resolve()
    return path if pin.startswith("file:///") and (path / "kilonode/__init__.py").is_file() else None


def _is_lacking(line: str) -> bool:
    """Whether the line pins a library that is not installed at that version."""
    pinned = re.fullmatch(r"([\w.-]+)==(\S+)", line)
    if not pinned or _PROVIDER_SDKS.fullmatch(pinned[1]):
        return False
    return next((found.version for found in metadata.distributions(name=pinned[1])), None) != pinned[2]


def _resolve(line: str, root: Path) -> str:
    """Asks pip what a tag, a branch or a wheel without a hash names today."""
    report = json.loads(_pip([line], root, "--dry-run", "--ignore-installed", "--report=-"))
    return from_direct_url(report["install"][0]["download_info"])


def _install(pin: str, lines: list[str], root: Path) -> Path:
    def fill(folder: Path) -> None:
        print(f"Installing {pin} into the cache", file=sys.stderr)
        _pip(lines, root, "--no-compile", f"--target={folder}")

    # Each revision is exported to a new folder, and may hold its wheel.
    key = [pin.replace(root.as_uri(), ""), sys.version, *(line for line in lines if not _NAMED.match(line))]
    return cache.folder(f"pins/{cache.digest(part.encode() for part in key)}", fill)


def _pip(lines: list[str], root: Path, *arguments: str) -> str:
    # In a file, pip fills in ${VARIABLES}, and no credential shows in the list of processes.
    with processes.scratch() as scratch:
        (file := scratch / "requirements.txt").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        command = [sys.executable, "-P", "-m", "pip", "install", "--quiet", "--no-deps", "--no-input", *arguments]
        command += ["--disable-pip-version-check", f"--requirement={file}"]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = os.environ | {"TMPDIR": str(scratch)}
        # SSH may ask for a passphrase.
        with processes.started(command, terminal=True, cwd=root, env=environment, **streams) as pip:
            output, errors = pip.communicate()
    if pip.returncode:
        said = re.sub(r"(://|\?)\S+", lambda url: _public(url[0]), errors.strip()[-4000:])
        raise ToolFailed(f"pip could not install what requirements.txt pins:\n{said}")
    return str(output)
