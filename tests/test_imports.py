"""Which part may import which. docs/development/architecture.md gives the reasons."""

from collections import defaultdict
from graphlib import TopologicalSorter
from itertools import count

import pytest

from tests.support.imports import MODULES, imports, reached, within

COMMAND = ["changes", "copies", "offline", "plan", "rehearsal"]
ALLOWED = {
    "core": [],
    **dict.fromkeys(["agents", "components", "policies"], ("core",)),
    **dict.fromkeys(COMMAND, ("core", *COMMAND)),
    "cli": ["core", "policies", *COMMAND],
}


@pytest.mark.parametrize("part", sorted({name.split(".")[1] for name in MODULES if name.startswith("kilonode.")}))
def test_each_part_imports_only_those_below_it(part):
    ours = (name for name in reached(f"kilonode.{part}") if name in MODULES and name != "kilonode")
    assert [name for name in ours if not within(name, *(f"kilonode.{one}" for one in (part, *ALLOWED[part])))] == []


def test_no_modules_or_folders_import_each_other():
    neighbours = defaultdict(set)
    for user in (name for name in MODULES if within(name, "kilonode") and not name.endswith(".__main__")):
        for used in imports(user) & MODULES.keys():
            depth = next(n for n in count() if user.split(".")[:n] != used.split(".")[:n])
            neighbours[tuple(user.split(".")[:depth])].add(tuple(used.split(".")[:depth]))
    assert len(list(TopologicalSorter(neighbours).static_order())) > 200


def test_a_module_is_imported_by_its_one_name_and_a_test_by_none():
    wrong = {used for user in MODULES for used in imports(user) if within(used, "components", "policies", "tests")}
    assert [name for name in wrong if not within(name, "tests.support")] == []
