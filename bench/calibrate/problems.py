"""Prints the problem lines on which the cost model is fitted. None is a row of the benchmarks."""

import random

draw = random.Random(1234)
BENCHMARKED = {(size, size, size) for size in (1024, 2048, 4096)} | {(1, 4096, 4096), (16, 4096, 4096)}
BENCHMARKED |= {(512, 6144, 4096), (128, 7168, 2048), (256, 256, 65536)}
WIDTHS = (512, 768, 1024, 1536, 2048, 2560, 3072, 4096, 5120, 6144, 7168, 8192)


def between(low: int, high: int, unit: int = 1) -> int:
    """Log-uniform."""
    return round(low * float((high / low) ** draw.random()) / unit) * unit


shapes: list[tuple[int, ...]] = []
for _ in range(110):  # linear layers
    shapes.append((between(1, 12000), 64 * draw.randint(8, 256), 64 * draw.randint(8, 256)))
for _ in range(50):  # between the memory's limit and the tensor cores'
    shapes.append((between(48, 1500), between(1024, 16384, 64), between(1024, 16384, 64)))
for _ in range(30):  # small weights
    shapes.append((between(1, 4096), between(256, 4096, 64), between(256, 8192, 64)))
for _ in range(50):  # the round sizes of real models
    shapes.append((2 ** draw.randint(3, 12), draw.choice(WIDTHS), draw.choice(WIDTHS)))
for _ in range(14):  # few tiles and a long k
    shapes.append((between(16, 512, 8), between(64, 512, 8), between(8192, 131072, 64)))
for _ in range(10):  # and round ones, whose lines fall into the same banks of memory
    shapes.append((2 ** draw.randint(5, 9), 128 * draw.randint(1, 5), 8192 * draw.randint(1, 12)))
for _ in range(12):  # batches
    shapes.append((between(64, 1024, 64), between(64, 1024, 64), between(64, 512, 64), between(8, 128)))

draw.shuffle(shapes)  # so that a run that is cut short has some of each kind
for shape in shapes:
    if shape not in BENCHMARKED:
        print(
            "gemm",
            *(f"{name}={size}" for name, size in zip(("m", "n", "k", "batch"), shape, strict=False)),
            "dtype=bf16",
        )
