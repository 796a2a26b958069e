"""One cluster for every procedure. It starts a minor version behind, with certificates ten months old."""

from datetime import timedelta

import pytest

from kilonode.cli import new_project
from kilonode.offline import conda
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.deployment import Deployment
from kilonode.rehearsal.images.programs import Programs
from kilonode.rehearsal.preparation import prepare
from kilonode.rehearsal.sandbox.namespaces import Sandbox
from tests.support.cluster.load import WriteLoad
from tests.support.cluster.stacks import COMMON, issued
from tests.support.day_two.life import Life
from tests.support.project import ROOT

SHAPE = ("cluster.etcd.main.count=3", "cluster.etcd.events=null", "cluster.apiServers.count=2")
# Only 1.33 and 1.34 are packaged, so a copy of the program gets a row for the older one.
OLDER_RELEASE = 'RELEASES["1.33"] = replace(RELEASES["1.34"], kubernetes="1.33.4", etcd="3.4.0")\n'
OLDER_PACKAGES = ("etcd=3.4", "kubernetes-client=1.33", "kubernetes-node=1.33", "kubernetes-server=1.33")
# An election and a server's retries take seconds. A lost quorum lasts until a member has restarted and caught up.
MAX_GAP_SECONDS = 30


@pytest.fixture(scope="module")
def older(request, tmp_path_factory):
    """A project, and the programs of the minor version before the one under test."""
    if binaries := request.config.getoption("--older-binaries"):
        return Project(ROOT), Programs(binaries)
    root, binaries = tmp_path_factory.mktemp("program") / "copy", tmp_path_factory.mktemp("binaries")
    new_project.write(root, new_project.full())
    with (root / "components/releases.py").open("a") as releases:
        releases.write(OLDER_RELEASE)
    for program in conda.install(*OLDER_PACKAGES).iterdir():
        if program.name.startswith("kube") or program.name == "etcd":
            (binaries / program.name).symlink_to(program)
    return Project(root), Programs(binaries)


@pytest.fixture(scope="module")
def life(older, tmp_path_factory):
    (project, programs), sets = older, [*COMMON, *SHAPE]
    workspace = Workspace(project, tmp_path_factory.mktemp("life"))
    with issued(timedelta(days=300)):
        prepared = prepare(workspace, "dev", sets, programs, print)
    with Sandbox() as sandbox:
        cluster = Rehearsal(sandbox, prepared.state, programs, prepared.images)
        Deployment(cluster, {"system-0": 1, "cpu-0": 1}, print).run()
        yield Life(workspace, cluster, sets)


@pytest.fixture
def load(life):
    """Writes flow throughout the test, which fails if an acknowledged one is lost or if they stop for long."""
    with WriteLoad(life.cluster) as load:
        yield load
    print(load)
    assert load.longest_gap() < MAX_GAP_SECONDS, load
