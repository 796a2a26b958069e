"""The example of docs/researchers/jobs.md, with Debian's Open MPI and OpenSSH. Only its GPUs are left out."""

import yaml

from kilonode.core import cache
from kilonode.rehearsal.images import archives
from kilonode.rehearsal.images.programs import install_debian
from kilonode.rehearsal.sandbox import host
from tests.support.cluster.control_plane import scratch_namespace
from tests.support.project import ROOT


def build_image(folder):
    install_debian("essential", ["openmpi-bin", "openssh-client", "openssh-server"], folder / "root.tar")


def with_native_gang(group, job):
    """The changes that the page lists for Kubernetes 1.37."""
    group["apiVersion"] = "scheduling.k8s.io/v1beta1"
    group["spec"] = {"schedulingPolicy": {"gang": {"minCount": group["spec"]["minMember"]}}}
    template = job["spec"]["template"]
    name = template["metadata"]["labels"].pop("scheduling.x-k8s.io/pod-group")
    template["spec"]["schedulingGroup"] = {"podGroupName": name}


def test_mpirun_reaches_every_pod_over_ssh_and_the_job_completes(gangs, tmp_path):
    group, _, job = objects = list(yaml.safe_load_all((ROOT / "examples/mpi-job.yaml").read_bytes()))
    (container,) = job["spec"]["template"]["spec"]["containers"]
    del container["resources"]
    if gangs.programs.has_native_gangs():
        with_native_gang(group, job)
    image = archives.of_layer((cache.folder("rehearsal/mpi", build_image) / "root.tar").read_bytes())
    for worker in gangs.sets["cpu-0"]:
        gangs.load_image(worker, container["image"], image)
    host.run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")

    with scratch_namespace(gangs) as namespace:

        def kubectl(*arguments, stdin=""):
            return gangs.kubectl(f"--namespace={namespace}", *arguments, stdin=stdin)

        kubectl("create", "secret", "generic", "train-ssh", f"--from-file={tmp_path}")
        kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(objects))
        path = f"/apis/batch/v1/namespaces/{namespace}/jobs/train"
        ended = gangs.sandbox.wait("the job to end", lambda: gangs.api.get(path)["status"].get("conditions"))
        printed = kubectl("logs", "--selector=batch.kubernetes.io/job-completion-index=0", "--tail=100")
        assert ended[0]["type"] == "SuccessCriteriaMet", printed
        assert {f"train-{rank}" for rank in range(4)} <= set(printed.splitlines())
        kubectl("wait", "--for=condition=Complete", "job/train", "--timeout=120s")
