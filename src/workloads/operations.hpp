// Written by scripts/generate from the schemas in src/ops. Do not edit.
#pragma once

#include "ops/append_kv/arguments.hpp"
#include "ops/attention/arguments.hpp"
#include "ops/bounds/arguments.hpp"
#include "ops/conditional/arguments.hpp"
#include "ops/cross_entropy/arguments.hpp"
#include "ops/find_if/arguments.hpp"
#include "ops/gemm/arguments.hpp"
#include "ops/gemm_backward/arguments.hpp"
#include "ops/linalg/arguments.hpp"
#include "ops/map/arguments.hpp"
#include "ops/merge_attention/arguments.hpp"
#include "ops/moe/arguments.hpp"
#include "ops/quantize/arguments.hpp"
#include "ops/reduce/arguments.hpp"
#include "ops/rope/arguments.hpp"
#include "ops/rows/arguments.hpp"
#include "ops/rows_backward/arguments.hpp"
#include "ops/sample/arguments.hpp"
#include "ops/scan/arguments.hpp"
#include "ops/sort/arguments.hpp"
#include "ops/top_k/arguments.hpp"
#include "ops/weights/arguments.hpp"

namespace tilemint::workloads {

struct Operation {
  std::string_view name;
  Problem (*parse)(const dispatch::Fields::Values&);
};

inline constexpr std::array operations{
    Operation{"append_kv", ops::parse_append_kv},
    Operation{"scatter_kv", ops::parse_scatter_kv},
    Operation{"attention", ops::parse_attention},
    Operation{"attention_backward", ops::parse_attention_backward},
    Operation{"lower_bound", ops::parse_lower_bound},
    Operation{"upper_bound", ops::parse_upper_bound},
    Operation{"conditional", ops::parse_conditional},
    Operation{"cross_entropy", ops::parse_cross_entropy},
    Operation{"find_if", ops::parse_find_if},
    Operation{"gemm", ops::parse_gemm},
    Operation{"grouped_gemm", ops::parse_grouped_gemm},
    Operation{"activation_backward", ops::parse_activation_backward},
    Operation{"sum_rows", ops::parse_sum_rows},
    Operation{"grouped_outer", ops::parse_grouped_outer},
    Operation{"cholesky", ops::parse_cholesky},
    Operation{"lu_factor", ops::parse_lu_factor},
    Operation{"geqrf", ops::parse_geqrf},
    Operation{"qr", ops::parse_qr},
    Operation{"solve_triangular", ops::parse_solve_triangular},
    Operation{"cholesky_solve", ops::parse_cholesky_solve},
    Operation{"lu_solve", ops::parse_lu_solve},
    Operation{"ormqr", ops::parse_ormqr},
    Operation{"map", ops::parse_map},
    Operation{"merge_attention", ops::parse_merge_attention},
    Operation{"moe", ops::parse_moe},
    Operation{"moe_backward", ops::parse_moe_backward},
    Operation{"quantize", ops::parse_quantize},
    Operation{"reduce", ops::parse_reduce},
    Operation{"rope", ops::parse_rope},
    Operation{"rope_append_kv", ops::parse_rope_append_kv},
    Operation{"softmax", ops::parse_softmax},
    Operation{"rms_norm", ops::parse_rms_norm},
    Operation{"layer_norm", ops::parse_layer_norm},
    Operation{"softmax_backward", ops::parse_softmax_backward},
    Operation{"rms_norm_backward", ops::parse_rms_norm_backward},
    Operation{"layer_norm_backward", ops::parse_layer_norm_backward},
    Operation{"sample", ops::parse_sample},
    Operation{"scan", ops::parse_scan},
    Operation{"sort", ops::parse_sort},
    Operation{"sort_keys", ops::parse_sort_keys},
    Operation{"sort_pairs", ops::parse_sort_pairs},
    Operation{"top_k", ops::parse_top_k},
    Operation{"pack_weights", ops::parse_pack_weights},
    Operation{"quantize_weights", ops::parse_quantize_weights},
    Operation{"dequantize_weights", ops::parse_dequantize_weights},
};

}  // namespace tilemint::workloads
