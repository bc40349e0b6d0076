"""Preallocated memory behind a DynamicCache, so that a step appends in place, and at addresses that a graph can keep.

The cache stays a stock one, whose keys and values are views of that memory. Whatever replaces them, such as cropping or
beam search, makes the next step copy them to new memory, so no tensor that a caller holds is ever overwritten.
"""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from .._frameworks import Tensor

_SPARE_TOKENS = 1024  # over the whole batch
_LEAST_SPARE = 32


@dataclass
class Padding:
    kind: Literal["none", "left", "any"]
    tensor: Tensor = None
    """For `left`, the count of each sequence; for `any`, [batch, keys] of bool."""

    @staticmethod
    def of(mask: Tensor | None, may_wait: bool) -> "Padding":
        """Finding the cheapest kind waits for the GPU once, as transformers' own masks do."""
        if mask is None:
            return Padding("none")
        is_token = mask.bool()
        if not may_wait:
            return Padding("any", is_token)
        all_tokens, has_gap = torch.stack([is_token.all(), (is_token[:, :-1] > is_token[:, 1:]).any()]).tolist()
        if all_tokens or has_gap:
            return Padding("none") if all_tokens else Padding("any", is_token)
        return Padding("left", (~is_token).sum(1, dtype=torch.int32))

    def options(self) -> dict[str, Any]:
        """Those of attention."""
        if self.kind == "any":
            return {"attn_mask": self.tensor[:, None, None]}
        return {"left_padding": self.tensor} if self.kind == "left" else {}


def _held(layer: Any) -> int:
    return int(layer.keys.shape[2]) if layer.is_initialized and layer.keys.numel() else 0


def can_serve(cache: Any, windows: list[int | None], x: Tensor) -> bool:
    """`windows` has that of each layer of the model, and x is the hidden state."""
    if type(cache) is not DynamicCache or cache.offloading:
        return False
    if not cache.layers:
        return cache.layer_class_to_replicate is DynamicLayer
    seen = cache.get_seq_length()

    def is_plain(layer: Any, window: int | None) -> bool:
        if type(layer) is DynamicSlidingWindowLayer:
            is_known = not layer.record_past and layer.sliding_window == window and layer.sliding_window > 1
            is_known = is_known and _held(layer) == min(seen, layer.sliding_window - 1)
        else:
            is_known = type(layer) is DynamicLayer
        if not is_known or layer.get_seq_length() != seen:
            return False
        return seen == 0 or (len(layer.keys), layer.keys.dtype, layer.keys.device) == (len(x), x.dtype, x.device)

    return len(cache.layers) == len(windows) and all(map(is_plain, cache.layers, windows))


class _Span:
    """The tensors that describe the keys of the layers whose memory starts at one token."""

    def __init__(self, first: int, end: int, x: Tensor) -> None:
        self.first = first
        self.lengths, self.left_padding = (x.new_empty(len(x), dtype=torch.int32) for _ in range(2))
        self.is_token = x.new_zeros((len(x), end - first), dtype=torch.bool)

    def set(self, length: int, padding: Padding) -> None:
        self.lengths.fill_(length - self.first)
        if padding.kind == "left":
            self.left_padding.copy_((padding.tensor - self.first).clamp_(min=0) if self.first else padding.tensor)
        elif padding.kind == "any":
            self.is_token[:, : length - self.first] = padding.tensor[:, self.first :]

    def options(self, padding: Padding) -> dict[str, Any]:
        own = Padding(padding.kind, self.left_padding if padding.kind == "left" else self.is_token)
        return {"key_lengths": self.lengths, **own.options()}


class KvStorage:
    """It does not keep its cache alive. Positions count the tokens of a sequence, its padding included."""

    def __init__(self, cache: Any, layer_count: int, x: Tensor) -> None:
        """It is made for a step with the hidden state x. Each layer's memory comes with its first reserve()."""
        cache.layers += [DynamicLayer() for _ in range(layer_count - len(cache.layers))]
        self.layers, (self.batch, tokens) = list(cache.layers), x.shape[:2]
        self.length = cache.get_seq_length()
        # A sliding layer soon drops most of a long prompt, so its memory is replaced at the next step.
        outgrows = any(layer.is_sliding and tokens > layer.sliding_window for layer in self.layers)
        spare = 0 if outgrows else max((self.length + tokens) // 8, _SPARE_TOKENS // self.batch, _LEAST_SPARE)
        self.end = self.length + tokens + spare
        self.firsts = [self.length - _held(layer) for layer in self.layers]
        self.spans = {first: _Span(first, self.end, x) for first in set(self.firsts)}
        self.is_inference = torch.is_inference_mode_enabled()
        self.memory: dict[int, tuple[Tensor, Tensor]] = {}
        self.views: dict[int, tuple[Tensor, Tensor]] = {}

    def has_room(self, cache: Any, x: Tensor) -> bool:
        """Whether it still holds what the cache does, and can take the tokens of x."""
        fits = len(x) == self.batch and self.length + x.shape[1] <= self.end
        if not fits or self.is_inference != torch.is_inference_mode_enabled() or len(self.views) != len(cache.layers):
            return False
        return cache.get_seq_length() == self.length and all(
            layer is self.layers[i] and layer.keys is self.views[i][0] and layer.values is self.views[i][1]
            for i, layer in enumerate(cache.layers)
        )

    def begin(self, tokens: int, padding: Padding) -> None:
        for span in self.spans.values():
            span.set(self.length + tokens, padding)

    def options(self, index: int, padding: Padding) -> dict[str, Any]:
        """Those of a layer's attention. Their tensors are the same in every step."""
        return self.spans[self.firsts[index]].options(padding)

    def reserve(self, index: int, k: Tensor, v: Tensor, side_by_side: bool = False) -> tuple[Tensor, Tensor]:
        """A layer's memory, for tokens like k and v. It is cleared, since a pickled cache holds all of it."""
        if index not in self.memory:
            layer, widths = self.layers[index], [k.shape[3], v.shape[3]]
            rows = (*k.shape[:2], self.end - self.firsts[index])
            if side_by_side:
                keys, values = k.new_zeros((*rows, sum(widths))).split(widths, -1)
            else:
                keys, values = (k.new_zeros((*rows, width)) for width in widths)
            if held := _held(layer):
                keys[:, :, :held], values[:, :, :held] = layer.keys, layer.values
            else:
                layer.lazy_initialization(k, v)
            self.memory[index] = keys, values
            self._show(index)  # which frees the old memory before the next layer needs its own
        return self.memory[index]

    def finish(self, tokens: int) -> None:
        """Only now does the cache show the step, so one that fails leaves it as it was."""
        self.length += tokens
        for index in range(len(self.layers)):
            self._show(index)

    def _show(self, index: int) -> None:
        layer, held = self.layers[index], self.length
        if layer.is_sliding:
            layer.cumulative_length, held = self.length, min(self.length, layer.sliding_window - 1)
        start, (keys, values) = self.length - held - self.firsts[index], self.memory[index]
        layer.keys, layer.values = self.views[index] = keys.narrow(2, start, held), values.narrow(2, start, held)
