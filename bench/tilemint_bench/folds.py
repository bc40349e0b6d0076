"""reduce and scan, beside CUB and PyTorch."""

import functools
from collections.abc import Iterator

import torch

import tilemint

from . import cub
from .method import ELEMENTS, Call, Tensor, ceiling, check, normal, scratch, time_in_turn
from .row import Row


def _beside(name: str, ours: Call, peers: dict[str, Call], size: int, error: float) -> list[Row]:
    """Beside the fastest peer, and beside the copy ceiling."""
    own, copy, *times = time_in_turn([ours, ceiling, *peers.values()], [[]])
    against = (min(zip(times, peers, strict=True)), (copy * size / (4 * ELEMENTS), "copy ceiling"))
    return [Row(name, peer, own, time, bytes=size, error=error) for time, peer in against]


@functools.cache
def _fixed(cols: int) -> list[Row]:
    x = normal(ELEMENTS // cols, cols, dtype=torch.float32)
    out = x.new_empty(len(x))
    ours = functools.partial(tilemint.reduce, x, out=out, scratch=scratch())
    error = check(ours, out, x.sum(-1, dtype=torch.float64), 2**-16)
    peers: dict[str, Call] = {
        "CUB": lambda: cub.run("reduce" if len(x) == 1 else "reduce_fixed", x, out, number=cols),
        "PyTorch": lambda: torch.sum(x, -1, out=out),
    }
    return _beside("whole" if len(x) == 1 else f"segments of {cols}", ours, peers, 4 * (x.numel() + len(x)), error)


def _offsets(skewed: bool) -> Tensor:
    """Lengths are uniform from 0 to 32, or else follow a power law over six orders of magnitude."""
    draws = torch.rand(1 << 14 if skewed else ELEMENTS // 16, device="cuda", dtype=torch.float64)
    ends = (draws.pow(-2).clamp(max=2**22) if skewed else (33 * draws).floor()).cumsum(0)
    return torch.nn.functional.pad(ends * (ELEMENTS / ends[-1]), (1, 0)).round().int()


@functools.cache
def _by_offsets(skewed: bool) -> list[Row]:
    x, offsets = normal(ELEMENTS, dtype=torch.float32), _offsets(skewed)
    out = x.new_empty(len(offsets) - 1)
    ours = functools.partial(tilemint.reduce, x, offsets=offsets, out=out, scratch=scratch())
    error = check(ours, out, torch.nn.functional.pad(x.cumsum(0, dtype=torch.float64), (1, 0))[offsets].diff(), 2**-16)
    peers: dict[str, Call] = {"CUB": lambda: cub.run("reduce_offsets", x, out, offsets, len(out))}
    name = "offsets, " + ("skewed" if skewed else "mean 16")
    return _beside(name, ours, peers, 4 * (ELEMENTS + 2 * len(out)), error)


def reduce(against_ceiling: bool = False) -> Iterator[Row]:
    for cols in (ELEMENTS, 3, 16, 1000, 1 << 20):
        yield _fixed(cols)[against_ceiling]
    for skewed in (False, True):
        yield _by_offsets(skewed)[against_ceiling]


def _scan(cols: int) -> Row:
    x, out = normal(2, ELEMENTS // cols, cols, dtype=torch.float32)
    ours = functools.partial(tilemint.scan, x, out=out, scratch=scratch())
    error = check(ours, out, x.cumsum(-1, dtype=torch.float64), 2**-16)
    if len(x) == 1:
        return _beside("whole", ours, {"CUB": lambda: cub.run("scan", x, out)}, 8 * x.numel(), error)[0]
    peers: dict[str, Call] = {"PyTorch": lambda: torch.cumsum(x, -1, out=out)}
    return _beside(f"segments of {cols}", ours, peers, 8 * x.numel(), error)[0]


def scan() -> Iterator[Row]:
    yield from map(_scan, (ELEMENTS, 1000))
