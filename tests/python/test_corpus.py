"""Sources in the styles of public CUDA code, from tests/corpus.

Each has a kernel (x, y, n), and says in comments how it differs from these defaults, and which `y` it gives.
"""

import ast
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

import tilemint
from support import ROOT, cannot_run, program

CORPUS = ROOT / "tests/corpus"
CUDA_TILE = Path(os.environ.get("TILEMINT_TEST_CUDA_TILE") or ROOT / ".deps/cuda-tile")
BUNDLE = ROOT / "build/cuda_tile.bundle"
DEFAULTS = {"kernel": "k", "options": "", "type": "float32", "launch": "grid=4, block=256", "needs": "the toolkit"}
NAMES = sorted(path.name for path in CORPUS.glob("*.cu"))


def case_of(name):
    return DEFAULTS | dict(re.findall(r"^// (\w+): ?(.*)$", (CORPUS / name).read_text(), re.MULTILINE))


def kernel_of(name):
    case = case_of(name)
    if case["needs"] == "CUDA Tile":
        if not CUDA_TILE.is_dir() and not BUNDLE.is_file():
            cannot_run(f"there is neither {CUDA_TILE} nor {BUNDLE}")
        tilemint.configure(**({"toolkit": CUDA_TILE} if CUDA_TILE.is_dir() else {"cache_path": BUNDLE}))
    source = tilemint.Template.from_file(CORPUS / name, include_folders=[CORPUS / "include"])
    return source.instantiate(case["kernel"], compiler_options=case["options"].split())


@pytest.fixture(autouse=True)
def settings():
    yield
    tilemint.configure(toolkit=None, cache_path=None)


@pytest.mark.parametrize("name", NAMES)
def test_it_compiles_without_a_warning(name):
    assert "warning" not in kernel_of(name).compile("sm_90a").log


@pytest.mark.parametrize("name", [name for name in NAMES if case_of(name)["needs"] == "nothing"])
def test_it_compiles_with_nvrtc_alone(name, tmp_path):
    (tmp_path / "lib").mkdir()
    for library in Path(json.loads(program("info", "--json").stdout)["nvrtc"]["path"]).parent.glob("libnvrtc*.so.*"):
        (tmp_path / "lib" / library.name).symlink_to(library)
    words = ("compile", "--target", "sm_80", "--source", CORPUS / name, case_of(name)["kernel"])
    assert "warning" not in program(*words, TILEMINT_TOOLKIT=f"{tmp_path}:only").stderr


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_it_gives_its_result(name):
    case = case_of(name)
    if re.search("cluster|dependent", name) and tilemint.device_info().capability < 90:
        pytest.skip("it needs sm_90")
    x = np.random.default_rng(0).integers(-8, 9, 1024).astype(case["type"])
    y = np.zeros_like(x)
    on_gpu = [tilemint.Buffer(1024, case["type"]) for _ in range(2)]
    for buffer, array in zip(on_gpu, (x, y), strict=True):
        tilemint.copy(buffer, array)
    keywords = ast.parse(f"launch({case['launch']})", mode="eval").body.keywords
    kernel_of(name)(*on_gpu, 1024, **{word.arg: ast.literal_eval(word.value) for word in keywords})
    tilemint.copy(y, on_gpu[1])
    np.testing.assert_allclose(y, eval(case["y"], {"x": x, "np": np}), rtol=1e-6)
