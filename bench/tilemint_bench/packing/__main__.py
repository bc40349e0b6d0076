"""Obtains the benchmarks' peers at pinned versions, and packs them into one archive. It needs no GPU."""

import argparse
import os
import shutil
import subprocess

from ..peers import archive
from . import recipes, wheels

MAX_BYTES = 50_000_000


def pack() -> None:
    staged, partial = wheels.DOWNLOADS / "staged", archive.DEFAULT.with_suffix(".partial")
    parser = argparse.ArgumentParser("bench/get-peers", description=__doc__)
    parser.add_argument(
        "peers", nargs="*", metavar="PEER", help="obtain only these again: " + ", ".join(recipes.RECIPES)
    )
    wanted = parser.parse_args().peers
    if unknown := [name for name in wanted if name not in recipes.RECIPES]:
        parser.error(f"{unknown[0]} is not a peer; the peers are {', '.join(recipes.RECIPES)}")
    if lacking := [program for program in ("nvcc", "tar", "xz") if not shutil.which(program)]:
        raise SystemExit(f"bench/get-peers needs {' and '.join(lacking)}")

    for name in recipes.RECIPES:
        if not wanted or name in wanted or not (staged / name).exists():
            print(name, flush=True)
            recipes.obtain(name, staged / name)
    command = ["tar", "-cJf", str(partial), "--sort=name", "-C", str(staged), *recipes.RECIPES]
    subprocess.run(command, env=os.environ | {"XZ_OPT": "-6"}, check=True)
    if (size := partial.stat().st_size) > MAX_BYTES:
        raise SystemExit(f"{partial} has {size} bytes, and the limit is {MAX_BYTES}")
    partial.replace(archive.DEFAULT)
    print(f"{archive.DEFAULT}: {size / 1e6:.1f} MB")


try:
    pack()
except subprocess.CalledProcessError as error:
    raise SystemExit(f"bench/get-peers: {error}") from None
