"""Kilonode as a stranger installs it, outside the checkout. Only its libraries are shared with the tests' own."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest
import yaml

from kilonode.offline import plugins
from kilonode.offline.cloud import Cloud
from kilonode.offline.engine import Engine
from kilonode.offline.project import Project
from tests.support.project import ROOT
from tests.support.released import FORMAT_2, TENANT_WIDE, exported


def run(*command, cwd, status=0, **variables):
    variables = os.environ | {"PYTHONPATH": ""} | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def environment(folder, **options):
    """A .pth file in the folder that this names is not read, so the checkout stays out of reach."""
    venv.create(folder, symlinks=True, **options)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


def commit(folder):
    for arguments in ("init", "add .", "-c user.name=test -c user.email=t@example.invalid commit -m."):
        run("git", *arguments.split(), cwd=folder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Of the working tree, with what is not yet committed."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache"))
    commit(folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, wheel, repository, tmp_path_factory):
    """The command, and a project that it has written."""
    folder = tmp_path_factory.mktemp("installed")
    programs, source = environment(folder / "tool"), wheel if request.param == "wheel" else f"git+file://{repository}"
    run(programs / "python", "-m", "pip", "install", "--no-deps", "--ignore-installed", source, cwd=folder)
    run(programs / "kilonode", "init", "my clusters", "--full", cwd=folder)
    return programs / "kilonode", folder / "my clusters"


def test_the_wheel_claims_one_name(wheel):
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if ".dist-info/" not in name} == {"kilonode"}


def test_the_wheel_holds_each_module_once(wheel):
    with zipfile.ZipFile(wheel) as archive:
        found = [name for name in archive.namelist() if name.endswith(("/components/cluster.py", "/policies/pack.py"))]
    assert sorted(found) == ["kilonode/components/cluster.py", "kilonode/policies/pack.py"]


def test_a_copy_is_the_repository_without_its_tests(installed, repository):
    def files(root):
        folders = (root / name for name in ("components", "kilonode", "policies"))
        paths = (path for folder in folders for path in folder.rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(root): path.read_bytes() for path in paths if path.is_file()}

    assert files(installed[1]) == files(repository)


@pytest.mark.parametrize("installed", ["wheel"], indirect=True)
def test_the_components_and_the_rules_are_a_library(installed, tmp_path):
    imports = "import kilonode.components.cluster, kilonode.policies.registry as r; print(r.__file__)"
    assert "site-packages/kilonode/policies" in run(installed[0].with_name("python"), "-c", imports, cwd=tmp_path)
    assert run(sys.executable, "-c", imports, cwd=ROOT) == f"{ROOT}/policies/registry.py\n"


def test_a_new_project_passes_its_preview_and_is_not_written_twice(installed):
    command, project = installed
    printed = run(command, "preview", "dev", cwd=project)
    assert "waived alerts-delivered" in printed and "0 advisory" in printed and "enforces no rule" not in printed
    assert "Passed" in printed
    assert "nothing was written" in run(command, "init", ".", cwd=project, status=2)


@pytest.mark.parametrize("installed", ["wheel"], indirect=True)
def test_plain_pulumi_works_there_with_no_kilonode_installed(installed, tmp_path):
    engine = Engine(tmp_path)
    engine.project = shutil.copytree(installed[1], tmp_path / "own")
    environment(engine.project / ".venv")
    with plugins.serving(engine.home, Cloud()):
        engine.output("stack", "init", "dev")
        printed = engine.output("preview", "--policy-pack=policies/cluster", "--policy-pack=policies/workloads")
    assert all(word in printed for word in ("to create", "kilonode-cluster", "kilonode-workloads", "alerts-delivered"))
    assert "enforces no rule" in printed


@pytest.fixture
def thin(installed, tmp_path):
    """The command, and a thin project that it has written."""
    run(installed[0], "init", "thin one", cwd=tmp_path)
    return installed[0], tmp_path / "thin one"


def pin(project):
    return re.search("(?m)^kilonode @ (.*)", (project / "requirements.txt").read_text())[1]


def repin(project, url):
    path = project / "requirements.txt"
    path.write_text(path.read_text().replace(pin(project), url))


def test_a_thin_project_pins_its_source_previews_and_rejects_four_members(thin, wheel, repository):
    command, project = thin
    assert pin(project) in (
        f"{wheel.as_uri()}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}",
        f"git+file://localhost{repository}@{run('git', 'rev-parse', 'HEAD', cwd=repository).strip()}",
    )
    assert run(command, "--version", cwd=project) == f"kilonode {wheel.name.split('-')[1]}\n"
    printed = run(command, "preview", "dev", cwd=project)
    assert "Passed" in printed and "requirements.txt" not in printed
    printed = run(command, "preview", "dev", "--set", "cluster.etcd.main.count=4", cwd=project, status=1)
    assert "mandatory etcd-quorum" in printed


OWN_PACK = """
from pulumi_policy import EnforcementLevel, PolicyPack, StackValidationPolicy

rule = StackValidationPolicy("our-rule", "Ours.", lambda _, report: report("was run", None), EnforcementLevel.ADVISORY)
PolicyPack("ours", [rule])
"""


@pytest.mark.parametrize("installed", ["wheel"], indirect=True)
def test_plain_pulumi_reads_a_thin_projects_own_waivers_and_pack(thin, tmp_path):
    command, project = thin
    (project / ".venv").symlink_to(command.parents[1])
    (project / "policies/waivers.yaml").write_text("- {rule: alerts-delivered, resource: '*', reason: We know.}")
    shutil.copytree(project / "policies/cluster", project / "policies/ours")
    (project / "policies/ours/__main__.py").write_text(OWN_PACK)
    engine = Engine(tmp_path)
    engine.project, engine.variables["PYTHONPATH"] = project, ""
    with plugins.serving(engine.home, Cloud()):
        engine.output("stack", "init", "dev")
        printed = engine.output("preview", *(f"--policy-pack={pack}" for pack in Project(project).packs()))
    assert all(word in printed for word in ("to create", "kilonode-workloads", "because: We know.", "our-rule"))


@pytest.fixture(scope="module")
def next_release(repository, tmp_path_factory):
    """Its API servers start otherwise. It has the same version number, so only the pin tells the two apart."""
    folder = tmp_path_factory.mktemp("next")
    run("git", "clone", repository, ".", cwd=folder)
    unit = folder / "components/boot/units/kube-apiserver.service"
    unit.write_text(unit.read_text().replace("[Service]\n", "[Service]\nEnvironment=RELEASE=next\n"))
    commit(folder)
    run("git", "tag", "next", cwd=folder)
    return folder


@pytest.mark.parametrize("installed", ["wheel"], indirect=True)
def test_each_side_of_an_upgrade_runs_its_own_release(thin, next_release):
    command, project = thin
    commit(project)
    old = pin(project)
    repin(project, f"git+{next_release.as_uri()}@next")
    # The command is the old release, and stays so.
    printed = run(command, "preview", "dev", "--against", "HEAD", cwd=project)
    assert "+Environment=RELEASE=next" in printed and "rolls 5 API servers" in printed
    assert "under the command of another release" in printed
    assert f"HEAD runs {old}, and the working tree git+file://localhost{next_release}@" in printed


@pytest.mark.parametrize("installed", ["git"], indirect=True)
def test_make_installs_a_changed_pin_that_has_the_same_version(thin, next_release):
    _, project = thin
    programs = environment(project / ".venv", with_pip=True)
    run("make", ".venv/installed", cwd=project)
    (unit,) = programs.parent.glob("lib/*/site-packages/kilonode/components/boot/units/kube-apiserver.service")
    assert "RELEASE=next" not in unit.read_text()
    assert run(programs / "pulumi", "version", cwd=project).startswith(("v3.", "3."))
    repin(project, f"git+file://localhost{next_release}@{run('git', 'rev-parse', 'HEAD', cwd=next_release).strip()}")
    (project / "stack.schema.json").write_text("stale")
    run("make", ".venv/installed", cwd=project)
    assert "RELEASE=next" in unit.read_text()
    assert (project / "stack.schema.json").read_bytes() == (ROOT / "stack.schema.json").read_bytes()


def test_a_thin_project_of_the_last_release_keeps_its_own_files_on_a_new_pin(repository, tmp_path, tmp_path_factory):
    release, project = exported(FORMAT_2, tmp_path_factory), tmp_path / "clusters"
    run(sys.executable, "-c", "from kilonode.cli import main; main()", "init", project, "--thin", cwd=release)
    assert pin(project) == release.as_uri()
    commit(project)
    run("git", "update-ref", "refs/remotes/origin/main", "HEAD", cwd=project)

    # The upgrade steps of CHANGELOG.md, less the new Makefile and workflows.
    repin(project, f"git+file://localhost{repository}@{run('git', 'rev-parse', 'HEAD', cwd=repository).strip()}")
    stack, waivers = project / "Pulumi.dev.yaml", project / "policies/waivers.yaml"
    stack.write_text(stack.read_text().replace("vpn:\n", f"vpn:\n      clientId: {TENANT_WIDE.partition('=')[2]}\n"))
    for rule in ("vpn-assigned-only", "alerts-delivered"):
        waivers.write_text(f"{waivers.read_text()}\n- {{rule: {rule}, resource: '*', reason: For now.}}")

    environment(project / ".venv", with_pip=True)
    printed = run("make", "preview", "STACK=dev", cwd=project)
    assert "Passed" in printed and "waived vpn-assigned-only" in printed and "another release" not in printed
    assert (project / "stack.schema.json").read_bytes() == (ROOT / "stack.schema.json").read_bytes()

    steps = yaml.safe_load((project / ".github/workflows/preview.yml").read_text())["jobs"]["preview"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("id") == "preview")
    github = {"GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": tmp_path / "summary", "RUNNER_TEMP": tmp_path}
    run("bash", "-ec", script, cwd=project, STACK="dev", **github)
    summary = (tmp_path / "summary").read_text()
    assert "`kilonode preview dev` passed" in summary and "rolls 5 API servers" in summary

    (pulumi := tmp_path / "pulumi").write_text('#!/bin/sh\necho pulumi "$@"\n')
    pulumi.chmod(0o755)
    packs = " ".join(f"--policy-pack={project}/policies/{name}" for name in ("cluster", "workloads"))
    printed = run("make", "up", "STACK=dev", cwd=project, PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert f"pulumi up --stack dev {packs}\n" in printed
