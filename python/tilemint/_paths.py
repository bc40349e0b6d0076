"""Where the package's own binaries are, and NVIDIA's wheels."""

import os
import sys
from pathlib import Path


def own_file(name: str) -> Path | None:
    """`name` is such as "bin/tilemint". It is inside an installed package, or else in the repository's build."""
    folders = [*map(Path, sys.modules["tilemint"].__path__), Path(__file__).resolve().parents[2] / "build"]
    return next((folder / name for folder in folders if (folder / name).exists()), None)


def wheel_folders() -> list[str]:
    """And the interpreter's own conda environment, which need not be activated."""
    wheels = [folder for folder in sys.path if folder and os.path.isdir(os.path.join(folder, "nvidia"))]
    return wheels + ([sys.prefix] if os.path.isdir(os.path.join(sys.prefix, "conda-meta")) else [])
