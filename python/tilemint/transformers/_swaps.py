"""What stands in for the `forward` of a layer and of the output head. The modules and their parameters stay."""

import contextlib
import warnings
from typing import Any

import torch

from .._frameworks import Tensor
from . import _obstacles
from ._attention import NAME, mask_options
from ._classes import stock_class
from ._families import Family
from ._layers import Step, decoder_layer, encoder_layer
from ._linear import linear

MASKS_LIKE_OURS = ("sdpa", "eager", NAME)
"""The attention implementations for which a model makes 4D masks."""


def asks_for(names: tuple[str, ...], config: Any, options: dict[str, Any]) -> bool:
    return any(options.get(name, getattr(config, name, False)) for name in names)


def _runs_as_stock(layer: Any, family: Family, x: Tensor, attention: Any, options: dict[str, Any]) -> bool:
    config = attention.config
    if asks_for(("output_attentions", "output_router_logits"), config, options) or x.numel() == 0:
        return True
    reason = _obstacles.in_input(x) or _obstacles.in_layer(layer, family, x.dtype)
    if reason is None and config._attn_implementation not in MASKS_LIKE_OURS:
        reason = f"its attention implementation is {config._attn_implementation}"
    if reason is not None and not torch.compiler.is_compiling():
        warnings.warn(f"tilemint runs a {type(layer).__name__} as stock, since {reason}", stacklevel=2)
    return reason is not None


def _own_types(x: Tensor) -> Any:
    """A layer of 16 bits keeps to its type under autocast."""
    is_needed = x.dtype in _obstacles.DTYPES and torch.is_autocast_enabled(x.device.type)
    return torch.autocast(x.device.type, enabled=False) if is_needed else contextlib.nullcontext()


def _masks(mask: Tensor | None, attention: Any, x: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    is_causal = options.get("is_causal")
    return mask_options(mask, attention.is_causal if is_causal is None else is_causal, x.shape[1])


def decoder_layer_forward(layer: Any, family: Family, hidden_states: Tensor, *more: Any, **options: Any) -> Tensor:
    """The families differ in the order of the other parameters, so their models name them."""
    attention = layer.self_attn
    if (step := options.get("tilemint_step")) is not None:  # its decoder has checked it
        with _own_types(hidden_states):
            return decoder_layer(hidden_states, layer, family, step)
    if more or _runs_as_stock(layer, family, hidden_states, attention, options):
        return stock_class(layer).forward(layer, hidden_states, *more, **options)
    pairs = (attention.qk_rope_head_dim if family.mla else attention.head_dim) // 2
    cos, sin = (table[..., :pairs] for table in options["position_embeddings"])
    masks = _masks(options.get("attention_mask"), attention, hidden_states, options)
    with _own_types(hidden_states):
        return decoder_layer(hidden_states, layer, family, Step(masks, cos, sin, options.get("past_key_values")))


def encoder_layer_forward(
    layer: Any, family: Family, hidden_states: Tensor, attention_mask: Tensor | None = None, *more: Any, **options: Any
) -> Tensor:
    attention = layer.attention.self
    if options.get("past_key_values") is not None or _runs_as_stock(layer, family, hidden_states, attention, options):
        return stock_class(layer).forward(layer, hidden_states, attention_mask, *more, **options)
    with _own_types(hidden_states):
        return encoder_layer(hidden_states, layer, Step(_masks(attention_mask, attention, hidden_states, options)))


def encoder_masks(model: Any, **options: Any) -> tuple[Tensor | None, Tensor | None]:
    """Those of a BertModel. Stock's has a row for each query, and under capture there is one even without padding."""
    mask, config = options["attention_mask"], model.config
    is_of_keys = mask is None or (mask.dim() == 2 and mask.shape == options["embedding_output"].shape[:2])
    takes_booleans = config._attn_implementation in ("sdpa", NAME)
    if is_of_keys and takes_booleans and not config.is_decoder and options["encoder_attention_mask"] is None:
        return None if mask is None else mask.to(options["embedding_output"].device, torch.bool)[:, None, None], None
    masks: tuple[Tensor, Tensor] = stock_class(model)._create_attention_masks(model, **options)
    return masks


def head_forward(head: Any, x: Tensor) -> Tensor:
    weight = head.weight
    is_plain = type(weight) is torch.nn.Parameter and weight.dtype == x.dtype
    if _obstacles.in_input(x) or not is_plain:
        return stock_class(head).forward(head, x)
    return linear(x.reshape(-1, x.shape[-1]), head).view(*x.shape[:-1], len(weight))
