"""Programs that the tests drive. Run as a script, this installs those that come from conda-forge."""

import asyncio
import os
import shutil
from pathlib import Path

CACHE = Path(os.environ.get("LAKEPOINT_TOOLS", Path.home() / ".cache" / "lakepoint"))
CONDA_PACKAGES = {
    "minio": "minio-server",
    "grpcurl": "grpcurl",
    "helm": "kubernetes-helm",
    "docker-compose": "docker-compose",
}


def find(name: str) -> str | None:
    return shutil.which(name, path=f"{CACHE / 'tools' / 'bin'}:{os.environ['PATH']}:/usr/sbin")


def program(name: str) -> str:
    found = find(name)
    assert found, f"{name} is not installed; ./run test installs it"
    return found


async def install(packages: list[str], prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__" and not all(map(find, CONDA_PACKAGES)):
    asyncio.run(install(list(CONDA_PACKAGES.values()), CACHE / "tools"))
    os._exit(0)  # rattler's threads cannot be stopped, and crash an interpreter that shuts down under them.
