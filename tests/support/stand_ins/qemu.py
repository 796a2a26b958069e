"""A VM with a kernel and block devices of its own: a baked image and its user data under QEMU, in the sandbox."""

import json
import shutil
import socket
import struct
from dataclasses import dataclass
from pathlib import Path

from kilonode.core import cache
from kilonode.core.errors import ToolFailed
from kilonode.rehearsal.images.programs import DEBIAN, install_debian
from kilonode.rehearsal.sandbox import host

MIB = 2**20
_QEMU = "qemu-system-x86_64"
_PORT = 2323
_DISK_ID = 0x4B494C4F
_SECONDS = 900
# Without liblzma, depmod takes each compressed module for an empty one and says nothing.
_PACKAGES = "base-files,kmod,liblzma5,linux-image-cloud-amd64"
# Emulation makes these slow, and nothing here needs them.
_MASKED = ("e2scrub_reap.service", "getty.target", "ldconfig.service", "systemd-journal-catalog-update.service")
# QEMU's disks cannot say that they are Azure's. Given the models, the image's own rules make the NVMe links.
# Its rules for the resource disk need Hyper-V's bus, so those links are made here.
_UDEV = """\
KERNEL=="nvme*", ATTRS{serial}=="local-*", ENV{ID_MODEL}="Microsoft NVMe Direct Disk v2"
KERNEL=="nvme*", ATTRS{serial}=="managed*", ENV{ID_MODEL}="MSFT NVMe Accelerator v1.0"
KERNEL=="vd?", ATTRS{serial}=="resource", SYMLINK+="disk/azure/resource disk/cloud/azure_resource"
KERNEL=="vd?1", ATTRS{serial}=="resource", SYMLINK+="disk/azure/resource-part1 disk/cloud/azure_resource-part1"
"""
_ADDED = {
    "etc/udev/rules.d/70-qemu.rules": _UDEV,
    "etc/systemd/system/shell.socket": f"[Socket]\nListenStream={_PORT}\nAccept=yes\n",
    "etc/systemd/system/shell@.service": "[Service]\nExecStart=-/bin/bash\nStandardInput=socket\n",
}


@dataclass(frozen=True)
class Disk:
    serial: str
    """`resource`, `data` (a managed disk at LUN 0), or `local-*` for a local NVMe disk."""
    mebibytes: int
    partitioned: bool = False
    content: Path | None = None
    """A file system, for the start of its partition."""


class Guest:
    def __init__(self, cluster, spec, index, layers=()):
        """`layers` are folders whose files take the place of the image's and the seed's."""
        if not shutil.which(_QEMU, path=host.PATH):
            raise ToolFailed("these tests need QEMU: apt-get install qemu-system-x86")
        self._sandbox, self._process = cluster.sandbox, None
        self.name, addresses = cluster.enrol(spec, index)
        self._address, self._tap, subnet = addresses[0], f"tap{index}", spec.network
        self._folder = self._sandbox.folder / self.name
        self._kernel = cache.folder(
            f"rehearsal/kernel-{cache.digest([DEBIAN.encode(), _PACKAGES.encode()])}", _fetch_kernel
        )
        files = _ADDED | {
            "etc/systemd/network/nic.network": (
                f"[Match]\nName=eth0\n[Network]\nAddress={self._address}/{subnet.prefixlen}\nGateway={subnet[1]}\n"
                "LinkLocalAddressing=no\n"
            ),
            "var/lib/cloud/seed/nocloud/meta-data": json.dumps({"instance-id": self.name, "local-hostname": self.name}),
            "var/lib/cloud/seed/nocloud/user-data": spec.user_data.text,
        }
        self._make_os_disk(cluster.images[spec.bake_script], files, layers)
        self._sandbox.run("ip", "tuntap", "add", self._tap, "mode", "tap")
        cluster.vnet.route(self._tap, subnet, addresses)

    def start(self, *disks, keep=False):
        """Boots with these disks in this order, blank unless kept. Returns when cloud-init has finished."""
        devices = [*self._drive("os"), "-device", "nvme,id=managed,serial=managed"]
        devices += ["-device", "nvme-ns,bus=managed,drive=os,nsid=1"]
        for disk in disks:
            if not keep:
                _blank(self._folder / f"{disk.serial}.raw", disk.mebibytes, int(disk.partitioned), disk.content)
            models = {"data": "nvme-ns,bus=managed,nsid=2", "resource": "virtio-blk-pci,serial=resource"}
            model = models.get(disk.serial, f"nvme,serial={disk.serial}")
            devices += [*self._drive(disk.serial), "-device", f"{model},drive={disk.serial}"]
        # By its id, since the kernel numbers NVMe controllers in the order in which they happen to answer.
        line = f"root=PARTUUID={_DISK_ID:08x}-01 rootwait rw console=ttyS0 quiet net.ifnames=0 mitigations=off"
        line += " systemd.wants=shell.socket systemd.wants=systemd-networkd.service"
        line += "".join(f" systemd.mask={unit}" for unit in _MASKED)
        # A busy host can stall an emulated guest for longer than the usual limits.
        line += f" no_timer_check systemd.default_timeout_start_sec={_SECONDS}"
        self._process = self._sandbox.start(
            self.name,
            *(_QEMU, "-accel", "tcg", "-m", "3G", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
            *("-pidfile", self._folder / "pid", "-kernel", self._kernel / "vmlinuz", "-append", line, *devices),
            *("-nic", f"tap,ifname={self._tap},script=no,downscript=no,model=virtio-net-pci"),
            *("-device", "virtio-rng-pci", "-smp", "2"),
        )
        self._sandbox.wait(f"{self.name} to answer", self._answers, _SECONDS)
        result = self.run("until cat /run/cloud-init/result.json 2>/dev/null; do sleep 2; done")
        assert json.loads(result)["v1"]["errors"] == []

    def stop(self):
        """As a power cut."""
        if self._process and self._process.poll() is None:
            self._sandbox.run("sh", "-c", 'kill "$(cat "$1")"', "sh", self._folder / "pid")
            self._process.wait()

    def remove(self):
        self.stop()
        self._sandbox.run("ip", "link", "delete", self._tap)
        shutil.rmtree(self._folder)

    def run(self, script):
        """Runs bash as root until a command fails, and returns all that it printed."""
        with self._connect() as connection:
            connection.settimeout(_SECONDS)
            connection.sendall(f"(set -e\n{script}\n) </dev/null; printf '\\n%d' $?\n".encode())
            connection.shutdown(socket.SHUT_WR)
            printed, _, status = connection.makefile().read().rpartition("\n")
        if status != "0":
            raise ToolFailed(f"a command on {self.name} failed:\n{printed}")
        return printed

    def _connect(self):
        with self._sandbox.network():
            return socket.create_connection((str(self._address), _PORT), 60)

    def _answers(self):
        assert self._process.poll() is None, self._sandbox.log(self.name).read_text(errors="replace")[-4000:]
        try:
            self._connect().close()
        except OSError:
            return False
        return True

    def _drive(self, name):
        return ["-drive", f"if=none,id={name},format=raw,cache=unsafe,file={self._folder}/{name}.raw"]

    def _make_os_disk(self, image, files, layers):
        added, root, disk = self._folder / "added", self._folder / "root", self._folder / "os.raw"
        for name, content in files.items():
            (added / name).parent.mkdir(parents=True, exist_ok=True)
            (added / name).write_text(content, encoding="utf-8")
        root.mkdir()
        _blank(disk, 2049, _DISK_ID)
        lower = ":".join(map(str, [*layers, added, self._kernel / "modules", image]))
        self._sandbox.run("mount", "-t", "overlay", "-o", f"lowerdir={lower}", "overlay", root)
        self._sandbox.run("mkfs.ext4", "-q", "-F", "-E", f"offset={MIB},nodiscard", "-d", root, disk, "2048M")
        self._sandbox.run("umount", root)


def _blank(path, mebibytes, disk_id, content=None):
    """A sparse disk. With an id, it has an MBR and one partition from its second mebibyte on."""
    with path.open("wb") as disk:
        if disk_id:
            disk.write(struct.pack("<440xI2x4xB3xII48xH", disk_id, 0x83, 2048, (mebibytes - 1) * 2048, 0xAA55))
        if content:
            disk.seek(MIB)
            disk.write(content.read_bytes())
        disk.truncate(mebibytes * MIB)


def _fetch_kernel(folder):
    """Debian's kernel for clouds. It has NVMe and ext4 built in, and so needs no initramfs."""
    root = folder / "root"
    install_debian("extract", [_PACKAGES], root)
    (kernel,) = root.glob("boot/vmlinuz-*")
    host.run("chroot", root, "/usr/sbin/depmod", kernel.name.removeprefix("vmlinuz-"))
    kernel.rename(folder / "vmlinuz")
    (folder / "modules/usr/lib").mkdir(parents=True)
    (root / "usr/lib/modules").rename(folder / "modules/usr/lib/modules")
    shutil.rmtree(root)
