"""Why a layer must run as stock. A model may change after accelerate(), so each call asks again.

A swapped layer calls none of its submodules, and would pass over an adapter or a hook in silence.
"""

from typing import Any

import torch
from torch import nn

from .._frameworks import Tensor
from . import _lora
from ._classes import stock_class
from ._families import ACTIVATIONS, Family
from ._packed import Matrix, PackedExperts, PackedLinear
from ._shards import is_column_then_row_parallel, is_dtensor, sharded_dimension

DTYPES = (torch.bfloat16, torch.float16)
_LINEARS = "_proj", "_proj_with_mqa", "query", "key", "value", "dense"  # how their names end
_OUTPUT_HOOKS = "transformers.utils.output_capturing"  # idle unless a call asks for those outputs
_PARALLEL_HOOKS = "torch.distributed.tensor.", "transformers.distributed.tensor_parallel"


def is_on_gpu(tensor: Tensor) -> bool:
    return bool(tensor.is_cuda)


def type_for(tensor: Tensor) -> Any:
    """That in which a product of it is computed, or None if that is not one of ours."""
    if tensor.dtype in DTYPES:
        return tensor.dtype
    is_lowered = tensor.dtype == torch.float32 and torch.is_autocast_enabled(tensor.device.type)
    return torch.get_autocast_dtype(tensor.device.type) if is_lowered else None


def global_hooks() -> list[Any]:
    return [*nn.modules.module._global_forward_pre_hooks.values(), *nn.modules.module._global_forward_hooks.values()]


def is_hooked(module: Any, *, passed_over: tuple[str, ...] = ()) -> bool:
    """`passed_over` has the modules whose hooks do not count."""
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    if "forward" in module.__dict__:
        hooks.append(module.forward)
    return any(not getattr(hook, "__module__", "").startswith((_OUTPUT_HOOKS, *passed_over)) for hook in hooks)


def is_patched(module: Any) -> bool:
    """Whether its class has been given another `forward`."""
    return not getattr(stock_class(module).forward, "__module__", "").startswith(
        ("torch.", "transformers.", "tilemint.", "peft.")
    )


def _is_expected(path: str, kind: type, home: str) -> bool:
    """`home` is the module of the layer's class."""
    if path.endswith(_LINEARS):
        return kind in (nn.Linear, PackedLinear)
    if path.endswith("act_fn"):
        return kind.__name__ in ACTIVATIONS and kind.__module__.startswith(("torch.", "transformers."))
    others = {"LayerNorm": nn.LayerNorm, "dropout": nn.Dropout, "experts": PackedExperts, "matrices": nn.ModuleDict}
    return kind.__module__ == home or kind in (Matrix, others.get(path.rpartition(".")[2]))


def _in_sharding(layer: Any, family: Family) -> str | None:
    blocks: list[tuple[tuple[Any, ...], Any]]
    if family.is_encoder:
        own = layer.attention.self
        blocks = [((own.query, own.key, own.value), layer.attention.output.dense)]
        blocks.append(((layer.intermediate.dense,), layer.output.dense))
        sharded = []
    else:
        attention, mlp = layer.self_attn, getattr(layer.mlp, "shared_experts", layer.mlp)
        blocks = [] if family.mla else [((attention.q_proj, attention.k_proj, attention.v_proj), attention.o_proj)]
        blocks += [((mlp.gate_proj, mlp.up_proj), mlp.down_proj)] if hasattr(mlp, "up_proj") else []
        sharded = list(layer.mlp.experts.parameters()) if hasattr(layer.mlp, "experts") else []
    of_experts = [sharded_dimension(parameter) for parameter in sharded]
    fits = of_experts in ([None] * len(sharded), [0] * len(sharded), [1, 2])
    sharded += [one for columns, row in blocks for linear in (*columns, row) for one in linear.parameters()]
    if (
        fits
        and all(is_column_then_row_parallel(columns, row) for columns, row in blocks)
        and all(sharded_dimension(one) is None or any(one is other for other in sharded) for one in layer.parameters())
    ):
        return None
    return "it is sharded otherwise than by heads, columns and then rows, or experts"


def _in_parameter(name: str, parameter: Tensor, dtype: Any) -> str | None:
    if type(parameter) not in (nn.Parameter, torch.Tensor) and not is_dtensor(parameter):
        return f"its {name} is a {type(parameter).__name__}"
    if parameter.dim() > 1 and (
        parameter.dtype not in (*DTYPES, torch.float32) or dtype not in (None, parameter.dtype)
    ):
        return f"its {name} is {parameter.dtype}, and not {dtype or 'bfloat16, float16 or float32'}"
    return None


def in_layer(layer: Any, family: Family, dtype: Any = None) -> str | None:
    """`dtype` is that of its input, in a call. That may be float32 under autocast."""
    if family.is_encoder and layer.is_decoder:
        return "it is a decoder"
    if dtype is not None and global_hooks():
        return "all modules have a hook"
    is_sharded, home, adapted = False, type(layer).__module__, "\0"
    for path, part in layer.named_modules(remove_duplicate=False):
        kind, is_adapter = type(part), path.startswith(adapted) and not path.startswith(f"{adapted}base_layer")
        if _lora.is_adapted(part) and path.endswith(_LINEARS):
            if reason := _lora.obstacle(part):
                return f"its {path} {reason}"
            adapted = f"{path}."
        elif not is_adapter and not _is_expected(path.removesuffix(".base_layer"), kind, home):
            return f"its {path} is a {kind.__module__}.{kind.__name__}"
        if is_patched(part):
            return f"the forward of {kind.__name__} has been patched"
        may_be_parallel = kind is nn.Linear or kind.__name__.endswith(("Experts", "Router"))
        if path and is_hooked(part, passed_over=_PARALLEL_HOOKS if may_be_parallel else ()):
            return f"its {path} has a hook"
        for name, parameter in part._parameters.items():
            if parameter is not None and (
                reason := _in_parameter(f"{path}.{name}", parameter, None if is_adapter else dtype)
            ):
                return reason
            is_sharded = is_sharded or is_dtensor(parameter)
    if not family.is_encoder and not family.mla:
        attention = layer.self_attn
        projections = map(_lora.base_of, (attention.q_proj, attention.k_proj, attention.v_proj))
        if len({isinstance(one, PackedLinear) for one in projections}) > 1:
            return "only some of its q_proj, k_proj and v_proj are quantised"
    if is_sharded and (adapted != "\0" or (dtype is not None and (torch.is_grad_enabled() or dtype not in DTYPES))):
        return "it is sharded, and has adapters, is of float32, or is not under torch.no_grad()"
    return _in_sharding(layer, family) if is_sharded else None


def in_input(x: Tensor) -> str | None:
    if not is_on_gpu(x):
        return f"its input is on the device {x.device}"
    if is_dtensor(x):
        return f"its input is a {type(x).__name__}"
    return None if type_for(x) else f"its input is {x.dtype}, outside autocast"
