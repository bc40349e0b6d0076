"""What pip installs. These tests build the library twice, and fetch what pyproject.toml names."""

import functools
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from clients import CLIENTS, check_client
from support import BUILD, NO_GPU, ROOT, cannot_run, origin, run

# Only the time of the build differs from a user's.
QUICKLY = {"CMAKE_ARGS": "-DCMAKE_CXX_FLAGS_RELEASE=-O0"}
OUTSIDE = {"cwd": "/", "PYTHONPATH": None, "TILEMINT_LIBRARY": None}

COMPILE = """
import tilemint
(binary,) = tilemint.compile("gemm m=64 n=64 k=64 dtype=bf16", "sm_90a")
loaded = {line.split()[-1] for line in open("/proc/self/maps") if "libtilemint" in line}
print(binary.from_cache, tilemint.__file__, *loaded)
"""


@functools.cache
def has_index():
    ask = [sys.executable, "-m", "pip", "index", "versions", "--retries=1", "scikit-build-core"]
    return "CI" in os.environ or subprocess.run(ask, capture_output=True).returncode == 0


def pip(venv, *words):
    (venv / "tmp").mkdir(exist_ok=True)  # it sorts after the environment's own packages, as /tmp does after /home
    return run(venv / "bin/python", "-m", "pip", *words, TMPDIR=venv / "tmp", **OUTSIDE, **QUICKLY)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository with the sources as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("source") / "tilemint"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", ".deps", "build", "build-*", ".*_cache"))
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", "--all", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--quiet", "-m", "Test", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_git(checkout, tmp_path_factory):
    """pip's words for it. pip keeps the wheel that it builds from a commit, so a second use builds nothing."""
    commit = run("git", "rev-parse", "HEAD", cwd=checkout).stdout.strip()
    return "--cache-dir", tmp_path_factory.mktemp("pip"), f"git+{checkout.as_uri()}@{commit}#egg=tilemint"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    if not has_index():
        pytest.skip("pip reaches no package index")
    pip(folder, "install", "nvidia-cuda-runtime-cu12==12.6.*")  # as an older PyTorch brings; the build must not take it
    yield folder
    shutil.rmtree(folder)  # NVIDIA's wheels are large


@pytest.fixture(scope="module")
def wheel(request, tmp_path_factory):
    """A machine that cannot build one, such as a GPU host without a network, names it in TILEMINT_TEST_WHEEL."""
    if given := os.environ.get("TILEMINT_TEST_WHEEL"):
        return Path(given).resolve()
    folder = tmp_path_factory.mktemp("dist")
    pip(request.getfixturevalue("venv"), "wheel", "--no-deps", "-w", folder, *request.getfixturevalue("from_git"))
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["checkout", "from_git", "wheel"])
def test_pip_installs_a_package_with_the_library_and_the_program(source, venv, cache, request):
    words = request.getfixturevalue(source)
    pip(venv, "install", *(words if isinstance(words, tuple) else [words]))
    try:
        line = "gemm m=64 n=64 k=64 dtype=bf16"
        assert origin(run(venv / "bin/tilemint", "compile", "--json", line, **OUTSIDE, **NO_GPU)) == "compiler"
        from_cache, *files = run(venv / "bin/python", "-c", COMPILE, **OUTSIDE).stdout.split()
        assert from_cache == "True", "the program and the package use one compiler"
        assert [Path(file).name for file in files] == ["__init__.py", "libtilemint.so.0"]
        assert all(Path(file).is_relative_to(venv) for file in files)

        (site,) = venv.glob("lib/python*/site-packages")
        info = run(venv / "bin/tilemint", "info", "--json", TILEMINT_TOOLKIT=f"{site}:only", **OUTSIDE).stdout
        assert all(json.loads(info)[part]["found"] for part in ("nvrtc", "nvjitlink"))
        for name in ("groups_reduce.cu", "wmma.cu", "array_and_utility.cu") if source == "wheel" else ():
            words = ("compile", "--target", "sm_80", "--source", ROOT / "tests/corpus" / name, "k")
            run(venv / "bin/tilemint", *words, TILEMINT_TOOLKIT=f"{site}:only", **OUTSIDE)
    finally:
        pip(venv, "uninstall", "--yes", "tilemint")
    assert not list(venv.glob("lib/python*/site-packages/tilemint*"))


def test_the_wheel_serves_every_python_and_holds_each_binary_once(wheel):
    assert "-cp310-abi3-linux_" in wheel.name
    with zipfile.ZipFile(wheel) as opened:
        others = {name for name in opened.namelist() if not name.endswith((".py", "/")) and ".dist-info/" not in name}
    assert others == {
        *(f"tilemint/lib/{name}" for name in ("libtilemint.so.0", "tilemint-compiler", "_native.abi3.so")),
        *(f"tilemint/{name}" for name in ("bin/tilemint", "py.typed", "_native.pyi")),
    }


@pytest.mark.gpu
def test_the_installed_package_launches_kernels(request, tmp_path):
    if "TILEMINT_TEST_WHEEL" not in os.environ and not has_index():
        cannot_run("pip reaches no package index, and TILEMINT_TEST_WHEEL names no wheel")
    wheel = request.getfixturevalue("wheel")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", tmp_path, wheel)
    toolkit = os.environ.get("TILEMINT_TOOLKIT") or (BUILD / "toolkit" if (BUILD / "toolkit").exists() else None)
    options = OUTSIDE | {"PYTHONPATH": tmp_path, "TILEMINT_TOOLKIT": toolkit}
    check_client("python", [sys.executable, CLIENTS / "client.py"], True, **options)
