"""A cluster's life, in order. Each procedure runs under a steady load of writes, and must lose none."""

import base64
import hashlib
import json
import shutil
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise, product

import jwt
import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from kilonode.agents.approver import REQUESTS
from kilonode.components.boot import etcd
from kilonode.components.config import Cluster
from kilonode.core.errors import ClusterFailed, ToolFailed
from kilonode.rehearsal.api import is_ready
from kilonode.rehearsal.smoke import server_pod
from tests.support.cluster import fleet, joining
from tests.support.cluster.control_plane import (
    account_token,
    ask,
    await_recovery,
    connect,
    etcdctl,
    eventually,
    get,
    on_member,
    reconnect,
    run_pod,
    scratch_namespace,
)
from tests.support.cluster.load import WriteLoad
from tests.support.cluster.prometheus import PROMETHEUS
from tests.support.day_two import patching
from tests.support.day_two.update import wipe

RESTORE = "/usr/local/lib/kilonode/etcd-restore"


def members(life):
    return life.cluster.running("etcd")


def starts(life):
    """When each member's etcd last started, in microseconds of this host's clock."""
    return [int(m.run("systemctl show etcd -p ExecMainStartTimestampMonotonic --value")) for m in members(life)]


def member_ids(life):
    return {row.split(", ")[2]: row.split(", ")[0] for row in etcdctl(members(life)[0], "member list").splitlines()}


def leader(life):
    return eventually(
        life.cluster,
        "a leader",
        lambda: next(m for m in members(life) if on_member(m, "is_leader && echo yes || true")),
    )


def alert(life, name, firing):
    def settled():
        found = life.cluster.api.get(f"{PROMETHEUS}/alerts")["data"]["alerts"]
        return any((a["labels"]["alertname"], a["state"]) == (name, "firing") for a in found) == firing

    eventually(life.cluster, f"{name} to {'fire' if firing else 'clear'}", settled)


def days_left(life, machine, port):
    """Of the certificate that the running process serves."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        life.cluster.sandbox.network(),
        socket.create_connection((str(machine.address), port), 30) as plain,
        context.wrap_socket(plain) as secure,
    ):
        return (x509.load_der_x509_certificate(secure.getpeercert(True)).not_valid_after_utc - datetime.now(UTC)).days


def one_at_a_time(life):
    """For `after_step`: whenever a step ends, at most one member is down."""

    def check(_):
        down = [m.name for m in members(life) if not on_member(m, 'healthy "$CLIENT_URL" && echo up || true')]
        assert len(down) <= 1, down

    return lambda step: check(step) if step.startswith("etcd-main-") else None


def add_worker(life, index):
    cluster = life.cluster
    worker = cluster.boot(cluster.state.machines["cpu-0"], index)
    path = f"/api/v1/nodes?fieldSelector=metadata.name={worker.name}"
    return worker, eventually(cluster, "a new node", lambda: next(filter(is_ready, cluster.api.items(path)), None))


def snapshots(life):
    (folder,) = life.cluster.azure.glob("blobs/*/etcd-main")
    return folder / "snapshots"


def take_snapshot(life):
    before = set(snapshots(life).glob("*.db"))
    for member in members(life):
        member.run("systemctl start etcd-snapshot")
    return max(set(snapshots(life).glob("*.db")) - before)


def wreck(member, path, method):
    """With the member's identity. Returns the status."""
    body = "--header x-ms-blob-type:BlockBlob --data junk" if method == "PUT" else ""
    return int(on_member(member, f"""blob "$CONTAINER{path}" -X {method} {body} -o /dev/null -w '%{{http_code}}'"""))


def test_an_update_renews_certificates_in_the_running_processes_and_fails_until_it_has(life, load):
    def served():
        servers = life.cluster.running("kube-apiserver")
        return [days_left(life, m, 2379) for m in members(life)] + [days_left(life, s, 6443) for s in servers]

    assert max(served()) < 90
    alert(life, "CertificatesExpiring", firing=True)
    old = life.cluster.running("kube-apiserver")
    stale = rf"(?s)0 of 2 API servers .* still run the old one: {old[0].address} {old[1].address}.*quota"
    with pytest.raises(ClusterFailed, match=stale):
        life.up(surge_quota=False)
    # As at a reboot, with the scale set's new tags.
    old[0].run("systemctl restart kilonode-api-server")
    with pytest.raises(ClusterFailed, match=stale):
        life.up(refresh=True, surge_quota=False)
    assert max(served()[-2:]) < 90

    assert life.up(refresh=True)[:2] == ["api-servers", "api-ready"]
    assert min(served()) > 360
    alert(life, "CertificatesExpiring", firing=False)


def test_an_upgrade_takes_etcd_and_then_the_control_plane_and_leaves_running_jobs_alone(life, load, programs):
    cluster, older = life.cluster, life.cluster.programs
    assert older.minor() + 1 == programs.minor()

    def versions():
        etcd = {json.loads(etcdctl(m, "endpoint status -w json"))[0]["Status"]["version"] for m in members(life)}
        return etcd, {int(ask(cluster, s, "/version").json()["minor"]) for s in cluster.running("kube-apiserver")}

    assert versions() == ({older.version("etcd")}, {older.minor()})
    with scratch_namespace(cluster) as namespace:
        job = run_pod(cluster, namespace, "job")
        steps = life.up(programs=programs, after_step=one_at_a_time(life))
        assert versions() == ({programs.version("etcd")}, {programs.minor()})
        assert not [step for step in steps[steps.index("api-servers") :] if step.startswith("etcd-")]
        assert steps.index("api-servers") < steps.index("api-ready")
        assert steps.index("api-ready") < min(steps.index("cpu-0"), steps.index("system-0"))
        assert cluster.scale_sets.deleted == []

        # Repair cordons an old worker, so that it takes no new job and is updated once it is idle.
        worker, node = add_worker(life, 1)
        old = cluster.api.get(f"/api/v1/nodes/{job['spec']['nodeName']}")
        kubelets = [each["status"]["nodeInfo"]["kubeletVersion"][:5] for each in (old, node)]
        assert kubelets == [f"v1.{each.minor()}" for each in (older, programs)]
        fleet.await_event(cluster, job["spec"]["nodeName"], "Cordoned")
        cluster.apply(server_pod(cluster, "next", namespace, tolerations=[]))
        cluster.kubectl("wait", "--for=condition=Ready", "--timeout=300s", "pod/next", f"--namespace={namespace}")
        assert cluster.api.get(f"/api/v1/namespaces/{namespace}/pods/next")["spec"]["nodeName"] == worker.name

        after = cluster.api.get(f"/api/v1/namespaces/{namespace}/pods/{job['metadata']['name']}")
        assert is_ready(after)
        assert after["status"]["containerStatuses"][0]["state"] == job["status"]["containerStatuses"][0]["state"]
    cluster.remove(cluster.machines[job["spec"]["nodeName"]])


def test_a_bad_flag_stops_at_the_first_member_and_a_good_one_reaches_each_in_turn(life, load):
    before = starts(life)
    with pytest.raises(ClusterFailed, match=r"(?s)no-such-flag.*etcd-main-0 keeps failing"):
        life.up("cluster.etcd.main.flags={no-such-flag!: 1}")
    assert starts(life)[1:] == before[1:]
    load.wait_for(20)

    life.up("cluster.etcd.main.flags={snapshot-count: 20000}", after_step=one_at_a_time(life))
    assert all(earlier < later for earlier, later in pairwise([max(before), *starts(life)]))
    running = "cat /proc/$(systemctl show etcd -p MainPID --value)/cmdline"
    assert all("--snapshot-count=20000" in member.run(running) for member in members(life))


def test_a_resize_wipes_one_member_at_a_time(life, load):
    before = member_ids(life)
    life.up("cluster.etcd.main.vmSize=Standard_D4ds_v5", after_step=one_at_a_time(life))
    after = member_ids(life)
    assert set(after) == set(before)
    assert not set(after.values()) & set(before.values())


def test_each_member_is_patched_and_rebooted_while_the_others_serve(life, load):
    """The run commands alone, in the stack's order. A whole update would also bake, and roll the API servers."""
    script = etcd.patch_script(Cluster(image={"revision": 2})).replace("reboot_delay=60", "reboot_delay=10")
    before, ids, down = starts(life), member_ids(life), []

    def reboot(member):
        member.await_off()
        down.append([other.name for other in members(life) if not other.is_on])
        member.start()

    with ThreadPoolExecutor() as threads:
        reboots = []
        for member in members(life):
            patching.offer(member)
            assert "reboots in" in member.run('bash -c "$(cat)"', stdin=script)
            reboots.append(threads.submit(reboot, member))
        assert members(life)[0].run('bash -c "$(cat)"', stdin=script) == ""
    assert [each.result() for each in reboots] == [None] * 3
    assert down == [[member.name] for member in members(life)]
    assert [patching.installed(member) for member in members(life)] == ["2"] * 3
    assert member_ids(life) == ids and min(starts(life)) > max(before)


def test_no_server_refuses_a_token_while_the_issuer_changes(life, load):
    """Whenever old and new servers run side by side, each is shown every token that any has made."""
    cluster, done, tokens, answers = life.cluster, threading.Event(), {}, set()
    first = account_token(cluster, "default")

    def exchange():
        servers = [server for server in cluster.running("kube-apiserver") if server.name in cluster.balancer.healthy()]
        for server in servers:
            with connect(cluster, server.address) as connection, cluster.sandbox.network():
                made = connection.request("POST", "/api/v1/namespaces/default/serviceaccounts/default/token", json={})
            tokens[server.name] = made.json()["status"]["token"]
        for server, token in product(servers, [first, *tokens.values()]):
            with connect(cluster, server.address, token) as connection:
                issuer = jwt.decode(token, options={"verify_signature": False})["iss"]
                answers.add((server.name, "blob" in issuer, get(cluster, connection, "/api").status))

    def keep_asking():
        while not done.wait(1):
            with suppress(urllib3.exceptions.HTTPError):  # A server has just been deleted.
                exchange()

    with ThreadPoolExecutor() as threads:
        asking = threads.submit(keep_asking)
        try:
            life.up("cluster.workloadIdentity=true")
            accepting = {server.name for server in cluster.running("kube-apiserver")}
            life.up()
        finally:
            done.set()
        asking.result()
    assert {status for *_, status in answers} == {200}
    assert accepting & {name for name, published, _ in answers if published}


def logs_in(machine, key):
    """By real SSH. The user is Azure's doing, so the rehearsal lacks it until this makes it."""
    machine.run("id kilonode || useradd --password '*' kilonode")
    options = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes"
    script = f"umask 077; cat >/run/key; ssh -i /run/key {options} kilonode@127.0.0.1 echo in || true"
    return machine.run(script, stdin=key) == "in\n"


def status_with(cluster, folder):
    """Of a request with the certificate in a folder."""
    with connect(cluster, folder=folder) as connection:
        return get(cluster, connection, "/api/v1/nodes").status


def test_three_members_grow_to_five_and_one_update_withdraws_the_ssh_key_and_peoples_certificates(life, load, tmp_path):
    """All three changes roll the API servers, so they share an update. No member restarts."""
    cluster, before, first = life.cluster, starts(life), members(life)[0]
    worker, (server, _) = cluster.sets["cpu-0"][0], cluster.running("kube-apiserver")
    old_key, private = cluster.state.of("pulumi:Stack")[0].outputs["sshPrivateKey"], Ed25519PrivateKey.generate()
    new_key = private.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
    key = f"{private.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()} a comment"
    assert [logs_in(worker, each) for each in (old_key, new_key)] == [True, False]
    keys = "/home/kilonode/.ssh/authorized_keys"
    first.run(f"install -D --mode 600 --owner nobody /dev/stdin {keys}", stdin="from Azure\nadded by hand\n")

    admin, person, folder = tmp_path / "admin", tmp_path / "person", cluster.sandbox.folder
    for each in (admin, person):
        each.mkdir()
        for name in ("ca.crt", "admin.crt", "admin.key"):
            shutil.copy(folder / name, each)
    new_request = "openssl req -new -newkey rsa:2048 -nodes -keyout /run/key -subj {}"
    pem = server.run(new_request.format("/CN=ada/O=system:monitoring")).encode()
    cluster.api.request("POST", REQUESTS, joining.body("ada", pem, "kube-apiserver-client"))
    cluster.kubectl("certificate", "approve", "ada")
    signed = eventually(
        cluster, "a certificate", lambda: cluster.api.get(f"{REQUESTS}/ada")["status"].get("certificate")
    )
    (person / "admin.crt").write_bytes(base64.b64decode(signed))
    (person / "admin.key").write_text(server.run("cat /run/key"))
    assert [status_with(cluster, each) for each in (admin, person)] == [200, 403]
    # The load goes on with a certificate as an earlier release made it, which stays good.
    sign = "cd /etc/kilonode/secrets; openssl x509 -req -CA ca.crt -CAkey ca.key"
    (folder / "admin.crt").write_text(server.run(f"{new_request.format('/CN=admin/O=system:masters')} | ({sign})"))
    (folder / "admin.key").write_text(server.run("cat /run/key"))
    reconnect(cluster)

    life.up("cluster.etcd.main.count=5", f"cluster.sshPublicKey={key}", "cluster.adminCertificate=2")
    assert [status_with(cluster, each) for each in (admin, person, folder)] == [401, 401, 200]
    assert x509.load_pem_x509_certificate((folder / "admin.crt").read_bytes()).issuer.rfc4514_string().endswith("ca-2")
    assert [logs_in(worker, each) for each in (old_key, new_key)] == [False, True]
    assert first.run(f"cat {keys}; stat --format '%U %a' {keys}") == f"{key}\nadded by hand\nnobody 600\n"
    assert starts(life)[:3] == before
    assert [row.endswith("false") for row in etcdctl(members(life)[0], "member list").splitlines()] == [True] * 5


def test_a_member_whose_disk_was_wiped_rejoins_by_itself(life, load):
    member = leader(life)
    before = member_ids(life)
    member.kill()
    wipe(member)
    member.start()
    eventually(life.cluster, "it to rejoin", lambda: [on_member(member, 'healthy "$CLIENT_URL"')])
    assert [name for name, id in member_ids(life).items() if before[name] != id] == [member.name]


def test_after_a_reboot_azures_agent_does_not_wait_for_etcd(life, load):
    """The stand-in is ordered as Debian orders the agent. etcd is held back until it runs."""
    member = members(life)[-1]
    member.run(r"""
        printf '#!/bin/sh\nexec sleep infinity\n' | install /dev/stdin /usr/sbin/waagent
        printf '[Unit]\nAfter=multi-user.target\n[Service]\nExecStart=/usr/sbin/waagent\n' \
            >/usr/lib/systemd/system/walinuxagent.service
        cd /etc/systemd/system
        ln -s /usr/lib/systemd/system/walinuxagent.service multi-user.target.wants/
        mkdir -p walinuxagent.service.d etcd.service.d
        printf '[Unit]\nConditionVirtualization=\n' >walinuxagent.service.d/test.conf
        wait='for _ in $(seq 30); do systemctl is-active walinuxagent && exec touch /run/agent-ran; sleep 1; done'
        printf '#!/bin/sh\n%s\n' "$wait" | install /dev/stdin /usr/local/bin/await-agent
        printf '[Service]\nExecStartPre=/usr/local/bin/await-agent\n' >etcd.service.d/test.conf
    """)
    member.kill()
    member.start()
    assert "agent-ran" in member.run("rm /etc/systemd/system/etcd.service.d/test.conf; ls /run").split()
    eventually(life.cluster, "it to be back", lambda: [on_member(member, 'healthy "$CLIENT_URL"')])


def test_a_deleted_vm_is_made_again_by_the_next_update(life, load):
    """The first member, whose bootstrap step runs again and must not form a second cluster."""
    cloud, others = life.workspace.cloud, starts(life)[1:]
    (machine,) = (vm for vm in cloud.of_type("Microsoft.Compute/virtualMachines") if vm["name"] == "etcd-main-0")
    gone = {resource["id"] for resource in cloud.remove(machine["id"])}
    life.cluster.remove(life.cluster.machines["etcd-main-0"])
    for urn in [urn for urn, resource in life.done.items() if resource.outputs.get("id") in gone]:
        del life.done[urn]

    assert life.up(refresh=True) == ["etcd-main-0", "etcd-main-0-gate", "etcd-main-bootstrap", "api-ready"]
    assert (len(member_ids(life)), starts(life)[1:]) == (5, others)


def test_the_join_token_rotates_without_stopping_scale_out(life, load):
    def token():
        stored = json.loads((life.cluster.azure / "secrets.json").read_bytes())
        (secret,) = (secret for key, secret in stored.items() if key.endswith("/worker"))
        return json.loads(secret["value"])["bootstrap-token"]

    def accepted(token):
        review = {"spec": {"token": token}}
        answer = life.cluster.api.request("POST", "/apis/authentication.k8s.io/v1/tokenreviews", review)
        return answer["status"].get("authenticated", False)

    first = token()
    steps = life.up("cluster.joinToken=2")
    assert steps == ["kube-system/bootstrap-token-2", "worker"]
    second = token()
    assert second != first
    eventually(life.cluster, "both tokens to work", lambda: accepted(first) and accepted(second))
    worker, _ = add_worker(life, 2)
    assert worker.run("cat /etc/kilonode/secrets/bootstrap-token") == second
    life.cluster.remove(worker)

    life.up("cluster.joinToken=3")
    eventually(life.cluster, "the first token to end", lambda: not accepted(first) and accepted(token()))


def test_snapshots_are_thinned_out_and_an_alert_says_when_they_stop(life, load):
    timer = members(life)[0].run("systemctl show etcd-snapshot.timer -p ActiveState,TimersCalendar")
    assert "ActiveState=active" in timer
    assert "*:00/15:00" in timer

    for member in members(life):
        # A snapshot that the timer has just begun outlives it, and would undo the back-dating.
        member.run("systemctl stop etcd-snapshot.timer etcd-snapshot.service")
        member.run("touch -d '2 hours ago' /etc/kilonode/last-snapshot")
    alert(life, "EtcdSnapshotsStopped", firing=True)

    def stamp(hour=None, **ago):
        moment = datetime.now(UTC) - timedelta(**ago)
        return f"{moment.replace(hour=hour) if hour else moment:%Y%m%dT%H%M%SZ}.db"

    kept = {stamp(1, days=5), stamp(hours=3), stamp(hours=2)}
    dropped = {stamp(1, days=40), stamp(2, days=5), stamp(3, days=5)}
    snapshots(life).mkdir(exist_ok=True)
    for file in kept | dropped:
        (snapshots(life) / file).touch()
    data = take_snapshot(life).read_bytes()
    assert hashlib.sha256(data[:-32]).digest() == data[-32:]
    assert {path.name for path in snapshots(life).iterdir()} & (kept | dropped) == kept
    alert(life, "EtcdSnapshotsStopped", firing=False)


def test_defragmentation_takes_one_member_at_a_time(life, load):
    def sizes():
        return [json.loads(etcdctl(m, "endpoint status -w json"))[0]["Status"] for m in members(life)]

    first = members(life)[0]
    put = 'head -c 1400000 /dev/zero | tr "\\0" x | etcdctl --endpoints "$CLIENT_URL" --command-timeout 60s put junk'
    on_member(first, f"for _ in $(seq 85); do {put}; done")
    etcdctl(first, f"compact --physical {json.loads(etcdctl(first, 'del junk -w json'))['header']['revision']}")
    eventually(life.cluster, "free pages", lambda: all(s["dbSize"] - s["dbSizeInUse"] > 105 * 2**20 for s in sizes()))

    leader(life).run("systemctl start etcd-defragment")
    assert all(status["dbSize"] < 50 * 2**20 for status in sizes())
    spans = []
    for member in members(life):
        log = [json.loads(line) for line in member.run("journalctl -u etcd -o cat -g defragment").splitlines()]
        times = [entry["ts"] for entry in log if entry["msg"] in ("starting defragment", "finished defragment")]
        spans.append((times[0], times[-1]))
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(sorted(spans)))


def test_after_every_disk_is_lost_and_a_member_has_wrecked_the_backups_etcd_stays_down_until_it_is_restored(life):
    cluster, first = life.cluster, members(life)[0]
    with WriteLoad(cluster) as load:
        safe = list(load.acknowledged)
        snapshot = take_snapshot(life)
        data = bytearray(snapshot.read_bytes())
        with pytest.raises(ToolFailed, match="still has data"):
            first.run(f"{RESTORE} {snapshot.stem}")
        load.wait_for(20)
        load.stop()
        newest = max(load.acknowledged, key=lambda write: int(write.version))

        (version,) = (path.name for path in cluster.azure.glob(f"versions/*/etcd-main/snapshots/{snapshot.name}/*"))
        assert wreck(first, f"/snapshots/{snapshot.name}", "PUT") == 201
        for name in ("formed", *(f"snapshots/{path.name}" for path in snapshots(life).iterdir())):
            assert wreck(first, f"/{name}", "DELETE") == 202
        assert wreck(first, f"/snapshots/{snapshot.name}?versionid={version}", "DELETE") == 403
        assert wreck(first, "?restype=container", "DELETE") == 403
        assert list(snapshots(life).iterdir()) == []

        for member in members(life):
            member.kill()
            wipe(member)
        for member in members(life):
            member.start()
        said = "journalctl -b -u etcd -o cat | grep 'has no data and no other member has quorum'"
        for member in members(life):
            eventually(cluster, f"{member.name} to say why", lambda member=member: member.run(said))
        # An update's steps must not start it empty either.
        (bootstrap,) = (r for r in cluster.state.resources if r.name == "etcd-main-bootstrap")
        first.run('timeout 20 bash -c "$(cat)" || true', stdin=bootstrap.inputs["source"]["script"])

        corrupt = snapshot.with_name("20200101T000000Z.db")
        data[len(data) // 2] ^= 1
        corrupt.write_bytes(data)
        with pytest.raises(ToolFailed, match="is corrupt; nothing was changed"):
            first.run(f"{RESTORE} {corrupt.stem}")
        assert [list(member.disk.iterdir()) for member in members(life)] == [[]] * 5

        assert snapshot.stem in first.run(RESTORE).split()
        assert "on 5 members" in first.run(f"{RESTORE} {snapshot.stem}")
        await_recovery(cluster)
        # What came after the snapshot is the loss. No cache may go on serving it.
        assert newest in load.lost()
        load.acknowledged[:] = safe
        for server in cluster.running("kube-apiserver"):

            def cached(server=server):
                listed = ask(cluster, server, f"{load.path}?resourceVersion=0").json()
                names = {item["metadata"]["name"] for item in listed["items"]}
                return int(listed["metadata"]["resourceVersion"]) > int(newest.version) and newest.name not in names

            eventually(cluster, f"the cache of {server.name} to drop what was lost", cached)
