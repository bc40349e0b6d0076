"""NVRTC's optimiser can loop for ever on valid code, so these compile in a process that has a time limit."""

import itertools
import json

import pytest

from support import FULL, program

# Each width that a tile may have, with a length just beyond it.
WIDTHS = sorted({quarters * 2**power // 4 for quarters in (4, 5, 6) for power in range(18)})
LENGTHS = sorted({*WIDTHS, *(width + 1 for width in WIDTHS)})
EXTENTS = (1, 8, 33, 4096)
FLOATS = ("bf16", "f32", "f64")

ONE_RUN = """
#include <tile/tile.cuh>
using namespace tile;
template <class T>
struct scale_rows {
  static constexpr Shape shape{512, 16 / sizeof(T)};
  static constexpr Alignment alignment = Alignment::always;
  static void run(auto block, Tensor<T> out, Tensor<const T> x, Tensor<const T, 1> factors) {
    for (const Position at : tiles(block, out.rows(), 1))
      store(out.at(at), load(block, x.at(at)) * load<1, 0>(block, factors.at(0)));
  }
};
"""


def lines(form, *choices):
    return [form.format(*chosen) for chosen in itertools.product(*choices)]


def norms(form):
    return lines(form + " rows=9 cols={} dtype={}", LENGTHS, FLOATS)


SWEEPS = {
    "softmax": norms("softmax"),
    "rms_norm": norms("rms_norm"),
    "rms_norm with a residual": norms("rms_norm residual=1"),
    "layer_norm": norms("layer_norm"),
    "layer_norm of mixed types": lines("layer_norm rows=9 cols={} dtype=f16 weight=f32", LENGTHS),
    "reduce": lines("reduce rows={} cols={} dtype={}", (1, 999), LENGTHS, FLOATS),
    "scan": lines("scan rows={} cols={} dtype={}", (1, 999), LENGTHS, FLOATS),
    "top_k": lines("top_k rows={0} cols={1} k={1} dtype={2}", (1, 9), LENGTHS, FLOATS),
    "sort": lines("sort rows={} cols={} dtype={}", (1, 999), LENGTHS, FLOATS),
    "factorizations": lines("{} m={} n={} dtype=f64", ("lu_factor", "qr"), EXTENTS, EXTENTS),
    "map": lines("map rows={} cols={} dtype={} expression=a*b extras=a,b", (1, 999), LENGTHS, FLOATS),
    "quantize": lines(
        "quantize rows={} cols={} dtype=bf16 format={}", EXTENTS, EXTENTS, ("tensor", "row", "column", "1x128", "mx")
    ),
    "rms_norm to fp8": lines("rms_norm rows=9 cols={} dtype=bf16 scales={}", LENGTHS, ("row", "1x128")),
    "weight-only gemm": lines(
        "gemm m={} n={} k={} dtype=bf16 weights={}", EXTENTS, EXTENTS, EXTENTS, ("int4", "nvfp4")
    ),
    "moe": lines(
        "moe tokens={} hidden={} intermediate=64 experts={} top_k=1 dtype=bf16", EXTENTS, EXTENTS, (1, 33, 1024)
    ),
    "rope": lines("rope tokens={} heads=3 dim={} dtype=bf16 interleaved={}", EXTENTS, (2, 64, 71, 4096), (0, 1)),
    "rope_append_kv": lines("rope_append_kv heads=4 kv_heads=2 tokens={} dim={} dtype=bf16", EXTENTS, (2, 71, 576)),
    "rows_backward": lines(
        "{}_backward rows=9 cols={} dtype={}", ("softmax", "rms_norm", "layer_norm"), LENGTHS, ("bf16", "f64")
    ),
    "cross_entropy": lines("cross_entropy rows=9 classes={} dtype=bf16 gradient={}", LENGTHS, (0, 1)),
    "attention_backward": lines("attention_backward heads=2 q=99 dim={} dtype=bf16", (1, 64, 72, 128, 192, 256)),
    "sample": lines("sample rows={} vocab={} dtype=bf16", EXTENTS, LENGTHS),
    "gemm": lines("gemm m={} n={} k={} dtype={} epilogue=bias", EXTENTS, EXTENTS, EXTENTS, FLOATS),
}


def compiled(*words):
    kernels = [
        json.loads(line) for line in program("compile", *words, "--target", "sm_90a", "--json").stdout.splitlines()
    ]
    assert all(kernel["registers"] > 0 for kernel in kernels)
    return kernels


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
@pytest.mark.parametrize("row", ["cols=8 dtype=bf16", "cols=4 dtype=f32"])
def test_a_norm_of_rows_that_one_thread_holds_compiles(cache, name, row):
    assert len(compiled(name, "rows=1000", *row.split())) == 1


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_a_load_from_the_same_address_in_every_thread_compiles(cache, tmp_path, dtype):
    source = tmp_path / "scale_rows.cuh"
    source.write_text(ONE_RUN)
    assert len(compiled("--source", source, f"scale_rows<{dtype}>")) == 1


@pytest.mark.skipif(not FULL, reason="it compiles hundreds of kernels; scripts/test --full runs it")
@pytest.mark.parametrize("name", SWEEPS)
def test_the_kernels_of_every_size_compile(cache, tmp_path, name):
    problems = tmp_path / "problems.txt"
    problems.write_text("\n".join(SWEEPS[name]))
    assert compiled("--list", problems)
