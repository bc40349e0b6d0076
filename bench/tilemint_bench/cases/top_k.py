"""Unsorted top-k of each row."""

from collections.abc import Callable
from typing import NamedTuple

import torch

import tilemint

from ..method import Tensor, normal, scratch
from ..peers import flashinfer
from ..problems import TopK
from ..row import OURS
from . import Case, Side, one_way


class Selection(NamedTuple):
    x: Tensor
    values: Tensor
    indices: Tensor


def build(problem: TopK) -> Case[Selection]:
    k = problem.k

    def make() -> Selection:
        x = normal(problem.rows, problem.cols, dtype=torch.float32)
        return Selection(x, x.new_empty(len(x), k), x.new_empty(len(x), k, dtype=torch.int64))

    def reference(s: Selection) -> Callable[[tuple[Tensor, Tensor]], float]:
        largest = s.x.topk(k).values

        def share_of_wrong_rows(result: tuple[Tensor, Tensor]) -> float:
            values, indices = result
            within = indices.clamp(0, problem.cols - 1)
            right = (values.sort(descending=True).values == largest) & (s.x.gather(1, within) == values)
            distinct = (indices.sort().values.diff() != 0).all(1)
            return int((~((right & (within == indices)).all(1) & distinct)).sum()) / problem.rows

        return share_of_wrong_rows

    sides: list[Side[Selection]] = [
        Side(OURS, lambda s: one_way(tilemint.top_k, s.x, k, sorted=False, out=s[1:], scratch=scratch())),
        Side(flashinfer.NAME, lambda s: flashinfer.top_k(*s)),
        Side("torch.topk", lambda s: one_way(torch.topk, s.x, k, sorted=False, out=s[1:])),
    ]
    return Case(make, reference, 0, sides)
