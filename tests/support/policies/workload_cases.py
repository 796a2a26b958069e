"""Small sets of Kubernetes objects, and what each rule must say of them.

A case is (rule, behaviour, objects, a part of the finding or None for a pass).
"""

GPU = {"image": "trainer", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
RDMA = {"image": "trainer", "resources": {"limits": {"nvidia.com/gpu": "8", "rdma/ib": "1"}}}
GANG = {"scheduling.x-k8s.io/pod-group": "gang"}
DNS = {"k8s-app": "kube-dns"}


def thing(kind, name="it", namespace="ns", api="v1", labels=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def template(labels=None, container=None, **spec):
    return {"metadata": {"labels": labels}, "spec": {"containers": [container or {"image": "app"}], **spec}}


def agent(namespace="ns", account="agent", image="app", sink="logs.ns.svc:24224", **spec):
    pods = template({"app": "agent"}, {"image": image, "args": [sink]}, serviceAccountName=account, **spec)
    return thing("DaemonSet", "agent", namespace, spec={"template": pods})


def role(*verbs, name="reader", kind="ClusterRole", namespace=None, **fields):
    return thing(kind, name, namespace, rules=[{"verbs": list(verbs), "resources": ["pods"]}], **fields)


def binding(to="reader", kind="ClusterRole", namespace=None, **subject):
    subject = subject or {"name": "agent"}
    subject = {"kind": subject.pop("as_", "ServiceAccount"), "namespace": subject.pop("home", "ns"), **subject}
    reference = {"kind": kind, "name": to}
    return thing(
        "RoleBinding" if namespace else "ClusterRoleBinding", "b", namespace, roleRef=reference, subjects=[subject]
    )


def service(namespace="ns", app="agent", **spec):
    return thing("Service", namespace=namespace, spec={"selector": {"app": app}, **spec})


def scrapes(discovery):
    text = f"scrape_configs:\n- kubernetes_sd_configs:\n  # not role: endpoints\n  - role: {discovery}\n"
    return thing("ConfigMap", data={"prometheus.yml": text})


def dns(when="required", labels=DNS, image="app", **term):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": DNS}} | term
    affinity = when and {"podAntiAffinity": {f"{when}DuringSchedulingIgnoredDuringExecution": [term]}}
    return thing("Deployment", spec={"template": template(labels, {"image": image}, affinity=affinity)})


def job(pods=4, labels=None, container=GPU, completions=None, **spec):
    return thing(
        "Job", spec={"parallelism": pods, "completions": completions, "template": template(labels, container, **spec)}
    )


def stateful(**spec):
    return thing("StatefulSet", spec={"replicas": 4, "template": template(GANG, GPU), **spec})


def group(minimum=4, namespace="ns"):
    return thing("PodGroup", "gang", namespace, spec={"minMember": minimum})


def mpi(**spec):
    replicas = {"Launcher": {"template": template()}, "Worker": {"replicas": 2, "template": template(None, GPU)}}
    return thing("MPIJob", api="kubeflow.org/v2beta1", spec={"mpiReplicaSpecs": replicas, **spec})


def volcano(**spec):
    tasks = [{"replicas": 1, "template": template()}, {"replicas": 2, "template": template(None, GPU)}]
    return thing("Job", api="batch.volcano.sh/v1alpha1", spec={"tasks": tasks, **spec})


def leader_workers(size):
    return thing(
        "LeaderWorkerSet",
        spec={"replicas": 3, "leaderWorkerTemplate": {"size": size, "workerTemplate": template(None, GPU)}},
    )


def static(flag):
    return thing("Pod", spec=template(None, {"image": "example.org/etcd:3", "args": [flag]}, hostNetwork=True)["spec"])


def gathering(labels):
    return thing("ClusterRole", "reader", None, aggregationRule={"clusterRoleSelectors": [{"matchLabels": labels}]})


FLANNEL = agent(image="example.org/flannel:v1")
LISTS = [agent(), role("list")]
NATIVE_GROUP = thing("PodGroup", "gang", spec={"schedulingPolicy": {"gang": {"minCount": 4}}})
NATIVE_WORKLOAD = thing("Workload", "w", spec={"podGroups": [{"name": "g", "policy": {"gang": {"minCount": 4}}}]})
CRON = thing("CronJob", spec={"jobTemplate": {"spec": {"template": template(hostNetwork=True)}}})
JOB_SET = thing("JobSet", spec={"replicatedJobs": [{"replicas": 3, "template": {"spec": job(2)["spec"]}}]})
RAY = {"workerGroupSpecs": [{"replicas": 2, "template": template(None, GPU)}]}
WORDY = {"replicas": 2, "template": template(None, {"resources": {"limits": {"nvidia.com/gpu": "NUM_GPUS"}}})}
WORKFLOW = {"hostNetwork": True, "templates": [{"container": {"image": "step"}}]}
TRAINER = {"numNodes": 4, "resourcesPerNode": GPU["resources"]}
TRAIN_JOB = thing("TrainJob", spec={"runtimeRef": {"name": "torch"}, "trainer": TRAINER})
RUNTIME = thing("ClusterTrainingRuntime", "torch", None)
PART = role("watch", name="part", labels={"part": "yes"})
TO_VIEW = {"rbac.authorization.k8s.io/aggregate-to-view": "true"}

_BY_RULE = {
    "daemonset-api-access": [
        ("an unbound account", LISTS, None),
        ("list", [*LISTS, binding()], "account agent may list pods"),
        ("get alone", [agent(), role("get"), binding()], None),
        ("a wildcard", [agent(), role("*"), binding()], "get/list/watch"),
        ("a namesake elsewhere", [*LISTS, binding(name="agent", home="other")], None),
        ("no namespace given", [agent(None), role("list"), binding()], "list"),
        ("the default account", [agent(account=None), role("list"), binding(name="default")], "account default"),
        ("a subject in another case", [*LISTS, binding(as_="serviceaccount", name="agent")], "list"),
        ("all accounts", [*LISTS, binding(as_="Group", name="system:serviceaccounts")], "list"),
        ("everyone", [*LISTS, binding(as_="Group", name="system:authenticated")], "list"),
        ("its namespace's group", [*LISTS, binding(as_="Group", name="system:serviceaccounts:ns")], "list"),
        ("another namespace's group", [*LISTS, binding(as_="Group", name="system:serviceaccounts:other")], None),
        ("its user name", [*LISTS, binding(as_="User", name="system:serviceaccount:ns:agent")], "list"),
        ("a Role", [agent(), role("watch", kind="Role", namespace="a"), binding(kind="Role", namespace="a")], "watch"),
        ("view", [agent(), binding("view")], "role view"),
        ("cluster-admin", [agent(), binding("cluster-admin")], "role cluster-admin"),
        ("a built-in role without reads", [agent(), binding("system:auth-delegator")], None),
        ("aggregation", [agent(), gathering({"part": "yes"}), PART, binding()], "watch"),
        ("aggregation of nothing", [agent(), gathering({"part": "no"}), PART, binding()], None),
        ("aggregation of built-in roles", [agent(), gathering(TO_VIEW), binding()], "list"),
        ("a missing role", [agent(), binding("elsewhere")], "cannot be judged"),
        ("kube-proxy", [agent(image="kube-proxy:v1"), binding("system:node-proxier")], None),
        ("kube-proxy's role on another agent", [agent(), binding("system:node-proxier")], "list/watch"),
        ("a Deployment", [agent() | {"kind": "Deployment"}, role("list"), binding()], None),
    ],
    "agent-polling": [
        ("get alone", [agent(), role("get"), binding()], "may get pods"),
        ("writes alone", [agent(), role("create"), binding()], None),
        ("what the mandatory rule reports", [agent(), role("get", "list"), binding()], None),
    ],
    "endpoint-slices": [
        ("a cluster IP", [agent(), service()], "a cluster IP over DaemonSet/ns/agent"),
        ("headless", [agent(), service(clusterIP="None")], None),
        ("node-local", [agent(), service(internalTrafficPolicy="Local")], None),
        ("local only from outside", [agent(), service(externalTrafficPolicy="Local")], "a cluster IP"),
        ("other pods", [agent(), service(app="web")], None),
        ("another namespace", [agent(), service("other")], None),
        ("Endpoints", [thing("Endpoints")], "hand-made"),
        ("discovery by Endpoints", [scrapes("endpoints")], "role: endpoints in prometheus.yml"),
        ("discovery by slices", [scrapes("endpointslice")], None),
        ("the operator's default", [thing("Prometheus", spec={"serviceMonitorSelector": {}})], "Role Endpoints"),
    ],
    "dns-anti-affinity": [
        ("required", [dns()], None),
        ("none", [dns(None)], "no anti-affinity"),
        ("preferred", [dns("preferred")], "only preferred"),
        ("by zone", [dns(topologyKey="topology.kubernetes.io/zone")], "not by hostname"),
        ("against other pods", [dns(labelSelector={"matchLabels": {"app": "web"}})], "misses its own pods"),
        ("in another namespace", [dns(namespaces=["other"])], "misses its own pods"),
        ("known by its image", [dns(None, labels={}, image="example.org/coredns:1")], "no anti-affinity"),
        ("not DNS", [dns(None, labels={"k8s-app": "kube-dns-autoscaler"})], None),
    ],
    "host-network-dns": [
        ("unset", [agent(hostNetwork=True)], "dnsPolicy unset"),
        ("ClusterFirst", [agent(hostNetwork=True, dnsPolicy="ClusterFirst")], "dnsPolicy ClusterFirst,"),
        *((p, [agent(hostNetwork=True, dnsPolicy=p)], None) for p in ("ClusterFirstWithHostNet", "Default", "None")),
        ("a DaemonSet that names no Service", [agent(hostNetwork=True, sink="a.svcs.example.org")], None),
        ("one that names the cluster's domain", [agent(hostNetwork=True, sink="A.Cluster.Local")], "dnsPolicy unset"),
        ("a token's issuer", [agent(hostNetwork=True, sink="--service-account-issuer=https://a.b.svc")], None),
        ("a static Pod of the control plane", [static("--name=a")], None),
        ("one that names a Service", [static("--discovery=http://peers.ns.svc")], "dnsPolicy unset"),
        ("y, as a stack deploys it", [agent(hostNetwork="y")], "dnsPolicy unset"),
        ("a key in another case", [agent(hostnetwork=True)], "wanted hostNetwork"),
        ("quoted", [agent(hostNetwork="true")], "dnsPolicy unset"),
        ("an Argo workflow", [thing("Workflow", api="argoproj.io/v1alpha1", spec=WORKFLOW)], "Workflow/ns/it"),
        ("an operator that sets the policy", [thing("Prometheus", spec=template(hostNetwork=True)["spec"])], None),
        ("a CronJob", [CRON], "CronJob/ns/it"),
        ("a bare Pod", [thing("Pod", spec=template(hostNetwork=True)["spec"])], "Pod/ns/it"),
    ],
    "overlay-bypass": [
        ("through Flannel", [FLANNEL, job()], "through Flannel"),
        ("on the host network", [FLANNEL, job(hostNetwork=True)], None),
        ("a sweep", [FLANNEL, job() | {"metadata": {"annotations": {"kilonode/independent-pods": "true"}}}], None),
        ("without Flannel", [agent(), job()], None),
    ],
    "gang-required": [
        ("no gang", [job()], "4 GPU pods and no gang"),
        ("a whole gang", [job(labels=GANG), group()], None),
        ("too small a gang", [job(labels=GANG), group(3)], "at 3 of 4"),
        ("a PodGroup elsewhere", [job(labels=GANG), group(namespace="other")], "PodGroup is not in the input"),
        ("a scheduler's name", [job(schedulerName="volcano")], "no gang"),
        ("a queue label", [job(labels={"kueue.x-k8s.io/queue-name": "q"})], "no gang"),
        ("one pod", [job(1)], None),
        ("one completion", [job(completions=1)], None),
        ("no GPU", [job(container={"resources": {"limits": {"nvidia.com/gpu": 0}}})], None),
        ("a count that is no number", [job("many")], "cannot be judged"),
        ("a native PodGroup", [job(schedulingGroup={"podGroupName": "gang"}), NATIVE_GROUP], None),
        ("a native Workload", [job(workloadRef={"name": "w", "podGroup": "g"}), NATIVE_WORKLOAD], None),
        ("an ordered StatefulSet", [stateful(), group()], "OrderedReady"),
        ("a parallel StatefulSet", [stateful(podManagementPolicy="Parallel"), group()], None),
        ("a Deployment", [stateful() | {"kind": "Deployment"}], None),
        ("an MPIJob", [mpi()], "2 GPU pods and no gang"),
        ("an MPIJob with a minimum", [mpi(runPolicy={"schedulingPolicy": {"minAvailable": 3}})], None),
        ("Volcano's default", [volcano()], None),
        ("Volcano with a low minimum", [volcano(minAvailable=2)], "at 2 of 3"),
        ("replicas of a group of two", [leader_workers(2)], "found 2 GPU pods"),
        ("replicas of a group of one", [leader_workers(1)], None),
        ("a RayCluster", [thing("RayCluster", spec=RAY)], "2 GPU pods and no gang"),
        ("Ray's own gang", [thing("RayCluster", labels={"ray.io/gang-scheduling-enabled": "true"}, spec=RAY)], None),
        ("Ray replicas that serve alone", [thing("RayService", spec={"rayClusterConfig": RAY})], None),
        ("a TrainJob alone", [TRAIN_JOB], "4 GPU pods and ClusterTrainingRuntime torch, which is not in the input"),
        ("a runtime without gangs", [TRAIN_JOB, RUNTIME], "no podGroupPolicy"),
        ("a runtime with gangs", [TRAIN_JOB, RUNTIME | {"spec": {"podGroupPolicy": {"coscheduling": {}}}}], None),
        ("a JobSet", [JOB_SET], "6 GPU pods"),
        ("a word for a count", [thing("RayCluster", spec={"workerGroupSpecs": [WORDY]})], "wanted a number"),
        ("advice for a low minimum", [job(labels=GANG), group(2)], "Raise that minimum to 4."),
        ("advice for a high one", [job(labels=GANG), group(5)], "Lower that minimum to 4"),
        ("advice for an order", [stateful(), group()], "wanted Parallel. Set podManagementPolicy"),
        ("advice for an operator", [mpi()], "Set runPolicy.schedulingPolicy.minAvailable"),
    ],
    "rdma-one-fabric": [
        ("any fabric", [job(container=RDMA)], "could span"),
        ("one fabric", [job(container=RDMA, nodeSelector={"kilonode/fabric": "h100-0"})], None),
    ],
}
CASES = [(rule, *case) for rule, cases in _BY_RULE.items() for case in cases]
