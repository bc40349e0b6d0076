"""Attention, and the operations around it."""

import ctypes
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from . import _abi
from ._call import Call
from ._code import UserCode, bind
from ._errors import InvalidArgumentError
from ._frameworks import Tensor
from ._kernels import LinkInput
from ._library import check, library

_TENSOR_OPTIONS = ("lse", "query_offsets", "key_offsets", "key_lengths", "page_table")


class Scoring(UserCode):
    """C++ expressions for a new score and for whether a query sees a key. Either may be left out.

    They may use `score`, `batch`, `head`, `query`, `key`, `query_length`, `key_length` and the named extras.
    """

    def __init__(
        self,
        score: str | None = None,
        mask: str | None = None,
        extra_names: Iterable[str] = (),
        *,
        definitions: str = "",
        link: Iterable[LinkInput] = (),
    ):
        make, destroy = library.tilemint_scoring_create, library.tilemint_scoring_destroy
        super().__init__(make, destroy, [score or "", mask or ""], extra_names, definitions, link)


def _options(
    call: Call,
    causal: bool,
    scale: float | None,
    *,
    window: int | None = None,
    soft_cap: float | None = None,
    scoring: Scoring | None = None,
    extras: Mapping[str, object] | None = None,
    scratch: Tensor | None = None,
    zero_outside: bool = False,
    **tensors: Tensor | None,
) -> _abi.AttentionOptions:
    options = _abi.AttentionOptions(causal=bool(causal), soft_cap=soft_cap or 0, zero_outside=bool(zero_outside))
    if window is not None:
        if window < 1:
            raise InvalidArgumentError(f"attention: the window is {window}, but must be at least 1, or None")
        options.window = min(operator.index(window), 2**62)
    if scale is not None:
        options.scale = ctypes.pointer(ctypes.c_double(scale))
    for name, tensor in tensors.items():
        if name not in _TENSOR_OPTIONS:
            raise TypeError(f"attention has no option {name!r}")
        if tensor is not None:
            setattr(options, name, call.tensor(tensor, name, name == "lse"))
    if scratch is not None:
        options.scratch, options.scratch_bytes = call.scratch(scratch)
    if scoring is not None or extras:
        options.scoring, options.extras, options.extra_count = bind(
            call, scoring, Scoring, extras, "attention: the scoring"
        )
    return options


def _new_lse(call: Call, out: Tensor) -> Tensor:
    return call.empty(out, tuple(out.shape[:-1]), call.dtype(out, "float32"))


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool = False,
    scale: float | None = None,
    *,
    window: int | None = None,
    soft_cap: float | None = None,
    scoring: Scoring | None = None,
    extras: Mapping[str, object] | None = None,
    query_offsets: Tensor | None = None,
    key_offsets: Tensor | None = None,
    key_lengths: Tensor | None = None,
    page_table: Tensor | None = None,
    out: Tensor | None = None,
    out_dtype: Any = None,
    lse: Tensor | None = None,
    return_lse: bool = False,
    scratch: Tensor | None = None,
    zero_outside: bool = False,
) -> Any:
    """Gives softmax(scale * q @ k.mT) @ v, or with `return_lse` that and each query's log-sum-exp.

    q is [batch, heads, queries, dim], and k and v are [batch, kv_heads, keys, dim]. The last query has the position
    of the last key, which is what `causal` and `window` go by. docs/attention.md has the details.
    """
    call = Call(q, "q")
    inputs = call.tensor(q, "q"), call.tensor(k, "k"), call.tensor(v, "v")
    clears_out, clears_lse = zero_outside or out is None, zero_outside or lse is None
    out = call.result(out, q, tuple(q.shape), out_dtype, "attention")
    if return_lse and lse is None:
        lse = _new_lse(call, out)
    options = _options(
        call,
        causal,
        scale,
        window=window,
        soft_cap=soft_cap,
        scoring=scoring,
        extras=extras,
        scratch=scratch,
        lse=lse,
        query_offsets=query_offsets,
        key_offsets=key_offsets,
        key_lengths=key_lengths,
        page_table=page_table,
        zero_outside=clears_out,
    )
    options.clear_lse_outside = bool(clears_lse)
    call.run(library.tilemint_attention, *inputs, call.output(out, "out"), ctypes.byref(options))
    return (out, lse) if return_lse else out


def prepare_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool = False,
    scale: float | None = None,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    return_lse: bool = False,
    **options: Any,
) -> int:
    """Compiles and loads what attention() with these arguments needs, and gives the bytes of scratch that it takes."""
    call = Call(q, "q")
    inputs = call.tensor(q, "q"), call.tensor(k, "k"), call.tensor(v, "v")
    out = call.result(out, q, tuple(q.shape), out_dtype, "attention")
    filled, size = _options(call, causal, scale, **options), ctypes.c_size_t()
    result = call.output(out, "out")
    check(library.tilemint_attention_prepare(call.stream, *inputs, result, ctypes.byref(filled), ctypes.byref(size)))
    return size.value


def merge_attention(
    outs: Tensor,
    lses: Tensor,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    lse: Tensor | None = None,
    return_lse: bool = False,
) -> Any:
    """Joins results of the same queries over separate sets of keys, stacked along a first dimension."""
    call = Call(outs, "outs")
    inputs = call.tensor(outs, "outs"), call.tensor(lses, "lses")
    out = call.result(out, outs, tuple(outs.shape[1:]), out_dtype, "merge_attention")
    if return_lse and lse is None:
        lse = _new_lse(call, out)
    results = call.output(out, "out"), call.optional(lse, "lse", written=True)
    call.run(library.tilemint_merge_attention, *inputs, *results)
    return (out, lse) if return_lse else out


def append_kv(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    key_lengths: Tensor,
    *,
    offsets: Tensor | None = None,
    page_table: Tensor | None = None,
) -> None:
    """Writes k and v into the caches as the last tokens of their sequences, which `key_lengths` already counts."""
    call = Call(k, "k")
    new = call.tensor(k, "k"), call.tensor(v, "v")
    caches = call.output(k_cache, "k_cache"), call.output(v_cache, "v_cache")
    options = _abi.AppendOptions(
        offsets=call.optional(offsets, "offsets"), page_table=call.optional(page_table, "page_table")
    )
    call.run(library.tilemint_append_kv, *new, *caches, call.tensor(key_lengths, "key_lengths"), ctypes.byref(options))
