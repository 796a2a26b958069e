"""Fills a folder with what a bake script downloads, laid out as its `mirror` setting expects."""

import hashlib
import re
from pathlib import Path

from kilonode.core.model.text import script_settings
from kilonode.rehearsal.images import archives
from kilonode.rehearsal.images.programs import Programs

MOUNT_POINT = "/mirror"
_ABSENT = b"#!/bin/sh\necho 'this program was not in --binaries' >&2\nexit 1\n"
_AZURE_PROGRAMS = {
    "AUTOSCALER_IMAGE": "cluster-autoscaler",
    "CLOUD_CONTROLLER_IMAGE": "usr/local/bin/cloud-controller-manager",
}


def fill(folder: Path, script: str, programs: Programs) -> dict[str, str]:
    """Each file has the name of the version that the script asks for, and holds the one that we have.

    Returns what the script asks for, each with the name of the program that it gets.
    """
    given = {}

    def put(path: str, data: bytes, wanted: str, program: str, checksums: str = "{}.sha256") -> None:
        given[wanted] = program
        file = folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        file.with_name(checksums.format(file.name)).write_text(f"{hashlib.sha256(data).hexdigest()}  {file.name}\n")

    def image(name: str, archive: bytes, program: str) -> None:
        put(f"images/{re.sub('[/:@]', '_', name)}.tar", archive, name, program)

    def release(project: str, version: str, file: str, data: bytes, program: str, checksums: str) -> None:
        path = f"github.com/{project}/releases/download/v{version}/{file}"
        put(path, data, f"{project.partition('/')[2]} {version}", program, checksums)

    asked = script_settings(script)
    one = {name: values[0] for name, values in asked.items() if values}
    if "ETCD" in one:
        kubernetes = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"]
        name = f"etcd-v{one['ETCD']}-linux-amd64"
        etcd = archives.tar({f"{name}/{program}": programs[program] for program in ("etcd", "etcdctl", "etcdutl")})
        release("etcd-io/etcd", one["ETCD"], f"{name}.tar.gz", etcd, "etcd", "SHA256SUMS")
        for key, path in _AZURE_PROGRAMS.items():
            own = programs.own.get(name := Path(path).name)
            image(one[key], archives.oci({path: own or _ABSENT}), name if own else "a script that fails")
        if name := one["COSCHEDULING_IMAGE"]:
            image(name, archives.oci({"bin/kube-scheduler": programs["kube-scheduler"]}), "kube-scheduler")
    else:
        kubernetes = ["kubelet", "kube-proxy"]
        runtime = archives.tar(
            {f"bin/{name}": programs[name] for name in ("containerd", "containerd-shim-runc-v2", "ctr")}
        )
        name = f"containerd-{one['CONTAINERD']}-linux-amd64.tar.gz"
        release("containerd/containerd", one["CONTAINERD"], name, runtime, "containerd", "{}.sha256sum")
        runc = programs["runc"].read_bytes()
        release("opencontainers/runc", one["RUNC"], "runc.amd64", runc, "runc", "runc.sha256sum")
        plugins = archives.tar({path.name: path for path in (programs.debian / "usr/lib/cni").iterdir()})
        name = f"cni-plugins-linux-amd64-v{one['CNI']}.tgz"
        release("containernetworking/plugins", one["CNI"], name, plugins, "Debian's CNI plugins", "{}.sha256")
        for name in (one["PAUSE_IMAGE"], *asked["PRELOAD_IMAGES"]):
            image(name, archives.stand_in(name, programs), archives.program_of(name, programs) or "busybox")
    for name in kubernetes:
        path = f"dl.k8s.io/release/v{one['KUBERNETES']}/bin/linux/amd64/{name}"
        put(path, programs[name].read_bytes(), f"{name} {one['KUBERNETES']}", name)
    return given
