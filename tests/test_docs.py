"""The hand-written pages name only what exists."""

import re

import pytest

from kilonode.policies.registry import RULES
from tests.support.project import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
SOURCES = (".py", ".sh", ".yaml", ".yml")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_listed_and_its_links_lead_somewhere(page):
    assert page.name == "README.md" or f"({page.relative_to(ROOT)})" in (ROOT / "README.md").read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_rule_is_among_the_practices_with_files_that_exist():
    rows = re.findall(r"(?m)^\| (`.*)\|$", (ROOT / "docs/development/practices.md").read_text(encoding="utf-8"))
    cells = [[re.findall("`(.*?)`", cell) for cell in row.split("|")] for row in rows]
    assert {rule for rules, *_ in cells for rule in rules} == set(RULES)
    for _, *places in cells:
        for folder, names in zip(("components", "policies", "tests"), places, strict=True):
            assert [name for name in names if not (ROOT / folder / name).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_source_file_that_a_page_names_exists(page):
    named = re.findall(r"`((?:benchmarks|components|generators|kilonode|tests)/[\w/-]*(?:/|\.\w+))`", page.read_text())
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_a_page_that_a_message_or_comment_names_exists():
    folders = (".github", "benchmarks", "components", "examples", "generators", "kilonode", "policies")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in SOURCES]
    named = {name for path in files for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(encoding="utf-8"))}
    assert len(named) > 5
    assert [name for name in named if not (ROOT / name).exists()] == []
