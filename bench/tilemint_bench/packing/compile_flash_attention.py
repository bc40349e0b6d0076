"""A program: compiles FlashAttention-4's forward kernels for Hopper without a GPU.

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

from ..peers.attention_kernels import PREFILLS, Prefill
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


def main(site: Path, folder: Path) -> None:
    pretend_to_be_hopper()
    os.environ["FLASH_ATTENTION_NUM_SMS"] = str(MULTIPROCESSORS)  # which it asks for, but does not use on Hopper
    interface: Any = importlib.import_module("flash_attn.cute.interface")
    interface.is_fake_mode = lambda: False  # or else it would skip the launch
    recorder = Recorder(site, folder)
    for kernel in PREFILLS:
        for pack_gqa, name in kernel.names().items():
            recorder.record(name, partial(_forward, interface, kernel, pack_gqa))
    recorder.save()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
