"""Times on the host: one repeated call, and a new process's first."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import torch

import tilemint
import tilemint.torch

from . import ROOT, triton_gemm
from .method import normal
from .row import Row


def _burst(call: Callable[[], object], count: int = 200) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) * 1e6 / count


def _in_turn(*calls: Callable[[], object]) -> list[float]:
    rounds = [[_burst(call) for call in calls] for _ in range(51)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _from_c() -> Iterator[Row]:
    for line in subprocess.check_output([ROOT / "build/bin/bench_overhead"], text=True).splitlines():
        name, launches, lent, pooled, bare = line.split()
        yield Row(f"C: {name}", f"{launches} bare launches", float(lent), float(bare))
        if name in ("paged_decode", "reduce", "scan", "top_k"):
            yield Row(f"C: {name}, scratch from the pool", f"{launches} bare launches", float(pooled), float(bare))


def _from_python() -> Iterator[Row]:
    """Each call makes its result."""
    x, weight, vector = normal(128, 128), normal(128, 128), normal(128)
    q, k, v = (normal(1, 4, 128, 64) for _ in range(3))
    query, keys, values = normal(1, 8, 1, 64), normal(1, 2, 4096, 64), normal(1, 2, 4096, 64)
    b, functional, ops = weight.T, torch.nn.functional, torch.ops.tilemint
    sdpa = functional.scaled_dot_product_attention
    cases: dict[tuple[str, str], tuple[Callable[[], object], ...]] = {
        ("gemm with a bias", "F.linear"): (
            lambda: tilemint.gemm(x, b, bias=vector),
            lambda: ops.gemm(x, b, bias=vector),
            lambda: functional.linear(x, weight, vector),
        ),
        ("rms_norm", "F.rms_norm"): (
            lambda: tilemint.rms_norm(x, vector, 1e-5),
            lambda: ops.rms_norm(x, vector, 1e-5),
            lambda: functional.rms_norm(x, (128,), vector, 1e-5),
        ),
        ("attention", "SDPA"): (
            lambda: tilemint.attention(q, k, v, causal=True),
            lambda: ops.attention(q, k, v, causal=True),
            lambda: sdpa(q, k, v, is_causal=True),
        ),
        ("attention with split-KV", "SDPA"): (
            lambda: tilemint.attention(query, keys, values),
            lambda: ops.attention(query, keys, values),
            lambda: sdpa(query, keys, values, enable_gqa=True),
        ),
    }
    for (name, peer), calls in cases.items():
        for mode in (torch.enable_grad, torch.inference_mode):
            with mode():
                direct, operator, theirs = _in_turn(*calls)
            within = "" if mode is torch.enable_grad else ", inference mode"
            yield Row(f"Python: {name}{within}", peer, direct, theirs)
            yield Row(f"torch.ops: {name}{within}", peer, operator, theirs)
    out = normal(128, 128)
    ours, triton = _in_turn(lambda: tilemint.gemm(x, b, out=out), lambda: triton_gemm.gemm(x, b, out=out))
    yield Row("Python: gemm into out", "Triton", ours, triton)


def overhead() -> Iterator[Row]:
    yield from _from_c()
    yield from _from_python()


def _first_calls() -> list[float]:
    """Microseconds for us and for Triton with empty caches, and then with warm ones."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {name: f"{folder}/{name}" for name in ("TILEMINT_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")}
        caches["TILEMINT_CACHE_PATH"] = ""
        command = [sys.executable, "-m", "tilemint_bench.first_call"]
        return [
            float(subprocess.check_output([*command, module], env=os.environ | caches)) * 1e6
            for module in ("tilemint", "tilemint_bench.triton_gemm") * 2
        ]


def start() -> Iterator[Row]:
    times = [statistics.median(column) for column in zip(*(_first_calls() for _ in range(3)), strict=True)]
    yield Row("empty cache", "Triton", times[0], times[1])
    yield Row("warm cache", "Triton", times[2], times[3])
