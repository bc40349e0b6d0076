"""The sorts of f32, beside CUB and PyTorch."""

import random
from collections.abc import Iterator

import torch

import tilemint

from . import cub
from .draws import between
from .method import Tensor, normal, time_in_turn
from .row import Row


def _bytes(count: int) -> Tensor:
    return torch.empty(max(count, 1), device="cuda", dtype=torch.uint8)


def _whole(count: int, with_values: bool) -> Row:
    keys, ours, theirs = (normal(count, dtype=torch.float32) for _ in range(3))
    values = torch.arange(2 * count, device="cuda", dtype=torch.int32)  # CUB writes the second half
    own_values, lent = torch.empty_like(values[:count]), _bytes(10 * count + (1 << 22))

    def call() -> None:
        if with_values:
            tilemint.sort_pairs(keys, values[:count], out=(ours, own_values), scratch=lent)
        else:
            tilemint.sort_keys(keys, out=ours, scratch=lent)

    name = "sort_pairs" if with_values else "sort_keys"
    times = time_in_turn([call, lambda: cub.run(name, keys, theirs, values, lent=lent)], [()], 2 if count >> 26 else 10)
    if not torch.equal(ours, theirs) or (with_values and not torch.equal(own_values, values[count:])):
        raise SystemExit("a result is wrong: it differs from CUB's")
    return Row(f"{count} keys", "CUB", times[0], times[1], bytes=(16 if with_values else 8) * count)


def whole(seed: int, with_values: bool) -> Iterator[Row]:
    """Every other power of two, and a drawn length between each and the next."""
    draw = random.Random(seed)
    for power in range(20, 29, 2):
        yield _whole(1 << power, with_values)
        if power < 28:
            yield _whole(between(draw, 1 << power, 4 << power), with_values)


def _rows(rows: int, cols: int) -> Row:
    x = normal(rows, cols, dtype=torch.float32)
    ours, theirs = ((torch.empty_like(x), torch.empty_like(x, dtype=torch.int64)) for _ in range(2))
    lent = _bytes(tilemint.prepare_sort(x))
    calls = [lambda: tilemint.sort(x, out=ours, scratch=lent), lambda: torch.sort(x, out=theirs)]
    times = time_in_turn(calls, [()], 4)
    if not all(map(torch.equal, ours, x.sort(stable=True))):
        raise SystemExit("a result is wrong: it differs from PyTorch's")
    return Row(f"{rows} x {cols}", "PyTorch", times[0], times[1], bytes=16 * x.numel())


def by_rows(seed: int) -> Iterator[Row]:
    """With indices of i64, as PyTorch gives them. It is not asked to be stable."""
    draw = random.Random(seed)
    yield from (_rows(16384, 1024), _rows(256, 131072))
    for shortest in (8, 32, 128, 512, 2048, 8192, 32768):
        cols = between(draw, shortest, 4 * shortest)
        yield _rows(between(draw, 1 << 22, 1 << 25) // cols, cols)
