"""What a drawn row computes, without its data. Nothing here needs PyTorch."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from .models import MoeLayer


class Work(NamedTuple):
    """Bytes count each tensor once. `speed` is the peak rate of the arithmetic over that of bf16 on Hopper."""

    read: int
    written: int
    flop: int = 0
    speed: float = 1


@dataclass(frozen=True)
class Problem(ABC):
    source: str  # the model and layer that its sizes are from

    case: ClassVar[str]  # the module of `cases` that runs it

    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def line(self) -> str:
        """Its tilemint problem line."""

    @abstractmethod
    def work(self) -> Work: ...


class Format(NamedTuple):
    fields: str
    input_bytes: int
    output_bytes: int
    speed: float


FORMATS = {
    "bf16": Format("dtype=bf16", 2, 2, 1),
    "fp8-rows": Format("dtype=e4m3 scale_a=row scale_b=column fast_sums=1", 1, 2, 2),
    "fp8-blocks": Format("dtype=e4m3 scale_a=1x128 scale_b=128x128", 1, 2, 2),
    "int8": Format("dtype=i8", 1, 4, 2),
    "int8-rows": Format("dtype=i8 scale_a=row scale_b=column", 1, 2, 2),
    "f32": Format("dtype=f32", 4, 4, 1 / 16),
    "tf32": Format("dtype=tf32", 4, 4, 1 / 2),
    "int4": Format("dtype=bf16 weights=int4 group=128", 2, 2, 1),
    "mxfp4": Format("dtype=bf16 weights=mxfp4", 2, 2, 1),
}
GROUP_SIZES = {"int4": 128, "mxfp4": 32}  # of the weights along k that share a scale
WEIGHT_BITS = {"bf16": 16, "fp8-blocks": 8 + 32 / 128**2, "int4": 4 + 16 / 128, "mxfp4": 4 + 8 / 32}  # with scales


def _weight_bytes(format: str, count: int) -> int:
    return int(count * WEIGHT_BITS[format]) // 8


def _product_work(format: str, m: int, n: int, k: int, matrices: int) -> Work:
    """Scales are left out, which only lowers the floor."""
    _, input_bytes, output_bytes, speed = FORMATS[format]
    return Work((m + matrices * n) * k * input_bytes, m * n * output_bytes, 2 * m * n * k, speed)


@dataclass(frozen=True)
class Gemm(Problem):
    format: str
    m: int
    n: int
    k: int
    layout: str = "nt"
    column_major_scales: bool = False  # those of a

    case = "gemm"

    def name(self) -> str:
        return f"{self.m}x{self.n}x{self.k}" + ("" if self.layout == "nt" else f" {self.layout}")

    def line(self) -> str:
        layout = "" if self.layout == "nt" else f" layout={self.layout}"
        return f"gemm m={self.m} n={self.n} k={self.k} {FORMATS[self.format].fields}{layout}"

    def work(self) -> Work:
        return _product_work(self.format, self.m, self.n, self.k, 1)


@dataclass(frozen=True)
class WeightOnlyGemm(Gemm):
    """Of bf16 activations and 4-bit weights."""

    case = "weight_only"

    def work(self) -> Work:
        """Only the weights and their scales count as read."""
        return super().work()._replace(read=_weight_bytes(self.format, self.n * self.k))


@dataclass(frozen=True)
class GroupedGemm(Problem):
    format: str
    sizes: tuple[int, ...]  # each expert's rows
    n: int
    k: int

    case = "grouped"

    @property
    def m(self) -> int:
        return sum(self.sizes)

    def name(self) -> str:
        return f"{len(self.sizes)}, {self.m}, {self.n}x{self.k}"

    def line(self) -> str:
        return f"grouped_gemm groups={len(self.sizes)} m={self.m} n={self.n} k={self.k} {FORMATS[self.format].fields}"

    def work(self) -> Work:
        return _product_work(self.format, self.m, self.n, self.k, sum(size > 0 for size in self.sizes))


@dataclass(frozen=True)
class Moe(Problem):
    """A whole layer, from the router's logits to the sum of its experts' results."""

    layer: MoeLayer
    format: str  # of the experts' weights
    routing: tuple[tuple[int, ...], ...]  # each token's experts, local or not

    case = "moe"

    @property
    def tokens(self) -> int:
        return len(self.routing)

    def products(self) -> tuple[GroupedGemm, GroupedGemm]:
        """Of the local experts: the gate with up, and down."""
        routed = Counter(expert for experts in self.routing for expert in experts)
        sizes = tuple(routed[expert] for expert in range(self.layer.local))
        hidden, width = self.layer.hidden, self.layer.experts.width
        return (
            GroupedGemm(self.source, self.format, sizes, 2 * width, hidden),
            GroupedGemm(self.source, self.format, sizes, hidden, width),
        )

    def name(self) -> str:
        return f"{self.layer.name}, {self.tokens}" + ("" if self.format == "bf16" else f" {self.format}")

    def line(self) -> str:
        layer, (total, active, width) = self.layer, self.layer.experts
        sizes = f"tokens={self.tokens} hidden={layer.hidden} intermediate={width}"
        words = [f"moe {sizes} experts={total} local={layer.local} top_k={active} dtype=bf16 scoring={layer.scoring}"]
        words += [f"router_bias=f32 groups={layer.groups} top_groups={layer.top_groups}"] * (layer.groups > 1)
        words += ["gate=interleaved clamped=1 biases=ud"] * layer.clamped
        weights = {"bf16": [], "int4": ["weights=int4 group=128"], "mxfp4": ["weights=mxfp4"]}
        return " ".join(words + weights.get(self.format, ["fp8=1"]))

    def work(self) -> Work:
        """Only the weights and scales of the experts that are chosen count as read."""
        sizes, each = self.products()[0].sizes, 3 * self.layer.hidden * self.layer.experts.width
        read = _weight_bytes(self.format, each * sum(size > 0 for size in sizes))
        return Work(read, 2 * self.tokens * self.layer.hidden, 2 * each * sum(sizes), FORMATS[self.format].speed)


@dataclass(frozen=True)
class RowOperation(Problem):
    """Of bf16."""

    operation: str
    rows: int
    cols: int
    meets_ceiling: bool = False

    case = "rows"

    def name(self) -> str:
        return f"{self.operation} {self.rows}x{self.cols}"

    def line(self) -> str:
        return f"{self.operation} rows={self.rows} cols={self.cols} dtype=bf16"

    def work(self) -> Work:
        return Work(2 * self.rows * self.cols, 2 * self.rows * self.cols)


@dataclass(frozen=True)
class TopK(Problem):
    """Of f32, unsorted, with indices of i64."""

    rows: int
    cols: int
    k: int

    case = "top_k"

    def name(self) -> str:
        return f"{self.rows}x{self.cols}, k = {self.k}"

    def line(self) -> str:
        return f"top_k rows={self.rows} cols={self.cols} k={self.k} dtype=f32 sorted=0"

    def work(self) -> Work:
        return Work(4 * self.rows * self.cols, 12 * self.rows * self.k)


@dataclass(frozen=True)
class Attention(Problem):
    """Each sequence's queries and keys. With a `value_dim` of 512 it is MLA, whose values lie in its keys."""

    heads: int
    kv_heads: int
    dim: int
    queries: tuple[int, ...]
    keys: tuple[int, ...]
    causal: bool = True
    page: int = 0
    value_dim: int = 0  # 0 for `dim`
    fp8: str = ""  # "cache" or "all"
    beside: str = ""  # a call of our own, in place of the peers: "pages of 16", "two calls", "bf16" or "no schedule"

    case = "attention"

    @property
    def is_latent(self) -> bool:
        return self.value_dim == 512

    @property
    def is_ragged(self) -> bool:
        return min(self.queries) != max(self.queries)

    def name(self) -> str:
        def of(lengths: tuple[int, ...]) -> str:
            return str(lengths[0]) if min(lengths) == max(lengths) else f"{min(lengths)}..{max(lengths)}"

        heads = f"{self.heads}/{self.kv_heads}x{self.dim}"
        return f"{len(self.keys)}x{heads}, {of(self.queries)} on {of(self.keys)}" + ("" if self.causal else ", all")

    def line(self) -> str:
        queries = f"q={sum(self.queries)} ragged=q" if self.is_ragged else f"q={self.queries[0]}"
        words = [f"attention batch={len(self.keys)} heads={self.heads} kv_heads={self.kv_heads} {queries}"]
        words += [f"kv={max(self.keys)} dim={self.dim} causal={self.causal:d}"]
        words += [{"": "dtype=bf16", "cache": "dtype=bf16 kv_dtype=e4m3", "all": "dtype=e4m3"}[self.fp8]]
        words += [f"page={self.page}"] * (self.page > 0) + [f"v_dim={self.value_dim}"] * (self.value_dim > 0)
        return " ".join(words + ["v_in_k=1"] * self.is_latent)

    def work(self) -> Work:
        value_dim, size = self.value_dim or self.dim, 1 if self.fp8 else 2
        cache = sum(self.keys) * self.kv_heads * (self.dim + (0 if self.is_latent else value_dim)) * size
        pairs = sum(q * k - self.causal * q * (q - 1) // 2 for q, k in zip(self.queries, self.keys, strict=True))
        rows = sum(self.queries) * self.heads
        read = cache + rows * self.dim * (1 if self.fp8 == "all" else 2)
        return Work(read, 2 * rows * value_dim, 2 * pairs * self.heads * (self.dim + value_dim))
