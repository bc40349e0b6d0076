"""Registers attn_implementation="tilemint"."""

import sys
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask, sdpa_mask

from .._errors import InvalidArgumentError
from .._frameworks import Tensor

NAME = "tilemint"
_REFUSED = {"indices": "sparse attention", "block_indices": "sparse attention", "sinks": "sinks for each token"}


@torch.compiler.assume_constant_result
def _is_made_for_fused_attention(config_module: str) -> bool:
    """Whether a family calls the attention interface, with a true `is_causal`. Any name passes transformers' checks."""
    members = vars(sys.modules.get(config_module.replace(".configuration_", ".modeling_"), sys))
    bases = [member for name, member in members.items() if name.endswith("PreTrainedModel")]
    is_fused = any(getattr(base, flag, False) for base in bases for flag in ("_supports_sdpa", "_supports_flash_attn"))
    return is_fused and "ALL_ATTENTION_FUNCTIONS" in members


def _takes_sdpa_masks(config: object) -> bool:
    return config is None or _is_made_for_fused_attention(type(config).__module__)


def _mask(**options: Any) -> Tensor | None:
    """SDPA's mask is boolean, and None where causality says it all. Other families add theirs to the scores."""
    return (sdpa_mask if _takes_sdpa_masks(options.get("config")) else eager_mask)(**options)


def _with_bias(mask: Tensor | None, bias: Tensor | None) -> Tensor | None:
    if mask is None or bias is None:
        return bias if mask is None else mask
    return torch.where(mask, bias, -torch.inf) if mask.dtype == torch.bool else mask + bias


def mask_options(mask: Tensor | None, is_causal: bool, queries: int) -> dict[str, Any]:
    """A mask holds the causality and the window too. Without one, keys beyond the queries are a static cache's room."""
    return {"causal": bool(is_causal and mask is None and queries > 1), "alignment": "top_left", "attn_mask": mask}


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    for name, meaning in _REFUSED.items():
        if options.get(name) is not None:
            raise InvalidArgumentError(f'the model has {meaning}, which attn_implementation="{NAME}" does not')
    if is_causal is None:
        is_causal = _takes_sdpa_masks(getattr(module, "config", None)) and getattr(module, "is_causal", True)
    masks = mask_options(attention_mask, is_causal, query.shape[2])
    masks["attn_mask"] = _with_bias(attention_mask, options.get("position_bias"))
    if dropout:
        masks["dropout"] = float(dropout)
    out = torch.ops.tilemint.attention(
        query, key, value, scale=scaling, soft_cap=options.get("softcap"), sinks=options.get("s_aux"), **masks
    )
    return out.transpose(1, 2).contiguous(), None


AttentionInterface.register(NAME, _attention)
AttentionMaskInterface.register(NAME, _mask)
