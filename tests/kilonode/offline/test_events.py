import pytest

from kilonode.core.errors import BadInput, ToolFailed
from kilonode.core.findings import Finding
from kilonode.offline.events import Events


def finding(message, level, pack="kilonode-cluster"):
    return {
        "policyEvent": {"policyName": "rule", "policyPackName": pack, "enforcementLevel": level, "message": message}
    }


def report(*events, failure=None, recorded=None):
    collected = Events()
    for event in (*events, {"summaryEvent": {}}):
        collected.add(event)
    return collected.report(failure, [], recorded or {})


def test_a_rule_that_could_not_run_fails():
    result = report(finding("can't run policy 'rule' during preview: value at .a can't be known", "advisory"))
    assert not result.passed


def error(message):
    return {"diagnosticEvent": {"severity": "error", "message": message}}


def test_what_a_program_or_a_pack_records_is_read_whatever_its_wording():
    recorded = {
        "one": {"waived": "arp-cache", "resource": "a: b", "message": "low"},
        "two": {"refusals": [["fixed-for-life", "cluster.zones", "no"]]},
        "three": {"bad_input": True},
    }
    assert report(finding("A waiver.\none", "advisory"), error("two"), failure="", recorded=recorded).findings == [
        Finding("arp-cache", "waived", "a: b", "low"),
        Finding("fixed-for-life", "mandatory", "cluster.zones", "no"),
    ]
    with pytest.raises(BadInput, match="three"):
        report(error("three"), failure="", recorded=recorded)


def test_a_finding_of_a_users_own_pack_is_shown_whole():
    result = report(finding("Tags.\nwaived (a) Missing tag: owner", "advisory", pack="ours"))
    assert result.findings == [Finding("rule", "advisory", "", "waived (a) Missing tag: owner")]


def test_a_resource_cannot_waive_itself_by_its_name():
    assert not report(finding("A rule.\nwaived (rule) name: found 1", "mandatory"), failure="").passed


def test_a_finding_does_not_hide_a_crash():
    with pytest.raises(ToolFailed, match="the cause"):
        report(finding("A rule.\nname: found 1", "mandatory"), error("the cause"), failure="")


def test_silence_from_the_engine_is_no_pass():
    with pytest.raises(ToolFailed, match="without reporting"):
        Events().report(None, [], {})
