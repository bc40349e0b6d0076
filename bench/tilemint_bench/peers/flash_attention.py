"""FlashAttention-3 and FlashMLA, as vLLM builds and calls them, and FlashAttention-4."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from ..cases.serving import Batch, Operands
from ..method import Tensor, Ways
from . import archive
from .attention_kernels import Backward, Prefill
from .compiled import record_of, recorded_call

THIRD, FOURTH, MLA = "FlashAttention-3 (vLLM's build)", "FlashAttention-4", "FlashMLA (vLLM's build)"


@functools.cache
def _operators(name: str) -> Any:
    torch.ops.load_library(archive.find("flash_attention") / f"{name}.abi3.so")
    return getattr(torch.ops, name)


def third(batch: Batch, x: Operands) -> Ways:
    """Its number of splits is left to it, or is none, or is the most that vLLM gives it under a CUDA graph."""
    p, operators = batch.problem, _operators("_vllm_fa3_C")
    q, k, v, latent = x.q.to(x.k.dtype), x.k, x.v, None
    if p.is_latent:
        q, k, latent = q[..., p.value_dim :], k[..., p.value_dim :], q[..., : p.value_dim]
    if not p.page:
        k, v = k.flatten(0, 1), v.flatten(0, 1)
    longest = max(p.queries), max(p.keys)
    lengths = (
        (batch.offsets, None, None, None, batch.lengths) if p.page else (batch.offsets, batch.offsets, None, None, None)
    )

    def way(splits: int) -> Any:
        plan = None
        if p.page:
            sizes = batch.size, *longest, p.heads, p.kv_heads, q.shape[-1], v.shape[-1], q.dtype
            rest = p.page, 0, p.causal, -1, -1, False, splits, None, 0
            plan = operators.get_scheduler_metadata(*sizes, batch.lengths, batch.offsets, *[None] * 4, *rest)
        tensors = q, k, v, None, None, latent, None, *lengths, *longest, batch.table, *[None] * 8
        options = batch.scale, p.causal, -1, -1, 0.0, True, plan, splits, None, 0, None, 1, 0, None
        return lambda: operators.fwd(*tensors, *options)[0]

    return {f"splits={splits}": way(splits) for splits in ((0, 1, 32) if p.page else (1,))}


def fourth(batch: Batch, x: Operands) -> Ways:
    """With and without GQA packing. It has no plan, and no split-KV on Hopper."""
    q, out = (t if batch.problem.page else t.unflatten(0, (batch.size, -1)) for t in (x.q, x.out))
    tensors = {"q": q, "k": x.k, "v": x.v, "out": out}
    tensors |= {"cu_seqlens_q": batch.offsets, "seqused_k": batch.lengths, "page_table": batch.table}
    names = Prefill.of(batch.problem).names()
    return {f"pack_gqa={packs}": recorded_call("flash_attention_4", name, tensors) for packs, name in names.items()}


def fourth_backward(given: dict[str, Tensor], causal: bool) -> Callable[[], list[Tensor]]:
    """The launches of its backward function. q, k, v, out and grad_out are [batch, tokens, heads, dim]."""
    (batch, tokens, heads, dim), kv_heads = given["q"].shape, given["k"].shape[2]
    name = Backward(dim, heads // kv_heads, causal).name()
    record, cleared = record_of("flash_attention_4", name), []
    tensors = given | {f"grad_{one}": torch.empty_like(given[one]) for one in "qkv"}
    for own, (_, recorded_heads, length) in record["shapes"].items():
        is_of_keys = heads > kv_heads and recorded_heads == record["kv_heads"]
        tile = record["keys" if is_of_keys else "queries"]
        length = length // math.ceil(record["tokens"] / tile) * math.ceil(tokens / tile)
        tensors[own] = given["lse"].new_empty(batch, kv_heads if is_of_keys else heads, length)
        cleared += [tensors[own]] if is_of_keys else []
    kernels = [recorded_call("flash_attention_4", f"{name}_{i}", tensors) for i in range(record["kernels"])]

    def run() -> list[Tensor]:
        for step in (*(one.zero_ for one in cleared), *kernels):
            step()
        return [tensors[f"grad_{one}"] for one in "qkv"]

    return run


def mla(batch: Batch, x: Operands) -> Ways:
    """Its first call makes the plan that the others use."""
    p, operators = batch.problem, _operators("_flashmla_C")
    q, plan = x.q.unflatten(0, (batch.size, -1)), [None, None]

    def run() -> Tensor:
        given = q, x.k, p.value_dim, batch.lengths, batch.table, batch.scale, p.queries[0] > 1
        out, _, *plan[:] = operators.dense_decode_fwd(*given, *plan, None)
        return out

    run()
    return {"": run}
