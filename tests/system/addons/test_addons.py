"""The add-ons against a real kube-apiserver."""

from ipaddress import IPv4Network

import pytest

from kilonode.components.addons import catalog
from kilonode.components.addresses import AddressPlan
from kilonode.components.config.cluster import Cluster

SETTINGS = {
    "alerts": {"webhook": "https://alerts.invalid/hook", "receiver": {"slack_configs": [{}]}},
    "pools": {"gpu": {"vmSize": "Standard_NC24ads_A100_v4", "max": 7500}},
}
TOKEN = ("abcdef", "0123456789abcdef")


def objects(pod_network):
    cluster = Cluster.model_validate(SETTINGS | {"podNetwork": pod_network})
    plan = AddressPlan(IPv4Network("10.4.0.0/15"), cluster.service_cidr)
    token = catalog.bootstrap_token(f"bootstrap-token-{TOKEN[0]}", *TOKEN)
    return [token, *catalog.join_objects(cluster), *catalog.addon_objects(cluster, plan, [])]


@pytest.fixture(scope="module")
def api(api_server):
    api_server.apply(*objects("flannel"))
    return api_server


@pytest.mark.parametrize("pod_network", ["native", "flannel"])
def test_every_object_is_accepted_with_no_warning(api, pod_network):
    api.apply(*objects(pod_network))


def test_a_mistyped_field_would_be_refused(api):
    service = next(body for body in objects("native") if body["kind"] == "Service")
    answer = api.try_apply(service | {"spec": service["spec"] | {"clusterIp": "None"}})
    assert answer.status >= 400
    assert "clusterIp" in answer.text


def test_every_workloads_pods_are_admitted(api):
    for body in objects("flannel"):
        if body["kind"] in ("Deployment", "DaemonSet", "Job"):
            namespace, template = body["metadata"]["namespace"], body["spec"]["template"]
            api.apply(
                {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": namespace}}
            )
            api.apply({"apiVersion": "v1", "kind": "Pod", "metadata": body["metadata"], "spec": template["spec"]})


def test_the_bootstrap_token_logs_in_with_its_own_secret_only(api):
    path, review = "/apis/authentication.k8s.io/v1/selfsubjectreviews", {"kind": "SelfSubjectReview"}
    user = api.call("POST", path, review, token=".".join(TOKEN)).json["status"]["userInfo"]
    assert "system:bootstrappers" in user["groups"]
    assert api.call("POST", path, review, token=f"{TOKEN[0]}.{'x' * 16}").status == 401


NEW_NODE = ("system:bootstrap:abcdef", "system:bootstrappers")
NODE = ("system:node:worker", "system:nodes")
AUTOSCALER = ("cluster-autoscaler",)
CLOUD = ("cloud-controller-manager",)
CSR = "certificates.k8s.io certificatesigningrequests"
LEASES = "coordination.k8s.io leases"


def account(namespace, name):
    return (f"system:serviceaccount:{namespace}:{name}", "system:serviceaccounts")


@pytest.mark.parametrize(
    ("who", "verb", "what", "name", "allowed"),
    [
        (NEW_NODE, "create", CSR, "", True),
        (NEW_NODE, "create", f"{CSR}/nodeclient", "", False),
        (NEW_NODE, "list", "secrets", "", False),
        (NEW_NODE, "list", "nodes", "", False),
        (NODE, "create", f"{CSR}/selfnodeclient", "", True),
        (NODE, "create", f"{CSR}/nodeclient", "", False),
        (NODE, "watch", "discovery.k8s.io endpointslices", "", True),
        (NODE, "watch", "networking.k8s.io servicecidrs", "", True),
        (NODE, "list", "secrets", "", False),
        (("kube-apiserver-kubelet-client",), "create", "nodes/proxy", "", True),
        (("system:kube-scheduler",), "watch", "scheduling.x-k8s.io podgroups", "", True),
        (AUTOSCALER, "update", "nodes", "", True),
        (AUTOSCALER, "create", "pods/eviction", "", True),
        (AUTOSCALER, "watch", "resource.k8s.io resourceslices", "", True),
        (AUTOSCALER, "update", "configmaps", "kube-system/cluster-autoscaler-status", True),
        (AUTOSCALER, "update", "configmaps", "kube-system/coredns", False),
        (AUTOSCALER, "create", LEASES, "kube-system/", True),
        (AUTOSCALER, "update", LEASES, "kube-system/cluster-autoscaler", True),
        (AUTOSCALER, "update", LEASES, "kube-system/kube-scheduler", False),
        (AUTOSCALER, "list", "secrets", "", False),
        (CLOUD, "delete", "nodes", "", True),
        (CLOUD, "update", LEASES, "kube-system/cloud-controller-manager", True),
        (CLOUD, "watch", "configmaps", "kube-system/extension-apiserver-authentication", True),
        (CLOUD, "list", "secrets", "", False),
        (account("kube-system", "coredns"), "watch", "discovery.k8s.io endpointslices", "", True),
        (account("node-agents", "flannel"), "patch", "nodes/status", "", True),
        (account("node-agents", "default"), "list", "pods", "", False),
        (account("kilonode-system", "prometheus"), "watch", "discovery.k8s.io endpointslices", "", True),
        (account("kilonode-system", "api-cache"), "list", "nodes", "", True),
        (account("kilonode-system", "api-cache"), "get", "nodes/proxy", "", False),
        (account("kilonode-system", "api-cache"), "get", "secrets", "", False),
    ],
)
def test_each_user_has_the_rights_of_its_job_and_no_more(api, who, verb, what, name, allowed):
    group, _, resource = what.rpartition(" ")
    resource, _, subresource = resource.partition("/")
    namespace, _, name = name.partition("/")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    spec = {
        "user": who[0],
        "groups": who[1:],
        "resourceAttributes": attributes | {"namespace": namespace, "name": name},
    }
    answer = api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
    assert answer.json["status"]["allowed"] is allowed


def test_prometheus_reads_the_metric_that_the_alerts_use(api):
    answer = api.call("GET", "/metrics", token=api.token("kilonode-system", "prometheus"))
    assert 'apiserver_request_total{code="' in answer.text


def test_agents_are_throttled_and_dns_is_not(api, servers):
    levels = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations"
    throttled = api.call("GET", f"{levels}/node-agents").json["metadata"]["uid"]

    def level(namespace, name):
        answer = api.call("GET", "/api/v1/nodes", token=api.token(namespace, name))
        return answer.headers["X-Kubernetes-PF-PriorityLevel-UID"]

    servers.until(lambda: level("node-agents", "flannel") == throttled)
    assert level("kilonode-system", "api-cache") == throttled
    assert level("kube-system", "coredns") != throttled


@pytest.mark.parametrize(
    ("spec", "accepted"),
    [
        (
            {"minMember": 4, "scheduleTimeoutSeconds": 600, "minResources": {"nvidia.com/gpu": 4, "memory": "1.5Gi"}},
            True,
        ),
        ({"minMember": 0}, False),
        ({"minMember": 4, "minResources": {"memory": "8GB"}}, False),
    ],
)
def test_a_pod_group_is_validated(api, servers, spec, accepted):
    servers.until(lambda: api.call("GET", "/apis/scheduling.x-k8s.io/v1alpha1").status == 200)
    group = {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": "job"},
        "spec": spec,
    }
    assert api.try_apply(group).status in ((200, 201) if accepted else (422,))
