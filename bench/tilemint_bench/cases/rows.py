"""Softmax and the norms."""

from functools import partial
from typing import NamedTuple

import torch

import tilemint

from ..method import Tensor, normal, relative_error
from ..peers import quack, vllm
from ..problems import RowOperation
from ..row import OURS
from . import Case, Side, one_way

EPS = 1e-6  # which QuACK's recorded calls have


class Rows(NamedTuple):
    x: Tensor
    out: Tensor


def build(problem: RowOperation) -> Case[Rows]:
    operation, shape = problem.operation, (problem.rows, problem.cols)
    parameters = [normal(problem.cols) for _ in range({"softmax": 0, "rms_norm": 1, "layer_norm": 2}[operation])]
    options = {"eps": EPS} if parameters else {}

    def pytorch(x: Tensor, out: Tensor | None = None) -> Tensor:
        if operation == "softmax":
            return torch.softmax(x, -1, out=out)
        typed = [parameter.to(x.dtype) for parameter in parameters]
        return getattr(torch.nn.functional, operation)(x, shape[1:], *typed, eps=EPS)

    sides: list[Side[Rows]] = [
        Side(OURS, lambda r: one_way(getattr(tilemint, operation), r.x, *parameters, out=r.out, **options)),
        Side(quack.NAME, lambda r: quack.row_operation(operation, *r, *parameters)),
        Side(f"torch.{operation}", lambda r: one_way(pytorch, *r)),
    ]
    if operation == "rms_norm":
        sides.append(Side(vllm.RMS_NORM, lambda r: vllm.rms_norm(r.x, r.out, parameters[0], EPS)))
    return Case(
        lambda: Rows(x := normal(*shape), torch.empty_like(x)),
        lambda r: partial(relative_error, reference=pytorch(r.x.double())),
        2**-8,
        sides,
    )
