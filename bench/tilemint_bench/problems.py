"""What a drawn row computes, without its data. Nothing here needs PyTorch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple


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
}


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
