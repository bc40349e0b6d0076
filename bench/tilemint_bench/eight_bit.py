"""Products of fp8 and int8 beside cuBLASLt, and quantize beside the copy ceiling."""

import functools
from collections.abc import Iterator
from typing import Any

import torch

import tilemint

from .method import ELEMENTS, Call, Tensor, ceiling, check, normal, rotation, scratch, time_in_turn
from .peers import cublaslt
from .row import Row

SHAPES = ((4096, 4096, 4096), (8192, 8192, 8192), (64, 7168, 16384))
# The formats of the activations and of the weights, and the elements that share a scale in each.
FORMATS: dict[str, tuple[Any, Any]] = {
    "tensor": ("tensor", "tensor"),
    "row": ("row", "row"),
    "block": ("1x128", "128x128"),
    "mx": ("mx", "mx"),
}
BLOCKS = {"1x128": (1, 128), "128x128": (128, 128), "mx": (1, 32)}


def restored(values: Tensor, scales: Tensor, format: str) -> Tensor:
    rows, cols = values.shape[-2:]
    if format in BLOCKS:
        down, across = BLOCKS[format]
        scales = scales.float().repeat_interleave(down, -2).repeat_interleave(across, -1)[..., :rows, :cols]
    return values.double() * scales.double()


def flipped(scales: Tensor) -> Tensor:
    return scales.mT if scales.dim() > 1 else scales


def _sets(m: int, n: int, k: int, kinds: tuple[str, ...]) -> list[Any]:
    """An output, and for each kind of scales a, its scales, the weights and theirs."""

    def make() -> list[Tensor]:
        sides = normal(m, k), normal(n, k)
        pairs = (tilemint.quantize(x, format) for kind in kinds for x, format in zip(sides, FORMATS[kind], strict=True))
        return [normal(m, n), *(tensor for pair in pairs for tensor in pair)]

    return rotation(make, len(kinds))


def _ours(out: Tensor, a: Tensor, scale_a: Tensor, w: Tensor, scale_w: Tensor, *_: Tensor, fast: bool = False) -> None:
    tilemint.gemm(a, w.T, out=out, scale_a=scale_a, scale_b=flipped(scale_w), fast_sums=fast, scratch=scratch())


def _check(tensors: Any, kind: str, fast: bool = False) -> float:
    out, a, scale_a, w, scale_w = tensors[:5]
    reference = restored(a, scale_a, FORMATS[kind][0]) @ restored(w, scale_w, FORMATS[kind][1]).T
    return check(lambda: _ours(*tensors, fast=fast), out, reference, 2**-7 if fast else 2**-8)


def fp8(fast: bool) -> Iterator[Row]:
    def peer(out: Tensor, a: Tensor, scale_a: Tensor, w: Tensor, scale_w: Tensor) -> None:
        torch._scaled_mm(a, w.T, scale_a, scale_w, out_dtype=out.dtype, use_fast_accum=fast, out=out)

    for m, n, k in SHAPES:
        sets = _sets(m, n, k, ("tensor",))
        error = _check(sets[0], "tensor", fast)
        times = time_in_turn([functools.partial(_ours, fast=fast), peer], sets)
        yield Row(f"{m}x{n}x{k}", "cuBLASLt", times[0], times[1], 2 * m * n * k, (m + n) * k + 2 * m * n, error)


def scaled(kind: str) -> Iterator[Row]:
    for m, n, k in SHAPES:
        sets = _sets(m, n, k, (kind, "tensor"))
        error = _check(sets[0], kind)
        times = time_in_turn([_ours, lambda out, *others: _ours(out, *others[4:])], sets)
        yield Row(f"{m}x{n}x{k}", "ours, per tensor", times[0], times[1], 2 * m * n * k, (m + n) * k + 2 * m * n, error)


def _bytes(rows: int, cols: int) -> Tensor:
    return tilemint.quantize(normal(rows, cols), out_dtype=torch.int8)[0]


def _int8(m: int, n: int, k: int) -> Row:
    sets = rotation(lambda: (_bytes(m, k), _bytes(n, k).T, torch.full((m, n), -1, device="cuda", dtype=torch.int32)))

    def ours(a: Tensor, b: Tensor, out: Tensor) -> None:
        tilemint.gemm(a, b, out=out)

    def peer(way: str, *tensors: Tensor) -> None:
        cublaslt.gemm(*tensors)[way]()

    candidates = [functools.partial(peer, way) for way in cublaslt.gemm(*sets[0])]
    searched = time_in_turn(candidates, sets)
    calls: list[Call] = [ours, candidates[searched.index(min(searched))]]
    a, b, out = sets[0]
    for call in calls:
        call(a, b, out.fill_(-1))
        if not torch.equal(out.double(), a.double() @ b.double()):
            raise SystemExit("a product of int8 is wrong")
    times = time_in_turn(calls, sets)
    return Row(f"{m}x{n}x{k}", cublaslt.NAME, times[0], times[1], 2 * m * n * k, (m + n) * k + 4 * m * n, 0)


def int8() -> Iterator[Row]:
    for shape in SHAPES[:2]:
        yield _int8(*shape)


def quantize() -> Iterator[Row]:
    x = normal(ELEMENTS // 8192, 8192)
    formats: tuple[Any, ...] = ("tensor", "row", "column", "1x128", "128x128", "mx")
    for format in formats:
        out, scales = tilemint.quantize(x, format)
        ours = functools.partial(tilemint.quantize, x, format, out=out, scales=scales)
        out.view(torch.uint8).fill_(0x7F)
        if not (restored(*ours(), format) - x).norm() < 2**-5 * x.double().norm():
            raise SystemExit(f"quantize is wrong for the format {format}")
        size = 3 * ELEMENTS + scales.numel() * scales.element_size()
        times = time_in_turn([ours, ceiling], [()])
        yield Row(format, "copy ceiling", times[0], times[1] * size / (4 * ELEMENTS), bytes=size)
