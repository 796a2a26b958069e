import pytest

from kilonode import copies
from kilonode.offline.fingerprints import fingerprint
from kilonode.offline.project import Project


def test_a_hubs_fingerprint_follows_a_folder_of_manifests_outside_the_project(tmp_path):
    for name, text in {
        "project/Pulumi.yaml": "name: kilonode",
        "project/Pulumi.hub.yaml": "config: {'kilonode:cluster': {manifests: [../addons, ../missing]}}",
        "addons/chart/a.yaml": "a",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    seen = [fingerprint(Project(tmp_path / "project"), "hub")]
    for name in ("chart/a.yaml", "b.yaml", "README.md"):
        (tmp_path / "addons" / name).write_text("b")
        seen.append(fingerprint(Project(tmp_path / "project"), "hub"))
    assert len(set(seen[:3])) == 3 and seen[3] == seen[2]


@pytest.mark.parametrize("package", ["installed", "project/kilonode"])
@pytest.mark.parametrize("path", ["agents/health/main.py", "quantities.py", "azure/prices.csv"])
def test_a_fingerprint_follows_each_file_of_the_command_and_of_a_full_copy(tmp_path, monkeypatch, package, path):
    for name in ("Pulumi.yaml", "Pulumi.hub.yaml", "kilonode/__init__.py"):
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text("name: kilonode" if name == "Pulumi.yaml" else "")
    monkeypatch.setattr(copies, "PACKAGE", tmp_path / "installed")
    seen = []
    for name, text in ((path, "a"), (path, "b"), ("__pycache__/cli.cpython-311.pyc", "c")):
        (tmp_path / package / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / package / name).write_text(text)
        seen.append(fingerprint(Project(tmp_path / "project"), "hub"))
    assert seen[0] != seen[1] == seen[2]
