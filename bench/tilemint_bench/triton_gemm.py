"""A plain Triton product with one fixed configuration, as the peer for launch and start times."""

from typing import Any

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def _product(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor, k: tl.tensor, side: tl.constexpr, depth: tl.constexpr
) -> None:
    rows = tl.program_id(0) * side + tl.arange(0, side)[:, None]
    cols = tl.program_id(1) * side + tl.arange(0, side)[None, :]
    total = tl.zeros((side, side), tl.float32)
    for first in range(0, k, depth):
        inner = first + tl.arange(0, depth)
        total = tl.dot(tl.load(a + rows * k + inner[None, :]), tl.load(b + cols * k + inner[:, None]), total)
    tl.store(c + rows * n + cols, total.to(tl.bfloat16))


def gemm(a: Any, b: Any, *, out: Any) -> None:
    """For bf16 in layout nt, with extents that are multiples of 128."""
    (m, k), n = a.shape, b.shape[1]
    _product[m // 128, n // 128](a, b, out, n, k, 128, 64, num_warps=8)
