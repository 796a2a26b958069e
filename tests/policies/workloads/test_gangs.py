"""Gangs that can or cannot start: on files alone, and beside the machines of a cluster."""

import base64

import pytest
import yaml

from kilonode.core.model.resources import Resource, Stack
from kilonode.policies.registry import RULES
from tests.support.policies.objects import annotated, sweep
from tests.support.policies.verdicts import assert_verdict
from tests.support.policies.workload_cases import (
    GANG,
    GPU,
    NATIVE_GROUP,
    RAY,
    RUNTIME,
    TRAIN_JOB,
    group,
    job,
    leader_workers,
    mpi,
    stateful,
    template,
    thing,
    volcano,
)

CPU = {"image": "app"}
RETIRED = {"pod-group.scheduling.sigs.k8s.io": "gang"}
NATIVE = {"schedulingGroup": {"podGroupName": "gang"}}
COSCHEDULING = {"plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}}
VOLCANO_GROUP = group() | {"apiVersion": "scheduling.volcano.sh/v1beta1"}
VOLCANO = thing("Deployment", spec={"template": template(None, {"image": "volcanosh/vc-scheduler:v1"})})


def named(name, body):
    return body | {"metadata": body["metadata"] | {"name": name}}


def for_volcano(**spec):
    body = job(**spec)
    body["spec"]["template"] = annotated(body["spec"]["template"], "scheduling.k8s.io/group-name", "gang")
    return body


def bare(count, labels=GANG):
    return [thing("Pod", f"pod-{n}", labels=labels, spec=template(None, GPU)["spec"]) for n in range(count)]


def ray(value):
    return thing("RayCluster", labels={"ray.io/gang-scheduling-enabled": value}, spec=RAY)


def launched(minimum, **spec):
    return mpi(runPolicy={"schedulingPolicy": {"minAvailable": minimum}}, **spec)


def asking(**limits):
    return {"resources": {"limits": {key.replace("gpu", "nvidia.com/gpu"): value for key, value in limits.items()}}}


def machine(name, size, files, **tags):
    written = [{"path": path, "content": text} for path, text in files.items()]
    started = [f"systemctl enable --now {path.rpartition('/')[2]}" for path in files if path.endswith(".service")]
    config = "#cloud-config\n" + yaml.safe_dump({"write_files": written, "runcmd": started})
    profile = {"userData": base64.b64encode(config.encode()).decode()}
    inputs = {"sku": {"name": size}, "virtualMachineProfile": profile, "tags": tags}
    return Resource("azure-native:compute:VirtualMachineScaleSet", name, inputs)


def scheduler(profile=None, flags=""):
    unit = (
        f"[Service]\nExecStart=/bin/kube-scheduler --config=/etc/s.yaml {flags}\n[Install]\nWantedBy=multi-user.target"
    )
    files = {"/etc/systemd/system/s.service": unit, "/etc/s.yaml": yaml.safe_dump({"profiles": [profile or {}]})}
    return machine("api", "Standard_D4ds_v5", files)


def pool(name, size, most):
    return machine(
        name, size, {}, min="0", max=str(most), **{"k8s.io_cluster-autoscaler_node-template_label_pool": name}
    )


# 2 nodes of 8 GPUs, 3 of one, and 2 with none.
POOLS = [
    pool("big", "Standard_ND96isr_H100_v5", 2),
    pool("small", "Standard_NC24ads_A100_v4", 3),
    pool("cpu", "Standard_D4ds_v5", 2),
]
WITH_PLUGIN, WITH_NATIVE = scheduler(COSCHEDULING), scheduler(flags="--feature-gates=GenericWorkload=true")
SECOND = {"kind": "KubeSchedulerConfiguration", "profiles": [COSCHEDULING | {"schedulerName": "second"}]}
SMALL = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "In", "values": ["small"]}]}]}
LEADERS = leader_workers(2)
LEADERS["spec"]["leaderWorkerTemplate"]["workerTemplate"] = template(GANG, GPU)
IN_TEMPLATE = job()
IN_TEMPLATE["spec"]["template"] = annotated(template(None, GPU), "kilonode/independent-pods", "true")

CASES = {
    "a minimum above the pods": ([job(labels=GANG), group(5)], "at 5, but only 4 of its pods will exist"),
    "above the completions": ([job(labels=GANG, completions=3), group(4)], "only 3 of its pods"),
    "above one pod": ([job(1, GANG), group(2)], "only 1 of its pods"),
    "above pods without GPUs": ([job(labels=GANG, container=CPU), group(5)], "only 4 of its pods"),
    "below pods without GPUs": ([job(labels=GANG, container=CPU), group(2)], None),
    "a gang of two jobs": ([job(labels=GANG), named("head", job(1, GANG, CPU)), group(5)], None),
    "a gang that covers one of its two jobs": ([job(labels=GANG), named("b", job(labels=GANG)), group(4)], "4 of 8"),
    "one job given twice": ([job(labels=GANG), job(labels=GANG), group(8)], "only 4 of its pods"),
    "a namesake in another namespace": (
        [job(labels=GANG), job(labels=GANG) | {"metadata": {"name": "b", "namespace": "b"}}, group(8)],
        "only 4 of its pods",
    ),
    "all groups of a LeaderWorkerSet": ([LEADERS, group(6)], None),
    "Volcano's minimum above its tasks": ([volcano(minAvailable=4)], "only 3 of its pods"),
    "an MPIJob's minimum above its pods": ([launched(4)], "only 3 of its pods"),
    "a launcher that waits": ([launched(3, launcherCreationPolicy="WaitForWorkersReady")], "only 2 of its pods"),
    "a gang without it": ([launched(2, launcherCreationPolicy="WaitForWorkersReady")], None),
    "an ordered StatefulSet without GPUs": ([stateful(template=template(GANG)), group()], "OrderedReady"),
    "the retired label": ([job(labels=RETIRED), group()], "no longer reads"),
    "the retired label on bare Pods": ([*bare(2, RETIRED), group(2)], "no longer reads"),
    "the retired label beside today's": ([job(labels=RETIRED | GANG), group()], None),
    "the retired API": ([job(labels=GANG), group() | {"apiVersion": "scheduling.sigs.k8s.io/v1alpha1"}], "not for Cos"),
    "an empty label": ([job(labels=dict.fromkeys(GANG, "")), group()], "no gang"),
    "a policy that is no gang": ([job(**NATIVE), group() | {"spec": {"schedulingPolicy": {"basic": {}}}}], "0 of 4"),
    **{f"Ray's label as {value!r}": ([ray(value)], "no gang") for value in ("false", False, "", "no")},
    "Ray's label on a Job": ([job() | {"metadata": ray("true")["metadata"]}], "no gang"),
    "an empty podGroupPolicy": ([TRAIN_JOB, RUNTIME | {"spec": {"podGroupPolicy": {"volcano": None}}}], "no podGroup"),
    "bare Pods without their PodGroup": (bare(2), "PodGroup is not in the input"),
    "bare Pods with it": ([*bare(3), group(3)], None),
    "too few bare Pods": ([*bare(2), group(3)], "only 2 of its pods"),
    "too many bare Pods": ([*bare(4), group(3)], "at 3 of 4"),
    "bare Pods that name no gang": (bare(2, None), None),
    "a sweep": ([sweep()], None),
    "a sweep by its template": ([IN_TEMPLATE], None),
    "no sweep": ([sweep("false")], "no gang"),
    "a sweep that the API refuses": ([sweep(True)], "without the quotes"),
    "a sweep whose gang cannot start": ([sweep(labels=GANG), group(5)], "only 4 of its pods"),
    "a size that is no count": ([thing("Model", spec={"size": "large", "template": template(None, GPU)})], None),
    "a size in gigabytes": ([thing("Model", spec={"size": 100, "template": template(None, GPU)})], None),
    "a custom resource that serves": ([stateful(template=template(None, GPU)) | {"kind": "SeldonDeployment"}], None),
    "Volcano's annotation": ([for_volcano(schedulerName="volcano"), VOLCANO_GROUP], None),
    "it with the default scheduler": ([for_volcano(), VOLCANO_GROUP], "default-scheduler does not read"),
    "Coscheduling's label with Volcano": ([job(labels=GANG, schedulerName="volcano"), group()], "volcano does not"),
    "Coscheduling's label with Volcano's PodGroup": ([job(labels=GANG), VOLCANO_GROUP], "not for Coscheduling"),
    "Volcano's Job with the default scheduler": ([volcano(schedulerName="default-scheduler")], "does not read"),
    "Volcano's minimum on a Job": (
        [annotated(job(schedulerName="volcano"), "scheduling.volcano.sh/group-min-member", "4")],
        None,
    ),
    "a second scheduler that files cannot show": ([job(labels=GANG, schedulerName="second"), group()], None),
    "Coscheduling in the cluster": ([WITH_PLUGIN, job(labels=GANG), group()], None),
    "native gangs in the cluster": ([WITH_NATIVE, job(**NATIVE), NATIVE_GROUP], None),
    "Coscheduling's label on native gangs": ([WITH_NATIVE, job(labels=GANG), group()], "it has Kubernetes' own"),
    "a native gang on Coscheduling": ([WITH_PLUGIN, job(**NATIVE), NATIVE_GROUP], "it has Coscheduling"),
    "a marker for each": ([WITH_PLUGIN, job(labels=GANG, **NATIVE), group()], None),
    "a cluster without gangs": ([scheduler(), job(labels=GANG), group()], "does not read"),
    "an operator's gang there": ([scheduler(), launched(3)], "runs no scheduler with"),
    "Volcano that the cluster lacks": ([WITH_PLUGIN, volcano()], "volcano, which the cluster does not run"),
    "Volcano that it runs": ([WITH_PLUGIN, VOLCANO, volcano()], None),
    "a profile that the pods do not name": ([scheduler(SECOND["profiles"][0]), job(labels=GANG), group()], "not run"),
    "a second scheduler's ConfigMap": (
        [
            scheduler(),
            thing("ConfigMap", data={"config": yaml.safe_dump(SECOND)}),
            job(labels=GANG, schedulerName="second"),
            group(),
        ],
        None,
    ),
    "every GPU of the pools": ([*POOLS, job(19, GANG), group(19)], None),
    "one more": ([*POOLS, job(20, GANG), group(20)], "the pools hold only 19 of its pods"),
    "pods that leave GPUs over": ([*POOLS, job(3, GANG, asking(gpu=5)), group(3)], "hold only 2 of"),
    "pods larger than any node": ([*POOLS, job(2, GANG, asking(gpu=9)), group(2)], "hold only 0 of"),
    "too much memory": ([*POOLS, job(3, GANG, asking(gpu=1, memory="1Ti")), group(3)], "hold only 2 of"),
    "a selected pool": ([*POOLS, job(labels=GANG, nodeSelector={"pool": "small"}), group()], "hold only 3 of"),
    "a pool by affinity": (
        [
            *POOLS,
            job(labels=GANG, affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": SMALL}}),
            group(),
        ],
        "hold only 3 of",
    ),
    "a label that an agent may set": ([*POOLS, job(labels=GANG, nodeSelector={"nvidia.com/x": "y"}), group()], None),
    "two jobs that each fit": (
        [*POOLS, job(labels=GANG), named("b", job(2, GANG, asking(gpu=8))), group(6)],
        "needs 20 GPUs, of which the pools hold only 19",
    ),
    "minResources above the pools": (
        [*POOLS, job(labels=GANG), group() | {"spec": {"minMember": 4, "minResources": {"nvidia.com/gpu": "32"}}}],
        "needs 32 GPUs",
    ),
    "no GPU pool": ([POOLS[2], volcano()], "hold only 1 of"),
}


@pytest.mark.parametrize(("things", "says"), CASES.values(), ids=CASES)
def test_verdict(things, says):
    resources = [each if isinstance(each, Resource) else Resource("kubernetes", "", each) for each in things]
    assert_verdict("gang-required", Stack(resources), says)


@pytest.mark.parametrize(
    ("files", "failing"),
    [
        ({"a.yaml": [job(2, GANG), group(2)], "b.yaml": [named("b", job(8, GANG)), group(8)]}, []),
        (
            {"a/j.yaml": [job(2, GANG)], "a/g.yaml": [group(2)], "b/all.yaml": [named("b", job(8, GANG)), group(7)]},
            ["b"],
        ),
        ({"a.yaml": [job(4, GANG), group(8)], "b.yaml": [named("b", job(4, GANG)), group(8)]}, []),
    ],
)
def test_of_several_pod_groups_of_one_name_a_job_has_the_nearest(files, failing):
    stack = Stack([Resource("kubernetes", "", body, file=file) for file, bodies in files.items() for body in bodies])
    assert [finding.resource.rpartition("/")[2] for finding in RULES["gang-required"].judge(stack)] == failing
