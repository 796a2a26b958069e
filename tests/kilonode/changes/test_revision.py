import subprocess

import pytest

from kilonode.changes.revision import Revision
from kilonode.core.errors import BadInput


def test_a_project_in_a_subfolder_is_read_whole_and_the_checkout_is_left_alone(repository, tmp_path):
    root = repository({"infra/a b.txt": "old", "shared.yaml": "kept", ".gitattributes": "shared.yaml export-ignore"})
    (root / "infra/a b.txt").write_text("new")
    index = (root / ".git/index").read_bytes()
    folder = Revision.find("HEAD", root / "infra").export(tmp_path)
    assert ((folder / "a b.txt").read_text(), (folder / "../shared.yaml").read_text()) == ("old", "kept")
    assert ((root / "infra/a b.txt").read_text(), (root / ".git/index").read_bytes()) == ("new", index)


@pytest.mark.parametrize("ref", ["nope", "", "--all", "HEAD:a", "HEAD..HEAD", "^HEAD", "0" * 40])
def test_what_is_no_commit_is_bad_input(repository, ref):
    with pytest.raises(BadInput, match="no such branch, tag or commit"):
        Revision.find(ref, repository({"a": "1"}))


def test_a_folder_outside_git_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    with pytest.raises(BadInput, match="not in a git repository"):
        Revision.find("HEAD", tmp_path)


def test_a_shallow_clone_serves_what_it_has_and_says_how_to_get_the_rest(repository, tmp_path):
    root = repository({"a": "1"}, {"a": "2"})
    subprocess.run(["git", "clone", "--quiet", "--depth=1", root.as_uri(), tmp_path], check=True)
    assert Revision.find("HEAD", tmp_path).tree == Revision.find("HEAD", root).tree
    with pytest.raises(BadInput, match="fetch-depth: 0"):
        Revision.find("HEAD~1", tmp_path)
