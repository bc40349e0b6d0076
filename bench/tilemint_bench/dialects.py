"""Kernels in our own language beside those in CUDA Tile C++ and the vendor's library, each with tuned tile sizes."""

import functools
import math
from collections.abc import Iterator

import torch

import tilemint

from . import attention
from .dialect_kernels import ATTENTION_TILES, OWN_PRODUCT_TILES, PRODUCT_TILES, Arguments, template
from .method import Tensor, check, normal, own_cache, rotation, time_in_turn
from .row import Row

PRODUCTS = [(2048, 2048, 2048), (4096, 4096, 4096), (8192, 8192, 8192), (4096, 14336, 4096)]
# Batch, heads, length, dim, causal.
ATTENTIONS = [(4, 32, 4096, 64, False), (4, 32, 4096, 128, False), (4, 32, 4096, 128, True)]


def _tiles(extent: int, sizes: Arguments, side: str) -> int:
    return math.ceil(extent / int(sizes.get(side, 128)))  # the default of both CUDA Tile examples


def _product(m: int, n: int, k: int) -> Iterator[Row]:
    sets = rotation(lambda: [normal(m, k), normal(n, k), normal(m, n)])
    a, b, c = sets[0]
    own = template("matmul", "kernels").tune("matmul", [{"T": "bf16"} | one for one in OWN_PRODUCT_TILES], a, b.T, c)
    grids = [_tiles(m, one, "tile_m") * _tiles(n, one, "tile_n") for one in PRODUCT_TILES]
    space = [{"T": "bf16", "launch": {"grid": grid}} | one for grid, one in zip(grids, PRODUCT_TILES, strict=True)]
    tiled = template("matmul").tune("matmul", space, a, b, c, m, n, k)
    calls = [lambda a, b, c: own(a, b.T, c), lambda a, b, c: tiled(a, b, c, m, n, k)]
    reference = a[-256:].double() @ b.double().T
    errors = [check(functools.partial(call, a, b, c), c[-256:], reference, 2**-8) for call in calls]
    ours, *peers = time_in_turn([*calls, lambda a, b, c: torch.mm(a, b.T, out=c)], sets)
    for peer, time in zip(("CUDA Tile", "cuBLAS"), peers, strict=True):
        yield Row(f"{m}x{n}x{k}", peer, ours, time, 2 * m * n * k, error=errors[0])


def _attention(batch: int, heads: int, length: int, dim: int, causal: bool) -> Iterator[Row]:
    sets = rotation(lambda: [normal(batch, heads, length, dim) for _ in range(4)])
    numbers = (length, length, 1, dim**-0.5)
    fixed = {"T": "bf16", "dim": dim, "causal": causal}
    space = [
        fixed | one | {"launch": {"grid": (_tiles(length, one, "tile_q"), batch * heads)}} for one in ATTENTION_TILES
    ]
    kernel = template("attention").tune("attention", space, *sets[0], *numbers, tolerance=2**-4)
    tilemint.tune(f"attention batch={batch} heads={heads} q={length} dim={dim} causal={causal} dtype=bf16")

    def own(q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> None:
        tilemint.attention(q, k, v, causal, out=out)

    calls = [own, lambda *tensors: kernel(*tensors, *numbers)]
    flash = attention.flash(*sets[0], causal=causal)
    errors = [attention.check_last_head(functools.partial(call, *sets[0]), sets[0], flash, causal) for call in calls]
    ours, *peers = time_in_turn([*calls, functools.partial(attention.cudnn, causal=causal)], sets)
    name, flop = attention.row_name(batch, heads, length, dim, causal), attention.flop_of(sets[0][0], causal)
    for peer, time in zip(("CUDA Tile", "cuDNN"), peers, strict=True):
        yield Row(name, peer, ours, time, flop, error=errors[0])


def rows() -> Iterator[Row]:
    try:
        template("matmul").instantiate("matmul", T="bf16").prepare()
    except tilemint.Error as error:
        print(f"  left out: {error}")
        return
    with own_cache():
        tilemint.configure(tune="cached")
        for product in PRODUCTS:
            yield from _product(*product)
        for shape in ATTENTIONS:
            yield from _attention(*shape)
