"""etcd and its disk. test_kernel.py has the cases that need real block devices."""

HEALTHY = 'source /usr/local/lib/kilonode/etcd-member; if healthy "$CLIENT_URL"; then echo yes; fi'


def test_etcd_waits_for_its_disk_and_writes_nothing_to_the_os_disk(ours):
    member, wait = ours.running("etcd")[0], ours.sandbox.wait

    def show(unit, key):
        return member.run(f"systemctl show --value --property={key} {unit}").strip()

    def looks_for_the_disk():
        """Whether the disk's script has been through its loop at least once."""
        children = f"/proc/{(pid := show('kilonode-disk', 'MainPID'))}/task/{pid}/children"
        return "sleep" in member.run(f"for child in $(cat {children}); do cat /proc/$child/comm; done; true")

    member.run("systemctl stop etcd kilonode-disk && mkdir /run/aside && mount --bind /srv/disk /run/aside")
    try:
        member.run("umount /srv/disk && systemctl start --no-block etcd")
        wait("the disk to be missed", looks_for_the_disk)
        assert show("etcd", "ActiveState") == "inactive"
        assert member.run("systemctl list-jobs --no-legend etcd.service").split()[2:] == ["start", "waiting"]
        assert member.run("ls -A /srv/disk") == ""
    finally:
        member.run("mount --bind /run/aside /srv/disk && umount /run/aside && rmdir /run/aside")
        wait("etcd to start by itself", lambda: show("etcd", "ActiveState") == "active")
        wait("etcd to be healthy", lambda: "yes" in member.run(HEALTHY))
