import copy
import json

import pytest

from kilonode.changes.preview import compare
from kilonode.core.report import Report
from tests.support.changes import boot, one

API, MEMBER = ("VirtualMachineScaleSet", "api-servers"), ("VirtualMachine", "etcd-main-1")
EVENTS = "https://10.101.0.20:2379;https://10.101.0.21:2379;https://10.101.0.22:2379"
MAIN = ",".join(f"https://10.101.0.{n}:2379" for n in range(10, 15))
ISSUER = "https://kubernetes.default.svc.cluster.local"


def api_flag(text):
    return boot("--allow-privileged=true", f"--allow-privileged=true {text}")


def etcd_flag(text):
    return boot("--strict-reconfig-check=false", f"--strict-reconfig-check=false {text}")


@pytest.mark.parametrize(
    ("target", "edit", "words"),
    [
        (API, api_flag("--etcd-prefix=/k8s"), "--etcd-prefix from /registry to /k8s"),
        (API, api_flag("--etcd_prefix /k8s"), "--etcd-prefix from /registry to /k8s"),
        (API, api_flag("--storage-media-type=application/json"), "two encodings"),
        (API, api_flag("--api-audiences=other"), "--api-audiences"),
        (API, boot(ISSUER, "https://other"), "--service-account-issuer"),
        (API, boot("/events#", "/secrets#"), "sends secrets to another etcd"),
        (API, api_flag(f"--etcd-servers-overrides=apps/deployments#{EVENTS}"), "sends apps/deployments"),
        (API, boot(MAIN, EVENTS.replace(";", ",")), "sends all other objects"),
        (API, boot(MAIN, f"{MAIN},https://10.101.0.20:2379"), "sends all other objects"),
        (API, boot('"key1"', '"key2"'), "encryption config"),
        (API, boot("secretbox", "aescbc"), "encryption config"),
        (API, boot("providers: [", "providers: [{identity: {}}, "), "encryption config"),
        (API, boot("secrets/encryption.key", "secrets/ca.key"), "encryption config"),
        (API, boot("--encryption-provider-config=", "--audit-log-path="), "--encryption-provider-config"),
        (API, boot("--client-ca-file=/etc/kilonode/secrets/", "--client-ca-file=/other/"), "--client-ca-file"),
        (API, boot("secrets/service-account.key", "secrets/ca.key"), "--service-account-key-file"),
        (API, boot("#cloud-config\n", "#cloud-config\n["), "cannot be shown to keep"),
        (MEMBER, boot("--data-dir=/srv/disk/etcd", "--data-dir=/srv/disk/other"), "--data-dir"),
        (MEMBER, boot("DATA_DIR=/srv/disk/etcd", "DATA_DIR=/srv/disk/other"), "DATA_DIR"),
        (MEMBER, boot("--name=etcd-main-1", "--name=other"), "--name"),
        (MEMBER, boot("10.101.0.11:2380", "10.101.0.41:2380"), "--initial-advertise-peer-urls"),
        (MEMBER, etcd_flag("--wal-dir=/srv/disk/wal"), "--wal-dir"),
        (MEMBER, etcd_flag("--force-new-cluster"), "--force-new-cluster"),
        (MEMBER, lambda inputs: inputs.pop("userData"), "no longer runs etcd"),
        (
            ("NetworkInterface", "etcd-main-1"),
            lambda inputs: inputs["ipConfigurations"][0].update(privateIPAddress="10.101.0.41"),
            "its address from 10.101.0.11 to 10.101.0.41",
        ),
    ],
)
def test_what_would_lose_or_misread_the_state_is_refused(edited, target, edit, words):
    findings = edited(*target, "update", edit).findings
    assert {v.rule for v in findings} == {"destroys-state"} and any(words in v.message for v in findings)


@pytest.mark.parametrize(
    ("target", "edit"),
    [
        (API, api_flag("--etcd-prefix=registry/ --storage-backend=etcd3")),
        (API, api_flag(f"--api-audiences=other,{ISSUER} --service-account-issuer=https://other")),
        (API, api_flag(f"--etcd-servers-overrides=/secrets#{MAIN.replace(',', ';')}")),
        (API, api_flag(f"--etcd-servers-overrides=coordination.k8s.io/leases#{EVENTS}")),
        (API, boot(MAIN, f"{MAIN},https://10.101.0.15:2379")),
        (API, boot("umask 077", "umask 0077")),
        (MEMBER, etcd_flag("--force-new-cluster=false")),
    ],
)
def test_what_leaves_the_state_in_its_place_passes(edited, target, edit):
    assert edited(*target, "update", edit).findings == []


def test_a_kind_cannot_come_back_from_its_own_etcd_either(recorded):
    before, after = copy.deepcopy(recorded[0]), copy.deepcopy(recorded[0])
    for resource in after:
        resource.op = "same"
    boot("/events#", "/secrets#")(one(before, *API).inputs)
    (finding,) = compare(before, Report(after)).findings
    assert "sends secrets to another etcd" in finding.message


def test_api_servers_under_a_new_name_are_held_to_the_old_ones(recorded):
    after = copy.deepcopy(recorded[0])
    for resource in after:
        resource.op = "same"
    new = copy.deepcopy(old := one(after, *API))
    old.op, new.op, new.urn, new.name = "delete", "create", f"{new.urn}-2", "api-servers-2"
    api_flag("--etcd-prefix=/k8s")(new.inputs)
    (finding,) = compare(recorded[0], Report([*after, new])).findings
    assert finding.resource == "api-servers-2" and "--etcd-prefix" in finding.message


HELD = {"ca.crt": "A", "etcd-ca.crt": "B", "service-account.key": "C", "encryption.key": "D", "apiserver.crt": "E"}


@pytest.mark.parametrize(
    ("name", "files", "faults"),
    [
        ("v/api", HELD | {"apiserver.crt": "renewed", "new-ca.crt": "F"}, []),
        ("v/api", HELD | {"ca.crt": "B", "etcd-ca.crt": "A"}, ["another ca.crt", "another etcd-ca.crt"]),
        ("v/api", {name: text for name, text in HELD.items() if text != "C"}, ["no service-account.key"]),
        ("v/renamed", HELD | {"encryption.key": "other"}, ["another encryption.key"]),
        ("second-vault/api", HELD | {"encryption.key": "other"}, []),
    ],
)
def test_a_vault_keeps_its_keys_and_cas(name, files, faults):
    before = {"v/api": json.dumps(HELD), "v/plain": "not JSON"}
    found = compare([], Report(), (before, before | {name: json.dumps(files)})).findings
    assert [v.message.removeprefix("stores ").partition(":")[0] for v in found] == faults


def test_another_encryption_key_is_found_where_the_preview_knows_no_secret(reworked):
    finding, claim = reworked.findings
    assert claim.rule == "kills-jobs" and "PersistentVolumeClaim data" in claim.message
    assert (finding.rule, finding.resource) == ("destroys-state", "api-server")
    assert finding.message.startswith("stores another encryption.key")
