"""FlashInfer's paged decode, with the arguments that its own Python gives its modules."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .. import method
from ..cases.serving import Batch, Operands
from ..method import Tensor, Ways
from . import MissingError, compiled
from .attention_kernels import DECODE_PAGE, DECODES, Decode

FA2, XQA = "FlashInfer fa2", "FlashInfer XQA"

_LAYOUTS = ("NHD", "HND")  # of a page, in the order of their codes
_WORKSPACE_BYTES, _INDEX_BYTES = 256 << 20, 8 << 20  # the latter for a plan, or for XQA's semaphores
_NO_WINDOW, _PDL = -1, True


class _Plan(NamedTuple):
    """The arguments of `paged_run` before q, k and v, and those between them and the output."""

    schedule: tuple[Any, ...]
    indices: tuple[Tensor, ...]


def _module(batch: Batch, name_of: Callable[[Decode], str]) -> Any:
    """Checks first, since a call of a kernel that was left out of its module would end the process."""
    p = batch.problem
    if (kernel := Decode.of(p)) not in DECODES or p.page != DECODE_PAGE or p.is_ragged:
        raise MissingError("bench/get-peers does not compile it for this row")
    return compiled.load("flashinfer_decode", name_of(kernel))


def _needs_mask(batch: Batch) -> bool:
    return batch.problem.queries[0] > 1


def _zeros(size: int) -> Tensor:
    return torch.zeros(size, device=method.DEVICE, dtype=torch.uint8)


def _in_layout(layout: str, x: Operands) -> list[Tensor]:
    return [cache if layout == "NHD" else cache.transpose(1, 2).contiguous() for cache in (x.k, x.v)]


def _call(function: Callable[..., None], arguments: tuple[object, ...], out: Tensor) -> Callable[[], Tensor]:
    def run() -> Tensor:
        function(*arguments)
        return out

    return run


@functools.lru_cache(maxsize=1)
def _plan(batch: Batch) -> _Plan:
    """One for all the sets of operands, as for all of a model's layers. It chooses the split-KV."""
    p, module = batch.problem, _module(batch, Decode.fa2_name)
    counts = [-(-keys // p.page) for keys in p.keys]
    pages = torch.cat([row[:count] for row, count in zip(batch.table, counts, strict=True)])
    page_offsets = torch.tensor([0, *itertools.accumulate(counts)], dtype=torch.int32)
    workspaces = _zeros(_WORKSPACE_BYTES), _zeros(_INDEX_BYTES)
    staging = torch.empty(_INDEX_BYTES, dtype=torch.uint8, pin_memory=pages.is_cuda)

    on_host = batch.offsets.cpu(), page_offsets, batch.lengths.cpu()
    sizes = batch.starts[-1], batch.size, p.heads, p.kv_heads, p.page
    pads_grid, split_kv = False, (-1, False, 0)  # a graph of fixed lengths needs no padding; the split is left to it
    options = pads_grid, p.dim, p.dim, _needs_mask(batch), _NO_WINDOW, *split_kv
    info = module.plan(*workspaces, staging, *on_host, *sizes, *options)
    torch.cuda.synchronize()  # it copies from `staging`
    indices = batch.offsets, page_offsets.to(method.DEVICE), pages, (batch.lengths - 1) % p.page + 1
    return _Plan((*workspaces, info), indices)


def fa2(batch: Batch, x: Operands) -> Ways:
    """BatchDecodeWithPagedKVCacheWrapper with tensor cores; for several queries, the causal prefill wrapper."""
    run, plan = _module(batch, Decode.fa2_name).paged_run, _plan(batch)
    lse, masks_and_scales, soft_cap, rope = None, [None] * 8, 0.0, (1.0, 1e-4)

    def way(layout: str) -> Callable[[], Tensor]:
        tensors = *plan.schedule, x.q, *_in_layout(layout, x), *plan.indices, x.out, lse
        modes = int(_needs_mask(batch)), _LAYOUTS.index(layout), _NO_WINDOW, _PDL
        return _call(run, (*tensors, *modes, *masks_and_scales, soft_cap, batch.scale, *rope, 0), x.out)

    return {layout: way(layout) for layout in _LAYOUTS}


@functools.lru_cache(maxsize=1)
def _xqa_state(batch: Batch) -> tuple[Tensor, ...]:
    """The causal mask, which has a bit for each pair of queries; the semaphores; and the scratch."""
    queries, mask = batch.problem.queries[0], None
    if _needs_mask(batch):
        rows = [[(2 << query) - 1 for query in range(queries)]] * batch.size
        mask = torch.tensor(rows, device=method.DEVICE, dtype=torch.int32)[..., None].view(torch.uint16)
    return mask, *_zeros(_WORKSPACE_BYTES).tensor_split([_INDEX_BYTES])


def xqa(batch: Batch, x: Operands) -> Ways:
    """xqa_batch_decode_with_kv_cache. Its kernels apply the usual scale themselves."""
    p, run = batch.problem, _module(batch, Decode.xqa_name).xqa_wrapper
    multiprocessors = torch.cuda.get_device_properties(0).multi_processor_count
    shape = batch.size, 1, *([p.queries[0]] if _needs_mask(batch) else []), p.heads, p.dim
    window, no_scale, sinks, block_scales = 0, (1.0, None), None, (None, None)
    first = bool(p.fp8), multiprocessors, p.kv_heads, window, *no_scale, x.out.view(shape), 1.0, x.q.view(shape), sinks
    pages = batch.table, batch.table.shape[1] * p.page, batch.lengths[:, None], batch.size
    last = *block_scales, *pages, *no_scale, p.queries[0], *_xqa_state(batch), _PDL

    def way(layout: str) -> Callable[[], Tensor]:
        caches = [cache if layout == "NHD" else cache.transpose(1, 2) for cache in _in_layout(layout, x)]
        return _call(run, (*first, *caches, *last), x.out)

    return {layout: way(layout) for layout in _LAYOUTS}
