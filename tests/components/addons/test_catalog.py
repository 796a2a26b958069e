import json
import re
import subprocess
import sys
from ipaddress import IPv4Network

import pytest
import yaml

from kilonode.components.addons import catalog
from kilonode.components.addresses import AddressPlan
from kilonode.components.config.cluster import Cluster

PLAN = AddressPlan(IPv4Network("10.4.0.0/15"), IPv4Network("172.16.0.0/16"))
GPU = {"vmSize": "Standard_NC24ads_A100_v4", "max": 7500}
WEBHOOK = 'https://alerts.invalid/$url?key="hunter2": #'


def addons(manifests=(), older_workers=False, **settings):
    objects = catalog.addon_objects(
        Cluster.model_validate(settings), PLAN, list(manifests), older_workers=older_workers
    )
    return {(body["kind"], body["metadata"]["name"]): body for body in objects}


def pods(objects, *kinds):
    return {name: body["spec"]["template"]["spec"] for (kind, name), body in objects.items() if kind in kinds}


def changed(before, after):
    return {key for key in before | after if before.get(key) != after.get(key)}


@pytest.mark.parametrize("pod_network", ["native", "flannel"])
@pytest.mark.parametrize("pools", [{}, {"gpu": GPU}])
def test_the_daemonsets_are_those_that_max_pods_and_the_bake_count_on(pod_network, pools):
    cluster = Cluster.model_validate({"podNetwork": pod_network, "pools": pools})
    agents = pods(addons(podNetwork=pod_network, pools=pools), "DaemonSet").values()
    assert all(pod["hostNetwork"] and pod["dnsPolicy"] == "ClusterFirstWithHostNet" for pod in agents)
    assert len(agents) == cluster.max_pods("gpu" if pools else "system") - 7
    images = {each["image"] for pod in agents for each in pod["containers"] + pod.get("initContainers", [])}
    assert set(catalog.agent_images(cluster, gpus=bool(pools))) == images


@pytest.mark.parametrize("older", [False, True])
def test_only_a_cluster_with_older_workers_has_a_device_plugin_for_them(older):
    assert (("DaemonSet", "nvidia-device-plugin") in addons(older_workers=older, pools={"gpu": GPU})) is older


def test_flannel_is_the_only_agent_with_a_token():
    agents = pods(addons(podNetwork="flannel", pools={"gpu": GPU}), "DaemonSet")
    assert [name for name, pod in agents.items() if pod.get("automountServiceAccountToken", True)] == ["flannel"]


def test_flannel_takes_the_pod_range_and_can_queue_every_node():
    objects = addons(podNetwork="flannel", podCidr="10.64.0.0/10", pools={"gpu": GPU})
    assert json.loads(objects["ConfigMap", "flannel"]["data"]["net-conf.json"])["Network"] == "10.64.0.0/10"
    settings = {
        each["name"]: each.get("value") for each in pods(objects, "DaemonSet")["flannel"]["containers"][0]["env"]
    }
    assert int(settings["EVENT_QUEUE_DEPTH"]) > 7503


def test_every_image_names_its_registry_and_an_exact_version():
    for pod in pods(addons(podNetwork="flannel", pools={"gpu": GPU}), "DaemonSet", "Deployment").values():
        for container in pod["containers"] + pod.get("initContainers", []):
            assert re.fullmatch(r"[\w.]+\.io/[-\w/]+:v?\d+\.\d+\.\d+(-[-\w.]+)?", container["image"])


def test_dns_follows_the_plan_the_release_and_the_system_pool():
    objects = addons(kubernetesVersion="1.34", pools={"system": {"min": 10}})
    assert objects["Service", "kube-dns"]["spec"]["clusterIP"] == "172.16.0.10"
    assert objects["Deployment", "coredns"]["spec"]["replicas"] == 10
    assert pods(objects, "Deployment")["coredns"]["containers"][0]["image"].endswith(":v1.12.1")


def test_deployments_stay_on_the_system_pool_whatever_its_taints():
    for pod in pods(addons(pools={"system": {"taints": ["team=ops:NoExecute"]}}), "Deployment").values():
        assert pod["nodeSelector"] == {"kilonode/pool": "system"}
        # They leave a silent node, where a job's pods stay.
        silent = {"node.kubernetes.io/not-ready": 300, "node.kubernetes.io/unreachable": 300}
        found = {each["key"]: each.get("tolerationSeconds") for each in pod["tolerations"]}
        assert found == {"CriticalAddonsOnly": None, "team": None} | silent


@pytest.mark.parametrize("workers", [20, 7500])
def test_all_deployments_fit_on_one_small_system_node(workers):
    objects = addons(pools={"system": {"vmSize": "Standard_D4ds_v5", "min": 1}, "gpu": GPU | {"max": workers}})
    requests = [
        container["resources"]["requests"]
        for name, pod in pods(objects, "Deployment").items()
        for _ in range(objects["Deployment", name]["spec"]["replicas"])
        for container in pod["containers"]
    ]
    assert len(requests) <= 7
    assert sum(int(each["cpu"].removesuffix("m")) for each in requests) <= 3000
    assert sum(int(each["memory"].removesuffix("Mi")) for each in requests) <= 12 * 1024


def test_prometheus_scrapes_each_member_of_each_etcd():
    files = addons(etcd={"main": {"count": 3}, "events": None, "leases": {"count": 1}})["ConfigMap", "prometheus"][
        "data"
    ]
    jobs = {job["job_name"]: job for job in yaml.safe_load(files["prometheus.yaml"])["scrape_configs"]}
    assert {group["labels"]["etcd"]: group["targets"] for group in jobs["etcd"]["static_configs"]} == {
        "main": ["10.4.0.10:2381", "10.4.0.11:2381", "10.4.0.12:2381"],
        "leases": ["10.4.0.30:2381"],
    }


def test_the_webhook_reaches_its_secret_unchanged_and_nothing_else():
    objects = addons(alerts={"webhook": WEBHOOK})
    assert objects["Secret", "alertmanager-webhook"]["stringData"] == {"url": WEBHOOK}
    assert changed(objects, addons(alerts={"webhook": "https://other.invalid"})) == {("Secret", "alertmanager-webhook")}
    (receiver,) = yaml.safe_load(objects["ConfigMap", "alertmanager"]["data"]["alertmanager.yaml"])["receivers"]
    mounts = pods(objects, "Deployment")["prometheus"]["containers"][1]["volumeMounts"]
    folder = next(mount["mountPath"] for mount in mounts if mount["name"] == "webhook")
    assert receiver["webhook_configs"][0]["url_file"] == f"{folder}/url"


def test_a_changed_config_rolls_its_own_pods_only():
    assert changed(addons(), addons(etcd={"events": None})) == {
        ("ConfigMap", "prometheus"),
        ("Deployment", "prometheus"),
    }


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("pod_network", ["native", "flannel"])
def test_metrics_server_verifies_kubelets_as_the_api_servers_do_and_is_within_their_reach(verify, pod_network):
    pod = pods(addons(podNetwork=pod_network, apiServers={"verifyKubelets": verify}), "Deployment")["metrics-server"]
    assert ("--kubelet-insecure-tls=true" in pod["containers"][0]["args"]) is not verify
    assert pod["hostNetwork"] is (pod_network == "flannel")


def test_a_users_metrics_server_in_any_namespace_takes_the_place_of_all_of_ours():
    theirs = addons()["APIService", "v1beta1.metrics.k8s.io"] | {"spec": {"service": {"namespace": "monitoring"}}}
    assert [body for (_, name), body in addons([theirs]).items() if "metrics" in name] == [theirs]


@pytest.mark.parametrize(("replicas", "most", "fits"), [(2, 1, True), (3, 1, False), (3, 2, True)])
def test_metrics_server_takes_no_pod_slot_that_another_needs(replicas, most, fits):
    ours = addons()["Deployment", "api-cache"]
    theirs = ours | {"metadata": {"name": "theirs"}, "spec": ours["spec"] | {"replicas": replicas}}
    objects = addons([theirs], pools={"system": {"min": 1, "max": most}})
    assert (("APIService", "v1beta1.metrics.k8s.io") in objects) is fits


def test_growing_a_pool_restarts_no_agent_and_not_prometheus():
    before, after = (addons(podNetwork="flannel", pools={"gpu": GPU | {"max": count}}) for count in (10, 7500))
    assert changed(before, after) == set()


def test_a_users_object_takes_the_place_of_ours_and_rolls_its_pods():
    theirs = addons()["ConfigMap", "coredns"] | {"data": {"Corefile": "$image"}}
    objects = addons([theirs])
    assert objects["ConfigMap", "coredns"] == theirs
    assert changed(addons(), objects) == {("ConfigMap", "coredns"), ("Deployment", "coredns")}


@pytest.mark.parametrize(("account", "throttled"), [("logs", True), ("default", False)])
def test_the_account_of_a_users_daemonset_is_throttled_unless_all_pods_share_it(account, throttled):
    spec = {"template": {"spec": {"serviceAccountName": account}}}
    agent = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "a", "namespace": "ops"}, "spec": spec}
    subjects = addons([agent])["FlowSchema", "node-agents"]["spec"]["rules"][0]["subjects"]
    assert ({"namespace": "ops", "name": account} in [each["serviceAccount"] for each in subjects]) is throttled


@pytest.mark.parametrize("gang", [True, False])
def test_pod_groups_exist_only_with_gangs(gang):
    objects = catalog.join_objects(Cluster.model_validate({"scheduler": {"gang": gang}}))
    assert any(body["kind"] == "CustomResourceDefinition" for body in objects) is gang


def test_the_data_needs_no_pulumi():
    script = "import sys, kilonode.components.addons.catalog; sys.exit('pulumi' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
