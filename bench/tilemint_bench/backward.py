"""The backward passes of attention and of the norms."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterator, Sequence

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilemint

from .method import ELEMENTS, Tensor, call_in_turn, ceiling, normal, relative_error, rotation, time_in_turn
from .models import HEADS, Heads
from .peers import MissingError, flash_attention
from .row import Row

_CALLS = 4  # in a row, between two events
_HIDDEN_SIZES = (768, 1024, 2048, 2880, 3584, 4096, 5120, 7168, 8192, 16384)

Gradients = Callable[[], Sequence[Tensor]]


def attention_shapes(seed: int) -> list[tuple[Heads, int, int, bool]]:
    """Each model's heads, with a batch, a length, and whether it is causal. A batch has about 16384 tokens."""
    draws = random.Random(seed)
    lengths = [64 * round(2 ** draws.uniform(4, 8)) for _ in HEADS]
    return [(one, max(round(16384 / n), 1), n, draws.random() < 0.7) for one, n in zip(HEADS, lengths, strict=True)]


def sdpa_gradients(backend: SDPBackend, inputs: Sequence[Tensor], grad_out: Tensor, causal: bool) -> Gradients:
    leaves = [one.detach().requires_grad_() for one in inputs]
    with sdpa_kernel(backend):
        out = functional.scaled_dot_product_attention(*leaves, is_causal=causal, enable_gqa=True)
    return lambda: torch.autograd.grad(out, leaves, grad_out, retain_graph=True)


def _exact(q: Tensor, k: Tensor, v: Tensor, grad_out: Tensor, causal: bool) -> list[Tensor]:
    """Of the first sequence's first KV head, in f64."""
    ratio = q.shape[1] // k.shape[1]
    own = [(q[:1, i : i + 1], k[:1, :1], v[:1, :1], grad_out[:1, i : i + 1]) for i in range(ratio)]
    parts = (sdpa_gradients(SDPBackend.MATH, [x.double() for x in one[:3]], one[3].double(), causal)() for one in own)
    of_q, of_k, of_v = zip(*parts, strict=True)
    return [torch.cat(of_q, 1), sum(of_k), sum(of_v)]


def _repeated(call: Gradients) -> None:
    for _ in range(_CALLS):
        call()


@functools.cache
def _attention(heads: Heads, batch: int, length: int, causal: bool) -> list[Row]:
    counts = heads.heads, heads.kv_heads, heads.kv_heads, heads.heads
    q, k, v, grad_out = (normal(batch, length, count, heads.dim).transpose(1, 2) for count in counts)
    out, lse = tilemint.attention(q, k, v, causal, out=torch.empty_like(q), return_lse=True)
    gradients = {f"grad_{name}": torch.empty_like(one) for name, one in zip("qkv", (q, k, v), strict=True)}
    ours = functools.partial(tilemint.attention_backward, grad_out, q, k, v, out, lse, causal, **gradients)
    calls: dict[str, Gradients] = {"ordered": ours, "any order": functools.partial(ours, any_order=True)}
    with contextlib.suppress(RuntimeError):  # it lacks some head sizes
        calls["cuDNN"] = sdpa_gradients(SDPBackend.CUDNN_ATTENTION, (q, k, v), grad_out, causal)
    with contextlib.suppress(MissingError):
        named = {"q": q, "k": k, "v": v, "out": out, "grad_out": grad_out}
        fourth = flash_attention.fourth_backward(
            {n: x.transpose(1, 2) for n, x in named.items()} | {"lse": lse}, causal
        )
        calls[flash_attention.FOURTH] = lambda: [one.transpose(1, 2) for one in fourth()]

    exact = _exact(q, k, v, grad_out, causal)

    def errors_of(call: Gradients) -> list[float]:
        return [relative_error(got[:1, : want.shape[1]], want) for got, want in zip(call(), exact, strict=True)]

    second = errors_of(sdpa_gradients(SDPBackend.FLASH_ATTENTION, (q, k, v), grad_out, causal))
    errors = {name: max(a / b for a, b in zip(errors_of(call), second, strict=True)) for name, call in calls.items()}
    if not all(error <= 2 for error in errors.values()):
        raise SystemExit(f"a result is wrong: as multiples of FlashAttention-2's, the errors are {errors}")
    # The clock follows the power of what ran just before, so each side is timed after a turn of its own.
    twice = [functools.partial(_repeated, one) for one in calls.values() for _ in range(2)]
    times = dict(zip(calls, call_in_turn(twice, 5, 1)[1::2], strict=True))
    name = f"{heads.name}, {batch} x {length}" + ", causal" * causal
    flop = 10 * batch * heads.heads * length**2 * heads.dim / (1 + causal)
    return [
        Row(name, peer, times[own] / _CALLS, times[peer] / _CALLS if peer in times else None, flop, error=errors[own])
        for own, peer in (("ordered", "cuDNN"), ("any order", flash_attention.FOURTH))
    ]


def attention(seed: int, any_order: bool) -> Iterator[Row]:
    """An error is the greatest of the three gradients', as a multiple of FlashAttention-2's."""
    for shape in attention_shapes(seed):
        yield _attention(*shape)[any_order]


def norm_shapes(seed: int) -> list[tuple[str, int, int]]:
    draws = random.Random(seed)
    return [(kind, draws.randrange(8192, 32768), cols) for kind in ("rms_norm", "layer_norm") for cols in _HIDDEN_SIZES]


def _norm(kind: str, rows: int, cols: int) -> Row:
    weights = [normal(cols) for _ in range(1 + (kind == "layer_norm"))]
    sums = {name: torch.empty_like(one) for name, one in zip(("grad_weight", "grad_bias"), weights, strict=False)}
    sets = rotation(lambda: [normal(rows, cols) for _ in range(3)])

    def ours(grad_out: Tensor, x: Tensor, grad_x: Tensor) -> Sequence[Tensor]:
        return tuple(getattr(tilemint, f"{kind}_backward")(grad_out, x, *weights, grad_x=grad_x, **sums))

    leaves = [one.double().requires_grad_() for one in (sets[0][1], *weights)]
    exact = torch.autograd.grad(getattr(functional, kind)(leaves[0], [cols], *leaves[1:]), leaves, sets[0][0].double())
    if not (error := max(map(relative_error, ours(*sets[0]), exact))) <= 2**-8:
        raise SystemExit(f"a result is wrong: its error is {error:.2e}")
    own, copy = time_in_turn([ours, ceiling], sets)
    size = 6 * rows * cols
    return Row(f"{kind}, {rows} x {cols}", "copy ceiling", own, copy * size / (4 * ELEMENTS), bytes=size, error=error)


def norms(seed: int) -> Iterator[Row]:
    import tilemint.torch

    tilemint.torch.use_caching_allocator()  # so that a graph has no nodes for scratch
    try:
        for shape in norm_shapes(seed):
            yield _norm(*shape)
    finally:
        tilemint.reset_allocator()
