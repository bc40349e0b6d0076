"""Downloads wheels, and takes files out of them."""

import subprocess
import sys
import zipfile
from pathlib import Path

from .. import ROOT

DOWNLOADS = ROOT / ".deps" / "peer-downloads"
_PIP = ("-m", "pip", "--quiet", "--disable-pip-version-check")
_WHEELS_ALONE = ("--no-deps", "--only-binary=:all:")


def download(requirement: str, python: str = "3.12") -> Path:
    """The wheel for x86-64 and that Python, whatever this machine is."""
    folder = DOWNLOADS / f"{requirement.replace('==', '-')}-{python}"
    if not any(folder.glob("*.whl")):
        target = ("--python-version", python, "--platform", "manylinux_2_28_x86_64")
        command = [sys.executable, *_PIP, "download", *_WHEELS_ALONE, *target, "--dest", str(folder), requirement]
        subprocess.run(command, check=True)
    return next(folder.glob("*.whl"))


def extract(wheel: Path, prefix: str, folder: Path) -> None:
    """Puts the files whose paths start with the prefix into the folder, under what follows the prefix's last slash."""
    start = prefix.rfind("/") + 1
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.startswith(prefix) and not name.endswith("/")]
        if not names:
            raise SystemExit(f"{wheel.name} has no {prefix}")
        for name in names:
            path = folder / name[start:]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.read(name))


def install(python: str, requirements: tuple[str, ...], folder: Path) -> None:
    """For that interpreter, and without their dependencies."""
    options = ("--no-compile", "--root-user-action=ignore", "--target", str(folder))
    subprocess.run([python, *_PIP, "install", *_WHEELS_ALONE, *options, *requirements], check=True)
