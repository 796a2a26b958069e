"""A lab of release 0.1.0, whose teams have pools, is updated while its jobs run."""

import json

from kilonode.changes.revision import Revision
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal.api import is_ready
from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.deployment import Deployment, addon_images
from kilonode.rehearsal.images import archives
from kilonode.rehearsal.preparation import prepare
from kilonode.rehearsal.sandbox.namespaces import Sandbox
from tests.support.cluster import fleet, queues
from tests.support.cluster.control_plane import eventually
from tests.support.cluster.jobs import GPU
from tests.support.cluster.stacks import COMMON, SMALL
from tests.support.day_two.life import Life
from tests.support.project import ROOT
from tests.support.released import FORMAT_2, TENANT_WIDE

POOL = {"vmSize": "Standard_NC48ads_A100_v4", "max": 1, "podsPerNode": 2}
SETS = [*COMMON, *SMALL, f"cluster.pools.gpu={json.dumps(POOL)}", "cluster.pools.system.podsPerNode=15"]
SETS += ["cluster.teams={speech: {pools: [cpu]}, vision: {pools: [gpu]}}", "cluster.pools.cpu.vmSize=Standard_D15_v2"]
OLD = {"tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]}
BORROW = {"priorityClassName": "kilonode-borrow", "tolerations": [{"key": "kilonode/team", "operator": "Exists"}]}


def test_no_job_is_killed_and_new_ones_are_queued(with_queues, tmp_path_factory):
    release = Revision.find(FORMAT_2, ROOT).export(tmp_path_factory.mktemp("release"))
    old = Workspace(Project(release), scratch := tmp_path_factory.mktemp("life"))
    old.cloud.lenient = True
    prepared = prepare(old, "dev", SETS, with_queues, print)
    with Sandbox() as sandbox:
        cluster = Rehearsal(sandbox, prepared.state, with_queues, prepared.images)
        Deployment(cluster, {"system-0": 1, "cpu-0": 1, "gpu-0": 1}, print).run()
        # Its pods take every slot of the GPU node, and have a grace period that a new one may not.
        fleet.submit(cluster, "vision", "train", "gpu", GPU, pods=2, terminationGracePeriodSeconds=600, **OLD)
        fleet.submit(cluster, "vision", "guest", "cpu", {}, **BORROW)
        fleet.submit(cluster, "speech", "plain", "cpu", {})

        def running():
            found = (pod for team in ("speech", "vision") for pod in queues.pods(cluster, team) if is_ready(pod))
            return {pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["containerID"] for pod in found}

        before = sandbox.wait("the jobs to run", lambda: len(found := running()) == 4 and found)

        def pull(step):
            """A rehearsal has no registry."""
            if step == "api-ready":
                for image in addon_images(cluster.state, "Deployment"):
                    if archives.program_of(image, with_queues) in with_queues.charts:
                        cluster.load_image(cluster.sets["system-0"][0], image, archives.stand_in(image, with_queues))

        life = Life(Workspace(Project(ROOT), scratch), cluster, list(SETS))
        assert "kueue-system/kueue" in life.up(TENANT_WIDE, after_step=pull)
        eventually(
            cluster,
            "the teams' taints to go",
            lambda: (
                "kilonode/team"
                not in str([(node["spec"], node["metadata"]["labels"]) for node in cluster.api.items("/api/v1/nodes")])
            ),
        )
        fleet.submit(cluster, "vision", "new", "gpu", GPU)
        eventually(cluster, "its turn", lambda: fleet.pods_of(cluster, "vision", "new"))
        assert running() == before
        assert len(cluster.api.items(f"{queues.KUEUE}/workloads")) == 1
        assert [
            fleet.finish(cluster, *job) for job in (("vision", "train"), ("vision", "guest"), ("speech", "plain"))
        ] == [0] * 3
