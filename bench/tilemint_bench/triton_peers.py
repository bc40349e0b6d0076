"""Autotuned Triton kernels that do the work of two examples. Their tensors are dense."""

import itertools
from typing import Any

import triton
import triton.language as tl

Tensor = Any
_SCAN_CONFIGS = [
    triton.Config({"step": step, "width": width}, num_warps=warps, num_stages=stages)
    for step, width, warps, stages in itertools.product((32, 64, 128), (32, 64), (4, 8), (2, 3))
]
_ATTENTION_CONFIGS = [
    triton.Config({"rows": rows, "step": step}, num_warps=warps, num_stages=stages)
    for (rows, warps), step, stages in itertools.product(((64, 4), (128, 4), (128, 8)), (64, 128), (2, 3))
]


@triton.autotune(_SCAN_CONFIGS, ["tokens", "dim", "state"])  # type: ignore[untyped-decorator]
@triton.jit  # type: ignore[untyped-decorator]
def _scan(
    x: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    y: tl.tensor,
    states: tl.tensor,
    tokens: tl.tensor,
    sharing: tl.constexpr,
    chunk: tl.constexpr,
    dim: tl.constexpr,
    state: tl.constexpr,
    step: tl.constexpr,
    width: tl.constexpr,
) -> None:
    head = tl.program_id(1).to(tl.int64)
    own = tl.arange(0, step)
    cols = tl.program_id(0) * width + tl.arange(0, width)
    of_x = (head * tokens + own[:, None]) * dim + cols[None, :]
    of_b = (head // sharing * tokens + own[:, None]) * state + tl.arange(0, state)[None, :]
    states += head * (tokens // chunk) * dim * state + cols[None, :] * state + tl.arange(0, state)[:, None]
    h = tl.zeros((state, width), tl.float32)
    for first in range(0, tokens, step):
        xs, bs, cs = (
            tl.load(x + of_x + first * dim),
            tl.load(b + of_b + first * state),
            tl.load(c + of_b + first * state),
        )
        logs = tl.load(a + head * tokens + first + own) * 1.44269504
        so_far, total = tl.cumsum(logs, 0), tl.sum(logs, 0)
        decays = tl.where(own[:, None] >= own[None, :], tl.exp2(so_far[:, None] - so_far[None, :]), 0.0)
        weights = (tl.dot(cs, tl.trans(bs)) * decays).to(xs.dtype)
        result = tl.dot(weights, xs, tl.dot(cs, h.to(xs.dtype)) * tl.exp2(so_far)[:, None])
        tl.store(y + of_x + first * dim, result.to(xs.dtype))
        h = tl.dot(tl.trans(bs), (xs * tl.exp2(total - so_far)[:, None]).to(xs.dtype), h * tl.exp2(total))
        if (first + step) % chunk == 0:
            tl.store(states + first // chunk * dim * state, h)


def mamba2(x: Tensor, a: Tensor, b: Tensor, c: Tensor, y: Tensor, states: Tensor) -> None:
    """The tokens are whole chunks, of 128 or more."""
    heads, tokens, dim = x.shape
    sizes = heads // len(b), tokens // states.shape[1], dim, b.shape[2]
    _scan[lambda config: (dim // config["width"], heads)](x, a, b, c, y, states, tokens, *sizes)


@triton.autotune(_ATTENTION_CONFIGS, ["tokens", "dim"])  # type: ignore[untyped-decorator]
@triton.jit  # type: ignore[untyped-decorator]
def _attend(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    counts: tl.tensor,
    lists: tl.tensor,
    out: tl.tensor,
    unit: tl.tensor,
    tokens: tl.tensor,
    dim: tl.constexpr,
    rows: tl.constexpr,
    step: tl.constexpr,
) -> None:
    head = tl.program_id(1).to(tl.int64)
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * rows
    block = (head * tokens + first) // 128
    of_q = (head * tokens + first + tl.arange(0, rows)[:, None]) * dim + tl.arange(0, dim)[None, :]
    of_k = (head * tokens + tl.arange(0, step)[:, None]) * dim + tl.arange(0, dim)[None, :]
    queries = tl.load(q + of_q)
    top, total = tl.full((rows,), -1e30, tl.float32), tl.zeros((rows,), tl.float32)
    result = tl.zeros((rows, dim), tl.float32)
    for i in range(0, tl.load(counts + block) * 128, step):
        key = tl.load(lists + block * (tokens // 128) + i // 128) * 128 + i % 128
        scores = tl.dot(queries, tl.trans(tl.load(k + of_k + key * dim)))
        new_top = tl.maximum(top, tl.max(scores, 1) * unit)
        weights, factors = tl.exp2(scores * unit - new_top[:, None]), tl.exp2(top - new_top)
        top, total = new_top, total * factors + tl.sum(weights, 1)
        result = tl.dot(weights.to(queries.dtype), tl.load(v + of_k + key * dim), result * factors[:, None])
    tl.store(out + of_q, (result / total[:, None]).to(queries.dtype))


def sparse_attention(q: Tensor, k: Tensor, v: Tensor, out: Tensor, counts: Tensor, lists: Tensor, scale: float) -> None:
    """The tokens are whole blocks, and each list has room for all of them."""
    heads, tokens, dim = q.shape
    _attend[lambda config: (tokens // config["rows"], heads)](
        q, k, v, counts, lists, out, scale * 1.44269504, tokens, dim
    )
