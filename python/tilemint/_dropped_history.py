"""Guards the nodes that a cut has dropped from a tensor's history; see _autograd.py.

A plain backward() needs no guard: if it reaches the tensor, it runs the node that raises. But autograd.grad() and
backward(inputs=...) run only the nodes that lead to their inputs, and would pass that one by once the way is gone. So
a dropped node that the program still holds raises in such a pass, for as long as a cut history exists.
"""

import functools
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils.hooks import unserializable_hook

cut_nodes: weakref.WeakSet[Any] = weakref.WeakSet()


def _is_selective_pass() -> bool:
    """PyTorch says so only while a node runs. Where the pass ends at a node instead, none behind it will run."""
    if not torch.autograd._is_checkpoint_valid():
        return True
    node = torch._C._current_autograd_node()
    behind = [source for source, _ in node.next_functions if source is not None]
    try:
        return not torch._C._will_engine_execute_node(behind[0] if behind else node)
    except RuntimeError:  # the question is refused for a leaf whose gradient autograd.grad() gives
        return True


def _refuse_selective_pass(_: Any) -> None:
    if cut_nodes and _is_selective_pass():
        for node in cut_nodes:
            raise NotImplementedError(
                f"{node.tilemint_name} has no backward pass, and this gradient may depend on one of its many calls "
                "outside torch.no_grad(); call it under that, or in your own autograd.Function"
            )


unserializable_hook(_refuse_selective_pass)  # so that torch.save leaves it out of a guarded leaf without a warning


@functools.cache
def _hooks() -> Any:
    """A node takes a tensor's hooks. Unlike its own, those also run where a pass ends at the node."""
    tensor = torch.empty(0, requires_grad=True, device="cpu")
    tensor.register_hook(_refuse_selective_pass)
    return tensor


def guard(tensors: Iterable[Any]) -> None:
    """For the nodes of these tensors' histories, before they are dropped. Each node is visited once in its life."""
    nodes = [tensor.grad_fn for tensor in tensors]
    while nodes:
        node = nodes.pop()
        if hasattr(node, "variable"):
            _guard_leaf(node.variable)
        elif node is not None and "tilemint" not in node.metadata:
            node.metadata["tilemint"] = True
            node._register_hook_dict(_hooks())
            nodes += (source for source, _ in node.next_functions)


def _guard_leaf(leaf: Any) -> None:
    if leaf.requires_grad and _refuse_selective_pass not in (leaf._backward_hooks or {}).values():
        leaf.register_hook(_refuse_selective_pass)
