import os
import shutil
import zipfile
from pathlib import Path

import pytest

from kilonode.cli import new_project
from kilonode.core.errors import BadInput, ToolFailed
from kilonode.offline import pins
from kilonode.offline.fingerprints import fingerprint
from kilonode.offline.project import Project
from tests.support.project import ROOT

COMMIT, HASH = "a" * 40, "b" * 64
GIT = {"vcs_info": {"vcs": "git", "commit_id": COMMIT, "requested_revision": "main"}}
WHEEL = {"archive_info": {"hashes": {"sha256": HASH}}}


@pytest.fixture
def pinned(tmp_path, monkeypatch):
    """`pinned(line, ...)` gives the release of a project with those requirements. pip sees no index."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))

    def release(*lines):
        (tmp_path / "requirements.txt").write_text("\r\n".join(lines))
        return pins.release(tmp_path)

    return release


def wheel(folder, text, name="kilonode"):
    path, about = folder / f"{name}-1-py3-none-any.whl", f"{name}-1.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}/__init__.py", text)
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{about}/RECORD", "")
    return path


@pytest.mark.parametrize(
    ("url", "record", "pin"),
    [
        ("https://me:se@cret@git.invalid/k.git", GIT, f"git+https://git.invalid/k.git@{COMMIT}"),
        ("https://token@git.invalid/k.git", GIT, f"git+https://git.invalid/k.git@{COMMIT}"),
        ("https://git:token@git.invalid/k.git", GIT, f"git+https://git.invalid/k.git@{COMMIT}"),
        (
            "ssh://git@git.invalid/k",
            GIT | {"subdirectory": "d"},
            f"git+ssh://git@git.invalid/k@{COMMIT}#subdirectory=d",
        ),
        ("https://blob.invalid/k.whl?sig=secret", WHEEL, f"https://blob.invalid/k.whl#sha256={HASH}"),
        ("file:///my%20clone@2", {"dir_info": {}}, "file:///my%20clone@2"),
    ],
)
def test_a_pin_is_exact_and_holds_no_credential(url, record, pin):
    assert pins.from_direct_url({"url": url, **record}) == pin


def test_a_thin_project_is_small_and_has_the_tested_libraries():
    files = new_project.thin(pins.running())
    assert len(files) <= 25
    assert [name.name for name in files if name.match("Pulumi.*.yaml")] == ["Pulumi.dev.yaml"]
    assert b"nodes-" not in files[Path("Pulumi.yaml")] + files[Path("policies/waivers.yaml")]
    assert max(content.count(b"\n") for name, content in files.items() if name.suffix == ".py") < 10
    lines, tested = (
        [line for line in text.splitlines() if line and line[0] != "#"]
        for text in (files[Path("requirements.txt")].decode(), (ROOT / "requirements.txt").read_text())
    )
    assert lines == [f"kilonode @ {ROOT.as_uri()}", *tested]
    with pytest.raises(BadInput, match="no URL to pin"):
        new_project.thin(None)


@pytest.mark.parametrize(
    "line",
    ["kilonode", "Kilonode==0.2", "-e ../kilonode", "./kilonode-1-py3-none-any.whl", "git+https://a.invalid/kilonode"],
)
def test_a_line_that_cannot_be_followed_is_not_taken_for_the_running_release(pinned, line):
    with pytest.raises(BadInput, match="kilonode @ URL"):
        pinned(line)


def test_other_lines_are_no_pin(pinned):
    lines = ("# kilonode @ file:///old", "kilonode-extras==1", "ours @ git+https://a.invalid/kilonode/ours")
    assert pinned(*lines) == pins.Release()


def test_the_running_release_is_not_installed_again(pinned, tmp_path):
    assert pinned(f"kilonode @ {ROOT.as_uri()}/  # ours").variables == {}
    assert not (tmp_path / "cache").exists()


def test_a_wheel_is_kept_by_its_content_with_only_the_libraries_that_are_lacking(pinned, tmp_path):
    wheel(tmp_path, "", "lacking")
    libraries = ("lacking==1", f"pytest=={pytest.__version__}", "pulumi_azure_native==1")
    path = wheel(tmp_path, "first")
    first = pinned(f"kilonode @ {path.as_uri()}", *libraries)
    assert sorted(found.parent.name for found in first.package.parent.glob("*/__init__.py")) == ["kilonode", "lacking"]
    assert first.variables["PYTHONPATH"].split(os.pathsep)[0] == str(first.package.parent)

    wheel(tmp_path, "second")
    second = pinned(f"kilonode @ {path.as_uri()}", *libraries)
    assert [(release.package / "__init__.py").read_text() for release in (first, second)] == ["first", "second"]
    again = pinned(f"kilonode @ {first.pin}", *libraries)
    assert (again.package, again.moves, first.moves) == (first.package, False, True)
    with pytest.raises(ToolFailed, match="DO NOT MATCH"):
        pinned(f"kilonode @ {path.as_uri()}#sha256={HASH}")


def test_a_failed_install_shows_no_credential(pinned, monkeypatch, capsys):
    monkeypatch.setenv("PIP_RETRIES", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(ToolFailed, match="could not install") as error:
        pinned(f"kilonode @ http://me:secret@127.0.0.1:1/kilonode-1-py3-none-any.whl?sig=secret#sha256={HASH}")
    assert "secret" not in str(error.value) + capsys.readouterr().err


@pytest.mark.parametrize(
    "path", ["components/network/hub.py", "kilonode/agents/lease.py", "kilonode/core/manifests.py"]
)
def test_a_hubs_fingerprint_follows_the_release(tmp_path, path):
    for name in ("components", "kilonode"):
        shutil.copytree(ROOT / name, tmp_path / "release" / name)
    for name, release in (("ours", ROOT), ("theirs", tmp_path / "release")):
        files = new_project.thin(release.as_uri()) | {
            Path("requirements.txt"): f"kilonode @ {release.as_uri()}".encode()
        }
        new_project.write(tmp_path / name, files | {Path("Pulumi.hub.yaml"): (ROOT / "Pulumi.hub.yaml").read_bytes()})
    ours = fingerprint(Project(tmp_path / "ours"), "hub")
    assert fingerprint(Project(tmp_path / "theirs"), "hub") == ours
    with (tmp_path / "release" / path).open("a") as file:
        file.write("CHANGED = True\n")
    assert fingerprint(Project(tmp_path / "theirs"), "hub") != ours
