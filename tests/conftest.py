"""Runs of the real engine. Each takes seconds, so equal requests share one run for the whole session."""

import os
import shutil
import subprocess
from functools import cache

import pytest

from kilonode.offline.project import Project
from kilonode.offline.workspace import Workspace
from tests.support.project import ROOT


@pytest.fixture(scope="session")
def preview(tmp_path_factory):
    """`preview("dev", "cluster.etcd.main.count=4")` gives a `Report` that other tests share: do not change it."""

    @cache
    def run(stack, *sets, root=ROOT):
        return Workspace(Project(root), tmp_path_factory.mktemp("preview")).preview(stack, sets)

    return run


@pytest.fixture(scope="session")
def deployed(tmp_path_factory):
    """`deployed("dev")` gives a `Workspace` after `up`. It is the caller's own copy, to change and update again."""

    @cache
    def original(stack, sets, root):
        scratch = tmp_path_factory.mktemp("original")
        report = Workspace(Project(root), scratch).up(stack, sets)
        assert report.passed, report.findings
        return scratch

    def copy(stack, *sets, root=ROOT):
        scratch = tmp_path_factory.mktemp("deployed")
        shutil.copytree(original(stack, sets, root), scratch, dirs_exist_ok=True)
        return Workspace(Project(root), scratch)

    return copy


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """`program(source)` writes a Pulumi project with the one stack `test`, and gives its folder for `root=`."""

    def write(source, config="azure-native:location: westus3"):
        root = tmp_path_factory.mktemp("program")
        (root / "Pulumi.yaml").write_text("name: sample\nruntime: python\noptions: {refresh: always}\n")
        (root / "Pulumi.test.yaml").write_text(f"config:\n  {config}\n")
        (root / "__main__.py").write_text(source)
        return root

    return write


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """`repository({path: text}, ...)` makes a git repository with one commit for each mapping."""

    def make(*commits):
        root = tmp_path_factory.mktemp("repository")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}

        def git(*arguments):
            command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
            subprocess.run(command, cwd=root, env=environment | {"GIT_CONFIG_GLOBAL": os.devnull}, check=True)

        git("init", "--quiet", "--initial-branch=main")
        for files in commits:
            for path, text in files.items():
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_text(text)
            git("add", ".")
            git("commit", "--quiet", "--message=Change")
        return root

    return make
