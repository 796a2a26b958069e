"""An etcd member under QEMU, from an image that was made as Image Builder makes it. Each test boots it once more."""

from dataclasses import dataclass

import pytest

from kilonode.rehearsal.cluster import Rehearsal
from kilonode.rehearsal.sandbox.namespaces import Sandbox
from tests.support.stand_ins import image_builder
from tests.support.stand_ins.qemu import Disk, Guest

MEMBER = "etcd-main-0"
RESOURCE, NVME = "/dev/disk/azure/resource", "/dev/disk/azure/local/by-serial/local-a"
ETCDCTL = 'source /usr/local/lib/kilonode/etcd-member; retry 120 etcdctl --endpoints "$CLIENT_URL"'
# The two files as an image has them whose bake left them alone.
OLDER_IMAGE = "cp /root/fstab /etc/; cp /root/cloud.cfg /etc/cloud/; sync"


@dataclass
class Member:
    cluster: Rehearsal
    guest: Guest
    build_id: str

    def reboot(self, *disks, instance=None, keep=False):
        if instance:
            image_builder.provision(self.guest, instance, self.cluster.state.machines[MEMBER].user_data.text)
        self.guest.stop()
        self.guest.start(*disks, keep=keep)
        # This waits for the boot's own job, or says why that failed.
        self.guest.run("""
            until [[ $(systemctl show --value -p ActiveState kilonode-disk) =~ ^(active|failed)$ ]]; do sleep 1; done
            systemctl is-active kilonode-disk || { journalctl --boot --unit kilonode-disk --output cat; false; }
        """)

    def run_command(self, name):
        commands = self.cluster.state.of("compute:VirtualMachineRunCommandByVirtualMachine")
        (script,) = (each.get("source", "script") for each in commands if each.name == name)
        return self.guest.run(f"cat > /run/command <<'COMMAND'\n{script}\nCOMMAND\nbash /run/command")

    def assert_on(self, link, path="/srv/disk"):
        mounted, wanted = self.guest.run(f"findmnt -no SOURCE --target {path}; realpath -e {link}").split()
        assert mounted == wanted


@pytest.fixture(scope="module")
def member(unwise, tmp_path_factory):
    """In a sandbox of its own, where the member's address is free. It has formed its cluster and stored a key."""
    spec = unwise.state.machines[MEMBER]
    layers = image_builder.layers(tmp_path_factory.mktemp("build"), spec.bake_script, unwise.programs)
    with Sandbox() as sandbox:
        cluster = Rehearsal(sandbox, unwise.state, unwise.programs, unwise.images)
        guest = Guest(cluster, spec, 0, layers)
        guest.start(image_builder.resource_disk())
        assert guest.run("findmnt -no SOURCE,FSTYPE /mnt").split() == ["/dev/vda1", "ext4"]
        member = Member(cluster, guest, guest.run("cp /etc/fstab /etc/cloud/cloud.cfg /root; cat /etc/machine-id"))
        image_builder.bake_and_deprovision(guest)

        member.reboot(image_builder.resource_disk(), instance="first")
        member.run_command(f"{MEMBER}-gate")
        member.run_command("etcd-main-bootstrap")
        guest.run(f"{ETCDCTL} put key kept; sync")
        yield member


def test_etcds_data_is_on_the_resource_disk(member):
    member.assert_on(RESOURCE, "/srv/disk/etcd/member/wal")
    assert "azure_resource" not in member.guest.run("cat /etc/fstab")


def test_a_vm_has_a_machine_id_of_its_own(member):
    assert member.guest.run("cat /etc/machine-id").strip() not in ("", member.build_id.strip())


def test_the_data_outlives_a_reboot_even_if_cloud_init_takes_the_vm_for_new(member):
    # An older image that has been given today's mount-disk by its gate.
    member.guest.run(f"{OLDER_IMAGE}; /usr/local/lib/kilonode/mount-disk /srv/disk {RESOURCE}")
    member.reboot(image_builder.resource_disk(), instance="second", keep=True)
    assert member.guest.run("ls /srv/disk").split() == ["etcd", "lost+found"]
    assert member.guest.run(f"{ETCDCTL} get key --print-value-only 2>/dev/null") == "kept\n"


def test_an_older_image_gives_up_a_swapped_disk_that_cloud_init_has_formatted_and_mounted(member):
    member.guest.run(OLDER_IMAGE)
    member.reboot(image_builder.resource_disk())
    assert "Mounted mnt.mount" in member.guest.run("journalctl --boot --unit mnt.mount --output cat")
    member.assert_on(RESOURCE)


def test_an_older_image_boots_on_a_size_with_only_nvme_disks(member):
    member.guest.run(OLDER_IMAGE)
    member.reboot(Disk("local-a", 256))
    member.assert_on(NVME)
    assert "azure_resource" not in member.guest.run("cat /etc/fstab")
