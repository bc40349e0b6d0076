"""Attention's drawn rows. Nothing here needs PyTorch."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from .draws import between
from .models import HEADS
from .problems import Attention

MAX_FLOP, MAX_CACHE_BYTES = 1.5e12, 1.2e9


def _fitting(rows: Iterator[Attention]) -> Iterator[Attention]:
    return (row for row in rows if row.work().flop <= MAX_FLOP and row.work().read <= MAX_CACHE_BYTES)


def _log_normal(draw: Random, count: int, median: int) -> tuple[int, ...]:
    return tuple(min(int(median * draw.lognormvariate(0, 1.1)) + 16, 32768) for _ in range(count))


def _dense(draw: Random) -> Iterator[Attention]:
    for causal in itertools.cycle((True, True, False)):
        lengths = (between(draw, 512, 16384),) * between(draw, 1, 8)
        yield Attention(*draw.choice(HEADS), lengths, lengths, causal)


def _paged(draw: Random) -> Iterator[Attention]:
    """In turn a chunk of a long prompt, and whole prompts of any lengths."""
    while True:
        chunk = between(draw, 512, 4096)
        yield Attention(*draw.choice(HEADS), (chunk,), (chunk + between(draw, 512, 32768),), page=16)
        lengths = _log_normal(draw, between(draw, 2, 16), 1000)
        yield Attention(*draw.choice(HEADS), lengths, lengths, page=draw.choice((16, 64, 256)))


def _decodes(draw: Random, even: bool) -> Iterator[Attention]:
    for index in itertools.count():
        batch = between(draw, 1 if even else 8, 256)
        keys = (between(draw, 512, 32768),) * batch if even else _log_normal(draw, batch, between(draw, 500, 4000))
        yield Attention(*draw.choice(HEADS), (4 if index % 6 == 5 else 1,) * batch, keys, page=16)


def _mixed(draw: Random) -> Iterator[Attention]:
    for row in _decodes(draw, even=False):
        chunk = between(draw, 128, 4096)
        yield replace(row, queries=(*row.queries, chunk), keys=(*row.keys, chunk + between(draw, 1, 8192)))


def _latent(draw: Random) -> Iterator[Attention]:
    for heads, queries, even in itertools.cycle(itertools.product((16, 128), (1, 2), (True, False))):
        batch = between(draw, 4, 256)
        keys = (between(draw, 1024, 16384),) * batch if even else _log_normal(draw, batch, 3000)
        yield Attention("DeepSeek-V3", heads, 1, 576, (queries,) * batch, keys, page=64, value_dim=512)


def _narrow_values(draw: Random) -> Iterator[Attention]:
    while True:
        heads, lengths = draw.choice((16, 32, 128)), (between(draw, 1024, 16384),) * between(draw, 1, 4)
        yield Attention("DeepSeek-V3", heads, heads, 192, lengths, lengths, value_dim=128)


def _any_decodes(draw: Random) -> Iterator[Attention]:
    return itertools.chain.from_iterable(zip(_decodes(draw, True), _decodes(draw, False), strict=False))


def rows(kind: str, draw: Random, **changes: object) -> Iterator[Attention]:
    drawn = {
        "dense": _dense(draw),
        "dense of 8192": (replace(row, queries=(8192,), keys=(8192,)) for row in _dense(draw)),
        "paged": _paged(draw),
        "even": _decodes(draw, True),
        "uneven": _decodes(draw, False),
        "decode": _any_decodes(draw),
        "mixed": _mixed(draw),
        "latent": _latent(draw),
        "narrow values": _narrow_values(draw),
    }[kind]
    return (replace(row, **changes) for row in _fitting(drawn))  # type: ignore[arg-type]
