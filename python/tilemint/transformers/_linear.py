"""Products with the weights of linear layers, which may be packed or sharded."""

from collections.abc import Sequence
from typing import Any

import torch

from .._frameworks import Tensor
from ._packed import PackedLinear
from ._shards import all_reduced, local, rank_in, sharded_dimension

ops = torch.ops.tilemint


def _operand(module: Any) -> Tensor:
    return module.matrix.data if isinstance(module, PackedLinear) else local(module.weight).T


def _layout(module: Any) -> int | None:
    return module.matrix.layout if isinstance(module, PackedLinear) else None


def linear(x: Tensor, module: Any, *, gate: Any = None, residual: Tensor | None = None, **options: Any) -> Tensor:
    """`gate` is another linear layer."""
    if gate is not None:
        options.update(gate=_operand(gate), gate_bias=local(gate.bias))
    if sharded_dimension(getattr(module, "weight", None)) == 1:
        bias = local(module.bias) if rank_in(module.weight) == 0 else None
        return all_reduced(ops.gemm(x, _operand(module), bias=bias, **options), module.weight, residual)
    return ops.gemm(x, _operand(module), weights=_layout(module), bias=local(module.bias), residual=residual, **options)


def _are_adjacent(tensors: Sequence[Tensor]) -> bool:
    first, offset = tensors[0], tensors[0].storage_offset()
    for tensor in tensors:
        is_beside = tensor.untyped_storage().data_ptr() == first.untyped_storage().data_ptr()
        if not (is_beside and tensor.storage_offset() == offset and tensor.is_contiguous()):
            return False
        offset += tensor.numel()
    return True


def _can_move(tensor: Tensor) -> bool:
    """A capture would only record the copy."""
    return not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def joined(parameters: Sequence[Tensor]) -> Tensor | None:
    """Their rows as one tensor, of which they become views.

    Nothing else is kept, so no change to a parameter can leave a stale copy behind."""
    with torch.no_grad():
        parts = [local(parameter) for parameter in parameters]
    if not _are_adjacent(parts):
        if not _can_move(parts[0]):
            return None
        with torch.inference_mode(parts[0].is_inference()), torch.no_grad():
            for part, view in zip(parts, torch.cat(parts).split([len(part) for part in parts]), strict=True):
                part.data = view
        if parts[0].is_cuda:
            torch.cuda.current_stream(parts[0].device).synchronize()  # the next product may load them early
    first = local(parameters[0])
    return first.as_strided((sum(len(part) for part in parts), *first.shape[1:]), first.stride())


def projections(x: Tensor, modules: Sequence[Any], **options: Any) -> Sequence[Tensor]:
    """The results of several linear layers, from one product where that can be had. It takes the options."""
    first, biases = modules[0], [module.bias for module in modules if module.bias is not None]
    is_traced = torch.compiler.is_compiling()  # a traced graph cannot know where its inputs will lie
    if isinstance(first, PackedLinear):
        bias = None if not biases or is_traced else joined(biases)
        bias = torch.cat(biases) if biases and bias is None else bias
        whole = ops.gemm(x, first.matrix.data, weights=first.matrix.layout, bias=bias, **options)
        return list(whole.split([module.out_features for module in modules], -1))
    if not is_traced and len(biases) in (0, len(modules)):
        weight, bias = joined([module.weight for module in modules]), joined(biases) if biases else None
        if weight is not None and (bias is not None or not biases):
            return list(
                ops.gemm(x, weight.T, bias=bias, **options).split([len(local(one.weight)) for one in modules], -1)
            )
    if "norm_weight" in options:
        x = ops.rms_norm(x, options["norm_weight"], options["norm_eps"], zero_centered=options["norm_zero_centered"])
    return [linear(x, module) for module in modules]
