"""The instances of FlashAttention-4 and of FlashInfer's decode that bench/get-peers compiles."""

import itertools
from typing import NamedTuple

from ..models import HEADS
from ..problems import Attention

DECODE_PAGE, DECODE_QUERIES = 16, (1, 4)

_HEAD_SHAPES = sorted({(heads.dim, heads.heads // heads.kv_heads) for heads in HEADS})  # with their GQA ratios


class Prefill(NamedTuple):
    """Of FlashAttention-4. Its batch, lengths, number of heads and page size are arguments."""

    dim: int
    value_dim: int
    gqa_ratio: int
    causal: bool
    paged: bool

    @staticmethod
    def of(p: Attention) -> "Prefill":
        return Prefill(p.dim, p.value_dim or p.dim, p.heads // p.kv_heads, p.causal, p.page > 0)

    def names(self) -> dict[bool, str]:
        """By `pack_gqa`. Its default is to pack, even where a tile is no multiple of the ratio and so loses TMA."""
        stem = f"prefill_{self.dim}_{self.value_dim}_gqa{self.gqa_ratio}"
        stem += "_causal" * self.causal + "_paged" * self.paged
        return {False: stem} | ({True: f"{stem}_packed"} if self.gqa_ratio > 1 else {})


class Backward(NamedTuple):
    """Of FlashAttention-4."""

    dim: int
    gqa_ratio: int
    causal: bool

    def name(self) -> str:
        return f"backward_{self.dim}_gqa{self.gqa_ratio}" + "_causal" * self.causal


class Decode(NamedTuple):
    """Of FlashInfer."""

    dim: int
    gqa_ratio: int
    queries: int
    fp8: bool

    @staticmethod
    def of(p: Attention) -> "Decode":
        return Decode(p.dim, p.heads // p.kv_heads, max(p.queries), bool(p.fp8))

    def fa2_name(self) -> str:
        return f"fa2_{self.dim}" + "_fp8" * self.fp8

    def xqa_name(self) -> str:
        return f"xqa_{self.dim}_gqa{self.gqa_ratio}_q{self.queries}" + "_fp8" * self.fp8


PREFILLS = (
    *(
        Prefill(dim, dim, ratio, causal, paged)
        for dim, ratio in _HEAD_SHAPES
        for causal, paged in ((True, False), (False, False), (True, True))
    ),
    Prefill(192, 128, 1, causal=True, paged=False),
)
BACKWARDS = tuple(Backward(*shape, causal) for shape in _HEAD_SHAPES for causal in (True, False))
DECODES = tuple(
    Decode(*shape, queries, fp8)
    for shape, queries, fp8 in itertools.product(_HEAD_SHAPES, DECODE_QUERIES, (False, True))
)
