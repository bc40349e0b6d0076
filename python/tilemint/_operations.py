# Written by scripts/generate from the schemas in src/ops. Do not edit.
"""The operations."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ._code import Epilogue, Expression, Operator, Scoring, bind
from ._dispatch import Kind, Operation, Slot, check_out_dtype, new, prepared
from ._frameworks import Tensor
from ._option_types import STUMBLES, blame, check_argument
from ._packed import Packed
from ._results import (
    any_packed,
    attention_shape,
    attention_type,
    broadcast_shape,
    c_without_beta,
    diagonal_shape,
    differentiated,
    drawn_seed,
    eight_bit_result,
    first_tensor,
    is_eight_bit,
    loss_shape,
    packed_operands,
    picked,
    product_shape,
    qr_shapes,
    row_scales_shape,
    scales_shape,
    segments_shape,
    solution_shape,
    tensor_or_count,
    tensor_or_number,
    tensor_or_seed,
    top_k_shape,
    total_type,
)

__all__ = [
    "append_kv",
    "attention",
    "attention_backward",
    "cholesky",
    "cholesky_solve",
    "cross_entropy",
    "cross_entropy_backward",
    "find_if",
    "gemm",
    "gemm_backward",
    "geqrf",
    "grouped_gemm",
    "grouped_gemm_backward",
    "layer_norm",
    "layer_norm_backward",
    "linear_cross_entropy",
    "linear_cross_entropy_backward",
    "lower_bound",
    "lu_factor",
    "lu_solve",
    "map",
    "merge_attention",
    "moe",
    "moe_backward",
    "ormqr",
    "prepare_append_kv",
    "prepare_attention",
    "prepare_attention_backward",
    "prepare_cholesky",
    "prepare_cholesky_solve",
    "prepare_cross_entropy",
    "prepare_cross_entropy_backward",
    "prepare_find_if",
    "prepare_gemm",
    "prepare_gemm_backward",
    "prepare_geqrf",
    "prepare_grouped_gemm",
    "prepare_grouped_gemm_backward",
    "prepare_layer_norm",
    "prepare_layer_norm_backward",
    "prepare_linear_cross_entropy",
    "prepare_linear_cross_entropy_backward",
    "prepare_lower_bound",
    "prepare_lu_factor",
    "prepare_lu_solve",
    "prepare_map",
    "prepare_merge_attention",
    "prepare_moe",
    "prepare_moe_backward",
    "prepare_ormqr",
    "prepare_qr",
    "prepare_quantize",
    "prepare_reduce",
    "prepare_rms_norm",
    "prepare_rms_norm_backward",
    "prepare_rope",
    "prepare_rope_append_kv",
    "prepare_sample",
    "prepare_scan",
    "prepare_scatter_kv",
    "prepare_softmax",
    "prepare_softmax_backward",
    "prepare_solve_triangular",
    "prepare_sort",
    "prepare_sort_keys",
    "prepare_sort_pairs",
    "prepare_top_k",
    "prepare_upper_bound",
    "qr",
    "quantize",
    "reduce",
    "rms_norm",
    "rms_norm_backward",
    "rope",
    "rope_append_kv",
    "sample",
    "scan",
    "scatter_kv",
    "softmax",
    "softmax_backward",
    "solve_triangular",
    "sort",
    "sort_keys",
    "sort_pairs",
    "top_k",
    "upper_bound",
]


def append_kv(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    key_lengths: Tensor,
    *,
    offsets: Tensor | None = None,
    page_table: Tensor | None = None,
    cache_rows: Tensor | None = None,
    k_scale: Tensor | float | None = None,
    v_scale: Tensor | float | None = None,
) -> None:
    """Writes k and v, [batch, kv_heads, tokens, dim], into caches of [batch, kv_heads, any, dim] as the last tokens of
    their sequences. So `key_lengths` counts them already, as attention() will need it to.
    """
    try:
        k_scale, k_value = tensor_or_number(k_scale)
        v_scale, v_value = tensor_or_number(v_scale)
        if k_scale is not None and not hasattr(k_scale, "__dlpack__"):
            check_argument(append_kv, "k_scale", k_scale)
        if v_scale is not None and not hasattr(v_scale, "__dlpack__"):
            check_argument(append_kv, "v_scale", v_scale)
        _k_scale_value = k_value
        _v_scale_value = v_value
        made = 0
        _run_append_kv(
            made,
            k,
            v,
            k_cache,
            v_cache,
            key_lengths,
            offsets,
            page_table,
            cache_rows,
            k_scale,
            v_scale,
            _k_scale_value,
            _v_scale_value,
        )
    except STUMBLES as error:
        blame(append_kv, error, locals())
        raise


_run_append_kv = Operation(
    append_kv,
    "append_kv",
    "append_kv",
    6,
    64,
    [
        Slot("k", Kind.INPUT, 8, 8, False, None),
        Slot("v", Kind.INPUT, 16, 8, False, None),
        Slot("k_cache", Kind.OUTPUT, 24, 8, False, None),
        Slot("v_cache", Kind.OUTPUT, 32, 8, False, None),
        Slot("key_lengths", Kind.INPUT, 40, 8, False, None),
        Slot("offsets", Kind.INPUT, 104, 8, True, None),
        Slot("page_table", Kind.INPUT, 112, 8, True, None),
        Slot("cache_rows", Kind.INPUT, 120, 8, True, None),
        Slot("k_scale", Kind.INPUT, 128, 8, True, None),
        Slot("v_scale", Kind.INPUT, 136, 8, True, None),
        Slot("k_scale_value", Kind.FLOAT_POINTER, 144, 8, False, None),
        Slot("v_scale_value", Kind.FLOAT_POINTER, 152, 8, False, None),
    ],
).run


def prepare_append_kv(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, key_lengths: Tensor, **options: Any
) -> int:
    """Compiles and loads what this call of append_kv() needs, and gives its bytes of scratch."""
    return prepared(append_kv, k, v, k_cache, v_cache, key_lengths, **options)


def scatter_kv(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    slots: Tensor,
    *,
    k_scale: Tensor | float | None = None,
    v_scale: Tensor | float | None = None,
) -> None:
    """Writes k and v, [tokens, kv_heads, dim], into caches of [pages, kv_heads, page, dim] by a slot mapping.
    Token i goes to row slots[i] % page of page slots[i] / page, or nowhere if its slot, an i32 or i64, is negative.
    """
    try:
        k_scale, k_value = tensor_or_number(k_scale)
        v_scale, v_value = tensor_or_number(v_scale)
        if k_scale is not None and not hasattr(k_scale, "__dlpack__"):
            check_argument(scatter_kv, "k_scale", k_scale)
        if v_scale is not None and not hasattr(v_scale, "__dlpack__"):
            check_argument(scatter_kv, "v_scale", v_scale)
        _k_scale_value = k_value
        _v_scale_value = v_value
        made = 0
        _run_scatter_kv(made, k, v, k_cache, v_cache, slots, k_scale, v_scale, _k_scale_value, _v_scale_value)
    except STUMBLES as error:
        blame(scatter_kv, error, locals())
        raise


_run_scatter_kv = Operation(
    scatter_kv,
    "scatter_kv",
    "scatter_kv",
    6,
    40,
    [
        Slot("k", Kind.INPUT, 8, 8, False, None),
        Slot("v", Kind.INPUT, 16, 8, False, None),
        Slot("k_cache", Kind.OUTPUT, 24, 8, False, None),
        Slot("v_cache", Kind.OUTPUT, 32, 8, False, None),
        Slot("slots", Kind.INPUT, 40, 8, False, None),
        Slot("k_scale", Kind.INPUT, 104, 8, True, None),
        Slot("v_scale", Kind.INPUT, 112, 8, True, None),
        Slot("k_scale_value", Kind.FLOAT_POINTER, 120, 8, False, None),
        Slot("v_scale_value", Kind.FLOAT_POINTER, 128, 8, False, None),
    ],
).run


def prepare_scatter_kv(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor, **options: Any) -> int:
    """Compiles and loads what this call of scatter_kv() needs, and gives its bytes of scratch."""
    return prepared(scatter_kv, k, v, k_cache, v_cache, slots, **options)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool = False,
    scale: float | None = None,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    window: int | None = None,
    soft_cap: float | None = None,
    scoring: Scoring | None = None,
    extras: Mapping[str, object] | None = None,
    lse: Tensor | None = None,
    query_offsets: Tensor | None = None,
    key_offsets: Tensor | None = None,
    key_lengths: Tensor | None = None,
    page_table: Tensor | None = None,
    scratch: Tensor | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    chunk: int | None = None,
    alignment: Literal["bottom_right", "top_left"] = "bottom_right",
    mask: Tensor | None = None,
    block_mask: Tensor | None = None,
    mask_block: int | None = None,
    sinks: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
    q_scale: Tensor | float | None = None,
    k_scale: Tensor | float | None = None,
    v_scale: Tensor | float | None = None,
    cache_rows: Tensor | None = None,
    left_padding: Tensor | None = None,
    batch_invariant: bool = False,
    schedule: Tensor | None = None,
    save_schedule: Tensor | None = None,
    dropout: float = 0.0,
    seed: Tensor | int | None = None,
    return_lse: bool = False,
    zero_outside: bool = False,
) -> Any:
    """Gives softmax(scale * q @ k.mT) @ v, or with `return_lse` that and each query's log-sum-exp.

    q is [batch, heads, queries, dim], and k and v are [batch, kv_heads, keys, dim]. The last query has the position
    of the last key, which is what `causal` and `window` go by. docs/attention.md has the details.
    """
    try:
        if type(return_lse) is not bool:
            check_argument(attention, "return_lse", return_lse)
        if type(zero_outside) is not bool:
            check_argument(attention, "zero_outside", zero_outside)
        q_scale, q_value = tensor_or_number(q_scale)
        k_scale, k_value = tensor_or_number(k_scale)
        v_scale, v_value = tensor_or_number(v_scale)
        seed, seed_value = (
            (None, None) if seed is None and not dropout else tensor_or_seed(drawn_seed(q, seed, dropout))
        )
        if q_scale is not None and not hasattr(q_scale, "__dlpack__"):
            check_argument(attention, "q_scale", q_scale)
        if k_scale is not None and not hasattr(k_scale, "__dlpack__"):
            check_argument(attention, "k_scale", k_scale)
        if v_scale is not None and not hasattr(v_scale, "__dlpack__"):
            check_argument(attention, "v_scale", v_scale)
        if seed is not None and not hasattr(seed, "__dlpack__"):
            check_argument(attention, "seed", seed)
        code, values = (
            (None, ()) if scoring is None and not extras else bind(scoring, Scoring, extras, "attention: the scoring")
        )
        _zero_outside = True if out is None else zero_outside
        _clear_lse_outside = True if lse is None else zero_outside
        _q_scale_value = q_value
        _k_scale_value = k_value
        _v_scale_value = v_value
        _seed_value = seed_value
        made = 0
        if out is None:
            out = new(q, "q", attention_shape(q, v), out_dtype if out_dtype is not None else attention_type(q))
            made |= 8
        elif out_dtype is not None:
            check_out_dtype("attention", out, out_dtype)
        if lse is None and return_lse:
            lse = new(out, "out", out.shape[:-1], "float32")
            made |= 1024
        if (
            recorded := _run_attention(
                made,
                q,
                k,
                v,
                out,
                scale,
                causal,
                window,
                soft_cap,
                code,
                values,
                lse,
                query_offsets,
                key_offsets,
                key_lengths,
                page_table,
                scratch,
                _zero_outside,
                _clear_lse_outside,
                window_left,
                window_right,
                chunk,
                alignment,
                mask,
                block_mask,
                mask_block,
                sinks,
                alibi_slopes,
                q_scale,
                k_scale,
                v_scale,
                _q_scale_value,
                _k_scale_value,
                _v_scale_value,
                cache_rows,
                left_padding,
                batch_invariant,
                schedule,
                save_schedule,
                dropout,
                seed,
                _seed_value,
            )
        ) is not None:
            return recorded
    except STUMBLES as error:
        blame(attention, error, locals())
        raise
    return (out, lse) if return_lse else (out)


_run_attention = Operation(
    attention,
    "attention",
    "attention",
    5,
    312,
    [
        Slot("q", Kind.INPUT, 8, 8, False, None),
        Slot("k", Kind.INPUT, 16, 8, False, None),
        Slot("v", Kind.INPUT, 24, 8, False, None),
        Slot("out", Kind.OUTPUT, 32, 8, False, None),
        Slot("scale", Kind.FLOAT_POINTER, 104, 8, True, None),
        Slot("causal", Kind.FLAG, 112, 8, False, None),
        Slot("window", Kind.COUNT, 120, 8, True, None),
        Slot("soft_cap", Kind.FLOAT, 128, 8, True, None),
        Slot("scoring", Kind.CODE, 136, 8, True, None),
        Slot("extras", Kind.EXTRAS, 144, 8, True, None),
        Slot("lse", Kind.OUTPUT, 160, 8, True, None),
        Slot("query_offsets", Kind.INPUT, 168, 8, True, None),
        Slot("key_offsets", Kind.INPUT, 176, 8, True, None),
        Slot("key_lengths", Kind.INPUT, 184, 8, True, None),
        Slot("page_table", Kind.INPUT, 192, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 200, 8, True, None),
        Slot("zero_outside", Kind.FLAG, 216, 4, False, None),
        Slot("clear_lse_outside", Kind.FLAG, 220, 4, False, None),
        Slot("window_left", Kind.COUNT, 224, 8, True, None),
        Slot("window_right", Kind.COUNT, 232, 8, True, None),
        Slot("chunk", Kind.COUNT, 240, 8, True, None),
        Slot("alignment", Kind.CHOICE, 248, 8, False, {"bottom_right": 0, "top_left": 1}),
        Slot("mask", Kind.INPUT, 256, 8, True, None),
        Slot("block_mask", Kind.INPUT, 264, 8, True, None),
        Slot("mask_block", Kind.COUNT, 272, 8, True, None),
        Slot("sinks", Kind.INPUT, 280, 8, True, None),
        Slot("alibi_slopes", Kind.INPUT, 288, 8, True, None),
        Slot("q_scale", Kind.INPUT, 296, 8, True, None),
        Slot("k_scale", Kind.INPUT, 304, 8, True, None),
        Slot("v_scale", Kind.INPUT, 312, 8, True, None),
        Slot("q_scale_value", Kind.FLOAT_POINTER, 320, 8, False, None),
        Slot("k_scale_value", Kind.FLOAT_POINTER, 328, 8, False, None),
        Slot("v_scale_value", Kind.FLOAT_POINTER, 336, 8, False, None),
        Slot("cache_rows", Kind.INPUT, 344, 8, True, None),
        Slot("left_padding", Kind.INPUT, 352, 8, True, None),
        Slot("batch_invariant", Kind.FLAG, 360, 8, False, None),
        Slot("schedule", Kind.INPUT, 368, 8, True, None),
        Slot("save_schedule", Kind.OUTPUT, 376, 8, True, None),
        Slot("dropout", Kind.FLOAT, 384, 8, False, None),
        Slot("seed", Kind.INPUT, 392, 8, True, None),
        Slot("seed_value", Kind.POSITION, 400, 8, True, None),
    ],
    is_differentiable=True,
).run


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
    """Compiles and loads what this call of attention() needs, and gives its bytes of scratch."""
    return prepared(attention, q, k, v, causal, scale, out=out, out_dtype=out_dtype, return_lse=return_lse, **options)


def attention_backward(
    grad_out: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    lse: Tensor,
    causal: bool = False,
    scale: float | None = None,
    *,
    grad_q: Tensor | None = None,
    grad_k: Tensor | None = None,
    grad_v: Tensor | None = None,
    window: int | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    chunk: int | None = None,
    alignment: Literal["bottom_right", "top_left"] = "bottom_right",
    soft_cap: float | None = None,
    query_offsets: Tensor | None = None,
    key_offsets: Tensor | None = None,
    key_lengths: Tensor | None = None,
    left_padding: Tensor | None = None,
    mask: Tensor | None = None,
    block_mask: Tensor | None = None,
    mask_block: int | None = None,
    sinks: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
    dropout: float = 0.0,
    seed: Tensor | int | None = None,
    grad_lse: Tensor | None = None,
    grad_sinks: Tensor | None = None,
    any_order: bool = False,
    scratch: Tensor | None = None,
    wrt: Sequence[str] | None = None,
) -> tuple[Tensor, ...]:
    """Queues the gradients of attention(), from that of its result, and from that call's out and lse. Each
    gradient has the extents and the type of its tensor. See docs/training.md.
    """
    try:
        seed, seed_value = tensor_or_seed(seed)
        if seed is not None and not hasattr(seed, "__dlpack__"):
            check_argument(attention_backward, "seed", seed)
        _seed_value = seed_value
        wrt = differentiated("attention_backward", wrt, {"q": q, "k": k, "v": v, "sinks": sinks})
        made = 0
        if grad_q is None:
            grad_q = new(q, "q", None, None)
            made |= 64
        if grad_k is None:
            grad_k = new(k, "k", None, None)
            made |= 128
        if grad_v is None:
            grad_v = new(v, "v", None, None)
            made |= 256
        if grad_sinks is None and "sinks" in wrt:
            grad_sinks = new(sinks, "sinks", None, None)
            made |= 1073741824
        _run_attention_backward(
            made,
            grad_out,
            q,
            k,
            v,
            out,
            lse,
            grad_q,
            grad_k,
            grad_v,
            scale,
            causal,
            window,
            window_left,
            window_right,
            chunk,
            alignment,
            soft_cap,
            query_offsets,
            key_offsets,
            key_lengths,
            left_padding,
            mask,
            block_mask,
            mask_block,
            sinks,
            alibi_slopes,
            dropout,
            seed,
            _seed_value,
            grad_lse,
            grad_sinks,
            any_order,
            scratch,
        )
    except STUMBLES as error:
        blame(attention_backward, error, locals())
        raise
    return picked(wrt, {"q": grad_q, "k": grad_k, "v": grad_v, "sinks": grad_sinks})


_run_attention_backward = Operation(
    attention_backward,
    "attention_backward",
    "attention_backward",
    10,
    208,
    [
        Slot("grad_out", Kind.INPUT, 8, 8, False, None),
        Slot("q", Kind.INPUT, 16, 8, False, None),
        Slot("k", Kind.INPUT, 24, 8, False, None),
        Slot("v", Kind.INPUT, 32, 8, False, None),
        Slot("out", Kind.INPUT, 40, 8, False, None),
        Slot("lse", Kind.INPUT, 48, 8, False, None),
        Slot("grad_q", Kind.OUTPUT, 56, 8, False, None),
        Slot("grad_k", Kind.OUTPUT, 64, 8, False, None),
        Slot("grad_v", Kind.OUTPUT, 72, 8, False, None),
        Slot("scale", Kind.FLOAT_POINTER, 104, 8, True, None),
        Slot("causal", Kind.FLAG, 112, 8, False, None),
        Slot("window", Kind.COUNT, 120, 8, True, None),
        Slot("window_left", Kind.COUNT, 128, 8, True, None),
        Slot("window_right", Kind.COUNT, 136, 8, True, None),
        Slot("chunk", Kind.COUNT, 144, 8, True, None),
        Slot("alignment", Kind.CHOICE, 152, 8, False, {"bottom_right": 0, "top_left": 1}),
        Slot("soft_cap", Kind.FLOAT, 160, 8, True, None),
        Slot("query_offsets", Kind.INPUT, 168, 8, True, None),
        Slot("key_offsets", Kind.INPUT, 176, 8, True, None),
        Slot("key_lengths", Kind.INPUT, 184, 8, True, None),
        Slot("left_padding", Kind.INPUT, 192, 8, True, None),
        Slot("mask", Kind.INPUT, 200, 8, True, None),
        Slot("block_mask", Kind.INPUT, 208, 8, True, None),
        Slot("mask_block", Kind.COUNT, 216, 8, True, None),
        Slot("sinks", Kind.INPUT, 224, 8, True, None),
        Slot("alibi_slopes", Kind.INPUT, 232, 8, True, None),
        Slot("dropout", Kind.FLOAT, 240, 8, False, None),
        Slot("seed", Kind.INPUT, 248, 8, True, None),
        Slot("seed_value", Kind.POSITION, 256, 8, True, None),
        Slot("grad_lse", Kind.INPUT, 264, 8, True, None),
        Slot("grad_sinks", Kind.OUTPUT, 272, 8, True, None),
        Slot("any_order", Kind.FLAG, 280, 8, False, None),
        Slot("scratch", Kind.SCRATCH, 288, 8, True, None),
    ],
).run


def prepare_attention_backward(
    grad_out: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    lse: Tensor,
    causal: bool = False,
    scale: float | None = None,
    **options: Any,
) -> int:
    """Compiles and loads what this call of attention_backward() needs, and gives its bytes of scratch."""
    return prepared(attention_backward, grad_out, q, k, v, out, lse, causal, scale, **options)


def lower_bound(sorted: Tensor, values: Tensor, *, out: Tensor | None = None, scratch: Tensor | None = None) -> Tensor:
    """For each of the values, how many elements of `sorted` are less.
    out is i64 or i32, with the extents of `values`. If `sorted` has rows, each serves that row of the values.
    """
    try:
        made = 0
        if out is None:
            out = new(values, "values", None, "int64")
            made |= 4
        _run_lower_bound(made, sorted, values, out, scratch)
    except STUMBLES as error:
        blame(lower_bound, error, locals())
        raise
    return out


_run_lower_bound = Operation(
    lower_bound,
    "lower_bound",
    "lower_bound",
    4,
    24,
    [
        Slot("sorted", Kind.INPUT, 8, 8, False, None),
        Slot("values", Kind.INPUT, 16, 8, False, None),
        Slot("out", Kind.OUTPUT, 24, 8, False, None),
        Slot("scratch", Kind.SCRATCH, 104, 8, True, None),
    ],
).run


def prepare_lower_bound(sorted: Tensor, values: Tensor, *, out: Tensor | None = None, **options: Any) -> int:
    """Compiles and loads what this call of lower_bound() needs, and gives its bytes of scratch."""
    return prepared(lower_bound, sorted, values, out=out, **options)


def upper_bound(sorted: Tensor, values: Tensor, *, out: Tensor | None = None, scratch: Tensor | None = None) -> Tensor:
    """For each of the values, how many elements of `sorted` are not greater. out is as for lower_bound."""
    try:
        made = 0
        if out is None:
            out = new(values, "values", None, "int64")
            made |= 4
        _run_upper_bound(made, sorted, values, out, scratch)
    except STUMBLES as error:
        blame(upper_bound, error, locals())
        raise
    return out


_run_upper_bound = Operation(
    upper_bound,
    "upper_bound",
    "upper_bound",
    4,
    24,
    [
        Slot("sorted", Kind.INPUT, 8, 8, False, None),
        Slot("values", Kind.INPUT, 16, 8, False, None),
        Slot("out", Kind.OUTPUT, 24, 8, False, None),
        Slot("scratch", Kind.SCRATCH, 104, 8, True, None),
    ],
).run


def prepare_upper_bound(sorted: Tensor, values: Tensor, *, out: Tensor | None = None, **options: Any) -> int:
    """Compiles and loads what this call of upper_bound() needs, and gives its bytes of scratch."""
    return prepared(upper_bound, sorted, values, out=out, **options)


def cross_entropy(
    logits: Tensor,
    targets: Tensor,
    *,
    out: Tensor | None = None,
    reduction: Literal["mean", "sum", "none"] = "mean",
    ignore_index: int = -100,
    soft_cap: float | None = None,
    scratch: Tensor | None = None,
) -> Tensor:
    """Queues out = -log(softmax(logits)[target]), in f32. logits is [..., classes], and targets [...], of
    i32 or i64. out has one element, or without a reduction the extents of targets.
    """
    try:
        made = 0
        if out is None:
            out = new(logits, "logits", loss_shape(targets, reduction), "float32")
            made |= 4
        if (
            recorded := _run_cross_entropy(made, logits, targets, out, reduction, ignore_index, soft_cap, scratch)
        ) is not None:
            return recorded
    except STUMBLES as error:
        blame(cross_entropy, error, locals())
        raise
    return out


_run_cross_entropy = Operation(
    cross_entropy,
    "cross_entropy",
    "cross_entropy",
    4,
    48,
    [
        Slot("logits", Kind.INPUT, 8, 8, False, None),
        Slot("targets", Kind.INPUT, 16, 8, False, None),
        Slot("out", Kind.OUTPUT, 24, 8, False, None),
        Slot("reduction", Kind.CHOICE, 104, 8, False, {"mean": 0, "sum": 1, "none": 2}),
        Slot("ignore_index", Kind.INTEGER, 112, 8, False, None),
        Slot("soft_cap", Kind.FLOAT, 120, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 128, 8, True, None),
    ],
    is_differentiable=True,
).run


def prepare_cross_entropy(logits: Tensor, targets: Tensor, *, out: Tensor | None = None, **options: Any) -> int:
    """Compiles and loads what this call of cross_entropy() needs, and gives its bytes of scratch."""
    return prepared(cross_entropy, logits, targets, out=out, **options)


def cross_entropy_backward(
    grad_out: Tensor,
    logits: Tensor,
    targets: Tensor,
    *,
    grad_logits: Tensor | None = None,
    reduction: Literal["mean", "sum", "none"] = "mean",
    ignore_index: int = -100,
    soft_cap: float | None = None,
    scratch: Tensor | None = None,
    wrt: Sequence[str] | None = None,
) -> tuple[Tensor, ...]:
    """Queues its gradient, which may be written in the place of the logits. grad_out is like out."""
    try:
        wrt = differentiated("cross_entropy_backward", wrt, {"logits": logits})
        made = 0
        if grad_logits is None:
            grad_logits = new(logits, "logits", None, None)
            made |= 8
        _run_cross_entropy_backward(
            made, grad_out, logits, targets, grad_logits, reduction, ignore_index, soft_cap, scratch
        )
    except STUMBLES as error:
        blame(cross_entropy_backward, error, locals())
        raise
    return picked(wrt, {"logits": grad_logits})


_run_cross_entropy_backward = Operation(
    cross_entropy_backward,
    "cross_entropy_backward",
    "cross_entropy_backward",
    5,
    48,
    [
        Slot("grad_out", Kind.INPUT, 8, 8, False, None),
        Slot("logits", Kind.INPUT, 16, 8, False, None),
        Slot("targets", Kind.INPUT, 24, 8, False, None),
        Slot("grad_logits", Kind.OUTPUT, 32, 8, False, None),
        Slot("reduction", Kind.CHOICE, 104, 8, False, {"mean": 0, "sum": 1, "none": 2}),
        Slot("ignore_index", Kind.INTEGER, 112, 8, False, None),
        Slot("soft_cap", Kind.FLOAT, 120, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 128, 8, True, None),
    ],
).run


def prepare_cross_entropy_backward(grad_out: Tensor, logits: Tensor, targets: Tensor, **options: Any) -> int:
    """Compiles and loads what this call of cross_entropy_backward() needs, and gives its bytes of scratch."""
    return prepared(cross_entropy_backward, grad_out, logits, targets, **options)


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    targets: Tensor,
    *,
    out: Tensor | None = None,
    reduction: Literal["mean", "sum", "none"] = "mean",
    ignore_index: int = -100,
    soft_cap: float | None = None,
    grad_x: Tensor | None = None,
    grad_weight: Tensor | None = None,
    scratch: Tensor | None = None,
    return_grad_x: bool = False,
    return_grad_weight: bool = False,
) -> Any:
    """Queues cross_entropy() of x * weight^T, of which it holds only a part at a time. x is [..., hidden], and weight
    [classes, hidden].
    """
    try:
        if type(return_grad_x) is not bool:
            check_argument(linear_cross_entropy, "return_grad_x", return_grad_x)
        if type(return_grad_weight) is not bool:
            check_argument(linear_cross_entropy, "return_grad_weight", return_grad_weight)
        made = 0
        if out is None:
            out = new(x, "x", loss_shape(targets, reduction), "float32")
            made |= 8
        if grad_x is None and return_grad_x:
            grad_x = new(x, "x", None, None)
            made |= 128
        if grad_weight is None and return_grad_weight:
            grad_weight = new(weight, "weight", None, None)
            made |= 256
        if (
            recorded := _run_linear_cross_entropy(
                made, x, weight, targets, out, reduction, ignore_index, soft_cap, grad_x, grad_weight, scratch
            )
        ) is not None:
            return recorded
    except STUMBLES as error:
        blame(linear_cross_entropy, error, locals())
        raise
    return (
        ((out, grad_x, grad_weight) if return_grad_weight else (out, grad_x))
        if return_grad_x
        else ((out, grad_weight) if return_grad_weight else (out))
    )


_run_linear_cross_entropy = Operation(
    linear_cross_entropy,
    "linear_cross_entropy",
    "linear_cross_entropy",
    5,
    64,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("weight", Kind.INPUT, 16, 8, False, None),
        Slot("targets", Kind.INPUT, 24, 8, False, None),
        Slot("out", Kind.OUTPUT, 32, 8, False, None),
        Slot("reduction", Kind.CHOICE, 104, 8, False, {"mean": 0, "sum": 1, "none": 2}),
        Slot("ignore_index", Kind.INTEGER, 112, 8, False, None),
        Slot("soft_cap", Kind.FLOAT, 120, 8, True, None),
        Slot("grad_x", Kind.OUTPUT, 128, 8, True, None),
        Slot("grad_weight", Kind.OUTPUT, 136, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 144, 8, True, None),
    ],
    is_differentiable=True,
).run


def prepare_linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    targets: Tensor,
    *,
    out: Tensor | None = None,
    return_grad_x: bool = False,
    return_grad_weight: bool = False,
    **options: Any,
) -> int:
    """Compiles and loads what this call of linear_cross_entropy() needs, and gives its bytes of scratch."""
    return prepared(
        linear_cross_entropy,
        x,
        weight,
        targets,
        out=out,
        return_grad_x=return_grad_x,
        return_grad_weight=return_grad_weight,
        **options,
    )


def linear_cross_entropy_backward(
    grad_out: Tensor,
    x: Tensor,
    weight: Tensor,
    targets: Tensor,
    *,
    reduction: Literal["mean", "sum", "none"] = "mean",
    ignore_index: int = -100,
    soft_cap: float | None = None,
    grad_x: Tensor | None = None,
    grad_weight: Tensor | None = None,
    scratch: Tensor | None = None,
    wrt: Sequence[str] | None = None,
) -> tuple[Tensor, ...]:
    """Queues its gradients, for which it computes the logits again. grad_out is like out."""
    try:
        wrt = differentiated("linear_cross_entropy_backward", wrt, {"x": x, "weight": weight})
        made = 0
        if grad_x is None and "x" in wrt:
            grad_x = new(x, "x", None, None)
            made |= 128
        if grad_weight is None and "weight" in wrt:
            grad_weight = new(weight, "weight", None, None)
            made |= 256
        _run_linear_cross_entropy_backward(
            made, grad_out, x, weight, targets, reduction, ignore_index, soft_cap, grad_x, grad_weight, scratch
        )
    except STUMBLES as error:
        blame(linear_cross_entropy_backward, error, locals())
        raise
    return picked(wrt, {"x": grad_x, "weight": grad_weight})


_run_linear_cross_entropy_backward = Operation(
    linear_cross_entropy_backward,
    "linear_cross_entropy_backward",
    "linear_cross_entropy_backward",
    5,
    64,
    [
        Slot("grad_out", Kind.INPUT, 8, 8, False, None),
        Slot("x", Kind.INPUT, 16, 8, False, None),
        Slot("weight", Kind.INPUT, 24, 8, False, None),
        Slot("targets", Kind.INPUT, 32, 8, False, None),
        Slot("reduction", Kind.CHOICE, 104, 8, False, {"mean": 0, "sum": 1, "none": 2}),
        Slot("ignore_index", Kind.INTEGER, 112, 8, False, None),
        Slot("soft_cap", Kind.FLOAT, 120, 8, True, None),
        Slot("grad_x", Kind.OUTPUT, 128, 8, True, None),
        Slot("grad_weight", Kind.OUTPUT, 136, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 144, 8, True, None),
    ],
).run


def prepare_linear_cross_entropy_backward(
    grad_out: Tensor, x: Tensor, weight: Tensor, targets: Tensor, **options: Any
) -> int:
    """Compiles and loads what this call of linear_cross_entropy_backward() needs, and gives its bytes of scratch."""
    return prepared(linear_cross_entropy_backward, grad_out, x, weight, targets, **options)


def find_if(
    x: Tensor, predicate: Expression | str, *, out: Tensor | None = None, extras: Mapping[str, float] | None = None
) -> Tensor:
    """out, one i64, gets the first index at which the predicate holds, or else the length of x. The predicate may use
    the element `x`, its `index`, and each extra by its name.
    """
    try:
        code, values = bind(predicate, Expression, extras, "find_if: the predicate")
        made = 0
        if out is None:
            out = new(x, "x", (), "int64")
            made |= 4
        _run_find_if(made, x, code, out, values)
    except STUMBLES as error:
        blame(find_if, error, locals())
        raise
    return out


_run_find_if = Operation(
    find_if,
    "find_if",
    "find_if",
    4,
    24,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("predicate", Kind.CODE, 16, 8, False, None),
        Slot("out", Kind.OUTPUT, 24, 8, False, None),
        Slot("extras", Kind.EXTRAS, 104, 8, True, None),
    ],
).run


def prepare_find_if(x: Tensor, predicate: Expression | str, *, out: Tensor | None = None, **options: Any) -> int:
    """Compiles and loads what this call of find_if() needs, and gives its bytes of scratch."""
    return prepared(find_if, x, predicate, out=out, **options)


def gemm(
    a: Tensor,
    b: Tensor | Packed,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    c: Tensor | None = None,
    bias: Tensor | None = None,
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] | None = None,
    gate: Tensor | Packed | None = None,
    gate_bias: Tensor | None = None,
    residual: Tensor | None = None,
    epilogue: Epilogue | None = None,
    extras: Mapping[str, object] | None = None,
    tf32: bool = False,
    batch_invariant: bool = False,
    scratch: Tensor | None = None,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    scale_gate: Tensor | None = None,
    fast_sums: bool = False,
    emulate: bool = False,
    scratch_limit: int | None = None,
    moduli: Tensor | None = None,
    weights: int | None = None,
    out_scales: Tensor | None = None,
    norm_weight: Tensor | None = None,
    norm_eps: float = 1e-06,
    norm_zero_centered: bool = False,
    constant_weights: bool = False,
    return_scales: bool = False,
) -> Any:
    """Gives a[..., m, k] @ b[..., k, n], and then in the same kernel whichever of these are given:

        a     = rms_norm(a, norm_weight, norm_eps), before the product
        value = alpha * (a @ b) + beta * c + bias, where c needs a beta
        value = activation(value), or with a gate: activation(alpha * (a @ gate) + gate_bias) * value
        value = value + residual
        out   = the epilogue's expression

    With `return_scales` it gives fp8 and its scales. docs/gemm.md has the details, docs/eight-bit.md the scales,
    docs/weights.md the packed weights, and docs/f64.md the emulation.
    """
    try:
        if type(return_scales) is not bool:
            check_argument(gemm, "return_scales", return_scales)
        if c is not None and beta is None:
            raise c_without_beta()
        if any_packed(b, gate):
            b, gate, weights = packed_operands(b, gate, weights, True)
        code, values = (
            (None, ()) if epilogue is None and not extras else bind(epilogue, Epilogue, extras, "gemm: the epilogue")
        )
        _zero_outside = out is None
        made = 0
        if out is None:
            out = new(
                a,
                "a",
                product_shape(a, b, weights),
                out_dtype
                if out_dtype is not None
                else "float8_e4m3fn"
                if return_scales
                else eight_bit_result(
                    a, alpha != 1 or beta or activation or epilogue, c, bias, gate, residual, scale_a, scale_b
                )
                if is_eight_bit(a.dtype)
                else None,
            )
            made |= 4
        elif out_dtype is not None:
            check_out_dtype("gemm", out, out_dtype)
        if out_scales is None and return_scales:
            out_scales = new(out, "out", scales_shape(out, "1x128"), "float32")
            made |= 33554432
        if (
            recorded := _run_gemm(
                made,
                a,
                b,
                out,
                alpha,
                beta,
                c,
                bias,
                activation,
                gate,
                gate_bias,
                residual,
                code,
                values,
                tf32,
                batch_invariant,
                scratch,
                scale_a,
                scale_b,
                scale_gate,
                fast_sums,
                emulate,
                scratch_limit,
                moduli,
                _zero_outside,
                weights,
                out_scales,
                norm_weight,
                norm_eps,
                norm_zero_centered,
                constant_weights,
            )
        ) is not None:
            return recorded
    except STUMBLES as error:
        blame(gemm, error, locals())
        raise
    return (out, out_scales) if return_scales else (out)


_run_gemm = Operation(
    gemm,
    "gemm",
    "gemm",
    4,
    240,
    [
        Slot("a", Kind.INPUT, 8, 8, False, None),
        Slot("b", Kind.INPUT, 16, 8, False, None),
        Slot("out", Kind.OUTPUT, 24, 8, False, None),
        Slot("alpha", Kind.FLOAT_POINTER, 104, 8, False, None),
        Slot("beta", Kind.FLOAT, 112, 8, True, None),
        Slot("c", Kind.INPUT, 120, 8, True, None),
        Slot("bias", Kind.INPUT, 128, 8, True, None),
        Slot("activation", Kind.CHOICE, 136, 8, True, {None: 0, "relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4}),
        Slot("gate", Kind.INPUT, 144, 8, True, None),
        Slot("gate_bias", Kind.INPUT, 152, 8, True, None),
        Slot("residual", Kind.INPUT, 160, 8, True, None),
        Slot("epilogue", Kind.CODE, 168, 8, True, None),
        Slot("extras", Kind.EXTRAS, 176, 8, True, None),
        Slot("tf32", Kind.FLAG, 192, 8, False, None),
        Slot("batch_invariant", Kind.FLAG, 200, 8, False, None),
        Slot("scratch", Kind.SCRATCH, 208, 8, True, None),
        Slot("scale_a", Kind.INPUT, 224, 8, True, None),
        Slot("scale_b", Kind.INPUT, 232, 8, True, None),
        Slot("scale_gate", Kind.INPUT, 240, 8, True, None),
        Slot("fast_sums", Kind.FLAG, 248, 8, False, None),
        Slot("emulate", Kind.FLAG, 256, 8, False, None),
        Slot("scratch_limit", Kind.COUNT, 264, 8, True, None),
        Slot("moduli", Kind.OUTPUT, 272, 8, True, None),
        Slot("zero_outside", Kind.FLAG, 280, 4, False, None),
        Slot("weights", Kind.COUNT, 288, 8, True, None),
        Slot("out_scales", Kind.OUTPUT, 296, 8, True, None),
        Slot("norm_weight", Kind.INPUT, 304, 8, True, None),
        Slot("norm_eps", Kind.FLOAT_POINTER, 312, 8, False, None),
        Slot("norm_zero_centered", Kind.FLAG, 320, 8, False, None),
        Slot("constant_weights", Kind.FLAG, 328, 8, False, None),
    ],
    is_differentiable=True,
).run


def prepare_gemm(
    a: Tensor,
    b: Tensor | Packed,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    return_scales: bool = False,
    **options: Any,
) -> int:
    """Compiles and loads what this call of gemm() needs, and gives its bytes of scratch."""
    return prepared(gemm, a, b, out=out, out_dtype=out_dtype, return_scales=return_scales, **options)


def _grouped_gemm(
    a: Tensor,
    b: Tensor | Packed,
    offsets: Tensor,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    c: Tensor | None = None,
    bias: Tensor | None = None,
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] | None = None,
    gate: Tensor | Packed | None = None,
    gate_bias: Tensor | None = None,
    residual: Tensor | None = None,
    epilogue: Epilogue | None = None,
    extras: Mapping[str, object] | None = None,
    tf32: bool = False,
    batch_invariant: bool = False,
    scratch: Tensor | None = None,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    scale_gate: Tensor | None = None,
    fast_sums: bool = False,
    emulate: bool = False,
    scratch_limit: int | None = None,
    moduli: Tensor | None = None,
    weights: int | None = None,
    out_scales: Tensor | None = None,
    norm_weight: Tensor | None = None,
    norm_eps: float = 1e-06,
    norm_zero_centered: bool = False,
    constant_weights: bool = False,
    return_scales: bool = False,
) -> Any:
    try:
        if type(return_scales) is not bool:
            check_argument(_grouped_gemm, "return_scales", return_scales)
        if c is not None and beta is None:
            raise c_without_beta()
        if any_packed(b, gate):
            b, gate, weights = packed_operands(b, gate, weights, True)
        code, values = (
            (None, ())
            if epilogue is None and not extras
            else bind(epilogue, Epilogue, extras, "grouped_gemm: the epilogue")
        )
        _zero_outside = out is None
        made = 0
        if out is None:
            out = new(
                a,
                "a",
                product_shape(a, b, weights)[-2:],
                out_dtype
                if out_dtype is not None
                else "float8_e4m3fn"
                if return_scales
                else eight_bit_result(
                    a, alpha != 1 or beta or activation or epilogue, c, bias, gate, residual, scale_a, scale_b
                )
                if is_eight_bit(a.dtype)
                else None,
            )
            made |= 8
        elif out_dtype is not None:
            check_out_dtype("grouped_gemm", out, out_dtype)
        if out_scales is None and return_scales:
            out_scales = new(out, "out", scales_shape(out, "1x128"), "float32")
            made |= 67108864
        if (
            recorded := _run_grouped_gemm(
                made,
                a,
                b,
                offsets,
                out,
                alpha,
                beta,
                c,
                bias,
                activation,
                gate,
                gate_bias,
                residual,
                code,
                values,
                tf32,
                batch_invariant,
                scratch,
                scale_a,
                scale_b,
                scale_gate,
                fast_sums,
                emulate,
                scratch_limit,
                moduli,
                _zero_outside,
                weights,
                out_scales,
                norm_weight,
                norm_eps,
                norm_zero_centered,
                constant_weights,
            )
        ) is not None:
            return recorded
    except STUMBLES as error:
        blame(_grouped_gemm, error, locals())
        raise
    return (out, out_scales) if return_scales else (out)


_run_grouped_gemm = Operation(
    _grouped_gemm,
    "grouped_gemm",
    "grouped_gemm",
    5,
    240,
    [
        Slot("a", Kind.INPUT, 8, 8, False, None),
        Slot("b", Kind.INPUT, 16, 8, False, None),
        Slot("offsets", Kind.INPUT, 24, 8, False, None),
        Slot("out", Kind.OUTPUT, 32, 8, False, None),
        Slot("alpha", Kind.FLOAT_POINTER, 104, 8, False, None),
        Slot("beta", Kind.FLOAT, 112, 8, True, None),
        Slot("c", Kind.INPUT, 120, 8, True, None),
        Slot("bias", Kind.INPUT, 128, 8, True, None),
        Slot("activation", Kind.CHOICE, 136, 8, True, {None: 0, "relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4}),
        Slot("gate", Kind.INPUT, 144, 8, True, None),
        Slot("gate_bias", Kind.INPUT, 152, 8, True, None),
        Slot("residual", Kind.INPUT, 160, 8, True, None),
        Slot("epilogue", Kind.CODE, 168, 8, True, None),
        Slot("extras", Kind.EXTRAS, 176, 8, True, None),
        Slot("tf32", Kind.FLAG, 192, 8, False, None),
        Slot("batch_invariant", Kind.FLAG, 200, 8, False, None),
        Slot("scratch", Kind.SCRATCH, 208, 8, True, None),
        Slot("scale_a", Kind.INPUT, 224, 8, True, None),
        Slot("scale_b", Kind.INPUT, 232, 8, True, None),
        Slot("scale_gate", Kind.INPUT, 240, 8, True, None),
        Slot("fast_sums", Kind.FLAG, 248, 8, False, None),
        Slot("emulate", Kind.FLAG, 256, 8, False, None),
        Slot("scratch_limit", Kind.COUNT, 264, 8, True, None),
        Slot("moduli", Kind.OUTPUT, 272, 8, True, None),
        Slot("zero_outside", Kind.FLAG, 280, 4, False, None),
        Slot("weights", Kind.COUNT, 288, 8, True, None),
        Slot("out_scales", Kind.OUTPUT, 296, 8, True, None),
        Slot("norm_weight", Kind.INPUT, 304, 8, True, None),
        Slot("norm_eps", Kind.FLOAT_POINTER, 312, 8, False, None),
        Slot("norm_zero_centered", Kind.FLAG, 320, 8, False, None),
        Slot("constant_weights", Kind.FLAG, 328, 8, False, None),
    ],
    is_differentiable=True,
).run


def grouped_gemm(
    a: Tensor,
    b: Tensor | Packed,
    offsets: Tensor,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    return_scales: bool = False,
    **options: Any,
) -> Any:
    """Gives a[rows] @ b[g] in the rows offsets[g]:offsets[g + 1] of each group g.

    Other rows are zero in a new result, and are not written in your own `out`. It takes the options of gemm().
    docs/grouped-gemm.md has the details.
    """
    return _grouped_gemm(a, b, offsets, out=out, out_dtype=out_dtype, return_scales=return_scales, **options)


def prepare_grouped_gemm(
    a: Tensor,
    b: Tensor | Packed,
    offsets: Tensor,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    return_scales: bool = False,
    **options: Any,
) -> int:
    """Compiles and loads what this call of grouped_gemm() needs, and gives its bytes of scratch."""
    return prepared(_grouped_gemm, a, b, offsets, out=out, out_dtype=out_dtype, return_scales=return_scales, **options)


def gemm_backward(
    grad_out: Tensor,
    a: Tensor,
    b: Tensor | Packed,
    *,
    alpha: float = 1.0,
    beta: float | None = None,
    c: Tensor | None = None,
    bias: Tensor | None = None,
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] | None = None,
    gate: Tensor | Packed | None = None,
    gate_bias: Tensor | None = None,
    residual: Tensor | None = None,
    tf32: bool = False,
    weights: int | None = None,
    norm_weight: Tensor | None = None,
    norm_eps: float = 1e-06,
    norm_zero_centered: bool = False,
    value_before: Tensor | None = None,
    gate_before: Tensor | None = None,
    grad_a: Tensor | None = None,
    grad_b: Tensor | None = None,
    grad_c: Tensor | None = None,
    grad_bias: Tensor | None = None,
    grad_gate: Tensor | None = None,
    grad_gate_bias: Tensor | None = None,
    grad_residual: Tensor | None = None,
    grad_norm_weight: Tensor | None = None,
    scratch: Tensor | None = None,
    wrt: Sequence[str] | None = None,
) -> tuple[Tensor, ...]:
    """Queues the gradients of gemm(), from that of its result."""
    try:
        if c is not None and beta is None:
            raise c_without_beta()
        if any_packed(b, gate):
            b, gate, weights = packed_operands(b, gate, weights, True)
        wrt = differentiated(
            "gemm_backward",
            wrt,
            {
                "a": a,
                "b": b,
                "c": c,
                "bias": bias,
                "gate": gate,
                "gate_bias": gate_bias,
                "residual": residual,
                "norm_weight": norm_weight,
            },
        )
        made = 0
        if grad_a is None and "a" in wrt:
            grad_a = new(a, "a", None, None)
            made |= 262144
        if grad_b is None and "b" in wrt:
            grad_b = new(b, "b", None, None)
            made |= 524288
        if grad_c is None and "c" in wrt:
            grad_c = new(c, "c", None, None)
            made |= 1048576
        if grad_bias is None and "bias" in wrt:
            grad_bias = new(bias, "bias", None, None)
            made |= 2097152
        if grad_gate is None and "gate" in wrt:
            grad_gate = new(gate, "gate", None, None)
            made |= 4194304
        if grad_gate_bias is None and "gate_bias" in wrt:
            grad_gate_bias = new(gate_bias, "gate_bias", None, None)
            made |= 8388608
        if grad_residual is None and "residual" in wrt:
            grad_residual = new(residual, "residual", None, None)
            made |= 16777216
        if grad_norm_weight is None and "norm_weight" in wrt:
            grad_norm_weight = new(norm_weight, "norm_weight", None, None)
            made |= 33554432
        _run_gemm_backward(
            made,
            grad_out,
            a,
            b,
            alpha,
            beta,
            c,
            bias,
            activation,
            gate,
            gate_bias,
            residual,
            tf32,
            weights,
            norm_weight,
            norm_eps,
            norm_zero_centered,
            value_before,
            gate_before,
            grad_a,
            grad_b,
            grad_c,
            grad_bias,
            grad_gate,
            grad_gate_bias,
            grad_residual,
            grad_norm_weight,
            scratch,
        )
    except STUMBLES as error:
        blame(gemm_backward, error, locals())
        raise
    return picked(
        wrt,
        {
            "a": grad_a,
            "b": grad_b,
            "c": grad_c,
            "bias": grad_bias,
            "gate": grad_gate,
            "gate_bias": grad_gate_bias,
            "residual": grad_residual,
            "norm_weight": grad_norm_weight,
        },
    )


_run_gemm_backward = Operation(
    gemm_backward,
    "gemm_backward",
    "gemm_backward",
    4,
    208,
    [
        Slot("grad_out", Kind.INPUT, 8, 8, False, None),
        Slot("a", Kind.INPUT, 16, 8, False, None),
        Slot("b", Kind.INPUT, 24, 8, False, None),
        Slot("alpha", Kind.FLOAT_POINTER, 104, 8, False, None),
        Slot("beta", Kind.FLOAT, 112, 8, True, None),
        Slot("c", Kind.INPUT, 120, 8, True, None),
        Slot("bias", Kind.INPUT, 128, 8, True, None),
        Slot("activation", Kind.CHOICE, 136, 8, True, {None: 0, "relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4}),
        Slot("gate", Kind.INPUT, 144, 8, True, None),
        Slot("gate_bias", Kind.INPUT, 152, 8, True, None),
        Slot("residual", Kind.INPUT, 160, 8, True, None),
        Slot("tf32", Kind.FLAG, 168, 8, False, None),
        Slot("weights", Kind.COUNT, 176, 8, True, None),
        Slot("norm_weight", Kind.INPUT, 184, 8, True, None),
        Slot("norm_eps", Kind.FLOAT_POINTER, 192, 8, False, None),
        Slot("norm_zero_centered", Kind.FLAG, 200, 8, False, None),
        Slot("value_before", Kind.INPUT, 208, 8, True, None),
        Slot("gate_before", Kind.INPUT, 216, 8, True, None),
        Slot("grad_a", Kind.OUTPUT, 224, 8, True, None),
        Slot("grad_b", Kind.OUTPUT, 232, 8, True, None),
        Slot("grad_c", Kind.OUTPUT, 240, 8, True, None),
        Slot("grad_bias", Kind.OUTPUT, 248, 8, True, None),
        Slot("grad_gate", Kind.OUTPUT, 256, 8, True, None),
        Slot("grad_gate_bias", Kind.OUTPUT, 264, 8, True, None),
        Slot("grad_residual", Kind.OUTPUT, 272, 8, True, None),
        Slot("grad_norm_weight", Kind.OUTPUT, 280, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 288, 8, True, None),
    ],
).run


def prepare_gemm_backward(grad_out: Tensor, a: Tensor, b: Tensor | Packed, **options: Any) -> int:
    """Compiles and loads what this call of gemm_backward() needs, and gives its bytes of scratch."""
    return prepared(gemm_backward, grad_out, a, b, **options)


def grouped_gemm_backward(
    grad_out: Tensor,
    a: Tensor,
    b: Tensor | Packed,
    offsets: Tensor,
    *,
    alpha: float = 1.0,
    beta: float | None = None,
    c: Tensor | None = None,
    bias: Tensor | None = None,
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] | None = None,
    gate: Tensor | Packed | None = None,
    gate_bias: Tensor | None = None,
    residual: Tensor | None = None,
    tf32: bool = False,
    weights: int | None = None,
    norm_weight: Tensor | None = None,
    norm_eps: float = 1e-06,
    norm_zero_centered: bool = False,
    value_before: Tensor | None = None,
    gate_before: Tensor | None = None,
    grad_a: Tensor | None = None,
    grad_b: Tensor | None = None,
    grad_c: Tensor | None = None,
    grad_bias: Tensor | None = None,
    grad_gate: Tensor | None = None,
    grad_gate_bias: Tensor | None = None,
    grad_residual: Tensor | None = None,
    grad_norm_weight: Tensor | None = None,
    scratch: Tensor | None = None,
    wrt: Sequence[str] | None = None,
) -> tuple[Tensor, ...]:
    """The same for grouped_gemm(). The rows that are in no group have no effect, and get zeros."""
    try:
        if c is not None and beta is None:
            raise c_without_beta()
        if any_packed(b, gate):
            b, gate, weights = packed_operands(b, gate, weights, True)
        wrt = differentiated(
            "grouped_gemm_backward",
            wrt,
            {
                "a": a,
                "b": b,
                "c": c,
                "bias": bias,
                "gate": gate,
                "gate_bias": gate_bias,
                "residual": residual,
                "norm_weight": norm_weight,
            },
        )
        made = 0
        if grad_a is None and "a" in wrt:
            grad_a = new(a, "a", None, None)
            made |= 524288
        if grad_b is None and "b" in wrt:
            grad_b = new(b, "b", None, None)
            made |= 1048576
        if grad_c is None and "c" in wrt:
            grad_c = new(c, "c", None, None)
            made |= 2097152
        if grad_bias is None and "bias" in wrt:
            grad_bias = new(bias, "bias", None, None)
            made |= 4194304
        if grad_gate is None and "gate" in wrt:
            grad_gate = new(gate, "gate", None, None)
            made |= 8388608
        if grad_gate_bias is None and "gate_bias" in wrt:
            grad_gate_bias = new(gate_bias, "gate_bias", None, None)
            made |= 16777216
        if grad_residual is None and "residual" in wrt:
            grad_residual = new(residual, "residual", None, None)
            made |= 33554432
        if grad_norm_weight is None and "norm_weight" in wrt:
            grad_norm_weight = new(norm_weight, "norm_weight", None, None)
            made |= 67108864
        _run_grouped_gemm_backward(
            made,
            grad_out,
            a,
            b,
            offsets,
            alpha,
            beta,
            c,
            bias,
            activation,
            gate,
            gate_bias,
            residual,
            tf32,
            weights,
            norm_weight,
            norm_eps,
            norm_zero_centered,
            value_before,
            gate_before,
            grad_a,
            grad_b,
            grad_c,
            grad_bias,
            grad_gate,
            grad_gate_bias,
            grad_residual,
            grad_norm_weight,
            scratch,
        )
    except STUMBLES as error:
        blame(grouped_gemm_backward, error, locals())
        raise
    return picked(
        wrt,
        {
            "a": grad_a,
            "b": grad_b,
            "c": grad_c,
            "bias": grad_bias,
            "gate": grad_gate,
            "gate_bias": grad_gate_bias,
            "residual": grad_residual,
            "norm_weight": grad_norm_weight,
        },
    )


_run_grouped_gemm_backward = Operation(
    grouped_gemm_backward,
    "grouped_gemm_backward",
    "grouped_gemm_backward",
    5,
    208,
    [
        Slot("grad_out", Kind.INPUT, 8, 8, False, None),
        Slot("a", Kind.INPUT, 16, 8, False, None),
        Slot("b", Kind.INPUT, 24, 8, False, None),
        Slot("offsets", Kind.INPUT, 32, 8, False, None),
        Slot("alpha", Kind.FLOAT_POINTER, 104, 8, False, None),
        Slot("beta", Kind.FLOAT, 112, 8, True, None),
        Slot("c", Kind.INPUT, 120, 8, True, None),
        Slot("bias", Kind.INPUT, 128, 8, True, None),
        Slot("activation", Kind.CHOICE, 136, 8, True, {None: 0, "relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4}),
        Slot("gate", Kind.INPUT, 144, 8, True, None),
        Slot("gate_bias", Kind.INPUT, 152, 8, True, None),
        Slot("residual", Kind.INPUT, 160, 8, True, None),
        Slot("tf32", Kind.FLAG, 168, 8, False, None),
        Slot("weights", Kind.COUNT, 176, 8, True, None),
        Slot("norm_weight", Kind.INPUT, 184, 8, True, None),
        Slot("norm_eps", Kind.FLOAT_POINTER, 192, 8, False, None),
        Slot("norm_zero_centered", Kind.FLAG, 200, 8, False, None),
        Slot("value_before", Kind.INPUT, 208, 8, True, None),
        Slot("gate_before", Kind.INPUT, 216, 8, True, None),
        Slot("grad_a", Kind.OUTPUT, 224, 8, True, None),
        Slot("grad_b", Kind.OUTPUT, 232, 8, True, None),
        Slot("grad_c", Kind.OUTPUT, 240, 8, True, None),
        Slot("grad_bias", Kind.OUTPUT, 248, 8, True, None),
        Slot("grad_gate", Kind.OUTPUT, 256, 8, True, None),
        Slot("grad_gate_bias", Kind.OUTPUT, 264, 8, True, None),
        Slot("grad_residual", Kind.OUTPUT, 272, 8, True, None),
        Slot("grad_norm_weight", Kind.OUTPUT, 280, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 288, 8, True, None),
    ],
).run


def prepare_grouped_gemm_backward(
    grad_out: Tensor, a: Tensor, b: Tensor | Packed, offsets: Tensor, **options: Any
) -> int:
    """Compiles and loads what this call of grouped_gemm_backward() needs, and gives its bytes of scratch."""
    return prepared(grouped_gemm_backward, grad_out, a, b, offsets, **options)


def cholesky(
    a: Tensor,
    *,
    out: Tensor | None = None,
    info: Tensor | None = None,
    upper: bool = False,
    check: bool = True,
    emulate: bool = False,
    scratch_limit: int | None = None,
    scratch: Tensor | None = None,
    return_info: bool = False,
) -> Any:
    """Gives L, with a = L @ L.mT. It raises LinAlgError if a is not positive definite, unless `check` is false."""
    try:
        if type(return_info) is not bool:
            check_argument(cholesky, "return_info", return_info)
        made = 0
        if out is None:
            out = new(a, "a", None, None)
            made |= 2
        if info is None and return_info:
            info = new(a, "a", a.shape[:-2], "int32")
            made |= 4
        _run_cholesky(made, a, out, info, upper, check, emulate, scratch_limit, scratch)
    except STUMBLES as error:
        blame(cholesky, error, locals())
        raise
    return (out, info) if return_info else (out)


_run_cholesky = Operation(
    cholesky,
    "cholesky",
    "cholesky",
    4,
    56,
    [
        Slot("a", Kind.INPUT, 8, 8, False, None),
        Slot("out", Kind.OUTPUT, 16, 8, False, None),
        Slot("info", Kind.OUTPUT, 24, 8, True, None),
        Slot("upper", Kind.FLAG, 104, 8, False, None),
        Slot("check", Kind.FLAG, 112, 8, False, None),
        Slot("emulate", Kind.FLAG, 120, 8, False, None),
        Slot("scratch_limit", Kind.COUNT, 128, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 136, 8, True, None),
    ],
).run


def prepare_cholesky(a: Tensor, *, out: Tensor | None = None, return_info: bool = False, **options: Any) -> int:
    """Compiles and loads what this call of cholesky() needs, and gives its bytes of scratch."""
    return prepared(cholesky, a, out=out, return_info=return_info, **options)


def lu_factor(
    a: Tensor,
    *,
    out: tuple[Tensor, Tensor] | None = None,
    info: Tensor | None = None,
    check: bool = True,
    emulate: bool = False,
    scratch_limit: int | None = None,
    scratch: Tensor | None = None,
    return_info: bool = False,
) -> Any:
    """Gives (lu, pivots), with partial pivoting. It raises LinAlgError if a is singular, unless `check` is false."""
    try:
        if out is not None and (type(out) is not tuple or len(out) != 2):
            check_argument(lu_factor, "out", out)
        if type(return_info) is not bool:
            check_argument(lu_factor, "return_info", return_info)
        lu: Any = out and out[0]
        pivots: Any = out and out[1]
        made = 0
        if lu is None:
            lu = new(a, "a", None, None)
            made |= 2
        if pivots is None:
            pivots = new(a, "a", diagonal_shape(a), "int32")
            made |= 4
        if info is None and return_info:
            info = new(a, "a", a.shape[:-2], "int32")
            made |= 8
        _run_lu_factor(made, a, lu, pivots, info, check, emulate, scratch_limit, scratch)
    except STUMBLES as error:
        blame(lu_factor, error, locals())
        raise
    return (lu, pivots, info) if return_info else (lu, pivots)


_run_lu_factor = Operation(
    lu_factor,
    "lu_factor",
    "lu_factor",
    5,
    48,
    [
        Slot("a", Kind.INPUT, 8, 8, False, None),
        Slot("lu", Kind.OUTPUT, 16, 8, False, None),
        Slot("pivots", Kind.OUTPUT, 24, 8, False, None),
        Slot("info", Kind.OUTPUT, 32, 8, True, None),
        Slot("check", Kind.FLAG, 104, 8, False, None),
        Slot("emulate", Kind.FLAG, 112, 8, False, None),
        Slot("scratch_limit", Kind.COUNT, 120, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 128, 8, True, None),
    ],
).run


def prepare_lu_factor(
    a: Tensor, *, out: tuple[Tensor, Tensor] | None = None, return_info: bool = False, **options: Any
) -> int:
    """Compiles and loads what this call of lu_factor() needs, and gives its bytes of scratch."""
    return prepared(lu_factor, a, out=out, return_info=return_info, **options)


def geqrf(
    a: Tensor,
    *,
    out: tuple[Tensor, Tensor] | None = None,
    info: Tensor | None = None,
    check: bool = True,
    emulate: bool = False,
    scratch_limit: int | None = None,
    scratch: Tensor | None = None,
    return_info: bool = False,
) -> Any:
    """Gives (factors, tau): R, and Q as the Householder reflectors that ormqr() applies."""
    try:
        if out is not None and (type(out) is not tuple or len(out) != 2):
            check_argument(geqrf, "out", out)
        if type(return_info) is not bool:
            check_argument(geqrf, "return_info", return_info)
        factors: Any = out and out[0]
        tau: Any = out and out[1]
        made = 0
        if factors is None:
            factors = new(a, "a", None, None)
            made |= 2
        if tau is None:
            tau = new(a, "a", diagonal_shape(a), None)
            made |= 4
        if info is None and return_info:
            info = new(a, "a", a.shape[:-2], "int32")
            made |= 8
        _run_geqrf(made, a, factors, tau, info, check, emulate, scratch_limit, scratch)
    except STUMBLES as error:
        blame(geqrf, error, locals())
        raise
    return (factors, tau, info) if return_info else (factors, tau)


_run_geqrf = Operation(
    geqrf,
    "geqrf",
    "geqrf",
    5,
    48,
    [
        Slot("a", Kind.INPUT, 8, 8, False, None),
        Slot("factors", Kind.OUTPUT, 16, 8, False, None),
        Slot("tau", Kind.OUTPUT, 24, 8, False, None),
        Slot("info", Kind.OUTPUT, 32, 8, True, None),
        Slot("check", Kind.FLAG, 104, 8, False, None),
        Slot("emulate", Kind.FLAG, 112, 8, False, None),
        Slot("scratch_limit", Kind.COUNT, 120, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 128, 8, True, None),
    ],
).run


def prepare_geqrf(
    a: Tensor, *, out: tuple[Tensor, Tensor] | None = None, return_info: bool = False, **options: Any
) -> int:
    """Compiles and loads what this call of geqrf() needs, and gives its bytes of scratch."""
    return prepared(geqrf, a, out=out, return_info=return_info, **options)


def qr(
    a: Tensor,
    mode: Literal["reduced", "complete", "r"] = "reduced",
    *,
    out: tuple[Tensor, Tensor] | None = None,
    info: Tensor | None = None,
    check: bool = True,
    emulate: bool = False,
    scratch_limit: int | None = None,
    scratch: Tensor | None = None,
    return_info: bool = False,
) -> Any:
    """Gives (q, r), with a = q @ r, by Householder reflections."""
    try:
        if out is not None and (type(out) is not tuple or len(out) != 2):
            check_argument(qr, "out", out)
        if type(return_info) is not bool:
            check_argument(qr, "return_info", return_info)
        q: Any = out and out[0]
        r: Any = out and out[1]
        made = 0
        if q is None:
            q = new(a, "a", qr_shapes(a, mode)[0], None)
            made |= 2
        if r is None:
            r = new(a, "a", qr_shapes(a, mode)[1], None)
            made |= 4
        if info is None and return_info:
            info = new(a, "a", a.shape[:-2], "int32")
            made |= 8
        _run_qr(made, a, q, r, info, mode, check, emulate, scratch_limit, scratch)
    except STUMBLES as error:
        blame(qr, error, locals())
        raise
    return (q, r, info) if return_info else (q, r)


_run_qr = Operation(
    qr,
    "qr",
    "qr",
    5,
    56,
    [
        Slot("a", Kind.INPUT, 8, 8, False, None),
        Slot("q", Kind.OUTPUT, 16, 8, False, None),
        Slot("r", Kind.OUTPUT, 24, 8, False, None),
        Slot("info", Kind.OUTPUT, 32, 8, True, None),
        Slot("mode", Kind.CHOICE, 104, 8, False, {"reduced": 0, "complete": 1, "r": 2}),
        Slot("check", Kind.FLAG, 112, 8, False, None),
        Slot("emulate", Kind.FLAG, 120, 8, False, None),
        Slot("scratch_limit", Kind.COUNT, 128, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 136, 8, True, None),
    ],
).run


def prepare_qr(
    a: Tensor,
    mode: Literal["reduced", "complete", "r"] = "reduced",
    *,
    out: tuple[Tensor, Tensor] | None = None,
    return_info: bool = False,
    **options: Any,
) -> int:
    """Compiles and loads what this call of qr() needs, and gives its bytes of scratch."""
    return prepared(qr, a, mode, out=out, return_info=return_info, **options)


def solve_triangular(
    a: Tensor,
    b: Tensor,
    *,
    out: Tensor | None = None,
    info: Tensor | None = None,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    check: bool = True,
    emulate: bool = False,
    scratch_limit: int | None = None,
    scratch: Tensor | None = None,
    return_info: bool = False,
) -> Any:
    """Gives the x of a @ x = b, from the triangle of a that `upper` names."""
    try:
        if type(return_info) is not bool:
            check_argument(solve_triangular, "return_info", return_info)
        made = 0
        if out is None:
            out = new(b, "b", solution_shape(a, b), None)
            made |= 4
        if info is None and return_info:
            info = new(a, "a", out.shape[:-2], "int32")
            made |= 8
        _run_solve_triangular(made, a, b, out, info, upper, left, unitriangular, check, emulate, scratch_limit, scratch)
    except STUMBLES as error:
        blame(solve_triangular, error, locals())
        raise
    return (out, info) if return_info else (out)


_run_solve_triangular = Operation(
    solve_triangular,
    "solve_triangular",
    "solve_triangular",
    5,
    72,
    [
        Slot("a", Kind.INPUT, 8, 8, False, None),
        Slot("b", Kind.INPUT, 16, 8, False, None),
        Slot("out", Kind.OUTPUT, 24, 8, False, None),
        Slot("info", Kind.OUTPUT, 32, 8, True, None),
        Slot("upper", Kind.FLAG, 104, 8, False, None),
        Slot("left", Kind.NEGATED_FLAG, 112, 8, False, None),
        Slot("unitriangular", Kind.FLAG, 120, 8, False, None),
        Slot("check", Kind.FLAG, 128, 8, False, None),
        Slot("emulate", Kind.FLAG, 136, 8, False, None),
        Slot("scratch_limit", Kind.COUNT, 144, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 152, 8, True, None),
    ],
).run


def prepare_solve_triangular(
    a: Tensor, b: Tensor, *, out: Tensor | None = None, return_info: bool = False, **options: Any
) -> int:
    """Compiles and loads what this call of solve_triangular() needs, and gives its bytes of scratch."""
    return prepared(solve_triangular, a, b, out=out, return_info=return_info, **options)


def cholesky_solve(
    b: Tensor,
    factor: Tensor,
    upper: bool = False,
    *,
    out: Tensor | None = None,
    emulate: bool = False,
    scratch_limit: int | None = None,
    scratch: Tensor | None = None,
) -> Tensor:
    """LAPACK's potrs: solves a x = b from the factor that cholesky gave. b is [..., n, k] or [n], and may be out."""
    try:
        made = 0
        if out is None:
            out = new(b, "b", solution_shape(factor, b), None)
            made |= 4
        _run_cholesky_solve(made, b, factor, out, upper, emulate, scratch_limit, scratch)
    except STUMBLES as error:
        blame(cholesky_solve, error, locals())
        raise
    return out


_run_cholesky_solve = Operation(
    cholesky_solve,
    "cholesky_solve",
    "cholesky_solve",
    4,
    48,
    [
        Slot("b", Kind.INPUT, 8, 8, False, None),
        Slot("factor", Kind.INPUT, 16, 8, False, None),
        Slot("out", Kind.OUTPUT, 24, 8, False, None),
        Slot("upper", Kind.FLAG, 104, 8, False, None),
        Slot("emulate", Kind.FLAG, 112, 8, False, None),
        Slot("scratch_limit", Kind.COUNT, 120, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 128, 8, True, None),
    ],
).run


def prepare_cholesky_solve(
    b: Tensor, factor: Tensor, upper: bool = False, *, out: Tensor | None = None, **options: Any
) -> int:
    """Compiles and loads what this call of cholesky_solve() needs, and gives its bytes of scratch."""
    return prepared(cholesky_solve, b, factor, upper, out=out, **options)


def lu_solve(
    lu: Tensor,
    pivots: Tensor,
    b: Tensor,
    *,
    out: Tensor | None = None,
    left: bool = True,
    adjoint: bool = False,
    emulate: bool = False,
    scratch_limit: int | None = None,
    scratch: Tensor | None = None,
) -> Tensor:
    """LAPACK's getrs: solves a x = b from what lu_factor gave. b is [..., n, k] or [n], and may be out."""
    try:
        made = 0
        if out is None:
            out = new(b, "b", solution_shape(lu, b), None)
            made |= 8
        _run_lu_solve(made, lu, pivots, b, out, left, adjoint, emulate, scratch_limit, scratch)
    except STUMBLES as error:
        blame(lu_solve, error, locals())
        raise
    return out


_run_lu_solve = Operation(
    lu_solve,
    "lu_solve",
    "lu_solve",
    5,
    56,
    [
        Slot("lu", Kind.INPUT, 8, 8, False, None),
        Slot("pivots", Kind.INPUT, 16, 8, False, None),
        Slot("b", Kind.INPUT, 24, 8, False, None),
        Slot("out", Kind.OUTPUT, 32, 8, False, None),
        Slot("left", Kind.NEGATED_FLAG, 104, 8, False, None),
        Slot("adjoint", Kind.FLAG, 112, 8, False, None),
        Slot("emulate", Kind.FLAG, 120, 8, False, None),
        Slot("scratch_limit", Kind.COUNT, 128, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 136, 8, True, None),
    ],
).run


def prepare_lu_solve(lu: Tensor, pivots: Tensor, b: Tensor, *, out: Tensor | None = None, **options: Any) -> int:
    """Compiles and loads what this call of lu_solve() needs, and gives its bytes of scratch."""
    return prepared(lu_solve, lu, pivots, b, out=out, **options)


def ormqr(
    factors: Tensor,
    tau: Tensor,
    c: Tensor,
    left: bool = True,
    transpose: bool = False,
    *,
    out: Tensor | None = None,
    emulate: bool = False,
    scratch_limit: int | None = None,
    scratch: Tensor | None = None,
) -> Tensor:
    """LAPACK's ormqr: multiplies c by the [m, m] Q of what geqrf gave. c is [..., m, k] or [m], and may be out."""
    try:
        made = 0
        if out is None:
            out = new(c, "c", solution_shape(factors, c), None)
            made |= 8
        _run_ormqr(made, factors, tau, c, out, left, transpose, emulate, scratch_limit, scratch)
    except STUMBLES as error:
        blame(ormqr, error, locals())
        raise
    return out


_run_ormqr = Operation(
    ormqr,
    "ormqr",
    "ormqr",
    5,
    56,
    [
        Slot("factors", Kind.INPUT, 8, 8, False, None),
        Slot("tau", Kind.INPUT, 16, 8, False, None),
        Slot("c", Kind.INPUT, 24, 8, False, None),
        Slot("out", Kind.OUTPUT, 32, 8, False, None),
        Slot("left", Kind.NEGATED_FLAG, 104, 8, False, None),
        Slot("transpose", Kind.FLAG, 112, 8, False, None),
        Slot("emulate", Kind.FLAG, 120, 8, False, None),
        Slot("scratch_limit", Kind.COUNT, 128, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 136, 8, True, None),
    ],
).run


def prepare_ormqr(
    factors: Tensor,
    tau: Tensor,
    c: Tensor,
    left: bool = True,
    transpose: bool = False,
    *,
    out: Tensor | None = None,
    **options: Any,
) -> int:
    """Compiles and loads what this call of ormqr() needs, and gives its bytes of scratch."""
    return prepared(ormqr, factors, tau, c, left, transpose, out=out, **options)


def _map(
    expression: Expression | str, operands: Mapping[str, object], *, out: Tensor | None = None, out_dtype: Any = None
) -> Tensor:
    try:
        first_name, first = first_tensor(operands, out)
        code, values = bind(expression, Expression, operands, "map: the expression")
        _refuse_narrowing = out is None and out_dtype is None
        made = 0
        if out is None:
            out = new(first, first_name, broadcast_shape(operands), out_dtype)
            made |= 4
        elif out_dtype is not None:
            check_out_dtype("map", out, out_dtype)
        _run_map(made, code, values, out, _refuse_narrowing)
    except STUMBLES as error:
        blame(_map, error, locals())
        raise
    return out


_run_map = Operation(
    _map,
    "map",
    "map_with_options",
    5,
    16,
    [
        Slot("expression", Kind.CODE, 8, 8, False, None),
        Slot("operands", Kind.EXTRAS, 16, 8, False, None),
        Slot("out", Kind.OUTPUT, 32, 8, False, None),
        Slot("refuse_narrowing", Kind.FLAG, 104, 8, False, None),
    ],
).run


def map(
    expression: Expression | str, /, *, out: Tensor | None = None, out_dtype: Any = None, **operands: object
) -> Tensor:
    """As in map("a * b + c", a=x, b=y, c=0.5). The result has the type of the first tensor, unless another is given.

    If that is an integer or bool, an expression that gives a float or a wider integer needs `out_dtype`.
    """
    return _map(expression, operands, out=out, out_dtype=out_dtype)


def prepare_map(
    expression: Expression | str, /, *, out: Tensor | None = None, out_dtype: Any = None, **operands: object
) -> int:
    """Compiles and loads what this call of map() needs, and gives its bytes of scratch."""
    return prepared(_map, expression, operands, out=out, out_dtype=out_dtype)


def merge_attention(
    outs: Tensor,
    lses: Tensor,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    lse: Tensor | None = None,
    return_lse: bool = False,
) -> Any:
    """Joins the results of the same queries over separate sets of keys into their result over all of them.
    `outs` and `lses` are those results, stacked along a first dimension.
    """
    try:
        if type(return_lse) is not bool:
            check_argument(merge_attention, "return_lse", return_lse)
        made = 0
        if out is None:
            out = new(outs, "outs", outs.shape[1:], out_dtype)
            made |= 4
        elif out_dtype is not None:
            check_out_dtype("merge_attention", out, out_dtype)
        if lse is None and return_lse:
            lse = new(out, "out", out.shape[:-1], "float32")
            made |= 8
        _run_merge_attention(made, outs, lses, out, lse)
    except STUMBLES as error:
        blame(merge_attention, error, locals())
        raise
    return (out, lse) if return_lse else (out)


_run_merge_attention = Operation(
    merge_attention,
    "merge_attention",
    "merge_attention",
    5,
    0,
    [
        Slot("outs", Kind.INPUT, 8, 8, False, None),
        Slot("lses", Kind.INPUT, 16, 8, False, None),
        Slot("out", Kind.OUTPUT, 24, 8, False, None),
        Slot("lse", Kind.OUTPUT, 32, 8, True, None),
    ],
).run


def prepare_merge_attention(
    outs: Tensor,
    lses: Tensor,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    return_lse: bool = False,
    **options: Any,
) -> int:
    """Compiles and loads what this call of merge_attention() needs, and gives its bytes of scratch."""
    return prepared(merge_attention, outs, lses, out=out, out_dtype=out_dtype, return_lse=return_lse, **options)


def moe(
    x: Tensor,
    router_logits: Tensor,
    up: Tensor | Packed,
    down: Tensor | Packed,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    gate: Tensor | Packed | None = None,
    top_k: int | None = None,
    scoring: Literal["softmax", "sigmoid"] = "softmax",
    renormalize: bool = True,
    router_bias: Tensor | None = None,
    groups: int | None = None,
    top_groups: int | None = None,
    routed_scale: float = 1.0,
    expert_ids: Tensor | None = None,
    experts: int | None = None,
    first_expert: int | None = None,
    activation: Literal["silu", "gelu", "gelu_tanh", "relu"] = "silu",
    interleaved: bool = False,
    up_bias: Tensor | None = None,
    gate_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    gate_limit: float | None = None,
    gate_alpha: float = 1.0,
    up_offset: float = 0.0,
    up_scale: Tensor | None = None,
    gate_scale: Tensor | None = None,
    down_scale: Tensor | None = None,
    up_weights: int | None = None,
    down_weights: int | None = None,
    residual: Tensor | None = None,
    scratch: Tensor | None = None,
) -> Tensor:
    """Routes each token of x to `top_k` experts, and gives the weighted sum of their results.

    The weights are [experts, out features, in features], as tensors or PackedWeights. docs/moe.md has the details.
    """
    try:
        if any_packed(up, gate):
            up, gate, up_weights = packed_operands(up, gate, up_weights, False)
        if any_packed(down, None):
            down, _, down_weights = packed_operands(down, None, down_weights, False)
        made = 0
        if out is None:
            out = new(x, "x", None, out_dtype)
            made |= 16
        elif out_dtype is not None:
            check_out_dtype("moe", out, out_dtype)
        if (
            recorded := _run_moe(
                made,
                x,
                router_logits,
                up,
                down,
                out,
                gate,
                top_k,
                scoring,
                renormalize,
                router_bias,
                groups,
                top_groups,
                routed_scale,
                expert_ids,
                experts,
                first_expert,
                activation,
                interleaved,
                up_bias,
                gate_bias,
                down_bias,
                gate_limit,
                gate_alpha,
                up_offset,
                up_scale,
                gate_scale,
                down_scale,
                up_weights,
                down_weights,
                residual,
                scratch,
            )
        ) is not None:
            return recorded
    except STUMBLES as error:
        blame(moe, error, locals())
        raise
    return out


_run_moe = Operation(
    moe,
    "moe",
    "moe",
    6,
    224,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("router_logits", Kind.INPUT, 16, 8, False, None),
        Slot("up", Kind.INPUT, 24, 8, False, None),
        Slot("down", Kind.INPUT, 32, 8, False, None),
        Slot("out", Kind.OUTPUT, 40, 8, False, None),
        Slot("gate", Kind.INPUT, 104, 8, True, None),
        Slot("top_k", Kind.COUNT, 112, 8, True, None),
        Slot("scoring", Kind.CHOICE, 120, 8, False, {"softmax": 0, "sigmoid": 1}),
        Slot("renormalize", Kind.NEGATED_FLAG, 128, 8, False, None),
        Slot("router_bias", Kind.INPUT, 136, 8, True, None),
        Slot("groups", Kind.COUNT, 144, 8, True, None),
        Slot("top_groups", Kind.COUNT, 152, 8, True, None),
        Slot("routed_scale", Kind.FLOAT_POINTER, 160, 8, False, None),
        Slot("expert_ids", Kind.INPUT, 168, 8, True, None),
        Slot("experts", Kind.COUNT, 176, 8, True, None),
        Slot("first_expert", Kind.POSITION, 184, 8, True, None),
        Slot("activation", Kind.CHOICE, 192, 8, False, {"silu": 0, "gelu": 1, "gelu_tanh": 2, "relu": 3}),
        Slot("interleaved", Kind.FLAG, 200, 8, False, None),
        Slot("up_bias", Kind.INPUT, 208, 8, True, None),
        Slot("gate_bias", Kind.INPUT, 216, 8, True, None),
        Slot("down_bias", Kind.INPUT, 224, 8, True, None),
        Slot("gate_limit", Kind.FLOAT, 232, 8, True, None),
        Slot("gate_alpha", Kind.FLOAT_POINTER, 240, 8, False, None),
        Slot("up_offset", Kind.FLOAT, 248, 8, False, None),
        Slot("up_scale", Kind.INPUT, 256, 8, True, None),
        Slot("gate_scale", Kind.INPUT, 264, 8, True, None),
        Slot("down_scale", Kind.INPUT, 272, 8, True, None),
        Slot("up_weights", Kind.COUNT, 280, 8, True, None),
        Slot("down_weights", Kind.COUNT, 288, 8, True, None),
        Slot("residual", Kind.INPUT, 296, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 304, 8, True, None),
    ],
    is_differentiable=True,
).run


def prepare_moe(
    x: Tensor,
    router_logits: Tensor,
    up: Tensor | Packed,
    down: Tensor | Packed,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    **options: Any,
) -> int:
    """Compiles and loads what this call of moe() needs, and gives its bytes of scratch."""
    return prepared(moe, x, router_logits, up, down, out=out, out_dtype=out_dtype, **options)


def moe_backward(
    grad_out: Tensor,
    x: Tensor,
    router_logits: Tensor,
    up: Tensor | Packed,
    down: Tensor | Packed,
    *,
    gate: Tensor | Packed | None = None,
    top_k: int | None = None,
    scoring: Literal["softmax", "sigmoid"] = "softmax",
    renormalize: bool = True,
    router_bias: Tensor | None = None,
    groups: int | None = None,
    top_groups: int | None = None,
    routed_scale: float = 1.0,
    expert_ids: Tensor | None = None,
    experts: int | None = None,
    first_expert: int | None = None,
    activation: Literal["silu", "gelu", "gelu_tanh", "relu"] = "silu",
    interleaved: bool = False,
    up_bias: Tensor | None = None,
    gate_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    gate_limit: float | None = None,
    gate_alpha: float = 1.0,
    up_offset: float = 0.0,
    up_weights: int | None = None,
    down_weights: int | None = None,
    grad_x: Tensor | None = None,
    grad_router_logits: Tensor | None = None,
    grad_up: Tensor | None = None,
    grad_down: Tensor | None = None,
    grad_gate: Tensor | None = None,
    grad_up_bias: Tensor | None = None,
    grad_gate_bias: Tensor | None = None,
    grad_down_bias: Tensor | None = None,
    scratch: Tensor | None = None,
    wrt: Sequence[str] | None = None,
) -> tuple[Tensor, ...]:
    """Queues the gradients of moe(), from that of its result. It routes the tokens again. See docs/training.md."""
    try:
        if any_packed(up, gate):
            up, gate, up_weights = packed_operands(up, gate, up_weights, False)
        if any_packed(down, None):
            down, _, down_weights = packed_operands(down, None, down_weights, False)
        wrt = differentiated(
            "moe_backward",
            wrt,
            {
                "x": x,
                "router_logits": router_logits,
                "up": up,
                "down": down,
                "gate": gate,
                "up_bias": up_bias,
                "gate_bias": gate_bias,
                "down_bias": down_bias,
            },
        )
        made = 0
        if grad_x is None and "x" in wrt:
            grad_x = new(x, "x", None, None)
            made |= 67108864
        if grad_router_logits is None and "router_logits" in wrt:
            grad_router_logits = new(router_logits, "router_logits", None, None)
            made |= 134217728
        if grad_up is None and "up" in wrt:
            grad_up = new(up, "up", None, None)
            made |= 268435456
        if grad_down is None and "down" in wrt:
            grad_down = new(down, "down", None, None)
            made |= 536870912
        if grad_gate is None and "gate" in wrt:
            grad_gate = new(gate, "gate", None, None)
            made |= 1073741824
        if grad_up_bias is None and "up_bias" in wrt:
            grad_up_bias = new(up_bias, "up_bias", None, None)
            made |= 2147483648
        if grad_gate_bias is None and "gate_bias" in wrt:
            grad_gate_bias = new(gate_bias, "gate_bias", None, None)
            made |= 4294967296
        if grad_down_bias is None and "down_bias" in wrt:
            grad_down_bias = new(down_bias, "down_bias", None, None)
            made |= 8589934592
        _run_moe_backward(
            made,
            grad_out,
            x,
            router_logits,
            up,
            down,
            gate,
            top_k,
            scoring,
            renormalize,
            router_bias,
            groups,
            top_groups,
            routed_scale,
            expert_ids,
            experts,
            first_expert,
            activation,
            interleaved,
            up_bias,
            gate_bias,
            down_bias,
            gate_limit,
            gate_alpha,
            up_offset,
            up_weights,
            down_weights,
            grad_x,
            grad_router_logits,
            grad_up,
            grad_down,
            grad_gate,
            grad_up_bias,
            grad_gate_bias,
            grad_down_bias,
            scratch,
        )
    except STUMBLES as error:
        blame(moe_backward, error, locals())
        raise
    return picked(
        wrt,
        {
            "x": grad_x,
            "router_logits": grad_router_logits,
            "up": grad_up,
            "down": grad_down,
            "gate": grad_gate,
            "up_bias": grad_up_bias,
            "gate_bias": grad_gate_bias,
            "down_bias": grad_down_bias,
        },
    )


_run_moe_backward = Operation(
    moe_backward,
    "moe_backward",
    "moe_backward",
    6,
    256,
    [
        Slot("grad_out", Kind.INPUT, 8, 8, False, None),
        Slot("x", Kind.INPUT, 16, 8, False, None),
        Slot("router_logits", Kind.INPUT, 24, 8, False, None),
        Slot("up", Kind.INPUT, 32, 8, False, None),
        Slot("down", Kind.INPUT, 40, 8, False, None),
        Slot("gate", Kind.INPUT, 104, 8, True, None),
        Slot("top_k", Kind.COUNT, 112, 8, True, None),
        Slot("scoring", Kind.CHOICE, 120, 8, False, {"softmax": 0, "sigmoid": 1}),
        Slot("renormalize", Kind.NEGATED_FLAG, 128, 8, False, None),
        Slot("router_bias", Kind.INPUT, 136, 8, True, None),
        Slot("groups", Kind.COUNT, 144, 8, True, None),
        Slot("top_groups", Kind.COUNT, 152, 8, True, None),
        Slot("routed_scale", Kind.FLOAT_POINTER, 160, 8, False, None),
        Slot("expert_ids", Kind.INPUT, 168, 8, True, None),
        Slot("experts", Kind.COUNT, 176, 8, True, None),
        Slot("first_expert", Kind.POSITION, 184, 8, True, None),
        Slot("activation", Kind.CHOICE, 192, 8, False, {"silu": 0, "gelu": 1, "gelu_tanh": 2, "relu": 3}),
        Slot("interleaved", Kind.FLAG, 200, 8, False, None),
        Slot("up_bias", Kind.INPUT, 208, 8, True, None),
        Slot("gate_bias", Kind.INPUT, 216, 8, True, None),
        Slot("down_bias", Kind.INPUT, 224, 8, True, None),
        Slot("gate_limit", Kind.FLOAT, 232, 8, True, None),
        Slot("gate_alpha", Kind.FLOAT_POINTER, 240, 8, False, None),
        Slot("up_offset", Kind.FLOAT, 248, 8, False, None),
        Slot("up_weights", Kind.COUNT, 256, 8, True, None),
        Slot("down_weights", Kind.COUNT, 264, 8, True, None),
        Slot("grad_x", Kind.OUTPUT, 272, 8, True, None),
        Slot("grad_router_logits", Kind.OUTPUT, 280, 8, True, None),
        Slot("grad_up", Kind.OUTPUT, 288, 8, True, None),
        Slot("grad_down", Kind.OUTPUT, 296, 8, True, None),
        Slot("grad_gate", Kind.OUTPUT, 304, 8, True, None),
        Slot("grad_up_bias", Kind.OUTPUT, 312, 8, True, None),
        Slot("grad_gate_bias", Kind.OUTPUT, 320, 8, True, None),
        Slot("grad_down_bias", Kind.OUTPUT, 328, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 336, 8, True, None),
    ],
).run


def prepare_moe_backward(
    grad_out: Tensor, x: Tensor, router_logits: Tensor, up: Tensor | Packed, down: Tensor | Packed, **options: Any
) -> int:
    """Compiles and loads what this call of moe_backward() needs, and gives its bytes of scratch."""
    return prepared(moe_backward, grad_out, x, router_logits, up, down, **options)


def quantize(
    x: Tensor,
    format: Literal["tensor", "row", "column", "1x128", "128x128", "mx"] = "tensor",
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    scales: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Gives 8-bit values, e4m3 by default, and their scales. docs/eight-bit.md has the details."""
    try:
        made = 0
        if out is None:
            out = new(x, "x", None, out_dtype if out_dtype is not None else "float8_e4m3fn")
            made |= 4
        elif out_dtype is not None:
            check_out_dtype("quantize", out, out_dtype)
        if scales is None:
            scales = new(x, "x", scales_shape(x, format), "float8_e8m0fnu" if format == "mx" else "float32")
            made |= 8
        _run_quantize(made, x, format, out, scales)
    except STUMBLES as error:
        blame(quantize, error, locals())
        raise
    return out, scales


_run_quantize = Operation(
    quantize,
    "quantize",
    "quantize",
    5,
    0,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot(
            "format", Kind.CHOICE, 16, 8, False, {"tensor": 0, "row": 1, "column": 2, "1x128": 3, "128x128": 4, "mx": 5}
        ),
        Slot("out", Kind.OUTPUT, 24, 8, False, None),
        Slot("scales", Kind.OUTPUT, 32, 8, False, None),
    ],
).run


def prepare_quantize(
    x: Tensor,
    format: Literal["tensor", "row", "column", "1x128", "128x128", "mx"] = "tensor",
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    **options: Any,
) -> int:
    """Compiles and loads what this call of quantize() needs, and gives its bytes of scratch."""
    return prepared(quantize, x, format, out=out, out_dtype=out_dtype, **options)


def reduce(
    x: Tensor,
    op: Operator | str = "sum",
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    extras: Mapping[str, float] | None = None,
    offsets: Tensor | None = None,
    scratch: Tensor | None = None,
) -> Tensor:
    """One result for each row; or with offsets, for each segment of a one-dimensional x.

    A new result has the type of x, but 64 bits for a position, and for a sum or product of integers.
    """
    try:
        code, values = bind(op, Operator, extras, "reduce: the op")
        _refuse_narrowing = out is None and out_dtype is None
        made = 0
        if out is None:
            out = new(
                x,
                "x",
                x.shape[:-1] if offsets is None else segments_shape(offsets),
                out_dtype if out_dtype is not None else total_type(x, code),
            )
            made |= 2
        elif out_dtype is not None:
            check_out_dtype("reduce", out, out_dtype)
        _run_reduce(made, x, out, code, values, offsets, scratch, _refuse_narrowing)
    except STUMBLES as error:
        blame(reduce, error, locals())
        raise
    return out


_run_reduce = Operation(
    reduce,
    "reduce",
    "reduce",
    3,
    64,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("out", Kind.OUTPUT, 16, 8, False, None),
        Slot("op", Kind.CODE, 104, 8, False, None),
        Slot("extras", Kind.EXTRAS, 112, 8, True, None),
        Slot("offsets", Kind.INPUT, 128, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 136, 8, True, None),
        Slot("refuse_narrowing", Kind.FLAG, 152, 8, False, None),
    ],
).run


def prepare_reduce(
    x: Tensor, op: Operator | str = "sum", *, out: Tensor | None = None, out_dtype: Any = None, **options: Any
) -> int:
    """Compiles and loads what this call of reduce() needs, and gives its bytes of scratch."""
    return prepared(reduce, x, op, out=out, out_dtype=out_dtype, **options)


def rope(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    out: Tensor | None = None,
    positions: Tensor | None = None,
    interleaved: bool = False,
    inverse: bool = False,
) -> Tensor:
    """Rotates the first 2 * pairs columns of each head of x, and copies the rest. out may be x.
    x is [batch, heads, tokens, dim] or [tokens, heads, dim]. cos and sin are [rows, pairs]; or without positions,
    [tokens, pairs] or [batch, tokens, pairs].
    """
    try:
        made = 0
        if out is None:
            out = new(x, "x", None, None)
            made |= 8
        if (recorded := _run_rope(made, x, cos, sin, out, positions, interleaved, inverse)) is not None:
            return recorded
    except STUMBLES as error:
        blame(rope, error, locals())
        raise
    return out


_run_rope = Operation(
    rope,
    "rope",
    "rope",
    5,
    32,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("cos", Kind.INPUT, 16, 8, False, None),
        Slot("sin", Kind.INPUT, 24, 8, False, None),
        Slot("out", Kind.OUTPUT, 32, 8, False, None),
        Slot("positions", Kind.INPUT, 104, 8, True, None),
        Slot("interleaved", Kind.FLAG, 112, 8, False, None),
        Slot("inverse", Kind.FLAG, 120, 8, False, None),
    ],
    is_differentiable=True,
).run


def prepare_rope(x: Tensor, cos: Tensor, sin: Tensor, *, out: Tensor | None = None, **options: Any) -> int:
    """Compiles and loads what this call of rope() needs, and gives its bytes of scratch."""
    return prepared(rope, x, cos, sin, out=out, **options)


def rope_append_kv(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cos: Tensor,
    sin: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    key_lengths: Tensor,
    *,
    out: Tensor | None = None,
    positions: Tensor | None = None,
    interleaved: bool = False,
    q_weight: Tensor | None = None,
    k_weight: Tensor | None = None,
    eps: float = 1e-06,
    zero_centered: bool = False,
    offsets: Tensor | None = None,
    page_table: Tensor | None = None,
    cache_rows: Tensor | None = None,
    k_scale: Tensor | float | None = None,
    v_scale: Tensor | float | None = None,
) -> Tensor:
    """In one launch: an optional QK-norm, rope() of q into out, and append_kv() of the rotated k and of v.
    out may be q.
    """
    try:
        k_scale, k_value = tensor_or_number(k_scale)
        v_scale, v_value = tensor_or_number(v_scale)
        if k_scale is not None and not hasattr(k_scale, "__dlpack__"):
            check_argument(rope_append_kv, "k_scale", k_scale)
        if v_scale is not None and not hasattr(v_scale, "__dlpack__"):
            check_argument(rope_append_kv, "v_scale", v_scale)
        _k_scale_value = k_value
        _v_scale_value = v_value
        made = 0
        if out is None:
            out = new(q, "q", None, None)
            made |= 256
        _run_rope_append_kv(
            made,
            q,
            k,
            v,
            cos,
            sin,
            k_cache,
            v_cache,
            key_lengths,
            out,
            positions,
            interleaved,
            q_weight,
            k_weight,
            eps,
            zero_centered,
            offsets,
            page_table,
            cache_rows,
            k_scale,
            v_scale,
            _k_scale_value,
            _v_scale_value,
        )
    except STUMBLES as error:
        blame(rope_append_kv, error, locals())
        raise
    return out


_run_rope_append_kv = Operation(
    rope_append_kv,
    "rope_append_kv",
    "rope_append_kv",
    10,
    112,
    [
        Slot("q", Kind.INPUT, 8, 8, False, None),
        Slot("k", Kind.INPUT, 16, 8, False, None),
        Slot("v", Kind.INPUT, 24, 8, False, None),
        Slot("cos", Kind.INPUT, 32, 8, False, None),
        Slot("sin", Kind.INPUT, 40, 8, False, None),
        Slot("k_cache", Kind.OUTPUT, 48, 8, False, None),
        Slot("v_cache", Kind.OUTPUT, 56, 8, False, None),
        Slot("key_lengths", Kind.INPUT, 64, 8, False, None),
        Slot("out", Kind.OUTPUT, 72, 8, False, None),
        Slot("positions", Kind.INPUT, 104, 8, True, None),
        Slot("interleaved", Kind.FLAG, 112, 8, False, None),
        Slot("q_weight", Kind.INPUT, 120, 8, True, None),
        Slot("k_weight", Kind.INPUT, 128, 8, True, None),
        Slot("eps", Kind.FLOAT_POINTER, 136, 8, False, None),
        Slot("zero_centered", Kind.FLAG, 144, 8, False, None),
        Slot("offsets", Kind.INPUT, 152, 8, True, None),
        Slot("page_table", Kind.INPUT, 160, 8, True, None),
        Slot("cache_rows", Kind.INPUT, 168, 8, True, None),
        Slot("k_scale", Kind.INPUT, 176, 8, True, None),
        Slot("v_scale", Kind.INPUT, 184, 8, True, None),
        Slot("k_scale_value", Kind.FLOAT_POINTER, 192, 8, False, None),
        Slot("v_scale_value", Kind.FLOAT_POINTER, 200, 8, False, None),
    ],
).run


def prepare_rope_append_kv(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cos: Tensor,
    sin: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    key_lengths: Tensor,
    *,
    out: Tensor | None = None,
    **options: Any,
) -> int:
    """Compiles and loads what this call of rope_append_kv() needs, and gives its bytes of scratch."""
    return prepared(rope_append_kv, q, k, v, cos, sin, k_cache, v_cache, key_lengths, out=out, **options)


def softmax(x: Tensor, *, out: Tensor | None = None, out_dtype: Any = None) -> Tensor:
    """A row with nothing above minus infinity gives NaN."""
    try:
        made = 0
        if out is None:
            out = new(x, "x", None, out_dtype)
            made |= 2
        elif out_dtype is not None:
            check_out_dtype("softmax", out, out_dtype)
        if (recorded := _run_softmax(made, x, out)) is not None:
            return recorded
    except STUMBLES as error:
        blame(softmax, error, locals())
        raise
    return out


_run_softmax = Operation(
    softmax,
    "softmax",
    "softmax",
    3,
    0,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("out", Kind.OUTPUT, 16, 8, False, None),
    ],
    is_differentiable=True,
).run


def prepare_softmax(x: Tensor, *, out: Tensor | None = None, out_dtype: Any = None, **options: Any) -> int:
    """Compiles and loads what this call of softmax() needs, and gives its bytes of scratch."""
    return prepared(softmax, x, out=out, out_dtype=out_dtype, **options)


def rms_norm(
    x: Tensor,
    weight: Tensor | None = None,
    eps: float = 1e-06,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    residual: Tensor | None = None,
    sum: Tensor | None = None,
    quantize: Literal["row", "1x128"] | None = None,
    scales: Tensor | None = None,
    zero_centered: bool = False,
) -> Any:
    """With a residual, it normalises x + residual, and gives (out, that sum).

    With `quantize`, out is fp8, and its scales come last.
    """
    try:
        made = 0
        if out is None:
            out = new(
                x, "x", None, out_dtype if out_dtype is not None else None if quantize is None else "float8_e4m3fn"
            )
            made |= 2
        elif out_dtype is not None:
            check_out_dtype("rms_norm", out, out_dtype)
        if sum is None and residual is not None:
            sum = new(x, "x", None, None)
            made |= 32
        if scales is None and quantize is not None:
            scales = new(x, "x", row_scales_shape(x, quantize), "float32")
            made |= 128
        if (
            recorded := _run_rms_norm(made, x, out, weight, eps, residual, sum, quantize, scales, zero_centered)
        ) is not None:
            return recorded
    except STUMBLES as error:
        blame(rms_norm, error, locals())
        raise
    return (
        ((out, sum, scales) if quantize is not None else (out, sum))
        if residual is not None
        else ((out, scales) if quantize is not None else (out))
    )


_run_rms_norm = Operation(
    rms_norm,
    "rms_norm",
    "rms_norm",
    3,
    64,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("out", Kind.OUTPUT, 16, 8, False, None),
        Slot("weight", Kind.INPUT, 104, 8, True, None),
        Slot("eps", Kind.FLOAT_POINTER, 112, 8, False, None),
        Slot("residual", Kind.INPUT, 120, 8, True, None),
        Slot("sum", Kind.OUTPUT, 128, 8, True, None),
        Slot("quantize", Kind.CHOICE, 136, 8, True, {None: 0, "row": 1, "1x128": 2}),
        Slot("scales", Kind.OUTPUT, 144, 8, True, None),
        Slot("zero_centered", Kind.FLAG, 152, 8, False, None),
    ],
    is_differentiable=True,
).run


def prepare_rms_norm(
    x: Tensor,
    weight: Tensor | None = None,
    eps: float = 1e-06,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    **options: Any,
) -> int:
    """Compiles and loads what this call of rms_norm() needs, and gives its bytes of scratch."""
    return prepared(rms_norm, x, weight, eps, out=out, out_dtype=out_dtype, **options)


def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-05,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
) -> Tensor:
    """out = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias"""
    try:
        made = 0
        if out is None:
            out = new(x, "x", None, out_dtype)
            made |= 2
        elif out_dtype is not None:
            check_out_dtype("layer_norm", out, out_dtype)
        if (recorded := _run_layer_norm(made, x, out, weight, bias, eps)) is not None:
            return recorded
    except STUMBLES as error:
        blame(layer_norm, error, locals())
        raise
    return out


_run_layer_norm = Operation(
    layer_norm,
    "layer_norm",
    "layer_norm",
    3,
    32,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("out", Kind.OUTPUT, 16, 8, False, None),
        Slot("weight", Kind.INPUT, 104, 8, True, None),
        Slot("bias", Kind.INPUT, 112, 8, True, None),
        Slot("eps", Kind.FLOAT_POINTER, 120, 8, False, None),
    ],
    is_differentiable=True,
).run


def prepare_layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-05,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    **options: Any,
) -> int:
    """Compiles and loads what this call of layer_norm() needs, and gives its bytes of scratch."""
    return prepared(layer_norm, x, weight, bias, eps, out=out, out_dtype=out_dtype, **options)


def softmax_backward(
    grad_out: Tensor,
    out: Tensor,
    *,
    grad_x: Tensor | None = None,
    scratch: Tensor | None = None,
    wrt: Sequence[str] | None = None,
) -> tuple[Tensor, ...]:
    """grad_x = out * (grad_out - sum(out * grad_out)), where out is the result of softmax()."""
    try:
        wrt = differentiated("softmax_backward", wrt, {"x": out})
        made = 0
        if grad_x is None:
            grad_x = new(out, "out", None, None)
            made |= 4
        _run_softmax_backward(made, grad_out, out, grad_x, scratch)
    except STUMBLES as error:
        blame(softmax_backward, error, locals())
        raise
    return picked(wrt, {"x": grad_x})


_run_softmax_backward = Operation(
    softmax_backward,
    "softmax_backward",
    "softmax_backward",
    4,
    24,
    [
        Slot("grad_out", Kind.INPUT, 8, 8, False, None),
        Slot("out", Kind.INPUT, 16, 8, False, None),
        Slot("grad_x", Kind.OUTPUT, 24, 8, False, None),
        Slot("scratch", Kind.SCRATCH, 104, 8, True, None),
    ],
).run


def prepare_softmax_backward(grad_out: Tensor, out: Tensor, **options: Any) -> int:
    """Compiles and loads what this call of softmax_backward() needs, and gives its bytes of scratch."""
    return prepared(softmax_backward, grad_out, out, **options)


def rms_norm_backward(
    grad_out: Tensor,
    x: Tensor,
    weight: Tensor | None = None,
    eps: float = 1e-06,
    *,
    grad_x: Tensor | None = None,
    zero_centered: bool = False,
    grad_sum: Tensor | None = None,
    grad_weight: Tensor | None = None,
    scratch: Tensor | None = None,
    wrt: Sequence[str] | None = None,
) -> tuple[Tensor, ...]:
    """Queues the gradients of rms_norm().
    After a call with a residual, x is the sum, and grad_x is the gradient of both its terms.
    """
    try:
        wrt = differentiated("rms_norm_backward", wrt, {"x": x, "weight": weight})
        made = 0
        if grad_x is None:
            grad_x = new(x, "x", None, None)
            made |= 4
        if grad_weight is None and "weight" in wrt:
            grad_weight = new(weight, "weight", None, None)
            made |= 128
        _run_rms_norm_backward(made, grad_out, x, grad_x, weight, eps, zero_centered, grad_sum, grad_weight, scratch)
    except STUMBLES as error:
        blame(rms_norm_backward, error, locals())
        raise
    return picked(wrt, {"x": grad_x, "weight": grad_weight})


_run_rms_norm_backward = Operation(
    rms_norm_backward,
    "rms_norm_backward",
    "rms_norm_backward",
    4,
    64,
    [
        Slot("grad_out", Kind.INPUT, 8, 8, False, None),
        Slot("x", Kind.INPUT, 16, 8, False, None),
        Slot("grad_x", Kind.OUTPUT, 24, 8, False, None),
        Slot("weight", Kind.INPUT, 104, 8, True, None),
        Slot("eps", Kind.FLOAT_POINTER, 112, 8, False, None),
        Slot("zero_centered", Kind.FLAG, 120, 8, False, None),
        Slot("grad_sum", Kind.INPUT, 128, 8, True, None),
        Slot("grad_weight", Kind.OUTPUT, 136, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 144, 8, True, None),
    ],
).run


def prepare_rms_norm_backward(
    grad_out: Tensor, x: Tensor, weight: Tensor | None = None, eps: float = 1e-06, **options: Any
) -> int:
    """Compiles and loads what this call of rms_norm_backward() needs, and gives its bytes of scratch."""
    return prepared(rms_norm_backward, grad_out, x, weight, eps, **options)


def layer_norm_backward(
    grad_out: Tensor,
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-05,
    *,
    grad_x: Tensor | None = None,
    grad_weight: Tensor | None = None,
    grad_bias: Tensor | None = None,
    scratch: Tensor | None = None,
    wrt: Sequence[str] | None = None,
) -> tuple[Tensor, ...]:
    """Queues the gradients of layer_norm()."""
    try:
        wrt = differentiated("layer_norm_backward", wrt, {"x": x, "weight": weight, "bias": bias})
        made = 0
        if grad_x is None:
            grad_x = new(x, "x", None, None)
            made |= 4
        if grad_weight is None and "weight" in wrt:
            grad_weight = new(weight, "weight", None, None)
            made |= 64
        if grad_bias is None and "bias" in wrt:
            grad_bias = new(bias, "bias", None, None)
            made |= 128
        _run_layer_norm_backward(made, grad_out, x, grad_x, weight, bias, eps, grad_weight, grad_bias, scratch)
    except STUMBLES as error:
        blame(layer_norm_backward, error, locals())
        raise
    return picked(wrt, {"x": grad_x, "weight": grad_weight, "bias": grad_bias})


_run_layer_norm_backward = Operation(
    layer_norm_backward,
    "layer_norm_backward",
    "layer_norm_backward",
    4,
    64,
    [
        Slot("grad_out", Kind.INPUT, 8, 8, False, None),
        Slot("x", Kind.INPUT, 16, 8, False, None),
        Slot("grad_x", Kind.OUTPUT, 24, 8, False, None),
        Slot("weight", Kind.INPUT, 104, 8, True, None),
        Slot("bias", Kind.INPUT, 112, 8, True, None),
        Slot("eps", Kind.FLOAT_POINTER, 120, 8, False, None),
        Slot("grad_weight", Kind.OUTPUT, 128, 8, True, None),
        Slot("grad_bias", Kind.OUTPUT, 136, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 144, 8, True, None),
    ],
).run


def prepare_layer_norm_backward(
    grad_out: Tensor,
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-05,
    **options: Any,
) -> int:
    """Compiles and loads what this call of layer_norm_backward() needs, and gives its bytes of scratch."""
    return prepared(layer_norm_backward, grad_out, x, weight, bias, eps, **options)


def sample(
    logits: Tensor,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    temperature: Tensor | float | None = None,
    top_k: Tensor | int | None = None,
    top_p: Tensor | float | None = None,
    min_p: Tensor | float | None = None,
    seed: Tensor | int | None = None,
    counter: Tensor | None = None,
    logprobs: Tensor | None = None,
    return_logprobs: bool = False,
) -> Any:
    """A token for each row of logits, drawn from softmax(logits / temperature), cut by top_k, then top_p, then min_p.

    With return_logprobs, it gives (tokens, their log-probabilities).
    """
    try:
        if type(return_logprobs) is not bool:
            check_argument(sample, "return_logprobs", return_logprobs)
        temperature, temperature_value = tensor_or_number(temperature)
        top_k, top_k_value = tensor_or_count(top_k)
        top_p, top_p_value = tensor_or_number(top_p)
        min_p, min_p_value = tensor_or_number(min_p, 0.0)
        seed, seed_value = tensor_or_seed(seed)
        if temperature is not None and not hasattr(temperature, "__dlpack__"):
            check_argument(sample, "temperature", temperature)
        if top_k is not None and not hasattr(top_k, "__dlpack__"):
            check_argument(sample, "top_k", top_k)
        if top_p is not None and not hasattr(top_p, "__dlpack__"):
            check_argument(sample, "top_p", top_p)
        if min_p is not None and not hasattr(min_p, "__dlpack__"):
            check_argument(sample, "min_p", min_p)
        if seed is not None and not hasattr(seed, "__dlpack__"):
            check_argument(sample, "seed", seed)
        _temperature_value = temperature_value
        _top_k_value = top_k_value
        _top_p_value = top_p_value
        _min_p_value = min_p_value
        _seed_value = seed_value
        made = 0
        if out is None:
            out = new(logits, "logits", logits.shape[:-1], out_dtype if out_dtype is not None else "int64")
            made |= 2
        elif out_dtype is not None:
            check_out_dtype("sample", out, out_dtype)
        if logprobs is None and return_logprobs:
            logprobs = new(logits, "logits", logits.shape[:-1], "float32")
            made |= 256
        _run_sample(
            made,
            logits,
            out,
            temperature,
            top_k,
            top_p,
            min_p,
            seed,
            counter,
            logprobs,
            _temperature_value,
            _top_k_value,
            _top_p_value,
            _min_p_value,
            _seed_value,
        )
    except STUMBLES as error:
        blame(sample, error, locals())
        raise
    return (out, logprobs) if return_logprobs else (out)


_run_sample = Operation(
    sample,
    "sample",
    "sample",
    3,
    104,
    [
        Slot("logits", Kind.INPUT, 8, 8, False, None),
        Slot("out", Kind.OUTPUT, 16, 8, False, None),
        Slot("temperature", Kind.INPUT, 104, 8, True, None),
        Slot("top_k", Kind.INPUT, 112, 8, True, None),
        Slot("top_p", Kind.INPUT, 120, 8, True, None),
        Slot("min_p", Kind.INPUT, 128, 8, True, None),
        Slot("seed", Kind.INPUT, 136, 8, True, None),
        Slot("counter", Kind.OUTPUT, 144, 8, True, None),
        Slot("logprobs", Kind.OUTPUT, 152, 8, True, None),
        Slot("temperature_value", Kind.FLOAT_POINTER, 160, 8, False, None),
        Slot("top_k_value", Kind.COUNT, 168, 8, True, None),
        Slot("top_p_value", Kind.FLOAT_POINTER, 176, 8, False, None),
        Slot("min_p_value", Kind.FLOAT, 184, 8, False, None),
        Slot("seed_value", Kind.POSITION, 192, 8, True, None),
    ],
).run


def prepare_sample(
    logits: Tensor, *, out: Tensor | None = None, out_dtype: Any = None, return_logprobs: bool = False, **options: Any
) -> int:
    """Compiles and loads what this call of sample() needs, and gives its bytes of scratch."""
    return prepared(sample, logits, out=out, out_dtype=out_dtype, return_logprobs=return_logprobs, **options)


def scan(
    x: Tensor,
    op: Operator | str = "sum",
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    exclusive: bool = False,
    extras: Mapping[str, float] | None = None,
    offsets: Tensor | None = None,
    scratch: Tensor | None = None,
) -> Tensor:
    """It starts afresh in each row, or at each of the offsets. `out` may be x. A new result is typed as in reduce()."""
    try:
        code, values = bind(op, Operator, extras, "scan: the op")
        _refuse_narrowing = out is None and out_dtype is None
        made = 0
        if out is None:
            out = new(x, "x", None, out_dtype if out_dtype is not None else total_type(x, code))
            made |= 2
        elif out_dtype is not None:
            check_out_dtype("scan", out, out_dtype)
        _run_scan(made, x, out, code, exclusive, values, offsets, scratch, _refuse_narrowing)
    except STUMBLES as error:
        blame(scan, error, locals())
        raise
    return out


_run_scan = Operation(
    scan,
    "scan",
    "scan",
    3,
    72,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("out", Kind.OUTPUT, 16, 8, False, None),
        Slot("op", Kind.CODE, 104, 8, False, None),
        Slot("exclusive", Kind.FLAG, 112, 8, False, None),
        Slot("extras", Kind.EXTRAS, 120, 8, True, None),
        Slot("offsets", Kind.INPUT, 136, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 144, 8, True, None),
        Slot("refuse_narrowing", Kind.FLAG, 160, 8, False, None),
    ],
).run


def prepare_scan(
    x: Tensor, op: Operator | str = "sum", *, out: Tensor | None = None, out_dtype: Any = None, **options: Any
) -> int:
    """Compiles and loads what this call of scan() needs, and gives its bytes of scratch."""
    return prepared(scan, x, op, out=out, out_dtype=out_dtype, **options)


def sort(
    x: Tensor,
    *,
    out: tuple[Tensor, Tensor] | None = None,
    descending: bool = False,
    offsets: Tensor | None = None,
    scratch: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Each row or segment of x in order, and where in it each value came from. The sort is stable."""
    try:
        if out is not None and (type(out) is not tuple or len(out) != 2):
            check_argument(sort, "out", out)
        values: Any = out and out[0]
        indices: Any = out and out[1]
        made = 0
        if values is None:
            values = new(x, "x", None, None)
            made |= 2
        if indices is None:
            indices = new(x, "x", None, "int64")
            made |= 4
        _run_sort(made, x, values, indices, descending, offsets, scratch)
    except STUMBLES as error:
        blame(sort, error, locals())
        raise
    return values, indices


_run_sort = Operation(
    sort,
    "sort",
    "sort",
    4,
    40,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("values", Kind.OUTPUT, 16, 8, False, None),
        Slot("indices", Kind.OUTPUT, 24, 8, False, None),
        Slot("descending", Kind.FLAG, 104, 8, False, None),
        Slot("offsets", Kind.INPUT, 112, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 120, 8, True, None),
    ],
).run


def prepare_sort(x: Tensor, *, out: tuple[Tensor, Tensor] | None = None, **options: Any) -> int:
    """Compiles and loads what this call of sort() needs, and gives its bytes of scratch."""
    return prepared(sort, x, out=out, **options)


def sort_keys(
    x: Tensor,
    *,
    out: Tensor | None = None,
    descending: bool = False,
    offsets: Tensor | None = None,
    scratch: Tensor | None = None,
) -> Tensor:
    """out gets each row of x in order, and may be x."""
    try:
        made = 0
        if out is None:
            out = new(x, "x", None, None)
            made |= 2
        _run_sort_keys(made, x, out, descending, offsets, scratch)
    except STUMBLES as error:
        blame(sort_keys, error, locals())
        raise
    return out


_run_sort_keys = Operation(
    sort_keys,
    "sort_keys",
    "sort_keys",
    3,
    40,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("out", Kind.OUTPUT, 16, 8, False, None),
        Slot("descending", Kind.FLAG, 104, 8, False, None),
        Slot("offsets", Kind.INPUT, 112, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 120, 8, True, None),
    ],
).run


def prepare_sort_keys(x: Tensor, *, out: Tensor | None = None, **options: Any) -> int:
    """Compiles and loads what this call of sort_keys() needs, and gives its bytes of scratch."""
    return prepared(sort_keys, x, out=out, **options)


def sort_pairs(
    keys: Tensor,
    values: Tensor,
    *,
    out: tuple[Tensor, Tensor] | None = None,
    descending: bool = False,
    offsets: Tensor | None = None,
    scratch: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Sorts the keys, and moves each value with its key. The values have any type. Each output may be its input."""
    try:
        if out is not None and (type(out) is not tuple or len(out) != 2):
            check_argument(sort_pairs, "out", out)
        sorted_keys: Any = out and out[0]
        sorted_values: Any = out and out[1]
        made = 0
        if sorted_keys is None:
            sorted_keys = new(keys, "keys", None, None)
            made |= 4
        if sorted_values is None:
            sorted_values = new(values, "values", None, None)
            made |= 8
        _run_sort_pairs(made, keys, values, sorted_keys, sorted_values, descending, offsets, scratch)
    except STUMBLES as error:
        blame(sort_pairs, error, locals())
        raise
    return sorted_keys, sorted_values


_run_sort_pairs = Operation(
    sort_pairs,
    "sort_pairs",
    "sort_pairs",
    5,
    40,
    [
        Slot("keys", Kind.INPUT, 8, 8, False, None),
        Slot("values", Kind.INPUT, 16, 8, False, None),
        Slot("sorted_keys", Kind.OUTPUT, 24, 8, False, None),
        Slot("sorted_values", Kind.OUTPUT, 32, 8, False, None),
        Slot("descending", Kind.FLAG, 104, 8, False, None),
        Slot("offsets", Kind.INPUT, 112, 8, True, None),
        Slot("scratch", Kind.SCRATCH, 120, 8, True, None),
    ],
).run


def prepare_sort_pairs(
    keys: Tensor, values: Tensor, *, out: tuple[Tensor, Tensor] | None = None, **options: Any
) -> int:
    """Compiles and loads what this call of sort_pairs() needs, and gives its bytes of scratch."""
    return prepared(sort_pairs, keys, values, out=out, **options)


def top_k(
    x: Tensor,
    k: int,
    *,
    out: tuple[Tensor, Tensor] | None = None,
    largest: bool = True,
    sorted: bool = True,
    scratch: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The values and indices of the k largest, or smallest, of each row. The lowest index wins a tie."""
    try:
        if type(k) is not int:
            check_argument(top_k, "k", k)
        if out is not None and (type(out) is not tuple or len(out) != 2):
            check_argument(top_k, "out", out)
        shape = top_k_shape(x, k, out)
        values: Any = out and out[0]
        indices: Any = out and out[1]
        made = 0
        if values is None:
            values = new(x, "x", shape, None)
            made |= 2
        if indices is None:
            indices = new(x, "x", shape, "int64")
            made |= 4
        _run_top_k(made, x, values, indices, largest, sorted, scratch)
    except STUMBLES as error:
        blame(top_k, error, locals())
        raise
    return values, indices


_run_top_k = Operation(
    top_k,
    "top_k",
    "top_k",
    4,
    40,
    [
        Slot("x", Kind.INPUT, 8, 8, False, None),
        Slot("values", Kind.OUTPUT, 16, 8, False, None),
        Slot("indices", Kind.OUTPUT, 24, 8, False, None),
        Slot("largest", Kind.NEGATED_FLAG, 104, 8, False, None),
        Slot("sorted", Kind.NEGATED_FLAG, 112, 8, False, None),
        Slot("scratch", Kind.SCRATCH, 120, 8, True, None),
    ],
).run


def prepare_top_k(x: Tensor, k: int, *, out: tuple[Tensor, Tensor] | None = None, **options: Any) -> int:
    """Compiles and loads what this call of top_k() needs, and gives its bytes of scratch."""
    return prepared(top_k, x, k, out=out, **options)


def _pack_weights(
    values: Tensor,
    scales: Tensor,
    out: Tensor,
    checkpoint: Literal["gptq", "gptq_v2", "awq", "compressed_tensors", "modelopt", "gpt_oss"] = "gptq",
    *,
    layout: int | None = None,
    zeros: Tensor | None = None,
    group_indices: Tensor | None = None,
    global_scale: Tensor | None = None,
) -> None:
    """Queues the packing of a checkpoint's tensors, as they are stored."""
    try:
        made = 0
        _run_pack_weights(made, values, scales, out, checkpoint, layout, zeros, group_indices, global_scale)
    except STUMBLES as error:
        blame(_pack_weights, error, locals())
        raise


_run_pack_weights = Operation(
    _pack_weights,
    "pack_weights",
    "pack_weights",
    5,
    40,
    [
        Slot("values", Kind.INPUT, 8, 8, False, None),
        Slot("scales", Kind.INPUT, 16, 8, False, None),
        Slot("out", Kind.OUTPUT, 24, 8, False, None),
        Slot(
            "checkpoint",
            Kind.CHOICE,
            32,
            8,
            False,
            {"gptq": 0, "gptq_v2": 1, "awq": 2, "compressed_tensors": 3, "modelopt": 4, "gpt_oss": 5},
        ),
        Slot("layout", Kind.COUNT, 104, 8, True, None),
        Slot("zeros", Kind.INPUT, 112, 8, True, None),
        Slot("group_indices", Kind.INPUT, 120, 8, True, None),
        Slot("global_scale", Kind.INPUT, 128, 8, True, None),
    ],
).run


def _quantize_weights(weights: Tensor, out: Tensor, *, layout: int | None = None) -> None:
    """Queues the rounding to nearest of weights, [n, k] or [experts, n, k], and their packing."""
    try:
        made = 0
        _run_quantize_weights(made, weights, out, layout)
    except STUMBLES as error:
        blame(_quantize_weights, error, locals())
        raise


_run_quantize_weights = Operation(
    _quantize_weights,
    "quantize_weights",
    "quantize_weights",
    3,
    16,
    [
        Slot("weights", Kind.INPUT, 8, 8, False, None),
        Slot("out", Kind.OUTPUT, 16, 8, False, None),
        Slot("layout", Kind.COUNT, 104, 8, True, None),
    ],
).run


def _dequantize_weights(packed: Tensor, out: Tensor, *, layout: int | None = None) -> None:
    """Queues the filling of out, [n, k] or [experts, n, k], with what packed weights stand for."""
    try:
        made = 0
        _run_dequantize_weights(made, packed, out, layout)
    except STUMBLES as error:
        blame(_dequantize_weights, error, locals())
        raise


_run_dequantize_weights = Operation(
    _dequantize_weights,
    "dequantize_weights",
    "dequantize_weights",
    3,
    16,
    [
        Slot("packed", Kind.INPUT, 8, 8, False, None),
        Slot("out", Kind.OUTPUT, 16, 8, False, None),
        Slot("layout", Kind.COUNT, 104, 8, True, None),
    ],
).run
