"""Which disk a directory of a machine is on."""

import posixpath
import re

from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import each, get, whole

_RESOURCE_DISK = re.compile(r"ephemeral0|/dev/disk/(azure/resource|cloud/azure_resource)")
_LOCAL_NVME = re.compile(r"/dev/disk/(azure/local/|by-id/nvme-Microsoft_NVMe_Direct_Disk)")


def _mounts(machine: Machine) -> dict[str, list[str]]:
    """What may be mounted at each mount point: devices, or the directory of a bind mount."""
    user_data = machine.user_data
    mounts = {str(row[1]): [str(row[0])] for row in user_data.fstab if row[1] and "noauto" not in str(row[3:4])}
    if not any(_RESOURCE_DISK.match(str(row[0])) for row in user_data.fstab):
        mounts.setdefault("/mnt", ["ephemeral0"])  # cloud-init's default
    for name, unit in user_data.units.items():
        if unit.get("Where") and unit.get("What") and name in machine.boot.later:
            mounts[unit["Where"][-1]] = unit["What"][-1:]
    # A reboot undoes a mount, so its unit must start on every boot.
    for command in (one for one in user_data.commands if not one.unit or one.unit in machine.boot.later):
        paths = [word for word in command.arguments[1:] if word.startswith("/")]
        directories = [path for path in paths if not path.startswith("/dev/")]
        if "mount" in command.name and command.name != "umount" and directories and len(paths) > 1:
            mounts[directories[-1]] = [path for path in paths if path != directories[-1]]
    return {posixpath.normpath(point): sources for point, sources in mounts.items()}


def _devices(directory: str, mounts: dict[str, list[str]]) -> list[str]:
    directory = posixpath.normpath(directory)
    point = max((point for point in mounts if f"{directory}/".startswith(f"{point}/")), key=len, default=None)
    if point is None:
        return []
    source = mounts[point][0]
    if source.startswith("/") and not source.startswith("/dev/"):
        return _devices(source, {other: sources for other, sources in mounts.items() if other != point})
    return mounts[point]


def gib(machine: Machine, directory: str) -> int | None:
    """The size of the disk that a directory is on, where the machine's inputs tell it."""
    devices = _devices(directory, _mounts(machine))
    if not devices:
        given = [machine.profile("storageProfile", "osDisk", "diskSizeGB")]
    elif any(_RESOURCE_DISK.match(device) or _LOCAL_NVME.match(device) for device in devices):
        given = [size.local_disk_gib] if (size := machine.known_size) else []
    else:
        given = [get(disk, "diskSizeGB") for disk in each(machine.profile("storageProfile"), "dataDisks")]
    return max((whole(size, machine.resource, "diskSizeGB") for size in given if size), default=None)


def off_local_disk(machine: Machine, directory: str) -> str | None:
    """Says where a directory is, unless that is the VM's local SSD."""
    devices = _devices(directory, _mounts(machine))
    if not devices and not machine.profile("storageProfile", "osDisk", "diffDiskSettings"):
        return f"{directory} on the OS disk"
    if remote := [device for device in devices if not (_RESOURCE_DISK.match(device) or _LOCAL_NVME.match(device))]:
        return f"{directory} on {remote[0]}"
    if not machine.size.local_disk_gib:
        return f"size {machine.size.name}, which has no local disk"
    if devices and re.search(r"_v[6-9]$", machine.size.name) and not any(map(_LOCAL_NVME.match, devices)):
        return f"{directory} on the resource disk, which {machine.size.name} lacks (its local disks are NVMe)"
    return None
