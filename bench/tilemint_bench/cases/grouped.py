"""Grouped products."""

import itertools
from collections.abc import Callable
from functools import partial

import torch

import tilemint

from .. import method
from ..method import Tensor, Ways, relative_error
from ..peers import deepgemm, quack
from ..problems import GroupedGemm
from ..row import OURS
from . import Case, Side, one_way, operands
from .operands import Operands


def _deepgemm(name: str, layout: deepgemm.GroupedLayout) -> Side[Operands]:
    return Side(name, lambda x: layout.gemm(x.a, x.b, *x.scales), layout.unpadded, compiles=True)


def build(problem: GroupedGemm) -> Case[Operands]:
    starts = [0, *itertools.accumulate(problem.sizes)]
    offsets = torch.tensor(starts, device=method.DEVICE, dtype=torch.int32)

    def reference(x: Operands) -> Callable[[Tensor], float]:
        products = []
        for expert, rows in enumerate(itertools.starmap(slice, itertools.pairwise(starts))):
            scales = (x.scales[0][rows], x.scales[1][expert]) if x.scales else ()
            products.append(operands.exact_product(x.a[rows], x.b[expert], *scales))
        return partial(relative_error, reference=torch.cat(products))

    def ours(x: Operands) -> Ways:
        tensors = x.a, x.b, offsets
        options = operands.with_scratch(tilemint.prepare_grouped_gemm, *tensors, out=x.out, **x.scale_options())
        return one_way(tilemint.grouped_gemm, *tensors, **options)

    sides = [
        Side(OURS, ours),
        _deepgemm(deepgemm.CONTIGUOUS, deepgemm.GroupedLayout(problem.sizes, masked=False)),
        _deepgemm(deepgemm.MASKED, deepgemm.GroupedLayout(problem.sizes, masked=True)),
    ]
    if problem.format == "bf16":
        sides.append(Side(quack.SEARCHED, lambda x: quack.gemm(x.a, x.b, x.out, offsets)))
        sides.append(Side("torch._grouped_mm", lambda x: one_way(torch._grouped_mm, x.a, x.b, offsets[1:].clone())))
    make = partial(operands.make, problem.format, problem.m, problem.n, problem.k, experts=len(problem.sizes))
    return Case(make, reference, 2**-8, sides)
