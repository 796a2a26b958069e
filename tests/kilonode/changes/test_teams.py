import pytest
import yaml

from kilonode.changes.preview import compare
from kilonode.core.report import Report, Resource
from tests.support.project import ROOT

TEAM = {"kilonode/team": "tools"}
EXEMPT = TEAM | {"kilonode/host-network": "allowed"}
GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
POLICY = next(yaml.safe_load_all((ROOT / "components/addons/files/team-policy.yaml").read_text()))


def made(token, name, op, namespace=None, labels=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    inputs = {"apiVersion": "v1", "kind": token.partition(":")[2], "metadata": metadata} | fields
    return Resource(f"urn:pulumi:a::b::kubernetes:{token}::{name}", f"kubernetes:{token}", name, op, False, inputs)


def workload(pod, op="same", namespace="tools", name="cache"):
    return made("apps/v1:Deployment", name, op, namespace, spec={"template": {"spec": {"containers": []} | pod}})


def meanings(old, new, *others):
    """Of a namespace whose labels change, and of others. With no old labels it is created."""
    op = "create" if old is None else "same" if old == new else "update"
    after = [made("core/v1:Namespace", "tools", op, labels=new), *others]
    after.append(made("scheduling.k8s.io/v1:PriorityClass", "urgent", "same", value=1))
    before = [resource for resource in after[1:] if resource.op != "create"]
    if old is not None:
        before.append(made("core/v1:Namespace", "tools", "same", labels=old))
    return [change.meaning for change in compare(before, Report(after)).changes]


def container(**fields):
    return {"initContainers": [fields]}


def adds(*capabilities):
    return container(securityContext={"capabilities": {"add": list(capabilities)}})


# For each of the policy's validations, in its order: pods that it refuses, by the reason that a report gives.
REFUSED = [
    {"nodeName": {"nodeName": "a"}},
    {
        "a toleration with no key": {"tolerations": [{"operator": "Exists"}]},
        "a toleration of CriticalAddonsOnly": {"tolerations": [{"key": "CriticalAddonsOnly"}]},
    },
    {"a priority above 0": {"priorityClassName": "urgent"}},
    {"a terminationGracePeriodSeconds over 120": {"containers": [GPU], "terminationGracePeriodSeconds": 121}},
    {
        "privileged": container(securityContext={"privileged": True}),
        "procMount": container(securityContext={"procMount": "Unmasked"}),
    },
    {"the capability SYS_ADMIN": adds("SYS_ADMIN")},
    {"hostPath": {"volumes": [{"name": "a", "hostPath": {"path": "/"}}]}},
    {"nfs": {"volumes": [{"name": "a", "nfs": {"path": "/"}}]}},
    {"hostPID": {"hostPID": True}, "hostIPC": {"hostIPC": True}},
    {
        "hostNetwork": {"hostNetwork": True},
        "hostPort": container(ports=[{"hostPort": 80}]),
        "a probe's host": container(lifecycle={"preStop": {"httpGet": {"host": "a"}}}),
    },
]


def test_each_validation_of_the_policy_has_its_case():
    assert len(POLICY["spec"]["validations"]) == len(REFUSED)


@pytest.mark.parametrize(("why", "pod"), [case for cases in REFUSED for case in cases.items()])
def test_a_namespace_that_becomes_a_teams_names_the_workloads_that_it_would_refuse(why, pod):
    (found,) = meanings({}, TEAM, workload(pod), workload(pod, namespace="other", name="elsewhere"))
    assert f"the pods of Deployment cache ({why}) could not be made again" in found


def test_what_the_policy_allows_is_not_named():
    expressions = " ".join(each["expression"] for each in POLICY["spec"]["validations"])
    capabilities = yaml.safe_load(expressions.partition("added in ")[2].partition(")")[0])
    kinds = [part.partition(")")[0] for part in expressions.split("has(v.")[1:] if not part.startswith("hostPath")]
    pod = adds(*capabilities) | {"volumes": [{"name": "a", kind: {}} for kind in kinds], "hostNetwork": True}
    own = workload(pod | {"tolerations": [{"key": "kilonode/team", "value": "tools"}]})
    (found,) = meanings({}, EXEMPT, own, workload({"terminationGracePeriodSeconds": 3600}, name="slow"))
    assert "IPC_LOCK" in capabilities and "emptyDir" in kinds
    assert "becomes a team's" in found and "could not be made" not in found


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (None, TEAM, "could not be made again; if the namespace exists already"),
        (EXEMPT, TEAM, "Deployment cache (hostNetwork) could not be made again"),
        (TEAM, {}, "is no longer a team's"),
    ],
)
def test_a_namespace_says_how_its_limits_change(old, new, words):
    assert words in meanings(old, new, workload({"hostNetwork": True}))[0]


def test_a_new_workload_in_a_teams_namespace_says_that_its_pods_are_refused():
    (found,) = meanings(TEAM, TEAM, workload({"hostPID": True}, "create"))
    assert found.endswith("refuses its new pods (hostPID)")


def test_a_malformed_pod_is_read_without_failing():
    pod = {"containers": "a", "initContainers": [1], "volumes": [None], "tolerations": 3, "priorityClassName": {}}
    assert "becomes a team's" in meanings({}, TEAM, workload(pod))[0]
