"""The `tilemint` program, without a GPU."""

import json

import pytest

from support import MOCK_DRIVER, NO_GPU, entries_in, origin, program

GEMM = "gemm m=64 n=64 k=64 dtype=bf16"


def test_info_says_what_is_missing_and_still_succeeds():
    text = program("info", TILEMINT_TOOLKIT="only", **NO_GPU).stdout
    assert "missing: the NVIDIA driver" in text
    assert "missing: NVRTC" in text


def test_info_as_json_has_the_devices_compilers_cache_and_settings(cache, tiny):
    program(*tiny)
    info = json.loads(program("info", "--json", **MOCK_DRIVER).stdout)
    assert info["version"] == program("--version").stdout.strip()
    assert [(device["name"], device["target"]) for device in info["devices"]] == [
        ("Stand-in 0", "sm_90a"),
        ("Stand-in 1", "sm_90a"),
    ]
    assert all(info[part]["found"] for part in ("driver", "nvrtc", "nvjitlink"))
    assert info["cache"] == {"folder": str(cache), "kernels": 1, "bytes": entries_in(cache)[0].stat().st_size}
    assert info["settings"]["TILEMINT_CACHE_DIR"] == {"value": str(cache), "origin": "environment"}


def test_compile_without_a_gpu_says_so_and_builds_for_hopper(tmp_path):
    result = program("compile", "--json", "--cubin", tmp_path / "gemm.cubin", *GEMM.split(), **NO_GPU)
    report = json.loads(result.stdout)
    assert "no GPU" in result.stderr
    assert report.keys() >= {"kernel", "target", "key", "from", "ms", "registers", "spill_bytes"}
    assert report["kernel"].startswith("gemm<")
    assert (report["target"], report["spill_bytes"]) == ("sm_90a", 0)
    assert report["registers"] > 0
    assert (tmp_path / "gemm.cubin").read_bytes().startswith(b"\x7fELF")


def test_a_list_compiles_each_distinct_kernel_once(tmp_path):
    (tmp_path / "list.txt").write_text(f"# twice\n{GEMM}\n{GEMM}\n")
    result = program("compile", "--json", "--target", "sm_90a", "--list", tmp_path / "list.txt")
    assert len(result.stdout.splitlines()) == 1


def test_source_takes_include_folders_macros_link_inputs_and_targets(tmp_path):
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers/step.cuh").write_text("__device__ float step(float);")
    (tmp_path / "step.cu").write_text("__device__ float step(float x) { return x + 1; }")
    (tmp_path / "main.cu").write_text("#include <step.cuh>\n__global__ void go(float* x) { *x = step(START); }")
    inputs = ["--source", tmp_path / "main.cu", "-I", tmp_path / "headers", "--link", tmp_path / "step.cu"]
    result = program("compile", "--json", *inputs, "-DSTART=2", "--target", "sm_80", "--target", "sm_120", "go")
    assert [json.loads(line)["target"] for line in result.stdout.splitlines()] == ["sm_80", "sm_120a"]


def test_a_second_process_hits_the_cache_without_loading_nvrtc(cache, tiny, tmp_path):
    def loads(name):
        """Of the program and of each process that it starts."""
        return ["libnvrtc" in path.read_text() for path in tmp_path.glob(name + ".*")]

    cold, warm = (program(*tiny, LD_DEBUG="files", LD_DEBUG_OUTPUT=tmp_path / name) for name in ("cold", "warm"))
    assert (origin(cold), origin(warm)) == ("compiler", "cache")
    assert (sorted(loads("cold")), loads("warm")) == ([False, True], [False])
    assert json.loads(cold.stdout)["registers"] == json.loads(warm.stdout)["registers"]


def test_without_nvrtc_a_miss_is_explained_and_a_hit_works(cache, tiny):
    assert "NVRTC 12.8 or newer was not found" in program(*tiny, status=1, TILEMINT_TOOLKIT="only").stderr
    program(*tiny)
    assert origin(program(*tiny, TILEMINT_TOOLKIT="only")) == "cache"


def test_the_default_cache_is_under_home_and_no_home_is_no_error(tmp_path, tiny):
    unset = {"TILEMINT_CACHE_DIR": None, "XDG_CACHE_HOME": None}
    program(*tiny, HOME=tmp_path, **unset)
    assert len(entries_in(tmp_path / ".cache/tilemint")) == 1
    assert origin(program(*tiny, HOME=None, **unset)) == "compiler"


def test_the_dump_folder_gets_every_stage_even_with_a_warm_cache(cache, tiny, tmp_path):
    program(*tiny)
    program(*tiny, TILEMINT_DUMP_DIR=tmp_path / "dump")
    assert sorted(path.suffix for path in (tmp_path / "dump").iterdir()) == [".cu", ".cubin", ".log", ".ptx"]


def test_a_compile_error_exits_with_1_and_gives_the_line(tmp_path):
    (tmp_path / "bad.cu").write_text("\n__global__ void bad() { unknown(); }")
    result = program("compile", "--target", "sm_80", "--source", tmp_path / "bad.cu", "bad", status=1)
    assert "bad.cu(2)" in result.stderr
    assert result.stdout == ""


def test_the_cubin_never_overwrites_the_source(tiny, tmp_path):
    assert "would overwrite" in program(*tiny, "--cubin", tmp_path / "tiny.cu", status=2).stderr
    assert (tmp_path / "tiny.cu").read_text().startswith("template")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "compile"),
        (["--colour"], "--colour"),
        (["compile"], "give either a problem"),
        (["compile", "gemm m=1"], "n is missing"),
        (["run", "gemm m=x n=1 k=1 dtype=f16"], "m is 'x'"),
        (["compile", "--target", "sm_1", GEMM], "'sm_1' is not a target"),
        (["compile", "--list", "absent.txt"], "absent.txt"),
        (["compile", "--source", "examples/kernels/vector_add.cuh", "other"], "it has vector_add"),
        (["compile", "attention heads=3..6 kv_heads=3 q=8 dim=64 dtype=f16"], "there are 4 query heads"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(words, cause):
    assert cause in program(*words, status=2).stderr


@pytest.mark.parametrize("words", [["info"], ["compile", GEMM]])
@pytest.mark.parametrize(
    "variable",
    [
        "TILEMINT_LOG",
        "TILEMINT_LOWERING",
        "TILEMINT_JIT",
        "TILEMINT_CACHE_SIZE",
        "TILEMINT_CACHE_PATH",
        "TILEMINT_TOOLKIT",
    ],
)
def test_a_bad_setting_exits_with_1_and_is_named(words, variable):
    assert f"{variable} is 'plenty'" in program(*words, status=1, **NO_GPU, **{variable: "plenty"}).stderr


def test_run_without_a_driver_exits_with_1_and_says_why():
    assert "NVIDIA driver" in program("run", GEMM, status=1, **NO_GPU).stderr


def test_run_rejects_a_kernel_that_writes_nothing():
    result = program("run", "--json", GEMM, status=1, **MOCK_DRIVER)
    assert json.loads(result.stdout)["passed"] is False
    assert "1 of 1 results were wrong" in result.stderr


def test_among_wheels_those_of_cuda_12_come_first(tmp_path, cache, tiny):
    for file in ("cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12"):
        (tmp_path / "nvidia" / file).parent.mkdir(parents=True)
        (tmp_path / "nvidia" / file).write_text("not a library")
    assert "cuda_nvrtc/lib/libnvrtc.so.12" in program(*tiny, status=1, TILEMINT_TOOLKIT=f"{tmp_path}:only").stderr
