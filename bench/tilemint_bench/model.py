"""The Llama of examples/llama.py, accelerated and stock: a prefill, and then one token of decoding."""

import copy
import functools
import runpy
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from . import ROOT
from .method import Call, Tensor, as_in_a_model, relative_error, time_in_turn
from .row import Row

PROMPT = 4096
BACKENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}


class _StockCache:
    """The cheapest cache that the stock model can have: it is written in place, and gives only the keys in use.

    So no step needs a mask, but a graph holds for one position only.
    """

    def __init__(self, model: Any, room: int) -> None:
        config = model.config
        shape = (1, config.num_key_value_heads, room, config.head_dim)
        self.keys = [torch.empty(shape, dtype=model.dtype, device=model.device) for _ in model.model.layers]
        self.values = [torch.empty_like(keys) for keys in self.keys]
        self.start = 0

    def get_seq_length(self, *_: object) -> int:
        return self.start

    def update(self, k: Tensor, v: Tensor, layer: int, *_: object, **__: object) -> tuple[Tensor, Tensor]:
        end = self.start + k.shape[2]
        keys, values = self.keys[layer][:, :, :end], self.values[layer][:, :, :end]
        keys[:, :, self.start :], values[:, :, self.start :] = k, v
        return keys, values


def drop_masks(model: Any) -> None:
    """Under capture, transformers makes a mask that keeps SDPA off its fastest kernels. A new name gets none."""
    from transformers import AttentionInterface
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    AttentionInterface.register("unmasked", sdpa_attention_forward)
    model.set_attn_implementation("unmasked")


def _ours(model: Any, tokens: Tensor, cache: Any) -> Tensor:
    """Without a cache it makes a new one. A given one grows with each call, to some twenty keys more than stock's."""
    return model(tokens, past_key_values=cache, logits_to_keep=1).logits


def _stock(model: Any, tokens: Tensor, cache: _StockCache, backend: str) -> Tensor:
    with sdpa_kernel(BACKENDS[backend]):
        return model(tokens, None, None, cache, logits_to_keep=1).logits  # versions differ in the cache's name


def check_beside_stock(name: str, own_error: float, stock_error: float) -> None:
    """The errors are against a run in f32."""
    if not own_error <= 1.5 * stock_error < 0.5:
        raise SystemExit(f"{name}: the error is {own_error:.2e}, and the stock model's {stock_error:.2e}")


def _row(name: str, ours: Call, stock: Any, tokens: Tensor, cache: _StockCache, exact: Tensor, compiled: bool) -> Row:
    def error(call: Call) -> float:
        return relative_error(call(), exact)

    peers = {backend: functools.partial(_stock, stock, tokens, cache, backend) for backend in BACKENDS}
    own_error, stock_error = error(ours), min(map(error, peers.values()))
    check_beside_stock(name, own_error, stock_error)
    count = 2 if tokens.shape[1] > 1 else 10
    own, *others = time_in_turn([ours, *peers.values()], [()], count)
    theirs, backend = min(zip(others, peers, strict=True))
    if compiled:
        peer = functools.partial(_stock, torch.compile(stock, fullgraph=True, dynamic=False), tokens, cache, backend)
        stock_error = error(peer)
        own, theirs = time_in_turn([ours, peer], [()], count)
    label = f"{'torch.compile' if compiled else 'stock'} with {backend}; errors {own_error:.2e} and {stock_error:.2e}"
    return Row(name, label, own, theirs, error=own_error)


def _rows(compiled: bool) -> list[Row]:
    from tilemint.transformers import accelerate

    llama = runpy.run_path(str(ROOT / "examples/llama.py"))
    torch.manual_seed(0)
    stock = llama["random_model"]()
    tokens = torch.randint(stock.config.vocab_size, (1, PROMPT + 1), device=stock.device)
    exact = copy.deepcopy(stock).float()(tokens, use_cache=False, logits_to_keep=2).logits
    swapped = accelerate(copy.deepcopy(stock))
    drop_masks(stock)
    filled, other = swapped(tokens[:, :PROMPT], logits_to_keep=1).past_key_values, _StockCache(stock, PROMPT + 1)

    measured = []
    steps = ((f"prefill of {PROMPT}", 0, PROMPT, None), (f"decode after {PROMPT}", PROMPT, PROMPT + 1, filled))
    for (name, start, end, own), wanted in zip(steps, exact.split(1, dim=1), strict=True):
        new, other.start = tokens[:, start:end], start
        measured.append(_row(name, functools.partial(_ours, swapped, new, own), stock, new, other, wanted, compiled))
    return measured


def rows(compiled: bool = False) -> Iterator[Row]:
    with as_in_a_model():
        yield from _rows(compiled)
