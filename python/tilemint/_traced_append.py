"""What torch.compile runs in place of the writes to a KV cache, so that it writes views of tensors in place."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.multiprocessing.reductions import StorageWeakRef

from ._frameworks import Tensor
from ._torch_adapter import Declaration
from ._traced_views import join, split

_CACHES = ("k_cache", "v_cache")


@functools.cache
def _others(operator: Any) -> dict[str, Any]:
    """The parameters besides the caches, with their defaults."""
    return {one.name: one.default_value for one in operator._schema.arguments if one.name not in _CACHES}


def _write_to_bases(
    operator: Any, k_base: Tensor, v_base: Tensor, k_view: Sequence[int], v_view: Sequence[int], *rest: Any
) -> Any:
    others = dict(zip(_others(operator), rest, strict=True))
    return operator(k_cache=join(k_base, k_view), v_cache=join(v_base, v_view), **others)


def _nothing(*_: object) -> None:
    pass


def _storage_of(functional: Tensor) -> StorageWeakRef:
    return StorageWeakRef(torch._from_functional_tensor(functional.elem).untyped_storage())


def _functionalize(mode: Any, operator: Any, types: Any, arguments: Sequence[Tensor], options: Any) -> Any:
    if any(kind not in (FunctionalTensor, torch.Tensor) for kind in types):
        return NotImplemented  # a subclass, such as DTensor, comes back with its plain tensors
    named = dict(zip((one.name for one in operator._schema.arguments), arguments, strict=False), **options)
    ops, name = torch.ops.tilemint, operator.overloadpacket.__name__
    with mode:
        (k_base, k_view), (v_base, v_view) = (split(named[cache], f"{name}: a cache") for cache in _CACHES)
        given = k_base, v_base, k_view, v_view, *(named.get(*pair) for pair in _others(operator).items())
        if k_base is v_base or _storage_of(k_base) != _storage_of(v_base):
            return getattr(ops, f"_{name}_to_bases")(*given)
        # Of two inputs in one storage, Inductor lets an operator write only one in place, and copies the other. So the
        # write to v is declared by two empty operators: one that earlier reads come before, and one for later reads.
        ops._declare_write(v_base, None)
        result = getattr(ops, f"_{name}_within_declared")(*given)
        ops._declare_write(v_base, k_base)
    return result


def register(library: Any, declarations: Iterable[Declaration]) -> None:
    def define(name: str, signature: str, function: Any) -> None:
        library.define(name + signature, tags=[torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides])
        library.impl(name, function, "CompositeExplicitAutograd")
        torch.library.register_fake(f"tilemint::{name}", function, lib=library)

    define("_declare_write", "(Tensor(a!) written, Tensor? after) -> ()", _nothing)
    for declaration in (one for one in declarations if _CACHES[0] in one.positional):
        name, (parameters, results) = declaration.name, declaration.schema.partition("(")[2].split(") -> ")
        kept = (one.partition("=")[0] for one in parameters.split(", ") if one != "*" and not one.endswith(_CACHES))
        rest = f"v_base, SymInt[] k_view, SymInt[] v_view, {', '.join(kept)}) -> {results}"
        write = functools.partial(_write_to_bases, getattr(torch.ops.tilemint, name).default)
        define(f"_{name}_to_bases", f"(Tensor(a!) k_base, Tensor(b!) {rest}", write)
        define(f"_{name}_within_declared", f"(Tensor(a!) k_base, Tensor {rest}", write)
        torch.library.register_torch_dispatch(f"tilemint::{name}", FunctionalTensorMode, _functionalize, lib=library)
