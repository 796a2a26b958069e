"""A stack's resources for `kilonode check --stack`, previewed once and then kept until the project changes."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from kilonode.cli import progress
from kilonode.core import cache, processes, report
from kilonode.core.errors import BadInput
from kilonode.core.model import clusters
from kilonode.offline.fingerprints import fingerprint
from kilonode.offline.project import Project
from kilonode.policies.check import Deployed


def load(stack: str, sets: Sequence[str] = ()) -> Deployed:
    project = Project.around(Path.cwd())

    def preview(folder: Path) -> None:
        from kilonode.offline.workspace import Workspace

        with processes.scratch() as scratch, progress.shown() as show:
            workspace = Workspace(project, scratch, show)
            workspace.packs = []
            found = workspace.preview(stack, sets)
        if not found.passed:
            refused = (f"  {finding.resource}: {finding.message}" for finding in found.findings)
            raise BadInput("\n".join([f"the stack {stack} cannot be deployed:", *refused]))
        found.redact()
        (folder / "resources.json").write_text(json.dumps([asdict(resource) for resource in found.resources]))

    key = fingerprint(project, stack, sets)
    saved = json.loads((cache.folder(f"previews/{key}", preview) / "resources.json").read_bytes())
    whole = report.stack_of(report.Resource(**each) for each in saved)
    if problem := clusters.several(whole):
        raise BadInput(f"--stack takes one cluster: {problem}")
    if not clusters.names(whole):
        raise BadInput(f"--stack: the stack {stack} has no cluster")
    return Deployed(stack, whole.resources)
