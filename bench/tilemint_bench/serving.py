"""Accelerated models with random weights: a decode step beside its floor, and each family's prefill."""

import copy
import functools
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from torch.nn.attention import sdpa_kernel

from tilemint.transformers import accelerate

from . import probe
from .method import DEVICE, Call, Tensor, as_in_a_model, normal, relative_error, time_in_turn
from .model import BACKENDS, check_beside_stock, drop_masks
from .row import Row

PROMPT = 4096
_LLAMA = {"num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 8192}
LLAMAS = {
    "Llama 8B": _LLAMA | {"intermediate_size": 14336},
    "Llama 1B": _LLAMA | {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16},
}
STEPS = {"Llama 8B": [(1, 1024), (16, 1024), (128, 1024)], "Llama 1B": [(1, 4096)]}
"""Sequences, and the keys of each."""
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": LLAMAS["Llama 8B"] | {"num_hidden_layers": 4},
    "mistral": {"num_hidden_layers": 4, "sliding_window": None},
    "qwen2": {"num_hidden_layers": 4, "num_key_value_heads": 4},
    "qwen3": {"num_hidden_layers": 4, "num_key_value_heads": 8, "intermediate_size": 12288},
    "qwen3_moe": {"num_hidden_layers": 2, "head_dim": 128},
    "gemma3_text": {"num_hidden_layers": 6, "sliding_window": 1024},
    "deepseek_v3": {"num_hidden_layers": 2, "first_k_dense_replace": 1, "n_routed_experts": 32},
    "gpt_oss": {"num_hidden_layers": 2, "num_local_experts": 32},
    "bert": {},
}
"""What differs from the default configuration of transformers."""


def _made(kind: Any, family: str, sizes: dict[str, Any]) -> Any:
    torch.manual_seed(0)
    with torch.device(DEVICE):
        return kind.from_config(transformers.AutoConfig.for_model(family, **sizes), dtype=torch.bfloat16).eval()


def _checked_error(name: str, run: Call, ours: Any, stock: Any) -> float:
    exact = run(copy.deepcopy(stock).float())
    own, theirs = (relative_error(run(model), exact) for model in (ours, stock))
    check_beside_stock(name, own, theirs)
    return own


def _logits_of_a_step(model: Any) -> Tensor:
    tokens = torch.arange(4 * 65, device=DEVICE).view(4, 65)
    return model(tokens[:, 64:], past_key_values=model(tokens[:, :64], logits_to_keep=1).past_key_values).logits


def _step(model: Any, batch: int, keys: int) -> Call:
    """Each call adds a key, so a graph's last has some ten more than the floor counts."""
    config, cache = model.config, transformers.DynamicCache()
    for layer in range(config.num_hidden_layers):
        cache.update(*normal(2, batch, config.num_key_value_heads, keys, config.head_dim), layer)
    tokens = torch.randint(config.vocab_size, (batch, 1), device=DEVICE)
    return lambda: model(tokens, past_key_values=cache).logits


def _bytes_read(model: Any, batch: int, keys: int) -> int:
    """A step reads only a few rows of the embeddings."""
    config, embeddings = model.config, model.get_input_embeddings().weight
    cached = 2 * config.num_hidden_layers * batch * keys * config.num_key_value_heads * config.head_dim
    return 2 * int(sum(weight.numel() for weight in model.parameters() if weight is not embeddings) + cached)


def decode_steps() -> Iterator[Row]:
    with as_in_a_model():
        bandwidth = next(probe.health()).read
        for name, steps in STEPS.items():
            stock = _made(transformers.AutoModelForCausalLM, "llama", LLAMAS[name])
            ours = accelerate(copy.deepcopy(stock))
            error = _checked_error(name, _logits_of_a_step, ours, stock)
            del stock
            for batch, keys in steps:
                (own,), read = time_in_turn([_step(ours, batch, keys)], [()]), _bytes_read(ours, batch, keys)
                yield Row(f"{name}, {batch} on {keys} keys", "the floor", own, read / bandwidth / 1e3, 0, read, error)


def int4_step() -> Iterator[Row]:
    """Both models have the rounded weights."""
    with as_in_a_model():
        name, (batch, keys) = "Llama 8B", STEPS["Llama 8B"][0]
        wide = _made(transformers.AutoModelForCausalLM, "llama", LLAMAS[name])
        narrow = accelerate(copy.deepcopy(wide), weights="int4")
        wide.load_state_dict(narrow.state_dict())
        error = _checked_error(name, _logits_of_a_step, narrow, wide)
        own, other = time_in_turn([_step(model, batch, keys) for model in (narrow, accelerate(wide))], [()])
        yield Row(f"{name}, {batch} on {keys} keys", "ours in bf16", own, other, error=error)


def _hidden_states(model: Any, tokens: Tensor) -> Tensor:
    return model(tokens, use_cache=False).last_hidden_state


def _with_backend(model: Any, tokens: Tensor, backend: Any) -> Tensor:
    with sdpa_kernel(backend):
        return _hidden_states(model, tokens)


def _compiled_peers(stock: Any, tokens: Tensor) -> dict[str, Call]:
    """Only FlexAttention is fast with windows and sinks."""
    torch.compiler.reset()
    if getattr(stock.config, "sliding_window", None):
        stock.set_attn_implementation("flex_attention")
        return {"FlexAttention": functools.partial(_hidden_states, torch.compile(stock, dynamic=False), tokens)}
    drop_masks(stock)
    is_mla = hasattr(stock.config, "kv_lora_rank")  # the flash backend takes no narrower values
    compiled = torch.compile(_with_backend, dynamic=False)  # the backend is then among its guards
    return {
        name: functools.partial(compiled, stock, tokens, BACKENDS[name]) for name in (["cuDNN"] if is_mla else BACKENDS)
    }


def prefills() -> Iterator[Row]:
    with as_in_a_model():
        for family, sizes in FAMILIES.items():
            stock = _made(transformers.AutoModel, family, sizes)
            length = min(PROMPT, stock.config.max_position_embeddings)
            tokens = torch.randint(stock.config.vocab_size, (PROMPT // length, length), device=DEVICE)
            ours, run = accelerate(copy.deepcopy(stock)), functools.partial(_hidden_states, tokens=tokens)
            error, peers = _checked_error(family, run, ours, stock), _compiled_peers(stock, tokens)
            own, *others = time_in_turn([functools.partial(run, ours), *peers.values()], [()], 2)
            theirs, backend = min(zip(others, peers, strict=True))
            yield Row(family, f"torch.compile with {backend}", own, theirs, error=error)
