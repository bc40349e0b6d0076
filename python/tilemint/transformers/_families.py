"""How each family's layer differs from Llama's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

ACTIVATIONS = {
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
    "ReLU": "relu",
}
"""By the name of their class."""


def _no_window(_: Any) -> None:
    return None


def _own_window(attention: Any) -> Any:
    return attention.sliding_window and attention.config.sliding_window  # the masks follow the configuration


def _models_window(attention: Any) -> Any:
    return attention.config.sliding_window


def _softmax_routing(router: Any) -> dict[str, Any]:
    return {"renormalize": bool(getattr(router, "norm_topk_prob", True))}


def _grouped_routing(router: Any) -> dict[str, Any]:
    return {
        "scoring": "sigmoid",
        "renormalize": bool(router.norm_topk_prob),
        "router_bias": router.e_score_correction_bias,
        "groups": router.num_group,
        "top_groups": router.topk_group,
        "routed_scale": router.routed_scaling_factor,
    }


@dataclass(frozen=True)
class Family:
    is_encoder: bool = False
    """BERT's layer, with a LayerNorm after each residual."""
    window: Callable[[Any], Any] = _no_window
    """Gives the sliding window of an attention module, or None."""
    qk_norm: bool = False
    zero_centered: bool = False
    sandwich_norms: bool = False
    """The results of attention and of the MLP are normalised too."""
    rope_by_layer_type: bool = False
    sinks: bool = False
    mla: bool = False
    router: str = "gate"
    routing: Callable[[Any], dict[str, Any]] = _softmax_routing
    clamped_experts: bool = False
    """Those of gpt-oss: transposed, interleaved, and with biases."""


_FAMILIES = {
    "LlamaDecoderLayer": Family(),
    "MistralDecoderLayer": Family(window=_models_window),
    "Qwen2DecoderLayer": Family(window=_own_window),
    "Qwen3DecoderLayer": Family(window=_own_window, qk_norm=True),
    "Qwen3MoeDecoderLayer": Family(window=_own_window, qk_norm=True),
    "Gemma3DecoderLayer": Family(
        window=_own_window, qk_norm=True, zero_centered=True, sandwich_norms=True, rope_by_layer_type=True
    ),
    "DeepseekV3DecoderLayer": Family(mla=True, routing=_grouped_routing),
    "GptOssDecoderLayer": Family(window=_own_window, sinks=True, router="router", clamped_experts=True),
    "BertLayer": Family(is_encoder=True),
}


def family_of(layer: Any) -> Family | None:
    """A checkpoint's own code may have a class of the same name, which does something else."""
    kind = type(layer)
    return _FAMILIES.get(kind.__name__) if kind.__module__.startswith("transformers.models.") else None


def activation_of(module: Any) -> str:
    return ACTIVATIONS[type(module).__name__]
