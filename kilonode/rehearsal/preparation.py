"""All that needs the network, done before the sandbox: the programs, the stack's state and the machine images."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kilonode.core.errors import ClusterFailed
from kilonode.core.model.machines import Machine
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal import charts
from kilonode.rehearsal.adjustments import adjustments
from kilonode.rehearsal.awaiting import left_out
from kilonode.rehearsal.deployment import addon_images
from kilonode.rehearsal.images import archives, bake, masks
from kilonode.rehearsal.images.programs import Programs
from kilonode.rehearsal.state import State


@dataclass(frozen=True)
class Prepared:
    state: State
    images: dict[str, Path]
    """A root folder for each bake script."""
    differences: list[str]

    @property
    def pools(self) -> list[Machine]:
        """The worker scale sets outside the system pool."""
        return [spec for _, spec in sorted(self.state.machines.items()) if spec.is_worker and spec.pool != "system"]

    def replaced(self, programs: Programs, versions: dict[str, str]) -> Iterator[str]:
        """A line for each thing that is masked or stood in for. `versions` are those of the programs at hand."""
        yield from masks.described(programs)
        given = {name: archives.program_of(name, programs) for name in addon_images(self.state, "Deployment")}
        for resource in left_out(self.state.resources, lambda name: bool(archives.program_of(name, programs))):
            yield f"{resource.label} is left out, since the server's image is missing"
        for release in charts.releases(charts.left_out(self.state.resources, programs)):
            yield f"{release.label} and its objects are left out: it has no package; put it and its chart in --binaries"
        for root in self.images.values():
            given |= bake.replaced(root)
        for wanted in sorted({*given, *addon_images(self.state, "DaemonSet")}):
            if not (program := given.get(wanted)):
                yield f"{wanted} is missing, so its pods do not start"
            elif (actual := f"{program} {versions.get(program, '')}".strip()) != wanted:
                yield f"{wanted} is replaced by {actual}"

    def real_workers(self) -> dict[str, int]:
        """One for the add-ons, and two more for pods that talk to each other."""
        plain = next((found.name for found in self.pools if not found.size.gpus), None)
        return {self.state.system.name: 1, plain: 2} if plain else {self.state.system.name: 2}


def prepare(
    workspace: Workspace, stack: str, sets: Sequence[str], programs: Programs, progress: Callable[[str], None]
) -> Prepared:
    config = adjustments(workspace.project, stack, sets, programs)
    workspace.deploy(stack, config.sets, ClusterFailed)
    state = State(workspace.export(stack))

    differences = list(config.differences)
    scripts = {found.bake_script: found.name for found in state.machines.values() if not _has_gpus(found)}
    images = {}
    for script, user in scripts.items():
        progress(f"Baking the image of {user}")
        images[script] = bake.bake(script, programs)
    if with_gpus := [found.bake_script for found in state.machines.values() if _has_gpus(found)]:
        differences.append("the GPU image is not baked: a GPU node is simulated, or boots the system pool's image")
        images |= dict.fromkeys(with_gpus, images[state.system.bake_script])
    return Prepared(state, images, differences)


def _has_gpus(spec: Machine) -> bool:
    return spec.is_worker and spec.size.gpus > 0
