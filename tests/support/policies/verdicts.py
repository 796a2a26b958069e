from kilonode.policies.registry import RULES


def assert_verdict(rule, stack, says):
    """`says` is a part of the finding that must come, or None where none may."""
    findings = [f"{finding.resource}: {finding.message}" for finding in RULES[rule].judge(stack)]
    if says is None:
        assert findings == []
    else:
        assert any(says in finding for finding in findings), findings
        assert all("found " in finding and ", wanted " in finding for finding in findings)
