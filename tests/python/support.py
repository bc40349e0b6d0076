"""Where the build is, and how to run its programs."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TILEMINT_BUILD") or ROOT / "build").resolve()
LIBRARY = Path(os.environ.get("TILEMINT_LIBRARY") or BUILD / "lib/libtilemint.so.0").resolve()
PROGRAM = BUILD / "bin/tilemint"
CUDA_TILE = Path(os.environ.get("TILEMINT_TEST_CUDA_TILE") or ROOT / ".deps/cuda-tile")
DISASSEMBLER = ROOT / ".deps/nvdisasm/nvidia/cu13/bin/nvdisasm"

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
MOCK_DRIVER = {
    "LD_LIBRARY_PATH": os.pathsep.join([str(BUILD / "mock_driver"), *filter(None, [os.getenv("LD_LIBRARY_PATH")])])
}
FULL = os.getenv("TILEMINT_TEST_FULL") == "1"


def run(*command, status=0, cwd=ROOT, **variables):
    """Runs a command and checks the exit code, unless that is None. A variable of None is unset."""
    environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, errors="replace", timeout=600
    )
    assert status in (None, result.returncode), result.stdout + result.stderr
    return result


def cannot_run(reason):
    """For a test that needs a GPU."""
    (pytest.fail if os.environ.get("TILEMINT_TEST_GPU") == "1" else pytest.skip)(reason)


def program(*words, **options):
    return run(PROGRAM, *words, **options)


def python(*words, **options):
    path = os.pathsep.join([str(ROOT / "python"), *filter(None, [os.getenv("PYTHONPATH")])])
    return run(sys.executable, *words, PYTHONPATH=path, **options)


def origin(result):
    return json.loads(result.stdout)["from"]


def opcodes_in(cubin):
    if not DISASSEMBLER.is_file():
        pytest.skip(f"{DISASSEMBLER} is not installed")
    return set(re.findall(r"\*/\s+(?:@\S+ )?([A-Z]\w+)", run(DISASSEMBLER, "-c", cubin).stdout))


def entries_in(cache):
    return sorted(cache.glob("??/*-*"))


def tutorial_blocks(language):
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    assert blocks, f"the tutorial has no {language} block"
    return blocks
