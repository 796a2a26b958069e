"""Faults that are put into workers, and jobs that run on them."""

from contextlib import contextmanager

from kilonode.rehearsal.api import ApiError, is_ready
from kilonode.rehearsal.smoke import server_pod
from tests.support.cluster.control_plane import eventually

UNIT = "/etc/systemd/system/kilonode-repair.service"
DEAD_SECONDS, GRACE_SECONDS, BOOT_SECONDS = 20, 8, 300


def add_flags(machine, service, flags):
    machine.run(f"sed -i 's|^ExecStart=[^ ]*|& {flags}|' /etc/systemd/system/{service}.service")
    machine.run(f"systemctl daemon-reload && systemctl restart {service}")


def hurry_repair(cluster):
    flags = f"--dead-seconds={DEAD_SECONDS} --grace-seconds={GRACE_SECONDS} --boot-seconds={BOOT_SECONDS}"
    for server in cluster.running("kube-apiserver"):
        add_flags(server, "kilonode-repair", flags)


def log_xid(machine, code):
    machine.run(logging(code))


def logging(code):
    """The commands with which the kernel reports an Xid."""
    line = f"NVRM: Xid (PCI:0001:00:00): {code}, pid=7, name=python, injected"
    return f"echo '{line}' > /dev/console; echo '4,1207,88123456,-;{line}' >> /run/rehearsal/kmsg"


def asked(cluster, machine):
    """What Azure was asked to do to it, short of its deletion."""
    return [call for call, name in cluster.vms.asked if name == machine.name]


def is_at_work(cluster, name):
    found = node(cluster, name)
    is_closed = found["spec"].get("unschedulable") or "preflight" in str(found["spec"].get("taints"))
    return is_ready(found) and not is_closed


@contextmanager
def cut_off(cluster, machines):
    addresses, api = ", ".join(str(each.address) for each in machines), cluster.balancer.address.partition(":")[0]
    rules = f"type filter hook input priority 0; ip saddr {{ {addresses} }} ip daddr {api} drop"
    cluster.sandbox.run("nft", "--file", "-", stdin=f"table ip partition {{ chain cut {{ {rules}; }}; }}\n")
    try:
        yield
    finally:
        cluster.sandbox.run("nft", "delete", "table", "ip", "partition")


def node(cluster, name):
    try:
        return cluster.api.get(f"/api/v1/nodes/{name}")
    except ApiError as error:
        if error.code != 404:
            raise
    return None


def events(cluster, name):
    """What repair did to it, in order."""
    found = cluster.api.items(f"/api/v1/events?fieldSelector=involvedObject.name={name},source=kilonode-repair")
    found.sort(key=lambda each: int(each["metadata"]["resourceVersion"]))
    return [(each["reason"], each["message"].partition(".")[0]) for each in found]


def await_event(cluster, name, reason):
    eventually(cluster, f"{reason} of {name}", lambda: reason in dict(events(cluster, name)))


def submit(cluster, namespace, name, pool, limits, pods=1, labels=None, retries=0, **spec):
    """A Job whose pods run until `finish`."""
    tolerations = [] if "nvidia.com/gpu" in limits else [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    spec = {"restartPolicy": "Never", "tolerations": tolerations, "nodeSelector": {"kilonode/pool": pool}} | spec
    spec = server_pod(cluster, name, namespace, **spec)["spec"]
    (container,) = spec["containers"]
    del container["readinessProbe"]
    container["command"] = ["busybox", "sh", "-c", "until [ -e /dev/shm/done ]; do busybox sleep 1; done"]
    container["resources"] = {"limits": limits}
    template = {"metadata": {"labels": labels or {}}, "spec": spec}
    job = {"parallelism": pods, "completions": pods, "backoffLimit": retries, "template": template}
    metadata = {"name": name, "namespace": namespace}
    cluster.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job})


def pods_of(cluster, namespace, job):
    return cluster.api.items(f"/api/v1/namespaces/{namespace}/pods?labelSelector=job-name={job}")


def await_running(cluster, namespace, job, count=1, besides=()):
    """Returns the names of its nodes."""

    def hosts():
        found = {pod["spec"]["nodeName"] for pod in pods_of(cluster, namespace, job) if is_ready(pod)} - {*besides}
        return sorted(found) if len(found) == count else None

    return cluster.sandbox.wait(f"{job} to run", hosts, 600)


def run_in(cluster, namespace, pod, *command):
    """A new node can run a pod some seconds before its kubelet has the certificate that `kubectl exec` needs."""
    arguments = ("exec", pod, f"-n={namespace}", "--", "busybox", *command)
    return eventually(cluster, f"a command in {pod}", lambda: [cluster.kubectl(*arguments)])[0]


def finish(cluster, namespace, job):
    """Returns how many of its pods have failed."""
    for pod in filter(is_ready, pods_of(cluster, namespace, job)):
        run_in(cluster, namespace, pod["metadata"]["name"], "touch", "/dev/shm/done")
    cluster.kubectl("wait", "--for=condition=Complete", f"job/{job}", f"-n={namespace}", "--timeout=120s")
    return cluster.api.get(f"/apis/batch/v1/namespaces/{namespace}/jobs/{job}")["status"].get("failed", 0)
