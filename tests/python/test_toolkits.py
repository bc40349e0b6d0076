"""Which of several installations compiles, and which cubins serve."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from support import BUILD, MOCK_DRIVER, entries_in, origin, program


def nvrtc_of(**variables):
    return json.loads(program("info", "--json", **variables).stdout)["nvrtc"]


def fake_installation(folder, version):
    """It is chosen by the names of its files, and then fails to load, with its path."""
    (folder / "lib").mkdir(parents=True)
    for name in (f"libnvrtc.so.{version.partition('.')[0]}", f"libnvrtc-builtins.so.{version}"):
        (folder / "lib" / name).write_text(version)
    return folder


@pytest.mark.parametrize(
    ("versions", "driver", "target", "chosen"),
    [
        (("13.0", "12.8"), 12080, "sm_90a", "12.8"),
        (("13.0", "12.8"), 13000, "sm_90a", "13.0"),
        (("12.8", "13.0"), 13000, "sm_90a", "12.8"),
        (("12.8", "13.0"), 13000, "sm_103", "13.0"),
        (("12.8", "13.0"), 13000, "sm_121", "13.0"),
        (("12.8", "13.0", "12.9"), 12090, "sm_121", "12.9"),
        (("12.9", "13.0"), 12090, "sm_110", "13.0"),
        (("12.8", "12.9"), 12090, "sm_110", "12.9"),
    ],
)
def test_nvrtc_is_chosen_for_the_driver_and_the_target(cache, tiny, tmp_path, versions, driver, target, chosen):
    toolkits = ":".join(str(fake_installation(tmp_path / version, version)) for version in versions)
    words = [target if word == "sm_80" else word for word in tiny]
    result = program(*words, status=1, TILEMINT_TOOLKIT=toolkits + ":only", MOCK_DRIVER_VERSION=driver, **MOCK_DRIVER)
    assert str(tmp_path / chosen) in result.stderr


@pytest.mark.parametrize("imported", [False, True])
def test_a_cubin_that_the_driver_cannot_load_is_passed_over(cache, tiny, tmp_path, imported):
    if not nvrtc_of()["version"].startswith("13."):
        pytest.skip("it needs NVRTC 13")
    program(*tiny)
    program("cache", "export", tmp_path / "new.bundle")
    entries_in(cache)[0].unlink()
    if imported:
        program("cache", "import", tmp_path / "new.bundle")
    variables = MOCK_DRIVER | ({} if imported else {"TILEMINT_CACHE_PATH": tmp_path / "new.bundle"})
    variables["TILEMINT_TOOLKIT"] = f"{fake_installation(tmp_path / 'old', '12.8')}:only"
    assert origin(program(*tiny, MOCK_DRIVER_VERSION=13000, **variables)) == "cache"
    variables["MOCK_DRIVER_VERSION"] = 12080
    assert str(tmp_path / "old") in program(*tiny, status=1, **variables).stderr
    for more in ({}, {"TILEMINT_TOOLKIT": None}):
        result = program(*tiny, status=1, TILEMINT_JIT="off", **variables | more)
        assert "from CUDA 13, which this driver" in result.stderr


def test_a_conda_environment_is_searched_with_its_headers(cache, tmp_path):
    target = tmp_path / "env/targets/x86_64-linux"
    (target / "include").mkdir(parents=True)
    (target / "include/cuda_fp16.h").write_text("#define FROM_CONDA 1\n")
    (tmp_path / "env/lib").mkdir()
    for library in Path(nvrtc_of()["path"]).parent.glob("libnvrtc*.so.*"):
        (tmp_path / "env/lib" / library.name).symlink_to(library)
    (tmp_path / "k.cu").write_text("#include <cuda_fp16.h>\n__global__ void k(int* x) { *x = FROM_CONDA; }")
    variables = dict.fromkeys(("TILEMINT_TOOLKIT", "CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH"))
    program(
        "compile", "--target", "sm_80", "--source", tmp_path / "k.cu", "k", CONDA_PREFIX=tmp_path / "env", **variables
    )


@pytest.mark.parametrize(
    "name", ["lib/libtilemint.so.0", "lib/tilemint-compiler", "lib/_native.abi3.so", "bin/tilemint"]
)
def test_the_binaries_need_no_more_than_the_runtime_of_gcc_11(name):
    macros = subprocess.run(["c++", "-dM", "-E", "-xc++", "/dev/null"], capture_output=True, text=True, check=False)
    if "#define __GNUC__ 12\n" not in macros.stdout:
        pytest.skip("a later compiler needs its own runtime")
    assert not re.findall(rb"GLIBCXX_3\.4\.[3-9]\d|CXXABI_1\.3\.1[4-9]", (BUILD / name).read_bytes())
