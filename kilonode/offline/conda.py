"""Programs from conda-forge, installed once into the user's cache."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from kilonode.core import cache
from kilonode.core.errors import ToolFailed


def install(*specs: str) -> Path:
    """Returns the `bin` folder of an environment that holds `specs`, such as `etcd` or `pulumi-core=3.125`."""
    name = f"conda/{cache.digest(spec.encode() for spec in sorted(specs))}"
    return cache.folder(name, lambda prefix: asyncio.run(_install(specs, prefix))) / "bin"


async def _install(specs: tuple[str, ...], prefix: Path) -> None:
    import rattler

    try:
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        # Files are hard links into the cache of packages, so one that lasted would hand a damaged file back.
        with TemporaryDirectory(dir=prefix, ignore_cleanup_errors=True) as packages:
            await rattler.install(records, prefix, cache_dir=Path(packages), show_progress=False)
    except Exception as error:  # rattler's errors share no narrower base class
        raise ToolFailed(f"could not install {', '.join(specs)} from conda-forge: {error}") from error
