"""Deploys a revision offline, and previews the working tree over it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from datetime import date
from pathlib import Path

from kilonode.changes import diffs, meanings, nodes, refused
from kilonode.changes.facts import Secrets
from kilonode.changes.revision import Revision
from kilonode.changes.update import Update, kind
from kilonode.core import cache, refusals
from kilonode.core.errors import BadInput, KilonodeError
from kilonode.core.report import Change, Report, Resource
from kilonode.offline.fingerprints import fingerprint, tools
from kilonode.offline.pins import Release
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.plan import cost

Progress = Callable[[str], None]
# What an update would do past these is no guide to anything.
_STOPPING = ("version-skew", "cuts-peering")


def preview_over(
    ref: str, project: Project, stack: str, sets: Sequence[str], scratch: Path, progress: Progress
) -> Report:
    revision = Revision.find(ref, project.root)
    hub = project.settings(stack, sets).hub
    base = _project_at(revision, scratch)
    workspace = Workspace(project, scratch, progress)
    before: list[Resource] = []
    notes = []
    if base is None or stack not in base.stacks():
        notes.append(f"{'the project' if base is None else stack} does not exist at {ref}, so everything is created")
    elif base.name != project.name:
        raise BadInput(f"the project is named {base.name} at {ref}. Under a new name, Pulumi finds none of its stacks")
    else:
        deployed = _deployed(revision, base, stack, progress)
        before = _saved(deployed)
        notes += _release_notes(ref, base.release, project.release)
        if hub and hub == base.settings(stack, ()).hub and fingerprint(base, hub) != fingerprint(project, hub):
            deployed = _with_hub_updated(deployed, project, hub, progress)
            if count := sum(resource.op != "same" for resource in _saved(deployed)):
                notes.append(
                    f"the stack {hub} changes too ({count} of its resources), and is taken to be updated first. "
                    f"See `kilonode preview {hub} --against {ref}`"
                )
        workspace.restore(deployed)
        # The engine stops at the first protected resource, and the program before any. The guards report them all.
        workspace.unprotect(stack)
        workspace.engine.variables[refusals.ALLOW] = ",".join(rule for rule in refusals.RULES if rule not in _STOPPING)
    report = workspace.preview(stack, sets)
    report.notes[:0] = notes
    stored = _secrets(workspace)
    stores = any(kind(r) == "VaultSecret" and r.op not in ("same", "delete") for r in report.resources)
    refused = any(v.level == "mandatory" and v.rule.endswith("-refuses") for v in report.findings)
    if stored and stores and not refused:
        # A preview masks a secret, and may not know it yet. Only an update shows which keys the vault would hold.
        workspace.cloud.lenient = True
        _complete(report, workspace.up(stack, sets))
    return compare(before, report, (stored, _secrets(workspace)))


def compare(before: list[Resource], report: Report, secrets: tuple[Secrets, Secrets] = ({}, {})) -> Report:
    """Adds to a preview its changes from the deployed resources, and what among them is refused.

    `secrets` is what the vaults hold before and after.
    """
    report.redact(before := list(before))
    update = Update(before, report.resources)
    texts = diffs.of(update)
    report.changes = [
        Change(step.op, step.resource.type, step.resource.name, meaning.text, text, meaning.harm)
        for step, meaning, text in zip(update.steps, meanings.of(update), texts, strict=True)
    ]
    report.findings[:0] = refused.findings(update, secrets, report.allowed)
    if not any(finding.rule in _STOPPING for finding in report.findings):
        report.nodes = nodes.of(update)
        report.cost = cost.change(*([m for step in update.all if (m := step.machines[side])] for side in (0, 1)))
    for step in update.steps:
        if step.old and not step.new:
            step.resource.protect = step.old.protect
    return report


def _complete(preview: Report, update: Report) -> None:
    """While its kubeconfig is unknown, a preview takes every change to a Kubernetes object for an update."""
    preview.findings += [finding for finding in update.findings if finding not in preview.findings]
    replaced = {resource.urn: resource for resource in update.resources if resource.op == "replace"}
    for resource in preview.resources:
        if resource.op == "update" and resource.urn in replaced:
            resource.op = "replace"
            resource.options["diffs"] = replaced[resource.urn].options.get("diffs", [])


def _secrets(workspace: Workspace) -> Secrets:
    stored = workspace.cloud.of_type("Microsoft.KeyVault/vaults/secrets")
    return {secret["id"].lower(): str(secret["properties"].get("value")) for secret in stored}


def _release_notes(ref: str, old: Release, new: Release) -> Iterator[str]:
    if old.pin != new.pin:
        yield f"{ref} runs {old.pin or 'with no pin'}, and the working tree {new.pin or 'with no pin'}"
    if old.moves:
        yield (
            f"the pin at {ref} has no commit or hash, so it is read as it is today, which may not be what was "
            "deployed. To see what a new release changes, pin git+URL@COMMIT or WHEEL#sha256=HASH"
        )


def _project_at(revision: Revision, scratch: Path) -> Project | None:
    root = revision.export(scratch.resolve())
    try:
        return Project(root) if (root / "Pulumi.yaml").is_file() else None
    except BadInput as error:
        raise _unusable(revision, error) from None


def _deployed(revision: Revision, base: Project, stack: str, progress: Progress) -> Path:
    def deploy(folder: Path) -> None:
        _up(Workspace(base, folder, lambda text: progress(f"{revision.ref}: {text}")), stack, folder)

    # With the month, since a deployment kept for long would come due for new certificates.
    key = [revision.tree.encode(), bytes(revision.folder), f"{stack} {date.today():%Y-%m}".encode()]
    try:
        key += tools(base)
        return cache.folder(f"revisions/{cache.digest(key)}", deploy)
    except KilonodeError as error:
        raise _unusable(revision, error) from None


def _with_hub_updated(deployed: Path, project: Project, hub: str, progress: Progress) -> Path:
    def update(folder: Path) -> None:
        workspace = Workspace(project, folder, progress)
        workspace.restore(deployed)
        workspace.engine.variables[refusals.ALLOW] = ",".join(refusals.ROUTINE)  # The hub's own preview reports them.
        _up(workspace, hub, folder)

    return cache.folder(f"revisions/{deployed.name}-{fingerprint(project, hub)}", update)


def _up(workspace: Workspace, stack: str, folder: Path) -> None:
    workspace.cloud.lenient = True
    report = workspace.deploy(stack)
    (folder / "resources.json").write_text(json.dumps([asdict(resource) for resource in report.resources]))


def _saved(folder: Path) -> list[Resource]:
    return [Resource(**fields) for fields in json.loads((folder / "resources.json").read_bytes())]


def _unusable(revision: Revision, error: KilonodeError) -> KilonodeError:
    """Taking such a revision for an empty stack would let a change that destroys etcd pass."""
    return type(error)(
        f"{revision.ref} cannot be deployed, so there is nothing to compare with. Give --against the revision that "
        f"was last deployed, or leave it out to check the rules alone.\nAt {revision.ref}: {error}"
    )
