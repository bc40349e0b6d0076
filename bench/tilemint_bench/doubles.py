"""Emulated and native products of f64, and emulated ones of f32, beside cuBLAS's DGEMM and SGEMM."""

import math
from collections.abc import Iterator
from fractions import Fraction

import torch

import tilemint

from .method import Tensor, check, normal, time_in_turn
from .row import Row

SAMPLE = 12  # rows and columns whose products are summed exactly


def _errors(a: Tensor, b: Tensor, results: list[Tensor]) -> list[float]:
    """In the 2-norm, against sums of Python's integers."""
    step, shift = len(a) // SAMPLE, 200
    rows, cols = ([[int(x) for x in line] for line in (m[::step].double() * 2.0**shift).tolist()] for m in (a, b.T))
    exact = [Fraction(sum(map(int.__mul__, row, col)), 4**shift) for row in rows for col in cols]
    samples = (result[::step, ::step].flatten().tolist() for result in results)
    gaps = ([Fraction(got) - want for got, want in zip(sample, exact, strict=True)] for sample in samples)
    return [math.hypot(*each) / math.hypot(*exact) for each in gaps]


def _row(size: int, emulate: bool, dtype: str) -> Row:
    a, b, out = normal(3, size, size, dtype=getattr(torch, dtype))
    b, moduli = b.T, torch.zeros((), device="cuda", dtype=torch.int32) if emulate else None
    needed = tilemint.prepare_gemm(a, b, out=out, emulate=emulate)
    scratch = torch.empty(needed, device="cuda", dtype=torch.uint8) if needed else None

    def ours() -> None:
        tilemint.gemm(a, b, out=out, emulate=emulate, moduli=moduli, scratch=scratch)

    theirs = a @ b
    check(ours, out, theirs, 128 * torch.finfo(a.dtype).eps)
    errors = _errors(a, b, [out, theirs])
    times = time_in_turn([ours, lambda: torch.mm(a, b, out=out)], [()], least_calls=1 if size > 4096 else 10)
    name = f"{size} cubed" + ("" if moduli is None else f", {int(moduli)} moduli")
    peer = f"cuBLAS; errors {errors[0]:.2e} and {errors[1]:.2e}"
    return Row(name, peer, times[0], times[1], 2 * size**3, 3 * a.nbytes, errors[0])


def rows(sizes: tuple[int, ...], emulate: bool = True, dtype: str = "float64") -> Iterator[Row]:
    for size in sizes:
        yield _row(size, emulate, dtype)
