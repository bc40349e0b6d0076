"""The compiler says which files a kernel depends on, and which kernels exist."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

import tilemint
from processes import without_helper
from support import ROOT, entries_in, program, python

KERNEL = "\n__global__ void k(int* x) { *x = N; }\n"
SPELLINGS = {
    "plainly": '#include "n.h"',
    "after a comment": '/* constants */ #include "n.h"',
    "over two lines": '#include \\\n "n.h"',
    "through a macro": '#define H "n.h"\n#include H',
    "through a macro, by its absolute path": '#define H "FOLDER/n.h"\n#include H',
    "by its absolute path": '/**/ #include "FOLDER/n.h"',
    "if it exists": '#if __has_include("n.h")\n#include "n.h"\n#else\n#define N 0\n#endif',
    "as a digraph": '%:include "n.h"',
}


def compile_file(path, name="k", *more, **options):
    """The cubin, and where it came from."""
    cubin = path.parent / "out.cubin"
    words = ("compile", "--json", "--target", "sm_80", "--cubin", cubin, "--source", path, name, *more)
    report = json.loads(program(*words, **options).stdout)
    return cubin.read_bytes(), report["from"]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_edit_of_a_header_is_seen_however_it_is_included(cache, tmp_path, spelling):
    source = write(tmp_path / "k.cu", SPELLINGS[spelling].replace("FOLDER", str(tmp_path)) + KERNEL)
    results = []
    for n in (111, 222, 111, 222):
        write(tmp_path / "n.h", f"#define N {n}\n")
        results.append(compile_file(source))
    cubins, origins = zip(*results, strict=True)
    assert origins == ("compiler", "compiler", "cache", "cache")
    assert cubins[0] == cubins[2] != cubins[1] == cubins[3]


def test_a_file_that_was_missed_counts_once_it_appears(cache, tmp_path):
    source = write(tmp_path / "k.cu", '#include <n.h>\n#if __has_include("flag.h")\n#error seen\n#endif' + KERNEL)
    write(tmp_path / "second/n.h", "#define N 2")
    (tmp_path / "first").mkdir()
    folders = ("-I", tmp_path / "first", "-I", tmp_path / "second")
    before, _ = compile_file(source, "k", *folders)
    write(tmp_path / "first/n.h", "#define N 1")
    assert compile_file(source, "k", *folders)[0] != before
    write(tmp_path / "flag.h", "")
    assert "seen" in program("compile", "--target", "sm_80", "--source", source, "k", *folders, status=1).stderr


def test_a_header_that_the_compiler_never_read_is_not_in_the_key(cache, tmp_path):
    source = write(tmp_path / "k.cu", '#define N 1\n#if N == 2\n#include "unread.h"\n#endif' + KERNEL)
    write(tmp_path / "unread.h", "one")
    compile_file(source)
    (tmp_path / "unread.h").write_bytes(b"\0 not even text")
    assert compile_file(source)[1] == "cache"


def test_equal_names_in_different_folders_stay_apart(cache, tmp_path):
    for folder, value in (("a", 1), ("b", 2)):
        write(tmp_path / folder / "deep/outer.h", '#include "../value.h"')
        write(tmp_path / folder / "value.h", f"#pragma once\nconstexpr int {folder} = {value};")
    includes = "".join(f'#include "{name}"\n' for name in ("a/deep/outer.h", "b/deep/outer.h", "./a/value.h"))
    compile_file(write(tmp_path / "k.cu", includes + "static_assert(a == 1 && b == 2);\n#define N a" + KERNEL))


@pytest.mark.parametrize("seed", range(3))
def test_a_cached_kernel_is_always_the_one_that_a_fresh_compile_gives(cache, tmp_path, seed):
    chance, folders = random.Random(seed), [tmp_path / name for name in ("source", "first", "second")]
    text = "".join(f'#define H "{n}.h"\n#if __has_include(H)\n#include H\n#endif\n#undef H\n' for n in "ab")
    source = write(folders[0] / "k.cu", f"__global__ void k(int* x) {{\n{text}}}")
    words = [word for folder in folders[1:] for word in ("-I", write(folder / "c.h", "").parent)]
    for _ in range(12):
        path = chance.choice(folders) / f"{chance.choice('abc')}.h"
        nested = '#include "c.h"' if path.name != "c.h" else ""
        write(path, f"*x = *x * {chance.choice([3, 5])} + 1;\n{nested}")
        if chance.random() < 0.3 and path != folders[2] / "c.h":
            path.unlink()
        assert compile_file(source, "k", *words)[0] == compile_file(source, "k", *words, TILEMINT_CACHE_DIR="off")[0]


@pytest.fixture
def project(tmp_path):
    write(
        tmp_path / "old/include/lib/n.h", "#include <cuda_fp16.h>\n#include <cstdint>\n#define KERNEL __global__ void k"
    )
    text = "#define H <lib/n.h>\n#include H\ntemplate <class T, int n = 2> KERNEL(T* x, int32_t) { *x = __hneg(*x); }"
    return write(tmp_path / "old/k.cu", text)


def test_a_bundle_serves_a_moved_project_without_a_toolkit_however_the_arguments_are_spelled(cache, project, tmp_path):
    cubin, _ = compile_file(project, "k<f16, 3>", "-I", project.parent / "include")
    program("cache", "export", tmp_path / "kernels.bundle")
    assert str(tmp_path).encode() not in (tmp_path / "kernels.bundle").read_bytes()
    moved = Path(shutil.move(project.parent, tmp_path / "new"))
    bare = {"TILEMINT_CACHE_DIR": "off", "TILEMINT_CACHE_PATH": tmp_path / "kernels.bundle", "TILEMINT_TOOLKIT": "only"}
    words = (moved / "k.cu", "k<n=3, T=float16>", "-I", moved, "-I", moved / "include")
    assert compile_file(*words, **bare) == (cubin, "cache")
    write(moved / "lib/n.h", "#define KERNEL __global__ void k")
    assert "NVRTC" in program("compile", "--target", "sm_80", "--source", *words, status=1, **bare).stderr


def test_includes_work_where_no_helper_can_start_and_a_hit_loads_no_compiler(cache, project, tmp_path):
    code = f"""import tilemint
source = tilemint.Template.from_file({str(project)!r}, include_folders=[{str(project.parent / "include")!r}])
print(*[source.instantiate("k<half>", n=n).compile("sm_80").from_cache for n in (1, 2, 1)])
print("libnvrtc" in open("/proc/self/maps").read())"""
    variables = without_helper(tmp_path)
    assert python("-c", code, **variables).stdout == "False False True\nTrue\n"
    assert python("-c", code, **variables).stdout == "True True True\nFalse\n"


def test_a_template_keeps_the_headers_that_it_was_made_with(tmp_path):
    write(tmp_path / "gone/n.h", "#define N 7\n")
    source = tilemint.Template('#include "n.h"\nstatic_assert(N == 7);' + KERNEL, include_folders=[tmp_path / "gone"])
    shutil.rmtree(tmp_path / "gone")
    assert source.instantiate("k").compile("sm_80").registers > 0


def test_only_the_preprocessor_says_which_kernels_exist():
    text = "#if __CUDA_ARCH__ >= 900\n__global__ void hopper() {}\n#else\n"
    text += "#define K(n) __global__ void n##_k() {}\nK(old)\n#endif"
    kernel = tilemint.Template(text).instantiate("hopper")
    assert kernel.compile("sm_90a").kernel == "hopper"
    with pytest.raises(tilemint.InvalidArgumentError, match=r"no kernel named 'hopper'; it has old_k$"):
        kernel.compile("sm_80")


def test_a_header_may_lie_within_a_namespace_or_open_one(tmp_path):
    write(tmp_path / "k.h", "__global__ void k() {}")
    write(tmp_path / "begin.h", "namespace outer {")
    for text in ('namespace outer {\n#include "k.h"\n}', '#include "begin.h"\n__global__ void k() {}\n}'):
        for name in ("k", "outer::k"):
            assert tilemint.Template(text, include_folders=[tmp_path]).instantiate(name).compile("sm_80").kernel == "k"


def test_only_the_entry_that_serves_counts_as_used(cache, tmp_path):
    source = write(tmp_path / "k.cu", '#include "n.h"' + KERNEL)
    for n in (1, 2, 3, 2):
        for entry in entries_in(cache):
            os.utime(entry, (1, 1))
        write(tmp_path / "n.h", f"#define N {n}")
        compile_file(source)
        assert sum(entry.stat().st_mtime > 1 for entry in entries_in(cache)) == 1


def test_a_mistake_is_refused_at_once_where_no_macro_can_matter():
    source = tilemint.Template("#define STEP 2\n__global__ void k(int* x) { *x += STEP * SCALE; }")
    with pytest.raises(tilemint.InvalidArgumentError, match="no kernel named 'other'"):
        source.instantiate("other", compiler_options=["-DSCALE=3"])
    for options in (["-Dk=other", "-DSCALE=3"], ["-D", "SCALE=1; } __global__ void other() {"]):
        assert source.instantiate("other", compiler_options=options).compile("sm_80").kernel == "other"


@pytest.mark.parametrize("name", [b"caf\xe9", b"caf\xc3\xa9", b'\xff \\ "', b"100%s"])
def test_a_path_may_hold_any_bytes(cache, tmp_path, name):
    folder = tmp_path / os.fsdecode(name)
    write(folder / "n.h", "#define N 1")
    source = write(folder / os.fsdecode(name + b".cu"), '#include "n.h"' + KERNEL)
    assert compile_file(source)[1] == "compiler"
    write(folder / "n.h", "\n#define N 1\nbroken")
    with pytest.raises(tilemint.CompileError, match=r"n\.h\(3\)") as failure:
        tilemint.Template.from_file(source).instantiate("k").compile("sm_80")
    assert "café/n.h" in str(failure.value) or name != "café".encode()


@pytest.mark.parametrize(
    ("header", "advice"),
    [("iostream", "printf"), ("vector", "std::array"), ("tuple", "<cuda/std/tuple>"), ("torch/extension.h", "host")],
)
def test_a_header_for_the_host_is_refused_with_its_substitute(header, advice):
    with pytest.raises(tilemint.CompileError, match=f"(?s)source.cuh\\(1\\).*<{header}> is for the host") as failure:
        tilemint.Template(f"#include <{header}>\n__global__ void k() {{}}").instantiate("k").compile("sm_80")
    assert advice in str(failure.value)


@pytest.mark.parametrize("value", ["2.5", "4294967297", "1L << 40"])
def test_a_template_argument_is_not_narrowed(value):
    with pytest.raises(tilemint.CompileError, match="does not fit its parameter"):
        tilemint.Template("template <int n> __global__ void k() {}").instantiate("k", n=value).compile("sm_80")


def test_a_constrained_parameter_takes_a_type_of_the_language():
    source = tilemint.Template("""
        #include "tile/tile.cuh"
        using namespace tile;
        template <class T> concept Narrow = sizeof(T) == 2;
        template <Narrow T = bf16, int n = 1> __global__ void k(T*) { static_assert(n == 2); }""")
    for name in ("k<n=2>", "k<bf16, 2>"):
        assert source.instantiate(name).compile("sm_80").registers > 0


def test_thrust_is_refused_as_host_code():
    with pytest.raises(tilemint.CompileError, match="Thrust or CUB is for the host"):
        tilemint.Template("#include <thrust/device_vector.h>\n__global__ void k() {}").instantiate("k").compile("sm_80")


def test_a_plain_kernel_sees_nothing_of_the_language(cache, tmp_path):
    text = "#ifdef TILE_TMA\n#error\n#endif\nint tile, tilemint_tile, TILE_INLINE;\n#define N 1" + KERNEL
    compile_file(write(tmp_path / "k.cu", text))
    (entry,) = entries_in(cache)
    assert b"instance/plain.cuh" in entry.read_bytes() and b"tile/core" not in entry.read_bytes()


@pytest.mark.parametrize("how", ["#define TILE_PORTABLE\n", "#if 1\n#define TILE_PORTABLE 1\n#endif\n", "-D", ""])
def test_the_language_heeds_its_own_macro(cache, tmp_path, how):
    text = (ROOT / "examples/kernels/matmul.cuh").read_text()
    source = write(tmp_path / "k.cu", ("#if 0\n#define TILE_PORTABLE\n#endif\n" if how in ("", "-D") else how) + text)
    words = ("compile", "--target", "sm_90a", "--source", source, "matmul<bf16>", *["-DTILE_PORTABLE"] * (how == "-D"))
    assert "warning" not in program(*words, TILEMINT_DUMP_DIR=tmp_path / "dump").stderr
    assert ("wgmma" in next((tmp_path / "dump").glob("*.ptx")).read_text()) == (how == "")
