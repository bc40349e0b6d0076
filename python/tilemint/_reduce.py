"""Reductions and scans: along the last axis, or in segments."""

import ctypes
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from . import _abi
from ._call import Call
from ._code import UserCode, bind
from ._dtypes import name_of
from ._frameworks import Tensor
from ._kernels import LinkInput
from ._library import library


class Operator(UserCode):
    """A built-in operator by its name, or an associative C++ expression of `a` and a later `b` with its identity.

    A transform is an expression of `x` and the extras, which is applied to each element first.
    """

    def __init__(
        self,
        combine: str,
        identity: str | int = "",
        transform: str = "",
        extra_names: Iterable[str] = (),
        *,
        definitions: str = "",
        link: Iterable[LinkInput] = (),
    ):
        make, destroy = library.tilemint_operator_create, library.tilemint_operator_destroy
        super().__init__(make, destroy, [combine, str(identity), transform], extra_names, definitions, link)
        text = "".join(combine.split()).lower()
        self._gives_positions = text in ("argmin", "argmax")
        self._is_sum_or_product = text.strip("()") in ("sum", "a+b", "b+a", "a*b", "b*a")


_named = functools.lru_cache(16)(Operator)
_WIDER = {"int32": "int64", "uint32": "uint64"}


def _result_type(call: Call, x: Tensor, op: Operator) -> Any:
    """None for that of x. As in NumPy, sums and products of integers have 64 bits."""
    if op._gives_positions:
        return call.dtype(x, "int64")
    wider = _WIDER.get(name_of(x.dtype)) if op._is_sum_or_product else None
    return call.dtype(x, wider) if wider else None


def _members(
    call: Call, op: object, extras: Mapping[str, float] | None, offsets: Tensor | None, scratch: Tensor | None
) -> dict[str, object]:
    bound = bind(call, op, Operator, extras, "the operator")
    names = ("op", "extras", "extra_count", "offsets", "scratch", "scratch_bytes")
    return dict(zip(names, (*bound, call.optional(offsets, "offsets"), *call.scratch(scratch)), strict=True))


def reduce(
    x: Tensor,
    op: Operator | str = "sum",
    *,
    offsets: Tensor | None = None,
    extras: Mapping[str, float] | None = None,
    out: Tensor | None = None,
    out_dtype: Any = None,
    scratch: Tensor | None = None,
) -> Tensor:
    """One result for each row; or with offsets, for each segment of a one-dimensional x.

    A new result has the type of x, but 64 bits for a position, and for a sum or product of integers.
    """
    call, op = Call(x, "x"), _named(op) if isinstance(op, str) else op
    options = _abi.ReduceOptions(**_members(call, op, extras, offsets, scratch))
    if out is None and out_dtype is None:
        out_dtype, options.refuse_narrowing = _result_type(call, x, op), True
    shape = x.shape[:-1] if offsets is None else [max(extent - 1, 0) for extent in offsets.shape]
    out = call.result(out, x, tuple(shape), out_dtype, "reduce")
    call.run(library.tilemint_reduce, call.tensor(x, "x"), call.output(out, "out"), ctypes.byref(options))
    return out


def scan(
    x: Tensor,
    op: Operator | str = "sum",
    *,
    exclusive: bool = False,
    offsets: Tensor | None = None,
    extras: Mapping[str, float] | None = None,
    out: Tensor | None = None,
    out_dtype: Any = None,
    scratch: Tensor | None = None,
) -> Tensor:
    """It starts afresh in each row, or at each of the offsets. `out` may be x. A new result is typed as in reduce()."""
    call, op = Call(x, "x"), _named(op) if isinstance(op, str) else op
    options = _abi.ScanOptions(exclusive=bool(exclusive), **_members(call, op, extras, offsets, scratch))
    if out is None and out_dtype is None:
        out_dtype, options.refuse_narrowing = _result_type(call, x, op), True
    out = call.result(out, x, tuple(x.shape), out_dtype, "scan")
    call.run(library.tilemint_scan, call.tensor(x, "x"), call.output(out, "out"), ctypes.byref(options))
    return out
