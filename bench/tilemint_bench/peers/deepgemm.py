"""DeepGEMM, as vLLM builds it. It compiles a kernel with nvcc for each new n, k and tile."""

import functools
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any

import torch

from ..method import Tensor, Ways
from . import archive

NAME = "DeepGEMM (vLLM's build)"
CONTIGUOUS, MASKED = "DeepGEMM contiguous (vLLM's build)", "DeepGEMM masked (vLLM's build)"
ALIGNMENT = 128  # of each expert's rows


@functools.cache
def _module() -> Any:
    sys.path.append(str(archive.find("deepgemm")))
    os.environ["DG_JIT_CACHE_DIR"] = str(archive.jit_cache())
    module: Any = importlib.import_module("deep_gemm")
    module.set_pdl(True)  # programmatic dependent launch, which ours uses too
    return module


def _for_tma(scales: Tensor) -> Tensor:
    """Column-major with aligned columns, as its users' quantisers write them. Its own transpose would be compiled."""
    *lead, rows, cols = scales.shape
    aligned = scales.new_zeros(*lead, cols, rows + -rows % 4).mT[..., :rows, :].copy_(scales)
    return _module().get_mn_major_tma_aligned_tensor(aligned)


def _ways(function: str, a: object, weights: object, out: Tensor, *more: object) -> Ways:
    call = getattr(_module(), function)

    def run() -> Tensor:
        call(a, weights, out, *more)
        return out

    return {function: run}


def gemm(a: Tensor, b: Tensor, out: Tensor, *scales: Tensor) -> Ways:
    if not scales:
        return _ways("bf16_gemm_nt", a, b.T, out)
    return _ways("fp8_gemm_nt", (a, _for_tma(scales[0])), (b.T, scales[1].T), out)


class GroupedLayout:
    """Each expert's rows start at a multiple of the alignment. If `masked`, all experts have the same room."""

    def __init__(self, sizes: Sequence[int], masked: bool) -> None:
        self.masked, self.sizes = masked, torch.tensor(sizes)
        rooms = self.sizes + -self.sizes % ALIGNMENT
        if masked:
            rooms = torch.full_like(rooms, int(rooms.max()))
        self.rows = int(rooms.sum())
        self.experts = torch.arange(len(sizes)).repeat_interleave(self.sizes)
        padding = rooms - self.sizes
        self.places = torch.arange(sum(sizes)) + (padding.cumsum(0) - padding)[self.experts]

    def _shaped(self, rows: Tensor) -> Tensor:
        return rows.view(len(self.sizes), -1, rows.shape[-1]) if self.masked else rows

    def _padded(self, rows: Tensor) -> Tensor:
        raw = rows.view(torch.uint8)  # fp8 cannot be indexed everywhere
        padded = raw.new_zeros(self.rows, raw.shape[1])
        padded[self.places.to(rows.device)] = raw
        return self._shaped(padded.view(rows.dtype))

    def unpadded(self, out: Tensor) -> Tensor:
        return out.flatten(0, -2)[self.places.to(out.device)]

    def gemm(self, a: Tensor, b: Tensor, *scales: Tensor) -> Ways:
        """The padding is done here, and is not timed."""
        out = self._shaped(a.new_empty(self.rows, b.shape[-1], dtype=torch.bfloat16))
        operands = self._padded(a), b.mT
        if scales:
            operands = (operands[0], _for_tma(self._padded(scales[0]))), (operands[1], scales[1].mT)
        function = f"m_grouped_{'fp8' if scales else 'bf16'}_gemm_nt"
        if self.masked:
            expected = max(len(a) // len(self.sizes), 1)
            return _ways(f"{function}_masked", *operands, out, self.sizes.to(a.device, torch.int32), expected)
        expert_of_row = torch.full((self.rows,), -1).index_put_((self.places,), self.experts)
        return _ways(f"{function}_contiguous", *operands, out, expert_of_row.to(a.device, torch.int32))
