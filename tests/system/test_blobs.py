"""An etcd member's own scripts against Azurite, Microsoft's emulator of blob storage. Needs npm, curl and jq."""

import os
import subprocess
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Network

import pytest
import yaml

from kilonode.components.addresses import AddressPlan
from kilonode.components.boot import etcd
from kilonode.components.boot.cloud_config import shell_settings
from kilonode.components.config.cluster import Cluster
from kilonode.offline.conda import install
from tests.support.system.storage import start_storage

PLAN = AddressPlan(IPv4Network("10.4.0.0/15"), IPv4Network("172.16.0.0/16"))
LIBRARY = "/usr/local/lib/kilonode"
BLOCK_BYTES = 8192


class Member:
    """The user data's files under a folder. Only their paths differ, and the size of a block."""

    def __init__(self, root, programs):
        self.root = root
        self.environment = {
            "PATH": f"{root}/bin:{programs}:{os.environ['PATH']}",
            "CURL_CA_BUNDLE": f"{root}/etc/kilonode/secrets/etcd.crt",
        }
        for file in yaml.safe_load(etcd.user_data(Cluster(), PLAN, "main", 0))["write_files"]:
            self.write(file["path"], self._moved(file["content"]))
        self.write("/bin/systemctl", "#!/bin/sh\n")
        # conda-forge has no etcdutl, and its etcdctl still has the one command that is needed.
        self.write("/bin/etcdutl", '#!/bin/sh\nexec etcdctl "$@"\n')

    def write(self, path, content):
        path = self.root / path.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        path.chmod(0o755)

    def attempt(self, script):
        command = ["bash", "-c", self._moved(f"source {LIBRARY}/etcd-member\n{script}")]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=100)

    def run(self, script):
        result = self.attempt(script)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def _moved(self, text):
        for folder in (LIBRARY, "/etc/kilonode", "/run/kilonode"):
            text = text.replace(folder, f"{self.root}{folder}")
        return text.replace("256 * 1024 * 1024", str(BLOCK_BYTES))


@pytest.fixture
def member(servers, tmp_path):
    programs = install("kubernetes-server=1.34", "etcd")
    member = Member(tmp_path / "root", programs)
    secrets, data = member.root / "etc/kilonode/secrets", tmp_path / "etcd"
    certificate, key = secrets / "etcd.crt", secrets / "etcd.key"
    secrets.mkdir()
    member.write("/etc/kilonode/endpoints.env", shell_settings(start_storage(servers, certificate)))
    (secrets / "etcd-ca.crt").symlink_to(certificate)

    client, peer = (f"https://127.0.0.1:{servers.free_port()}" for _ in range(2))
    settings = {"MEMBER": "default", "DATA_DIR": str(data), "CONTAINER": "etcd-main"}
    settings |= {"CLIENT_URL": client, "CLIENT_URLS": [client], "PEER_URL": peer}
    member.write("/etc/kilonode/etcd.env", shell_settings(settings))

    flags = [f"--data-dir={data}", f"--initial-cluster=default={peer}"]
    flags += [f"--{name}-client-urls={client}" for name in ("listen", "advertise")]
    flags += [f"--{name}-peer-urls={peer}" for name in ("listen", "initial-advertise")]
    flags += [flag for who in ("", "peer-") for flag in (f"--{who}cert-file={certificate}", f"--{who}key-file={key}")]
    servers.start([programs / "etcd", *flags], lambda: member.attempt('healthy "$CLIENT_URL"').returncode == 0)
    member.run('blob "$CONTAINER?restype=container" --fail --request PUT --header Content-Length:0')
    return member


def test_the_bootstrap_step_records_that_the_cluster_is_formed(member):
    assert member.run("formed") == "no\n"
    assert "etcd-main has 1 healthy members" in member.run(etcd.bootstrap_script())
    assert member.run("formed") == "yes\n"


def test_a_snapshot_goes_up_in_blocks_and_comes_back_whole_and_old_ones_are_thinned_out(member):
    def stamp(days, hour):
        return f"{datetime.now(UTC) - timedelta(days):%Y%m%d}T{hour:02}0000Z"

    expired, first, second = stamp(40, 1), stamp(5, 1), stamp(5, 2)
    for name in (second, expired, first):
        member.run(f'blob "$CONTAINER/snapshots/{name}.db" --fail -X PUT --header x-ms-blob-type:BlockBlob --data old')
    assert member.run(f"{LIBRARY}/etcd-restore").split() == [expired, first, second]

    printed = member.run(f"{LIBRARY}/etcd-snapshot")
    kept, new = member.run("snapshots").split()
    assert kept == first
    assert f"uploaded etcd-main/snapshots/{new}.db" in printed
    blocks = member.run(f'blob "$CONTAINER/snapshots/{new}.db?comp=blocklist" --fail')
    assert blocks.count(f"<Size>{BLOCK_BYTES}</Size>") > 1

    # The restore downloads it and checks its digest, and only then finds that etcd is running.
    assert "still has data" in member.attempt(f"{LIBRARY}/etcd-restore {new}").stderr
    assert "is corrupt" in member.attempt(f"{LIBRARY}/etcd-restore {first}").stderr
    assert "cannot download" in member.attempt(f"{LIBRARY}/etcd-restore {second}").stderr


def test_a_token_for_another_audience_is_refused_and_not_taken_for_a_no(member):
    script = (member.root / LIBRARY.lstrip("/") / "azure").read_text()
    member.write(f"{LIBRARY}/azure", script.replace("https://storage.azure.com/", "https://vault.azure.net"))
    assert "Invalid token audience" in member.run('blob "$CONTAINER/formed"')
    refused = member.attempt("_formed")
    assert (refused.returncode, refused.stdout, refused.stderr) == (1, "", "blob storage answered 403\n")
