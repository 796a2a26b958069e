"""Previews and deployments against a scratch backend and an offline cloud."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from kilonode.core import cache, findings, stack_files
from kilonode.core.errors import BadInput, KilonodeError
from kilonode.core.report import Report
from kilonode.offline import engine, plugins
from kilonode.offline.cloud import Cloud
from kilonode.offline.events import Events
from kilonode.offline.fingerprints import fingerprint
from kilonode.offline.project import Project, copy_pack


class Workspace:
    """All that it writes is under `scratch`: a copy of that folder is a copy of every stack and of the cloud.

    A finding or a refused change comes back in the report. Bad input raises `BadInput`, and a crash `ToolFailed`.
    """

    def __init__(self, project: Project, scratch: Path, progress: Callable[[str], None] = lambda _: None) -> None:
        self.project = project
        self.packs = project.packs()
        self.cloud = Cloud()
        self._scratch = scratch.resolve()
        self.engine = engine.Engine(self._scratch)
        self.engine.variables |= project.release.variables
        self.engine.variables[findings.ENFORCED] = "1"
        if not any(pack.is_relative_to(project.root) for pack in self.packs):
            # Kilonode's packs come with the waivers of its own samples, which are not this program's.
            self.engine.variables[findings.WAIVERS] = str(project.root / "policies/waivers.yaml")
        self._progress = progress
        if (scratch / "cloud.json").exists():
            self.cloud.load(scratch / "cloud.json")

    def preview(self, stack: str, sets: Sequence[str] = ()) -> Report:
        """Dependencies and most options come from the engine's plan, which it saves only if no rule fails."""
        plan = self._scratch / "plan.json"
        plan.unlink(missing_ok=True)
        report = self.run("Previewing", stack, sets, "preview", "--save-plan", str(plan), *self._pack_flags())
        if plan.exists():
            goals = json.loads(plan.read_bytes())["resourcePlans"]
            _link(report, {urn: entry.get("goal", {}) for urn, entry in goals.items()})
        return report

    def up(self, stack: str, sets: Sequence[str] = (), *, refresh: bool = False) -> Report:
        """Deploys without the packs, so that a configuration that they reject can still be tried."""
        flags = ["--refresh"] if refresh else []
        report = self.run("Deploying", stack, sets, "up", "--yes", "--skip-preview", *flags)
        state = json.loads(self._state(stack).read_bytes())["checkpoint"].get("latest", {})
        _link(report, {resource["urn"]: resource for resource in state.get("resources", [])})
        return report

    def deploy(self, stack: str, sets: Sequence[str] = (), error: type[KilonodeError] = BadInput) -> Report:
        """As `up`, for a caller that cannot go on if Azure would refuse it."""
        report = self.up(stack, sets)
        if not report.passed:
            refused = (f"  {finding.resource}: {finding.message}" for finding in report.findings)
            raise error("\n".join([f"the stack {stack} cannot be deployed:", *refused]))
        return report

    def export(self, stack: str) -> list[dict[str, Any]]:
        """The resources of `pulumi stack export`, with each secret as its plain value."""

        def reveal(value: dict[str, Any]) -> Any:
            return json.loads(value["plaintext"]) if len(value) == 2 and "plaintext" in value else value

        exported = self.engine.output("stack", "export", "--stack", stack, "--show-secrets")
        return list(json.loads(exported, object_hook=reveal)["deployment"].get("resources", []))

    def restore(self, scratch: Path) -> None:
        """Takes in the stacks and the cloud of another workspace."""
        shutil.copytree(scratch / "backend", self.engine.backend, dirs_exist_ok=True)
        self.cloud.load(scratch / "cloud.json")

    def unprotect(self, stack: str) -> None:
        """As `pulumi state unprotect --all`, without starting the CLI."""
        state = json.loads(self._state(stack).read_bytes())
        for resource in state["checkpoint"].get("latest", {}).get("resources", []):
            resource.pop("protect", None)
        self._state(stack).write_text(json.dumps(state))
        # The file backend keeps the old content's checksum here.
        self._state(stack).with_suffix(".json.attrs").unlink(missing_ok=True)

    def run(self, verb: str, stack: str, sets: Sequence[str], *arguments: str) -> Report:
        """Any operation of the CLI that reports events. `verb` is for the line of progress."""
        settings = self.project.settings(stack, sets)
        self.project.copy(self.engine.project, stack, settings, self.engine.virtualenv)
        self.engine.variables[stack_files.VARIABLE] = str(self.engine.project / f"Pulumi.{stack}.yaml")
        self._create(stack)
        events, recorded = Events(), self._scratch / "findings.jsonl"
        recorded.write_bytes(b"")
        self.engine.variables[findings.VARIABLE] = str(recorded)

        def on_event(event: engine.Event) -> None:
            events.add(event)
            if events.resources:
                self._progress(f"{verb} {stack} offline: {len(events.resources)} resources")

        try:
            if settings.hub and not self._state(settings.hub).exists():
                self._add_hub(settings.hub)
            self._progress(f"{verb} {stack} offline")
            with plugins.serving(self.engine.home, self.cloud) as refusals:
                failure = self.engine.follow(*arguments, f"--stack={stack}", "--parallel=32", on_event=on_event)
            report = events.report(failure, refusals, findings.read(recorded))
        except BadInput as error:
            raise BadInput("\n".join([str(error), *(f"note: {note}" for note in settings.notes)])) from None
        finally:
            self.cloud.save(self._scratch / "cloud.json")
        report.notes[:0] = settings.notes
        if self.project.release.variables:
            report.notes.append(
                f"requirements.txt pins {self.project.release.pin}. Its program and rules ran, under the command of "
                "another release. To use its own: make .venv/installed, and then .venv/bin/kilonode"
            )
        return report

    def _create(self, stack: str) -> None:
        """As `pulumi stack init`, which spends most of a second on deriving keys."""
        if not (state := self._state(stack)).exists():
            state.parent.mkdir(parents=True, exist_ok=True)
            (self.engine.backend / ".pulumi/meta.yaml").write_text("version: 1\n")
            state.write_text(
                json.dumps({"version": 3, "checkpoint": {"stack": f"organization/{self.project.name}/{stack}"}})
            )

    def _add_hub(self, hub: str) -> None:
        if self.project.settings(hub, ()).hub:
            raise BadInput(f"cluster.hubStack: {hub} is a spoke, not a hub")

        def build(folder: Path) -> None:
            workspace = Workspace(self.project, folder, self._progress)
            workspace.cloud.lenient = True  # The hub is taken to be running.
            workspace.deploy(hub)

        self.restore(cache.folder(f"hubs/{fingerprint(self.project, hub)}", build))

    def _state(self, stack: str) -> Path:
        return self.engine.backend / ".pulumi" / "stacks" / self.project.name / f"{stack}.json"

    def _pack_flags(self) -> Iterator[str]:
        for pack in self.packs:
            copy_pack(pack, self.engine.project / "policies" / pack.name, self.engine.virtualenv)
            yield f"--policy-pack=policies/{pack.name}"


def _link(report: Report, goals: dict[str, dict[str, Any]]) -> None:
    for resource in report.resources:
        goal = goals.get(resource.urn, {})
        resource.dependencies = goal.get("dependencies", [])
        resource.property_dependencies = {key: urns or [] for key, urns in goal.get("propertyDependencies", {}).items()}
        resource.options |= {key: goal[key] for key in ("ignoreChanges", "deleteBeforeReplace") if key in goal}
