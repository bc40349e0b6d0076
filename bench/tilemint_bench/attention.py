"""Attention beside cuDNN, FlashAttention-2 and FlexAttention, as PyTorch calls them."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import tilemint

from . import ROOT
from .method import Tensor, check, normal, rotation, scratch, time_in_turn
from .row import Row

# Batch, heads, length, dim, causal, type.
SHAPES = [
    (1, 32, 2048, 64, False, torch.float16),
    (4, 32, 4096, 64, False, torch.bfloat16),
    (4, 32, 4096, 128, False, torch.bfloat16),
    (4, 32, 4096, 128, True, torch.bfloat16),
    (1, 16, 16384, 128, False, torch.bfloat16),
    (1, 16, 16384, 128, True, torch.bfloat16),
    (8, 32, 1024, 128, True, torch.bfloat16),
    (2, 8, 8192, 256, False, torch.bfloat16),
]
DECODES = [(1, 32768), (32, 4096)]


def _pytorch(backend: Any, q: Tensor, k: Tensor, v: Tensor, *_: Tensor, causal: bool = False) -> Tensor:
    with sdpa_kernel(backend):
        grouped = q.shape[1] != k.shape[1]
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=grouped)


cudnn = functools.partial(_pytorch, SDPBackend.CUDNN_ATTENTION)
flash = functools.partial(_pytorch, SDPBackend.FLASH_ATTENTION)


def check_last_head(
    call: Callable[[], object], tensors: Any, peer: Tensor, causal: bool = False, slope: float = 0
) -> float:
    """Against fp64, our error may be twice the peer's."""
    q, k, v, out = (tensor[-1, -1] for tensor in tensors[:4])
    distance = torch.arange(len(k), device="cuda") - torch.arange(len(q), device="cuda")[:, None]
    scores = q.double() @ k.double().T / math.sqrt(q.shape[-1]) + slope * distance.double()
    reference = (scores.masked_fill(distance > 0, -math.inf) if causal else scores).softmax(-1) @ v.double()
    return check(call, out, reference, 2 * float((peer[-1, -1] - reference).norm() / reference.norm()))


def row_name(batch: int, heads: int, length: int, dim: int, causal: bool, dtype: Any = torch.bfloat16) -> str:
    return f"{batch}x{heads}x{length}x{dim}" + " causal" * causal + (" f16" if dtype == torch.float16 else "")


def flop_of(q: Tensor, causal: bool) -> float:
    return float(q.numel() * q.shape[2] * (2 if causal else 4))


@functools.cache
def _prefill(batch: int, heads: int, length: int, dim: int, causal: bool, dtype: Any) -> dict[str, Row]:
    sets = rotation(lambda: [normal(batch, heads, length, dim, dtype=dtype) for _ in range(4)])

    def ours(q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> None:
        tilemint.attention(q, k, v, causal, out=out)

    error = check_last_head(lambda: ours(*sets[0]), sets[0], flash(*sets[0], causal=causal), causal)
    own, *peers = time_in_turn([ours, *(functools.partial(peer, causal=causal) for peer in (cudnn, flash))], sets)
    name, flop = row_name(batch, heads, length, dim, causal, dtype), flop_of(sets[0][0], causal)
    names = ("cuDNN", "FlashAttention-2")
    return {peer: Row(name, peer, own, time, flop, error=error) for peer, time in zip(names, peers, strict=True)}


def prefill(peer: str) -> Iterator[Row]:
    for shape in SHAPES:
        yield _prefill(*shape)[peer]


def _masked(batch: int, heads: int, length: int, whole: bool) -> Row:
    """Lengths are uniform from a quarter of the longest. A `whole` mask has a row for each query."""
    sets = rotation(lambda: [normal(batch, heads, length, 64) for _ in range(4)])
    lengths = torch.randint(length // 4, length + 1, (batch, 1, 1, 1), generator=torch.Generator().manual_seed(0))
    mask = (torch.arange(length) < lengths).cuda()
    mask = mask.expand(-1, -1, length, -1).contiguous() if whole else mask

    def ours(q: Tensor, k: Tensor, v: Tensor, out: Tensor, mask: Tensor = None) -> None:
        tilemint.attention(q, k, v, out=out, mask=mask, scratch=scratch())

    exact = torch.nn.functional.scaled_dot_product_attention(*(x[-1].double() for x in sets[0][:3]), mask[-1])
    with_mask = functools.partial(ours, mask=mask)
    error = check(lambda: with_mask(*sets[0]), sets[0][3][-1], exact, 2**-8)
    own, other = time_in_turn([with_mask, ours], sets)
    name = row_name(batch, heads, length, 64, False) + ", a row for each query" * whole
    return Row(name, "ours, with no mask", own, other, error=error)


def masked() -> Iterator[Row]:
    for shape in ((32, 12, 512), (8, 16, 512), (128, 12, 128), (8, 12, 2048)):
        yield from (_masked(*shape, whole) for whole in (False, True))


def _in_pages(dense: Tensor, table: Tensor, page: int) -> Tensor:
    batch, heads, _, dim = dense.shape
    pages = dense.new_empty(table.numel(), heads, page, dim)
    pages[table.flatten()] = dense.view(batch, heads, -1, page, dim).transpose(1, 2).flatten(0, 1)
    return pages


@functools.cache
def _decode(batch: int, keys: int, heads: int = 32, kv_heads: int = 8, dim: int = 128, page: int = 16) -> list[Row]:
    """Ours against cuDNN, ours in shuffled pages against cuDNN, and ours in pages against ours."""
    table = torch.randperm(batch * keys // page, device="cuda", dtype=torch.int32).view(batch, -1)
    lengths = torch.full((batch,), keys, device="cuda", dtype=torch.int32)

    def make() -> list[Tensor]:
        q, k, v = normal(batch, heads, 1, dim), normal(batch, kv_heads, keys, dim), normal(batch, kv_heads, keys, dim)
        return [q, k, v, torch.empty_like(q), _in_pages(k, table, page), _in_pages(v, table, page)]

    sets = [make() for _ in range(3)]  # each set's keys alone are larger than L2
    q, k, v, _, k_pages, v_pages = sets[0]
    needed = max(
        tilemint.prepare_attention(q, k, v),
        tilemint.prepare_attention(q, k_pages, v_pages, key_lengths=lengths, page_table=table),
    )
    lent = torch.empty(needed, device="cuda", dtype=torch.uint8)

    def dense(q: Tensor, k: Tensor, v: Tensor, out: Tensor, *_: Tensor) -> None:
        tilemint.attention(q, k, v, out=out, scratch=lent)

    def paged(q: Tensor, _k: Tensor, _v: Tensor, out: Tensor, k: Tensor, v: Tensor) -> None:
        tilemint.attention(q, k, v, key_lengths=lengths, page_table=table, out=out, scratch=lent)

    def cudnn_folded(q: Tensor, *others: Tensor) -> None:
        cudnn(q.view(batch, kv_heads, -1, dim), *others)

    errors = [check_last_head(functools.partial(call, *sets[0]), sets[0], flash(*sets[0])) for call in (dense, paged)]
    own, in_pages, *peers = time_in_turn([dense, paged, cudnn, cudnn_folded], sets)
    name, size = f"batch {batch}, {keys} keys", 4 * k.numel()
    return [
        Row(name, "cuDNN", own, min(peers), bytes=size, error=errors[0]),
        Row(name + ", paged", "cuDNN, unpaged", in_pages, min(peers), bytes=size, error=errors[1]),
        Row(name + ", paged", "ours, unpaged", in_pages, own, bytes=size, error=errors[1]),
    ]


def decode(row: int) -> Iterator[Row]:
    for shape in DECODES:
        yield _decode(*shape)[row]


def _alibi(batch: int, heads: int, length: int, dim: int, causal: bool) -> Row:
    slopes = torch.exp2(-8 * torch.arange(1, heads + 1, device="cuda") / heads)
    sets = rotation(lambda: [normal(batch, heads, length, dim) for _ in range(4)])
    scoring = tilemint.Scoring("score + slopes[head] * (key - query)", extra_names=["slopes"])
    blocks = create_block_mask(lambda _b, _h, q, k: q >= k, None, None, length, length) if causal else None
    flex = torch.compile(flex_attention, dynamic=False)

    def ours(q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> None:
        tilemint.attention(q, k, v, causal, scoring=scoring, extras={"slopes": slopes}, out=out)

    def biased(score: Tensor, _: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return score + slopes[head] * (key - query)

    def peer(q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
        return flex(q, k, v, score_mod=biased, block_mask=blocks)

    error = check_last_head(lambda: ours(*sets[0]), sets[0], peer(*sets[0]), causal, float(slopes[-1]))
    own, theirs = time_in_turn([ours, peer], sets)
    flop = flop_of(sets[0][0], causal)
    return Row(row_name(batch, heads, length, dim, causal), "FlexAttention", own, theirs, flop, error=error)


def alibi() -> Iterator[Row]:
    for dim, causal in ((128, True), (64, True), (128, False)):
        yield _alibi(4, 32, 4096, dim, causal)


def own_variant(shape: tuple[int, ...] = (4, 32, 4096, 128)) -> Iterator[Row]:
    """The example with sinks. They are minus infinity, so that the result is that of the peer."""
    source = tilemint.Template.from_file(ROOT / "examples" / "kernels" / "sink_attention.cuh")
    kernel = source.instantiate("sink_attention", T="bf16", dim=shape[3])
    sinks = torch.full((shape[1],), -math.inf, device="cuda")
    sets = rotation(lambda: [normal(*shape) for _ in range(4)])

    def ours(q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> None:
        kernel(q, k, v, sinks, shape[3] ** -0.5, out)

    error = check_last_head(lambda: ours(*sets[0]), sets[0], flash(*sets[0], causal=True), True)
    own, theirs = time_in_turn([ours, functools.partial(cudnn, causal=True)], sets)
    yield Row("x".join(map(str, shape)) + " causal", "cuDNN", own, theirs, flop_of(sets[0][0], True), error=error)


def portable() -> Iterator[Row]:
    tilemint.configure(lowering="portable")
    for shape in SHAPES:
        yield _prefill.__wrapped__(*shape)["FlashAttention-2"]
    tilemint.configure(lowering=None)
