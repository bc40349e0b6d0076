"""What a profiler sees: ranges, symbols and source lines."""

import re
from pathlib import Path

from support import BUILD, MOCK_DRIVER, ROOT, entries_in, program, run

PROFILED = MOCK_DRIVER | {"NVTX_INJECTION64_PATH": BUILD / "mock_driver/libprofiler.so"}
SOFTMAX = "softmax rows=2 cols=64 dtype=f32"


def ranges(result):
    return re.findall(r"^range:(.*)$", result.stderr, re.MULTILINE)


def cubin_of(tmp_path, *words, **settings):
    program("compile", "--target", "sm_90a", "--cubin", tmp_path / "kernel.cubin", *words, **settings)
    return tmp_path / "kernel.cubin"


def files_named_in(cubin):
    table = run("readelf", "--debug-dump=rawline", cubin).stdout
    folders = dict(re.findall(r"^  (\d+)\t(/.*)$", table, re.MULTILINE))
    return [Path(folders[folder], name) for folder, name in re.findall(r"^  \d+\t(\d+)\t\d+\t\d+\t(.*)$", table, re.M)]


def test_every_operation_has_a_range_that_holds_its_compile_and_load():
    seen = ranges(run(BUILD / "bin/unit_tests", "[first_captures]", **PROFILED))
    assert {"gemm", "grouped_gemm", "quantize", "attention", "merge_attention", "append_kv", "map"} <= set(seen)
    assert {"softmax", "rms_norm", "layer_norm", "reduce", "scan", "top_k"} <= set(seen)
    assert {"lower_bound", "upper_bound", "find_if"} <= set(seen)
    first, second = seen[seen.index("softmax") + 1 :][:2]
    assert first.startswith("  compile softmax<")
    assert second.startswith("  load softmax<")


def test_a_search_of_the_tuner_has_a_range(cache):
    assert ranges(program("tune", SOFTMAX, TILEMINT_TUNE_TIME="1ms", **PROFILED))[0] == f"tune {SOFTMAX}"


def test_a_symbol_shows_the_configuration(tmp_path):
    cubin = cubin_of(tmp_path, "gemm m=4096 n=4096 k=4096 dtype=f16").read_bytes()
    assert re.search(rb"\0tilemint_gemm_T_f16_Out_f16_m\d+_n\d+_k\d+_cluster_m\d_\w+_a_row_major\w+_kernel\0", cubin)


def test_line_information_names_files_that_hold_the_templates_text(cache, tmp_path):
    files = {file.name: file for file in files_named_in(cubin_of(tmp_path, SOFTMAX, TILEMINT_LINE_INFO="on"))}
    assert all(file.is_relative_to(cache / "sources") and file.is_file() for file in files.values())
    assert files["kernel.cuh"].read_bytes() == (ROOT / "kernels_templates/rows/kernel.cuh").read_bytes()
    assert entries_in(cache) == []
    assert b".debug_line" not in cubin_of(tmp_path, SOFTMAX).read_bytes()


def test_line_information_names_the_users_own_file(cache, tmp_path, tiny):
    assert tiny[-2] in files_named_in(cubin_of(tmp_path, *tiny[-3:], TILEMINT_LINE_INFO="on"))


def test_line_information_needs_a_folder_and_a_compiler(cache):
    for setting, cause in ({"TILEMINT_CACHE_DIR": "off"}, "TILEMINT_DUMP_DIR"), ({"TILEMINT_JIT": "off"}, "afresh"):
        result = program("compile", "--target", "sm_80", SOFTMAX, TILEMINT_LINE_INFO="on", status=1, **setting)
        assert cause in result.stderr
