"""A layer of each family, as calls of the operators on the stock module's parameters.

Between the blocks, a hidden state is [batch * tokens, hidden]. Heads are [batch, tokens, heads, dim].
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .._frameworks import Tensor
from ._families import Family, activation_of
from ._linear import linear, normalized, projections
from ._lora import base_of, has_adapters
from ._packed import PackedExperts
from ._shards import all_reduced, local, rank_in, sharded_dimension

ops = torch.ops.tilemint

_MOST_ABSORBED_TOKENS = 16
_SHARED_BYTES_FOR_WIDE_HEADS = 100 * 1024


@dataclass
class Step:
    """What a layer's attention needs of one forward pass."""

    masks: dict[str, Any]
    """Options of the attention operator."""
    cos: Tensor = None
    sin: Tensor = None
    """[batch or 1, tokens, pairs]"""
    cache: Any = None
    """Any cache of transformers, which is given the new keys and values."""
    reserve: Callable[..., tuple[Tensor, Tensor]] | None = None
    """Or else: reserve(k, v) gives the caches to append them to, by the `key_lengths` among the masks."""

    @property
    def products(self) -> dict[str, Any]:
        """Options of gemm. Where a step has a `reserve`, PyTorch has just set its lengths, with a kernel that waited
        for all earlier writes."""
        return {} if self.reserve is None else {"constant_weights": True}


def _eps(norm: Any) -> float:
    return float(norm.eps if hasattr(norm, "eps") else norm.variance_epsilon)


def rms_norm(x: Tensor, norm: Any, family: Family) -> Tensor:
    return ops.rms_norm(x, local(norm.weight), _eps(norm), zero_centered=family.zero_centered)


def _after(norm: Any, family: Family) -> dict[str, Any]:
    """The options with which a product applies that norm first."""
    return {"norm_weight": local(norm.weight), "norm_eps": _eps(norm), "norm_zero_centered": family.zero_centered}


def _heads(x: Tensor, batch: int, dim: int) -> Tensor:
    return x.unflatten(0, (batch, -1)).unflatten(2, (-1, dim))


def _rope(x: Tensor, step: Step) -> Tensor:
    return ops.rope(x.transpose(1, 2), step.cos, step.sin).transpose(1, 2)


def _attend(q: Tensor, k: Tensor, v: Tensor, attention: Any, step: Step, sinks: Tensor = None) -> Tensor:
    """k and v are [batch, heads, keys, dim], as in a cache."""
    options = {"scale": attention.scaling, "sinks": sinks, **step.masks}
    if attention.training and (
        rate := attention.dropout.p if hasattr(attention, "query") else attention.attention_dropout
    ):
        options["dropout"] = float(rate)
    return ops.attention(q.transpose(1, 2), k, v, **options).transpose(1, 2)


def _rows(heads: Tensor) -> Tensor:
    return heads.flatten(2).flatten(0, 1)


def _self_attention(x: Tensor, batch: int, layer: Any, family: Family, step: Step) -> Tensor:
    attention, options = layer.self_attn, _after(layer.input_layernorm, family) | step.products
    modules = attention.q_proj, attention.k_proj, attention.v_proj
    q, k, v = (_heads(one, batch, attention.head_dim) for one in projections(x, modules, **options))
    if step.reserve is None:
        if family.qk_norm:
            q, k = rms_norm(q, attention.q_norm, family), rms_norm(k, attention.k_norm, family)
        q, keys, values = _rope(q, step), _rope(k, step).transpose(1, 2), v.transpose(1, 2)
        if step.cache is not None:
            keys, values = step.cache.update(keys, values, attention.layer_idx)
    else:
        norm: dict[str, Any] = {}
        if family.qk_norm:
            norm = {"q_weight": local(attention.q_norm.weight), "k_weight": local(attention.k_norm.weight)}
            norm |= {"eps": _eps(attention.q_norm), "zero_centered": family.zero_centered}
        q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
        keys, values = step.reserve(k, v)
        lengths = step.masks["key_lengths"]
        q = ops.rope_append_kv(q, k, v, step.cos, step.sin, keys, values, lengths, **norm).transpose(1, 2)
    return _rows(_attend(q, keys, values, attention, step, local(attention.sinks) if family.sinks else None))


def _joined_heads(first: Tensor, second: Tensor) -> Tensor:
    """torch.cat moves strided rows an element at a time, so it is given wider ones where it can be."""
    parts = first, second
    if torch.compiler.is_compiling() or any(
        one.requires_grad
        or one.stride(-1) != 1
        or any(size % 4 for size in (one.shape[-1], one.storage_offset(), *one.stride()[:-1]))
        for one in parts
    ):
        return torch.cat(parts, -1)
    return torch.cat([one.view(torch.int64) for one in parts], -1).view(first.dtype)


def _takes_wide_heads(x: Tensor) -> bool:
    if not x.is_cuda:
        return True
    return bool(torch.cuda.get_device_properties(x.device).shared_memory_per_block_optin > _SHARED_BYTES_FOR_WIDE_HEADS)


def _absorbed_attention(q_pass: Tensor, q_rot: Tensor, latents: Tensor, attention: Any, step: Step) -> Tensor:
    """The up projection goes into the queries and the results, so that all heads read the cache once, as it is."""
    up = local(base_of(attention.kv_b_proj).weight).unflatten(0, (attention.num_heads, -1))
    of_keys, of_values = up.split([attention.qk_nope_head_dim, attention.v_head_dim], 1)

    def by_head(x: Tensor, weights: Tensor) -> Tensor:
        return ops.gemm(x.flatten(0, 1).transpose(0, 1), weights).transpose(0, 1).unflatten(0, x.shape[:2])

    q = torch.cat([by_head(q_pass, of_keys), q_rot], -1)
    with_rotary = latents.as_strided((*latents.shape[:-1], q.shape[-1]), latents.stride())
    return _rows(by_head(_attend(q, with_rotary, latents, attention, step), of_values.mT))


def _latent_attention(x: Tensor, batch: int, layer: Any, family: Family, step: Step) -> Tensor:
    """MLA. As in the stock model, the cache has the latents as its keys, and their rotary parts as its values."""
    attention, x = layer.self_attn, rms_norm(x, layer.input_layernorm, family)
    if attention.q_lora_rank is None:
        q = linear(x, attention.q_proj, **step.products)
    else:
        q = linear(x, attention.q_a_proj, **step.products)
        q = linear(q, attention.q_b_proj, **_after(attention.q_a_layernorm, family), **step.products)
    nope, rotary, rank = attention.qk_nope_head_dim, attention.qk_rope_head_dim, attention.kv_lora_rank
    q_pass, q_rot = _heads(q, batch, nope + rotary).split([nope, rotary], -1)
    compressed = linear(x, attention.kv_a_proj_with_mqa, **step.products)
    latents, k_rot = _heads(compressed, batch, rank + rotary).split([rank, rotary], -1)
    if attention.config.rope_interleave:  # the stock cache has the pairs taken apart
        q_rot, k_rot = (torch.cat([one[..., ::2], one[..., 1::2]], -1) for one in (q_rot, k_rot))
    q_rot, k_rot = _rope(q_rot, step), _rope(k_rot, step).transpose(1, 2)
    latents = rms_norm(latents, attention.kv_a_layernorm, family).transpose(1, 2)
    if step.reserve is not None:
        caches = step.reserve(latents, k_rot, side_by_side=True)
        ops.append_kv(latents, k_rot, *caches, step.masks["key_lengths"])
        latents, k_rot = caches
        if q_rot.shape[1] <= _MOST_ABSORBED_TOKENS and _takes_wide_heads(x) and not has_adapters(attention.kv_b_proj):
            return _absorbed_attention(q_pass, q_rot, latents, attention, step)
    elif step.cache is not None:
        latents, k_rot = step.cache.update(latents, k_rot, attention.layer_idx)
    expanded = _heads(linear(latents.flatten(0, 2), attention.kv_b_proj), batch, nope + attention.v_head_dim)
    k_pass, v = expanded.split([nope, attention.v_head_dim], -1)
    k = _joined_heads(k_pass, k_rot.transpose(1, 2).expand(-1, -1, k_pass.shape[2], -1))
    return _rows(_attend(_joined_heads(q_pass, q_rot), k.transpose(1, 2), v.transpose(1, 2), attention, step))


def _gated_mlp(x: Tensor, mlp: Any, residual: Tensor | None, step: Step, **norm: Any) -> Tensor:
    if has_adapters(mlp.up_proj) or has_adapters(mlp.gate_proj):
        x = normalized(x, norm)
        hidden = mlp.act_fn(linear(x, mlp.gate_proj)) * linear(x, mlp.up_proj)
    else:
        activation = activation_of(mlp.act_fn)
        hidden = linear(x, mlp.up_proj, gate=mlp.gate_proj, activation=activation, **norm, **step.products)
    return linear(hidden, mlp.down_proj, residual=residual, **step.products)


def expert_arguments(experts: Any, family: Family) -> dict[str, Any]:
    """Those of moe."""
    if isinstance(experts, PackedExperts):
        return experts.arguments()
    gate_up, down = local(experts.gate_up_proj), local(experts.down_proj)
    if not family.clamped_experts:
        gate, up = gate_up.chunk(2, 1)
        return {"gate": gate, "up": up, "down": down, "activation": activation_of(experts.act_fn)}
    biases = {"up_bias": local(experts.gate_up_proj_bias), "down_bias": local(experts.down_proj_bias)}
    clamp = {"gate_limit": experts.limit, "gate_alpha": experts.alpha, "up_offset": 1.0}
    return {"up": gate_up.mT, "down": down.mT, "interleaved": True, **biases, **clamp}


def _experts(x: Tensor, mlp: Any, family: Family, residual: Tensor, step: Step) -> Tensor:
    if hasattr(mlp, "shared_experts"):
        residual = _gated_mlp(x, mlp.shared_experts, residual, step)
    router = getattr(mlp, family.router)
    logits = ops.gemm(x, local(router.weight).T, bias=local(getattr(router, "bias", None)), out_dtype=torch.float32)
    arguments = {"top_k": router.top_k, **family.routing(router), **expert_arguments(mlp.experts, family)}
    down = getattr(mlp.experts, "down_proj", None)
    if sharded_dimension(down) is None:
        return ops.moe(x, logits, residual=residual, **arguments)
    if sharded_dimension(down) == 0:
        arguments["first_expert"] = rank_in(down) * len(arguments["down"])
    return all_reduced(ops.moe(x, logits, **arguments), down, residual)


def decoder_layer(hidden: Tensor, layer: Any, family: Family, step: Step) -> Tensor:
    x, norm = hidden.flatten(0, 1), layer.post_attention_layernorm
    attended = (_latent_attention if family.mla else _self_attention)(x, len(hidden), layer, family, step)
    if not family.sandwich_norms:
        x = linear(attended, layer.self_attn.o_proj, residual=x, **step.products)
        if hasattr(layer.mlp, "experts"):
            return _experts(rms_norm(x, norm, family), layer.mlp, family, x, step).view(hidden.shape)
        return _gated_mlp(x, layer.mlp, x, step, **_after(norm, family)).view(hidden.shape)
    update = rms_norm(linear(attended, layer.self_attn.o_proj, **step.products), norm, family)
    norm = layer.pre_feedforward_layernorm
    normed, x = ops.add_rms_norm(update, x, local(norm.weight), _eps(norm), zero_centered=family.zero_centered)
    update = rms_norm(_gated_mlp(normed, layer.mlp, None, step), layer.post_feedforward_layernorm, family)
    total = (
        x + update if torch.is_grad_enabled() or x.dtype != update.dtype else ops.map("a + b", ["a", "b"], [x, update])
    )
    return total.view(hidden.shape)


def _add_and_norm(x: Tensor, output: Any, residual: Tensor) -> Tensor:
    norm = output.LayerNorm
    if output.dropout.training and output.dropout.p:
        total = output.dropout(linear(x, output.dense)) + residual
    else:
        total = linear(x, output.dense, residual=residual)
    return ops.layer_norm(total, local(norm.weight), local(norm.bias), norm.eps)


def encoder_layer(hidden: Tensor, layer: Any, step: Step) -> Tensor:
    x, attention = hidden.flatten(0, 1), layer.attention.self
    modules = attention.query, attention.key, attention.value
    q, k, v = (_heads(one, len(hidden), attention.attention_head_size) for one in projections(x, modules))
    attended = _rows(_attend(q, k.transpose(1, 2), v.transpose(1, 2), attention, step))
    x = _add_and_norm(attended, layer.attention.output, x)
    dense, activation = layer.intermediate.dense, layer.intermediate.intermediate_act_fn
    wide = (
        activation(linear(x, dense)) if has_adapters(dense) else linear(x, dense, activation=activation_of(activation))
    )
    return _add_and_norm(wide, layer.output, x).view(hidden.shape)


def linear_groups(layer: Any, family: Family) -> list[tuple[Any, tuple[str, ...]]]:
    """The linear layers of each product, by their owner and names. MLA's up projection is none: it may be absorbed."""
    if family.is_encoder:
        others = layer.attention.output, layer.intermediate, layer.output
        return [(layer.attention.self, ("query", "key", "value")), *((owner, ("dense",)) for owner in others)]
    attention, mlp = layer.self_attn, getattr(layer.mlp, "shared_experts", layer.mlp)
    groups: list[tuple[Any, tuple[str, ...]]] = [(attention, ("q_proj", "k_proj", "v_proj"))]
    if family.mla:
        names = "q_proj", "q_a_proj", "q_b_proj", "kv_a_proj_with_mqa"
        groups = [(attention, (name,)) for name in names if getattr(attention, name) is not None]
    groups.append((attention, ("o_proj",)))
    return groups + [(mlp, (name,)) for name in ("gate_proj", "up_proj", "down_proj") if hasattr(mlp, name)]
