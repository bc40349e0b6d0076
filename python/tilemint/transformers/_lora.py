"""The LoRA adapters of PEFT, which wrap linear layers. Nothing here imports it."""

from typing import Any

import torch
from torch import nn

from .._frameworks import Tensor

ops = torch.ops.tilemint


def is_adapted(module: Any) -> bool:
    kind = type(module)
    return kind.__name__ == "Linear" and kind.__module__ == "peft.tuners.lora.layer"


def base_of(module: Any) -> Any:
    return module.base_layer if is_adapted(module) else module


def _active(module: Any) -> list[str]:
    if not is_adapted(module) or module.disable_adapters or module.merged:
        return []
    return [name for name in module.active_adapters if name in module.lora_A]


def has_adapters(module: Any) -> bool:
    return bool(_active(module))


def obstacle(module: Any) -> str | None:
    """Of a module that is adapted."""
    if module.disable_adapters and module.merged:
        return "has merged adapters that are disabled"
    for name in _active(module):
        is_plain = all(type(part[name]) is nn.Linear for part in (module.lora_A, module.lora_B))
        if name in getattr(module, "lora_variant", ()) or module.fan_in_fan_out or not is_plain:
            return "has a variant of LoRA, such as DoRA"
    return None


def adapted(result: Tensor, x: Tensor, module: Any) -> Tensor:
    """The result of its base layer for x, plus that of each active adapter. Those compute in the result's type."""
    for name in _active(module):
        down, up = module.lora_A[name], module.lora_B[name]
        dtype, scaling = result.dtype, float(module.scaling[name])
        narrow = ops.gemm(module.lora_dropout[name](x).to(dtype), down.weight.to(dtype).T)
        bias = None if up.bias is None else up.bias * scaling
        result = ops.gemm(narrow, up.weight.to(dtype).T, alpha=scaling, bias=bias, residual=result)
    return result
