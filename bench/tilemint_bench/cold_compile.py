"""What the library adds to NVRTC's time for a trivial plain kernel."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from .row import Row

_KERNEL = 'extern "C" __global__ void k(float* x, int n) { if (threadIdx.x < n) x[threadIdx.x] += STEP; }'
_SOURCES = {"": _KERNEL.replace("STEP", "@"), ", with an #if": "#ifndef STEP\n#define STEP @\n#endif\n" + _KERNEL}


def _times(*arguments: str) -> tuple[float, float]:
    """The microseconds of a process's first compile, and of a later one."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"TILEMINT_CACHE_DIR": cache, "TILEMINT_CACHE_PATH": ""}
        printed = subprocess.check_output(
            [sys.executable, "-m", "tilemint_bench.first_compile", *arguments], env=environment
        )
    first, *later = (float(word) * 1e6 for word in printed.split())
    return first, statistics.median(later)


def rows() -> Iterator[Row]:
    nvrtc = json.loads(subprocess.check_output([sys.executable, "-m", "tilemint", "info", "--json"]))["nvrtc"]["path"]
    for label, source in _SOURCES.items():
        runs = [(*_times(source), *_times(source, nvrtc)) for _ in range(7)]
        first, later, bare_first, bare_later = map(statistics.median, zip(*runs, strict=True))
        yield Row("first" + label, "bare NVRTC", first, bare_first)
        yield Row("later" + label, "bare NVRTC", later, bare_later)
