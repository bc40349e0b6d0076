"""For each operator that has a backward pass: what its forward pass keeps, and how the gradients follow from that.

All of it is calls of operators, so torch.compile can trace it. Arguments go by the operators' names, and are left out
where they have their defaults.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from . import _operations
from ._frameworks import Tensor

ops = torch.ops.tilemint
Arguments = dict[str, Any]
Gradients = dict[str, Tensor]

_ACTIVATIONS = {
    None: "{0}",
    "relu": "({0} < 0 ? 0 : {0})",
    "silu": "{0} / (1 + exp(-{0}))",
    "gelu": "{0} / 2 * erfc({0} * decltype({0})(-0.7071067811865476))",
    "gelu_tanh": "{0} / (1 + exp(-{0} * (200000 + 8943 * {0} * {0}) / decltype({0})(125331.41373155002)))",
}


@functools.cache
def parameters_of(name: str) -> dict[str, Any]:
    """Of an operator, with their defaults."""
    return {one.name: one.default_value for one in getattr(ops, name).default._schema.arguments}


def _only(arguments: Arguments, names: Sequence[str]) -> Arguments:
    return {name: arguments[name] for name in names if name in arguments}


def _without(arguments: Arguments, *names: str) -> Arguments:
    return {name: value for name, value in arguments.items() if name not in names}


def _stand_in(tensor: Tensor) -> Tensor:
    """For a tensor of which a backward pass needs only the shape and the type."""
    return tensor.new_empty(()).expand(tensor.shape)


class Derivative:
    """By default, the operator's backward pass takes the gradient of its result, and those of its own arguments."""

    def __init__(self, name: str, inputs: Sequence[str], *, refused: Sequence[str] = (), backward: str = "") -> None:
        self.name, self.inputs, self._refused = name, inputs, refused
        self._backward = backward or f"{name}_backward"

    def obstacle(self, arguments: Arguments) -> str | None:
        """What keeps this call from having a backward pass, in words that follow those."""
        for name, value in arguments.items():
            if name in self._refused and (isinstance(value, torch.Tensor) or value):
                return f"with the option {name}"
            if isinstance(value, torch.Tensor) and value.requires_grad:
                if name not in self.inputs:
                    return f"for its {name}"
                if value.element_size() == 1:
                    return f"for an 8-bit {name}"
        return None

    def prepared(self, arguments: Arguments) -> Arguments:
        """It may first do some of the work with other operators, which autograd records."""
        return arguments

    def forward(self, arguments: Arguments, wrt: Sequence[str]) -> tuple[Any, Arguments]:
        """Gives the results, and what to keep. `wrt` has the inputs that require gradients."""
        return getattr(ops, self.name)(**arguments), self._taken(arguments)

    def backward(self, kept: Arguments, incoming: Sequence[Tensor], wrt: Sequence[str]) -> Gradients:
        """`incoming` has the gradient of each result, or None for one that was not used."""
        return dict(zip(wrt, getattr(ops, self._backward)(incoming[0], **kept, wrt=list(wrt)), strict=True))

    def _taken(self, arguments: Arguments) -> Arguments:
        return _only(arguments, list(parameters_of(self._backward)))


class _Product(Derivative):
    def __init__(self, name: str) -> None:
        inputs = "a", "b", "c", "bias", "gate", "gate_bias", "residual", "norm_weight"
        super().__init__(name, inputs, refused=("epilogue", "scale_a", "scale_b"))

    def obstacle(self, arguments: Arguments) -> str | None:
        is_narrow = arguments["a"].element_size() == 1 or arguments.get("out_dtype", torch.float32).itemsize == 1
        return "with 8-bit activations" if is_narrow else super().obstacle(arguments)

    def prepared(self, arguments: Arguments) -> Arguments:
        if "norm_weight" not in arguments or arguments["norm_weight"].shape != arguments["a"].shape[-1:]:
            return arguments
        norm = {name.removeprefix("norm_"): value for name, value in arguments.items() if name.startswith("norm_")}
        return _without(arguments, *(f"norm_{name}" for name in norm)) | {"a": ops.rms_norm(arguments["a"], **norm)}

    def forward(self, arguments: Arguments, wrt: Sequence[str]) -> tuple[Any, Arguments]:
        kept, activation = self._taken(arguments), arguments.get("activation")
        has_steps = activation is not None or "gate" in arguments
        if has_steps and self.name == "gemm" and activation in _ACTIVATIONS:
            result, before = self._in_steps(arguments)
            kept, has_steps = kept | before, False
        else:
            result = getattr(ops, self.name)(**arguments)
        unread = ["residual", *([] if has_steps else ["c", "bias", "gate_bias"])]
        unread += [] if has_steps or "b" in wrt or "gate" in wrt else ["a"]
        return result, kept | {name: _stand_in(kept[name]) for name in unread if name in kept}

    @staticmethod
    def _in_steps(arguments: Arguments) -> tuple[Tensor, Arguments]:
        """What goes into the activation is kept, which costs less than computing it again."""
        linear = _without(arguments, "activation", "gate", "gate_bias", "residual")
        before = {"value_before": ops.gemm(**linear)}
        expression = _ACTIVATIONS[arguments.get("activation")].format("value_before")
        if "gate" in arguments:
            of_gate = _without(linear, "beta", "c") | {"b": arguments["gate"], "bias": arguments.get("gate_bias")}
            before["gate_before"] = ops.gemm(**of_gate)
            expression = expression.replace("value_before", "gate_before") + " * value_before"
        operands = before | _only(arguments, ["residual"])
        expression += " + residual" * ("residual" in operands)
        dtype = before["value_before"].dtype
        return ops.map(expression, list(operands), list(operands.values()), out_dtype=dtype), before

    def backward(self, kept: Arguments, incoming: Sequence[Tensor], wrt: Sequence[str]) -> Gradients:
        passed = {"residual": incoming[0]} if self.name == "gemm" and "residual" in wrt else {}
        rest = [name for name in wrt if name not in passed]
        return passed | (super().backward(kept, incoming, rest) if rest else {})


class _Attention(Derivative):
    def __init__(self, name: str) -> None:
        refused = "score", "mask", "page_table", "cache_rows"
        super().__init__(name, ("q", "k", "v", "sinks"), refused=refused, backward="attention_backward")

    def obstacle(self, arguments: Arguments) -> str | None:
        k, v = arguments["k"], arguments["v"]
        if k.element_size() == 1 or any(one.dim() > 0 and one.shape[-1] > 256 for one in (k, v)):
            return "with fp8, or with heads of over 256"
        return super().obstacle(arguments)

    def forward(self, arguments: Arguments, wrt: Sequence[str]) -> tuple[Any, Arguments]:
        out, lse = ops.attention_with_lse(**arguments)
        return out if self.name == "attention" else (out, lse), self._taken(arguments) | {"out": out, "lse": lse}

    def backward(self, kept: Arguments, incoming: Sequence[Tensor], wrt: Sequence[str]) -> Gradients:
        grad_out, grad_lse = (*incoming, None)[:2]
        grad_out = torch.zeros_like(kept["out"]) if grad_out is None else grad_out
        names = ["q", "k", "v", *(["sinks"] if "sinks" in wrt else [])]  # it makes the first three anyway
        return super().backward(kept | {"grad_lse": grad_lse}, [grad_out], names)


class _Softmax(Derivative):
    def forward(self, arguments: Arguments, wrt: Sequence[str]) -> tuple[Any, Arguments]:
        out = ops.softmax(**arguments)
        return out, {"out": out}


class _AddRmsNorm(Derivative):
    def forward(self, arguments: Arguments, wrt: Sequence[str]) -> tuple[Any, Arguments]:
        out, total = ops.add_rms_norm(**arguments)
        return (out, total), self._taken(arguments) | {"x": total}

    def backward(self, kept: Arguments, incoming: Sequence[Tensor], wrt: Sequence[str]) -> Gradients:
        grad_out, grad_sum = incoming
        found = {"x": grad_sum}
        if grad_out is not None:
            found = super().backward(kept | {"grad_sum": grad_sum}, incoming, ["x", *{"weight"}.intersection(wrt)])
        return found | {"residual": found["x"]}


class _Rope(Derivative):
    def forward(self, arguments: Arguments, wrt: Sequence[str]) -> tuple[Any, Arguments]:
        return ops.rope(**arguments), _without(arguments, "x")

    def backward(self, kept: Arguments, incoming: Sequence[Tensor], wrt: Sequence[str]) -> Gradients:
        return {"x": ops.rope(incoming[0], **kept | {"inverse": not kept.get("inverse", False)})}


class _Experts(Derivative):
    """The router's bias only chooses, so it has no gradient."""

    def forward(self, arguments: Arguments, wrt: Sequence[str]) -> tuple[Any, Arguments]:
        return ops.moe(**arguments), self._taken(arguments) | _only(arguments, ["up_scale", "gate_scale", "down_scale"])

    def backward(self, kept: Arguments, incoming: Sequence[Tensor], wrt: Sequence[str]) -> Gradients:
        given = self._taken(kept)
        for name in ("up", "gate", "down"):
            if (scales := kept.get(f"{name}_scale")) is not None:
                blocks = kept[name].unflatten(2, (-1, 128)).unflatten(1, (-1, 128))
                given[name] = (
                    (blocks.float() * scales[:, :, None, :, None]).to(kept["x"].dtype).reshape(kept[name].shape)
                )
        rest = [name for name in wrt if name not in ("residual", "router_bias")]
        return {"residual": incoming[0]} | (super().backward(given, incoming, rest) if rest else {})


def _scaled_in_place(x: Tensor, factor: Tensor) -> Tensor:
    """PyTorch would round the factor to the type of x, and take four times as long."""
    return _operations.map("x * factor", x=x, factor=factor, out=x)


class _LinearLoss(Derivative):
    """The forward pass finds the gradients while it has the logits, and the backward pass only scales them.

    That does not work with a loss for each row, nor in f16, whose gradients underflow until they are scaled."""

    def forward(self, arguments: Arguments, wrt: Sequence[str]) -> tuple[Any, Arguments]:
        if arguments.get("reduction") == "none" or arguments["x"].dtype == torch.float16:
            return super().forward(arguments, wrt)
        with_gradients = (
            ops.linear_cross_entropy_with_grads if "weight" in wrt else ops.linear_cross_entropy_with_grad_x
        )
        loss, *found = with_gradients(**arguments)
        early = dict(zip(("x", "weight"), found, strict=False))
        if type(loss) is not torch.Tensor:  # a compiler reuses their memory by itself
            return loss, {f"early_{name}": gradient for name, gradient in early.items()}
        return loss, self._taken(arguments) | {"early": early}

    def backward(self, kept: Arguments, incoming: Sequence[Tensor], wrt: Sequence[str]) -> Gradients:
        if "early_x" in kept:
            return {name: kept[f"early_{name}"] * incoming[0] for name in wrt}
        early = kept.get("early")
        if not early or torch.is_grad_enabled():  # a second pass, or one that autograd records
            return super().backward(self._taken(kept), incoming, wrt)
        found = {name: _scaled_in_place(early[name], incoming[0]) for name in wrt}
        early.clear()
        return found


_OF_EXPERTS = "x", "router_logits", "up", "down", "gate", "up_bias", "gate_bias", "down_bias", "residual", "router_bias"
DERIVATIVES = {
    one.name: one
    for one in (
        _Product("gemm"),
        _Product("grouped_gemm"),
        _Attention("attention"),
        _Attention("attention_with_lse"),
        _Softmax("softmax", ["x"]),
        Derivative("rms_norm", ["x", "weight"]),
        _AddRmsNorm("add_rms_norm", ["x", "residual", "weight"], backward="rms_norm_backward"),
        Derivative("layer_norm", ["x", "weight", "bias"]),
        _Rope("rope", ["x"]),
        _Experts("moe", _OF_EXPERTS),
        Derivative("cross_entropy", ["logits"]),
        _LinearLoss("linear_cross_entropy", ["x", "weight"]),
    )
}
