"""The archive that bench/get-peers makes, and the folder that it is unpacked to."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from .. import ROOT
from . import MissingError

DEFAULT = ROOT / ".deps" / "peers.tar.xz"
_VARIABLE = "BENCH_PEERS_FOLDER"  # tells the worker processes


def unpack(archive: Path) -> None:
    """Into a folder beside it, unless that already holds this archive. An absent archive leaves the peers missing."""
    target = archive.resolve().with_name(archive.name.removesuffix(".tar.xz") + ".unpacked")
    os.environ[_VARIABLE] = str(target)
    if not archive.exists():
        return
    digest, stamp = hashlib.sha256(archive.read_bytes()).hexdigest(), target / "sha256"
    if stamp.exists() and stamp.read_text() == digest:
        return
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    if subprocess.run(["tar", "-xJf", archive, "--no-same-owner", "-C", target], check=False).returncode:
        shutil.rmtree(target)
        raise SystemExit(f"{archive} could not be unpacked; run bench/get-peers again")
    stamp.write_text(digest)


def find(name: str) -> Path:
    """The folder of one peer."""
    folder = os.environ.get(_VARIABLE)
    if folder is None or not (Path(folder) / name).exists():
        raise MissingError("it is not among the packed peers; run bench/get-peers")
    return Path(folder) / name


def jit_cache() -> Path:
    """Where the peers that compile on the GPU's host keep their kernels."""
    return Path(os.environ.get("DG_JIT_CACHE_DIR") or find("deepgemm") / "cache")
