"""What a container cannot show: kernel settings, block devices and udev's links. One worker under QEMU serves all."""

import re
import shlex

import pytest

from kilonode.core.errors import ToolFailed
from kilonode.core.model.text import script_settings
from kilonode.rehearsal.api import is_ready
from tests.support.project import ROOT
from tests.support.stand_ins.qemu import Disk, Guest

LINKS = "/dev/disk/azure"
LOCAL = f"{LINKS}/local/by-serial"
MOUNT_DISK = "/usr/local/lib/kilonode/mount-disk"
SMALL, SPARE, LARGE = Disk("local-a", 64), Disk("local-b", 128), Disk("local-c", 1024)
# Together smaller than LARGE, or the worker would take them for its store.
EQUAL = [Disk(f"local-{name}", 300) for name in "xyz"]
RESOURCE, DATA = Disk("resource", 512, partitioned=True), Disk("data", 2048)
THRESHOLDS = "/proc/sys/net/ipv4/neigh/default/gc_thresh"
# As on a busy machine, udev makes an array's link only after mdadm has stopped waiting for it.
LATE_UDEV = """
    mdadm() {
        if [[ $1 == --stop ]]; then command mdadm "$@"; return; fi
        udevadm control --stop-exec-queue
        local status=0
        command mdadm "$@" || status=$?
        (sleep 5; udevadm control --start-exec-queue) &>/dev/null &
        return $status
    }
    export -f mdadm
"""


@pytest.fixture(scope="module")
def guest(unwise):
    guest = Guest(unwise, unwise.state.machines["cpu-0"], 90)
    try:
        guest.start(SMALL, LARGE, SPARE, RESOURCE, DATA, *EQUAL)
        yield guest
    finally:
        guest.remove()
        unwise.discard(guest.name)
        unwise.kubectl("delete", "node", guest.name, "--ignore-not-found")
        unwise.kubectl("delete", "pods", "--all-namespaces", f"--field-selector=spec.nodeName={guest.name}", "--force")


def wait_until_ready(cluster, guest):
    boot = guest.run("cat /proc/sys/kernel/random/boot_id").strip()

    def ready():
        nodes = cluster.api.items(f"/api/v1/nodes?fieldSelector=metadata.name={guest.name}")
        return any(is_ready(node) and node["status"]["nodeInfo"]["bootID"] == boot for node in nodes)

    cluster.sandbox.wait(f"{guest.name} to be ready", ready, 900)


def devices(guest, mountpoint, link):
    """The device that is mounted, and the one that a link leads to."""
    return guest.run(f"findmnt --noheadings --output SOURCE {mountpoint}; realpath -e {link}").split()


def assert_mounted(guest, mountpoint, link):
    mounted, wanted = devices(guest, mountpoint, link)
    assert mounted == wanted


def test_a_worker_joins_with_the_arp_thresholds_in_its_kernel(unwise, guest):
    wait_until_ready(unwise, guest)
    assert guest.run(f"cat {THRESHOLDS}[123]").split() == ["80000", "90000", "100000"]


def test_its_report_reaches_the_serial_line(unwise, guest):
    serial = unwise.sandbox.log(guest.name)
    unwise.sandbox.wait("the report", lambda: re.search(rb"kilonode: \S+ up\r", serial.read_bytes()), 900)


def test_the_neighbour_table_holds_2500_nodes_where_the_kernels_default_overflows(guest):
    def neighbours(limit):
        # A link that leads nowhere. Entries that are reachable count towards the limit, as learned ones do.
        # Without an address of its own, udev would give it one, which empties its table.
        script = f"""
            ours=$(cat {THRESHOLDS}3)
            trap 'ip link delete near; echo $ours > {THRESHOLDS}3' EXIT
            ip link add near address 02:00:00:00:00:02 up type veth peer name far
            ip link set far up
            echo 3600000 > /proc/sys/net/ipv4/neigh/near/base_reachable_time_ms
            echo {limit} > {THRESHOLDS}3
            entry='neighbour add %s dev near lladdr 02:00:00:00:00:01 nud reachable\\n'
            printf "$entry" 198.18.{{1..10}}.{{1..250}} > /run/near
            ip -batch /run/near 2>/dev/null || true
            ip -4 neighbour show dev near | wc -l
        """
        return int(guest.run(script)), "neighbor table overflow!" in guest.run("dmesg")

    assert neighbours("$ours") == (2500, False)
    held, overflowed = neighbours(1024)
    print(f"With the default limit the table held {held} of 2500 neighbours")
    assert held <= 1024
    assert overflowed


def test_the_largest_local_disk_is_mounted_and_no_other_is_touched(unwise, guest):
    wait_until_ready(unwise, guest)
    assert_mounted(guest, "/srv/disk", f"{LOCAL}/{LARGE.serial}")
    assert len(guest.run("blkid --cache-file /dev/null --match-token LABEL=kilonode").splitlines()) == 1


def test_running_the_set_up_again_changes_nothing(guest):
    mounts = "grep ' /srv/disk ' /proc/self/mountinfo"
    before = guest.run(mounts)
    assert guest.run(f"{MOUNT_DISK} /srv/disk {LOCAL} {LINKS}/resource") == ""
    assert guest.run(mounts) == before


@pytest.mark.parametrize(
    ("link", "before"),
    [
        pytest.param("resource", "mkfs.ext4 -q $link-part1", id="a resource disk as cloud-init leaves it"),
        pytest.param("data/by-lun/0", "mkfs.ext4 -q -L other $link", id="a managed disk with another file system"),
    ],
)
def test_a_disk_that_is_already_formatted_is_taken_over_once(guest, link, before):
    link = f"{LINKS}/{link}"
    mount = f"{MOUNT_DISK} /srv/case {link}"
    try:
        assert "formatting" in guest.run(f"link={link}; {before}; {mount}; echo kept > /srv/case/file")
        assert guest.run(f"umount /srv/case; {mount}; cat /srv/case/file") == "kept\n"
        assert_mounted(guest, "/srv/case", link)
    finally:
        guest.run(f"umount /srv/case; wipefs --all {link}")


def test_data_is_found_again_when_two_disks_trade_names(guest):
    small, spare = (f"{LOCAL}/{disk.serial}" for disk in (SMALL, SPARE))
    mount = f"{MOUNT_DISK} /srv/case {small} {spare}"
    guest.run(f"{mount}; echo kept > /srv/case/file; umount /srv/case")
    try:
        before = guest.run(f"realpath -e {small} {spare}").split()
        # The first controller to come back takes the lowest free number.
        guest.run(f"""
            cd /sys/bus/pci/drivers/nvme
            names=$(basename --multiple {" ".join(sorted(before, reverse=True))})
            slots=$(for name in $names; do cat /sys/block/$name/device/address; done)
            for slot in $slots; do echo $slot > unbind; done
            udevadm settle
            for slot in $slots; do echo $slot > bind; done
            udevadm wait {small} {spare}
        """)
        assert guest.run(f"realpath -e {spare} {small}").split() == before
        assert guest.run(f"{mount}; cat /srv/case/file") == "kept\n"
    finally:
        guest.run(f"umount /srv/case; wipefs --all {spare}")


def test_a_disk_with_our_data_is_kept_beside_a_larger_blank_one(guest):
    small, spare = (f"{LOCAL}/{disk.serial}" for disk in (SMALL, SPARE))
    try:
        guest.run(f"{MOUNT_DISK} /srv/case {small}; echo kept > /srv/case/file; umount /srv/case")
        assert guest.run(f"{MOUNT_DISK} /srv/case --stripe {small} {spare}; cat /srv/case/file") == "kept\n"
    finally:
        guest.run(f"umount /srv/case; wipefs --all {small}")


def test_a_stripe_is_found_again_and_is_formatted_only_once_a_disk_comes_back_blank(guest):
    links = [f"{LOCAL}/{disk.serial}" for disk in EQUAL]
    mount, stop = f"{MOUNT_DISK} /srv/case --stripe", "umount /srv/case; udevadm settle; mdadm --stop /dev/md/kilonode"
    guest.run(f"{mount} {' '.join(links)}; echo kept > /srv/case/file; {stop}")
    with pytest.raises(ToolFailed, match="refusing to format"):
        guest.run(f"{mount} {' '.join(links[:2])}")
    guest.run(f"mdadm --assemble /dev/md/other {' '.join(links)}; udevadm settle")
    assert guest.run(f"{mount} {' '.join(links)}; cat /srv/case/file; {stop}").count("kept") == 1
    assert "formatting" in guest.run(f"wipefs --all {links[1]}; {mount} {' '.join(links)}")
    assert guest.run("ls /srv/case") == "lost+found\n"
    guest.run(stop)


@pytest.mark.parametrize("disks", [[SMALL], EQUAL], ids=["one disk", "a stripe"])
def test_a_reimaged_worker_formats_the_disks_that_azure_kept(guest, disks):
    links = " ".join(f"{LOCAL}/{disk.serial}" for disk in disks)
    mount, stop = (
        f"{MOUNT_DISK} /srv/case --stripe --wipe-unless=/run/booted {links}",
        "umount /srv/case; udevadm settle",
    )
    try:
        guest.run(f"wipefs --all {links}; {mount}; echo kept > /srv/case/file; touch /run/booted; {stop}")
        assert guest.run(f"{mount}; cat /srv/case/file; {stop}").endswith("kept\n")
        assert guest.run(f"rm /run/booted; {mount} &>/dev/null; ls /srv/case") == "lost+found\n"
    finally:
        guest.run(f"set +e; {stop}; mdadm --stop --scan; wipefs --all {links}; true")


def test_a_stripe_whose_link_comes_late_is_made_and_found_again(guest):
    links = " ".join(f"{LOCAL}/{disk.serial}" for disk in EQUAL)
    mount = f"{LATE_UDEV}{MOUNT_DISK} /srv/case --stripe {links}"
    stop = "umount /srv/case; udevadm settle; mdadm --stop --scan"
    try:
        guest.run(f"wipefs --all {links}; {mount}; echo kept > /srv/case/file; {stop}")
        assert guest.run(f"{mount}; cat /srv/case/file").endswith("kept\n")
    finally:
        guest.run(f"set +e; udevadm control --start-exec-queue; {stop}; true")


def test_an_absent_disk_is_an_error_and_not_a_folder_on_the_os_disk(guest):
    # bash counts on from an inherited SECONDS, which spares most of the two minutes' wait.
    with pytest.raises(ToolFailed, match=r"no disk at .*/by-lun/1; refusing to put /srv/absent on the OS disk"):
        guest.run(f"env SECONDS=119 {MOUNT_DISK} /srv/absent {LINKS}/data/by-lun/1")
    assert "absent" not in guest.run("ls /srv")


def test_a_rehearsals_cap_holds_under_version_2_of_cgroups(guest):
    """The host may have only version 1, and this guest has version 2."""
    for name in ("core/errors.py", "rehearsal/sandbox/cap.py"):
        source = shlex.quote((ROOT / "kilonode" / name).read_text())
        guest.run(f"printf %s {source} | install -D /dev/stdin /run/cap/kilonode/{name}")
    trial = """if True:
        import subprocess
        from kilonode.rehearsal.sandbox import cap
        cap.own_limits = lambda: cap.Limits(memory=32 * 2**20, processes=10)
        loads = {
            "small": "dd if=/dev/zero of=/dev/null bs=8M count=1",
            "large": "dd if=/dev/zero of=/dev/null bs=64M count=1",
            "many": "for n in $(seq 20); do sleep 20 & done",
        }
        for name, load in loads.items():
            limited = cap.Cap(name)
            status = subprocess.call(limited.command("sh", "-c", f"exec >/dev/null 2>&1; {load}"))
            print(cap.has_cgroup_v2(), status == 0, str(limited.reached()).partition(":")[0])
    """
    assert guest.run(f"cd /run/cap; python3 -c {shlex.quote(trial)}").splitlines() == [
        "True True None",
        "True False the rehearsal reached its cap on memory",
        "True False the rehearsal reached its cap on processes",
    ]


def test_after_a_boot_with_blank_nvme_disks_they_are_one_store_and_the_images_and_the_node_return(unwise, guest):
    wait_until_ready(unwise, guest)
    guest.run("touch /srv/disk/before; sync")
    guest.stop()
    guest.start(*EQUAL[::-1], SMALL)
    wait_until_ready(unwise, guest)

    assert_mounted(guest, "/srv/disk", "/dev/md/kilonode")
    # Where pods' scratch space is.
    assert int(guest.run("df --output=size --block-size=1M /var/lib/kubelet").split()[1]) > 800
    assert "before" not in guest.run("ls /srv/disk")
    baked = script_settings(unwise.state.machines["cpu-0"].bake_script)
    images = guest.run("ctr --namespace k8s.io images list --quiet").split()
    assert {*baked["PAUSE_IMAGE"], *baked["PRELOAD_IMAGES"]} <= set(images)
    assert guest.run(f"cat {THRESHOLDS}[123]").split() == ["80000", "90000", "100000"]
