"""The audit log and the kubelets' certificates on booted machines. tests/system has the edge cases of both."""

import json
import re

from kilonode.rehearsal.smoke import server_pod
from tests.support.cluster import audit
from tests.support.cluster.control_plane import eventually, run_pod, scratch_namespace

CONTROLLERS = {"controller-manager": 10257, "scheduler": 10259}


def test_blob_storage_names_who_deleted_a_job_and_holds_no_command_line(unwise):
    with scratch_namespace(unwise) as namespace:
        here = f"--namespace={namespace}"
        template = {"spec": server_pod(unwise, "train", namespace)["spec"] | {"restartPolicy": "Never"}}
        metadata = {"name": "train", "namespace": namespace}
        unwise.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}})
        unwise.kubectl(
            "create", "rolebinding", "edit", "--clusterrole=edit", f"--serviceaccount={namespace}:default", here
        )
        pod = run_pod(unwise, namespace, "shell")["metadata"]["name"]
        assert unwise.kubectl("exec", pod, here, "--", "busybox", "echo", "hunter2") == "hunter2\n"

        token = unwise.kubectl("create", "token", "default", here).strip()
        login = ("--kubeconfig=/dev/null", f"--server={unwise.api.server}", f"--token={token}")
        unwise.kubectl(
            *login, f"--certificate-authority={unwise.sandbox.folder}/ca.crt", "delete", "job", "train", here
        )

        def found(verb, resource, part=None):
            wanted = {"namespace": namespace, "resource": resource, "subresource": part}
            return [
                event
                for event in audit.events(unwise)
                if event["verb"] in verb and all(event.get("objectRef", {}).get(k) == v for k, v in wanted.items())
            ]

        (deletion,) = unwise.sandbox.wait("the deletion to be shipped", lambda: found(["delete"], "jobs"))
        assert deletion["user"]["username"] == f"system:serviceaccount:{namespace}:default"
        assert (deletion["objectRef"]["name"], deletion["responseStatus"]["code"]) == ("train", 200)
        assert {event["user"]["username"] for event in found(["get", "create"], "pods", "exec")} == {"admin"}
    text = json.dumps(audit.events(unwise))
    assert "hunter2" not in text and token not in text


def test_a_stopping_shipper_leaves_nothing_behind_and_prometheus_can_see_its_age(unwise):
    (server,) = unwise.running("kube-apiserver")
    assert "kube-apiserver.service" in server.run("systemctl show kilonode-audit --property Before")
    unwise.kubectl("get", "secret", "last-words", "--ignore-not-found")
    try:
        server.run("systemctl stop kilonode-audit")
        assert any(event["requestURI"].endswith("/last-words") for event in audit.events(unwise))
    finally:
        server.run("systemctl start kilonode-audit")
    stamp = re.search(r"kilonode_audit_shipped_timestamp_seconds (\d+)", server.run("curl -s http://localhost:2382"))
    assert stamp[1] != server.run("stat --format %Y /etc/machine-id").strip()


def test_each_kubelet_serves_a_certificate_that_the_clusters_ca_signed_for_its_address(unwise):
    (server,) = unwise.running("kube-apiserver")
    for worker in unwise.running("kubelet"):
        ask = f"curl -sS --cacert /etc/kilonode/secrets/ca.crt https://{worker.address}:10250/healthz"
        assert eventually(unwise, "its certificate", lambda ask=ask: server.run(ask)) == "Unauthorized"


def test_no_program_of_the_control_plane_serves_a_profile_even_to_an_administrator(unwise):
    (server,) = unwise.running("kube-apiserver")
    login = "".join((unwise.sandbox.folder / name).read_text() for name in ("admin.crt", "admin.key"))
    server.run("cat >/run/admin.pem", stdin=login)
    for port in (6443, *CONTROLLERS.values()):
        ask = f"curl -sk --cert /run/admin.pem -o /dev/null -w '%{{http_code}}' https://localhost:{port}"
        assert [server.run(f"{ask}/{path}") for path in ("metrics", "debug/pprof/cmdline")] == ["200", "404"], port
    (member,) = unwise.running("etcd")
    ask = f"cd /etc/kilonode/secrets; curl -s --cacert etcd-ca.crt --cert etcd.crt --key etcd.key https://{member.address}"
    assert "404" in member.run(f"{ask}:2379/debug/pprof/cmdline")
