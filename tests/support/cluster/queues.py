"""The teams' jobs on simulated nodes, as a member submits and sees them."""

import json
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

from kilonode.rehearsal.api import ApiError, is_ready
from tests.support.cluster.jobs import WHOLE_NODE

KUEUE = "/apis/kueue.x-k8s.io/v1beta2"
LOGIN = "cluster.login={clientId: kilonode, issuer: 'https://login.invalid'}"


def teams(**shares):
    """The setting. Each team's group has its name."""
    return f"cluster.teams={json.dumps({name: {'groups': [name]} | own for name, own in shares.items()})}"


def member(cluster, team, *arguments, stdin=""):
    return cluster.kubectl("--as=oidc:someone", f"--as-group=oidc:{team}", f"-n={team}", *arguments, stdin=stdin)


def submit(cluster, team, *objects):
    member(cluster, team, "create", "--filename=-", stdin="\n".join(map(json.dumps, objects)))


def template(limits=WHOLE_NODE, **spec):
    container = {"name": "work", "image": "work", "resources": {"limits": dict(limits)}}
    return {"spec": {"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 1} | spec}


def affinity(key, operator, *values):
    term = {"matchExpressions": [{"key": key, "operator": operator} | ({"values": list(values)} if values else {})]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def pod(name, limits=WHOLE_NODE, **spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}} | template(limits, **spec)


def job(name, pods, limits=WHOLE_NODE, **spec):
    """It names no fabric, queue or toleration."""
    spec = {"parallelism": pods, "completions": pods, "template": template(limits, **spec)}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def job_set(name, *jobs):
    parts = [{"name": each["metadata"]["name"], "template": {"spec": each["spec"]}} for each in jobs]
    spec = {"replicatedJobs": parts}
    return {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": name}, "spec": spec}


def pods(cluster, team, name=""):
    """Those whose names start so, and that are not being deleted."""
    found = cluster.api.items(f"/api/v1/namespaces/{team}/pods")
    live = (each for each in found if "deletionTimestamp" not in each["metadata"])
    return [each for each in live if each["metadata"]["name"].startswith(name)]


def places(cluster, team, name=""):
    """How many running pods each scale set has."""
    hosts = (each["spec"]["nodeName"] for each in pods(cluster, team, name) if is_ready(each))
    return Counter(host.partition("-simulated")[0] for host in hosts)


def await_running(cluster, team, name, count):
    cluster.sandbox.wait(f"{count} pods of {name} to run", lambda: places(cluster, team, name).total() == count, 120)
    return places(cluster, team, name)


def why_waiting(cluster, team, name):
    """Waits for Kueue to hold the job back."""

    def told():
        for workload in cluster.api.items(f"{KUEUE}/namespaces/{team}/workloads"):
            conditions = {each["type"]: each for each in workload.get("status", {}).get("conditions", [])}
            is_its = workload["metadata"]["ownerReferences"][0]["name"] == name
            if is_its and conditions.get("QuotaReserved", {}).get("status") == "False":
                return conditions["QuotaReserved"]["message"]
        return None

    return cluster.sandbox.wait(f"{name} to be held back", told, 120)


def finish(cluster, team, name):
    for each in pods(cluster, team, name):
        path = f"/api/v1/namespaces/{team}/pods/{each['metadata']['name']}/status"
        cluster.api.request("PATCH", path, {"status": {"phase": "Succeeded", "conditions": []}})


def clear(cluster, *names):
    for team in names:
        cluster.kubectl(
            "delete", "jobsets,cronjobs,jobs,deployments,replicasets,statefulsets,pods", "--all", f"-n={team}"
        )
    cluster.sandbox.wait("the queues to empty", lambda: not cluster.api.items(f"{KUEUE}/workloads"))


@contextmanager
def kubelets(cluster):
    """A pod on a simulated node runs at once, and takes all of its grace period to end."""
    done, ending = threading.Event(), {}

    def tend(body):
        metadata = body["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        if "deletionTimestamp" in metadata:
            if time.time() > ending.setdefault(metadata["uid"], time.time() + metadata["deletionGracePeriodSeconds"]):
                if body["status"]["phase"] != "Succeeded":
                    cluster.api.request("PATCH", f"{path}/status", {"status": {"phase": "Failed"}})
                cluster.api.request("DELETE", f"{path}?gracePeriodSeconds=0")
        elif body["status"]["phase"] == "Pending":
            running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            cluster.api.request("PATCH", f"{path}/status", {"status": running})

    def run():
        while not done.wait(0.5):
            with suppress(ApiError):
                for body in cluster.api.items("/api/v1/pods?fieldSelector=metadata.namespace!=node-agents"):
                    if "-simulated-" in body["spec"].get("nodeName", ""):
                        with suppress(ApiError):
                            tend(body)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
