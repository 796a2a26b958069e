"""Manifests of the team `vision` on the lab of test_shares.py. Some run, and some never can."""

from tests.support.cluster.queues import job, job_set, pod, template

GPU, CPU = {"nvidia.com/gpu": 1}, {"cpu": "1"}


def _with(body, **fields):
    body["spec"]["template"]["spec"]["containers"][0] |= fields
    return body


def _claiming(name):
    return job("it", 1, CPU, volumes=[{"name": "files", "persistentVolumeClaim": {"claimName": name}}])


def _object(version, kind, **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "it"}, "spec": spec}


def _queued(name):
    return job("it", 1) | {"metadata": {"name": "it", "labels": {"kueue.x-k8s.io/queue-name": name}}}


_SERVED = template(GPU, restartPolicy="Always") | {"metadata": {"labels": {"app": "it"}}}
_SPACE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
# Each has a word of its finding, or None if it runs.
MANIFESTS = {
    "one GPU, and no toleration": (job("it", 1, GPU), None),
    "its whole share": (job("it", 3), None),
    "a whole fabric less its spare": (job("it", 5), None),
    "another team's fabric": (job("it", 2, nodeSelector={"kilonode/fabric": "h100-0"}), None),
    "two sets of GPU pods": (job_set("it", job("lead", 1), job("rest", 3)), None),
    "CPUs alone": (job("it", 2, CPU), None),
    "a bare pod": (pod("it"), None),
    "a server": (_object("apps/v1", "Deployment", selector={"matchLabels": {"app": "it"}}, template=_SERVED), None),
    "its file system": (_claiming("home"), None),
    "scratch space": (job("it", 1, GPU | {"ephemeral-storage": "2Ti"}), None),
    "a debugger": (_with(job("it", 1, GPU), securityContext={"capabilities": {"add": ["SYS_PTRACE"]}}), None),
    "a pool's own label": (job("it", 2, GPU, nodeSelector={"tier": "small"}), None),
    "a fabric and its spare": (job("it", 6), "do not fit the 5 nodes"),
    "two sets that need two fabrics": (job_set("it", job("lead", 3), job("rest", 3)), "do not fit the 5 nodes"),
    "16 GPUs in a pod": (job("it", 1, {"nvidia.com/gpu": 16}), "more than 8"),
    "more memory than a node": (job("it", 1, {"memory": "200Gi"}), "no toleration of nvidia.com/gpu"),
    "a fabric that is not there": (job("it", 1, nodeSelector={"kilonode/fabric": "h100-7"}), "no node meets"),
    "another cloud's label": (job("it", 1, nodeSelector={"cloud.google.com/gke-nodepool": "a"}), "no pool has"),
    "another name for RDMA": (job("it", 1, GPU | {"rdma/shared_ib": 1}), "no node offers"),
    "another scheduler": (job("it", 1, schedulerName="volcano"), "does not run"),
    "another queue": (_queued("fast"), "the queue fast"),
    "a claim that is not there": (_claiming("hone"), "did you mean home?"),
    "a claim with no class": (_object("v1", "PersistentVolumeClaim", **_SPACE), "no class"),
    "a load balancer": (_object("v1", "Service", type="LoadBalancer", ports=[{"port": 80}]), "LoadBalancer"),
    "privileged": (_with(job("it", 1), securityContext={"privileged": True}), "privileged"),
    "a host path": (job_set("it", job("a", 1, volumes=[{"name": "a", "hostPath": {"path": "/"}}])), "hostPath"),
    "an hour to stop": (job("it", 1, terminationGracePeriodSeconds=3600), "terminationGracePeriodSeconds"),
    "a class of priority": (pod("it", priorityClassName="kilonode-borrow"), "PriorityClass"),
    "a runtime class": (pod("it", runtimeClassName="nvidia"), "RuntimeClass"),
    "no restart policy": (job("it", 1, restartPolicy=None), "restartPolicy"),
    "GPUs with no limit": (_with(job("it", 1), resources={"requests": GPU}), "no limit"),
    "a ServiceMonitor": (_object("monitoring.coreos.com/v1", "ServiceMonitor"), "does not serve"),
    "an old version": (job("it", 1) | {"apiVersion": "batch/v1beta1"}, "batch/v1."),
}
