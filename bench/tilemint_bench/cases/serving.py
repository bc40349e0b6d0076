"""The tensors of attention as a server holds them: tokens before heads, and pages in shuffled order."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import torch

from .. import method
from ..method import Tensor, normal, relative_error
from ..problems import Attention

FP8 = torch.float8_e4m3fn


def _numbers(values: object) -> Tensor:
    return torch.tensor(values, device=method.DEVICE, dtype=torch.int32)


class Operands(NamedTuple):
    """q and out are [tokens, heads, dim]. k and v are [pages, page, kv_heads, dim], or [batch, keys, kv_heads, dim]."""

    q: Tensor
    k: Tensor
    v: Tensor
    out: Tensor


class Batch:
    """The lengths and pages of a problem, which all its sets of operands share."""

    def __init__(self, problem: Attention) -> None:
        self.problem, self.size = problem, len(problem.keys)
        self.starts = [0, *itertools.accumulate(problem.queries)]
        self.offsets, self.lengths = _numbers(self.starts), _numbers(problem.keys)
        self.scale = problem.dim**-0.5
        self.table: Tensor = None
        if problem.page:
            counts = [-(-keys // problem.page) for keys in problem.keys]
            order = torch.randperm(sum(counts), generator=torch.Generator().manual_seed(0)).int()
            self.pages = len(order)
            self.table = torch.nn.utils.rnn.pad_sequence(list(order.split(counts)), batch_first=True).to(method.DEVICE)

    def make(self) -> Operands:
        p, value_dim = self.problem, self.problem.value_dim or self.problem.dim
        entries = (self.pages, p.page) if p.page else (self.size, p.keys[0])
        q, k = normal(self.starts[-1], p.heads, p.dim), normal(*entries, p.kv_heads, p.dim)
        v = k[..., :value_dim] if p.is_latent else normal(*entries, p.kv_heads, value_dim)
        out = q.new_empty(*q.shape[:2], value_dim)
        if p.fp8:  # a peer that needs fp8 queries gets the same values
            q, k, v = q.to(FP8).to(FP8 if p.fp8 == "all" else q.dtype), k.to(FP8), v.to(FP8)
        return Operands(q, k, v, out)

    def tokens_of(self, cache: Tensor, sequence: int) -> Tensor:
        """[keys, kv_heads, dim]"""
        keys, page = self.problem.keys[sequence], self.problem.page
        if not page:
            return cache[sequence]
        pages = cache.view(torch.uint8)[self.table[sequence, : -(-keys // page)]].view(cache.dtype)
        return pages.flatten(0, 1)[:keys]

    def reference(self, x: Operands) -> Callable[[Tensor], float]:
        """Of some queries of some sequences. A NaN anywhere counts too."""
        p, rows, wanted = self.problem, [], []
        for i in sorted({*range(0, self.size, -(-self.size // 8)), self.size - 1, p.keys.index(max(p.keys))}):
            queries = torch.linspace(0, p.queries[i] - 1, min(p.queries[i], 32), device=method.DEVICE).long()
            k, v = (self.tokens_of(cache, i).double() for cache in (x.k, x.v))
            q = x.q[self.starts[i] : self.starts[i + 1]].double()[queries].unflatten(1, (p.kv_heads, -1))
            scores = torch.einsum("qhgd,khd->hgqk", q, k) * self.scale
            if p.causal:
                keys = torch.arange(p.keys[i], device=method.DEVICE)
                scores.masked_fill_(keys > queries[:, None] + p.keys[i] - p.queries[i], -torch.inf)
            wanted.append(torch.einsum("hgqk,khd->qhgd", scores.softmax(-1), v).flatten(1, 2))
            rows.append(queries + self.starts[i])
        sampled, exact = torch.cat(rows), torch.cat(wanted)

        def error_of(result: Tensor) -> float:
            result = result.reshape(x.out.shape)
            return torch.inf if result.isnan().any() else relative_error(result[sampled], exact)

        return error_of
