"""What stands in for the `forward` of a decoder, such as LlamaModel, in the calls that serving and training make.

It makes no 4D masks, appends to the KV cache in place, and replays decode steps. Any other call goes to the stock
`forward`, which still calls the swapped layers.
"""

import functools
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from transformers.cache_utils import DynamicCache
from transformers.modeling_outputs import BaseModelOutputWithPast, MoeModelOutputWithPast

from .._dispatch import is_dry_run
from .._frameworks import Tensor
from . import _graphs, _obstacles
from ._classes import is_swapped, stock_class
from ._families import Family
from ._kv_storage import KvStorage, Padding, can_serve
from ._layers import Step, decoder_layer, rms_norm
from ._shards import is_dtensor
from ._swaps import asks_for

ops = torch.ops.tilemint

_OF_THE_LOSS = "num_items_in_batch", "shift_labels", "ignore_index"
_FIXED_FREQUENCIES = ("default", "linear", "llama3", "yarn")  # the others depend on the positions, on the host


@dataclass
class _Serving:
    """What one decoder keeps for one cache."""

    storage: KvStorage
    last_decode: str | None = None
    """The kind of padding, if the last step had one token. The next such step is captured."""
    graph: _graphs.StepGraph | None = None


_serving: "weakref.WeakKeyDictionary[Any, weakref.WeakKeyDictionary[Any, _Serving]]" = weakref.WeakKeyDictionary()


def _layers_of(decoder: Any) -> list[Any]:
    return list(decoder.layers)[: decoder.config.num_hidden_layers]


def _rope_types(rotary: Any) -> list[str]:
    return list(rotary.rope_type.values()) if isinstance(rotary.rope_type, dict) else [rotary.rope_type]


def _tables(rotary: Any, x: Tensor, positions: Tensor, layer_type: str | None) -> list[Tensor]:
    """The cosines and the sines."""
    prefix = f"{layer_type}_" if layer_type else ""
    if (rotary.rope_type[layer_type] if layer_type else rotary.rope_type) not in _FIXED_FREQUENCIES:
        tables = rotary(x, positions, *([layer_type] if layer_type else []))
        return [table[..., : len(getattr(rotary, f"{prefix}inv_freq"))] for table in tables]
    operands = ["position", "frequency", "scale"], [positions[..., None], getattr(rotary, f"{prefix}inv_freq")]
    scale = float(getattr(rotary, f"{prefix}attention_scaling"))
    expressions = (f"scale * {function}(position * frequency)" for function in ("cosf", "sinf"))
    return [ops.map(text, *operands, [scale], out_dtype=torch.float32) for text in expressions]


def _steps(
    decoder: Any, family: Family, storage: KvStorage | None, padding: Padding, x: Tensor, positions: Tensor
) -> Iterator[tuple[Any, Step]]:
    tables = functools.cache(functools.partial(_tables, decoder.rotary_emb, x, positions))
    for index, layer in enumerate(_layers_of(decoder)):
        masks = padding.options() if storage is None else storage.options(index, padding)
        masks |= {"causal": True, "window": family.window(layer.self_attn)}
        cos, sin = tables(layer.self_attn.layer_type if family.rope_by_layer_type else None)
        yield (
            layer,
            Step(masks, cos, sin, reserve=None if storage is None else functools.partial(storage.reserve, index)),
        )


def _run(
    decoder: Any, family: Family, storage: KvStorage | None, padding: Padding, x: Tensor, positions: Tensor
) -> Tensor:
    for layer, step in _steps(decoder, family, storage, padding, x, positions):
        x = decoder_layer(x, layer, family, step)
    return rms_norm(x, decoder.norm, family)


def _train(decoder: Any, family: Family, padding: Padding, x: Tensor, positions: Tensor) -> Tensor:
    """It never waits for the GPU, as stock does to look at its masks. Calling a layer sees to its checkpointing."""
    for layer, step in _steps(decoder, family, None, padding, x, positions):
        x = layer(x, tilemint_step=step)
    return rms_norm(x, decoder.norm, family)


def _can_run(decoder: Any, family: Family, x: Tensor, *, trains: bool = False) -> bool:
    home = type(decoder).__module__
    return (
        all(
            type(part).__module__ == home and not _obstacles.is_hooked(part) and not _obstacles.is_patched(part)
            for part in (decoder.norm, decoder.rotary_emb)
        )
        and not is_dtensor(decoder.norm.weight)
        and not (_obstacles.in_input(x) or (not trains and torch.is_autocast_enabled(x.device.type)))
        and all(
            is_swapped(layer)
            and not _obstacles.is_hooked(layer)
            and (trains or not any(part.training for part in layer.modules()))
            and not _obstacles.in_layer(layer, family, x.dtype)
            and layer.self_attn.is_causal
            and layer.self_attn.layer_idx == index
            for index, layer in enumerate(_layers_of(decoder))
        )
    )


def _can_capture(decoder: Any, x: Tensor) -> bool:
    """Not every process group can be captured."""
    is_fixed = all(kind in _FIXED_FREQUENCIES for kind in _rope_types(decoder.rotary_emb))
    return is_fixed and not is_dry_run() and not any(map(is_dtensor, decoder.layers.parameters()))


def _cached_step(
    decoder: Any, family: Family, cache: Any, padding: Padding, x: Tensor, positions: Tensor
) -> Tensor | None:
    """None if the stock `forward` must make it."""
    of_decoder = _serving.setdefault(decoder, weakref.WeakKeyDictionary())
    serving, tokens = of_decoder.pop(cache, None), x.shape[1]
    if serving is not None and not serving.storage.has_room(cache, x):
        serving = None
    decode = padding.kind if tokens == 1 and not _graphs.is_capturing(x) else None
    result, repeats = None, serving is not None and decode is not None and serving.last_decode == decode
    if serving is not None and serving.graph is not None and repeats:
        serving.storage.begin(tokens, padding)
        result, repeats = serving.graph.run(decoder, (x, positions)), False
    if serving is None or result is None:
        layers = _layers_of(decoder)
        if not _can_run(decoder, family, x) or not can_serve(
            cache, [family.window(one.self_attn) for one in layers], x
        ):
            return None
        serving = _Serving(KvStorage(cache, len(layers), x) if serving is None else serving.storage, decode)
        serving.storage.begin(tokens, padding)
        run = functools.partial(_run, decoder, family, serving.storage, padding)
        if repeats and _can_capture(decoder, x):
            serving.graph = _graphs.StepGraph(decoder, run, (x, positions))
            result = serving.graph.run(decoder, (x, positions))
        else:
            result = run(x, positions)
    serving.storage.finish(tokens)
    of_decoder[cache] = serving
    return result


def _is_plain(config: Any, options: dict[str, Any]) -> bool:
    if torch.compiler.is_compiling():
        return False
    outputs = "output_hidden_states", "output_attentions", "output_router_logits"
    others = (value for name, value in options.items() if name not in (*outputs, "return_dict", *_OF_THE_LOSS))
    return (
        all(value is None for value in others)
        and not asks_for(outputs, config, options)
        and options.get("return_dict", config.return_dict) is not False
        and getattr(config, "is_causal", None) is not False
    )


def _has_shape(tensor: Any, batches: tuple[int, ...], length: int, x: Tensor) -> bool:
    """Or is left out."""
    if tensor is None or not isinstance(tensor, torch.Tensor):
        return tensor is None
    return tensor.dim() == 2 and len(tensor) in batches and tensor.shape[1] == length and tensor.device == x.device


def _serve(decoder: Any, family: Family, x: Tensor, mask: Any, positions: Any, cache: Any) -> Tensor | None:
    trains = decoder.training or torch.is_grad_enabled()
    if x.dim() != 3 or x.numel() == 0 or not (cache is None or (type(cache) is DynamicCache and not trains)):
        return None
    (batch, tokens), seen = x.shape[:2], 0 if cache is None else cache.get_seq_length()
    may_be_packed = cache is None and mask is None and positions is not None  # transformers parts them by the positions
    if (
        may_be_packed
        or not _has_shape(mask, (batch,), seen + tokens, x)
        or not _has_shape(positions, (1, batch), tokens, x)
    ):
        return None
    positions = torch.arange(seen, seen + tokens, device=x.device)[None] if positions is None else positions
    padding = Padding.of(mask, may_wait=not (trains or _graphs.is_capturing(x)))
    if trains:
        return _train(decoder, family, padding, x, positions) if _can_run(decoder, family, x, trains=True) else None
    if cache is not None:
        return _cached_step(decoder, family, cache, padding, x, positions)
    return _run(decoder, family, None, padding, x, positions) if _can_run(decoder, family, x) else None


class _PaddingOnly(dict[str, Any]):
    """A multimodal model takes a dict for masks that are made already, and hands it to its decoder."""


def multimodal_forward(model: Any, *given: Any, **options: Any) -> Any:
    """That of Gemma3Model. For text alone, it leaves the masks to the decoder."""
    decoder, mask, kinds = model.language_model, options.get("attention_mask"), options.get("token_type_ids")
    may_be_packed = options.get("past_key_values") is None and options.get("position_ids") is not None
    if (
        not (torch.compiler.is_compiling() or len(given) > 1 or may_be_packed or isinstance(mask, dict))
        and is_swapped(decoder)
        and not (_obstacles.is_hooked(decoder) or decoder.config.use_bidirectional_attention)
        and (kinds is None or not (_graphs.is_capturing(kinds) or kinds.any()))
    ):
        options["attention_mask"] = _PaddingOnly(mask=mask)
    return stock_class(model).forward(model, *given, **options)


def decoder_forward(
    decoder: Any,
    family: Family,
    input_ids: Tensor | None = None,
    attention_mask: Any = None,
    position_ids: Tensor | None = None,
    past_key_values: Any = None,
    inputs_embeds: Tensor | None = None,
    use_cache: bool | None = None,
    **options: Any,
) -> Any:
    config, cache = decoder.config, past_key_values
    attention_mask = attention_mask["mask"] if isinstance(attention_mask, _PaddingOnly) else attention_mask
    is_stock = _obstacles.is_patched(decoder)
    if _is_plain(config, options) and (input_ids is None) != (inputs_embeds is None) and not is_stock:
        input_ids, inputs_embeds = None, decoder.embed_tokens(input_ids) if inputs_embeds is None else inputs_embeds
        checkpoints = decoder.training and getattr(decoder, "gradient_checkpointing", False)
        if cache is None and (config.use_cache if use_cache is None else use_cache) and not checkpoints:
            cache = DynamicCache(config=config)
        if (hidden := _serve(decoder, family, inputs_embeds, attention_mask, position_ids, cache)) is not None:
            output = MoeModelOutputWithPast if hasattr(config, "output_router_logits") else BaseModelOutputWithPast
            return output(last_hidden_state=hidden, past_key_values=cache)
    return stock_class(decoder).forward(
        decoder,
        input_ids=input_ids,
        attention_mask=attention_mask,
        position_ids=position_ids,
        past_key_values=past_key_values,
        inputs_embeds=inputs_embeds,
        use_cache=use_cache,
        **options,
    )
