"""Health, repair and the autoscaler, on one API server. Needs root. docs/benchmarks.md has the method."""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kilonode.core.errors import KilonodeError
from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from kilonode.rehearsal import nodes
from kilonode.rehearsal.api import is_ready
from kilonode.rehearsal.azure import records
from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.container import Container
from kilonode.rehearsal.deployment import Deployment
from kilonode.rehearsal.images import archives
from kilonode.rehearsal.images.programs import Programs
from kilonode.rehearsal.preparation import prepare
from kilonode.rehearsal.sandbox import host
from kilonode.rehearsal.sandbox.namespaces import Sandbox

SETS = (
    *("cluster.etcd.main.count=1", "cluster.etcd.events=null", "cluster.apiServers.count=1"),
    *("cluster.pools.system.min=1", "cluster.pools.system.max=1"),
)
PODS = "/api/v1/namespaces/default/pods"
GROWTH, SIZES = 1000, (750, 7500)
MAX_CORDON_SECONDS, MAX_HEALTH_MB, MAX_REPAIR_MB = 30, 50, 500
# Bytes and reads a second, at 128 GiB. A premium disk keeps this rate for its first 30 minutes.
DISKS = {"StandardSSD_LRS": (60e6, 500), "Premium_LRS": (170e6, 3500)}

Result = tuple[str, bool]


def peak_mb(machine: Container, service: str) -> float:
    status = machine.run(f"grep VmHWM /proc/$(systemctl show --value -p MainPID {service})/status")
    return int(status.split()[1]) * 1024 / 1e6


def total(page: str, series: str) -> float:
    return sum(map(float, re.findall(rf"(?m)^{series}\S* (\S+)$", page)))


def preload(cluster: Rehearsal, worker: Container) -> Iterator[Result]:
    """The baked images are stand-ins, so the worker copies a store that has a tree of Debian's programs."""
    layer = subprocess.check_output(["tar", "--create", f"--directory={cluster.programs.debian}", "."])
    cluster.load_image(worker, "registry.invalid/programs:1", archives.of_layer(layer))
    baked = "/var/lib/kilonode/containerd"
    worker.run(f"mount --bind /srv/disk/containerd {baked} && mkdir /srv/disk/blank && sync --file-system /srv/disk")
    size, files = map(int, worker.run(f"du -sb {baked} | cut -f1; find {baked} -type f | wc -l").split())
    began = time.monotonic()
    worker.run("/usr/local/lib/kilonode/prepare-store /srv/disk/blank /run/prepared")
    times = [f"{time.monotonic() - began:.1f} s here"]
    times += [f"{size / rate + files / reads:.0f} s from {disk}" for disk, (rate, reads) in DISKS.items()]
    yield f"An image of {len(layer) / 1e6:.0f} MB is {size / 1e6:.0f} MB in {files:,} files: {', '.join(times)}", True


def one_worker(cluster: Rehearsal) -> Iterator[Result]:
    worker = cluster.boot(cluster.state.machines["gpu-0"])
    yield from preload(cluster, worker)

    def node() -> Any:
        return cluster.api.get(f"/api/v1/nodes/{worker.name}")

    def written() -> tuple[str, int]:
        """Its last change to the Node, and the bytes that it has sent to a disk."""
        changes = [each["time"] for each in node()["metadata"]["managedFields"] if each["manager"] == "kilonode"]
        own = worker.run("grep ^write_bytes /proc/$(systemctl show --value -p MainPID kilonode-health)/io")
        return max(changes), int(own.split()[1])

    cluster.sandbox.wait("the preflight", lambda: "preflight" not in str(node()["spec"]) and is_ready(node()))
    time.sleep(10)
    before = written()
    time.sleep(60)
    quiet, memory = written() == before, peak_mb(worker, "kilonode-health")
    yield (
        f"The health service at rest: {'no' if quiet else 'some'} writes, {memory:.0f} MB",
        quiet and memory < MAX_HEALTH_MB,
    )

    faults = {
        "A lost GPU": "echo 'No devices were found' > /var/lib/rehearsal/nvidia-smi",
        "Xid 79": "echo '4,1,1,-;NVRM: Xid (PCI:0): 79,' >> /run/rehearsal/kmsg",
    }
    for index, (name, fault) in enumerate(faults.items()):
        worker = cluster.boot(cluster.state.machines["gpu-0"], index) if index else worker
        cluster.sandbox.wait("the preflight", lambda: "preflight" not in str(node()["spec"]))
        started = time.monotonic()
        worker.run(fault)
        cluster.sandbox.wait("a cordon", lambda: node()["spec"].get("unschedulable"))
        seconds = time.monotonic() - started
        yield f"{name} is cordoned after {seconds:.0f} s", seconds < MAX_CORDON_SECONDS
        cluster.remove(worker)


def pod(cluster: Rehearsal, scale_set: str, **spec: str) -> dict[str, Any]:
    machine = cluster.state.machines[scale_set]
    resources = {"requests": nodes.requests(machine, 1), "limits": {"nvidia.com/gpu": machine.size.gpus}}
    container = {"name": "work", "image": "work", "resources": resources}
    placement = {
        "nodeSelector": {"kilonode/pool": machine.pool},
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
    }
    return {"metadata": {"generateName": "work-"}, "spec": {"containers": [container], **placement, **spec}}


def create(cluster: Rehearsal, pods: list[dict[str, Any]]) -> None:
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda body: cluster.api.request("POST", PODS, body), pods))


def growth(cluster: Rehearsal) -> Iterator[Result]:
    def errors() -> float:
        return total(cluster.api.get("/metrics"), r'apiserver_request_total\{code="5')

    before, started = errors(), time.monotonic()
    create(cluster, [pod(cluster, "cpu-0")] * GROWTH)
    unplaced = f"{PODS}?fieldSelector=spec.nodeName=&limit=1"
    cluster.sandbox.wait("every pod to have a node", lambda: not cluster.api.items(unplaced), 900)
    seconds, failed = time.monotonic() - started, errors() - before
    yield f"From 0 to {len(cluster.simulated):,} nodes in {seconds:.0f} s, with {failed:.0f} answers of 5xx", not failed


def at_size(cluster: Rehearsal, has_autoscaler: bool) -> Iterator[Result]:
    """Each node runs one pod. With no controller manager, nodes stay ready though nobody renews their leases."""
    (server,) = cluster.running("kube-apiserver")
    server.run("systemctl stop kube-controller-manager kube-scheduler cluster-autoscaler kilonode-repair")
    sets = [spec for spec in cluster.state.machines.values() if spec.is_worker and spec.pool != "system"]
    places = [(spec, index) for spec in sets for index in range(100, 100 + spec.max)]
    for first, size in zip((0, *SIZES), SIZES, strict=False):
        new = [(spec, index, cluster.add(spec, index, "Succeeded").name) for spec, index in places[first:size]]
        bodies = [nodes.node(spec, name, f"azure://{records.instance_id(spec, index)}") for spec, index, name in new]
        for body in bodies:
            # A kubelet lists up to 50 images, which are most of a real Node.
            body["status"]["images"] = [{"names": [f"registry.invalid/{n}@sha256:{n:064}"]} for n in range(50)]
        nodes.register(cluster.api, bodies)
        create(cluster, [pod(cluster, spec.name, nodeName=name) for spec, _, name in new])

        server.run("systemctl start kilonode-repair")
        cluster.sandbox.wait("repair", lambda: "kilonode_nodes" in server.run("curl -s 127.0.0.1:2383 || true"))
        memory = peak_mb(server, "kilonode-repair")
        server.run("systemctl stop kilonode-repair")
        yield f"Repair at {size:,} nodes: {memory:.0f} MB", memory < MAX_REPAIR_MB
        if has_autoscaler:
            yield f"The autoscaler at {size:,} nodes: {autoscaler_loop(cluster, server)}", True


def autoscaler_loop(cluster: Rehearsal, server: Container) -> str:
    def loops(least: float) -> tuple[float, float] | None:
        page = server.run("curl -s 127.0.0.1:8085/metrics || true")
        series = r'cluster_autoscaler_function_duration_seconds_%s\{function="main"'
        count, seconds = total(page, series % "count"), total(page, series % "sum")
        return (count, seconds) if count >= least else None

    server.run("systemctl start cluster-autoscaler")
    first = cluster.sandbox.wait("a first loop", lambda: loops(1), 900)
    last = cluster.sandbox.wait("two more", lambda: loops(first[0] + 2), 900)
    memory = peak_mb(server, "cluster-autoscaler")
    server.run("systemctl stop cluster-autoscaler")
    return f"{(last[1] - first[1]) / (last[0] - first[0]):.1f} s a loop, {memory:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binaries", type=Path, help="as for kilonode rehearse; the autoscaler comes only from here")
    host.check()
    programs = Programs(parser.parse_args().binaries)
    has_autoscaler, met = "cluster-autoscaler" in programs.own, True
    with TemporaryDirectory(prefix="kilonode-") as scratch:
        workspace = Workspace(Project(Path(__file__).parents[1]), Path(scratch))
        prepared = prepare(workspace, "nodes-7500", SETS, programs, lambda _: None)
    parts = [one_worker, growth] if has_autoscaler else [one_worker]
    for measures in (parts, [lambda cluster: at_size(cluster, has_autoscaler)]):
        with Sandbox() as sandbox:
            cluster = Rehearsal(sandbox, prepared.state, programs, prepared.images)
            cluster.scale_sets.most_real = 0
            Deployment(cluster, {}, lambda _: None).run()
            cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
            for line, good in (result for measure in measures for result in measure(cluster)):
                print(line if good else f"{line}: MISSED", flush=True)
                met &= good
    sys.exit(not met)


if __name__ == "__main__":
    try:
        main()
    except KilonodeError as error:
        sys.exit(f"{Path(__file__).name}: {error}")
