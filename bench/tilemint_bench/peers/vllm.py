"""The operators in vLLM's own shared object."""

import functools
from typing import Any

import torch

from ..method import Tensor, Ways
from . import archive

SCALED_MM, RMS_NORM = "CUTLASS scaled_mm (vLLM's build)", "vLLM rms_norm"


@functools.cache
def _operators() -> Any:
    torch.ops.load_library(archive.find("vllm") / "_C_stable_libtorch.abi3.so")
    return torch.ops._C


def _ways(operator: str, out: Tensor, *arguments: object) -> Ways:
    call = getattr(_operators(), operator)

    def run() -> Tensor:
        call(out, *arguments)
        return out

    return {operator: run}


def scaled_mm(a: Tensor, b: Tensor, out: Tensor, scale_a: Tensor, scale_b: Tensor) -> Ways:
    """It reads a's block scales as column-major, whatever their strides."""
    return _ways("cutlass_scaled_mm", out, a, b, scale_a.T.contiguous().T, scale_b, None)


def rms_norm(x: Tensor, out: Tensor, weight: Tensor, eps: float) -> Ways:
    return _ways("rms_norm", out, x, weight, eps)
