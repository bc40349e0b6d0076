"""Products of bf16 activations and 4-bit weights.

We and the peers quantise the same normal weights, and each is checked against the values that its own stand for.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import tilemint

from ..method import Tensor, Ways, normal, relative_error
from ..peers import humming, vllm
from ..problems import GROUP_SIZES, WeightOnlyGemm
from ..row import OURS
from . import Case, Side, checkpoints, one_way, operands


class Inputs(NamedTuple):
    a: Tensor
    out: Tensor
    packed: Any  # ours
    checkpoint: checkpoints.Checkpoint  # the peers'


def pack(weights: Tensor, format: str) -> Any:
    if format == "int4":
        return tilemint.quantize_weights(weights, "int4", group=GROUP_SIZES[format])
    return tilemint.quantize_weights(weights, "mxfp4")


def _make(problem: WeightOnlyGemm) -> Inputs:
    a, weights = normal(problem.m, problem.k), normal(problem.n, problem.k)
    out = a.new_empty(problem.m, problem.n)
    return Inputs(a, out, pack(weights, problem.format), checkpoints.quantize(weights, problem.format))


def _error_from(a: Tensor, weights: Any) -> Callable[[Tensor], float]:
    return partial(relative_error, reference=operands.exact_product(a, weights.dequantize().T))


def _ours(x: Inputs) -> Ways:
    options = operands.with_scratch(tilemint.prepare_gemm, x.a, x.packed.T, out=x.out)
    return one_way(tilemint.gemm, x.a, x.packed.T, **options)


def _peers(format: str) -> list[Side[Inputs]]:
    def reference(x: Inputs) -> Callable[[Tensor], float]:
        return _error_from(x.a, x.checkpoint)

    binds: dict[str, Callable[[Inputs], Ways]] = {
        humming.NAME: lambda x: humming.gemm(format, x.a, x.checkpoint.words, x.checkpoint.scales, x.out),
        vllm.MARLIN: lambda x: vllm.marlin(format, x.a, x.checkpoint.words, x.checkpoint.scales),
    }
    if format == "int4":
        binds[vllm.MACHETE] = lambda x: vllm.machete(x.a, x.checkpoint.words, x.checkpoint.scales)
    return [Side(name, bind, reference=reference) for name, bind in binds.items()]


def build(problem: WeightOnlyGemm) -> Case[Inputs]:
    sides = [Side(OURS, _ours), *_peers(problem.format)]
    # Humming and Marlin can add dozens of parts of a split k in bf16.
    return Case(partial(_make, problem), lambda x: _error_from(x.a, x.packed), 2**-8, sides, leeway=4)
