"""Why a layer must run as stock. A model may change after accelerate(), so each call asks again.

A swapped layer calls none of its submodules, and would pass over an adapter or a hook in silence.
"""

from typing import Any

import torch
from torch import nn

from .._frameworks import Tensor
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
        ("torch.", "transformers.", "tilemint.")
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
    if parameter.dim() > 1 and (parameter.dtype not in DTYPES or dtype not in (None, parameter.dtype)):
        return f"its {name} is {parameter.dtype}, and not {dtype or 'bfloat16 or float16'}"
    return None


def in_layer(layer: Any, family: Family, dtype: Any = None) -> str | None:
    """`dtype` is that of its input, in a call."""
    if family.is_encoder and layer.is_decoder:
        return "it is a decoder"
    if dtype is not None and global_hooks():
        return "all modules have a hook"
    is_sharded, home = False, type(layer).__module__
    for path, part in layer.named_modules(remove_duplicate=False):
        kind = type(part)
        if not _is_expected(path, kind, home):
            return f"its {path} is a {kind.__module__}.{kind.__name__}"
        if is_patched(part):
            return f"the forward of {kind.__name__} has been patched"
        if dtype is not None and part.training and (kind is nn.Dropout or kind.__name__.endswith("Attention")):
            return f"its {path} is in training mode"
        may_be_parallel = kind is nn.Linear or kind.__name__.endswith(("Experts", "Router"))
        if path and is_hooked(part, passed_over=_PARALLEL_HOOKS if may_be_parallel else ()):
            return f"its {path} has a hook"
        for name, parameter in part._parameters.items():
            if parameter is not None and (reason := _in_parameter(f"{path}.{name}", parameter, dtype)):
                return reason
            is_sharded = is_sharded or is_dtensor(parameter)
    if not family.is_encoder and not family.mla:
        attention = layer.self_attn
        if len({isinstance(one, PackedLinear) for one in (attention.q_proj, attention.k_proj, attention.v_proj)}) > 1:
            return "only some of its q_proj, k_proj and v_proj are quantised"
    return _in_sharding(layer, family) if is_sharded else None


def in_input(x: Tensor, module: Any) -> str | None:
    if module.training:
        return "it is in training mode; call model.eval()"
    if not is_on_gpu(x):
        return f"its input is on the device {x.device}"
    if x.dtype not in DTYPES or is_dtensor(x):
        return f"its input is a {type(x).__name__} of {x.dtype}"
    return None
