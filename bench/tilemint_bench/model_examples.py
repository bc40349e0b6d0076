"""The example kernels that are parts of models."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import functional

import tilemint

from . import triton_peers
from .examples import KERNELS
from .grouped import offsets_for, reference_of
from .method import DEVICE, ELEMENTS, Call, Tensor, ceiling, check, normal, rotation, time_in_turn
from .row import Row

# Heads of all sequences, groups, tokens, the sizes of a head and of its state, and the chunk.
SCANS = (
    (640, 8, 2048, 64, 128, 256),
    (256, 16, 8192, 64, 128, 128),
    (448, 8, 4096, 64, 64, 256),
    (128, 8, 4096, 128, 256, 128),
    (256, 256, 4096, 128, 128, 256),
)


def example(name: str, **arguments: Any) -> Call:
    arguments.setdefault("T", "bf16")
    return tilemint.Template.from_file(KERNELS / f"{name}.cuh").instantiate(name, **arguments)


def _beside_ceiling(name: str, ours: Callable[[], object], out: Tensor, error: float) -> Row:
    size = 2 * out.numel() * out.element_size()
    own, copy = time_in_turn([ours, ceiling], [()])
    return Row(name, "copy ceiling", own, copy * size / (4 * ELEMENTS), bytes=size, error=error)


def rotary_pairs() -> Iterator[Row]:
    for heads, dim in (32, 128), (64, 64), (16, 256):
        tokens = ELEMENTS // (heads * dim)
        x, y, angles = (
            normal(tokens, heads, dim),
            normal(tokens, heads, dim),
            normal(8192, dim // 2, dtype=torch.float32),
        )
        positions = torch.arange(tokens, device=DEVICE, dtype=torch.int32) % 8192
        kernel = example("rotary_pairs", dim=dim)
        ours = functools.partial(kernel, x, positions, angles.cos(), angles.sin(), y)
        turns = torch.exp(1j * angles[positions[-64:]].double())[:, None]
        turned = torch.view_as_real(torch.view_as_complex(x[-64:].double().unflatten(2, (-1, 2))) * turns).flatten(2)
        yield _beside_ceiling(f"{tokens}x{heads}x{dim}", ours, y, check(ours, y[-64:], turned, 2**-8))


def dropout() -> Iterator[Row]:
    for dtype in torch.bfloat16, torch.float32:
        x, y = normal(ELEMENTS, dtype=dtype), normal(ELEMENTS, dtype=dtype)
        ours = functools.partial(example("dropout", T=dtype), x, 0.1, 1234, y)
        ours()
        kept = y[-(2**20) :] != 0
        if abs(float(kept.double().mean()) - 0.9) > 0.002:
            raise SystemExit("dropout keeps the wrong share")
        error = check(ours, y[-(2**20) :], x[-(2**20) :].double() * kept / 0.9, 2 * torch.finfo(dtype).eps)
        yield _beside_ceiling(f"2^28 {str(dtype)[6:]}", ours, y, error)


def transpose() -> Iterator[Row]:
    for rows, cols, dtype in (
        (16384, 16384, torch.bfloat16),
        (50264, 4104, torch.bfloat16),
        (50257, 4096, torch.bfloat16),
        (8192, 16384, torch.float32),
    ):
        x, y = normal(rows, cols, dtype=dtype), normal(cols, rows, dtype=dtype)
        ours = functools.partial(example("transpose", T=dtype, aligned=rows % 8 == 0), x, y)
        yield _beside_ceiling(f"{rows}x{cols} {str(dtype)[6:]}", ours, y, check(ours, y[-99:], x.T[-99:].double(), 0))


def _convolution(images: int, side: int, channels: int, **tiling: int) -> Row:
    kernel = example("conv2d", **tiling)
    shape = (images, side, side, channels)
    sets = rotation(lambda: [normal(*shape), normal(channels, 3, 3, channels), normal(*shape)])

    def ours(x: Tensor, w: Tensor, y: Tensor) -> None:
        kernel(x, w.flatten(1, 2).permute(1, 2, 0), 3, 1, 1, side, side, y.flatten(0, 2))

    def peer(x: Tensor, w: Tensor, *_: Tensor) -> Tensor:
        return functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)

    x, w, y = sets[0]
    error = check(lambda: ours(x, w, y), y[-2:], peer(x[-2:].double(), w.double()), 2**-8)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        own, theirs = time_in_turn([ours, peer], sets)
    return Row("x".join(map(str, shape)), "cuDNN", own, theirs, 2 * y.numel() * 9 * channels, error=error)


def conv2d() -> Iterator[Row]:
    yield _convolution(128, 28, 256)
    yield _convolution(128, 14, 512)
    yield _convolution(64, 56, 128, tile_m=256, tile_f=128)


def _experts(experts: int, rows: int, n: int, k: int, top_k: int) -> Row:
    kernel = example("gathered_experts")
    offsets = offsets_for(experts, rows, False, True)
    # Within an expert, tokens come in their order.
    chosen = (torch.randperm(rows, device=DEVICE) // top_k).split(offsets.diff().tolist())
    tokens = torch.cat([part.sort().values for part in chosen]).int()
    x, w, y = normal(rows // top_k, k), normal(experts, n, k), normal(rows, n)
    ordered = x[tokens]
    ours = functools.partial(kernel, x, w.mT, tokens, offsets, y)
    error = check(ours, y, reference_of(ordered, lambda expert: w[expert], offsets), 2**-8)
    own, theirs = time_in_turn([ours, lambda: tilemint.grouped_gemm(ordered, w.mT, offsets, out=y)], [()])
    return Row(f"{experts}, {rows}, {n}x{k}", "ours on sorted rows", own, theirs, 2 * rows * n * k, error=error)


def gathered_experts() -> Iterator[Row]:
    yield _experts(8, 8192, 14336, 4096, 2)
    yield _experts(128, 32768, 1536, 2048, 8)
    yield _experts(128, 4096, 1536, 2048, 8)
    yield _experts(64, 12000, 2816, 2048, 6)
    yield _experts(32, 16384, 5760, 2880, 4)
    yield _experts(64, 24576, 2048, 4096, 8)
    yield _experts(32, 14336, 4096, 4096, 4)
    yield _experts(16, 12000, 8192, 5120, 1)


def _scan_reference(x: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Of one head, as masked attention."""
    so_far = a.double().cumsum(0)
    return ((c.double() @ b.double().T) * (so_far[:, None] - so_far).clamp(max=0).exp()).tril() @ x.double()


def scan_tensors(heads: int, groups: int, tokens: int, dim: int, state: int, chunk: int) -> list[Tensor]:
    x, y, b, c = (normal(*shape) for shape in 2 * [(heads, tokens, dim)] + 2 * [(groups, tokens, state)])
    logs = -normal(heads, tokens, dtype=torch.float32).abs() / 32
    return [x, logs, b, c, y, normal(heads, tokens // chunk, dim, state, dtype=torch.float32)]


def _scan(heads: int, groups: int, tokens: int, dim: int, state: int, chunk: int) -> Row:
    kernel = example("mamba2", dim=dim, state=state)
    x, a, b, c, y, states = scan_tensors(heads, groups, tokens, dim, state, chunk)
    ours = functools.partial(kernel, x, a, b, c, chunk, y.mT, states)
    peer = functools.partial(triton_peers.mamba2, x, a, b, c, y, states)
    exact = _scan_reference(x[-1], a[-1], b[-1], c[-1])
    check(peer, y[-1], exact, 2**-7)
    check(ours, states[-1], states[-1].clone(), 2**-7)
    error = check(ours, y[-1], exact, 2**-7)
    own, theirs = time_in_turn([ours, peer], [()])
    name = f"{heads} heads in {groups} groups, {tokens} tokens, {dim}x{state}, chunk {chunk}"
    return Row(name, "Triton", own, theirs, error=error)


def mamba2() -> Iterator[Row]:
    for sizes in SCANS:
        yield _scan(*sizes)


def sparse_tensors(heads: int, tokens: int, dim: int, share: float) -> list[Tensor]:
    """A block of queries sees its own block of keys, and a share of the earlier ones."""
    blocks = tokens // 128
    seen = (torch.rand(heads, blocks, blocks, device=DEVICE) < share).tril() | torch.eye(blocks, device=DEVICE).bool()
    lists = seen.int().argsort(dim=2, descending=True, stable=True).int()
    return [*(normal(heads, tokens, dim) for _ in range(4)), seen.sum(2).int(), lists]


def sparse_attention() -> Iterator[Row]:
    for heads, tokens, dim, share in (32, 16384, 128, 0.125), (32, 8192, 64, 0.25):
        q, k, v, out, counts, lists = sparse_tensors(heads, tokens, dim, share)
        counter = torch.zeros(1, device=DEVICE, dtype=torch.int32).view(torch.uint32)
        ours = functools.partial(example("sparse_attention", dim=dim), q, k, v, counts, lists, dim**-0.5, counter, out)
        peer = functools.partial(triton_peers.sparse_attention, q, k, v, out, counts, lists, dim**-0.5)
        keys, values = (
            x[-1].unflatten(0, (-1, 128))[lists[-1, -1, : counts[-1, -1]]].flatten(0, 1).double() for x in (k, v)
        )
        exact = (q[-1, -128:].double() @ keys.T * dim**-0.5).softmax(1) @ values
        check(peer, out[-1, -128:], exact, 2**-7)
        error = check(ours, out[-1, -128:], exact, 2**-7)
        own, theirs = time_in_turn([ours, peer], [()])
        flop = 4 * int(counts.sum()) * 128 * 128 * dim
        yield Row(f"{heads}x{tokens}x{dim}, {share:.0%} of the past", "Triton", own, theirs, flop, error=error)
