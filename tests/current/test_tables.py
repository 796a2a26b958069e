"""The tables of what a release accepts, and our refusals, before the current programs."""

import subprocess

import pytest
import tomli_w

from generators import tables, upstream
from kilonode.components.passthrough.tables import table
from kilonode.components.releases import DEFAULT, RELEASES
from tests.support.program.passthrough import CONTAINERD, ETCD, IMAGES, MIRRORS, OLD_CRI, arriving, plugin
from tests.support.program.settings import errors


@pytest.mark.parametrize("minor", RELEASES)
def test_the_tables_are_what_the_programs_say(minor):
    described = tables.described(minor)
    names = {name for name, _, _ in described}
    assert described == {(name, *row) for name in names for row in table(name, minor).items()}


def etcd(folder, *arguments):
    program = upstream.build("go.etcd.io/etcd/server/v3", upstream.ETCD, {"etcd": "."}) / "etcd"
    return subprocess.run([program, *arguments], cwd=folder, capture_output=True, text=True, timeout=30, check=False)


def test_etcd_defines_every_flag_of_its_table(tmp_path):
    def is_defined(name):
        return "not defined" not in etcd(tmp_path, "--version", f"--{name}=1").stderr

    assert [name for name in (*table("etcd", DEFAULT), "enable-v2") if not is_defined(name)] == ["enable-v2"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"heartbeat-interval": 500}, "5 times"),
        ({"election-timeout": 60_000}, "too long"),
        ({"snapshot_count": 1}, "not defined"),
        ({"logger": "capnslog"}, "capnslog"),
        ({"log-format": "xml"}, "log format"),
        ({"feature-gates": "Nothing=true"}, "unrecognized feature gate"),
        ({"tls-min-version": "TLS1.4"}, "TLS version"),
        ({"tls-min-version": "TLS1.3", "tls-max-version": "TLS1.2"}, "min version"),
        ({"tls-min-version": "TLS1.3", "cipher-suites": "TLS_AES_128_GCM_SHA256"}, "cipher suites"),
        ({"compaction-batch-limit": 1, "experimental-compaction-batch-limit": 2}, "at the same time"),
    ],
)
def test_etcd_refuses_what_we_refuse(tmp_path, given, said):
    assert errors({ETCD: given})
    done = etcd(tmp_path, *(f"--{name}={value}" for name, value in given.items()))
    assert done.returncode and said in done.stdout + done.stderr


@pytest.mark.parametrize(("minor", "name"), [("1.34", OLD_CRI), ("1.36", IMAGES)])
def test_containerd_reads_a_mirror_where_each_release_has_it(tmp_path, minor, name):
    config = arriving(CONTAINERD, plugin(name, registry=MIRRORS), kubernetesVersion=minor)
    (path := tmp_path / "config.toml").write_text(tomli_w.dumps(config))
    command = [upstream.containerd() / "containerd", f"--config={path}", "config", "dump"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "https://mirror.invalid" in done.stdout
    assert "unknown key" not in done.stderr


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"disabled_plugins": ["cri"]}, "invalid disabled plugin URI"),
        ({"required_plugins": ["cri"]}, "invalid required plugin URI"),
    ],
)
def test_containerd_refuses_what_we_refuse(tmp_path, given, said):
    assert errors({CONTAINERD: given})
    (path := tmp_path / "config.toml").write_text(tomli_w.dumps(given | {"version": 3}))
    command = [upstream.containerd() / "containerd", f"--config={path}", "config", "dump"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode and said in done.stderr
