"""A team's claims, mounted by a worker's own kernel under QEMU from NFS-Ganesha in the rehearsal's network."""

import json
import shutil
from ipaddress import IPv4Address

from kilonode.core.errors import ToolFailed
from kilonode.rehearsal.api import is_ready
from kilonode.rehearsal.sandbox import host
from kilonode.rehearsal.smoke import server_pod
from tests.support.cluster import fleet
from tests.support.cluster.stacks import SMALL
from tests.support.stand_ins.qemu import Disk, Guest

SERVER = "192.0.2.54"
FILES = {
    "home": {"nfs": f"{SERVER}:/home", "options": "vers=4.1,rsize=65536"},
    "data": {"nfs": f"{SERVER}:/home", "readOnly": True},
}
CONFIG = """
NFS_CORE_PARAM {{ Protocols = 4; Enable_NLM = false; Enable_RQUOTA = false; Bind_addr = {server}; }}
NFSV4 {{ Graceless = true; RecoveryRoot = {folder}/state; }}
EXPORT {{
    Export_Id = 1; Path = {folder}/home; Pseudo = /home; Access_Type = RW; Squash = None; FSAL {{ Name = VFS; }}
}}
"""


def test_a_pod_writes_and_another_teams_reads_but_cannot_write(rehearsed, tmp_path):
    if not shutil.which("ganesha.nfsd", path=host.PATH):
        raise ToolFailed("this test needs an NFS server: apt-get install nfs-ganesha nfs-ganesha-vfs")
    teams = {"vision": {"fileSystems": ["home"]}, "speech": {"fileSystems": ["data"]}}
    sets = (*SMALL, f"cluster.fileSystems={json.dumps(FILES)}", f"cluster.teams={json.dumps(teams)}")
    with rehearsed(*sets, workers={"system-0": 1}) as cluster:
        for name in ("home", "state"):
            (tmp_path / name).mkdir()
        (tmp_path / "config").write_text(CONFIG.format(server=SERVER, folder=tmp_path))
        cluster.vnet.own(IPv4Address(SERVER))
        cluster.sandbox.start(
            "nfs", "ganesha.nfsd", "-F", "-L", "STDOUT", "-f", tmp_path / "config", "-p", tmp_path / "pid"
        )
        guest = Guest(cluster, cluster.state.machines["cpu-0"], 0)
        try:
            guest.start(Disk("local-a", 2048))
            for team, claim in {"vision": "home", "speech": "data"}.items():
                pod = server_pod(cluster, "it", team, tolerations=[])
                pod["spec"]["volumes"] = [{"name": "files", "persistentVolumeClaim": {"claimName": claim}}]
                pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "files", "mountPath": "/files"}]
                cluster.apply(pod)
            pods = "/api/v1/pods?fieldSelector=metadata.name=it"
            cluster.sandbox.wait("both pods", lambda: all(map(is_ready, cluster.api.items(pods))), 900)

            fleet.run_in(cluster, "vision", "it", "sh", "-c", "echo kept > /files/checkpoint")
            assert (tmp_path / "home/checkpoint").read_text() == "kept\n"
            # Its mount names no version, and this server's 4.2 would give it zeros.
            assert fleet.run_in(cluster, "speech", "it", "cat", "/files/checkpoint") == "kept\n"
            assert "Read-only" in fleet.run_in(cluster, "speech", "it", "sh", "-c", "busybox touch /files/a 2>&1; true")
            assert "rsize=65536" in guest.run("findmnt --types nfs4 --output OPTIONS")
            assert ":111 " not in guest.run("ss --listening --numeric --tcp --udp")
        finally:
            guest.remove()
