"""The sizes of real models' layers, from their public configurations."""

from dataclasses import dataclass
from typing import NamedTuple


class Layer(NamedTuple):
    """A linear layer's weights are n x k."""

    name: str
    n: int
    k: int


class Experts(NamedTuple):
    total: int
    active: int
    width: int


class MoeLayer(NamedTuple):
    """A GPU holds the first `local` experts. With `groups`, a token's experts are from `top_groups` of them."""

    name: str
    hidden: int
    experts: Experts
    local: int
    quantized: str  # the format that it is served in
    groups: int = 1
    top_groups: int = 1
    scoring: str = "softmax"
    routed_scale: float = 1
    clamped: bool = False  # gpt-oss's experts, which also have biases, and interleave the gate's rows with up's


class Heads(NamedTuple):
    name: str
    heads: int
    kv_heads: int
    dim: int


@dataclass(frozen=True)
class Model:
    name: str
    hidden: int
    vocabulary: int
    attention: tuple[Layer, ...]
    mlp: int = 0  # the width of its dense layers or shared expert
    experts: Experts | None = None
    gated: bool = True

    def feed_forward(self, width: int) -> list[Layer]:
        """The gate is fused with the up projection, as inference engines have it."""
        return [Layer("up", width * (2 if self.gated else 1), self.hidden), Layer("down", self.hidden, width)]

    def dense_layers(self) -> list[Layer]:
        layers = [*self.attention, *(self.feed_forward(self.mlp) if self.mlp else ())]
        if self.experts:
            layers.append(Layer("router", self.experts.total, self.hidden))
        layers.append(Layer("head", self.vocabulary, self.hidden))
        return [layer._replace(name=f"{self.name}, {layer.name}") for layer in layers]


def _gqa(hidden: int, heads: int, kv_heads: int, dim: int) -> tuple[Layer, ...]:
    return Layer("qkv", (heads + 2 * kv_heads) * dim, hidden), Layer("o", hidden, heads * dim)


def _mla(hidden: int, heads: int, query_rank: int) -> tuple[Layer, ...]:
    """The latent has 512 elements and 64 rotary ones. A head has 192 for its query, and 128 for its key and value."""
    common = Layer("kv up", heads * 256, 512), Layer("o", hidden, heads * 128)
    if query_rank:
        return Layer("qkv down", query_rank + 576, hidden), Layer("q up", heads * 192, query_rank), *common
    return Layer("q", heads * 192, hidden), Layer("kv down", 576, hidden), *common


MODELS = (
    Model("Llama 2 7B", 4096, 32000, _gqa(4096, 32, 32, 128), 11008),
    Model("Llama 3.2 1B", 2048, 128256, _gqa(2048, 32, 8, 64), 8192),
    Model("Llama 3 8B", 4096, 128256, _gqa(4096, 32, 8, 128), 14336),
    Model("Llama 3 70B", 8192, 128256, _gqa(8192, 64, 8, 128), 28672),
    Model("Llama 4 Scout", 5120, 202048, _gqa(5120, 40, 8, 128), 8192, Experts(16, 1, 8192)),
    Model("Qwen2.5 7B", 3584, 152064, _gqa(3584, 28, 4, 128), 18944),
    Model("Qwen3 4B", 2560, 151936, _gqa(2560, 32, 8, 128), 9728),
    Model("Qwen3 32B", 5120, 151936, _gqa(5120, 64, 8, 128), 25600),
    Model("Qwen3 30B-A3B", 2048, 151936, _gqa(2048, 32, 4, 128), experts=Experts(128, 8, 768)),
    Model("Qwen3 235B-A22B", 4096, 151936, _gqa(4096, 64, 4, 128), experts=Experts(128, 8, 1536)),
    Model("DeepSeek-V2-Lite", 2048, 102400, _mla(2048, 16, 0), 10944, Experts(64, 6, 1408)),
    Model("DeepSeek-V3", 7168, 129280, _mla(7168, 128, 1536), 18432, Experts(256, 8, 2048)),
    Model("Mixtral 8x7B", 4096, 32000, _gqa(4096, 32, 8, 128), experts=Experts(8, 2, 14336)),
    Model("Mixtral 8x22B Instruct", 6144, 32768, _gqa(6144, 48, 8, 128), experts=Experts(8, 2, 16384)),
    Model("gpt-oss-20b", 2880, 201088, _gqa(2880, 64, 8, 64), experts=Experts(32, 4, 2880)),
    Model("gpt-oss-120b", 2880, 201088, _gqa(2880, 64, 8, 64), experts=Experts(128, 4, 2880)),
    Model("Gemma 2 9B", 3584, 256000, _gqa(3584, 16, 8, 256), 14336),
    Model("Gemma 2 27B", 4608, 256000, _gqa(4608, 32, 16, 128), 36864),
    Model("Gemma 3 1B", 1152, 262144, _gqa(1152, 4, 1, 256), 6912),
    Model("BERT base uncased", 768, 30522, _gqa(768, 12, 12, 64), 3072, gated=False),
    Model("BERT base multilingual", 768, 119547, _gqa(768, 12, 12, 64), 3072, gated=False),
    Model("BERT large cased", 1024, 28996, _gqa(1024, 16, 16, 64), 4096, gated=False),
    Model("GPT-2", 768, 50257, _gqa(768, 12, 12, 64), 3072, gated=False),
)

# One of each size, so that a size that many models share is not drawn more often.
DENSE_LAYERS = tuple({layer[1:]: layer for model in MODELS for layer in model.dense_layers()}.values())
HIDDEN_SIZES = tuple(sorted({model.hidden for model in MODELS}))
VOCABULARIES = tuple(sorted({model.vocabulary for model in MODELS}))
CONTEXT_LENGTHS = (4096, 8192, 32768, 65536, 131072)

MOE_LAYERS = (
    MoeLayer("Qwen3 30B-A3B", 2048, Experts(128, 8, 768), 128, "int4"),
    MoeLayer("gpt-oss-20b", 2880, Experts(32, 4, 2880), 32, "mxfp4", clamped=True),
    MoeLayer("DeepSeek-V3 on 8 GPUs", 7168, Experts(256, 8, 2048), 32, "fp8-blocks", 8, 4, "sigmoid", 2.5),
)

# Each is that of a whole model, or of one GPU's share under tensor parallelism.
HEADS = (
    Heads("Llama 2 7B", 32, 32, 128),
    Heads("Llama 3.2 1B", 32, 8, 64),
    Heads("Llama 3 8B", 32, 8, 128),
    Heads("Llama 3 70B", 64, 8, 128),
    Heads("Llama 3 70B on 4 GPUs", 16, 2, 128),
    Heads("Llama 4 Scout", 40, 8, 128),
    Heads("Qwen2.5 7B", 28, 4, 128),
    Heads("Qwen3 235B-A22B", 64, 4, 128),
    Heads("Mixtral 8x22B", 48, 8, 128),
    Heads("gpt-oss", 64, 8, 64),
    Heads("Gemma 2 9B", 16, 8, 256),
)

# The lengths of the rows that each operation is drawn with. bench/get-peers compiles QuACK for every one.
ROW_LENGTHS = {
    "softmax": tuple(sorted({*VOCABULARIES, *CONTEXT_LENGTHS})),
    "rms_norm": (*HIDDEN_SIZES, *VOCABULARIES),
    "layer_norm": (*HIDDEN_SIZES, *VOCABULARIES),
}
