"""Prometheus and Alertmanager, sized and aimed for one cluster."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from urllib.parse import unquote

import yaml

from kilonode.agents.names import REPAIR_PORT

from ..addresses import AUTOSCALER_PORT, CONTROLLER_PORTS, ETCD_METRICS_PORT, MACHINE_METRICS_PORT, AddressPlan
from ..config import alert_rules
from ..config.cluster import Cluster
from ..config.manifests import Object
from ..config.pool import SYSTEM
from .objects import render, text

_PASSWORD_FILE = "/etc/remote-write/password"


def prometheus(cluster: Cluster, plan: AddressPlan, placement: Mapping[str, object], cluster_name: str) -> list[Object]:
    def etcd(port: int) -> list[Object]:
        return [
            {"targets": [f"{ip}:{port}" for ip in plan.etcd_members(name, members.count)], "labels": {"etcd": name}}
            for name, members in cluster.etcd.clusters.items()
        ]

    (config,) = render(
        "prometheus-config.yaml",
        etcd=etcd(ETCD_METRICS_PORT),
        etcd_machines=etcd(MACHINE_METRICS_PORT),
        api_machine=f"$1:{MACHINE_METRICS_PORT}",
    )
    config["scrape_configs"] += _controllers({job["job_name"]: job for job in config["scrape_configs"]})
    theirs = alert_rules.load(cluster.alerts.rules)[0]
    rules = {f"rules-{index}.yaml": _yaml({"groups": groups}) for index, groups in enumerate(theirs)}
    config["rule_files"] += rules
    secrets: list[Object] = []
    if url := cluster.alerts.remote_write:
        # Several clusters may write to one store.
        config["global"]["external_labels"] = {"cluster": cluster_name}
        config["remote_write"], secrets = _remote_write(url.get_secret_value().strip())
    wanted = {"record": "kilonode:apiservers:wanted", "expr": f"vector({cluster.api_servers.count})"}
    # 1 MiB holds a node's 100 or so series. Half of a system node is the most that is sure to fit.
    nodes, system = cluster.rated_size, cluster.pools[SYSTEM].size
    memory_mib, millicores = min(1024 + nodes, system.memory_gib * 512), min(250 + nodes // 10, system.vcpus * 250)
    settings = _yaml({"groups": [{"name": "settings", "rules": [wanted]}]})
    return secrets + render(
        "prometheus.yaml",
        files={
            "prometheus.yaml": _yaml(config),
            "alerts.yaml": text("alerts.yaml"),
            "settings.yaml": settings,
            **rules,
        },
        cpu=f"{millicores}m",
        memory=f"{memory_mib}Mi",
        **placement,
    )


def _controllers(jobs: dict[str, Object]) -> Iterator[Object]:
    """Each is found as its machine is. Kubernetes' own are called as the API servers are."""
    machine, (address,) = jobs["apiserver-machine"], jobs["apiserver-machine"]["relabel_configs"]
    login = {key: jobs["apiserver"][key] for key in ("scheme", "authorization", "tls_config")}
    # Their histograms would be thousands of series from each machine. Sums and counts stay.
    buckets = {"source_labels": ["__name__"], "regex": ".*_bucket", "action": "drop"}
    for name, port in (CONTROLLER_PORTS | {"autoscaler": AUTOSCALER_PORT, "repair": REPAIR_PORT}).items():
        relabeling = {"relabel_configs": [address | {"replacement": f"$1:{port}"}], "metric_relabel_configs": [buckets]}
        yield deepcopy(machine | {"job_name": name} | relabeling | (login if name in CONTROLLER_PORTS else {}))


def _remote_write(url: str) -> tuple[list[Object], list[Object]]:
    """Prometheus's setting, and the Secret for a password."""
    # The config lets an @ stand only in the login. urlsplit would take brackets in a password for an address.
    scheme, _, rest = url.partition("://")
    login, _, place = rest.rpartition("@")
    user, has_password, password = login.partition(":")
    target: Object = {"url": f"{scheme}://{place}"}
    if not login:
        return [target], []
    if has_password:
        target["basic_auth"] = {"username": unquote(user), "password_file": _PASSWORD_FILE}
    else:
        target["authorization"] = {"credentials_file": _PASSWORD_FILE}
    return [target], render("remote-write.yaml", password=unquote(password if has_password else user))


def alertmanager(cluster: Cluster, placement: Mapping[str, object]) -> list[Object]:
    """The URL is read from its Secret for each notice, so no ConfigMap, and no hash of one, depends on it."""
    webhook = cluster.alerts.webhook
    receiver: Object = {"name": "operators"}
    if webhook:
        receiver["webhook_configs"] = [{"url_file": "/etc/webhook/url", "max_alerts": 100}]
    config = {"route": {"receiver": "operators", "group_by": ["alertname"]}, "receivers": [receiver]}
    secret = render("webhook.yaml", url=webhook.get_secret_value()) if webhook else []
    return secret + render("alertmanager.yaml", config=_yaml(config), **placement)


def _yaml(config: Object) -> str:
    return yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False)
