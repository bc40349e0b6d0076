"""Small models of each family that accelerate() knows, and what lets them run on the CPU. It needs transformers."""

import contextlib
from unittest import mock

import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import operators_on_cpu
from tilemint.transformers import _accelerate, _graphs, _obstacles, _packed

SMALL = {"hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
SMALL |= {"vocab_size": 96, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None, "initializer_range": 0.1}
GQA = {"num_key_value_heads": 2, "head_dim": 32}
MIXED = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 32}
MLA = {"num_key_value_heads": 4, "kv_lora_rank": 64, "qk_nope_head_dim": 32, "qk_rope_head_dim": 16, "v_head_dim": 48}
MLA |= EXPERTS | {"first_k_dense_replace": 1, "n_routed_experts": 8, "n_group": 4, "topk_group": 2}
FAMILIES = {
    "llama": GQA | {"attention_bias": True, "mlp_bias": True},
    "mistral": GQA | {"sliding_window": 6},
    "qwen2": GQA | MIXED | {"use_sliding_window": True},
    "qwen3": GQA | {"tie_word_embeddings": True},
    "qwen3_moe": GQA | EXPERTS | {"num_experts": 4, "mlp_only_layers": [0]},
    "gemma3_text": GQA | MIXED,
    "deepseek_v3": MLA | {"q_lora_rank": 32},
    "gpt_oss": GQA | MIXED | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "bert": {},
}


def made(family, device="cpu", **options):
    """Its norms and biases are random too."""
    config = transformers.AutoConfig.for_model(family, **SMALL | FAMILIES.get(family, {}) | options)
    kind = transformers.AutoModelForMaskedLM if family == "bert" else transformers.AutoModelForCausalLM
    model = kind.from_config(config).eval()
    for name, tensor in model.state_dict().items():
        if tensor.dim() == 1 or name.endswith("bias"):
            tensor.add_(0.2 * torch.randn_like(tensor))
    return model.to(device)


def tokens_and_mask(padding, device="cpu"):
    tokens, mask = torch.arange(3, 45, device=device).view(3, 14), torch.ones(3, 14, dtype=torch.long, device=device)
    if padding != "none":
        mask[0, :4] = mask[2, :1] = 0
    if padding == "gaps":
        mask[1, 7:9] = 0
    return tokens, mask.flip(1) if padding == "right" else mask


class Recording(TorchDispatchMode):
    """Stands in for a CUDA graph: a replay repeats the calls with the same tensors and numbers."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **options or {})
        self.calls += [] if operator.is_view else [(operator, arguments, options or {}, result)]
        return result

    def memory(self, namespace):
        calls = [call[1:] for call in self.calls if call[0].namespace == namespace]
        return {leaf.untyped_storage().data_ptr() for leaf in tree_leaves(calls) if isinstance(leaf, torch.Tensor)}

    def replay(self):
        Recording.replays += 1
        for operator, arguments, options, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(operator(*arguments, **options)), strict=True):
                old is None or old.copy_(new)

    @classmethod
    def record(cls, run, _device):
        with cls() as recording:
            result = run()
        assert recording.memory("aten") <= recording.memory("tilemint"), "a graph would not keep this memory alive"
        return recording.replay, result.fill_(torch.nan)


@contextlib.contextmanager
def on_cpu():
    """Accelerated models then run there in f32, with plain PyTorch in place of the kernels."""
    Recording.replays = 0
    with (
        operators_on_cpu.registered(),
        mock.patch.multiple(_obstacles, is_on_gpu=lambda _: True, DTYPES=(torch.float32,)),
        mock.patch.object(_graphs, "record", Recording.record),
        mock.patch.object(_accelerate, "quantize_weights", operators_on_cpu.Packed.quantized),
        mock.patch.object(_packed, "PackedWeights", operators_on_cpu.Packed),
    ):
        yield
