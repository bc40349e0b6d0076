"""Products with the weights of linear layers, which may be packed or sharded."""

from collections.abc import Sequence
from typing import Any

import torch

from .._frameworks import Tensor
from ._lora import adapted, base_of, has_adapters
from ._packed import PackedLinear
from ._shards import all_reduced, local, rank_in, sharded_dimension

ops = torch.ops.tilemint


def _operand(module: Any) -> Tensor:
    return module.matrix.data if isinstance(module, PackedLinear) else local(module.weight).T


def _layout(module: Any) -> int | None:
    return module.matrix.layout if isinstance(module, PackedLinear) else None


def normalized(x: Tensor, options: dict[str, Any]) -> Tensor:
    """Takes the norm out of the options of a product, if they have one, and applies it."""
    norm = {name.removeprefix("norm_"): options.pop(name) for name in list(options) if name.startswith("norm_")}
    return ops.rms_norm(x, **norm) if norm else x


def linear(x: Tensor, module: Any, *, gate: Any = None, residual: Tensor | None = None, **options: Any) -> Tensor:
    """`gate` is another linear layer. With adapters there is neither a gate nor an activation."""
    if has_adapters(module):
        x = normalized(x, options)
        result = adapted(linear(x, base_of(module), **options), x, module)
        return result if residual is None else result + residual
    module, gate = base_of(module), base_of(gate)
    if gate is not None:
        options.update(gate=_operand(gate), gate_bias=local(gate.bias))
    if sharded_dimension(module.weight) == 1:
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


def _as_one(parameters: Sequence[Tensor]) -> Tensor | None:
    """A traced graph cannot know where its inputs will lie. And training leaves them where they are, since FSDP and
    optimisers may have put them there."""
    if torch.is_grad_enabled():
        return torch.cat(list(parameters))
    return None if torch.compiler.is_compiling() else joined(parameters)


def projections(x: Tensor, modules: Sequence[Any], **options: Any) -> Sequence[Tensor]:
    """The results of several linear layers, from one product where that can be had. It takes the options."""
    if any(map(has_adapters, modules)):
        x = normalized(x, options)
        results = projections(x, [base_of(module) for module in modules], **options)
        return [adapted(result, x, module) for result, module in zip(results, modules, strict=True)]
    modules = [base_of(module) for module in modules]
    first, biases = modules[0], [module.bias for module in modules if module.bias is not None]
    if isinstance(first, PackedLinear):
        bias = _as_one(biases) if biases else None
        bias = torch.cat(biases) if biases and bias is None else bias
        whole = ops.gemm(x, first.matrix.data, weights=first.matrix.layout, bias=bias, **options)
        return list(whole.split([module.out_features for module in modules], -1))
    if len(biases) in (0, len(modules)):
        weight, bias = _as_one([module.weight for module in modules]), _as_one(biases) if biases else None
        if weight is not None and (bias is not None or not biases):
            return list(
                ops.gemm(x, weight.T, bias=bias, **options).split([len(local(one.weight)) for one in modules], -1)
            )
    x = normalized(x, options)
    return [linear(x, module) for module in modules]
