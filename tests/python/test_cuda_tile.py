"""Kernels in NVIDIA's CUDA Tile C++. The tests that compile need its toolchain, which scripts/test installs."""

import json
import math
import struct
import time

import pytest

import mock_driver
import tilemint
from support import CUDA_TILE, ROOT, cannot_run, entries_in, origin, program

BUNDLE = ROOT / "build/cuda_tile.bundle"
EXAMPLES = ROOT / "examples/cuda_tile"
COPY = """
#include <cuda_tile.h>
namespace ct = cuda::tiles;
template <class T, int width = 64> __tile_global__ void copy(const T* x, T* y) {
  const auto at = ct::bid().x * width + ct::iota<ct::tile<unsigned, ct::shape<width>>>();
  ct::store(y + at, ct::load(x + at));
}
__global__ void plain(int* x) { *x = 1; }
"""


@pytest.fixture
def toolchain(monkeypatch):
    if not CUDA_TILE.is_dir():
        pytest.skip(f"{CUDA_TILE} is not installed")
    monkeypatch.setenv("TILEMINT_TOOLKIT", str(CUDA_TILE))
    return CUDA_TILE / "nvidia/cu13"


@pytest.fixture
def copy(tmp_path):
    """Compiles a kernel of COPY with the program."""
    (tmp_path / "copy.cu").write_text(COPY)
    words = ("compile", "--json", "--target", "sm_90a", "--source", tmp_path / "copy.cu")
    return lambda name="copy<f32>", *more, **options: program(*words, name, *more, **options)


def installation(folder, real, leave_out=None, tileiras=None):
    """Links to the real one, without one of its programs or with a script for tileiras."""
    (folder / "bin").mkdir(parents=True)
    for name in ("lib", "include", "bin/ptxas", "bin/tileiras"):
        if name != leave_out and not (tileiras and name == "bin/tileiras"):
            (folder / name).symlink_to(real / name)
    if tileiras:
        (folder / "bin/tileiras").write_text(f"#!/bin/sh\n{tileiras}\n")
        (folder / "bin/tileiras").chmod(0o755)
    return f"{folder}:only"


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100", "sm_120"])
@pytest.mark.parametrize("kernel", ["scale_add<f32>", "matmul<bf16>", "attention<f16, dim=64, causal=true>"])
def test_the_examples_compile(toolchain, tmp_path, kernel, target):
    name, cubin = kernel.partition("<")[0], tmp_path / "kernel.cubin"
    result = program(
        "compile", "--json", "--target", target, "--cubin", cubin, "--source", EXAMPLES / f"{name}.cuh", kernel
    )
    assert 8 <= json.loads(result.stdout)["registers"] <= 255
    assert f".text._Z{len(name)}{name}I".encode() in cubin.read_bytes()
    assert f"-arch {target.rstrip('a')}".encode() in cubin.read_bytes()


def test_each_narrow_type_becomes_nvidias_own(toolchain, copy, tmp_path):
    twins = {"float16": "__half", "bf16": "__nv_bfloat16", "tf32": "__nv_tf32", "e4m3": "__nv_fp8_e4m3"}
    for ours, theirs in (twins | {"e5m2": "__nv_fp8_e5m2", "__half": "__half"}).items():
        copy(f"copy<{ours}>", "--cubin", tmp_path / "kernel.cubin")
        assert f"_Z4copyI{len(theirs)}{theirs}".encode() in (tmp_path / "kernel.cubin").read_bytes()


def test_a_plain_kernel_may_share_the_source(toolchain, copy, tmp_path):
    copy("plain", "--cubin", tmp_path / "kernel.cubin")
    assert b".text._Z5plainPi" in (tmp_path / "kernel.cubin").read_bytes()


def test_another_tileiras_has_other_entries(toolchain, cache, copy, tmp_path):
    assert [origin(copy()), origin(copy())] == ["compiler", "cache"]
    same = installation(tmp_path / "same", toolchain)
    other = installation(tmp_path / "other", toolchain, tileiras=f'exec {toolchain}/bin/tileiras "$@"')
    assert [origin(copy(TILEMINT_TOOLKIT=one)) for one in (same, other)] == ["cache", "compiler"]


def test_a_bundle_serves_a_machine_without_the_toolchain(toolchain, cache, copy, tmp_path):
    copy()
    program("cache", "export", tmp_path / "bundle")
    bare = {"TILEMINT_TOOLKIT": f"{tmp_path}:only", "TILEMINT_CACHE_DIR": "off"}
    bare["TILEMINT_CACHE_PATH"] = tmp_path / "bundle"
    assert origin(copy(**bare)) == "cache"
    assert "in no cache or bundle" in copy("copy<f64>", status=1, **bare).stderr


def test_the_toolchain_is_found_behind_an_nvrtc_that_cannot_serve(toolchain, copy, tmp_path):
    first = installation(tmp_path / "first", toolchain, leave_out="bin/tileiras").removesuffix(":only")
    info = json.loads(program("info", "--json", TILEMINT_TOOLKIT=f"{first}:{CUDA_TILE}").stdout)
    assert info["nvrtc"]["path"].startswith(first)
    assert info["tileiras"]["path"] == str(toolchain / "bin/tileiras")
    assert info["tileiras"]["version"] == info["nvrtc"]["version"]


def test_other_toolkits_in_the_environment_do_not_reach_tileiras(toolchain, cache, copy, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ptxas").symlink_to("/bin/false")
    assert origin(copy(CUDA_HOME=tmp_path, CUDA_ROOT=tmp_path, CUDA_PATH=tmp_path)) == "compiler"


def test_without_the_toolchain_the_error_and_info_say_what_to_install(cache, copy, tmp_path):
    nothing = {"TILEMINT_TOOLKIT": f"{tmp_path}:only"}
    for text in (copy(status=1, **nothing).stderr, program("info", **nothing).stdout):
        assert "CUDA 13.3 or newer" in text
        assert "pip install" in text
        assert "TILEMINT_TOOLKIT" in text


def test_an_incomplete_installation_is_told_what_it_lacks(toolchain, cache, copy, tmp_path):
    toolkit = installation(tmp_path / "partial", toolchain, leave_out="bin/ptxas")
    assert f"{tmp_path}/partial (lacks bin/ptxas)" in copy(TILEMINT_TOOLKIT=toolkit, status=1).stderr


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo out; echo 'no room' >&2; exit 3", "exited with 3:\nout\nno room"),
        ("kill -SEGV $$", "ended by signal 11"),
        ("true", "made no cubin"),
        ("echo rubbish > kernel.cubin", "lacks copy<"),
    ],
)
def test_a_failure_of_tileiras_is_passed_on_and_leaves_nothing(toolchain, cache, copy, tmp_path, script, message):
    (temporary := tmp_path / "a folder; with $(odd) names").mkdir()
    toolkit = installation(tmp_path / "it's broken", toolchain, tileiras=script)
    assert message in copy(TILEMINT_TOOLKIT=toolkit, TMPDIR=temporary, status=1).stderr
    assert list(temporary.iterdir()) == entries_in(cache) == []


@pytest.mark.timed
def test_a_tileiras_that_hangs_is_stopped_with_its_children(toolchain, cache, copy, tmp_path):
    script = f"(/bin/sleep 2; : > {tmp_path}/survived) & wait"
    toolkit = installation(tmp_path / "slow", toolchain, tileiras=script)
    result = copy(TILEMINT_TOOLKIT=toolkit, TILEMINT_TILEIRAS_TIME="300ms", status=1)
    assert "stopped after 0.3 s; TILEMINT_TILEIRAS_TIME" in result.stderr
    time.sleep(2.5)
    assert not (tmp_path / "survived").exists()


def test_an_unusable_temporary_folder_is_named(toolchain, cache, copy, tmp_path):
    assert "temporary folder" in copy(TMPDIR=tmp_path / "missing", status=1).stderr


def test_an_error_in_the_source_names_its_line(toolchain, copy):
    assert "copy.cu(5): error" in copy("copy<f32, 3>", status=1).stderr


def test_dumps_and_line_information(toolchain, copy, tmp_path):
    copy(TILEMINT_DUMP_DIR=tmp_path / "dump", TILEMINT_LINE_INFO="on")
    files = {file.suffix: file.read_bytes() for file in (tmp_path / "dump").glob("copy-*")}
    assert b"TileIR" in files[".tilebc"][:16]
    assert b".debug_line" in files[".cubin"]
    assert b"copy.cu\0" in files[".cubin"]


def test_options_that_would_go_behind_the_key_are_refused():
    source = tilemint.Template(COPY)
    for option in ("-o=elsewhere", "--gpu-name=sm_80", "-l=library", "@file", ""):
        with mock_driver.refused("one for tileiras starts with -O"):
            source.instantiate("copy<f32>", compiler_options=[f"--tileiras-options={option}"])
    with mock_driver.refused("cannot be linked"):
        source.instantiate("copy<f32>", link=[tilemint.LinkInput("void f() {}")])


@pytest.mark.mock_driver
def test_a_launch_checks_its_arguments_and_passes_one_thread(toolchain):
    kernel = tilemint.Template.from_file(EXAMPLES / "scale_add.cuh").instantiate("scale_add", T="bf16")
    x = tilemint.Buffer(8, "bf16")
    with tilemint.capture() as graph:
        kernel(0.5, x, x, x, 8, grid=(3, 2))
    (node,) = graph.nodes()
    assert (node.grid, node.block, node.shared_bytes) == ((3, 2, 1), (1, 1, 1), 0)
    assert node.parameters == (struct.pack("f", 0.5), *[struct.pack("Q", x.address)] * 3, struct.pack("i", 8))
    with mock_driver.refused("argument 3 must be a tensor of bf16"):
        kernel(0.5, x, tilemint.Buffer(8, "f16"), x, 8, grid=1)
    with mock_driver.refused("argument 5 must be a number that fits i32"):
        kernel(0.5, x, x, x, 2**31, grid=1)
    for launch in ({}, {"grid": 1, "block": 128}, {"grid": 1, "shared_bytes": 16}):
        with mock_driver.refused("CUDA Tile kernel, which needs a grid"):
            kernel(0.5, x, x, x, 8, **launch)


@pytest.mark.mock_driver
def test_options_and_control_files_reach_tileiras(toolchain):
    source = tilemint.Template.from_file(EXAMPLES / "matmul.cuh")
    remarks = ["--tileiras-options=--remarks=all", "--tileiras-options=--remark-format=command-line"]
    assert "TMA Load" in source.instantiate("matmul<f16>", compiler_options=remarks).compile("sm_90a").log
    with pytest.raises(tilemint.CompileError, match="tileiras exited"):
        source.instantiate("matmul<f16>", controls=b"not a control file").compile("sm_90a")


@pytest.mark.mock_driver
def test_the_tuner_searches_sizes_and_levels_and_notes_the_assembler(toolchain, cache):
    x, y = tilemint.Buffer(256, "f32"), tilemint.Buffer(256, "f32")
    space = [{"T": "f32", "width": width, "launch": {"grid": 256 // width}} for width in (64, 128, 3)]
    assert tilemint.Template(COPY).tune("copy", space, x, y).tuning.rejected == 1
    (record,) = (cache / "tuning").glob("*.json")
    (run,) = json.loads(record.read_text())["runs"]
    assert "tileiras" in run["compiler"]
    assert {name.partition(" with ")[2] for name in run["timings"]} == {"", "tileiras=-O2"}


@pytest.fixture
def example():
    """From the bundle of bench/tilemint_bench/dialect_kernels.py if there is one, so that it is what gets tested."""
    if not BUNDLE.exists() and not CUDA_TILE.is_dir():
        cannot_run(f"there is neither {BUNDLE} nor {CUDA_TILE}")
    settings = {"cache_path": BUNDLE, "jit": "off"} if BUNDLE.exists() else {"toolkit": CUDA_TILE}
    tilemint.configure(**settings)
    yield lambda name, **arguments: tilemint.Template.from_file(EXAMPLES / f"{name}.cuh").instantiate(name, **arguments)
    tilemint.configure(**dict.fromkeys(settings))


def guarded(torch, *shape, dtype):
    """An output, and the memory after it."""
    memory = torch.full((math.prod(shape) + 4096,), math.nan, device="cuda", dtype=dtype)
    return memory[:-4096].view(shape), memory[-4096:]


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1, 1024, 100_003])
def test_scale_add(torch, example, count):
    x, y = torch.randn(count, device="cuda"), torch.randn(count, device="cuda")
    out, after = guarded(torch, count, dtype=x.dtype)
    example("scale_add", T="f32")(0.5, x, y, out, count, grid=math.ceil(count / 1024))
    assert torch.equal(out, 0.5 * x + y)
    assert after.isnan().all()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["bf16", "f16"])
@pytest.mark.parametrize(("m", "n", "k"), [(1, 8, 8), (256, 256, 256), (1300, 392, 200)])
def test_matmul(torch, example, name, m, n, k):
    dtype = {"bf16": torch.bfloat16, "f16": torch.float16}[name]
    a, b = (torch.randint(-3, 4, (rows, k), device="cuda").to(dtype) for rows in (m, n))
    c, after = guarded(torch, m, n, dtype=dtype)
    example("matmul", T=name)(a, b, c, m, n, k, grid=math.ceil(m / 128) * math.ceil(n / 128))
    assert torch.equal(c, (a.double() @ b.double().T).to(dtype))
    assert after.isnan().all()


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys", "dim"), [(1, 1, 64), (256, 256, 128), (200, 333, 64), (300, 300, 128)])
def test_attention(torch, example, causal, queries, keys, dim):
    q = torch.randn(6, queries, dim, device="cuda", dtype=torch.bfloat16)
    k, v = torch.randn(2, 2, keys, dim, device="cuda", dtype=torch.bfloat16)
    out, after = guarded(torch, *q.shape, dtype=q.dtype)
    kernel = example("attention", T="bf16", dim=dim, causal=causal)
    kernel(q, k, v, out, queries, keys, 3, dim**-0.5, grid=(math.ceil(queries / 128), 6))
    scores = q.double() @ k.double().repeat_interleave(3, 0).mT * dim**-0.5
    hidden = torch.ones_like(scores, dtype=torch.bool).triu(keys - queries + 1) & causal
    wanted = scores.masked_fill(hidden, -math.inf).softmax(-1) @ v.double().repeat_interleave(3, 0)
    assert (out - wanted).norm() <= 2**-8 * wanted.norm()
    assert after.isnan().all()
