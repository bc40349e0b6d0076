"""top_k and the searches, beside CUB, Thrust and PyTorch."""

import ctypes
import functools
import statistics
import time
from collections.abc import Iterator
from typing import Any

import torch

import tilemint

from . import ROOT, cub
from .method import ELEMENTS, Call, Tensor, normal, rotation, scratch, time_in_turn
from .row import Row

TOPS = [(1, ELEMENTS, 3), (1, ELEMENTS, 1024), (256, 131072, 50)]


def _require(is_right: object) -> None:
    if not is_right:
        raise SystemExit("a result is wrong")


@functools.cache
def _top(rows: int, cols: int, k: int) -> list[Row]:
    """Beside the peer, and then on sorted and on constant data beside random data."""

    def make() -> list[Tensor]:
        x = normal(rows, cols, dtype=torch.float32)
        return [x, x.sort().values, torch.ones_like(x)]

    sets = [make()] if rows == 1 else rotation(make)
    out = torch.full((rows, k), torch.nan, device="cuda"), torch.full((rows, k), -1, device="cuda")

    def ours(kind: int, *data: Tensor) -> None:
        tilemint.top_k(data[kind], k, out=out, scratch=scratch())

    def peer(x: Tensor, *_: Tensor) -> object:
        return cub.run("top_k", x, out[0], out[1], k) if rows == 1 else torch.topk(x, k, out=out)

    for kind, x in enumerate(sets[0]):
        ours(kind, *sets[0])
        _require(torch.equal(out[0], x.topk(k).values) and torch.equal(out[0], x.gather(-1, out[1])))
    theirs, own, *others = time_in_turn([peer, *(functools.partial(ours, kind) for kind in range(3))], sets)
    name, size = f"{rows}x{cols}, k = {k}", 4 * rows * cols
    kinds = zip(("sorted", "constant"), others, strict=True)
    first = Row(name, "CUB" if rows == 1 else "PyTorch", own, theirs, bytes=size)
    return [first, *(Row(f"{name}, {kind}", "ours, on random data", other, own, bytes=size) for kind, other in kinds)]


def top_k(patterned: bool = False) -> Iterator[Row]:
    for shape in TOPS:
        yield from _top(*shape)[1:] if patterned else _top(*shape)[:1]


def _bounds() -> Row:
    ordered, queries = normal(1 << 26, dtype=torch.float32).sort().values, normal(1 << 24, dtype=torch.float32)
    out = torch.full_like(queries, -1, dtype=torch.int64)
    ours = functools.partial(tilemint.lower_bound, ordered, queries, out=out, scratch=scratch())
    _require(torch.equal(ours(), torch.searchsorted(ordered, queries)))
    peers: dict[str, Call] = {
        "Thrust": lambda: cub.run("lower_bound", ordered, out, queries, len(queries)),
        "PyTorch": lambda: torch.searchsorted(ordered, queries, out=out),
    }
    own, *times = time_in_turn([ours, *peers.values()], [[]])
    theirs, peer = min(zip(times, peers, strict=True))
    return Row("2^24 queries in 2^26", peer, own, theirs)


def _until_on_host(call: Call) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e6


def _needles(index: int) -> list[Tensor]:
    """So many that what each search reads has left L2 by its next turn."""
    haystacks = [normal(ELEMENTS, dtype=torch.float32) for _ in range(12)]
    for x in haystacks:
        x[index : index + 1] = 99
    return haystacks


@functools.cache
def _find_above() -> Any:
    function = ctypes.CDLL(str(ROOT / "build/lib/libbench_find.so")).find_above
    function.restype = ctypes.c_int64
    function.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p]
    return function


@functools.cache
def _find(name: str, index: int) -> list[Row]:
    """Ours from C++, as Thrust is called, and then from Python.

    Thrust's result arrives on the host, so it cannot be in a graph, and all are timed until the host has theirs.
    """
    out = torch.empty((), device="cuda", dtype=torch.int64)
    calls: list[Call] = [
        lambda x: _find_above()(x.data_ptr(), len(x), 50, out.data_ptr(), torch.cuda.current_stream().cuda_stream),
        lambda x: int(tilemint.find_if(x, "x > 50", out=out)),
        lambda x: cub.run("find_if", x, x, number=50),
        lambda x: int((x > 50).view(torch.uint8).argmax()) or len(x),
    ]
    haystacks = _needles(index)
    _require(all(call(haystacks[-1]) == index for call in calls))
    # A turn is a pass through all the data, so that none finds in L2 what another has just read.
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(5):
        for call, own in zip(calls, times, strict=True):
            own += [_until_on_host(functools.partial(call, x)) for x in haystacks]
    native, python, *peers = map(statistics.median, times)
    theirs, peer = min(zip(peers, ("Thrust", "PyTorch"), strict=True))
    return [Row(f"find_if, {name}", peer, ours, theirs) for ours in (native, python)]


def find(from_python: bool = False) -> Iterator[Row]:
    for name, index in (("at 1%", ELEMENTS // 100), ("absent", ELEMENTS)):
        yield _find(name, index)[from_python]


def search() -> Iterator[Row]:
    yield _bounds()
    yield from find()


def early_exit() -> Iterator[Row]:
    sets, out = [[x] for x in _needles(ELEMENTS // 100)], torch.empty((), device="cuda", dtype=torch.int64)

    def find(limit: float, x: Tensor) -> Tensor:
        return tilemint.find_if(x, "x > limit", extras={"limit": limit}, out=out)

    _require([int(find(limit, *sets[0])) for limit in (50.0, 100.0)] == [ELEMENTS // 100, ELEMENTS])
    early, never = time_in_turn([functools.partial(find, limit) for limit in (50.0, 100.0)], sets)
    yield Row("find_if, at 1%", "ours, with no match", early, never)
