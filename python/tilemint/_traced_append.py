"""What torch.compile runs in place of append_kv and scatter_kv, so that it writes views of tensors in place."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.multiprocessing.reductions import StorageWeakRef

from . import _operations
from ._frameworks import Tensor
from ._traced_views import join, split

_REST = (
    "SymInt[] k_view, SymInt[] v_view, bool scatters, Tensor where, Tensor? offsets, Tensor? page_table, "
    "Tensor? cache_rows, Tensor? k_scale, Tensor? v_scale"
)
_OPTIONS = ("offsets", "page_table", "cache_rows", "k_scale", "v_scale")


def _append_to_bases(k: Tensor, v: Tensor, k_base: Tensor, v_base: Tensor, *rest: Any) -> None:
    k_view, v_view, scatters, where, *values = rest
    options = {name: value for name, value in zip(_OPTIONS, values, strict=True) if value is not None}
    write = _operations.scatter_kv if scatters else _operations.append_kv
    write(k, v, join(k_base, k_view), join(v_base, v_view), where, **options)


def _nothing(*_: object) -> None:
    pass


def _storage_of(functional: Tensor) -> StorageWeakRef:
    return StorageWeakRef(torch._from_functional_tensor(functional.elem).untyped_storage())


def _functionalize(mode: Any, operator: Any, types: Any, arguments: Sequence[Tensor], options: Any) -> Any:
    if any(kind not in (FunctionalTensor, torch.Tensor) for kind in types):
        return NotImplemented  # a subclass, such as DTensor, comes back with its plain tensors
    k, v, k_cache, v_cache, where = arguments
    ops, name = torch.ops.tilemint, operator.overloadpacket.__name__
    with mode:
        (k_base, k_view), (v_base, v_view) = (split(cache, f"{name}: a cache") for cache in (k_cache, v_cache))
        given = k, v, k_base, v_base, k_view, v_view, name == "scatter_kv", where, *map(options.get, _OPTIONS)
        if k_base is v_base or _storage_of(k_base) != _storage_of(v_base):
            ops._append_to_bases(*given)
            return None
        # Of two inputs in one storage, Inductor lets an operator write only one in place, and copies the other. So the
        # write to v is declared by two empty operators: one that earlier reads come before, and one for later reads.
        ops._declare_write(v_base, None)
        ops._append_within_declared(*given)
        ops._declare_write(v_base, k_base)
    return None


def register(library: Any) -> None:
    for name, parameters, function in (
        ("_append_to_bases", f"Tensor k, Tensor v, Tensor(a!) k_base, Tensor(b!) v_base, {_REST}", _append_to_bases),
        ("_append_within_declared", f"Tensor k, Tensor v, Tensor(a!) k_base, Tensor v_base, {_REST}", _append_to_bases),
        ("_declare_write", "Tensor(a!) written, Tensor? after", _nothing),
    ):
        library.define(f"{name}({parameters}) -> ()", tags=[torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides])
        library.impl(name, function, "CompositeExplicitAutograd")
        torch.library.register_fake(f"tilemint::{name}", _nothing, lib=library)
    for name in ("append_kv", "scatter_kv"):
        torch.library.register_torch_dispatch(f"tilemint::{name}", FunctionalTensorMode, _functionalize, lib=library)
