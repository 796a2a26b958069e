from kilonode.cli.formats import text
from kilonode.core.findings import Finding
from kilonode.core.report import Change, Report, Resource


def test_a_finding_in_a_file_starts_its_line_with_the_file_and_line(capsys):
    print(
        text.render(Report([], [Finding("gang-required", "mandatory", "Job/train", "found no gang", "jobs/a.yaml", 7)]))
    )
    assert "mandatory gang-required\n  jobs/a.yaml:7 Job/train\n  found no gang\n" in capsys.readouterr().out


def test_the_meaning_of_a_change_comes_before_its_diff_and_equal_changes_are_said_once(capsys):
    changes = [Change("update", "a:b:Set", f"cpu-{n}", "reaches new workers only", "-old\n+new") for n in range(2)]
    print(text.render(Report([], [], changes)))
    assert capsys.readouterr().out == (
        "update Set cpu-0, Set cpu-1\n  reaches new workers only\n\n"
        "Set cpu-0, Set cpu-1\n  -old\n  +new\n\n"
        "Passed: 0 resources. Changes: 2 update. Findings: 0 mandatory, 0 advisory, 0 waived.\n"
    )


def order(capsys, changes, *words):
    resources = [Resource("urn:pulumi:a::b::a:b:Set::cpu", "a:b:Set", "cpu", "same", False, {})]
    findings = [Finding("a", "advisory", "cpu", "retired"), Finding("b", "mandatory", "cpu", "too small")]
    print(text.render(Report(resources, findings, changes, nodes=None if changes is None else {"pools": []})))
    return sorted(words, key=capsys.readouterr().out.index)


def test_what_matters_most_in_a_change_comes_first(capsys):
    changes = [Change("create", "a:b:Set", "a", "adds", "+new", 1), Change("delete", "a:b:Set", "b", "kills", "", 7)]
    words = ["No node", "too small", "kills", "adds", "retired", "Component", "+new", "Failed"]
    assert order(capsys, changes, *words) == words


def test_a_plain_preview_starts_with_its_table(capsys):
    words = ["Component", "too small", "retired", "Failed"]
    assert order(capsys, None, *words) == words


def test_a_name_cannot_steer_the_terminal(capsys):
    print(text.render(Report([], [Finding("rule", "mandatory", "a\x1b[2J[bold]", "b\nPassed")])))
    printed = capsys.readouterr().out
    assert "a\\x1b[2J[bold]" in printed
    assert "\nPassed" not in printed
