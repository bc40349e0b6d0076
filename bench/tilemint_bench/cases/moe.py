"""Whole MoE layers. A peer does only their two grouped products, on rows that are already sorted."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch

import tilemint

from .. import method
from ..method import Tensor, Ways, normal, relative_error
from ..models import MoeLayer
from ..problems import Moe
from ..row import OURS
from . import Case, Side, grouped, one_way, operands, weight_only
from .operands import Operands

GATE_LIMIT, GATE_ALPHA, UP_OFFSET = 7.0, 1.702, 1.0  # of gpt-oss
GAIN = 3  # the spread of a product's results over that of its inputs, so that some reach the limit
LIMITS = {"fp8-blocks": 2**-4}  # the inputs of both products are rounded to fp8 too

Weights = dict[str, Any]  # "up", "down", any "gate", and any scales, by the names of our parameters


class Inputs(NamedTuple):
    x: Tensor
    logits: Tensor
    out: Tensor
    biases: dict[str, Tensor]  # by the names of our parameters
    weights: Weights  # in the row's format
    unquantized: Weights
    products: list[Operands]  # the peers', whose b are the unquantized weights


def _uniform(low: float, high: float, *shape: int, dtype: Any = torch.bfloat16) -> Tensor:
    return torch.empty(shape, device=method.DEVICE, dtype=dtype).uniform_(low, high)


def _logits(layer: MoeLayer, routing: Tensor) -> Tensor:
    """Random, with those of the routing so far above the rest that no rounding, bias or choice of groups changes it."""
    return _uniform(-4, -2, len(routing), layer.experts.total).scatter_(1, routing, _uniform(0, 3, *routing.shape))


def _biases(layer: MoeLayer) -> dict[str, Tensor]:
    biases = {}
    if layer.groups > 1:
        biases["router_bias"] = _uniform(-0.05, 0.05, layer.experts.total, dtype=torch.float32)
    if layer.clamped:
        biases["up_bias"] = normal(layer.local, 2 * layer.experts.width)
        biases["down_bias"] = normal(layer.local, layer.hidden)
    return biases


def _quantized(weights: Weights, format: str) -> Weights:
    if format == "bf16":
        return weights
    if format != "fp8-blocks":
        return {name: weight_only.pack(tensor.contiguous(), format) for name, tensor in weights.items()}
    block, quantized = operands.BLOCK, {}
    for name, tensor in weights.items():
        quantized[name], quantized[f"{name}_scale"] = operands.quantized(tensor, block, block, torch.float8_e4m3fn)
    return quantized


def _make(problem: Moe, routing: Tensor) -> Inputs:
    layer = problem.layer
    products = [operands.make("bf16", p.m, p.n, p.k, experts=layer.local) for p in problem.products()]
    fused, down = (product.b.mul_(GAIN / product.a.shape[1] ** 0.5).mT for product in products)
    weights = {"up": fused, "down": down}
    if not layer.clamped:
        weights["gate"], weights["up"] = fused.chunk(2, 1)
    x, quantized = normal(problem.tokens, layer.hidden), _quantized(weights, problem.format)
    return Inputs(x, _logits(layer, routing), torch.empty_like(x), _biases(layer), quantized, weights, products)


def _exact_expert(layer: MoeLayer, x: Tensor, expert: int, tensors: dict[str, Tensor]) -> Tensor:
    def linear(name: str, rows: Tensor) -> Tensor:
        matrix, scales, biases = tensors[name][expert], tensors.get(f"{name}_scale"), tensors.get(f"{name}_bias")
        product = operands.exact_product(
            rows, (matrix if scales is None else operands.dequantized(matrix, scales[expert])).T
        )
        return product if biases is None else product + biases[expert]

    up = linear("up", x)
    if not layer.clamped:
        return linear("down", torch.nn.functional.silu(linear("gate", x)) * up)
    gate, up = up[:, 0::2].clamp(max=GATE_LIMIT), up[:, 1::2].clamp(-GATE_LIMIT, GATE_LIMIT)
    return linear("down", gate * (GATE_ALPHA * gate).sigmoid() * (up + UP_OFFSET))


def _error_from(layer: MoeLayer, routing: Tensor, x: Inputs, weights: Weights) -> Callable[[Tensor], float]:
    tensors = {name: w if torch.is_tensor(w) else w.dequantize() for name, w in weights.items()} | x.biases
    logits = x.logits.double().gather(1, routing)
    scores = logits.sigmoid() if layer.scoring == "sigmoid" else logits.exp()
    shares = layer.routed_scale * scores / scores.sum(1, keepdim=True)
    exact = torch.zeros_like(x.x, dtype=torch.float64)
    for expert in routing[routing < layer.local].unique().tolist():
        tokens, ranks = torch.where(routing == expert)
        exact[tokens] += shares[tokens, ranks, None] * _exact_expert(layer, x.x[tokens], expert, tensors)
    return partial(relative_error, reference=exact)


def _ours(layer: MoeLayer, x: Inputs, weights: Weights) -> Ways:
    options = weights | x.biases | {"top_k": layer.experts.active, "scoring": layer.scoring, "renormalize": True}
    if layer.groups > 1:
        options |= {"groups": layer.groups, "top_groups": layer.top_groups, "routed_scale": layer.routed_scale}
    if layer.local < layer.experts.total:
        options["first_expert"] = 0
    if layer.clamped:
        options |= {"interleaved": True, "gate_limit": GATE_LIMIT, "gate_alpha": GATE_ALPHA, "up_offset": UP_OFFSET}
    tensors = x.x, x.logits, options.pop("up"), options.pop("down")
    options = operands.with_scratch(tilemint.prepare_moe, *tensors, out=x.out, **options)
    return one_way(tilemint.moe, *tensors, **options)


def _peers_of_product(problem: Moe, index: int) -> list[Side[Inputs]]:
    case = grouped.build(problem.products()[index])

    def reference(x: Inputs) -> Callable[[Tensor], float]:
        return case.reference(x.products[index])

    def adapted(side: Side[Operands]) -> Side[Inputs]:
        name = f"{side.name}, the two products alone"
        return Side(name, lambda x: side.bind(x.products[index]), side.unpack, side.compiles, reference)

    return [adapted(side) for side in case.sides[1:]]


def build(problem: Moe) -> Case[Inputs]:
    layer, routing = problem.layer, torch.tensor(problem.routing, device=method.DEVICE)
    error_from = partial(_error_from, layer, routing)
    sides: list[Side[Inputs]] = [Side(OURS, lambda x: _ours(layer, x, x.weights))]
    if problem.format == "bf16":
        pairs = zip(_peers_of_product(problem, 0), _peers_of_product(problem, 1), strict=True)
        sides += [replace(up, then=down) for up, down in pairs]
    else:
        sides.append(
            Side(
                "ours, bf16", lambda x: _ours(layer, x, x.unquantized), reference=lambda x: error_from(x, x.unquantized)
            )
        )
    limit = LIMITS.get(problem.format, 2**-7)  # the intermediate and each expert's result are rounded too
    return Case(partial(_make, problem, routing), lambda x: error_from(x, x.weights), limit, sides, leeway=1)
