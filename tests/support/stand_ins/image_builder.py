"""What Azure Image Builder does to an image, on a QEMU guest: a first boot, the bake, and deprovisioning."""

import copy
import json
import shlex
import shutil

from kilonode.core import cache
from kilonode.rehearsal.images import bake, mirror
from kilonode.rehearsal.images.programs import DEBIAN, install_debian
from kilonode.rehearsal.sandbox import host
from tests.support.stand_ins.qemu import MIB, Disk

SEED = "var/lib/cloud/seed/nocloud"
_PACKAGES = "base-files,ntfs-3g,waagent"
_PYTHON = "usr/lib/python3/dist-packages"
_NO_CLOUD = f"{_PYTHON}/cloudinit/sources/DataSourceNoCloud.py"
# Azure's data source would call Azure. So NoCloud borrows all that it does with the resource disk, and nothing else.
_AZURE_DISKS = """
import copy
from cloudinit.sources import DataSourceAzure as azure

DataSourceNoCloud.get_config_obj = lambda self: (
    copy.deepcopy(azure.BUILTIN_CLOUD_EPHEMERAL_DISK_CONFIG) if os.path.exists(azure.RESOURCE_DISK_PATH) else {}
)
DataSourceNoCloud.device_name_to_device = lambda self, name: azure.BUILTIN_DS_CONFIG["disk_aliases"].get(name)
DataSourceNoCloud.activate = lambda self, cfg, is_new_instance: azure.address_ephemeral_resize(
    self.paths.get_ipath_cur(), is_new_instance=is_new_instance
)
"""


def resource_disk():
    """As Azure hands it out, to a new VM and after a resize: with one NTFS partition."""
    return Disk("resource", 1024, partitioned=True, content=_tools() / "ntfs")


def layers(folder, script, programs):
    """What makes a baked control-plane image a build VM again. It keeps its packages, since a guest reaches no apt."""
    debian = bake.debian()
    files = {
        _NO_CLOUD: (debian / _NO_CLOUD).read_text() + _AZURE_DISKS,
        "etc/cloud/cloud.cfg": (debian / "etc/cloud/cloud.cfg").read_text(),
        "etc/apt/sources.list": "",
        f"{SEED}/meta-data": json.dumps({"instance-id": "build", "local-hostname": "build"}),
        f"{SEED}/user-data": "",
        "bake.sh": script,
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    # Emulation is slow to check and copy Kubernetes, which an etcd member does not run.
    light = copy.copy(programs)
    light.own = {}
    light.paths = {name: programs[name] if "etcd" in name else debian / "usr/bin/true" for name in programs.paths}
    mirror.fill(folder / mirror.MOUNT_POINT.lstrip("/"), script, light)
    return [folder, _tools() / "agent"]


def bake_and_deprovision(guest):
    # The bake writes Azure's real addresses, which no guest may boot with.
    guest.run("cp /etc/kilonode/endpoints.env /run; bash /bake.sh; cp /run/endpoints.env /etc/kilonode")
    guest.run("waagent -force -deprovision+user; sync")


def provision(guest, instance, user_data):
    """From its next boot on, cloud-init takes the guest for a new VM."""
    seed = {"meta-data": json.dumps({"instance-id": instance, "local-hostname": guest.name}), "user-data": user_data}
    guest.run("".join(f"printf %s {shlex.quote(text)} > /{SEED}/{name}\n" for name, text in seed.items()) + "sync")


def _tools():
    def fetch(folder):
        root = folder / "root"
        install_debian("extract", [_PACKAGES], root)
        with (root / "ntfs").open("wb") as file:
            file.truncate(8 * MIB)
        host.run("chroot", root, "/usr/sbin/mkntfs", "--force", "--fast", "--quiet", "/ntfs")
        (root / "ntfs").rename(folder / "ntfs")
        # Without its unit: as a service, the agent would call Azure's host.
        for name in (_PYTHON, "usr/sbin/waagent", "etc/waagent.conf"):
            (folder / "agent" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).rename(folder / "agent" / name)
        shutil.rmtree(root)

    return cache.folder(f"rehearsal/agent-{cache.digest([DEBIAN.encode(), _PACKAGES.encode()])}", fetch)
