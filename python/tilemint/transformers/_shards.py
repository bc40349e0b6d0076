"""Tensor parallelism: a rank computes on its shards of the weights, which are DTensors, and all-reduces a block."""

from collections.abc import Sequence
from typing import Any

import torch

from .._frameworks import Tensor


def is_dtensor(tensor: Tensor) -> bool:
    return hasattr(tensor, "placements")


def local(tensor: Tensor) -> Tensor:
    return tensor.to_local() if is_dtensor(tensor) else tensor


def sharded_dimension(tensor: Tensor) -> int | None:
    """-1 for a placement that no layer takes."""
    if not is_dtensor(tensor) or all(placement.is_replicate() for placement in tensor.placements):
        return None
    first, *others = tensor.placements
    return -1 if others or first.is_partial() else int(first.dim % tensor.dim())


def is_column_then_row_parallel(columns: Sequence[Any], row: Any) -> bool:
    """Whether these linear layers are all whole, or else sharded as in Megatron-LM."""
    found = [sharded_dimension(linear.weight) for linear in (*columns, row)]
    return found in ([None] * len(found), [0] * len(columns) + [1])


def rank_in(weight: Tensor) -> int:
    return int(weight.device_mesh.get_local_rank())


def all_reduced(partial: Tensor, weight: Tensor, residual: Tensor | None) -> Tensor:
    """The residual comes last, or each step of the reduction would round at its magnitude."""
    torch.distributed.all_reduce(partial, group=weight.device_mesh.get_group())
    return partial if residual is None else partial + residual
