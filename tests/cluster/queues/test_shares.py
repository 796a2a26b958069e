"""Three teams on three simulated fabrics of five nodes and a spare, with the real Kueue and JobSet.

audio owns all of h100-0, speech four nodes of h100-1, and vision three of h100-2 and a node of `cpu`.
"""

import json
import re
import time

import pytest

from kilonode.cli import check
from kilonode.core.errors import ToolFailed
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal.api import is_ready
from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.deployment import Deployment
from kilonode.rehearsal.preparation import prepare
from kilonode.rehearsal.sandbox.namespaces import Sandbox
from tests.support.cluster import prometheus, queues
from tests.support.cluster.control_plane import eventually
from tests.support.cluster.queues import await_running, job, job_set, member, places, pod, submit, why_waiting
from tests.support.cluster.stacks import COMMON, SMALL
from tests.support.cluster.verdicts import CPU, GPU, MANIFESTS
from tests.support.day_two.life import Life
from tests.support.project import ROOT

H100 = {"vmSize": "Standard_ND96isr_H100_v5", "max": 18, "nodesPerFabric": 6, "spares": 1, "infiniband": True}
TEAMS = ("audio", "speech", "vision")


def shares(audio=5, speech=4):
    vision = {"nodes": {"h100": 3, "cpu": 1}, "fileSystems": ["home"]}
    return queues.teams(audio={"nodes": {"h100": audio}}, speech={"nodes": {"h100": speech}}, vision=vision)


SETS = (
    *(*COMMON, *SMALL, queues.LOGIN, shares(), f"cluster.pools.h100={json.dumps(H100)}", "cluster.pools.cpu.max=2"),
    *("cluster.pools.system.min=1", "cluster.pools.system.podsPerNode=12", "cluster.pools.gpu.labels={tier: small}"),
    "cluster.fileSystems={home: {nfs: '10.0.2.4:/home'}}",
)


@pytest.fixture(scope="module")
def life(with_queues, tmp_path_factory):
    workspace = Workspace(Project(ROOT), tmp_path_factory.mktemp("shares"))
    prepared = prepare(workspace, "dev", SETS, with_queues, print)
    with Sandbox() as sandbox:
        cluster = Rehearsal(sandbox, prepared.state, with_queues, prepared.images)
        Deployment(cluster, {"system-0": 1}, print).run()
        for spec in prepared.pools:
            cluster.simulate(spec, spec.max)
        with queues.kubelets(cluster):
            yield Life(workspace, cluster, list(SETS))


@pytest.fixture
def cluster(life):
    yield life.cluster
    queues.clear(life.cluster, *TEAMS)


def uids(cluster, team, name=""):
    return {each["metadata"]["uid"] for each in queues.pods(cluster, team, name)}


def test_a_job_that_names_nothing_lands_whole_in_its_teams_fabric_and_a_larger_one_in_another(cluster):
    submit(cluster, "speech", job("own", 3))
    assert await_running(cluster, "speech", "own", 3) == {"h100-1": 3}
    # Two nodes are left in its own fabric, where Kueue alone would put the first set.
    submit(cluster, "speech", job_set("parts", job("lead", 1), job("rest", 3), job("driver", 1, CPU)))
    where = await_running(cluster, "speech", "parts", 5)
    assert sorted(where.values()) == [1, 4] and where["cpu-0"] == 1 and "h100-1" not in where


@pytest.mark.parametrize(
    ("limits", "spec", "place"),
    [
        (CPU, {}, "cpu-0"),
        ({}, {}, "cpu-0"),
        ({"nvidia.com/gpu": 2}, {"nodeSelector": {"kilonode/fabric": "h100-2"}}, "h100-2"),
        (GPU, {"nodeSelector": {"tier": "small", "kubernetes.io/os": "linux"}}, "gpu-0"),
        (GPU, {"nodeSelector": {"node.kubernetes.io/instance-type": "Standard_NC24ads_A100_v4"}}, "gpu-0"),
        (GPU, {"nodeSelector": {"kubernetes.io/hostname": "HOST"}}, "h100-1"),
        (GPU, {"affinity": queues.affinity("tier", "Exists")}, "gpu-0"),
        (GPU | {"rdma/ib": 1}, {"affinity": queues.affinity("kilonode/fabric", "NotIn", "h100-0", "h100-1")}, "h100-2"),
        ({"memory": "300Gi"}, {"tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]}, "h100-0"),
    ],
)
def test_a_pod_is_admitted_only_to_nodes_that_can_run_it(cluster, limits, spec, place):
    host = next(name for name in cluster.simulated if name.startswith("h100-1"))
    submit(cluster, "audio", job("it", 1, limits, **json.loads(json.dumps(spec).replace("HOST", host))))
    assert await_running(cluster, "audio", "it", 1) == {place: 1}


def test_a_pod_of_eight_gpus_waits_and_is_not_given_ten_nodes_of_one(cluster):
    whole = {"nvidia.com/gpu": 8}
    submit(cluster, "audio", *(job(f"full{index}", 5, whole) for index in range(3)))
    await_running(cluster, "audio", "full", 15)
    submit(cluster, "audio", job("late", 1, whole))
    assert "flavor gpu doesn't match" in why_waiting(cluster, "audio", "late")


def test_a_job_for_an_empty_fabric_asks_for_the_nodes_that_its_scale_set_would_start(cluster):
    """What the autoscaler needs in order to start them: pending pods that fit the set's tags, and no other set's."""
    spec, names = cluster.state.machines["h100-2"], [name for name in cluster.simulated if name.startswith("h100-2")]
    cluster.kubectl("delete", "nodes", *names)
    try:
        submit(cluster, "vision", job("first", 3))
        waiting = eventually(cluster, "its pods", lambda: (found := queues.pods(cluster, "vision"))[2:] and found)
        selector = waiting[0]["spec"]["nodeSelector"].items()
        assert [
            name for name, one in cluster.state.machines.items() if selector <= one.node_template("label").items()
        ] == ["h100-2"]
    finally:
        cluster.simulate(spec, 6)
    assert await_running(cluster, "vision", "first", 3) == {"h100-2": 3}


def test_an_owner_takes_its_whole_share_back_within_a_minute_and_the_borrowers_grace(cluster):
    grace = 15
    submit(cluster, "speech", job("safe", 4))
    submit(cluster, "vision", job("home", 5), job("guest", 5, terminationGracePeriodSeconds=grace))
    await_running(cluster, "vision", "", 10)
    (guest,) = (name for name in ("home", "guest") if "h100-0" in places(cluster, "vision", name))
    safe, began = uids(cluster, "speech"), time.monotonic()
    submit(cluster, "audio", job("owner", 5))
    assert await_running(cluster, "audio", "owner", 5) == {"h100-0": 5}
    print(f"The owner's job ran after {(waited := time.monotonic() - began):.0f} s")
    assert waited < 60 + grace and not places(cluster, "vision", guest) and uids(cluster, "speech") == safe

    queues.finish(cluster, "audio", "owner")
    assert await_running(cluster, "vision", guest, 5) == {"h100-0": 5}
    assert cluster.api.get(f"/apis/batch/v1/namespaces/vision/jobs/{guest}")["status"].get("failed", 0) == 0


def test_two_jobs_that_each_want_everything_run_in_turn(cluster):
    everything = job("all", 10, GPU, nodeSelector={"kilonode/pool": "gpu"})
    for team in ("audio", "speech"):
        submit(cluster, team, everything)
    first = eventually(cluster, "one", lambda: [team for team in TEAMS if places(cluster, team).total() == 10])[0]
    (second,) = {"audio", "speech"} - {first}
    assert "insufficient unused quota" in why_waiting(cluster, second, "all") and not queues.pods(cluster, second)
    queues.finish(cluster, first, "all")
    assert await_running(cluster, second, "all", 10) == {"gpu-0": 10}


def test_no_gpu_pod_gets_round_its_share(cluster):
    pinned = {"nodeSelector": {"kilonode/fabric": "h100-0"}}
    submit(cluster, "audio", job("owner", 5, **pinned))
    submit(cluster, "vision", job_set("set", job("part", 1)), job("plain", 1), pod("lone"))
    await_running(cluster, "audio", "owner", 5)
    await_running(cluster, "vision", "", 3)

    served = queues.template(restartPolicy="Always", **pinned) | {"metadata": {"labels": {"app": "a"}}}
    lasting = {"selector": {"matchLabels": {"app": "a"}}, "template": served}
    others = [
        {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": kind.lower()}, "spec": lasting}
        for kind in ("Deployment", "StatefulSet", "ReplicaSet")
    ]
    submit(cluster, "vision", pod("bare", **pinned), job("late", 1, **pinned), *others)
    for name in ("bare", "late", "statefulset-0"):
        why_waiting(cluster, "vision", name)

    plain = cluster.api.get("/apis/batch/v1/namespaces/vision/jobs/plain")["metadata"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "plain", "uid": plain["uid"], "controller": True}
    for body in (pod("a", **pinned), job("a", 1, **pinned), others[2]):
        with pytest.raises(ToolFailed, match="leave out its ownerReferences"):
            submit(cluster, "vision", body | {"metadata": {"name": "adopted", "ownerReferences": [owner]}})
    running = queues.pods(cluster, "vision", "plain")[0]["metadata"]["name"]

    def patch(name, **fields):
        return "patch", name, "--type=merge", f"--patch={json.dumps(fields)}"

    for word, *command in (
        ("scheduling gate", *patch("pod/bare", spec={"schedulingGates": None})),
        ("the labels", "label", "pod/lone", "kueue.x-k8s.io/managed-"),
        ("the labels", "label", f"pod/{running}", "batch.kubernetes.io/controller-uid-"),
        ("delete the owner", *patch(f"pod/{running}", metadata={"ownerReferences": None})),
        ("delete the owner", *patch("job/set-part-0", spec={"parallelism": 9})),
        ("its turn", *patch("job/late", spec={"suspend": False})),
        ("immutable", "label", "job/plain", "kueue.x-k8s.io/queue-name-"),
        ("Background", "delete", "job/plain", "--cascade=orphan"),
        ("Background", "delete", "jobset/set", "--cascade=orphan"),
        ("Background", "delete", "job/set-part-0", "--cascade=orphan"),
        ("Background", "delete", "--raw=/apis/batch/v1/namespaces/vision/jobs/plain"),
        ("120 seconds", "delete", "pod/lone", "--grace-period=9999"),
        ("cannot delete", "delete", "workloads.kueue.x-k8s.io", "--all"),
        ("cannot patch", *patch("localqueue/default", spec={"clusterQueue": "audio"})),
        ("cannot patch", *patch("clusterqueue/vision", spec={"cohortName": "other"})),
        ("fileSystems", "delete", "pvc/home"),
    ):
        with pytest.raises(ToolFailed, match=word):
            member(cluster, "vision", *command)
    member(cluster, "vision", "label", "job/late", "kueue.x-k8s.io/queue-name=other", "--overwrite")
    assert "other doesn't exist" in eventually(
        cluster, "its new queue", lambda: (why := why_waiting(cluster, "vision", "late")).count("other") and why
    )
    assert places(cluster, "vision") == {"h100-2": 3}


def test_a_member_does_the_usual_things_with_their_jobs(cluster):
    schedule = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job("", 1)["spec"]}}
    nightly = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": schedule}
    submit(cluster, "vision", nightly, pod("slow", CPU, terminationGracePeriodSeconds=200))
    member(cluster, "vision", "create", "job", "now", "--from=cronjob/nightly")
    member(cluster, "vision", "apply", "--filename=-", stdin=json.dumps(job_set("set", job("part", 1))))
    await_running(cluster, "vision", "", 3)
    before = uids(cluster, "vision")
    member(cluster, "vision", "label", "pods,jobs", "--all", "mine=yes")
    time.sleep(3)
    assert uids(cluster, "vision") == before
    member(cluster, "vision", "delete", "pod/slow", "--dry-run=server")
    member(cluster, "vision", "delete", "pod/slow", "job/now", "jobset/set", "--now")


def test_a_member_sees_what_is_free_and_where_their_job_stands(cluster):
    submit(cluster, "vision", job("runs", 4))
    await_running(cluster, "vision", "runs", 4)
    submit(cluster, "vision", job("waits", 2, nodeSelector={"kilonode/fabric": "h100-2"}))
    why_waiting(cluster, "vision", "waits")
    page = (ROOT / "docs/researchers/queues.md").read_text()
    login = f"--kubeconfig={cluster.sandbox.folder}/kubeconfig --as=oidc:someone --as-group=oidc:vision -n=vision"
    kubectl = (
        f'kubectl() {{ {cluster.programs["kubectl"]} {login} --cache-dir={cluster.sandbox.folder}/kubectl "$@"; }}'
    )
    free, stands, place = (
        cluster.sandbox.run("bash", "-ec", f"{kubectl}\n{command.replace('TEAM', 'vision')}")
        for command in re.findall(r"(?s)```sh\n(.*?)```", page)
    )
    rows = {name: rest for name, *rest in map(str.split, free.splitlines())}
    assert (rows["h100-2"], rows["h100-0"], rows["gpu"]) == (["24", "32", "8"], ["0", "0", "40"], ["0", "0", "10"])
    assert re.search(r"runs +True +h100-2", stands) and re.search(r"waits +False .*insufficient unused quota", stands)
    assert place.split() == ["0", "waits"]

    def gpus(kind):
        return prometheus.value(cluster, f'kilonode:gpus{{namespace="vision", kind="{kind}"}}')

    eventually(cluster, "its GPUs to be recorded", lambda: (gpus("allocated"), gpus("borrowed")) == (32, 8))


@pytest.mark.parametrize(("body", "word"), MANIFESTS.values(), ids=MANIFESTS)
def test_check_agrees_with_the_cluster(cluster, body, word, tmp_path):
    (tmp_path / "it.json").write_text(json.dumps(body))
    found = check.run([str(tmp_path)], stack="dev", sets=SETS).findings
    said = [each.message for each in found if each.rule in ("cluster-accepts", "job-can-start")]
    assert word in " ".join(said) if word else not said

    def has_started():
        if body["kind"] not in ("Service", "PersistentVolumeClaim"):
            return (own := queues.pods(cluster, "vision")) and all(map(is_ready, own))
        status = json.loads(member(cluster, "vision", "get", f"{body['kind']}/it", "--output=json"))["status"]
        return status.get("phase") == "Bound" or status.get("loadBalancer")

    try:
        submit(cluster, "vision", body)
        started = cluster.sandbox.wait("it to start", has_started, 8 if word else 60)
    except ToolFailed as error:
        print(error)
        started = False
    assert bool(started) == (not said)
    cluster.kubectl("delete", "service/it", "pvc/it", "-n=vision", "--ignore-not-found")


def test_an_outage_of_kueue_and_jobset_stops_no_job_and_no_nodes_joining(cluster):
    submit(cluster, "vision", job_set("set", job("part", 2)), pod("lone"))
    await_running(cluster, "vision", "", 3)
    before = uids(cluster, "vision")

    def scale(replicas):
        for name in ("kueue", "jobset"):
            cluster.kubectl("scale", "deployment", "--all", f"-n={name}-system", f"--replicas={replicas}")
            wanted = ("rollout", "status", "deployment") if replicas else ("wait", "--for=delete", "pods", "--all")
            cluster.kubectl(*wanted, f"-n={name}-system", "--timeout=120s")

    scale(0)
    try:
        with pytest.raises(ToolFailed, match="failed calling webhook"):
            submit(cluster, "vision", job("new", 1))
        worker = cluster.boot(cluster.state.machines["cpu-0"])
        agents = f"/api/v1/namespaces/node-agents/pods?fieldSelector=spec.nodeName={worker.name}"
        eventually(cluster, "the new node's agent", lambda: any(map(is_ready, cluster.api.items(agents))))
        cluster.remove(worker)
    finally:
        scale(1)
    eventually(cluster, "the queue", lambda: [submit(cluster, "vision", job("new", 1))])
    await_running(cluster, "vision", "new", 1)
    assert before < uids(cluster, "vision")


def test_when_a_share_moves_between_two_teams_no_vm_is_touched_and_the_thirds_job_stays(life, cluster):
    for team, nodes in {"audio": 5, "speech": 4, "vision": 3}.items():
        submit(cluster, team, job("first", nodes))
        await_running(cluster, team, "first", nodes)
    safe = uids(cluster, "vision")
    submit(cluster, "speech", job("more", 3))
    why_waiting(cluster, "speech", "more")

    steps = life.up(shares(audio=1, speech=8))
    assert steps.index("audio") < steps.index("speech") and set(steps) <= {*TEAMS, "kilonode"}
    assert await_running(cluster, "speech", "more", 3) == {"h100-0": 3}
    assert uids(cluster, "vision") == safe and places(cluster, "speech", "first") == {"h100-1": 4}


def test_a_team_is_removed_while_its_job_runs(life, cluster):
    life.up("cluster.teams.guests={groups: [guests]}")
    submit(cluster, "guests", job("left", 2), pod("lone"))
    await_running(cluster, "guests", "", 3)
    life.workspace.engine.variables["KILONODE_ALLOW"] = "kills-jobs"
    life.sets.remove("cluster.teams.guests={groups: [guests]}")
    life.up()
    assert "guests" not in cluster.kubectl("get", "namespaces,clusterqueues")
