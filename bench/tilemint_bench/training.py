"""Whole losses and training steps, beside torch.compile. A row's name has the memory that each side takes."""

import copy
import functools
import runpy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import sdpa_kernel

import tilemint
from tilemint.transformers import accelerate

from . import ROOT
from .method import DEVICE, Tensor, call_in_turn, normal, relative_error
from .model import BACKENDS, drop_masks
from .row import Row

TOKENS = 8192


def _peak_bytes(call: Callable[[], object]) -> int:
    """Beyond what is held before it."""
    call()
    torch.cuda.reset_peak_memory_stats()
    before: int = torch.cuda.memory_allocated()
    call()
    return int(torch.cuda.max_memory_allocated() - before)


def _memory_text(own: int, other: int) -> str:
    return f"{own / 2**20:.0f} MiB beside {other / 2**20:.0f}"


def linear_cross_entropy(classes: int = 128256, hidden: int = 4096) -> Iterator[Row]:
    """The memory is that beyond the inputs and their gradients. The peer is the faster of two ways to write it."""
    leaves = [normal(TOKENS, hidden).requires_grad_(), (normal(classes, hidden) / 50).requires_grad_()]
    targets = torch.randint(classes, (TOKENS,), device=DEVICE)

    def gradients_of(loss: Callable[..., Tensor], inputs: Sequence[Tensor] = leaves) -> Sequence[Tensor]:
        return tuple(torch.autograd.grad(loss(*inputs, targets), inputs))

    def plain(x: Tensor, weight: Tensor, wanted: Tensor) -> Tensor:
        return functional.cross_entropy(x @ weight.T, wanted)

    def widened(x: Tensor, weight: Tensor, wanted: Tensor) -> Tensor:
        return functional.cross_entropy((x @ weight.T).float(), wanted)

    losses = tilemint.linear_cross_entropy, torch.compile(plain), torch.compile(widened)
    calls = [functools.partial(gradients_of, loss) for loss in losses]
    exact = gradients_of(plain, [one.detach().float().requires_grad_() for one in leaves])
    own_error, *errors = (max(map(relative_error, call(), exact)) for call in calls)
    if not own_error <= 2 * min(errors):
        raise SystemExit(f"a result is wrong: its error is {own_error:.2e}, and PyTorch's {min(errors):.2e}")
    own_bytes, *sizes = (_peak_bytes(call) - sum(one.nbytes for one in leaves) for call in calls)
    own, *times = call_in_turn(calls)
    name = f"{TOKENS} x {classes} x {hidden}, {_memory_text(own_bytes, min(sizes))}"
    yield Row(name, "torch.compile", own, min(times), 6 * TOKENS * classes * hidden, error=own_error)


def _step(model: Any, optimizer: Any, tokens: Tensor, backend: str) -> Tensor:
    with sdpa_kernel(BACKENDS[backend]):
        loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def steps(batches: Sequence[int] = (4, 1), backends: Sequence[str] = ("cuDNN",)) -> Iterator[Row]:
    """Forward, backward and fused AdamW, in bf16. The memory is that beyond the weights and the optimiser's state."""
    stock = runpy.run_path(str(ROOT / "examples/llama.py"))["random_model"]().train()
    ours = accelerate(copy.deepcopy(stock))
    drop_masks(stock)
    compiled = torch.compile(stock, dynamic=False)
    own_state, state = (torch.optim.AdamW(model.parameters(), 1e-5, fused=True) for model in (ours, stock))
    for batch in batches:
        tokens = torch.randint(stock.config.vocab_size, (batch, TOKENS // batch), device=DEVICE)
        calls = [functools.partial(_step, ours, own_state, tokens, backends[0])]
        calls += [functools.partial(_step, compiled, state, tokens, backend) for backend in backends]
        if not (error := relative_error(calls[0](), calls[1]())) <= 0.01:
            raise SystemExit(f"a result is wrong: the losses differ by {error:.2e}")
        own_bytes, *sizes = map(_peak_bytes, calls)
        own, *times = call_in_turn(calls, 5, 1)
        name = f"Llama 1B, {batch} x {TOKENS // batch}, {_memory_text(own_bytes, min(sizes))}"
        yield Row(name, "torch.compile", own, min(times), error=error)
