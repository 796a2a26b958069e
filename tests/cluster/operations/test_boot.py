"""The production shape comes up from its unchanged user data, and its security rules and identities hold."""

import base64
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from kilonode.core.errors import ToolFailed
from kilonode.rehearsal import smoke
from kilonode.rehearsal.api import is_ready

AZURE = "source /usr/local/lib/kilonode/azure; "


def status_of_secret(machine, name):
    url = "\"${VAULT_URL/'{name}'/$(tag kilonode-vault)}/secrets/" + name + '"'
    return machine.run(AZURE + f"authorized https://vault.azure.net -o /dev/null -w '%{{http_code}}' {url}")


def connects(machine, address, port):
    return machine.run(f"timeout 3 bash -c ': < /dev/tcp/{address}/{port}' && echo yes || echo no").strip() == "yes"


def test_the_production_shape_passes_the_smoke_test(ours):
    passed = "\n".join(smoke.run(ours))
    assert "3 in etcd-events, 5 in etcd-main" in passed
    assert "5 API servers" in passed
    assert "by address, by Service and by DNS name" in passed


def anonymously(cluster, path):
    (server, *_) = cluster.running("kube-apiserver")
    return int(server.run(f"curl -sk -o /dev/null -w '%{{http_code}}' 'https://localhost:6443{path}'"))


def test_an_anonymous_caller_reaches_only_the_health_paths_and_the_version(ours):
    """Even where RBAC would let it do more."""
    grant = ("clusterrolebinding", "anonymous")
    ours.kubectl("create", *grant, "--clusterrole=view", "--group=system:unauthenticated")
    try:
        opened = ("/healthz", "/livez?exclude=etcd", "/readyz", "/version")
        closed = ("/", "/api", "/api/v1/pods", "/metrics", "/openapi/v2", "/readyz/../api/v1/pods")
        assert [anonymously(ours, path) for path in opened + closed] == [200] * len(opened) + [401] * len(closed)
    finally:
        ours.kubectl("delete", *grant)


def test_a_stack_with_oidc_flags_boots_and_leaves_anonymous_callers_to_rbac(unwise):
    assert "--oidc-client-id=kilonode" in unwise.running("kube-apiserver")[0].run("systemctl cat kube-apiserver")
    assert [anonymously(unwise, path) for path in ("/readyz", "/api/v1/pods")] == [200, 403]


def test_each_machine_booted_the_data_that_azure_would_give_it(ours):
    for name, machines in ours.sets.items():
        inputs = ours.state.machines[name].resource.inputs
        sent = base64.b64decode(inputs.get("virtualMachineProfile", inputs)["userData"]).decode()
        assert [machine.run("cat /var/lib/cloud/instance/user-data.txt") for machine in machines] == [sent] * len(
            machines
        )
    assert len(ours.machines) >= 16


def test_etcd_takes_only_a_certificate_from_its_own_ca(ours):
    server, member = ours.running("kube-apiserver")[0], ours.machines["etcd-main-0"]

    def version(stem):
        pair = f"--cert {stem}.crt --key {stem}.key" if stem else ""
        return server.run(
            f"cd /etc/kilonode/secrets; curl -sS --cacert etcd-ca.crt {pair} https://{member.address}:2379/version"
        )

    assert "etcdserver" in version("etcd-client")
    for stem in (None, "scheduler"):
        with pytest.raises(ToolFailed, match=r"certificate required|unknown ca|bad certificate|reset|[Bb]roken pipe"):
            version(stem)


def test_a_worker_reaches_etcds_metrics_and_not_its_data(ours):
    worker, member = ours.sets["cpu-0"][0], ours.machines["etcd-main-0"]
    assert [connects(worker, member.address, port) for port in (2379, 2380, 2381)] == [False, False, True]


def test_a_workers_identity_reads_its_own_secret_and_no_other(ours):
    worker, server = ours.sets["cpu-0"][0], ours.running("kube-apiserver")[0]
    names = ("worker", "api-server", "etcd-main", "etcd-events")
    assert [status_of_secret(worker, name) for name in names] == ["200", "403", "403", "403"]
    assert status_of_secret(server, "api-server") == "200"


def test_a_privileged_pod_is_kept_off_this_hosts_kernel(ours):
    pod = smoke.server_pod(ours, "privileged", "default", nodeName=ours.sets["cpu-0"][0].name)
    pod["spec"]["containers"][0]["securityContext"] = {"privileged": True}
    ours.apply(pod)
    try:
        said = ours.sandbox.wait(
            "a warning", lambda: ours.kubectl("events", "--for=pod/privileged", "--types=Warning", "--no-headers")
        )
        assert "a rehearsal runs no privileged container" in said
    finally:
        ours.kubectl("delete", "pod", "privileged", "--force")


def test_a_node_added_30_days_after_the_last_update_joins(ours):
    authority = x509.load_pem_x509_certificate((ours.sandbox.folder / "admin.crt").read_bytes())
    assert datetime.now(UTC) - authority.not_valid_before_utc >= timedelta(days=30)
    # A date in the token would have come from the program's clock, which is not set back.
    (token,) = ours.api.items("/api/v1/namespaces/kube-system/secrets?fieldSelector=type=bootstrap.kubernetes.io/token")
    assert "expiration" not in token["data"]

    worker = ours.boot(ours.state.machines["cpu-0"], 30)
    try:
        nodes = f"/api/v1/nodes?fieldSelector=metadata.name={worker.name}"
        ours.sandbox.wait("the node", lambda: any(map(is_ready, ours.api.items(nodes))))
        signer = "spec.signerName=kubernetes.io/kube-apiserver-client-kubelet"
        requests = ours.api.items(f"/apis/certificates.k8s.io/v1/certificatesigningrequests?fieldSelector={signer}")
        newest = max(requests, key=lambda request: request["metadata"]["creationTimestamp"])
        assert newest["spec"]["username"] == f"system:bootstrap:{base64.b64decode(token['data']['token-id']).decode()}"
    finally:
        ours.remove(worker)
