"""map and the row operations, beside the speed of memory."""

import functools
from collections.abc import Callable, Iterator

import torch
from torch.nn import functional

import tilemint

from .method import ELEMENTS, Tensor, ceiling, check, normal, time_in_turn
from .row import Row


def _map(name: str, expression: str, exact: Callable[..., Tensor], *shapes: tuple[int, ...]) -> Row:
    sets = [
        [normal(*shape, dtype=torch.float32 if "f32" in name else torch.bfloat16) for shape in (shapes[0], *shapes)]
    ]

    def ours(out: Tensor, *operands: Tensor) -> None:
        tilemint.map(expression, out=out, **dict(zip("abc", operands, strict=False)))

    out, *operands = sets[0]
    error = check(lambda: ours(out, *operands), out[-8:], exact(*(x[-8:].double() for x in operands)), 2**-8)
    size = sum(x.numel() * x.element_size() for x in sets[0])
    own, copy = time_in_turn([ours, ceiling], sets)
    return Row(name, "copy ceiling", own, copy * size / (4 * ELEMENTS), bytes=size, error=error)


def elementwise() -> Iterator[Row]:
    whole = (ELEMENTS // 8192, 8192)
    yield _map("f32, 2 a + b", "2 * a + b", lambda a, b: 2 * a + b, whole, whole)
    yield _map("bf16, silu(a) b", "a / (1 + __expf(-a)) * b", lambda a, b: functional.silu(a) * b, whole, whole)
    yield _map("bf16, a + a row", "a + b", torch.add, whole, (1, 8192))


@functools.cache
def _rows(operation: str, cols: int) -> list[Row]:
    x, out, weight, bias = normal(ELEMENTS // cols, cols), normal(ELEMENTS // cols, cols), normal(cols), normal(cols)
    more = {"softmax": [], "rms_norm": [weight], "layer_norm": [weight, bias]}[operation]

    def ours() -> None:
        getattr(tilemint, operation)(x, *more, out=out)

    def peer(given: Tensor = x) -> Tensor:
        if operation == "softmax":
            return given.softmax(-1)
        return getattr(functional, operation)(given, [cols], *(row.to(given.dtype) for row in more))

    error = check(ours, out[-64:], peer(x[-64:].double()), 2**-8)
    own, copy, theirs = time_in_turn([ours, ceiling, peer], [[]])
    peers = (("copy ceiling", copy * x.numel() / ELEMENTS), ("PyTorch", theirs))
    return [Row(f"{operation}, {cols}", name, own, time, bytes=4 * x.numel(), error=error) for name, time in peers]


def rows(against_torch: bool = False) -> Iterator[Row]:
    for operation in ("softmax", "rms_norm", "layer_norm"):
        for cols in (1024, 8192, 50257, 131072):
            yield _rows(operation, cols)[against_torch]
