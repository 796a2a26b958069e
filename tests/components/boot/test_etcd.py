import subprocess

import pytest

from kilonode.components.boot import etcd


@pytest.fixture
def member(cluster, plan, machine):
    return lambda name="main", index=0, **main: machine(etcd.user_data(cluster(etcd={"main": main}), plan, name, index))


def test_a_member_has_its_planned_name_address_and_secret(member):
    vm = member("events", 2)
    flags = vm.flags("etcd")
    assert (flags["name"], flags["advertise-client-urls"]) == ("etcd-events-2", "https://10.4.0.22:2379")
    assert flags["listen-metrics-urls"] == "http://10.4.0.22:2381"
    assert vm.command("kilonode-secrets")[1] == "etcd-events"


def test_the_quota_is_in_bytes(member):
    assert member(quotaGiB=3).flags("etcd")["quota-backend-bytes"] == "3221225472"


@pytest.mark.parametrize(
    ("disk", "link"), [("local", "/dev/disk/azure/resource"), ("network", "/dev/disk/azure/data/by-lun/0")]
)
def test_the_data_directory_is_on_the_chosen_disk(member, disk, link):
    vm = member(disk=disk)
    _, mountpoint, *links = vm.command("kilonode-disk")
    assert link in links
    assert vm.flags("etcd")["data-dir"].startswith(f"{mountpoint}/")
    assert "Requires=kilonode-disk.service" in vm.files["/etc/systemd/system/etcd.service"]


def test_growing_the_cluster_changes_no_unit_of_a_member(member):
    three, five = member(count=3).files, member(count=5).files
    assert [path for path in five if three[path] != five[path]] == ["/etc/kilonode/etcd.env"]


def test_the_gate_carries_every_file_of_the_boot_data_unchanged(cluster, plan, machine):
    user_data = etcd.user_data(cluster(), plan, "main", 1)
    _, _, calls = etcd.gate_script(user_data).rpartition("\nwait_for_first_boot\n")
    stand_ins = 'put() { printf "%s\\0%s\\0" "$1" "$3"; }; apply() { printf applied; }\n'
    *carried, last = subprocess.check_output(["bash", "-ec", stand_ins + calls], text=True).split("\0")
    assert dict(zip(carried[::2], carried[1::2], strict=True)) == machine(user_data).files
    assert last == "applied"


def test_a_users_flag_keeps_what_looks_like_a_comment(member):
    assert member(flags={"log-outputs": "a # b"}).flags("etcd")["log-outputs"] == "a # b"
