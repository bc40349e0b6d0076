"""Compiles bench/cublaslt.cpp against this machine's toolkit."""

import hashlib
import os
import subprocess
from pathlib import Path

from .. import ROOT


def built() -> Path:
    source = ROOT / "bench" / "cublaslt.cpp"
    path = ROOT / ".deps" / f"cublaslt-{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}.so"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        subprocess.run(["nvcc", "-shared", "-Xcompiler=-fPIC", source, "-lcublasLt", "-o", partial], check=True)
        partial.replace(path)
    return path
