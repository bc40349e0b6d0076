"""Dense products."""

from collections.abc import Callable
from functools import partial

import torch

import tilemint

from ..method import Tensor, Ways, relative_error
from ..peers import cublaslt, deepgemm, quack, vllm
from ..problems import Gemm
from ..row import OURS
from . import Case, Side, one_way, operands
from .operands import Operands

LIMITS = {"f32": 2**-17, "tf32": 2**-10, "int8": 0, "fp8-rows": 2**-6}  # the last has fast accumulation


def _torch_mm(x: Operands, tf32: bool) -> Tensor:
    torch.backends.cuda.matmul.allow_tf32 = tf32
    try:
        return torch.mm(x.a, x.b, out=x.out)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def _torch_scaled_mm(x: Operands) -> Ways:
    return one_way(torch._scaled_mm, x.a, x.b, *x.scales, out_dtype=x.out.dtype, use_fast_accum=True, out=x.out)


def _unpacked(function: Callable[..., Ways], **options: object) -> Callable[[Operands], Ways]:
    return lambda x: function(x.a, x.b, x.out, *x.scales, **options)


def _peers(problem: Gemm) -> list[Side[Operands]]:
    tf32 = problem.format == "tf32"
    lt = Side(cublaslt.NAME, _unpacked(cublaslt.gemm, layout=problem.layout, tf32=tf32))
    mm: Side[Operands] = Side("torch.mm", lambda x: one_way(_torch_mm, x, tf32))
    deep = Side(deepgemm.NAME, _unpacked(deepgemm.gemm), compiles=True)
    cutlass = Side(vllm.SCALED_MM, _unpacked(vllm.scaled_mm))
    return {
        "bf16": [lt, mm, deep, Side(quack.SEARCHED, _unpacked(quack.gemm))],
        "fp8-rows": [
            Side(cublaslt.NAME, _unpacked(cublaslt.gemm_by_rows)),
            Side("torch._scaled_mm", _torch_scaled_mm),
            cutlass,
        ],
        "fp8-blocks": [Side(cublaslt.NAME, _unpacked(cublaslt.gemm_in_blocks)), deep, cutlass],
        "int8": [lt, Side("torch._int_mm", lambda x: one_way(torch._int_mm, x.a, x.b, out=x.out))],
        "int8-rows": [cutlass],
        "f32": [lt, mm],
        "tf32": [lt, mm],
    }[problem.format]


def build(problem: Gemm) -> Case[Operands]:
    def ours(x: Operands) -> Ways:
        options = x.scale_options() | {"tf32": problem.format == "tf32", "fast_sums": problem.format == "fp8-rows"}
        if problem.column_major_scales:
            options["scale_a"] = x.scales[0].T.contiguous().T
        options = operands.with_scratch(tilemint.prepare_gemm, x.a, x.b, out=x.out, **options)
        return one_way(tilemint.gemm, x.a, x.b, **options)

    return Case(
        partial(operands.make, problem.format, problem.m, problem.n, problem.k, problem.layout),
        lambda x: partial(relative_error, reference=operands.exact_product(x.a, x.b, *x.scales)),
        LIMITS.get(problem.format, 2**-8),
        [Side(OURS, ours), *_peers(problem)],
    )
