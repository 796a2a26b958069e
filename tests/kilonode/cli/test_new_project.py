import pytest

from kilonode.cli import new_project
from kilonode.core.errors import BadInput


def test_a_copy_holds_the_program_and_the_command_beside_what_was_there(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    new_project.write(tmp_path, new_project.full())
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert len(files) == len(new_project.full()) + 1
    assert {"notes.txt", "__main__.py", "policies/waivers.yaml", "kilonode/cli/__init__.py", ".gitignore"} <= files
    assert not [name for name in files if name.startswith("tests") or "__pycache__" in name]


@pytest.mark.parametrize("obstacle", ["Pulumi.dev.yaml", "components"])
@pytest.mark.parametrize("link", [False, True])
def test_nothing_is_written_if_anything_is_in_the_way(tmp_path, obstacle, link):
    path = tmp_path / obstacle
    path.symlink_to("missing") if link else path.write_text("mine")
    with pytest.raises(BadInput, match=f"{obstacle} would be overwritten"):
        new_project.write(tmp_path, new_project.full())
    assert list(tmp_path.iterdir()) == [path]
    assert link or path.read_text() == "mine"


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match="file would be overwritten"):
        new_project.write(tmp_path / "file" / "inner", new_project.full())
