"""What an offline deployment follows from, so that the cache can name it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from kilonode import copies
from kilonode.core import cache, manifests
from kilonode.core.stack_files import entries, qualified
from kilonode.offline import engine, plugins
from kilonode.offline.project import Project, Settings

_NOT_THE_PROGRAM = {"__pycache__", "benchmarks", "build", "dist", "docs", "policies", "tests", "venv"}


def tools(project: Project) -> Iterator[bytes]:
    """All outside a project that its offline deployment follows from."""
    cli = engine.executable().resolve()
    yield f"{cli} {cli.stat().st_mtime} {[plugins.version(name) for name in plugins.MODULES]}".encode()
    # Whole packages, since the program imports much of the command, and bakes its agents into the images.
    yield from _contents(copies.PACKAGE)
    if not (project.root / "kilonode/__init__.py").is_file():
        # By content, since a pinned folder changes under one pin.
        release = project.release.package
        yield from _contents(release)
        if not (release / "components").is_dir():
            yield from _contents(release.with_name("components"))


def _contents(folder: Path) -> Iterator[bytes]:
    return (
        path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file() and "__pycache__" not in path.parts
    )


def fingerprint(project: Project, stack: str, sets: Sequence[str] = ()) -> str:
    """Changes whenever a stack's offline deployment could. A folder of jobs in the project is no part of that."""
    settings = project.settings(stack, sets)
    files = [*map(project.stack_file, filter(None, [stack, settings.hub])), project.root / "Pulumi.yaml"]
    for folder, folders, names in os.walk(project.root):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_THE_PROGRAM)
        folders[:] = [name for name in folders if not name.endswith(".egg-info")]
        # The top folder also holds other stacks' settings, and whatever the user saves there.
        inner = Path(folder) != project.root
        files += [Path(folder, name) for name in sorted(names) if inner or name.endswith(".py")]
    files = _read_by_the_program(files, project.root) + list(_manifests(project, settings))
    parts = (part for path in files if path.is_file() for part in (os.fsencode(path.name), path.read_bytes()))
    return cache.digest([*tools(project), *parts, *map(str.encode, (stack, *sets))])


def _read_by_the_program(files: list[Path], root: Path) -> list[Path]:
    """Those of the top folder, and of each folder that one of them names or that the program imports."""
    by_folder: dict[str, list[Path]] = defaultdict(list)
    for path in files:
        is_inner = path.is_relative_to(root) and path.parent != root and not path.name.startswith("Pulumi.")
        by_folder[path.relative_to(root).parts[0] if is_inner else ""].append(path)
    found = by_folder.pop("", [])
    top = set(found)
    for path in found:  # It grows.
        if (path in top or path.suffix == ".py") and path.is_file():
            lines = rb"(?m)^[^#\n]*" if path in top or path.name == "__main__.py" else rb"(?m)^\s*(?:from|import) \w+"
            text = b"\n".join(re.findall(lines, path.read_bytes()))
            for name in [name for name in by_folder if re.search(rb"\b%s\b" % re.escape(os.fsencode(name)), text)]:
                found += by_folder.pop(name)
    return found


def _manifests(project: Project, settings: Settings) -> Iterator[Path]:
    """They can lie anywhere. The program reports those that are at fault."""
    key = qualified("cluster", project.name)
    named = entries(settings.config.get(key) or project.shared.get(key)).get("manifests")
    for node in named.value if named and isinstance(named.value, list) else ():
        with suppress(manifests.ManifestError):
            yield from manifests.files(project.main / str(node.value)) if node.value else ()
