"""The globs of `kilonode check --exclude`."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from kilonode.core.errors import BadInput


class Exclusions:
    def __init__(self, globs: Sequence[str]) -> None:
        if "" in globs:
            raise BadInput("--exclude is empty: give a glob, such as '*.tmpl.yaml'")
        self._globs = {glob: Path(os.path.normpath(glob)) for glob in globs}
        self._used: set[str] = set()
        self.count = 0

    def skip(self, path: Path) -> bool:
        matched = {text for text, glob in self._globs.items() if _matches(glob, path)}
        self._used |= matched
        self.count += bool(matched)
        return bool(matched)

    def notes(self) -> Iterator[str]:
        return (f"--exclude {glob} matches nothing" for glob in self._globs if glob not in self._used)


def _matches(glob: Path, path: Path) -> bool:
    """A relative glob matches the end of a path. Only `**` crosses a slash."""
    names = Path(os.path.normpath(path.absolute() if glob.is_absolute() else path)).parts
    # How many of the names the glob so far can have matched.
    reached = {0} if glob.is_absolute() else set(range(len(names)))
    for part in glob.parts:
        if part == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
    return len(names) in reached
