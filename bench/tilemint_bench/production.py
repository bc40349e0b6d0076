"""The cache, warm-up, background compiles and the tuner."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence

import tilemint

from . import ROOT, attention, gemm
from .method import Tensor, normal, own_cache, rotation, scratch, time_in_turn
from .row import Row

PROGRAMS = ROOT / "build" / "bin"


def _with_empty_cache(*command: object, **variables: str) -> tuple[list[bytes], float]:
    """The lines that a program prints, and its microseconds."""
    with tempfile.TemporaryDirectory() as folder:
        variables |= {"TILEMINT_CACHE_DIR": folder, "TILEMINT_CACHE_PATH": ""}
        start = time.perf_counter()
        output = subprocess.check_output(list(map(str, command)), env=os.environ | variables)
        return output.splitlines(), (time.perf_counter() - start) * 1e6


def cache_cost() -> Iterator[Row]:
    few, many = (map(float, line.split()) for line in _with_empty_cache(PROGRAMS / "bench_cache_cost")[0])
    for name, ours, peer in zip(("hit", "insert"), many, few, strict=True):
        yield Row(f"{name}, 20,000 entries", "2,000 entries", ours, peer)


def compile_list() -> Iterator[Row]:
    lines = "\n".join(f"gemm m=1..16384 n=4096 k=4096 dtype={dtype}" for dtype in ("bf16", "f16"))
    command = (PROGRAMS / "tilemint", "compile", "--json", "--target", "sm_90a", lines)
    (kernels, ours), (_, alone) = (_with_empty_cache(*command, TILEMINT_THREADS=threads) for threads in ("all", "1"))
    yield Row(f"{len(kernels)} kernels, {len(os.sched_getaffinity(0))} cores", "one core", ours, alone)


def background() -> Iterator[Row]:
    (line,), _ = _with_empty_cache(sys.executable, "-m", "tilemint_bench.sweep", TILEMINT_JIT="background")
    stand_ins, first, *holds = map(float, line.split())
    holds.sort()
    for name, hold in (
        ("longest", holds[-1]),
        ("99.9%", holds[len(holds) * 999 // 1000]),
        ("median", holds[len(holds) // 2]),
    ):
        yield Row(f"{name}, {stand_ins:.0f} fallbacks", "the first call", hold, first)


def _gain(name: str, line: str, call: Callable[..., object], sets: Sequence[Sequence[Tensor]]) -> Row:
    """By the method of all the other rows, and not by the tuner's own timings."""
    (tuning,) = tilemint.tune(line)

    def under(setting: str, *tensors: Tensor) -> None:
        tilemint.configure(tune=setting)
        call(*tensors[:-1], out=tensors[-1], scratch=scratch())

    tuned, usual = time_in_turn([functools.partial(under, setting) for setting in ("cached", "off")], sets)
    outcome = "kept" if tuning.best_choice == tuning.default_choice else f"now {tuning.best_choice}"
    return Row(name, f"the default, {outcome}", tuned, usual)


def _product(m: int, n: int, k: int, batch: int = 1) -> Row:
    sets = rotation(lambda: (normal(batch, m, k), normal(batch, n, k).mT, normal(batch, m, n)))
    name = f"{batch} of " * (batch > 1) + f"{m}x{n}x{k}"
    return _gain(name, f"gemm m={m} n={n} k={k} batch={batch} dtype=bf16", tilemint.gemm, sets)


def tuned_products(group: str) -> Iterator[Row]:
    with own_cache():
        for shape in gemm.SHAPES[group]:
            yield _product(*shape)


def _attention(batch: int, heads: int, length: int, dim: int, causal: bool, dtype: object) -> Row:
    sets = rotation(lambda: [normal(batch, heads, length, dim, dtype=dtype) for _ in range(4)])
    line = f"attention batch={batch} heads={heads} q={length} dim={dim} causal={causal} dtype={str(dtype)[6:]}"
    name = attention.row_name(batch, heads, length, dim, causal, dtype)
    return _gain(name, line, functools.partial(tilemint.attention, causal=causal), sets)


def tuned_attention() -> Iterator[Row]:
    with own_cache():
        for shape in attention.SHAPES:
            yield _attention(*shape)
