"""Prints the problem lines on which the cost model is fitted. None is a row of the benchmarks."""

import random

draw = random.Random(1234)


def between(low: int, high: int, unit: int = 1) -> int:
    """Log-uniform."""
    return round(low * float((high / low) ** draw.random()) / unit) * unit


for _ in range(110):  # linear layers
    print(f"gemm m={between(1, 12000)} n={64 * draw.randint(8, 256)} k={64 * draw.randint(8, 256)} dtype=bf16")
for _ in range(60):  # between the memory's limit and the tensor cores'
    print(f"gemm m={between(48, 1500)} n={between(1024, 16384, 64)} k={between(1024, 16384, 64)} dtype=bf16")
for _ in range(40):  # small weights
    print(f"gemm m={between(1, 4096)} n={between(256, 4096, 64)} k={between(256, 8192, 64)} dtype=bf16")
for _ in range(12):  # few tiles and a long k
    print(f"gemm m={between(16, 512, 8)} n={between(64, 512, 8)} k={between(8192, 131072, 64)} dtype=bf16")
for _ in range(12):
    shape = f"m={between(64, 1024, 64)} n={between(64, 1024, 64)} k={between(64, 512, 64)}"
    print(f"gemm {shape} batch={between(8, 128)} dtype=bf16")
