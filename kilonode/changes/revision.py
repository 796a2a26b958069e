"""A git revision, read without touching the checkout, its index or its list of worktrees."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from kilonode.core.errors import BadInput, ToolFailed


@dataclass(frozen=True)
class Revision:
    ref: str
    repository: Path
    folder: Path
    """Where the project is in the repository."""
    tree: str
    """git's hash of the content, which a rebase or a new message leaves alone."""

    @classmethod
    def find(cls, ref: str, project: Path) -> "Revision":
        top = _git(project, "rev-parse", "--show-toplevel")
        if top.returncode:
            raise BadInput(
                f"--against {ref}: {project} is not in a git repository that can be read:\n{top.stderr.strip()}"
            )
        repository = Path(top.stdout.removesuffix("\n")).resolve()
        # In two steps, since a suffix would become part of a ref such as `:/message`.
        named = _git(repository, "rev-parse", "--verify", "--quiet", "--end-of-options", ref).stdout.strip()
        tree = _git(repository, "rev-parse", "--verify", "--quiet", f"{named}^{{commit}}^{{tree}}").stdout.strip()
        if named.isalnum() and tree:
            return cls(ref, repository, project.relative_to(repository), tree)
        if _git(repository, "rev-parse", "--is-shallow-repository").stdout.strip() == "true":
            raise BadInput(
                f"--against {ref}: this shallow clone has no such commit. "
                "Run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"
            )
        raise BadInput(f"--against {ref}: no such branch, tag or commit. Check the name, or fetch it first")

    def export(self, scratch: Path) -> Path:
        """Writes the whole tree, since manifests may lie outside the project. Returns the project's folder."""
        files = scratch / "revision"
        # Not `git archive`, which leaves out and rewrites files as .gitattributes says.
        for arguments in (("read-tree", self.tree), ("checkout-index", "--all", f"--prefix={files}/")):
            done = _git(self.repository, *arguments, GIT_INDEX_FILE=str(scratch / "index"))
            if done.returncode:
                raise ToolFailed(f"git could not read {self.ref}:\n{done.stderr.strip()}")
        return files / self.folder


def _git(folder: Path, *arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["git", "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", *arguments],
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            check=False,
        )
    except FileNotFoundError:
        raise ToolFailed("--against needs git, which is not on the PATH") from None
