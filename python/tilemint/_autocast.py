"""What the operators do under torch.autocast, which is what PyTorch's like them do."""

from collections.abc import Callable
from typing import Any

import torch

from ._derivatives import Arguments

_KEYS = {"cuda": "AutocastCUDA", "cpu": "AutocastCPU"}
_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_OF_PRODUCTS, _OF_ATTENTION, _OF_LOSSES = ("a", "b", "gate"), ("q", "k", "v"), ("x", "weight")
_LOWERED = {
    "gemm": _OF_PRODUCTS,
    "gemm_with_scales": _OF_PRODUCTS,
    "grouped_gemm": _OF_PRODUCTS,
    "grouped_gemm_with_scales": _OF_PRODUCTS,
    "attention": _OF_ATTENTION,
    "attention_with_lse": _OF_ATTENTION,
    "moe": ("x", "up", "down", "gate"),
    "linear_cross_entropy": _OF_LOSSES,
}
"""The operands that get autocast's type."""
_IN_F32 = "softmax", "layer_norm"


def _is_eligible(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in _FLOATS


def _cast(name: str, arguments: Arguments, dtype: Any) -> None:
    first = next(iter(arguments.values()))
    for operand in _LOWERED.get(name, ()):
        if _is_eligible(arguments.get(operand)):
            arguments[operand] = arguments[operand].to(dtype)
    residual = arguments.get("residual")
    if name == "add_rms_norm":
        common = torch.promote_types(first.dtype, arguments["residual"].dtype)
        arguments.update(x=first.to(common), residual=arguments["residual"].to(common))
    promotes = (
        residual is not None and residual.dtype != dtype and name in ("gemm", "grouped_gemm", "moe")
    )  # as `+` does
    if _is_eligible(first) and (name in _IN_F32 or promotes):
        arguments.setdefault("out_dtype", torch.float32)


def _kernel(name: str, device: str) -> Callable[..., Any]:
    operator = getattr(torch.ops.tilemint, name).default
    names = [parameter.name for parameter in operator._schema.arguments]
    keys = torch._C.DispatchKeySet(getattr(torch.DispatchKey, _KEYS[device]))

    def kernel(*given: Any, **options: Any) -> Any:
        arguments = dict(zip(names, given, strict=False)) | options
        with torch._C._ExcludeDispatchKeyGuard(keys):
            _cast(name, arguments, torch.get_autocast_dtype(device))
            return operator(**arguments)

    return kernel


def register(library: Any) -> None:
    for name in (*_LOWERED, *_IN_F32, "add_rms_norm"):
        for device, key in _KEYS.items():
            library.impl(name, _kernel(name, device), key)
