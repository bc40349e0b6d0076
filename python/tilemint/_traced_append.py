"""What torch.compile runs in place of append_kv, so that views of larger tensors are written in place."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.multiprocessing.reductions import StorageWeakRef

from . import _operations
from ._frameworks import Tensor
from ._traced_views import join, split

_REST = "SymInt[] k_view, SymInt[] v_view, Tensor key_lengths, Tensor? offsets, Tensor? page_table"


def _append_to_bases(k: Tensor, v: Tensor, k_base: Tensor, v_base: Tensor, *rest: Any) -> None:
    k_view, v_view, key_lengths, offsets, page_table = rest
    caches = join(k_base, k_view), join(v_base, v_view)
    _operations.append_kv(k, v, *caches, key_lengths, offsets=offsets, page_table=page_table)


def _nothing(*_: object) -> None:
    pass


def _storage_of(functional: Tensor) -> StorageWeakRef:
    return StorageWeakRef(torch._from_functional_tensor(functional.elem).untyped_storage())


def _functionalize(mode: Any, _operator: Any, _types: Any, arguments: Sequence[Tensor], options: Any) -> None:
    k, v, k_cache, v_cache, key_lengths = arguments
    ops = torch.ops.tilemint
    with mode:
        (k_base, k_view), (v_base, v_view) = (split(cache, "append_kv: a cache") for cache in (k_cache, v_cache))
        given = k, v, k_base, v_base, k_view, v_view, key_lengths, options.get("offsets"), options.get("page_table")
        if k_base is v_base or _storage_of(k_base) != _storage_of(v_base):
            ops._append_to_bases(*given)
            return
        # Of two inputs in one storage, Inductor lets an operator write only one in place, and copies the other. So the
        # write to v is declared by two empty operators: one that earlier reads come before, and one for later reads.
        ops._declare_write(v_base, None)
        ops._append_within_declared(*given)
        ops._declare_write(v_base, k_base)


def register(library: Any) -> None:
    for name, parameters, function in (
        ("_append_to_bases", f"Tensor k, Tensor v, Tensor(a!) k_base, Tensor(b!) v_base, {_REST}", _append_to_bases),
        ("_append_within_declared", f"Tensor k, Tensor v, Tensor(a!) k_base, Tensor v_base, {_REST}", _append_to_bases),
        ("_declare_write", "Tensor(a!) written, Tensor? after", _nothing),
    ):
        library.define(f"{name}({parameters}) -> ()", tags=[torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides])
        library.impl(name, function, "CompositeExplicitAutograd")
        torch.library.register_fake(f"tilemint::{name}", _nothing, lib=library)
    torch.library.register_torch_dispatch("tilemint::append_kv", FunctionalTensorMode, _functionalize, lib=library)
