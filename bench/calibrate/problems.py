"""Prints drawn problem lines for calibrate_measure: half have real models' sizes, and half have any.

PYTHONPATH=bench python3 bench/calibrate/problems.py [--seed 0] [--count 60] [kind ...]
"""

import argparse
import random
from collections.abc import Callable

from tilemint_bench.models import CONTEXT_LENGTHS, DENSE_LAYERS, HIDDEN_SIZES, MODELS, VOCABULARIES

draw = random.Random()
BLOCK_SCALES = "dtype=e4m3 scale_a=1x128 scale_b=128x128"
# Larger problems tell nothing new about the plans, and take long to draw and to time.
MOST_ELEMENTS = 2**28
MOST_MULTIPLY_ADDS = 2**38


def between(low: int, high: int, unit: int = 1) -> int:
    """Log-uniform."""
    return round(low * float((high / low) ** draw.random()) / unit) * unit


def tokens(most: int) -> int:
    count = between(*draw.choice(((1, 16), (17, 128), (64, 512), (256, 2048), (1024, 16384))))
    return max(min(1 << count.bit_length() - 1 if draw.random() < 0.3 else count, most), 1)


def gemm(fields: str, multiply_adds: int = MOST_MULTIPLY_ADDS) -> str:
    chance = draw.random()
    if chance < 0.06:  # few tiles and a long k
        return f"gemm m={between(16, 512, 8)} n={between(64, 512, 16)} k={between(8192, 131072, 128)} {fields}"
    if chance < 0.5:
        n, k = between(512, 16384, 64), between(512, 16384, 128)
    else:
        _, n, k = draw.choice([one for one in DENSE_LAYERS if one.n * one.k <= MOST_ELEMENTS and one.n % 8 == 0])
    return f"gemm m={tokens(min(multiply_adds // (n * k), MOST_ELEMENTS // 2 // max(n, k)))} n={n} k={k} {fields}"


def batched_or_not(fields: str) -> str:
    if draw.random() > 0.05:
        return gemm(fields)
    sizes = f"m={between(64, 1024, 64)} n={between(64, 1024, 64)} k={between(64, 512, 64)}"
    return f"gemm {sizes} batch={between(8, 128)} {fields}"


def grouped(fields: str) -> str:
    model = draw.choice([model for model in MODELS if model.experts])
    assert model.experts
    _, n, k = draw.choice(model.feed_forward(model.experts.width))
    if draw.random() < 0.5:
        n, k = between(768, 8192, 128), between(512, 8192, 128)
    # Blocks drift apart over many waves and then share less in L2, so these are larger than the dense ones.
    groups = max(min(model.experts.total, 4 * MOST_ELEMENTS // (n * k)), 2)
    each = between(*draw.choice(((1, 16), (16, 128), (64, 512), (128, 1024))))
    m = min(groups * each, 4 * MOST_MULTIPLY_ADDS // (n * k), MOST_ELEMENTS // 2 // max(n, k))
    return f"grouped_gemm groups={groups} m={m} n={n} k={k} {fields}"


def weight_only() -> str:
    fields = "dtype=bf16 weights=" + draw.choice(("int4 group=128", "int4 group=128", "mxfp4"))
    fields += " epilogue=swiglu" if draw.random() < 0.15 else ""
    return grouped(fields) if draw.random() < 0.15 else gemm(fields)


def rows() -> str:
    cols = draw.choice((*VOCABULARIES, draw.choice(HIDDEN_SIZES), *(between(16384, 262144, 8) for _ in range(6))))
    count = max(between(2**23, 2**26) // cols, 1)
    kind = draw.choice(("softmax", "softmax", "rms_norm", "layer_norm"))
    return f"{kind} rows={count} cols={cols} dtype={draw.choice(('bf16', 'bf16', 'f32'))}"


def top_k() -> str:
    cols = draw.choice((draw.choice(VOCABULARIES), draw.choice(CONTEXT_LENGTHS), between(128, 8192, 32)))
    k = min(draw.choice((between(1, 2048), 2 ** draw.randint(8, 11))), cols // 2)
    options = f"dtype={draw.choice(('f32', 'bf16'))} sorted={draw.randint(0, 1)}"
    return f"top_k rows={between(1, 2**25 // cols)} cols={cols} k={k} {options}"


def attention() -> str:
    heads = draw.choice(("heads=32 kv_heads=8 dim=128", "heads=64 kv_heads=8 dim=64", "heads=28 kv_heads=4 dim=128"))
    length = between(256, 8192, 16)
    if draw.random() < 0.5:
        return f"attention batch={between(1, 2**17 // length)} {heads} q=1 kv={length} page=16 dtype=bf16"
    return f"attention batch={between(1, 8192 // length)} {heads} q={length} causal=1 dtype=bf16"


def other() -> str:
    """The operations that have only a few plans."""
    cols = draw.choice(HIDDEN_SIZES)
    sizes = f"rows={between(1, 2**26 // cols)} cols={cols} dtype=bf16"
    return draw.choice(
        (
            f"map {sizes} expression=a*b extras=a,b",
            f"quantize {sizes} format=row",
            f"lower_bound cols={between(2**10, 2**26)} values={between(2**10, 2**24)} dtype=f32",
            f"merge_attention parts={between(2, 64)} rows={between(32, 8192)} dim=128 dtype=f32 out=bf16",
        )
    )


def layout() -> str:
    return "layout=" + draw.choice(("nt", "nt", "nn", "nn", "tn", "tt"))


KINDS: dict[str, Callable[[], str]] = {
    "bf16": lambda: batched_or_not("dtype=bf16"),
    "int8": lambda: gemm("dtype=i8"),
    "fp8-fast": lambda: gemm("dtype=e4m3 scale_a=row scale_b=column fast_sums=1"),
    "fp8": lambda: gemm("dtype=e4m3 scale_a=row scale_b=column"),
    "fp8-blocks": lambda: gemm(BLOCK_SCALES),
    "grouped-bf16": lambda: grouped("dtype=bf16"),
    "grouped-fp8": lambda: grouped(BLOCK_SCALES),
    "weight-only": weight_only,
    "f32": lambda: gemm(f"dtype=f32 {layout()}", MOST_MULTIPLY_ADDS // 16),
    "tf32": lambda: gemm(f"dtype=tf32 {layout()}", MOST_MULTIPLY_ADDS // 4),
    "rows": rows,
    "top-k": top_k,
    "attention": attention,
    "other": other,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=60, help="the problems of each kind")
    parser.add_argument("kinds", nargs="*", metavar="kind", help=f"{', '.join(KINDS)}; all by default")
    given = parser.parse_args()
    if unknown := set(given.kinds) - set(KINDS):
        parser.error(f"there is no kind {unknown.pop()!r}")
    if given.count < 1:
        parser.error("--count is at least 1")
    draw.seed(given.seed)
    for _ in range(given.count):  # the kinds take turns, so that a run that is cut short has some of each
        for kind in given.kinds or KINDS:
            print(KINDS[kind]())
