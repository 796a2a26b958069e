"""Manifests beside a sample stack, and what each rule must say of them.

A case is (rule, behaviour, stack, objects, a part of the finding or None for a pass).
"""

from tests.support.cluster.queues import affinity, job, job_set, template

GPU, PLAIN = {"nvidia.com/gpu": 1}, {"nvidia.com/gpu": 8}
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"


def within(namespace, body, **metadata):
    return body | {"metadata": body["metadata"] | {"namespace": namespace} | metadata}


def thing(version, kind, name="it", **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def agent(name="logs", **spec):
    return thing("apps/v1", "DaemonSet", name, template=template({}, tolerations=[{"operator": "Exists"}], **spec))


def lasting(pods, **spec):
    return thing("apps/v1", "StatefulSet", replicas=pods, template=template(**spec))


def training(nodes=64, runtime=(), **fields):
    trainer = {"numNodes": nodes, "resourcesPerNode": {"limits": PLAIN | {"rdma/ib": 1}}}
    pods = job_set("", job("node", 1, {}, **dict(runtime)))["spec"]
    return [
        thing("trainer.kubeflow.org/v1alpha1", "TrainJob", runtimeRef={"name": "torch"}, trainer=trainer, **fields),
        thing("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", "torch", template={"spec": pods}),
    ]


def exclusive(pods, replicas=1, key="kilonode/fabric"):
    body = within(None, job_set("it", job("part", pods)), annotations={EXCLUSIVE: key})
    body["spec"]["replicatedJobs"][0]["replicas"] = replicas
    return body


def mounting(body, path):
    body["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "it", "mountPath": path}]
    return body


MONITOR = thing("monitoring.coreos.com/v1", "ServiceMonitor")
NAMES = {"group": "monitoring.coreos.com", "names": {"kind": "ServiceMonitor"}, "versions": [{"name": "v1"}]}
PLUGIN = agent(volumes=[{"name": "a", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}])
CLAIM = thing("v1", "PersistentVolumeClaim", storageClassName="fast")
FAST = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "fast"}}
FABRIC = {"nodeSelector": {"kilonode/fabric": "h100-3"}}
SWEEP = within("vision", job("it", 200), annotations={"kilonode/independent-pods": "true"})

_BY_RULE = {
    "cluster-accepts": [
        ("a kind with no CRD", "dev", [MONITOR], "prometheus.io/scrape"),
        ("with its CRD", "dev", [MONITOR, thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", **NAMES)], None),
        ("a JobSet without teams", "dev", [job_set("it", job("a", 1, GPU))], "comes with cluster.teams"),
        ("a JobSet with teams", "lab", [job_set("it", job("a", 1, GPU))], None),
        ("a gang of 1.37", "lab", [thing("scheduling.k8s.io/v1beta1", "PodGroup")], "does not serve"),
        ("the host network in a team", "lab", [job("it", 1, hostNetwork=True)], "kilonode/host-network=allowed"),
        ("and outside one", "lab", [within("default", job("it", 1, hostNetwork=True))], None),
        ("a mistyped team", "lab", [within("visoin", job("it", 1))], "did you mean vision?"),
        ("a team's storage", "lab", [within("vision", job("it", 1, serviceAccountName="storage"))], None),
        ("a team without", "lab", [within("speech", job("it", 1, serviceAccountName="storage"))], "does not have"),
        ("half a GPU", "dev", [job("it", 1, {"nvidia.com/gpu": 0.5})], "whole GPUs"),
    ],
    "job-can-start": [
        ("a GPU with no toleration", "dev", [job("it", 1, GPU)], None),
        ("a fabric less its spares", "lab", [job("it", 98)], None),
        ("a node more", "lab", [job("it", 99)], "the 98 nodes that jobs may use in h100-0"),
        (
            "more than the fabric that it names",
            "lab",
            [job("it", 55, affinity=affinity("kilonode/fabric", "In", "h100-2"))],
            "54",
        ),
        ("five GPUs a pod", "lab", [job("it", 101, {"nvidia.com/gpu": 5})], "do not fit"),
        ("a sweep", "lab", [SWEEP], "Lower its parallelism"),
        ("pods that are admitted alone", "lab", [lasting(200)], None),
        ("a fabric for each Job", "lab", [exclusive(2, 2)], f"Leave out {EXCLUSIVE}"),
        ("a team's old label", "lab", [job("it", 1, nodeSelector={"kilonode/team": "vision"})], "no pool has"),
        ("spot VMs", "h100-2000", [job("it", 1, {"cpu": 60})], "scalesetpriority"),
        ("a device of no node", "dev", [job("it", 1, {"example.com/fpga": 1})], "has nvidia.com/gpu"),
        ("a device of a plugin", "dev", [job("it", 1, {"example.com/fpga": 1}), PLUGIN], None),
        ("a load balancer", "dev", [thing("v1", "Service", type="LoadBalancer")], "Use type: NodePort"),
        ("one of a class", "dev", [thing("v1", "Service", type="LoadBalancer", loadBalancerClass="a.io/b")], None),
        ("a class that is not there", "dev", [CLAIM], "the class fast"),
        ("a class that is", "dev", [CLAIM, FAST], None),
        ("KubeRay's scheduler", "dev", [job("it", 1, GPU, schedulerName="scheduler-plugins")], None),
        ("no slot for a job", "dev", [agent(f"a{n}") for n in range(7)], "leave 0 pod slots"),
    ],
    "room-for-jobs": [
        ("seven slots for eight GPUs", "lab", [within("node-agents", agent())], "podsPerNode by 1"),
        ("another pool", "lab", [within("node-agents", agent(nodeSelector={"kilonode/pool": "cpu"}))], None),
    ],
    "within-share": [
        ("its share", "lab", [within("vision", job("it", 48))], None),
        ("a node more", "lab", [within("vision", job("it", 49))], "only on borrowed nodes"),
        (
            "another team's fabric",
            "lab",
            [within("vision", job("it", 1, nodeSelector={"kilonode/fabric": "h100-0"}))],
            "borrowed",
        ),
        ("nobody's fabric", "lab", [within("vision", job("it", 1, nodeSelector={"kilonode/fabric": "h100-2"}))], None),
    ],
    "rdma-one-fabric": [
        ("a team's Job", "lab", [job("it", 4)], None),
        ("outside a team", "lab", [within("default", job("it", 4))], "could span 3"),
        ("a team's StatefulSet", "lab", [lasting(4)], "could span 3"),
        ("a TrainJob", "h100-2000", training(), "64 pods that ask for RDMA, and could span"),
        ("a TrainJob on files alone", None, training(), "could span"),
        ("whose runtime names a fabric", None, training(runtime=FABRIC), None),
        ("that names one itself", None, training(podTemplateOverrides=[{"spec": FABRIC}]), None),
        ("that is too large", "h100-2000", training(101, FABRIC), "Make the job smaller"),
        ("a fabric for each Job", "h100-2000", [exclusive(100, 2)], None),
        ("too large for one", "h100-2000", [exclusive(101)], "do not fit"),
        ("on files alone", None, [exclusive(4)], None),
        ("a zone for each Job", None, [exclusive(4, key="topology.kubernetes.io/zone")], "could span"),
        ("a JobSet without teams", "h100-2000", [job_set("it", job("a", 4))], "could span 20"),
    ],
    "rdma-unused": [
        ("two nodes", "lab", [job("it", 2, PLAIN)], "Add rdma/ib"),
        ("one node", "lab", [job("it", 8, GPU)], None),
        ("with the ports", "lab", [job("it", 2)], None),
        ("no fabric", "dev", [job("it", 10, GPU)], None),
        ("a fabric by name", None, [job("it", 2, PLAIN, **FABRIC)], "16 GPUs"),
    ],
    "shared-memory": [
        ("eight GPUs", None, [mounting(job("it", 1), "/data")], "64 MB"),
        ("a volume there", None, [mounting(job("it", 1), "/dev/shm")], None),
        ("one GPU", None, [job("it", 1, GPU)], None),
    ],
}
CASES = [(rule, *case) for rule, cases in _BY_RULE.items() for case in cases]
