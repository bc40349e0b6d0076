"""The groups whose rows a seed draws from real models. Nothing here needs PyTorch."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from . import drawn_attention
from .draws import between
from .models import DENSE_LAYERS, HIDDEN_SIZES, MODELS, MOE_LAYERS, ROW_LENGTHS, VOCABULARIES, Layer, MoeLayer
from .problems import GROUP_SIZES, Gemm, GroupedGemm, Moe, Problem, RowOperation, TopK, WeightOnlyGemm

Range = tuple[int, int]
SMALL, MEDIUM, LARGE = (1, 16), (32, 512), (1024, 16384)
ANY_TOKENS = ((1024, 8192), (17, 1023), SMALL)
WEIGHT_ONLY_TOKENS = {"small": [SMALL], "large": [(64, 64), (256, 256), (4096, 4096)]}

# These keep a call to a few milliseconds, and a row's tensors to a few GiB.
MAX_FLOP = {"f32": 1.4e11, "tf32": 5e11}
MAX_DENSE_FLOP, MAX_GROUPED_FLOP = 1e12, 2e12
MAX_DENSE_WEIGHTS, MAX_GROUPED_WEIGHTS = 6e8, 1e9
MAX_ELEMENTS = 1 << 28


def has_few_tiles(n: int, k: int) -> bool:
    return k >= 4096 and k >= 3 * n


def _can_multiply(format: str, m: int, layer: Layer) -> bool:
    _, n, k = layer
    if n % 32 or k % (128 if format in ("fp8-blocks", "int4") else 32):  # `gemm-odd` has the unaligned shapes
        return False
    if layer.name.endswith(("router", "head")) and (format != "bf16" or m >= LARGE[0]):
        return False  # neither is quantised, and a prefill needs the logits of few tokens
    fits = n * k <= MAX_DENSE_WEIGHTS and m * n <= MAX_ELEMENTS
    return fits and 2 * m * n * k <= MAX_FLOP.get(format, MAX_DENSE_FLOP)


def _gemms(format: str, tokens: Sequence[Range], draw: Random, layouts: Sequence[str] = ("nt",)) -> Iterator[Gemm]:
    for index in itertools.count():
        m, layout = between(draw, *tokens[index % len(tokens)]), layouts[index % len(layouts)]
        if layout[0] == "t":
            m -= m % 4  # keeps a's columns aligned
        layers = [layer for layer in DENSE_LAYERS if _can_multiply(format, m, layer)]
        if format == "bf16" and m < LARGE[0] and index % 4 == 1:
            layers = [layer for layer in layers if has_few_tiles(layer.n, layer.k)]
        source, n, k = draw.choice(layers)
        yield Gemm(source, format, m, n, k, layout)


def _with_column_major_scales(draw: Random) -> Iterator[Gemm]:
    return (replace(gemm, column_major_scales=True) for gemm in _gemms("fp8-blocks", ANY_TOKENS, draw))


def _weight_only_gemms(format: str, tokens: Sequence[Range], draw: Random) -> Iterator[WeightOnlyGemm]:
    return (WeightOnlyGemm(gemm.source, format, gemm.m, gemm.n, gemm.k) for gemm in _gemms(format, tokens, draw))


def every_weight_only_gemm() -> Iterator[WeightOnlyGemm]:
    """That any seed can draw. bench/get-peers compiles Humming for them."""
    ranges = itertools.chain(*WEIGHT_ONLY_TOKENS.values())
    tokens = [m for low, high in ranges for m in range(low, high + 1)]
    for format, layer, m in itertools.product(GROUP_SIZES, DENSE_LAYERS, tokens):
        if _can_multiply(format, m, layer):
            yield WeightOnlyGemm(layer.name, format, m, layer.n, layer.k)


def _expert_layers(format: str, rows: int) -> Iterator[tuple[Layer, int]]:
    """Each with the most experts that fit, as under expert parallelism."""
    for model in MODELS:
        if model.experts is None:
            continue
        for name, n, k in model.feed_forward(model.experts.width):
            experts = model.experts.total
            while experts * n * k > MAX_GROUPED_WEIGHTS or 2 * experts * rows * n * k > MAX_GROUPED_FLOP:
                experts //= 2
            if format == "bf16" or k % 128 == 0:
                yield Layer(f"{model.name}, experts' {name}", n, k), experts


def _grouped_gemms(format: str, draw: Random) -> Iterator[GroupedGemm]:
    for low, high in itertools.cycle(((128, 384), (1, 16), (384, 1024), (16, 128))):
        (source, n, k), experts = draw.choice(list(_expert_layers(format, high)))
        routed = Counter(draw.choices(range(experts), k=between(draw, experts * low, experts * high)))
        yield GroupedGemm(source, format, tuple(routed[expert] for expert in range(experts)), n, k)


def _experts_of_token(layer: MoeLayer, draw: Random) -> tuple[int, ...]:
    size = layer.experts.total // layer.groups
    groups = draw.sample(range(layer.groups), layer.top_groups)
    places = draw.sample(range(size * layer.top_groups), layer.experts.active)
    return tuple(groups[place // size] * size + place % size for place in places)


def _moe_layers(counts: Sequence[int], quantized: bool, draw: Random) -> Iterator[Moe]:
    for tokens, layer in itertools.cycle(itertools.product(counts, MOE_LAYERS)):
        routing: tuple[tuple[int, ...], ...] = ()
        while not any(min(experts) < layer.local for experts in routing):
            routing = tuple(_experts_of_token(layer, draw) for _ in range(tokens))
        yield Moe(layer.name, layer, layer.quantized if quantized else "bf16", routing)


def _source(cols: int) -> str:
    for model in MODELS:
        if cols in (model.hidden, model.vocabulary):
            return f"{model.name}, {'hidden size' if cols == model.hidden else 'vocabulary'}"
    return "a context length"


def _softmaxes(draw: Random) -> Iterator[RowOperation]:
    for tokens in itertools.cycle(((17, 1024), SMALL)):
        cols = draw.choice(ROW_LENGTHS["softmax"])
        yield RowOperation(_source(cols), "softmax", between(draw, *tokens), cols)


def _norms(draw: Random) -> Iterator[RowOperation]:
    for operation, tokens in zip(itertools.cycle(("rms_norm", "layer_norm")), itertools.cycle(ANY_TOKENS)):
        cols = draw.choice(HIDDEN_SIZES)
        yield RowOperation(_source(cols), operation, between(draw, *tokens), cols)


def _every_length(operation: str, draw: Random) -> Iterator[RowOperation]:
    """With so many rows that the launch does not count."""
    lengths = ROW_LENGTHS[operation]
    for cols in itertools.cycle(draw.sample(lengths, len(lengths))):
        rows = between(draw, MAX_ELEMENTS // 2, MAX_ELEMENTS) // cols
        yield RowOperation(_source(cols), operation, rows, cols, meets_ceiling=True)


def _top_ks(draw: Random) -> Iterator[TopK]:
    routers = [(model.name, model.experts) for model in MODELS if model.experts and model.experts.total >= 64]
    while True:
        yield TopK("DeepSeek-V3.2, sparse attention", between(draw, 1, 512), between(draw, 4096, 163840), 2048)
        for ks in ((1, 128), (129, 2048)):
            cols = draw.choice(VOCABULARIES)
            yield TopK(_source(cols), between(draw, 1, 512), cols, between(draw, *ks))
        name, experts = draw.choice(routers)
        yield TopK(f"{name}, router", between(draw, 1, 16384), experts.total, experts.active)


@dataclass(frozen=True)
class Group:
    rows: Callable[[Random], Iterator[Problem]]  # without end
    count: int = 12
    has_jit_peers: bool = False
    shapes_of: str = ""  # another group, whose shapes it shares


GROUPS = {
    "bf16-large": Group(partial(_gemms, "bf16", [LARGE]), has_jit_peers=True),
    "bf16-medium": Group(partial(_gemms, "bf16", [MEDIUM]), has_jit_peers=True),
    "bf16-small": Group(partial(_gemms, "bf16", [SMALL]), has_jit_peers=True),
    "fp8-rows": Group(partial(_gemms, "fp8-rows", ANY_TOKENS)),
    "fp8-blocks": Group(partial(_gemms, "fp8-blocks", ANY_TOKENS), has_jit_peers=True),
    "fp8-blocks-columns": Group(_with_column_major_scales, has_jit_peers=True, shapes_of="fp8-blocks"),
    "int8": Group(partial(_gemms, "int8", ANY_TOKENS)),
    "int8-rows": Group(partial(_gemms, "int8-rows", ANY_TOKENS)),
    **{
        f"{format}-{size}": Group(partial(_weight_only_gemms, format, tokens))
        for format in GROUP_SIZES
        for size, tokens in WEIGHT_ONLY_TOKENS.items()
    },
    "moe-bf16": Group(partial(_grouped_gemms, "bf16"), has_jit_peers=True),
    "moe-fp8": Group(partial(_grouped_gemms, "fp8-blocks"), has_jit_peers=True),
    "moe-layer": Group(partial(_moe_layers, (1, 128, 4096), False), count=9, has_jit_peers=True),
    "moe-layer-quantized": Group(partial(_moe_layers, (1, 128), True), count=6),
    "f32": Group(partial(_gemms, "f32", [(128, 8192)], layouts=("nt", "nn")), count=8),
    "tf32": Group(partial(_gemms, "tf32", [(128, 8192)], layouts=("nt", "nn", "tn", "tt"))),
    "softmax": Group(_softmaxes),
    "norms": Group(_norms),
    **{
        f"{operation.replace('_', '-')}-ceiling": Group(partial(_every_length, operation), len(lengths))
        for operation, lengths in ROW_LENGTHS.items()
    },
    "top-k-rows": Group(_top_ks),
    "prefill": Group(partial(drawn_attention.rows, "dense")),
    "prefill-paged": Group(partial(drawn_attention.rows, "paged")),
    "prefill-192": Group(partial(drawn_attention.rows, "narrow values"), count=6),
    "prefill-fp8": Group(partial(drawn_attention.rows, "dense of 8192", fp8="all", beside="bf16"), count=6),
    "decode-even": Group(partial(drawn_attention.rows, "even")),
    "decode-uneven": Group(partial(drawn_attention.rows, "uneven")),
    "decode-unscheduled": Group(partial(drawn_attention.rows, "uneven", beside="no schedule"), count=6),
    "decode-page-1": Group(partial(drawn_attention.rows, "decode", page=1, beside="pages of 16"), count=6),
    "decode-fp8": Group(partial(drawn_attention.rows, "decode", fp8="cache")),
    "decode-mla": Group(partial(drawn_attention.rows, "latent"), count=8),
    "mixed": Group(partial(drawn_attention.rows, "mixed"), count=6),
    "mixed-own": Group(partial(drawn_attention.rows, "mixed", beside="two calls"), count=6, shapes_of="mixed"),
}


def draw_rows(name: str, seed: int, count: int | None = None) -> list[Problem]:
    """A group's first rows are the same whatever the count, and whichever other groups are drawn."""
    group = GROUPS[name]
    return list(itertools.islice(group.rows(Random(f"{group.shapes_of or name} {seed}")), count or group.count))
