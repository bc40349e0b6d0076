"""Records a call that has a derivative in autograd's graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ._derivatives import DERIVATIVES, Arguments, Derivative, ops, parameters_of
from ._frameworks import Tensor

_RESULTS = "out", "lse", "sum", "scratch", "zero_outside", "clear_lse_outside", "extras"
_NUMBERS = "q_scale_value", "k_scale_value", "v_scale_value"


class Recorded(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, derivative: Derivative, others: Arguments, names: Sequence[str], *tensors: Tensor) -> Any:
        context.wrt = [name for name, is_needed in zip(names, context.needs_input_grad[3:], strict=True) if is_needed]
        results, kept = derivative.forward(others | dict(zip(names, tensors, strict=True)), context.wrt)
        saved, context.others = _parted(kept)
        context.derivative, context.names, context.saved_names = derivative, names, list(saved)
        context.save_for_backward(*saved.values())
        context.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(context: Any, *incoming: Tensor) -> tuple[Tensor, ...]:
        found = {}
        if any(one is not None for one in incoming):
            kept = context.others | dict(zip(context.saved_names, context.saved_tensors, strict=True))
            found = context.derivative.backward(kept, incoming, context.wrt)
        return None, None, None, *(found.get(name) if name in context.wrt else None for name in context.names)


def _parted(arguments: Arguments) -> tuple[Arguments, Arguments]:
    """The tensors, and the rest."""
    tensors = {name: value for name, value in arguments.items() if isinstance(value, torch.Tensor)}
    return tensors, {name: value for name, value in arguments.items() if name not in tensors}


def record(derivative: Derivative, arguments: Arguments) -> Any:
    tensors, others = _parted(derivative.prepared(arguments))
    return Recorded.apply(derivative, others, list(tensors), *tensors.values())


def _as_operator(function: str, values: Mapping[str, Any]) -> tuple[str, Arguments, str]:
    """The operator that does what a direct call with these values does, and its arguments; or else why none does."""
    name = "attention_with_lse" if function == "attention" and values["lse"] is not None else function
    name = "add_rms_norm" if function == "rms_norm" and values["residual"] is not None else name
    parameters, arguments = parameters_of(name), {}
    for given, value in values.items():
        own = "attn_mask" if given == "mask" else given
        if value is None or given in _RESULTS or (given in _NUMBERS and value == 1):
            continue
        if given == "seed_value":
            arguments["seed"] = values["q"].new_full((1,), value, dtype=torch.int64)
        elif own not in parameters or not isinstance(value, torch.Tensor | int | float | str):
            is_foreign = own in parameters and hasattr(value, "__dlpack__")
            return name, {}, f"with a {given} that is not PyTorch's" if is_foreign else f"with the option {given}"
        elif isinstance(value, torch.Tensor) or value != parameters[own]:
            arguments[own] = value
    return name, arguments | ({"out_dtype": values["out"].dtype} if "out_dtype" in parameters else {}), ""


def direct_call(function: str, values: Mapping[str, Any]) -> tuple[Any, str]:
    """Gives its results with their history; or else None, and why it has no backward pass."""
    name, arguments, why = _as_operator(function, values)
    if why := why or DERIVATIVES[name].obstacle(arguments) or "":
        return None, why.replace("attn_mask", "mask")
    with torch._C._DisableAutocast():
        results = getattr(ops, name)(**arguments)
    return tuple(one.contiguous() for one in results) if isinstance(results, tuple) else results.contiguous(), ""
