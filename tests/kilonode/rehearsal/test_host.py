from types import SimpleNamespace

import pytest

from kilonode.cli import rehearse
from kilonode.core.errors import ClusterFailed, ToolFailed
from kilonode.rehearsal.sandbox import cap, host
from tests.support.project import ROOT


@pytest.mark.parametrize(
    ("system", "user", "path", "says"),
    [
        ("Darwin", 0, host.PATH, "needs Linux on x86_64, and this is Darwin"),
        ("Linux", 1000, host.PATH, "needs root"),
        ("Linux", 0, "/nowhere", "apt-get install haproxy iproute2"),
    ],
)
def test_a_machine_that_cannot_rehearse_is_told_before_anything_is_read(monkeypatch, system, user, path, says):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr("os.geteuid", lambda: user)
    monkeypatch.setattr(host, "PATH", path)
    with pytest.raises(ToolFailed, match=says):
        rehearse.run("no-such-stack", [], None, None, keep=False)


@pytest.fixture
def able(monkeypatch):
    """A host with two cores and 16 GiB to spare, on which a download fails the test."""
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr("os.geteuid", lambda: 0)
    monkeypatch.setattr("shutil.which", lambda program, path: program)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=100 * 2**30))
    monkeypatch.setattr(host, "cores", lambda: 2)
    monkeypatch.setattr(cap, "own_limits", lambda: cap.Limits(memory=16 * 2**30, processes=8000))
    monkeypatch.setattr(rehearse, "Programs", lambda _: pytest.fail("it went on to download"))


def test_a_full_disk_is_told_before_any_download(able, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=3 * 2**30))
    with pytest.raises(ToolFailed, match=r"/var/tmp has 3\.0 GiB free, and this needs 8 GiB"):
        rehearse.run("dev", [], None, None, keep=False)


@pytest.mark.parametrize(("cores", "gibibytes", "carried"), [(2, 16, "1,000"), (64, 6, "2,100"), (1, 2, "10")])
def test_too_many_nodes_are_refused_before_any_download(able, monkeypatch, cores, gibibytes, carried):
    monkeypatch.setattr(host, "cores", lambda: cores)
    monkeypatch.setattr(cap, "own_limits", lambda: cap.Limits(memory=gibibytes * 2**30, processes=8000))
    with pytest.raises(ToolFailed, match=f"can carry {carried} simulated nodes, not 7,500"):
        rehearse.run("nodes-7500", [], 7500, None, keep=False)
    with pytest.raises(pytest.fail.Exception, match="went on"):
        rehearse.run("nodes-7500", [], int(carried.replace(",", "")), None, keep=False)


@pytest.mark.parametrize(
    ("load", "simulated", "status", "says"),
    [
        (1.5, 500, 1, "no answer"),
        (40, 0, 1, "no answer\nnote: this host is overloaded, with a load of 40 on 2 cores"),
        (40, 500, 3, "this host is overloaded, with a load of 40 on 2 cores: try fewer than 500 simulated nodes"),
    ],
)
def test_a_failure_on_an_overloaded_host_says_so(able, monkeypatch, load, simulated, status, says):
    monkeypatch.setattr("os.getloadavg", lambda: (load, load, load))
    error = rehearse._explained(ClusterFailed("no answer"), simulated)
    assert (error.status, str(error).startswith(says), "overloaded" in str(error)) == (status, True, load > 2)
