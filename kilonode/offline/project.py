"""A project's settings, copied to a scratch folder. The program and the packs stay where they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import yaml

from kilonode import copies
from kilonode.core import stack_files
from kilonode.core.errors import BadInput, suggest
from kilonode.core.stack_files import NULL, entries, mapping, qualified, text
from kilonode.offline import pins
from kilonode.offline.cloud import SUBSCRIPTION
from kilonode.offline.encrypted import SALT, readable
from kilonode.offline.overrides import Override

_SUBSCRIPTION = "azure-native:subscriptionId"


@dataclass(frozen=True)
class Settings:
    config: dict[str, yaml.Node]
    hub: str | None
    """The stack that must be deployed before this one."""
    notes: list[str]


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        if not (self.root / "Pulumi.yaml").is_file():
            raise BadInput(f"no Pulumi.yaml in {self.root}: run this in the program's folder")
        self._document = stack_files.read(self.root / "Pulumi.yaml")
        self.name = self._string("name")
        self.main = self.root / self._string("main")
        if not self.name:
            raise BadInput("Pulumi.yaml: the project has no name")

    @classmethod
    def around(cls, folder: Path) -> "Project":
        """Looks upwards from `folder`, as Pulumi does."""
        return cls(next((path for path in (folder, *folder.parents) if (path / "Pulumi.yaml").is_file()), folder))

    @cached_property
    def release(self) -> pins.Release:
        return pins.release(self.root)

    @property
    def shared(self) -> dict[str, yaml.Node]:
        """The settings that Pulumi.yaml gives every stack."""
        return stack_files.project_config(self._document, self.name)

    def packs(self) -> list[Path]:
        """The project's policy packs, or Kilonode's own for a program that has none."""
        for root in (self.root, copies.source("policies").parent):
            if found := sorted(root.glob("policies/*/PulumiPolicy.yaml")):
                return [path.parent for path in found]
        return []

    def stacks(self) -> dict[str, Path]:
        folder = self.root / self._string("stackConfigDir")
        return {path.stem.removeprefix("Pulumi."): path for path in sorted(folder.glob("Pulumi.*.yaml"))}

    def stack_file(self, stack: str) -> Path:
        files = self.stacks()
        if stack not in files:
            known = suggest(stack, files) or f"; the stacks are {', '.join(files)}"
            raise BadInput(f"no stack {stack}: there is no Pulumi.{stack}.yaml{known}")
        return files[stack]

    def settings(self, stack: str, sets: Sequence[str]) -> Settings:
        overrides = [Override.parse(argument) for argument in sets]
        path = self.stack_file(stack)
        document = stack_files.read(path)
        config = stack_files.stack_config(document, path.name, self.name)
        shared = self.shared
        for override in overrides:
            key = qualified(override.key, self.name)
            # A stack's value replaces the project's whole, so a change to one part starts from the project's.
            config[key] = override.apply(config.get(key) or shared.get(key))

        if _SUBSCRIPTION in config | shared:  # Only a provider that the program makes reaches another one.
            config[_SUBSCRIPTION] = text(SUBSCRIPTION)
        notes = [f"{path.name}: its environment is not opened offline"] if "environment" in document else []
        config = {key: readable(value, key.removeprefix(f"{self.name}:"), notes) for key, value in config.items()}
        return Settings(config, self._hub(stack, config), notes)

    def copy(self, folder: Path, stack: str, settings: Settings, virtualenv: Path) -> None:
        left_out = ("backend", "plugins", "stackConfigDir")
        document = {key: value for key, value in self._document.items() if key not in left_out}
        stack_files.write(
            folder / "Pulumi.yaml", document | {"runtime": _runtime(virtualenv), "main": text(str(self.main))}
        )
        stack_files.write(
            folder / f"Pulumi.{stack}.yaml", {"encryptionsalt": text(SALT), "config": mapping(settings.config)}
        )

    def _hub(self, stack: str, config: dict[str, yaml.Node]) -> str | None:
        key = qualified("cluster", self.name)
        cluster = entries(config.get(key))
        node = cluster.get("hubStack")
        if node is None or node.tag == NULL or not isinstance(node.value, str) or not node.value:
            return None
        # The scratch backend has one organization and one project.
        hub = node.value.rpartition("/")[2]
        config[key] = mapping(cluster | {"hubStack": text(hub)})
        if hub == stack:
            raise BadInput(f"cluster.hubStack: {stack} cannot be its own hub")
        try:
            self.stack_file(hub)
        except BadInput as error:
            raise BadInput(f"cluster.hubStack: {error}") from None
        return hub

    def _string(self, key: str) -> str:
        node = self._document.get(key)
        return str(node.value) if isinstance(node, yaml.ScalarNode) else ""


def copy_pack(pack: Path, folder: Path, virtualenv: Path) -> None:
    """Makes `folder` a pack that runs the code of `pack` in `virtualenv`, whichever one it names."""
    folder.mkdir(parents=True, exist_ok=True)
    stack_files.write(
        folder / "PulumiPolicy.yaml", stack_files.read(pack / "PulumiPolicy.yaml") | {"runtime": _runtime(virtualenv)}
    )
    where = repr(str(pack.resolve()))
    (folder / "__main__.py").write_text(
        f"import os, runpy\nos.chdir({where})\nrunpy.run_path({where}, run_name='__main__')\n", encoding="utf-8"
    )


def _runtime(virtualenv: Path) -> yaml.Node:
    return mapping({"name": text("python"), "options": mapping({"virtualenv": text(str(virtualenv))})})
