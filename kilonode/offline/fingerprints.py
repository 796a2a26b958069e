"""What an offline deployment follows from, so that the cache can name it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kilonode import copies
from kilonode.core import cache, manifests
from kilonode.core.stack_files import entries, qualified
from kilonode.offline import engine, plugins
from kilonode.offline.project import Project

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


def fingerprint(project: Project, hub: str) -> str:
    """Changes whenever a hub's offline deployment could."""
    files = [project.stack_file(hub), project.root / "Pulumi.yaml"]
    for folder, folders, names in os.walk(project.root):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_THE_PROGRAM)
        folders[:] = [name for name in folders if not name.endswith(".egg-info")]
        # The top folder also holds other stacks' settings, and whatever the user saves there.
        inner = Path(folder) != project.root
        files += [Path(folder, name) for name in sorted(names) if inner or name.endswith(".py")]
    files += _manifests(project, hub)
    parts = (part for path in files if path.is_file() for part in (os.fsencode(path.name), path.read_bytes()))
    return cache.digest([*tools(project), *parts])


def _manifests(project: Project, stack: str) -> Iterator[Path]:
    """A hub may have a cluster too, whose manifests can lie anywhere. The program reports those that are at fault."""
    named = entries(project.settings(stack, ()).config.get(qualified("cluster", project.name))).get("manifests")
    for node in named.value if named and isinstance(named.value, list) else ():
        with suppress(manifests.ManifestError):
            yield from manifests.files(project.main / str(node.value)) if node.value else ()
