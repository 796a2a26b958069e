"""Machine images: Debian 13 after the product's own bake script, pointed at our stand-ins for Azure."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from kilonode.core import cache
from kilonode.rehearsal.images import masks, mirror
from kilonode.rehearsal.images.programs import Programs, install_debian
from kilonode.rehearsal.sandbox import host
from kilonode.rehearsal.sandbox.namespaces import FILES, confined

# What Debian's image for Azure has, as far as user data relies on it.
_BASE = ("cloud-init", "dbus", "openssh-server", "systemd", "systemd-sysv")


def bake(script: str, programs: Programs) -> Path:
    """The root folder of the image that a script makes."""

    def build(folder: Path) -> None:
        root = folder / "root"
        host.run("cp", "--archive", "--reflink=auto", debian(), root)
        (folder / "bake.sh").write_text(script, encoding="utf-8")
        with TemporaryDirectory(dir=folder) as served:
            (folder / "replaced.json").write_text(json.dumps(mirror.fill(Path(served), script, programs)))
            arguments = (root, served, mirror.MOUNT_POINT, folder / "bake.sh")
            confined("bash", FILES / "bake.sh", *arguments, doing="the bake script")
        for path, file in masks.IMAGE_FILES.items():
            (root / path).unlink(missing_ok=True)
            (root / path).write_text(file.content)

    ours = [
        Path(__file__).parent.joinpath(name).read_bytes() for name in ("archives.py", "mirror.py", "../files/bake.sh")
    ]
    content = [script.encode(), programs.identity(), repr((_BASE, masks.IMAGE_FILES)).encode(), *ours]
    return cache.folder(f"rehearsal/image-{cache.digest(content)}", build) / "root"


def replaced(root: Path) -> dict[str, str]:
    """Each download that an image's bake asked for, and what it got."""
    return dict(json.loads(root.with_name("replaced.json").read_bytes()))


def debian() -> Path:
    """The root folder that every bake starts from."""
    name = f"rehearsal/base-{cache.digest(map(str.encode, _BASE))}"
    return cache.folder(name, lambda folder: install_debian("minbase", _BASE, folder / "root")) / "root"
