import html
import re

from markdown_it import MarkdownIt

from kilonode.cli.formats import markdown
from kilonode.core.findings import Finding
from kilonode.core.report import Change, Report

HOSTILE = "a|b `c` ```\n# d <script>e</script> [f](https://example.org) ![g](h) **i** @team &amp; </details>"


def rendered(report):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown.render(report, "preview dev"))


def test_failures_come_before_effects_and_each_is_said_once():
    quota = [Finding("etcd-quota", "mandatory", f"etcd-{n}", "too small") for n in range(3)]
    changes = [Change("update", "a:b:Set", "api", "rolls 5 API servers, one at a time", "-old\n+new")]
    text = markdown.render(Report([], [Finding("old", "advisory", "cpu-0", "retired"), *quota], changes), "preview dev")
    assert text.startswith("### `kilonode preview dev` failed")
    assert text.count("too small") == 1
    assert "`etcd-0, etcd-1, etcd-2`" in text
    assert text.index("too small") < text.index("rolls 5") < text.index("retired") < text.index("+new")


def test_a_users_text_stays_text():
    def report(text):
        finding = Finding("rule", "mandatory", text, text, text, 1)
        return Report([], [finding], [Change("update", "a:b:C", text, text, f"+{text}")], [text])

    page = rendered(report(HOSTILE))
    assert re.findall(r"<(\w+)", page) == re.findall(r"<(\w+)", rendered(report("plain")))
    outside_code = re.sub(r"(?s)<code.*?</code>", "", page)
    assert "@team" not in outside_code
    assert "https://example.org" not in outside_code
    assert " ".join(HOSTILE.split()) in html.unescape(outside_code).replace("\N{WORD JOINER}", "")


def test_any_report_fits_one_comment_and_says_what_was_left_out():
    findings = [Finding("rule", "mandatory", f"r{n}", f"message {n} " + "x" * 5000) for n in range(500)]
    text = markdown.render(Report([], findings, [Change("update", "a:b:C", "c", "", "+line\n" * 99_999)]), "check")
    assert len(text) <= markdown.MAX_CHARACTERS
    assert "500 mandatory" in text
    assert int(re.search(r"(\d+) more entries do not fit", text)[1]) == 502 - text.count("message ")


def test_a_long_diff_is_cut_inside_its_fence():
    page = rendered(Report([], [], [Change("update", "a:b:C", "c", "", "+line\n" * 99_999)]))
    assert "shows the rest\n</code></pre>\n</details>" in page
