"""Host programs that the tests start and signal, their helpers, and sources that keep a compiler busy."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import LIBRARY, MOCK_DRIVER, ROOT, program

TINY = "template <int n> __global__ void k(int* x) { *x = n; }"
# 10^12 macro calls, which give no token.
ENDLESS_MACROS = "#define A0\n" + "".join(f"#define A{n + 1} {f'A{n} ' * 10}\n" for n in range(12))
ENDLESS = ENDLESS_MACROS + "__global__ void k(int* x) { A12 }"
# It takes the compiler about 1 GiB.
HUNGRY = "__device__ char big[400000000] = {1};\n__global__ void k(char* x, int i) { *x = big[i]; }"

PRELUDE = f"""
import os, signal, sys, threading, time, tilemint
signal.signal(signal.SIGINT, signal.default_int_handler)
def tiny(n=0): return tilemint.Template({TINY!r}).instantiate("k", n=n).compile("sm_80")
def endless(): return tilemint.Template({ENDLESS!r}).instantiate("k").compile("sm_80")
def say(*words): print(*words, flush=True)
"""


@contextlib.contextmanager
def started(*command, **variables):
    """In a process group of its own, as a shell's job is. It heeds SIGINT even if the tests run in the background."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        ["env", "--default-signal=INT", *command], env=environment, text=True, start_new_session=True, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def host(code, **variables):
    return started(sys.executable, "-c", PRELUDE + code, PYTHONPATH=ROOT / "python", **MOCK_DRIVER, **variables)


def outcome_of(process):
    """The exit status, and what it has yet to print. communicate() would miss what readline() has buffered."""
    return process.wait(60), process.stdout.read() + process.stderr.read()


def without_helper(folder):
    """The variables for a copy of the library that has no helper beside it."""
    (folder / "alone").mkdir()
    toolkit = Path(json.loads(program("info", "--json").stdout)["nvrtc"]["path"]).parent
    searched = [toolkit, LIBRARY.parents[1] / "toolkit"]  # nvJitLink may have a wheel of its own
    return {
        "TILEMINT_LIBRARY": shutil.copy(LIBRARY, folder / "alone"),
        "TILEMINT_TOOLKIT": ":".join(str(path) for path in searched if path.is_dir()),
    }


def status_of(pid):
    """The fields of /proc/PID/stat from the state on, or None."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return None


def is_running(pid):
    return (status_of(pid) or "Z")[0] != "Z"


def children_of(parent):
    pids = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
    return [pid for pid in pids if (status := status_of(pid)) and int(status[1]) == parent]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"it did not happen in {seconds} s")
        time.sleep(0.005)
    return result


def busy_helper_of(process):
    """One that has worked for a tenth of a second."""

    def find():
        assert process.poll() is None, process.stderr.read()
        ticks = os.sysconf("SC_CLK_TCK") / 10
        return [pid for pid in children_of(process.pid) if (status := status_of(pid)) and int(status[11]) >= ticks]

    return wait_until(find)[0]
