import pytest

from kilonode.core.model.values import UNKNOWN
from kilonode.offline.cloud import Cloud
from kilonode.offline.providers.base import Refused, Urn
from kilonode.offline.providers.kubernetes import Provider

KUBERNETES = Provider("4.0.0", Cloud(), Cloud(), [])
URN = Urn("kubernetes:apps/v1:Deployment", "one")


@pytest.mark.parametrize(("config", "replaces"), [({}, ["kubeconfig"]), ({"clusterIdentifier": "a"}, [])])
def test_an_unknown_kubeconfig_replaces_everything_unless_the_cluster_is_named(config, replaces):
    old, new = ({"kubeconfig": text} | config for text in ("clusters: [{name: a}]", UNKNOWN))
    assert KUBERNETES.diff_config(old, new).replaces == replaces


@pytest.mark.parametrize(("spec", "replaces"), [({"replicas": 2}, []), ({"selector": {"a": "b"}}, ["spec"])])
def test_only_an_immutable_field_replaces(spec, replaces):
    old = {"kind": "Deployment", "metadata": {"name": "one"}, "spec": {}}
    difference = KUBERNETES.diff(URN, old, old | {"spec": spec}, old)
    assert (difference.changes, difference.replaces) == (["spec"], replaces)


def test_an_object_is_known_by_its_namespace_and_a_valid_name():
    assert KUBERNETES.write(URN, {"metadata": {"name": "a", "namespace": "b"}}, None, False)["id"] == "b/a"
    with pytest.raises(Refused, match="RFC 1123"):
        KUBERNETES.write(URN, {"metadata": {"name": "A_b"}}, None, True)


def outcome(token, old, new):
    urn = Urn(f"kubernetes:{token}", "one")
    old, new = ({"kind": token.partition(":")[2], "metadata": {"name": "one"}} | side for side in (old, new))
    if KUBERNETES.diff(urn, old, new, old).replaces:
        return "replace"
    try:
        KUBERNETES.write(urn, new, old, True)
    except Refused:
        return "refused"
    return "update"


def storage(size):
    return {"spec": {"resources": {"requests": {"storage": size}}}}


@pytest.mark.parametrize(
    ("token", "old", "new", "expected"),
    [
        ("core/v1:PersistentVolumeClaim", {"spec": {}}, {"spec": {"storageClassName": "a"}}, "replace"),
        ("core/v1:PersistentVolumeClaim", storage("900Gi"), storage("1Ti"), "update"),
        ("core/v1:PersistentVolumeClaim", storage("1Gi"), storage("1G"), "refused"),
        ("core/v1:PersistentVolumeClaim", {"spec": {}}, {"spec": {"volumeMode": "Filesystem"}}, "update"),
        ("core/v1:PersistentVolumeClaim", {"spec": {}}, {"spec": {"volumeMode": "Block"}}, "refused"),
        ("batch/v1:Job", {"spec": {}}, {"spec": {"parallelism": 2}}, "replace"),
        ("batch.volcano.sh/v1alpha1:Job", {"spec": {}}, {"spec": {"template": {"a": 1}}}, "update"),
        ("core/v1:Pod", {"spec": {"containers": [{}]}}, {"spec": {"containers": [{"image": "b"}]}}, "replace"),
        ("core/v1:Pod", {"spec": {"containers": [{}]}}, {"spec": {"containers": [{"envFrom": [{}]}]}}, "refused"),
        ("core/v1:ConfigMap", {"immutable": True}, {}, "refused"),
        ("core/v1:ConfigMap", {}, {"metadata": {"name": "one", "namespace": "default"}}, "update"),
        ("storage.k8s.io/v1:StorageClass", {}, {"reclaimPolicy": "Retain"}, "refused"),
        ("scheduling.k8s.io/v1:PriorityClass", {"value": 1}, {"value": 2}, "refused"),
    ],
)
def test_a_field_is_replaced_for_updated_or_refused(token, old, new, expected):
    assert outcome(token, old, new) == expected
