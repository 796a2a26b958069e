"""One cluster for every procedure. It starts a minor version behind, with certificates ten months old."""

from datetime import timedelta

import pytest

from kilonode import conda, copies
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal.cluster import Cluster
from kilonode.rehearsal.deployment import Deployment
from kilonode.rehearsal.nearest import nearest
from kilonode.rehearsal.preparation import prepare
from kilonode.rehearsal.programs import Programs
from kilonode.rehearsal.sandbox import Sandbox
from kilonode.rehearsal.state import State
from tests.cluster.conftest import COMMON, ROOT, issued
from tests.cluster.day_two.update import Update
from tests.cluster.load import WriteLoad
from tests.components.test_updates import SETS

SHAPE = ("cluster.etcd.main.count=3", "cluster.etcd.events=null", "cluster.apiServers.count=2")
# Only 1.33 and 1.34 are packaged, so a copy of the program gets a row for the older one.
OLDER_RELEASE = 'RELEASES["1.33"] = replace(RELEASES["1.34"], kubernetes="1.33.4", etcd="3.4.0")\n'
OLDER_PACKAGES = ("etcd=3.4", "kubernetes-client=1.33", "kubernetes-node=1.33", "kubernetes-server=1.33")
# An election and a server's retries take seconds. A lost quorum lasts until a member has restarted and caught up.
MAX_GAP_SECONDS = 30


class Life:
    def __init__(self, workspace, cluster, sets):
        self.workspace, self.cluster, self.sets = workspace, cluster, sets
        self.done = {resource.urn: resource for resource in cluster.state.resources}

    def up(self, *sets, programs=None, refresh=False, after_step=lambda _: None, surge_quota=True):
        """Updates the stack with these settings over the earlier ones, and returns what that changed, in order."""
        self.sets += sets
        programs = programs or self.cluster.programs
        sets = nearest(self.workspace.project, "dev", self.sets, programs).sets
        # The update asks the offline cloud how many VMs each set has, and Azure deletes any that it then leaves out.
        for found in self.workspace.cloud.of_type(SETS):
            if spec := self.cluster.scale_sets.created.get(found["name"]):
                found["sku"]["capacity"] = len(self.cluster.scale_sets.kept(spec))
        report = self.workspace.up("dev", sets, refresh=refresh)
        assert report.passed, str(report.violations)
        update = Update(self.cluster, self.done, after_step, surge_quota)
        try:
            update.apply(State(self.workspace.export("dev")), programs)
        finally:
            # No script runs offline, so the state learns of a failure from the next refresh.
            for resource in update.failed:
                self.workspace.cloud.get(resource.outputs["id"])["provisioningState"] = "Failed"
        return update.steps


@pytest.fixture(scope="module")
def older(request, tmp_path_factory):
    """A project, and the programs of the minor version before the one under test."""
    if binaries := request.config.getoption("--older-binaries"):
        return Project(ROOT), Programs(binaries)
    root, binaries = tmp_path_factory.mktemp("program") / "copy", tmp_path_factory.mktemp("binaries")
    copies.write(root, copies.files())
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
        cluster = Cluster(sandbox, prepared.state, programs, prepared.images)
        Deployment(cluster, {"system-0": 1, "cpu-0": 1}, print).run()
        yield Life(workspace, cluster, sets)


@pytest.fixture
def load(life):
    """Writes flow throughout the test, which fails if an acknowledged one is lost or if they stop for long."""
    with WriteLoad(life.cluster) as load:
        yield load
    print(load)
    assert load.longest_gap() < MAX_GAP_SECONDS, load
