"""Attention. A side that plans a step once for all layers does so before it is timed."""

from dataclasses import replace
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilemint

from ..method import Tensor, Ways, scratch
from ..peers import flash_attention, flashinfer_decode
from ..peers.attention_kernels import DECODE_QUERIES
from ..problems import Attention
from ..row import OURS
from . import Case, Side
from .serving import Batch, Operands


def _ours(batch: Batch, x: Operands, shares_schedule: bool = True) -> Ways:
    p = batch.problem
    q, out = (t if p.is_ragged else t.unflatten(0, (batch.size, -1)).transpose(1, 2) for t in (x.q, x.out))
    tensors = q, x.k.transpose(1, 2), x.v.transpose(1, 2)
    options: dict[str, Any] = {"causal": p.causal, "out": out, "scratch": scratch()}
    options |= {"query_offsets": batch.offsets} if p.is_ragged else {}
    options |= {"key_lengths": batch.lengths, "page_table": batch.table} if p.page else {}
    if p.page and shares_schedule:
        schedule = torch.zeros(2048, device=q.device, dtype=torch.int64)
        tilemint.attention(*tensors, save_schedule=schedule, **options)
        options["schedule"] = schedule

    def run() -> Tensor:
        tilemint.attention(*tensors, **options)
        return x.out

    return {"": run}


def _in_two_calls(batch: Batch, x: Operands) -> Ways:
    """The last sequence is the prefill."""
    calls = []
    for sequences in (slice(0, batch.size - 1), slice(batch.size - 1, batch.size)):
        p = batch.problem
        part = Batch(replace(p, queries=p.queries[sequences], keys=p.keys[sequences]))
        part.table = batch.table[sequences, : part.table.shape[1]]
        tokens = slice(batch.starts[sequences.start], batch.starts[sequences.stop])
        calls.append(_ours(part, Operands(x.q[tokens], x.k, x.v, x.out[tokens]))[""])

    def run() -> Tensor:
        for call in calls:
            call()
        return x.out

    return {"": run}


def _with_pages_of_16(batch: Batch, x: Operands) -> Ways:
    other = Batch(replace(batch.problem, page=16))
    caches = [cache.new_zeros(other.pages, 16, *cache.shape[2:]) for cache in (x.k, x.v)]
    for i, keys in enumerate(batch.problem.keys):
        positions = torch.arange(keys, device=x.q.device)
        for cache, given in zip(caches, (x.k, x.v), strict=True):
            cache[other.table[i, positions // 16], positions % 16] = batch.tokens_of(given, i)
    return _ours(other, x._replace(k=caches[0], v=caches[1]))


def _cudnn(batch: Batch, x: Operands) -> Ways:
    q, k, v = (t.transpose(1, 2) for t in (x.q.unflatten(0, (batch.size, -1)), x.k, x.v))

    def run() -> Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            attend = torch.nn.functional.scaled_dot_product_attention
            return attend(q, k, v, is_causal=batch.problem.causal, enable_gqa=True).transpose(1, 2)

    return {"": run}


def _peers(batch: Batch) -> list[Side[Operands]]:
    p = batch.problem
    if p.beside:
        own = {
            "pages of 16": lambda x: _with_pages_of_16(batch, x),
            "two calls": lambda x: _in_two_calls(batch, x),
            "bf16": lambda x: _ours(batch, Operands(*(t.bfloat16() for t in x))),
            "no schedule": lambda x: _ours(batch, x),
        }
        return [Side(f"ours, {'with a schedule' if p.beside == 'no schedule' else p.beside}", own[p.beside])]
    sides: list[Side[Operands]] = [Side(flash_attention.THIRD, lambda x: flash_attention.third(batch, x))]
    if p.is_latent:
        sides.append(Side(flash_attention.MLA, lambda x: flash_attention.mla(batch, x)))
    elif max(p.queries) in DECODE_QUERIES:
        sides.append(Side(flashinfer_decode.FA2, lambda x: flashinfer_decode.fa2(batch, x)))
        sides.append(Side(flashinfer_decode.XQA, lambda x: flashinfer_decode.xqa(batch, x)))
    else:
        sides.append(Side(flash_attention.FOURTH, lambda x: flash_attention.fourth(batch, x)))
    if not p.page:
        sides.append(Side("cuDNN", lambda x: _cudnn(batch, x)))
    return sides


def build(problem: Attention) -> Case[Operands]:
    batch = Batch(problem)
    ours: Side[Operands] = Side(OURS, lambda x: _ours(batch, x, problem.beside != "no schedule"))
    # With fp8, peers round the weights of the softmax to that type.
    return Case(batch.make, batch.reference, 2**-8, [ours, *_peers(batch)], leeway=16 if problem.fp8 else 2)
