"""Products for mixtures of experts."""

import itertools
import statistics
import time
from collections.abc import Iterator

import torch

import tilemint

from .eight_bit import FORMATS, flipped, restored
from .method import REPLAYS, Call, Tensor, check, normal, time_in_turn
from .row import Row

# Groups, rows, n, k, and whether the sizes are skewed.
SHAPES = ((8, 8192, 14336, 4096, False), (128, 8192, 1536, 2048, False), (128, 512, 1536, 2048, False))
SHAPES_AND_SKEWED = (*SHAPES, (128, 8192, 1536, 2048, True))


def offsets_for(groups: int, rows: int, skewed: bool, routed: bool = False) -> Tensor:
    """Even sizes, unless each row is `routed` by chance. With `skewed`, the chances follow Zipf's law."""
    sizes = torch.full((groups,), rows // groups)
    if skewed or routed:
        draw = torch.Generator().manual_seed(0)
        chances = 1 / (1 + torch.randperm(groups, generator=draw)) if skewed else torch.ones(groups)
        sizes = torch.multinomial(chances, rows, True, generator=draw).bincount(minlength=groups)
    return torch.cat([sizes[:1] * 0, sizes.cumsum(0)]).to("cuda", torch.int32)


def reference_of(a: Tensor, weights_of: Call, offsets: Tensor) -> Tensor:
    ends = enumerate(itertools.pairwise(offsets.tolist()))
    return torch.cat([a[first:end].double() @ torch.as_tensor(weights_of(g)).double().T for g, (first, end) in ends])


def _time_to_the_end(calls: list[Call]) -> list[float]:
    """For a call that waits for the device, and so cannot be in a graph."""
    times: list[list[float]] = [[] for _ in calls]
    for _, (call, own) in itertools.product(range(REPLAYS + 2), zip(calls, times, strict=True)):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        own.append((time.perf_counter() - start) * 1e6)
    return [statistics.median(own[2:]) for own in times]


def _row(groups: int, m: int, n: int, k: int, skewed: bool, peer: str, routed: bool) -> Row:
    a, w, out, offsets = normal(m, k), normal(groups, n, k), normal(m, n), offsets_for(groups, m, skewed, routed)
    streams, each = [torch.cuda.Stream() for _ in range(4)], w.mT.unbind()

    def ours() -> None:
        tilemint.grouped_gemm(a, w.mT, offsets, out=out)

    def over_streams() -> None:
        sizes = [end - first for first, end in itertools.pairwise(offsets.tolist())]
        work = list(zip(a.split(sizes), each, out.split(sizes), strict=True))
        for i, stream in enumerate(streams):
            with torch.cuda.stream(stream):
                for rows, weights, result in work[i :: len(streams)]:
                    torch.mm(rows, weights, out=result)

    error = check(ours, out, reference_of(a, lambda g: w[g], offsets), 2**-8)
    if peer == "streams":
        peer, times = "cuBLAS on 4 streams", _time_to_the_end([ours, over_streams])
    elif peer in FORMATS:
        (left, scale_a), (right, scale_w) = (
            tilemint.quantize(*pair) for pair in zip((a, w), FORMATS[peer], strict=True)
        )
        formats = FORMATS[peer]

        options = {"out": out, "scale_a": scale_a, "scale_b": flipped(scale_w)}
        needed = tilemint.prepare_grouped_gemm(left, right.mT, offsets, **options)
        scratch = torch.empty(needed, device="cuda", dtype=torch.uint8) if needed else None

        def narrow() -> None:
            tilemint.grouped_gemm(left, right.mT, offsets, scratch=scratch, **options)

        rows = restored(left, scale_a, formats[0])
        error = check(
            narrow, out, reference_of(rows, lambda g: restored(right[g], scale_w[g], formats[1]), offsets), 2**-8
        )
        peer, times = "ours, in bf16", time_in_turn([narrow, ours], [()])
    else:
        ends = offsets[1:].clone()
        times = time_in_turn([ours, lambda: torch._grouped_mm(a, w.mT, ends)], [()])
    name = f"{groups}, {m}, {n}x{k}" + (", skewed" if skewed else "")
    return Row(name, peer, times[0], times[1], 2 * m * n * k, error=error)


def rows(peer: str = "torch._grouped_mm", routed: bool = False) -> Iterator[Row]:
    """The peer may also be "streams", or a kind of scales for our fp8 product beside our own of bf16."""
    for shape in SHAPES if routed else SHAPES_AND_SKEWED:
        yield _row(*shape, peer, routed)
