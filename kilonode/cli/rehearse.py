"""`kilonode rehearse`, from start to end."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from kilonode.cli import progress
from kilonode.core import processes
from kilonode.core.errors import BadInput, KilonodeError, ToolFailed
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal import nodes, smoke
from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.deployment import Deployment
from kilonode.rehearsal.images.programs import Programs
from kilonode.rehearsal.preparation import prepare
from kilonode.rehearsal.sandbox import cap, host
from kilonode.rehearsal.sandbox.namespaces import Sandbox

_DEFAULT_NODES = 10


def run(stack: str, sets: Sequence[str], simulated: int | None, binaries: Path | None, keep: bool) -> None:
    host.check()
    project = Project.around(Path.cwd())
    project.settings(stack, sets)  # A mistyped name should not wait for the downloads.
    if simulated and simulated > (carried := max(host.max_nodes(), _DEFAULT_NODES)):
        raise ToolFailed(
            f"--nodes: this host can carry {carried:,} simulated nodes, not {simulated:,}. "
            f"It has {host.cores()} cores, and a rehearsal may use {cap.own_limits()}"
        )
    with progress.shown() as show:
        show("Fetching the programs")
        programs = Programs(binaries)
        with processes.scratch() as scratch:
            prepared = prepare(Workspace(project, scratch, show), stack, sets, programs, show)
        room = sum(pool.max for pool in prepared.pools)
        if simulated is None:
            simulated = min(_DEFAULT_NODES, room)
        if simulated > room:
            raise BadInput(f"--nodes: found {simulated:,}, wanted at most the {room:,} that the stack's pools can hold")

        versions = programs.versions()
        print("Programs:", ", ".join(f"{name} {version}" for name, version in versions.items()))
        print("Different from Azure:", *prepared.differences, sep="\n  ")
        print("Masked or replaced:", *prepared.replaced(programs, versions), sep="\n  ")
        with Sandbox() as sandbox:
            print(f"Capped at {sandbox.cap.limits}", flush=True)
            cluster = Rehearsal(sandbox, prepared.state, programs, prepared.images)
            try:
                Deployment(cluster, prepared.real_workers(), show).run()
                show(f"Adding {simulated:,} simulated nodes")
                for pool, share in zip(prepared.pools, nodes.shares(prepared.pools, simulated), strict=True):
                    cluster.simulate(pool, share)
                show("Running the smoke test")
                for sentence in smoke.run(cluster):
                    print(f"ok  {sentence}", flush=True)
            except KilonodeError as error:
                if keep:
                    _leave_up(cluster)
                raise _explained(error, len(cluster.simulated)) from None
            print(f"Passed: {stack} came up on {len(cluster.machines)} machines.")
            if keep:
                _leave_up(cluster)


def _explained(error: KilonodeError, simulated: int) -> KilonodeError:
    """On an overloaded host, whichever part first misses a deadline takes the blame."""
    if not (overload := host.overload()):
        return error
    if simulated > _DEFAULT_NODES:
        return ToolFailed(
            f"{overload}: try fewer than {simulated:,} simulated nodes, or stop other work. Then: {error}"
        )
    error.args = (f"{error}\nnote: {overload}, which can make a sound cluster fail",)
    return error


def _leave_up(cluster: Rehearsal) -> None:
    sandbox = cluster.sandbox
    sandbox.keep()
    kubectl = sandbox.command(cluster.programs["kubectl"], f"--kubeconfig={sandbox.folder}/kubeconfig", "get", "nodes")
    print("It is still up. As root:", f"Use it:\n    {shlex.join(kubectl)}", sep="\n  ")
    for machine in list(cluster.machines.values())[:1]:
        print(f"  Look into a machine:\n    {shlex.join(machine.command('journalctl'))}")
        print(f"  Its console is {machine.console}")
    print(f"  Remove it all:\n    kill {sandbox.pid}")
