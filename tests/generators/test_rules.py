from generators import rules
from tests.support.project import ROOT


def test_the_rule_reference_is_not_stale():
    written = (ROOT / "docs/reference/rules.md").read_text(encoding="utf-8")
    assert written == rules.page(), "run `make docs`"
