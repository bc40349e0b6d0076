# Written by scripts/generate from the schemas in src/ops. Do not edit.
"""The operators of torch.ops.tilemint."""

from . import _code, _operations
from ._torch_adapter import Code, Declaration

OPERATORS = [
    Declaration(
        "append_kv",
        "append_kv(Tensor k, Tensor v, Tensor(a!) k_cache, Tensor(b!) v_cache, Tensor key_lengths, *, Tensor? "
        "offsets=None, Tensor? page_table=None, Tensor? cache_rows=None, Tensor? k_scale=None, Tensor? "
        "v_scale=None) -> ()",
        _operations.append_kv,
        ("k", "v", "k_cache", "v_cache", "key_lengths"),
    ),
    Declaration(
        "scatter_kv",
        "scatter_kv(Tensor k, Tensor v, Tensor(a!) k_cache, Tensor(b!) v_cache, Tensor slots, *, Tensor? "
        "k_scale=None, Tensor? v_scale=None) -> ()",
        _operations.scatter_kv,
        ("k", "v", "k_cache", "v_cache", "slots"),
    ),
    Declaration(
        "attention",
        "attention(Tensor q, Tensor k, Tensor v, bool causal=False, float? scale=None, *, ScalarType? "
        "out_dtype=None, int? window=None, float? soft_cap=None, str score='', str mask='', str[]? names=None, "
        "Tensor[]? tensors=None, Scalar[]? numbers=None, str definitions='', Tensor? query_offsets=None, Tensor? "
        "key_offsets=None, Tensor? key_lengths=None, Tensor? page_table=None, int? window_left=None, int? "
        "window_right=None, int? chunk=None, str alignment='bottom_right', Tensor? attn_mask=None, Tensor? "
        "block_mask=None, int? mask_block=None, Tensor? sinks=None, Tensor? alibi_slopes=None, Tensor? "
        "q_scale=None, Tensor? k_scale=None, Tensor? v_scale=None, Tensor? cache_rows=None, Tensor? "
        "left_padding=None, bool batch_invariant=False, Tensor? schedule=None, float dropout=0.0, Tensor? "
        "seed=None) -> (Tensor)",
        _operations.attention,
        ("q", "k", "v", "causal", "scale"),
        code=Code("scoring", _code.Scoring, {"score": "", "mask": ""}, "extras"),
        fixed={"zero_outside": True},
        out_like="q",
        out_cols="v",
        renamed={"attn_mask": "mask"},
    ),
    Declaration(
        "attention_with_lse",
        "attention_with_lse(Tensor q, Tensor k, Tensor v, bool causal=False, float? scale=None, *, ScalarType? "
        "out_dtype=None, int? window=None, float? soft_cap=None, str score='', str mask='', str[]? names=None, "
        "Tensor[]? tensors=None, Scalar[]? numbers=None, str definitions='', Tensor? query_offsets=None, Tensor? "
        "key_offsets=None, Tensor? key_lengths=None, Tensor? page_table=None, int? window_left=None, int? "
        "window_right=None, int? chunk=None, str alignment='bottom_right', Tensor? attn_mask=None, Tensor? "
        "block_mask=None, int? mask_block=None, Tensor? sinks=None, Tensor? alibi_slopes=None, Tensor? "
        "q_scale=None, Tensor? k_scale=None, Tensor? v_scale=None, Tensor? cache_rows=None, Tensor? "
        "left_padding=None, bool batch_invariant=False, Tensor? schedule=None, float dropout=0.0, Tensor? "
        "seed=None) -> (Tensor, Tensor)",
        _operations.attention,
        ("q", "k", "v", "causal", "scale"),
        code=Code("scoring", _code.Scoring, {"score": "", "mask": ""}, "extras"),
        fixed={"zero_outside": True, "return_lse": True},
        out_like="q",
        out_cols="v",
        renamed={"attn_mask": "mask"},
    ),
    Declaration(
        "attention_backward",
        "attention_backward(Tensor grad_out, Tensor q, Tensor k, Tensor v, Tensor out, Tensor lse, bool "
        "causal=False, float? scale=None, *, int? window=None, int? window_left=None, int? window_right=None, int?"
        " chunk=None, str alignment='bottom_right', float? soft_cap=None, Tensor? query_offsets=None, Tensor? "
        "key_offsets=None, Tensor? key_lengths=None, Tensor? left_padding=None, Tensor? attn_mask=None, Tensor? "
        "block_mask=None, int? mask_block=None, Tensor? sinks=None, Tensor? alibi_slopes=None, float dropout=0.0, "
        "Tensor? seed=None, Tensor? grad_lse=None, bool any_order=False, str[]? wrt=None) -> Tensor[]",
        _operations.attention_backward,
        ("grad_out", "q", "k", "v", "out", "lse", "causal", "scale"),
        renamed={"attn_mask": "mask"},
        gradients={"q": ("grad_q", "q"), "k": ("grad_k", "k"), "v": ("grad_v", "v"), "sinks": ("grad_sinks", "sinks")},
    ),
    Declaration(
        "lower_bound",
        "lower_bound(Tensor sorted, Tensor values) -> (Tensor)",
        _operations.lower_bound,
        ("sorted", "values"),
    ),
    Declaration(
        "upper_bound",
        "upper_bound(Tensor sorted, Tensor values) -> (Tensor)",
        _operations.upper_bound,
        ("sorted", "values"),
    ),
    Declaration(
        "cross_entropy",
        "cross_entropy(Tensor logits, Tensor targets, *, str reduction='mean', int ignore_index=-100, float? "
        "soft_cap=None) -> (Tensor)",
        _operations.cross_entropy,
        ("logits", "targets"),
    ),
    Declaration(
        "cross_entropy_backward",
        "cross_entropy_backward(Tensor grad_out, Tensor logits, Tensor targets, *, str reduction='mean', int "
        "ignore_index=-100, float? soft_cap=None, str[]? wrt=None) -> Tensor[]",
        _operations.cross_entropy_backward,
        ("grad_out", "logits", "targets"),
        gradients={"logits": ("grad_logits", "logits")},
    ),
    Declaration(
        "linear_cross_entropy",
        "linear_cross_entropy(Tensor x, Tensor weight, Tensor targets, *, str reduction='mean', int "
        "ignore_index=-100, float? soft_cap=None) -> (Tensor)",
        _operations.linear_cross_entropy,
        ("x", "weight", "targets"),
    ),
    Declaration(
        "linear_cross_entropy_with_grad_x",
        "linear_cross_entropy_with_grad_x(Tensor x, Tensor weight, Tensor targets, *, str reduction='mean', int "
        "ignore_index=-100, float? soft_cap=None) -> (Tensor, Tensor)",
        _operations.linear_cross_entropy,
        ("x", "weight", "targets"),
        fixed={"return_grad_x": True},
    ),
    Declaration(
        "linear_cross_entropy_with_grads",
        "linear_cross_entropy_with_grads(Tensor x, Tensor weight, Tensor targets, *, str reduction='mean', int "
        "ignore_index=-100, float? soft_cap=None) -> (Tensor, Tensor, Tensor)",
        _operations.linear_cross_entropy,
        ("x", "weight", "targets"),
        fixed={"return_grad_x": True, "return_grad_weight": True},
    ),
    Declaration(
        "linear_cross_entropy_backward",
        "linear_cross_entropy_backward(Tensor grad_out, Tensor x, Tensor weight, Tensor targets, *, str "
        "reduction='mean', int ignore_index=-100, float? soft_cap=None, str[]? wrt=None) -> Tensor[]",
        _operations.linear_cross_entropy_backward,
        ("grad_out", "x", "weight", "targets"),
        gradients={"x": ("grad_x", "x"), "weight": ("grad_weight", "weight")},
    ),
    Declaration(
        "find_if",
        "find_if(Tensor x, str predicate, *, str[]? names=None, Scalar[]? numbers=None, str definitions='') -> "
        "(Tensor)",
        _operations.find_if,
        ("x", "predicate"),
        code=Code("predicate", _code.Expression, {"predicate": ""}, "extras"),
    ),
    Declaration(
        "gemm",
        "gemm(Tensor a, Tensor b, *, ScalarType? out_dtype=None, float alpha=1.0, float? beta=None, Tensor? "
        "c=None, Tensor? bias=None, str? activation=None, Tensor? gate=None, Tensor? gate_bias=None, Tensor? "
        "residual=None, str epilogue='', str[]? names=None, Tensor[]? tensors=None, Scalar[]? numbers=None, str "
        "definitions='', bool tf32=False, bool batch_invariant=False, Tensor? scale_a=None, Tensor? scale_b=None, "
        "Tensor? scale_gate=None, bool fast_sums=False, bool emulate=False, int? scratch_limit=None, int? "
        "weights=None, Tensor? norm_weight=None, float norm_eps=1e-06, bool norm_zero_centered=False, bool "
        "constant_weights=False) -> (Tensor)",
        _operations.gemm,
        ("a", "b"),
        code=Code("epilogue", _code.Epilogue, {"epilogue": ""}, "extras"),
    ),
    Declaration(
        "gemm_with_scales",
        "gemm_with_scales(Tensor a, Tensor b, *, ScalarType? out_dtype=None, float alpha=1.0, float? beta=None, "
        "Tensor? c=None, Tensor? bias=None, str? activation=None, Tensor? gate=None, Tensor? gate_bias=None, "
        "Tensor? residual=None, str epilogue='', str[]? names=None, Tensor[]? tensors=None, Scalar[]? "
        "numbers=None, str definitions='', bool tf32=False, bool batch_invariant=False, Tensor? scale_a=None, "
        "Tensor? scale_b=None, Tensor? scale_gate=None, bool fast_sums=False, bool emulate=False, int? "
        "scratch_limit=None, int? weights=None, Tensor? norm_weight=None, float norm_eps=1e-06, bool "
        "norm_zero_centered=False, bool constant_weights=False) -> (Tensor, Tensor)",
        _operations.gemm,
        ("a", "b"),
        code=Code("epilogue", _code.Epilogue, {"epilogue": ""}, "extras"),
        fixed={"return_scales": True},
    ),
    Declaration(
        "grouped_gemm",
        "grouped_gemm(Tensor a, Tensor b, Tensor offsets, *, ScalarType? out_dtype=None, float alpha=1.0, float? "
        "beta=None, Tensor? c=None, Tensor? bias=None, str? activation=None, Tensor? gate=None, Tensor? "
        "gate_bias=None, Tensor? residual=None, str epilogue='', str[]? names=None, Tensor[]? tensors=None, "
        "Scalar[]? numbers=None, str definitions='', bool tf32=False, bool batch_invariant=False, Tensor? "
        "scale_a=None, Tensor? scale_b=None, Tensor? scale_gate=None, bool fast_sums=False, bool emulate=False, "
        "int? scratch_limit=None, int? weights=None, Tensor? norm_weight=None, float norm_eps=1e-06, bool "
        "norm_zero_centered=False, bool constant_weights=False) -> (Tensor)",
        _operations._grouped_gemm,
        ("a", "b", "offsets"),
        code=Code("epilogue", _code.Epilogue, {"epilogue": ""}, "extras"),
    ),
    Declaration(
        "grouped_gemm_with_scales",
        "grouped_gemm_with_scales(Tensor a, Tensor b, Tensor offsets, *, ScalarType? out_dtype=None, float "
        "alpha=1.0, float? beta=None, Tensor? c=None, Tensor? bias=None, str? activation=None, Tensor? gate=None, "
        "Tensor? gate_bias=None, Tensor? residual=None, str epilogue='', str[]? names=None, Tensor[]? "
        "tensors=None, Scalar[]? numbers=None, str definitions='', bool tf32=False, bool batch_invariant=False, "
        "Tensor? scale_a=None, Tensor? scale_b=None, Tensor? scale_gate=None, bool fast_sums=False, bool "
        "emulate=False, int? scratch_limit=None, int? weights=None, Tensor? norm_weight=None, float "
        "norm_eps=1e-06, bool norm_zero_centered=False, bool constant_weights=False) -> (Tensor, Tensor)",
        _operations._grouped_gemm,
        ("a", "b", "offsets"),
        code=Code("epilogue", _code.Epilogue, {"epilogue": ""}, "extras"),
        fixed={"return_scales": True},
    ),
    Declaration(
        "gemm_backward",
        "gemm_backward(Tensor grad_out, Tensor a, Tensor b, *, float alpha=1.0, float? beta=None, Tensor? c=None, "
        "Tensor? bias=None, str? activation=None, Tensor? gate=None, Tensor? gate_bias=None, Tensor? "
        "residual=None, bool tf32=False, int? weights=None, Tensor? norm_weight=None, float norm_eps=1e-06, bool "
        "norm_zero_centered=False, Tensor? value_before=None, Tensor? gate_before=None, str[]? wrt=None) -> "
        "Tensor[]",
        _operations.gemm_backward,
        ("grad_out", "a", "b"),
        gradients={
            "a": ("grad_a", "a"),
            "b": ("grad_b", "b"),
            "c": ("grad_c", "c"),
            "bias": ("grad_bias", "bias"),
            "gate": ("grad_gate", "gate"),
            "gate_bias": ("grad_gate_bias", "gate_bias"),
            "residual": ("grad_residual", "residual"),
            "norm_weight": ("grad_norm_weight", "norm_weight"),
        },
    ),
    Declaration(
        "grouped_gemm_backward",
        "grouped_gemm_backward(Tensor grad_out, Tensor a, Tensor b, Tensor offsets, *, float alpha=1.0, float? "
        "beta=None, Tensor? c=None, Tensor? bias=None, str? activation=None, Tensor? gate=None, Tensor? "
        "gate_bias=None, Tensor? residual=None, bool tf32=False, int? weights=None, Tensor? norm_weight=None, "
        "float norm_eps=1e-06, bool norm_zero_centered=False, Tensor? value_before=None, Tensor? gate_before=None,"
        " str[]? wrt=None) -> Tensor[]",
        _operations.grouped_gemm_backward,
        ("grad_out", "a", "b", "offsets"),
        gradients={
            "a": ("grad_a", "a"),
            "b": ("grad_b", "b"),
            "c": ("grad_c", "c"),
            "bias": ("grad_bias", "bias"),
            "gate": ("grad_gate", "gate"),
            "gate_bias": ("grad_gate_bias", "gate_bias"),
            "residual": ("grad_residual", "residual"),
            "norm_weight": ("grad_norm_weight", "norm_weight"),
        },
    ),
    Declaration(
        "cholesky",
        "cholesky(Tensor a, *, bool upper=False, bool check=True, bool emulate=False, int? scratch_limit=None) -> "
        "(Tensor)",
        _operations.cholesky,
        ("a",),
    ),
    Declaration(
        "cholesky_with_info",
        "cholesky_with_info(Tensor a, *, bool upper=False, bool emulate=False, int? scratch_limit=None) -> "
        "(Tensor, Tensor)",
        _operations.cholesky,
        ("a",),
        fixed={"return_info": True, "check": False},
    ),
    Declaration(
        "lu_factor",
        "lu_factor(Tensor a, *, bool check=True, bool emulate=False, int? scratch_limit=None) -> (Tensor, Tensor)",
        _operations.lu_factor,
        ("a",),
    ),
    Declaration(
        "lu_factor_with_info",
        "lu_factor_with_info(Tensor a, *, bool emulate=False, int? scratch_limit=None) -> (Tensor, Tensor, Tensor)",
        _operations.lu_factor,
        ("a",),
        fixed={"return_info": True, "check": False},
    ),
    Declaration(
        "geqrf",
        "geqrf(Tensor a, *, bool check=True, bool emulate=False, int? scratch_limit=None) -> (Tensor, Tensor)",
        _operations.geqrf,
        ("a",),
    ),
    Declaration(
        "geqrf_with_info",
        "geqrf_with_info(Tensor a, *, bool emulate=False, int? scratch_limit=None) -> (Tensor, Tensor, Tensor)",
        _operations.geqrf,
        ("a",),
        fixed={"return_info": True, "check": False},
    ),
    Declaration(
        "qr",
        "qr(Tensor a, str mode='reduced', *, bool check=True, bool emulate=False, int? scratch_limit=None) -> "
        "(Tensor, Tensor)",
        _operations.qr,
        ("a", "mode"),
    ),
    Declaration(
        "qr_with_info",
        "qr_with_info(Tensor a, str mode='reduced', *, bool emulate=False, int? scratch_limit=None) -> (Tensor, "
        "Tensor, Tensor)",
        _operations.qr,
        ("a", "mode"),
        fixed={"return_info": True, "check": False},
    ),
    Declaration(
        "solve_triangular",
        "solve_triangular(Tensor a, Tensor b, *, bool upper, bool left=True, bool unitriangular=False, bool "
        "check=True, bool emulate=False, int? scratch_limit=None) -> (Tensor)",
        _operations.solve_triangular,
        ("a", "b"),
    ),
    Declaration(
        "solve_triangular_with_info",
        "solve_triangular_with_info(Tensor a, Tensor b, *, bool upper, bool left=True, bool unitriangular=False, "
        "bool emulate=False, int? scratch_limit=None) -> (Tensor, Tensor)",
        _operations.solve_triangular,
        ("a", "b"),
        fixed={"return_info": True, "check": False},
    ),
    Declaration(
        "cholesky_solve",
        "cholesky_solve(Tensor b, Tensor factor, bool upper=False, *, bool emulate=False, int? scratch_limit=None)"
        " -> (Tensor)",
        _operations.cholesky_solve,
        ("b", "factor", "upper"),
    ),
    Declaration(
        "lu_solve",
        "lu_solve(Tensor lu, Tensor pivots, Tensor b, *, bool left=True, bool adjoint=False, bool emulate=False, "
        "int? scratch_limit=None) -> (Tensor)",
        _operations.lu_solve,
        ("lu", "pivots", "b"),
    ),
    Declaration(
        "ormqr",
        "ormqr(Tensor factors, Tensor tau, Tensor c, bool left=True, bool transpose=False, *, bool emulate=False, "
        "int? scratch_limit=None) -> (Tensor)",
        _operations.ormqr,
        ("factors", "tau", "c", "left", "transpose"),
    ),
    Declaration(
        "map",
        "map(str expression, str[] names, Tensor[] tensors, Scalar[]? numbers=None, *, str definitions='', "
        "ScalarType? out_dtype=None) -> (Tensor)",
        _operations._map,
        ("expression", "names", "tensors", "numbers"),
        code=Code("expression", _code.Expression, {"expression": ""}, "operands"),
    ),
    Declaration(
        "merge_attention",
        "merge_attention(Tensor outs, Tensor lses, *, ScalarType? out_dtype=None) -> (Tensor)",
        _operations.merge_attention,
        ("outs", "lses"),
    ),
    Declaration(
        "merge_attention_with_lse",
        "merge_attention_with_lse(Tensor outs, Tensor lses, *, ScalarType? out_dtype=None) -> (Tensor, Tensor)",
        _operations.merge_attention,
        ("outs", "lses"),
        fixed={"return_lse": True},
    ),
    Declaration(
        "moe",
        "moe(Tensor x, Tensor router_logits, Tensor up, Tensor down, *, ScalarType? out_dtype=None, Tensor? "
        "gate=None, int? top_k=None, str scoring='softmax', bool renormalize=True, Tensor? router_bias=None, int? "
        "groups=None, int? top_groups=None, float routed_scale=1.0, Tensor? expert_ids=None, int? experts=None, "
        "int? first_expert=None, str activation='silu', bool interleaved=False, Tensor? up_bias=None, Tensor? "
        "gate_bias=None, Tensor? down_bias=None, float? gate_limit=None, float gate_alpha=1.0, float "
        "up_offset=0.0, Tensor? up_scale=None, Tensor? gate_scale=None, Tensor? down_scale=None, int? "
        "up_weights=None, int? down_weights=None, Tensor? residual=None) -> (Tensor)",
        _operations.moe,
        ("x", "router_logits", "up", "down"),
    ),
    Declaration(
        "moe_backward",
        "moe_backward(Tensor grad_out, Tensor x, Tensor router_logits, Tensor up, Tensor down, *, Tensor? "
        "gate=None, int? top_k=None, str scoring='softmax', bool renormalize=True, Tensor? router_bias=None, int? "
        "groups=None, int? top_groups=None, float routed_scale=1.0, Tensor? expert_ids=None, int? experts=None, "
        "int? first_expert=None, str activation='silu', bool interleaved=False, Tensor? up_bias=None, Tensor? "
        "gate_bias=None, Tensor? down_bias=None, float? gate_limit=None, float gate_alpha=1.0, float "
        "up_offset=0.0, int? up_weights=None, int? down_weights=None, str[]? wrt=None) -> Tensor[]",
        _operations.moe_backward,
        ("grad_out", "x", "router_logits", "up", "down"),
        gradients={
            "x": ("grad_x", "x"),
            "router_logits": ("grad_router_logits", "router_logits"),
            "up": ("grad_up", "up"),
            "down": ("grad_down", "down"),
            "gate": ("grad_gate", "gate"),
            "up_bias": ("grad_up_bias", "up_bias"),
            "gate_bias": ("grad_gate_bias", "gate_bias"),
            "down_bias": ("grad_down_bias", "down_bias"),
        },
    ),
    Declaration(
        "quantize",
        "quantize(Tensor x, str format='tensor', *, ScalarType? out_dtype=None) -> (Tensor, Tensor)",
        _operations.quantize,
        ("x", "format"),
    ),
    Declaration(
        "reduce",
        "reduce(Tensor x, str op='sum', *, str identity='', str transform='', ScalarType? out_dtype=None, str[]? "
        "names=None, Scalar[]? numbers=None, str definitions='', Tensor? offsets=None) -> (Tensor)",
        _operations.reduce,
        ("x", "op"),
        code=Code("op", _code.Operator, {"op": "sum", "identity": "", "transform": ""}, "extras"),
    ),
    Declaration(
        "rope",
        "rope(Tensor x, Tensor cos, Tensor sin, *, Tensor? positions=None, bool interleaved=False, bool "
        "inverse=False) -> (Tensor)",
        _operations.rope,
        ("x", "cos", "sin"),
        out_like="x",
        out_cols="x",
    ),
    Declaration(
        "rope_append_kv",
        "rope_append_kv(Tensor q, Tensor k, Tensor v, Tensor cos, Tensor sin, Tensor(a!) k_cache, Tensor(b!) "
        "v_cache, Tensor key_lengths, *, Tensor? positions=None, bool interleaved=False, Tensor? q_weight=None, "
        "Tensor? k_weight=None, float eps=1e-06, bool zero_centered=False, Tensor? offsets=None, Tensor? "
        "page_table=None, Tensor? cache_rows=None, Tensor? k_scale=None, Tensor? v_scale=None) -> (Tensor)",
        _operations.rope_append_kv,
        ("q", "k", "v", "cos", "sin", "k_cache", "v_cache", "key_lengths"),
        out_like="q",
        out_cols="q",
    ),
    Declaration("softmax", "softmax(Tensor x, *, ScalarType? out_dtype=None) -> (Tensor)", _operations.softmax, ("x",)),
    Declaration(
        "rms_norm",
        "rms_norm(Tensor x, Tensor? weight=None, float eps=1e-06, *, ScalarType? out_dtype=None, bool "
        "zero_centered=False) -> (Tensor)",
        _operations.rms_norm,
        ("x", "weight", "eps"),
    ),
    Declaration(
        "add_rms_norm",
        "add_rms_norm(Tensor x, Tensor residual, Tensor? weight=None, float eps=1e-06, *, ScalarType? "
        "out_dtype=None, bool zero_centered=False) -> (Tensor, Tensor)",
        _operations.rms_norm,
        ("x", "residual", "weight", "eps"),
    ),
    Declaration(
        "rms_norm_with_scales",
        "rms_norm_with_scales(Tensor x, str quantize, Tensor? weight=None, float eps=1e-06, *, ScalarType? "
        "out_dtype=None, bool zero_centered=False) -> (Tensor, Tensor)",
        _operations.rms_norm,
        ("x", "quantize", "weight", "eps"),
    ),
    Declaration(
        "add_rms_norm_with_scales",
        "add_rms_norm_with_scales(Tensor x, Tensor residual, str quantize, Tensor? weight=None, float eps=1e-06, "
        "*, ScalarType? out_dtype=None, bool zero_centered=False) -> (Tensor, Tensor, Tensor)",
        _operations.rms_norm,
        ("x", "residual", "quantize", "weight", "eps"),
    ),
    Declaration(
        "layer_norm",
        "layer_norm(Tensor x, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, *, ScalarType? "
        "out_dtype=None) -> (Tensor)",
        _operations.layer_norm,
        ("x", "weight", "bias", "eps"),
    ),
    Declaration(
        "softmax_backward",
        "softmax_backward(Tensor grad_out, Tensor out, *, str[]? wrt=None) -> Tensor[]",
        _operations.softmax_backward,
        ("grad_out", "out"),
        gradients={"x": ("grad_x", "out")},
    ),
    Declaration(
        "rms_norm_backward",
        "rms_norm_backward(Tensor grad_out, Tensor x, Tensor? weight=None, float eps=1e-06, *, bool "
        "zero_centered=False, Tensor? grad_sum=None, str[]? wrt=None) -> Tensor[]",
        _operations.rms_norm_backward,
        ("grad_out", "x", "weight", "eps"),
        gradients={"x": ("grad_x", "x"), "weight": ("grad_weight", "weight")},
    ),
    Declaration(
        "layer_norm_backward",
        "layer_norm_backward(Tensor grad_out, Tensor x, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, "
        "*, str[]? wrt=None) -> Tensor[]",
        _operations.layer_norm_backward,
        ("grad_out", "x", "weight", "bias", "eps"),
        gradients={"x": ("grad_x", "x"), "weight": ("grad_weight", "weight"), "bias": ("grad_bias", "bias")},
    ),
    Declaration(
        "sample",
        "sample(Tensor logits, Tensor(a!) counter, *, ScalarType? out_dtype=None, Tensor? temperature=None, "
        "Tensor? top_k=None, Tensor? top_p=None, Tensor? min_p=None, Tensor? seed=None) -> (Tensor)",
        _operations.sample,
        ("logits", "counter"),
    ),
    Declaration(
        "sample_with_logprobs",
        "sample_with_logprobs(Tensor logits, Tensor(a!) counter, *, ScalarType? out_dtype=None, Tensor? "
        "temperature=None, Tensor? top_k=None, Tensor? top_p=None, Tensor? min_p=None, Tensor? seed=None) -> "
        "(Tensor, Tensor)",
        _operations.sample,
        ("logits", "counter"),
        fixed={"return_logprobs": True},
    ),
    Declaration(
        "scan",
        "scan(Tensor x, str op='sum', *, str identity='', str transform='', ScalarType? out_dtype=None, bool "
        "exclusive=False, str[]? names=None, Scalar[]? numbers=None, str definitions='', Tensor? offsets=None) -> "
        "(Tensor)",
        _operations.scan,
        ("x", "op"),
        code=Code("op", _code.Operator, {"op": "sum", "identity": "", "transform": ""}, "extras"),
    ),
    Declaration(
        "sort",
        "sort(Tensor x, *, bool descending=False, Tensor? offsets=None) -> (Tensor, Tensor)",
        _operations.sort,
        ("x",),
    ),
    Declaration(
        "sort_keys",
        "sort_keys(Tensor x, *, bool descending=False, Tensor? offsets=None) -> (Tensor)",
        _operations.sort_keys,
        ("x",),
    ),
    Declaration(
        "sort_pairs",
        "sort_pairs(Tensor keys, Tensor values, *, bool descending=False, Tensor? offsets=None) -> (Tensor, Tensor)",
        _operations.sort_pairs,
        ("keys", "values"),
    ),
    Declaration(
        "top_k",
        "top_k(Tensor x, SymInt k, *, bool largest=True, bool sorted=True) -> (Tensor, Tensor)",
        _operations.top_k,
        ("x", "k"),
    ),
]
