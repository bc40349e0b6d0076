"""Tells PyTorch's autograd what a call has written. It is imported once the program has passed a PyTorch tensor.

What a call without a derivative computes from a tensor that requires gradients gets a node that raises.
"""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils.weak import WeakTensorKeyDictionary

from ._dropped_history import cut_nodes, guard
from ._errors import InvalidArgumentError

Tensor = Any
Written = Sequence[tuple[Tensor, str]]  # with their names
Cause = tuple[str, str]  # a call, and why it has no backward pass

# A node keeps the graph of its inputs alive, with every activation that the graph saved. In inference without no_grad
# nothing ever frees that, so a KV cache would hold the activations of all steps. Hence a history is cut short after
# this many writes to one tensor, or this many calls that each take the result of the last. What is dropped is guarded.
_MOST_WRITES, _MOST_DEPTH = 8, 1024
_writes = WeakTensorKeyDictionary()

# Bound here, since every direct call uses them.
_is_tracing, _count_modes = torch._C._is_tracing, torch._C._len_torch_dispatch_stack
_is_grad_enabled, _any_requires_grad = torch.is_grad_enabled, torch._C._any_requires_grad
_increment_version = torch._C._increment_version
_PROXY_MODE = torch._C._TorchDispatchModeKey.PROXY


def no_backward(call: str, why: str = "") -> NotImplementedError:
    if call.endswith("_backward"):
        return NotImplementedError(f"{call} has no backward pass itself, so there is no second derivative")
    return NotImplementedError(
        f"{call} has no backward pass{' ' if why else ''}{why}; call it under torch.no_grad(), or in your own "
        "autograd.Function"
    )


def refuse_tangents(call: str, tensors: Sequence[Tensor]) -> None:
    if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise NotImplementedError(
            f"{call} has no forward-mode derivative, but an argument has a tangent; detach it, or define jvp "
            "in your own autograd.Function"
        )


class Overwritten(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, cause: Cause, depth: int, *_: Tensor) -> Tensor:
        context.tilemint_cause, context.tilemint_depth = cause, depth
        context.set_materialize_grads(False)
        context.mark_dirty(tensor)
        return tensor

    @staticmethod
    def backward(context: Any, *_: Tensor) -> Any:
        raise no_backward(*context.tilemint_cause)


def _owner(tensor: Tensor) -> Tensor:
    """The tensor that holds a view's history. PyTorch lets no node write to some views, such as those of unbind()."""
    base = tensor._base
    return tensor if base is None or (tensor.requires_grad and not base.requires_grad) else base


def _leaves(tensors: Sequence[Tensor]) -> list[Tensor]:
    """What a node must reach, for autograd.grad() not to pass it by. Of histories cut earlier, only parameters stay."""
    recent = [tensor for tensor in tensors if tensor.grad_fn is None]
    earlier: list[Tensor] = []
    nodes = [tensor.grad_fn for tensor in tensors if tensor.grad_fn is not None]
    seen = set(nodes)
    while nodes:
        node = nodes.pop()
        for source, _ in node.next_functions:
            if hasattr(source, "variable"):
                (earlier if getattr(node, "tilemint_depth", None) == 0 else recent).append(source.variable)
            elif source is not None and source not in seen:
                seen.add(source)
                nodes.append(source)
    kept = recent + [leaf for leaf in earlier if isinstance(leaf, torch.nn.Parameter)] or earlier
    return list({id(leaf): leaf for leaf in kept}.values())


def _cut_history(cause: Cause, tensor: Tensor, sources: Sequence[Tensor]) -> None:
    leaves = _leaves([*sources, tensor] if tensor.requires_grad else sources)
    guard([tensor, *sources])
    Overwritten.apply(tensor.detach_(), cause, 0, *leaves)
    node = tensor.grad_fn
    node.tilemint_leaves, node.tilemint_name = set(map(id, leaves)), cause[0]
    cut_nodes.add(node)


def _overwrite(cause: Cause, tensor: Tensor, sources: Sequence[Tensor], is_new: bool) -> None:
    writes = 0
    if not is_new:
        writes = _writes[tensor] = _writes.get(tensor, 0) + 1 if tensor.requires_grad else 1
    if writes < _MOST_WRITES:
        depth = 1 + max(getattr(source.grad_fn, "tilemint_depth", 0) for source in sources)
        if depth > _MOST_DEPTH:
            _cut_history(cause, tensor, sources)
        else:
            Overwritten.apply(tensor, cause, depth, *sources)
        return
    # A history once cut stays so: the inputs of a later write may lead back to what was cut off. Finding the leaves
    # walks the graph, so that is repeated ever more seldom, or where a leaf is plainly missing.
    known = getattr(tensor.grad_fn, "tilemint_leaves", None)
    leaves = (id(source) for source in sources if source.grad_fn is None)
    if known is None or writes.bit_count() == 1 or not known.issuperset(leaves):
        _cut_history(cause, tensor, sources)
    else:
        guard(sources)


def is_recorded(tensors: Sequence[Tensor]) -> bool:
    return bool(_is_grad_enabled() and _any_requires_grad(*tensors))


def record_direct_call(function: str, tensors: Sequence[Tensor], values: Mapping[str, Any]) -> tuple[Any, str]:
    """Gives its results with their history; or else None, and why it has no backward pass."""
    before_direct_call(f"tilemint.{function}", tensors, ())
    operators: Any = importlib.import_module("tilemint.torch")  # which is built on the direct calls
    found: tuple[Any, str] = operators._recording.direct_call(function, values)
    return found


def before_direct_call(call: str, tensors: Sequence[Tensor], written: Written) -> Sequence[Tensor]:
    """Refuses what PyTorch could not follow, and gives the tensors that autograd is to track."""
    # A tracer would record a direct call as the making of its empty result.
    if _is_tracing() or (_count_modes() and torch._C._get_dispatch_mode(_PROXY_MODE) is not None):
        raise InvalidArgumentError(
            f"{call} is a direct call, which torch.jit.trace and make_fx cannot record; use the operators of "
            "tilemint.torch"
        )
    if forward_ad._current_level >= 0:
        refuse_tangents(call, tensors)
    return to_track(call, tensors, written) if is_recorded(tensors) else ()


def to_track(call: str, tensors: Sequence[Tensor], written: Written) -> Sequence[Tensor]:
    """Some of the tensors require gradients. It refuses the writes that PyTorch's own operations would."""
    sources = [_owner(tensor) for tensor in tensors if tensor.requires_grad]
    for tensor, name in written:
        if (owner := _owner(tensor)).requires_grad and owner.is_leaf:
            raise InvalidArgumentError(
                f"{call} may write to {name}, but a leaf Variable that requires grad, or a view of one, "
                "cannot be used in an in-place operation; call it under torch.no_grad(), or make a kernel's parameter "
                "const"
            )
        if tensor.is_inference() and tensor.is_floating_point():
            raise InvalidArgumentError(
                f"{call} writes to {name} from tensors that require gradients, but {name} is an inference "
                "tensor; call it under torch.inference_mode() or torch.no_grad()"
            )
    return sources


def after_call(call: str, sources: Sequence[Tensor], written: Written, new: Sequence[int] = (), why: str = "") -> None:
    """`new` has the ids of the results that the call made."""
    for tensor, _ in written:
        if id(tensor) not in new:
            _increment_version((tensor,))
    if not sources:
        return
    owners = {}
    for tensor, name in written:
        owner = _owner(tensor)
        if name != "scratch" and (owner.is_floating_point() or owner.is_complex()):
            owners[id(owner)] = owner, id(tensor) in new
            if owner is not tensor:  # so that PyTorch's own operations still take this view
                torch._C._autograd._set_creation_meta(tensor, torch._C._autograd.CreationMeta.DEFAULT)
    for owner, is_new in owners.values():
        _overwrite((call, why), owner, sources, is_new)
