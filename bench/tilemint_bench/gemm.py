"""Matrix products beside cuBLAS, which PyTorch calls."""

import functools
import random
from collections.abc import Iterator
from typing import Any

import torch

import tilemint

from .method import Tensor, check, normal, rotation, time_in_turn
from .row import Row

LIMITS = {torch.bfloat16: 2**-8, torch.float16: 2**-11, torch.float32: 2**-17}
NAMES = {torch.bfloat16: "", torch.float16: " f16", torch.float32: " f32"}


def _operand(batch: tuple[int, ...], rows: int, cols: int, transposed: bool, dtype: Any) -> Tensor:
    return normal(*batch, cols, rows, dtype=dtype).mT if transposed else normal(*batch, rows, cols, dtype=dtype)


def _on_lowering(name: str, a: Tensor, b: Tensor, out: Tensor) -> None:
    tilemint.configure(lowering=name)
    tilemint.gemm(a, b, out=out)


def product(
    m: int,
    n: int,
    k: int,
    layout: str = "nt",
    dtype: Any = torch.bfloat16,
    batch: int = 1,
    tf32: bool = False,
    allocates: bool = False,
    beside_portable: bool = False,
) -> Row:
    """Unless it `allocates`, our call gets its scratch ready-made, as cuBLAS gets its workspace from PyTorch."""
    lead = (batch,) if batch > 1 else ()
    sets = rotation(
        lambda: (
            _operand(lead, m, k, layout[0] == "t", dtype),
            _operand(lead, k, n, layout[1] == "t", dtype),
            normal(*lead, m, n, dtype=dtype),
        )
    )

    a, b, out = sets[0]
    needed = 0 if allocates else tilemint.prepare_gemm(a, b, out=out, tf32=tf32)
    scratch = torch.empty(needed, device="cuda", dtype=torch.uint8) if needed else None

    def ours(a: Tensor, b: Tensor, out: Tensor) -> None:
        tilemint.gemm(a, b, out=out, tf32=tf32, scratch=scratch)

    error = check(lambda: ours(a, b, out), out, a.double() @ b.double(), 2**-10 if tf32 else LIMITS[dtype])
    torch.backends.cuda.matmul.allow_tf32 = tf32
    calls = [ours, lambda a, b, out: torch.matmul(a, b, out=out)]
    if beside_portable:
        calls = [functools.partial(_on_lowering, name) for name in ("mma_sync", "portable")]
    times = time_in_turn(calls, sets)
    name = f"{m}x{n}x{k}" + (f" {layout}" if layout != "nt" else "") + (" tf32" if tf32 else NAMES[dtype])
    size = batch * (m * k + k * n + m * n) * out.element_size()
    peer = "ours, portable" if beside_portable else "cuBLAS"
    return Row(f"{batch} of {name}" if lead else name, peer, times[0], times[1], 2 * batch * m * n * k, size, error)


LARGE: list[tuple[Any, ...]] = [
    *((4096, 4096, 4096, layout) for layout in ("nt", "nn", "tn")),
    (4096, 4096, 4096, "nt", torch.float16),
    (8192, 8192, 8192),
    (4096, 14336, 4096),
    (4096, 4096, 11008),
    (2048, 11008, 4096),
]


def large() -> Iterator[Row]:
    for shape in LARGE:
        yield product(*shape)


def mma_sync() -> Iterator[Row]:
    for shape in (*LARGE, (2048, 2048, 2048), (512, 6144, 4096), (16, 14336, 4096)):
        tilemint.configure(lowering="mma_sync")
        yield product(*shape, beside_portable=True)  # type: ignore[misc]
    tilemint.configure(lowering=None)


def portable() -> Iterator[Row]:
    tilemint.configure(lowering="portable")
    yield from large()
    tilemint.configure(lowering=None)


# m, n, k and the batch.
SHAPES = {
    "medium": [
        (1024, 1024, 1024, 1),
        (2048, 2048, 2048, 1),
        (512, 6144, 4096, 1),
        (256, 256, 65536, 1),
        (512, 512, 128, 64),
    ],
    "skinny": [
        (1, 4096, 4096, 1),
        (16, 4096, 4096, 1),
        (16, 28672, 4096, 1),
        (64, 4096, 14336, 1),
        (128, 7168, 2048, 1),
    ],
}


def listed(group: str) -> Iterator[Row]:
    for m, n, k, batch in SHAPES[group]:
        yield product(m, n, k, batch=batch)


ODD = {(2048, 50257, 768): (2048, 50256, 768), (4095, 4097, 4099): (4096, 4096, 4096)}


def odd() -> Iterator[Row]:
    for shape in ODD:
        yield product(*shape)


def odd_to_aligned() -> Iterator[Row]:
    """The peer is our own product of the nearest aligned shape, scaled to the same work."""
    for shape, aligned in ODD.items():
        row, near = product(*shape), product(*aligned)
        yield Row(
            row.name,
            "ours, " + near.name,
            row.ours_us,
            near.ours_us * row.flop / near.flop,
            row.flop,
            row.bytes,
            row.error,
        )


def allocating() -> Iterator[Row]:
    """The rows of other groups that need scratch, when each call in the graph allocates its own."""
    for shape in ((256, 256, 65536), (4095, 4097, 4099)):
        yield product(*shape, allocates=True)


def floats() -> Iterator[Row]:
    for tf32 in (True, False):
        for layout in ("nt", "nn"):
            yield product(4096, 4096, 4096, layout, torch.float32, tf32=tf32)


def _swiglu(m: int, n: int, k: int, against_own: bool) -> Row:
    sets = rotation(lambda: (normal(m, k), normal(2 * n, k), normal(m, n), normal(m, 2 * n)))

    def ours(x: Tensor, weights: Tensor, out: Tensor, _: Tensor) -> None:
        tilemint.gemm(x, weights[n:].T, gate=weights[:n].T, activation="silu", out=out)

    def unfused(x: Tensor, weights: Tensor, out: Tensor, both: Tensor) -> None:
        torch.mm(x, weights.T, out=both)
        torch.mul(torch.nn.functional.silu(both[:, :n]), both[:, n:], out=out)

    def plain(x: Tensor, weights: Tensor, _: Tensor, both: Tensor) -> None:
        tilemint.gemm(x, weights.T, out=both)

    both = sets[0][0].double() @ sets[0][1].double().T
    error = check(
        lambda: ours(*sets[0]), sets[0][2], torch.nn.functional.silu(both[:, :n]) * both[:, n:], LIMITS[torch.bfloat16]
    )
    times = time_in_turn([ours, plain if against_own else unfused], sets)
    peer = "our plain product" if against_own else "cuBLAS + PyTorch"
    return Row(
        f"SwiGLU {m}x(2x{n})x{k}", peer, times[0], times[1], 4 * m * n * k, 2 * (m * k + 2 * n * k + m * n), error
    )


def fused(against_own: bool = False) -> Iterator[Row]:
    for m in (4096, 16):
        yield _swiglu(m, 14336, 4096, against_own)


def random_shapes(seed: int, count: int = 100) -> list[tuple[int, int, int]]:
    draw = random.Random(seed)
    return [(round(16384 ** draw.random()), 64 * draw.randint(8, 256), 64 * draw.randint(8, 256)) for _ in range(count)]


def at_random(seed: int) -> Iterator[Row]:
    for shape in random_shapes(seed):
        yield product(*shape)
