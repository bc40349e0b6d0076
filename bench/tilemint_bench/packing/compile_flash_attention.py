"""A program: compiles FlashAttention-4's kernels for Hopper without a GPU.

Its arguments are the folder where FlashAttention-4 is installed, and the one that gets the kernels. Of the extents,
only the head sizes and the GQA ratio are compiled in, so the kernels serve every seed.
"""

import importlib
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..peers.attention_kernels import BACKWARDS, PREFILLS, Backward, Prefill
from ..peers.quack_kernels import MULTIPROCESSORS
from .cute_dsl import Recorder, Tensors, empty, pretend_to_be_hopper

_BATCH, _TOKENS, _KV_HEADS, _PAGE = 3, 1024, 2, 16


def _forward(interface: Any, kernel: Prefill, pack_gqa: bool) -> Tensors:
    """As flash_attn_func calls it, or with pages, flash_attn_varlen_func."""
    queries = entries = [_BATCH, _TOKENS]
    paging = {}
    if kernel.paged:
        queries, entries = [_BATCH * _TOKENS], [_BATCH * _TOKENS // _PAGE, _PAGE]
        shapes = {"cu_seqlens_q": [_BATCH + 1], "seqused_k": [_BATCH], "page_table": [_BATCH, _TOKENS // _PAGE]}
        paging = {name: empty(*shape, dtype=torch.int32) for name, shape in shapes.items()}
    q = empty(*queries, _KV_HEADS * kernel.gqa_ratio, kernel.dim)
    k, v = (empty(*entries, _KV_HEADS, dim) for dim in (kernel.dim, kernel.value_dim))
    out, *_ = interface._flash_attn_fwd(q, k, v, causal=kernel.causal, pack_gqa=pack_gqa, **paging)
    return {"q": q, "k": k, "v": v, "out": out, **paging}


def _backward(interface: Any, kernel: Backward) -> Tensors:
    heads = _KV_HEADS * kernel.gqa_ratio
    q, out, grad_out = (empty(_BATCH, _TOKENS, heads, kernel.dim) for _ in range(3))
    k, v = (empty(_BATCH, _TOKENS, _KV_HEADS, kernel.dim) for _ in range(2))
    tensors = {"q": q, "k": k, "v": v, "out": out, "grad_out": grad_out}
    tensors["lse"] = empty(_BATCH, heads, _TOKENS, dtype=torch.float32)
    gradients = interface._flash_attn_bwd(*tensors.values(), causal=kernel.causal)
    return tensors | dict(zip(("grad_q", "grad_k", "grad_v"), gradients, strict=True))


def main(site: Path, folder: Path) -> None:
    pretend_to_be_hopper()
    os.environ["FLASH_ATTENTION_NUM_SMS"] = str(MULTIPROCESSORS)  # which it asks for, but does not use on Hopper
    interface: Any = importlib.import_module("flash_attn.cute.interface")
    interface.is_fake_mode = lambda: False  # or else it would skip the launch
    recorder = Recorder(site, folder)
    for kernel in PREFILLS:
        for pack_gqa, name in kernel.names().items():
            recorder.record(name, partial(_forward, interface, kernel, pack_gqa))
    for one in BACKWARDS:
        tiles = interface._tile_size_bwd_sm90(one.dim, one.dim, one.causal, False)
        facts = {"queries": tiles.m_block_size, "keys": tiles.n_block_size, "tokens": _TOKENS, "kv_heads": _KV_HEADS}
        recorder.record_several(one.name(), partial(_backward, interface, one), **facts)
    recorder.save()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
