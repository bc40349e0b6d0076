"""Finds what can be swapped in a model, and swaps it."""

import collections
import functools
import warnings
from typing import Any, TypeVar

import torch
from transformers import PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from .._dispatch import is_dry_run
from .._errors import InvalidArgumentError
from .._packed import FORMATS, Format
from .._weights import quantize_weights
from . import _lora, _obstacles, _swaps
from ._classes import is_swapped, swap
from ._decoder import decoder_forward, multimodal_forward
from ._families import Family, family_of
from ._layers import expert_arguments, linear_groups
from ._linear import joined
from ._loss import causal_lm_forward
from ._packed import Matrix, PackedExperts, Quantize, pack_linears
from ._shards import is_dtensor

Model = TypeVar("Model")


def _why_not(layer: Any) -> str | None:
    if (family := family_of(layer)) is None:
        return "it is of no family that tilemint knows"
    if "forward" in vars(layer):
        return "its forward has been replaced, as a device_map over several devices does"
    return _obstacles.in_layer(layer, family)


def _check_can_quantize(layers: list[Any], device: Any) -> None:
    if is_dry_run():
        raise InvalidArgumentError("accelerate: a dry run writes nothing, so quantising in one would lose the weights")
    for layer in layers:
        if any(isinstance(part, Matrix) for part in layer.modules()):
            raise InvalidArgumentError("accelerate: the model's weights are quantised already")
        if any(map(_lora.is_adapted, layer.modules())):
            raise InvalidArgumentError("accelerate: quantise the weights first, and then add the adapters")
        if any(one.dim() > 1 and one.dtype not in _obstacles.DTYPES for one in layer.parameters()):
            raise InvalidArgumentError("accelerate: only weights of bfloat16 or float16 can be quantised")
        if any(map(is_dtensor, layer.parameters())):
            raise InvalidArgumentError("accelerate: the weights of a tensor-parallel model cannot be quantised")
        if device is None and not all(map(_obstacles.is_on_gpu, layer.parameters())):
            raise InvalidArgumentError('accelerate: weights are quantised on the GPU; give device="cuda"')


def _pack(layer: Any, family: Family, quantize: Quantize) -> None:
    for owner, names in linear_groups(layer, family):
        pack_linears(owner, names, quantize)
    if not family.is_encoder and hasattr(layer.mlp, "experts"):
        layer.mlp.experts = PackedExperts(layer.mlp.experts, expert_arguments(layer.mlp.experts, family), quantize)


def _join_projections(layer: Any, family: Family) -> None:
    """A call would do it too, but not within a capture."""
    for owner, names in linear_groups(layer, family):
        for kind in ("weight", "bias") if len(names) > 1 else ():
            parameters = [getattr(_lora.base_of(getattr(owner, name)), kind, None) for name in names]
            if all(isinstance(one, torch.nn.Parameter) and _obstacles.is_on_gpu(one) for one in parameters):
                joined(parameters)


def _swap_around_layers(model: Any) -> None:
    """A decoder's own forward, an encoder's masks, and the output head."""
    if not any(map(is_swapped, model.modules())):
        return
    if model.config._attn_implementation not in _swaps.MASKS_LIKE_OURS:
        model.set_attn_implementation("sdpa" if model._supports_sdpa else "eager")
    layers: Any = getattr(model, "layers", None)
    is_stock_decoder = layers and type(model).__module__ == type(layers[0]).__module__
    if is_stock_decoder and "forward" not in vars(model) and (family := family_of(layers[0])):
        swap(model, decoder_forward, family)
    if type(model).__name__ == "Gemma3Model" and type(model).__module__.startswith("transformers.models."):
        swap(model, multimodal_forward)
    if type(model).__name__ == "BertModel" and type(model).__module__.startswith("transformers.models."):
        swap(model, _swaps.encoder_masks, name="_create_attention_masks")
    head = getattr(model, "lm_head", None)
    if head is not None and type(head) is torch.nn.Linear and "forward" not in vars(head):
        swap(head, _swaps.head_forward)
    inner = getattr(getattr(model, "model", None), "layers", None)
    is_stock_model = inner and type(model).__module__ == type(inner[0]).__module__ and family_of(inner[0])
    if is_stock_model and type(model).__name__.endswith("ForCausalLM") and "forward" not in vars(model):
        swap(model, causal_lm_forward)


def accelerate(
    model: Model, *, weights: Format | None = None, group: int | None = None, zeros: bool = False, device: Any = None
) -> Model:
    """Swaps the model's layers for ours, in place, and warns of those that it leaves. See docs/transformers.md.

    `weights` quantises them, with `group` and `zeros` as in quantize_weights. With a `device`, the model is moved there
    layer by layer, so it need fit only once it is quantised."""
    if not isinstance(model, torch.nn.Module):
        raise InvalidArgumentError(f"accelerate takes a model of transformers, but got a {type(model).__name__}")
    if weights is None and (group is not None or zeros):
        raise InvalidArgumentError('accelerate: group and zeros are for quantised weights; give weights="int4" too')
    if weights is not None and weights not in FORMATS:
        raise InvalidArgumentError(f"accelerate: weights is {weights!r}, but must be one of {', '.join(FORMATS)}")
    root: Any = model
    reasons = {layer: _why_not(layer) for layer in root.modules() if isinstance(layer, GradientCheckpointingLayer)}
    swapped = {layer: family for layer, why in reasons.items() if why is None and (family := family_of(layer))}
    if weights is not None:
        if not swapped:
            why = next(iter(reasons.values()), "tilemint knows none of them")
            raise InvalidArgumentError(f"accelerate: no layer can be quantised, since {why}")
        _check_can_quantize(list(swapped), device)

    for layer, family in swapped.items():
        if device is not None:
            layer.to(device)
        if weights is not None:
            _pack(layer, family, functools.partial(quantize_weights, format=weights, group=group, zeros=zeros))
        _join_projections(layer, family)
        swap(layer, _swaps.encoder_layer_forward if family.is_encoder else _swaps.decoder_layer_forward, family)
    if device is not None:
        root.to(device)
    for part in root.modules():
        if isinstance(part, PreTrainedModel):
            _swap_around_layers(part)

    left = collections.Counter((type(layer).__name__, why) for layer, why in reasons.items() if why is not None)
    for (kind, why), count in left.items():
        warnings.warn(
            f"tilemint leaves {kind} as it is, in {count} of {len(reasons)} layers, since {why}", stacklevel=2
        )
    if not reasons:
        warnings.warn(
            f"tilemint leaves {type(model).__name__} as it is, since it knows none of its layers", stacklevel=2
        )
    return model
