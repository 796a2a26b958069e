"""The packs behind the SDK's own analyzer, which gives them proxies, floats, bare secrets and unknowns."""

import pytest
from pulumi.runtime import proto
from pulumi_policy import EnforcementLevel
from pulumi_policy.deserialize import SPECIAL_SECRET_SIG, SPECIAL_SIG_KEY
from pulumi_policy.policy import _PolicyAnalyzerServicer
from pulumi_policy.proxy import UNKNOWN_OBJECT_VALUE, UNKNOWN_STRING_VALUE

from kilonode.policies.pack import Pack
from kilonode.policies.registry import RULES
from tests.support.policies.graph import encode
from tests.support.policies.workload_cases import GANG, agent, binding, group, job, role, thing

VM = "azure-native:compute:VirtualMachine"


@pytest.fixture
def analyze(tmp_path):
    def run(*inputs, token="kubernetes:any/v1:Any", waivers=""):
        """Returns (policy, whether it blocks, message). As on a first preview, the stack policies get no outputs."""
        (tmp_path / "waivers.yaml").write_text(waivers)
        policies = Pack(list(RULES.values()), tmp_path / "waivers.yaml").policies()
        analyzer = _PolicyAnalyzerServicer("test", "1", policies, EnforcementLevel.ADVISORY)
        stack, diagnostics = proto.AnalyzeStackRequest(), []
        for number, (kind, properties) in enumerate([("pulumi:pulumi:Stack", {}), *((token, i) for i in inputs)]):
            identity = {"type": kind, "urn": f"urn:pulumi:blue::sample::{kind}::r{number}", "name": f"r{number}"}
            request = proto.AnalyzeRequest(**identity)
            request.properties.update(properties)
            diagnostics += analyzer.Analyze(request, None).diagnostics
            stack.resources.add(**identity)
        diagnostics += analyzer.AnalyzeStack(stack, None).diagnostics
        return [(d.policyName, d.enforcementLevel == proto.MANDATORY, d.message.split("\n")[-1]) for d in diagnostics]

    return run


def test_numbers_that_arrive_as_floats_are_counts(analyze):
    ((rule, message),) = ((rule, message) for rule, blocks, message in analyze(job(labels=GANG), group(3)) if blocks)
    assert rule == "gang-required"
    assert message.startswith("Job/ns/it: found 4 GPU pods and the minimum of gang gang at 3 of 4, wanted ")


def test_an_unknown_that_a_rule_needs_blocks_and_hides_nothing(analyze):
    first, second = analyze(agent(hostNetwork=UNKNOWN_STRING_VALUE), agent("other", hostNetwork=True))
    assert first[:2] == second[:2] == ("host-network-dns", True)
    assert "cannot be judged: found spec.template.spec.hostNetwork unknown" in first[2]
    assert second[2].startswith("DaemonSet/other/agent: found hostNetwork")


@pytest.mark.parametrize(
    "objects",
    [
        [agent() | {"spec": UNKNOWN_OBJECT_VALUE}],
        [agent(account=UNKNOWN_STRING_VALUE)],
        [agent(), role(UNKNOWN_STRING_VALUE), binding()],
        [agent(), role("list"), binding(name=UNKNOWN_STRING_VALUE)],
    ],
)
def test_an_unknown_is_never_taken_for_an_absence(analyze, objects):
    assert ("daemonset-api-access", True) in [(r, b) for r, b, text in analyze(*objects) if "cannot be judged" in text]


def test_unknowns_that_no_rule_needs_are_left_alone(analyze):
    secret = thing("Secret", UNKNOWN_STRING_VALUE, stringData=UNKNOWN_OBJECT_VALUE)
    config = thing("ConfigMap", data={"ca.crt": UNKNOWN_STRING_VALUE})
    assert analyze(secret, config, agent(nodeName=UNKNOWN_STRING_VALUE)) == []


def test_an_application_built_from_outputs_has_no_finding(analyze):
    application = agent(image=UNKNOWN_STRING_VALUE) | {"kind": "Deployment"}
    assert analyze(application, thing("Service", spec={"selector": UNKNOWN_OBJECT_VALUE})) == []


def test_a_secret_is_judged_and_never_quoted(analyze):
    user_data = encode("#!/bin/sh\nkubeadm join --token abcdef.0123456789abcdef\n")
    findings = analyze({"userData": {SPECIAL_SIG_KEY: SPECIAL_SECRET_SIG, "value": user_data}}, token=VM)
    assert ("no-secrets-in-boot-data", True) in [finding[:2] for finding in findings]
    assert "0123456789abcdef" not in str(findings)


def test_a_waived_finding_stays_visible_and_does_not_block(analyze):
    waiver = "- {rule: host-network-dns, resource: DaemonSet/ns/agent, stack: blue, reason: It resolves nothing.}"
    ((policy, blocks, message),) = analyze(agent(hostNetwork=True), waivers=waiver)
    assert (policy, blocks) == ("waived", False)
    assert message.startswith("waived (host-network-dns) DaemonSet/ns/agent: found ")


def test_a_waiver_that_matches_nothing_is_reported_and_does_not_block(analyze):
    ((policy, blocks, message),) = analyze(waivers="- {rule: arp-cache, resource: gone, reason: Small.}")
    assert (policy, blocks) == ("unused-waiver", False)
    assert message.startswith("gone: found a waiver of arp-cache that matches no finding")


def test_unknown_boot_data_blocks_only_with_a_sign_of_a_cluster(analyze):
    unknown = {"userData": UNKNOWN_STRING_VALUE}
    assert analyze(unknown, token=VM) == []
    beside_etcd = analyze(unknown, {"userData": encode("#!/bin/sh\netcd\n")}, token=VM)
    autoscaled = analyze({"virtualMachineProfile": unknown, "tags": {"min": "0", "max": "9"}}, token=f"{VM}ScaleSet")
    for findings in (beside_etcd, autoscaled):
        blocked = {rule for rule, blocks, text in findings if blocks and text.startswith("r1: cannot be judged")}
        assert {"etcd-quota", "no-secrets-in-boot-data"} <= blocked


def test_a_broken_waiver_file_blocks_with_its_fault(analyze):
    ((_, blocks, message),) = analyze(waivers="- {rule: arp-cache}")
    assert blocks
    assert message.endswith("waiver 1: has no resource and no reason")
