"""The operators in vLLM's own shared object."""

import functools
from typing import Any

import torch

from ..method import Tensor, Ways
from ..problems import GROUP_SIZES
from . import MissingError, archive

SCALED_MM, RMS_NORM = "CUTLASS scaled_mm (vLLM's build)", "vLLM rms_norm"
MACHETE, MARLIN = "Machete (vLLM's build)", "Marlin (vLLM's build)"

_TYPE_IDS = {"int4": 0x4_0000_0010_0400, "mxfp4": 0x2_0000_0001_0102}  # of its uint4b8 and float4_e2m1f

# How Marlin adds the parts of a split k, as `use_atomic_add` and `use_fp32_reduce`. The first is vLLM's default.
_MARLIN_REDUCTIONS = {"f32 reduce": (False, True), "bf16 reduce": (False, False), "atomic add": (True, True)}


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


def machete(a: Tensor, words: Tensor, scales: Tensor) -> Ways:
    """Of the int4 words and scales of `checkpoints.Checkpoint`: its heuristic's schedule, and each that it has."""
    operators, type_id = _operators(), _TYPE_IDS["int4"]
    if len(words) % 128:
        raise MissingError("it needs an n that is a multiple of 128")
    weights = operators.machete_prepack_B(words.T, a.dtype, type_id, scales.dtype)
    arguments = a, weights, type_id, None, scales.T.contiguous(), None, GROUP_SIZES["int4"], None, None
    schedules = operators.machete_supported_schedules(a.dtype, type_id, scales.dtype, None, None, None, None)
    return {
        schedule or "heuristic": functools.partial(operators.machete_mm, *arguments, schedule)
        for schedule in (None, *schedules)
    }


def _marlin_scales(format: str, scales: Tensor) -> Tensor:
    """[groups, n], with each 8x8 of a row transposed. Scales of one byte also swap the middle two of every four."""
    raw = scales.view(torch.uint8) if format == "mxfp4" else scales
    permuted = raw.T.reshape(-1, 8, 8).mT
    if format == "mxfp4":
        permuted = permuted.reshape(-1, 2, 2).mT
    return permuted.reshape(-1, len(scales)).view(scales.dtype)


def marlin(format: str, a: Tensor, words: Tensor, scales: Tensor) -> Ways:
    """The words and scales are those of `checkpoints.Checkpoint`."""
    operators, (m, k), n = _operators(), a.shape, len(words)
    weights = operators.gptq_marlin_repack(words.T.contiguous(), words.new_empty(0), k, n, 4, False)
    locks = words.new_zeros(torch.cuda.get_device_properties(0).multi_processor_count)
    tensors = a, None, weights, None, _marlin_scales(format, scales), None, None, None, None, None, locks
    return {
        way: functools.partial(operators.marlin_gemm, *tensors, _TYPE_IDS[format], m, n, k, True, *reduction, False)
        for way, reduction in _MARLIN_REDUCTIONS.items()
    }
