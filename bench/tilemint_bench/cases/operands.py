"""The operands of products: normal values, quantised by PyTorch where the format has scales."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .. import method
from ..method import Tensor, normal, scratch

BLOCK = 128
TYPES = {"bf16": torch.bfloat16, "f32": torch.float32, "tf32": torch.float32, "int8": torch.int32}  # of results


class Operands(NamedTuple):
    """`scales` are those of a and b as tilemint takes them, or empty."""

    a: Tensor
    b: Tensor
    out: Tensor
    scales: tuple[Tensor, ...] = ()

    def scale_options(self) -> dict[str, Any]:
        return dict(zip(("scale_a", "scale_b"), self.scales, strict=False))


def quantized(x: Tensor, down: int, across: int, dtype: Any) -> tuple[Tensor, Tensor]:
    """With a scale for each block of `down` rows and `across` columns."""
    rows, cols = x.shape[-2:]
    blocks = torch.nn.functional.pad(x, (0, 0, 0, -rows % down)).unflatten(-1, (-1, across)).unflatten(-3, (-1, down))
    scales = blocks.abs().amax((-3, -1), keepdim=True).float() / (127 if dtype == torch.int8 else 448)
    values = (blocks / scales).view(*x.shape[:-2], -1, cols)[..., :rows, :]
    return (values.round_() if dtype == torch.int8 else values).to(dtype).contiguous(), scales[..., 0, :, 0]


def _matrix(rows: int, cols: int, order: str, dtype: Any) -> Tensor:
    return normal(cols, rows, dtype=dtype).T if order == "t" else normal(rows, cols, dtype=dtype)


def make(format: str, m: int, n: int, k: int, layout: str = "nt", experts: int | None = None) -> Operands:
    """With `experts`, b has that leading dimension."""
    out = torch.empty(m, n, device=method.DEVICE, dtype=TYPES.get(format, torch.bfloat16))
    weights_shape = (n, k) if experts is None else (experts, n, k)
    if format in ("bf16", "f32", "tf32"):
        b = _matrix(k, n, layout[1], out.dtype) if experts is None else normal(*weights_shape).mT
        return Operands(_matrix(m, k, layout[0], out.dtype), b, out)
    dtype = torch.int8 if format.startswith("int8") else torch.float8_e4m3fn
    down, across = (BLOCK, BLOCK) if format == "fp8-blocks" else (1, k)
    a, scale_a = quantized(normal(m, k), 1, across, dtype)
    weights, scale_weights = quantized(normal(*weights_shape), down, across, dtype)
    return Operands(a, weights.mT, out, () if format == "int8" else (scale_a, scale_weights.mT))


def dequantized(values: Tensor, scales: Tensor) -> Tensor:
    for dim in (0, 1):
        if scales.shape[dim] not in (1, values.shape[dim]):
            scales = scales.repeat_interleave(BLOCK, dim).narrow(dim, 0, values.shape[dim])
    return values.double().mul_(scales)


def exact_product(a: Tensor, b: Tensor, *scales: Tensor) -> Tensor:
    return dequantized(a, scales[0]) @ dequantized(b, scales[1]) if scales else a.double() @ b.double()


def with_scratch(prepare: Callable[..., int], *tensors: Tensor, **options: Any) -> dict[str, Any]:
    """The options of our call, with scratch of the size that it asks for."""
    needed = prepare(*tensors, **options)
    return options | {"scratch": scratch() if needed <= scratch().numel() else scratch().new_empty(needed)}
