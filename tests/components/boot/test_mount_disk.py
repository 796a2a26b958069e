"""Which blank disks mount-disk takes. Shell functions play the devices; tests/cluster/image/ has real ones."""

import subprocess

import pytest

from kilonode.components.boot.cloud_config import source

# A disk's name ends in its size. The script ends where it would first write to one.
DEVICES = """
source() { :; }
reserve_resource_disk() { :; }
udevadm() { :; }
find() { printf '%s\\n' $DISKS; }
findmnt() { return 1; }
blkid() { return 2; }
blockdev() { echo $((${2#*-} * 2 ** 30)); }
wipefs() { echo "${@:2}"; exit; }
"""
A100 = [f"nvme{index}-894" for index in range(8)]


@pytest.mark.parametrize(
    ("flags", "taken", "left"),
    [
        pytest.param(["--stripe"], A100, ["scsi-2900"], id="ND96asr_v4"),
        pytest.param(["--stripe"], ["nvme0-3576", "nvme1-3576"], ["scsi-1024"], id="larger NVMe disks"),
        pytest.param(["--stripe"], ["scsi-2900"], A100[:2], id="one disk that is larger than the stripe"),
        pytest.param(["--stripe"], ["scsi-1788"], A100[:2], id="one disk that is as large"),
        pytest.param([], ["scsi-2900"], A100, id="etcd stripes nothing"),
    ],
)
def test_it_takes_the_disks_of_one_size_that_hold_the_most(tmp_path, flags, taken, left):
    command = ["bash", "-c", DEVICES + source("scripts/mount-disk.sh"), "mount-disk", tmp_path, *flags, "links"]
    environment = {"PATH": "/usr/bin:/bin", "DISKS": " ".join(taken + left)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert run.stdout.splitlines()[-1].split() == taken


@pytest.mark.parametrize(("labels", "disks"), [("kilonode", ["scsi-100"]), ("any:kilonode", A100[:2])])
@pytest.mark.parametrize("booted_before", [True, False])
def test_a_reimaged_worker_wipes_the_file_system_that_azure_kept(tmp_path, labels, disks, booted_before):
    ours = f'blkid() {{ echo {labels}; }}; wipefs() {{ echo "wiped $2"; }}; mount() {{ :; }}\n'
    ours += "mdadm() { [[ $1 == --stop ]] || exit 0; }\n"
    mark = tmp_path if booted_before else tmp_path / "absent"
    script = DEVICES + ours + source("scripts/mount-disk.sh")
    command = ["bash", "-c", script, "mount-disk", tmp_path, "--stripe", f"--wipe-unless={mark}", "links"]
    environment = {"PATH": "/usr/bin:/bin", "DISKS": " ".join(disks)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    wiped = {line.split()[1] for line in run.stdout.splitlines() if line.startswith("wiped")}
    assert wiped == (set() if booted_before else set(disks))
