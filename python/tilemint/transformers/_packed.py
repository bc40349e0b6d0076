"""Modules with packed weights, in place of linear layers and of experts. They save the stock layout."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from .._frameworks import Tensor
from .._weights import PackedWeights

ops = torch.ops.tilemint
Quantize = Callable[[Tensor], PackedWeights]


class Matrix(nn.Module):
    """Several projections may share one."""

    def __init__(self, weight: Tensor, quantize: Quantize) -> None:
        super().__init__()
        packed = quantize(weight.detach())
        self.layout = packed.layout
        self.register_buffer("data", packed.data, persistent=False)
        self.register_buffer("like", weight.new_empty(0), persistent=False)  # follows the model's type

    def dequantized(self) -> Tensor:
        return PackedWeights(self.data, self.layout).dequantize(self.like.dtype)


class _SavesStockLayout(nn.Module):
    stock_names: tuple[str, ...]

    def stock_weights(self) -> Sequence[Tensor]:
        raise NotImplementedError

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        for name, weight in zip(self.stock_names, self.stock_weights(), strict=True):
            destination[prefix + name] = weight.to("cpu", copy=True).contiguous()  # the GPU may not hold them all
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, given: Mapping[str, Tensor], prefix: str, *rest: Any) -> None:
        errors = rest[-1]
        errors += [
            f"{prefix}{name} is quantised, and cannot be loaded; load the weights before accelerate()"
            for name in self.stock_names
            if prefix + name in given
        ]
        super()._load_from_state_dict(given, prefix, *rest)


class PackedLinear(_SavesStockLayout, nn.Linear):
    """It is a Linear, so that PEFT gives it adapters."""

    stock_names = ("weight",)

    def __init__(self, stock: Any, matrix: Matrix, first: int) -> None:
        """Its rows of the matrix start at `first`."""
        nn.Module.__init__(self)
        self.in_features, self.out_features, self.first = stock.in_features, stock.out_features, first
        self.matrix = matrix
        self.register_parameter("bias", stock.bias)
        self.train(stock.training)

    @property
    def weight(self) -> Tensor:
        """It has no elements. PEFT looks here for the device and the type of an adapter."""
        return self.matrix.like

    def stock_weights(self) -> Sequence[Tensor]:
        return [self.matrix.dequantized().narrow(0, self.first, self.out_features)]

    def forward(self, x: Tensor) -> Tensor:
        whole = ops.gemm(x.to(self.matrix.like.dtype), self.matrix.data, weights=self.matrix.layout)
        own = whole.narrow(-1, self.first, self.out_features)
        return own.contiguous() if self.bias is None else own + self.bias


def pack_linears(owner: Any, names: Sequence[str], quantize: Quantize) -> None:
    """Their rows become one matrix."""
    linears = [getattr(owner, name) for name in names]
    matrix, first = Matrix(torch.cat([linear.weight.detach() for linear in linears]), quantize), 0
    for name, linear in zip(names, linears, strict=True):
        setattr(owner, name, PackedLinear(linear, matrix, first))
        first += linear.out_features


class PackedExperts(_SavesStockLayout):
    stock_names = ("gate_up_proj", "down_proj")

    def __init__(self, stock: Any, arguments: Mapping[str, Any], quantize: Quantize) -> None:
        """`arguments` are those of moe for the stock experts."""
        super().__init__()
        names = [name for name in ("gate", "up", "down") if name in arguments]
        self.matrices = nn.ModuleDict({name: Matrix(arguments[name], quantize) for name in names})
        self.numbers = {name: value for name, value in arguments.items() if not isinstance(value, torch.Tensor)}
        for name in ("gate_up_proj_bias", "down_proj_bias"):
            self.register_parameter(name, getattr(stock, name, None))
        self.train(stock.training)

    def arguments(self) -> dict[str, Any]:
        data = {name: matrix.data for name, matrix in self.matrices.items()}
        layouts = {"up_weights": self.matrices["up"].layout, "down_weights": self.matrices["down"].layout}
        return {**data, **layouts, **self.numbers, "up_bias": self.gate_up_proj_bias, "down_bias": self.down_proj_bias}

    def stock_weights(self) -> Sequence[Tensor]:
        *halves, down = (matrix.dequantized() for matrix in self.matrices.values())
        return [torch.cat(halves, 1), down] if len(halves) == 2 else [halves[0].mT, down.mT]

    def forward(self, x: Tensor, expert_ids: Tensor, weights: Tensor) -> Tensor:
        return ops.moe(x.to(self.matrices["up"].like.dtype), weights, expert_ids=expert_ids, **self.arguments())
