// Written by scripts/generate from the schemas in src/ops. Do not edit.
#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

template <class F>
static tilemint_status with_append_kv_arguments(tilemint_stream stream, const tilemint_tensor* k,
                                                const tilemint_tensor* v, const tilemint_tensor* k_cache,
                                                const tilemint_tensor* v_cache, const tilemint_tensor* key_lengths,
                                                const tilemint_append_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "append_kv");
    const auto given = read_options(options, "tilemint_append_options");
    const auto& read_k = read(k, "k");
    const auto& read_v = read(v, "v");
    const auto& read_k_cache = read(k_cache, "k_cache");
    const auto& read_v_cache = read(v_cache, "v_cache");
    const auto& read_key_lengths = read(key_lengths, "key_lengths");
    f(read.stream, read_k, read_v, read_k_cache, read_v_cache, read_key_lengths,
      AppendOptions{.offsets = read.if_given(given.offsets, "offsets"),
                    .page_table = read.if_given(given.page_table, "page_table"),
                    .cache_rows = read.if_given(given.cache_rows, "cache_rows"),
                    .k_scale = read.if_given(given.k_scale, "k_scale"),
                    .v_scale = read.if_given(given.v_scale, "v_scale"),
                    .k_scale_value = given.k_scale_value == nullptr ? 1.0 : *given.k_scale_value,
                    .v_scale_value = given.v_scale_value == nullptr ? 1.0 : *given.v_scale_value});
  });
}

tilemint_status tilemint_append_kv(tilemint_stream stream, const tilemint_tensor* k, const tilemint_tensor* v,
                                   const tilemint_tensor* k_cache, const tilemint_tensor* v_cache,
                                   const tilemint_tensor* key_lengths, const tilemint_append_options* options) {
  return with_append_kv_arguments(stream, k, v, k_cache, v_cache, key_lengths, options,
                                  [](const auto&... all) { tilemint::append_kv(all...); });
}

tilemint_status tilemint_append_kv_prepare(tilemint_stream stream, const tilemint_tensor* k, const tilemint_tensor* v,
                                           const tilemint_tensor* k_cache, const tilemint_tensor* v_cache,
                                           const tilemint_tensor* key_lengths, const tilemint_append_options* options,
                                           size_t* scratch_bytes) {
  return with_append_kv_arguments(
      stream, k, v, k_cache, v_cache, key_lengths, options,
      [&](StreamRef on, const auto&... all) { prepare(append_kv_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_scatter_kv_arguments(tilemint_stream stream, const tilemint_tensor* k,
                                                 const tilemint_tensor* v, const tilemint_tensor* k_cache,
                                                 const tilemint_tensor* v_cache, const tilemint_tensor* slots,
                                                 const tilemint_scatter_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "scatter_kv");
    const auto given = read_options(options, "tilemint_scatter_options");
    const auto& read_k = read(k, "k");
    const auto& read_v = read(v, "v");
    const auto& read_k_cache = read(k_cache, "k_cache");
    const auto& read_v_cache = read(v_cache, "v_cache");
    const auto& read_slots = read(slots, "slots");
    f(read.stream, read_k, read_v, read_k_cache, read_v_cache, read_slots,
      ScatterOptions{.k_scale = read.if_given(given.k_scale, "k_scale"),
                     .v_scale = read.if_given(given.v_scale, "v_scale"),
                     .k_scale_value = given.k_scale_value == nullptr ? 1.0 : *given.k_scale_value,
                     .v_scale_value = given.v_scale_value == nullptr ? 1.0 : *given.v_scale_value});
  });
}

tilemint_status tilemint_scatter_kv(tilemint_stream stream, const tilemint_tensor* k, const tilemint_tensor* v,
                                    const tilemint_tensor* k_cache, const tilemint_tensor* v_cache,
                                    const tilemint_tensor* slots, const tilemint_scatter_options* options) {
  return with_scatter_kv_arguments(stream, k, v, k_cache, v_cache, slots, options,
                                   [](const auto&... all) { tilemint::scatter_kv(all...); });
}

tilemint_status tilemint_scatter_kv_prepare(tilemint_stream stream, const tilemint_tensor* k, const tilemint_tensor* v,
                                            const tilemint_tensor* k_cache, const tilemint_tensor* v_cache,
                                            const tilemint_tensor* slots, const tilemint_scatter_options* options,
                                            size_t* scratch_bytes) {
  return with_scatter_kv_arguments(
      stream, k, v, k_cache, v_cache, slots, options,
      [&](StreamRef on, const auto&... all) { prepare(scatter_kv_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_attention_arguments(tilemint_stream stream, const tilemint_tensor* q,
                                                const tilemint_tensor* k, const tilemint_tensor* v,
                                                const tilemint_tensor* out, const tilemint_attention_options* options,
                                                F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "attention");
    const auto given = read_options(options, "tilemint_attention_options");
    const ArgumentList<max_extras> extra_list(given.extras, given.extra_count, read.stream.device(), read.call);
    const auto& read_q = read(q, "q");
    const auto& read_k = read(k, "k");
    const auto& read_v = read(v, "v");
    const auto& read_out = read(out, "out");
    f(read.stream, read_q, read_k, read_v, read_out,
      AttentionOptions{.scale = given.scale == nullptr ? std::nullopt : std::optional(*given.scale),
                       .causal = given.causal != 0,
                       .window = given.window,
                       .soft_cap = given.soft_cap,
                       .scoring = given.scoring == nullptr ? std::nullopt : std::optional(given.scoring->code),
                       .extras = extra_list.list(),
                       .lse = read.if_given(given.lse, "lse"),
                       .query_offsets = read.if_given(given.query_offsets, "query_offsets"),
                       .key_offsets = read.if_given(given.key_offsets, "key_offsets"),
                       .key_lengths = read.if_given(given.key_lengths, "key_lengths"),
                       .page_table = read.if_given(given.page_table, "page_table"),
                       .scratch = {given.scratch, given.scratch_bytes},
                       .zero_outside = given.zero_outside != 0,
                       .clear_lse_outside = given.clear_lse_outside != 0,
                       .window_left = given.window_left,
                       .window_right = given.window_right,
                       .chunk = given.chunk,
                       .alignment = read.choice<QueryAlignment>(given.alignment, TILEMINT_ALIGN_TOP_LEFT, "alignment"),
                       .mask = read.if_given(given.mask, "mask"),
                       .block_mask = read.if_given(given.block_mask, "block_mask"),
                       .mask_block = given.mask_block,
                       .sinks = read.if_given(given.sinks, "sinks"),
                       .alibi_slopes = read.if_given(given.alibi_slopes, "alibi_slopes"),
                       .q_scale = read.if_given(given.q_scale, "q_scale"),
                       .k_scale = read.if_given(given.k_scale, "k_scale"),
                       .v_scale = read.if_given(given.v_scale, "v_scale"),
                       .q_scale_value = given.q_scale_value == nullptr ? 1.0 : *given.q_scale_value,
                       .k_scale_value = given.k_scale_value == nullptr ? 1.0 : *given.k_scale_value,
                       .v_scale_value = given.v_scale_value == nullptr ? 1.0 : *given.v_scale_value,
                       .cache_rows = read.if_given(given.cache_rows, "cache_rows"),
                       .left_padding = read.if_given(given.left_padding, "left_padding"),
                       .batch_invariant = given.batch_invariant != 0,
                       .schedule = read.if_given(given.schedule, "schedule"),
                       .save_schedule = read.if_given(given.save_schedule, "save_schedule"),
                       .dropout = given.dropout,
                       .seed = read.if_given(given.seed, "seed"),
                       .seed_value = given.seed_value == nullptr ? std::nullopt : std::optional(*given.seed_value)});
  });
}

tilemint_status tilemint_attention(tilemint_stream stream, const tilemint_tensor* q, const tilemint_tensor* k,
                                   const tilemint_tensor* v, const tilemint_tensor* out,
                                   const tilemint_attention_options* options) {
  return with_attention_arguments(stream, q, k, v, out, options,
                                  [](const auto&... all) { tilemint::attention(all...); });
}

tilemint_status tilemint_attention_prepare(tilemint_stream stream, const tilemint_tensor* q, const tilemint_tensor* k,
                                           const tilemint_tensor* v, const tilemint_tensor* out,
                                           const tilemint_attention_options* options, size_t* scratch_bytes) {
  return with_attention_arguments(stream, q, k, v, out, options, [&](StreamRef on, const auto&... all) {
    prepare(attention_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_attention_backward_arguments(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                         const tilemint_tensor* q, const tilemint_tensor* k,
                                                         const tilemint_tensor* v, const tilemint_tensor* out,
                                                         const tilemint_tensor* lse, const tilemint_tensor* grad_q,
                                                         const tilemint_tensor* grad_k, const tilemint_tensor* grad_v,
                                                         const tilemint_attention_backward_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "attention_backward");
    const auto given = read_options(options, "tilemint_attention_backward_options");
    const auto& read_grad_out = read(grad_out, "grad_out");
    const auto& read_q = read(q, "q");
    const auto& read_k = read(k, "k");
    const auto& read_v = read(v, "v");
    const auto& read_out = read(out, "out");
    const auto& read_lse = read(lse, "lse");
    const auto& read_grad_q = read(grad_q, "grad_q");
    const auto& read_grad_k = read(grad_k, "grad_k");
    const auto& read_grad_v = read(grad_v, "grad_v");
    f(read.stream, read_grad_out, read_q, read_k, read_v, read_out, read_lse, read_grad_q, read_grad_k, read_grad_v,
      AttentionBackwardOptions{
          .scale = given.scale == nullptr ? std::nullopt : std::optional(*given.scale),
          .causal = given.causal != 0,
          .window = given.window,
          .window_left = given.window_left,
          .window_right = given.window_right,
          .chunk = given.chunk,
          .alignment = read.choice<QueryAlignment>(given.alignment, TILEMINT_ALIGN_TOP_LEFT, "alignment"),
          .soft_cap = given.soft_cap,
          .query_offsets = read.if_given(given.query_offsets, "query_offsets"),
          .key_offsets = read.if_given(given.key_offsets, "key_offsets"),
          .key_lengths = read.if_given(given.key_lengths, "key_lengths"),
          .left_padding = read.if_given(given.left_padding, "left_padding"),
          .mask = read.if_given(given.mask, "mask"),
          .block_mask = read.if_given(given.block_mask, "block_mask"),
          .mask_block = given.mask_block,
          .sinks = read.if_given(given.sinks, "sinks"),
          .alibi_slopes = read.if_given(given.alibi_slopes, "alibi_slopes"),
          .dropout = given.dropout,
          .seed = read.if_given(given.seed, "seed"),
          .seed_value = given.seed_value == nullptr ? std::nullopt : std::optional(*given.seed_value),
          .grad_lse = read.if_given(given.grad_lse, "grad_lse"),
          .grad_sinks = read.if_given(given.grad_sinks, "grad_sinks"),
          .any_order = given.any_order != 0,
          .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_attention_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                            const tilemint_tensor* q, const tilemint_tensor* k,
                                            const tilemint_tensor* v, const tilemint_tensor* out,
                                            const tilemint_tensor* lse, const tilemint_tensor* grad_q,
                                            const tilemint_tensor* grad_k, const tilemint_tensor* grad_v,
                                            const tilemint_attention_backward_options* options) {
  return with_attention_backward_arguments(stream, grad_out, q, k, v, out, lse, grad_q, grad_k, grad_v, options,
                                           [](const auto&... all) { tilemint::attention_backward(all...); });
}

tilemint_status tilemint_attention_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                    const tilemint_tensor* q, const tilemint_tensor* k,
                                                    const tilemint_tensor* v, const tilemint_tensor* out,
                                                    const tilemint_tensor* lse, const tilemint_tensor* grad_q,
                                                    const tilemint_tensor* grad_k, const tilemint_tensor* grad_v,
                                                    const tilemint_attention_backward_options* options,
                                                    size_t* scratch_bytes) {
  return with_attention_backward_arguments(
      stream, grad_out, q, k, v, out, lse, grad_q, grad_k, grad_v, options,
      [&](StreamRef on, const auto&... all) { prepare(attention_backward_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_lower_bound_arguments(tilemint_stream stream, const tilemint_tensor* sorted,
                                                  const tilemint_tensor* values, const tilemint_tensor* out,
                                                  const tilemint_bounds_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "lower_bound");
    const auto given = read_options(options, "tilemint_bounds_options");
    const auto& read_sorted = read(sorted, "sorted");
    const auto& read_values = read(values, "values");
    const auto& read_out = read(out, "out");
    f(read.stream, read_sorted, read_values, read_out, BoundsOptions{.scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_lower_bound(tilemint_stream stream, const tilemint_tensor* sorted,
                                     const tilemint_tensor* values, const tilemint_tensor* out,
                                     const tilemint_bounds_options* options) {
  return with_lower_bound_arguments(stream, sorted, values, out, options,
                                    [](const auto&... all) { tilemint::lower_bound(all...); });
}

tilemint_status tilemint_lower_bound_prepare(tilemint_stream stream, const tilemint_tensor* sorted,
                                             const tilemint_tensor* values, const tilemint_tensor* out,
                                             const tilemint_bounds_options* options, size_t* scratch_bytes) {
  return with_lower_bound_arguments(stream, sorted, values, out, options, [&](StreamRef on, const auto&... all) {
    prepare(lower_bound_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_upper_bound_arguments(tilemint_stream stream, const tilemint_tensor* sorted,
                                                  const tilemint_tensor* values, const tilemint_tensor* out,
                                                  const tilemint_bounds_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "upper_bound");
    const auto given = read_options(options, "tilemint_bounds_options");
    const auto& read_sorted = read(sorted, "sorted");
    const auto& read_values = read(values, "values");
    const auto& read_out = read(out, "out");
    f(read.stream, read_sorted, read_values, read_out, BoundsOptions{.scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_upper_bound(tilemint_stream stream, const tilemint_tensor* sorted,
                                     const tilemint_tensor* values, const tilemint_tensor* out,
                                     const tilemint_bounds_options* options) {
  return with_upper_bound_arguments(stream, sorted, values, out, options,
                                    [](const auto&... all) { tilemint::upper_bound(all...); });
}

tilemint_status tilemint_upper_bound_prepare(tilemint_stream stream, const tilemint_tensor* sorted,
                                             const tilemint_tensor* values, const tilemint_tensor* out,
                                             const tilemint_bounds_options* options, size_t* scratch_bytes) {
  return with_upper_bound_arguments(stream, sorted, values, out, options, [&](StreamRef on, const auto&... all) {
    prepare(upper_bound_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_cross_entropy_arguments(tilemint_stream stream, const tilemint_tensor* logits,
                                                    const tilemint_tensor* targets, const tilemint_tensor* out,
                                                    const tilemint_cross_entropy_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "cross_entropy");
    const auto given = read_options(options, "tilemint_cross_entropy_options");
    const auto& read_logits = read(logits, "logits");
    const auto& read_targets = read(targets, "targets");
    const auto& read_out = read(out, "out");
    f(read.stream, read_logits, read_targets, read_out,
      CrossEntropyOptions{.reduction = read.choice<Reduction>(given.reduction, TILEMINT_REDUCTION_NONE, "reduction"),
                          .ignore_index = given.ignore_index == nullptr ? -100 : *given.ignore_index,
                          .soft_cap = given.soft_cap,
                          .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_cross_entropy(tilemint_stream stream, const tilemint_tensor* logits,
                                       const tilemint_tensor* targets, const tilemint_tensor* out,
                                       const tilemint_cross_entropy_options* options) {
  return with_cross_entropy_arguments(stream, logits, targets, out, options,
                                      [](const auto&... all) { tilemint::cross_entropy(all...); });
}

tilemint_status tilemint_cross_entropy_prepare(tilemint_stream stream, const tilemint_tensor* logits,
                                               const tilemint_tensor* targets, const tilemint_tensor* out,
                                               const tilemint_cross_entropy_options* options, size_t* scratch_bytes) {
  return with_cross_entropy_arguments(stream, logits, targets, out, options, [&](StreamRef on, const auto&... all) {
    prepare(cross_entropy_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_cross_entropy_backward_arguments(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                             const tilemint_tensor* logits,
                                                             const tilemint_tensor* targets,
                                                             const tilemint_tensor* grad_logits,
                                                             const tilemint_cross_entropy_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "cross_entropy_backward");
    const auto given = read_options(options, "tilemint_cross_entropy_options");
    const auto& read_grad_out = read(grad_out, "grad_out");
    const auto& read_logits = read(logits, "logits");
    const auto& read_targets = read(targets, "targets");
    const auto& read_grad_logits = read(grad_logits, "grad_logits");
    f(read.stream, read_grad_out, read_logits, read_targets, read_grad_logits,
      CrossEntropyOptions{.reduction = read.choice<Reduction>(given.reduction, TILEMINT_REDUCTION_NONE, "reduction"),
                          .ignore_index = given.ignore_index == nullptr ? -100 : *given.ignore_index,
                          .soft_cap = given.soft_cap,
                          .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_cross_entropy_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                const tilemint_tensor* logits, const tilemint_tensor* targets,
                                                const tilemint_tensor* grad_logits,
                                                const tilemint_cross_entropy_options* options) {
  return with_cross_entropy_backward_arguments(stream, grad_out, logits, targets, grad_logits, options,
                                               [](const auto&... all) { tilemint::cross_entropy_backward(all...); });
}

tilemint_status tilemint_cross_entropy_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                        const tilemint_tensor* logits, const tilemint_tensor* targets,
                                                        const tilemint_tensor* grad_logits,
                                                        const tilemint_cross_entropy_options* options,
                                                        size_t* scratch_bytes) {
  return with_cross_entropy_backward_arguments(
      stream, grad_out, logits, targets, grad_logits, options,
      [&](StreamRef on, const auto&... all) { prepare(cross_entropy_backward_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_linear_cross_entropy_arguments(tilemint_stream stream, const tilemint_tensor* x,
                                                           const tilemint_tensor* weight,
                                                           const tilemint_tensor* targets, const tilemint_tensor* out,
                                                           const tilemint_linear_cross_entropy_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "linear_cross_entropy");
    const auto given = read_options(options, "tilemint_linear_cross_entropy_options");
    const auto& read_x = read(x, "x");
    const auto& read_weight = read(weight, "weight");
    const auto& read_targets = read(targets, "targets");
    const auto& read_out = read(out, "out");
    f(read.stream, read_x, read_weight, read_targets, read_out,
      LinearCrossEntropyOptions{
          .reduction = read.choice<Reduction>(given.reduction, TILEMINT_REDUCTION_NONE, "reduction"),
          .ignore_index = given.ignore_index == nullptr ? -100 : *given.ignore_index,
          .soft_cap = given.soft_cap,
          .grad_x = read.if_given(given.grad_x, "grad_x"),
          .grad_weight = read.if_given(given.grad_weight, "grad_weight"),
          .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_linear_cross_entropy(tilemint_stream stream, const tilemint_tensor* x,
                                              const tilemint_tensor* weight, const tilemint_tensor* targets,
                                              const tilemint_tensor* out,
                                              const tilemint_linear_cross_entropy_options* options) {
  return with_linear_cross_entropy_arguments(stream, x, weight, targets, out, options,
                                             [](const auto&... all) { tilemint::linear_cross_entropy(all...); });
}

tilemint_status tilemint_linear_cross_entropy_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                      const tilemint_tensor* weight, const tilemint_tensor* targets,
                                                      const tilemint_tensor* out,
                                                      const tilemint_linear_cross_entropy_options* options,
                                                      size_t* scratch_bytes) {
  return with_linear_cross_entropy_arguments(
      stream, x, weight, targets, out, options,
      [&](StreamRef on, const auto&... all) { prepare(linear_cross_entropy_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_linear_cross_entropy_backward_arguments(
    tilemint_stream stream, const tilemint_tensor* grad_out, const tilemint_tensor* x, const tilemint_tensor* weight,
    const tilemint_tensor* targets, const tilemint_linear_cross_entropy_backward_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "linear_cross_entropy_backward");
    const auto given = read_options(options, "tilemint_linear_cross_entropy_backward_options");
    const auto& read_grad_out = read(grad_out, "grad_out");
    const auto& read_x = read(x, "x");
    const auto& read_weight = read(weight, "weight");
    const auto& read_targets = read(targets, "targets");
    f(read.stream, read_grad_out, read_x, read_weight, read_targets,
      LinearCrossEntropyBackwardOptions{
          .reduction = read.choice<Reduction>(given.reduction, TILEMINT_REDUCTION_NONE, "reduction"),
          .ignore_index = given.ignore_index == nullptr ? -100 : *given.ignore_index,
          .soft_cap = given.soft_cap,
          .grad_x = read.if_given(given.grad_x, "grad_x"),
          .grad_weight = read.if_given(given.grad_weight, "grad_weight"),
          .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_linear_cross_entropy_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                       const tilemint_tensor* x, const tilemint_tensor* weight,
                                                       const tilemint_tensor* targets,
                                                       const tilemint_linear_cross_entropy_backward_options* options) {
  return with_linear_cross_entropy_backward_arguments(
      stream, grad_out, x, weight, targets, options,
      [](const auto&... all) { tilemint::linear_cross_entropy_backward(all...); });
}

tilemint_status tilemint_linear_cross_entropy_backward_prepare(
    tilemint_stream stream, const tilemint_tensor* grad_out, const tilemint_tensor* x, const tilemint_tensor* weight,
    const tilemint_tensor* targets, const tilemint_linear_cross_entropy_backward_options* options,
    size_t* scratch_bytes) {
  return with_linear_cross_entropy_backward_arguments(
      stream, grad_out, x, weight, targets, options, [&](StreamRef on, const auto&... all) {
        prepare(linear_cross_entropy_backward_problem(all...), on, scratch_bytes);
      });
}

template <class F>
static tilemint_status with_find_if_arguments(tilemint_stream stream, const tilemint_tensor* x,
                                              tilemint_expression predicate, const tilemint_tensor* out,
                                              const tilemint_find_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "find_if");
    const auto given = read_options(options, "tilemint_find_options");
    const ArgumentList<max_extras> extra_list(given.extras, given.extra_count, read.stream.device(), read.call);
    const auto& read_x = read(x, "x");
    const auto& read_predicate = required(predicate, "predicate").code;
    const auto& read_out = read(out, "out");
    f(read.stream, read_x, read_predicate, read_out, FindOptions{.extras = extra_list.list()});
  });
}

tilemint_status tilemint_find_if(tilemint_stream stream, const tilemint_tensor* x, tilemint_expression predicate,
                                 const tilemint_tensor* out, const tilemint_find_options* options) {
  return with_find_if_arguments(stream, x, predicate, out, options,
                                [](const auto&... all) { tilemint::find_if(all...); });
}

tilemint_status tilemint_find_if_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                         tilemint_expression predicate, const tilemint_tensor* out,
                                         const tilemint_find_options* options, size_t* scratch_bytes) {
  return with_find_if_arguments(stream, x, predicate, out, options, [&](StreamRef on, const auto&... all) {
    prepare(find_if_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_gemm_arguments(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* b,
                                           const tilemint_tensor* out, const tilemint_gemm_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "gemm");
    const auto given = read_options(options, "tilemint_gemm_options");
    read.check_zero(given.reserved, "reserved");
    const ArgumentList<max_extras> extra_list(given.extras, given.extra_count, read.stream.device(), read.call);
    const auto& read_a = read(a, "a");
    const auto& read_b = read(b, "b");
    const auto& read_out = read(out, "out");
    f(read.stream, read_a, read_b, read_out,
      GemmOptions{.alpha = given.alpha == nullptr ? 1.0 : *given.alpha,
                  .beta = given.beta,
                  .c = read.if_given(given.c, "c"),
                  .bias = read.if_given(given.bias, "bias"),
                  .activation = read.choice<Activation>(given.activation, TILEMINT_ACTIVATION_SILU, "activation"),
                  .gate = read.if_given(given.gate, "gate"),
                  .gate_bias = read.if_given(given.gate_bias, "gate_bias"),
                  .residual = read.if_given(given.residual, "residual"),
                  .epilogue = given.epilogue == nullptr ? std::nullopt : std::optional(given.epilogue->code),
                  .extras = extra_list.list(),
                  .tf32 = given.tf32 != 0,
                  .batch_invariant = given.batch_invariant != 0,
                  .scratch = {given.scratch, given.scratch_bytes},
                  .scale_a = read.if_given(given.scale_a, "scale_a"),
                  .scale_b = read.if_given(given.scale_b, "scale_b"),
                  .scale_gate = read.if_given(given.scale_gate, "scale_gate"),
                  .fast_sums = given.fast_sums != 0,
                  .emulate = given.emulate != 0,
                  .scratch_limit = given.scratch_limit,
                  .moduli = read.if_given(given.moduli, "moduli"),
                  .zero_outside = given.zero_outside != 0,
                  .weights = given.weights,
                  .out_scales = read.if_given(given.out_scales, "out_scales"),
                  .norm_weight = read.if_given(given.norm_weight, "norm_weight"),
                  .norm_eps = given.norm_eps == nullptr ? 1e-06 : *given.norm_eps,
                  .norm_zero_centered = given.norm_zero_centered != 0,
                  .constant_weights = given.constant_weights != 0});
  });
}

tilemint_status tilemint_gemm(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* b,
                              const tilemint_tensor* out, const tilemint_gemm_options* options) {
  return with_gemm_arguments(stream, a, b, out, options, [](const auto&... all) { tilemint::gemm(all...); });
}

tilemint_status tilemint_gemm_prepare(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* b,
                                      const tilemint_tensor* out, const tilemint_gemm_options* options,
                                      size_t* scratch_bytes) {
  return with_gemm_arguments(stream, a, b, out, options, [&](StreamRef on, const auto&... all) {
    prepare(gemm_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_grouped_gemm_arguments(tilemint_stream stream, const tilemint_tensor* a,
                                                   const tilemint_tensor* b, const tilemint_tensor* offsets,
                                                   const tilemint_tensor* out, const tilemint_gemm_options* options,
                                                   F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "grouped_gemm");
    const auto given = read_options(options, "tilemint_gemm_options");
    read.check_zero(given.reserved, "reserved");
    const ArgumentList<max_extras> extra_list(given.extras, given.extra_count, read.stream.device(), read.call);
    const auto& read_a = read(a, "a");
    const auto& read_b = read(b, "b");
    const auto& read_offsets = read(offsets, "offsets");
    const auto& read_out = read(out, "out");
    f(read.stream, read_a, read_b, read_offsets, read_out,
      GemmOptions{.alpha = given.alpha == nullptr ? 1.0 : *given.alpha,
                  .beta = given.beta,
                  .c = read.if_given(given.c, "c"),
                  .bias = read.if_given(given.bias, "bias"),
                  .activation = read.choice<Activation>(given.activation, TILEMINT_ACTIVATION_SILU, "activation"),
                  .gate = read.if_given(given.gate, "gate"),
                  .gate_bias = read.if_given(given.gate_bias, "gate_bias"),
                  .residual = read.if_given(given.residual, "residual"),
                  .epilogue = given.epilogue == nullptr ? std::nullopt : std::optional(given.epilogue->code),
                  .extras = extra_list.list(),
                  .tf32 = given.tf32 != 0,
                  .batch_invariant = given.batch_invariant != 0,
                  .scratch = {given.scratch, given.scratch_bytes},
                  .scale_a = read.if_given(given.scale_a, "scale_a"),
                  .scale_b = read.if_given(given.scale_b, "scale_b"),
                  .scale_gate = read.if_given(given.scale_gate, "scale_gate"),
                  .fast_sums = given.fast_sums != 0,
                  .emulate = given.emulate != 0,
                  .scratch_limit = given.scratch_limit,
                  .moduli = read.if_given(given.moduli, "moduli"),
                  .zero_outside = given.zero_outside != 0,
                  .weights = given.weights,
                  .out_scales = read.if_given(given.out_scales, "out_scales"),
                  .norm_weight = read.if_given(given.norm_weight, "norm_weight"),
                  .norm_eps = given.norm_eps == nullptr ? 1e-06 : *given.norm_eps,
                  .norm_zero_centered = given.norm_zero_centered != 0,
                  .constant_weights = given.constant_weights != 0});
  });
}

tilemint_status tilemint_grouped_gemm(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* b,
                                      const tilemint_tensor* offsets, const tilemint_tensor* out,
                                      const tilemint_gemm_options* options) {
  return with_grouped_gemm_arguments(stream, a, b, offsets, out, options,
                                     [](const auto&... all) { tilemint::grouped_gemm(all...); });
}

tilemint_status tilemint_grouped_gemm_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                              const tilemint_tensor* b, const tilemint_tensor* offsets,
                                              const tilemint_tensor* out, const tilemint_gemm_options* options,
                                              size_t* scratch_bytes) {
  return with_grouped_gemm_arguments(stream, a, b, offsets, out, options, [&](StreamRef on, const auto&... all) {
    prepare(grouped_gemm_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_gemm_backward_arguments(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                    const tilemint_tensor* a, const tilemint_tensor* b,
                                                    const tilemint_gemm_backward_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "gemm_backward");
    const auto given = read_options(options, "tilemint_gemm_backward_options");
    const auto& read_grad_out = read(grad_out, "grad_out");
    const auto& read_a = read(a, "a");
    const auto& read_b = read(b, "b");
    f(read.stream, read_grad_out, read_a, read_b,
      GemmBackwardOptions{
          .alpha = given.alpha == nullptr ? 1.0 : *given.alpha,
          .beta = given.beta,
          .c = read.if_given(given.c, "c"),
          .bias = read.if_given(given.bias, "bias"),
          .activation = read.choice<Activation>(given.activation, TILEMINT_ACTIVATION_SILU, "activation"),
          .gate = read.if_given(given.gate, "gate"),
          .gate_bias = read.if_given(given.gate_bias, "gate_bias"),
          .residual = read.if_given(given.residual, "residual"),
          .tf32 = given.tf32 != 0,
          .weights = given.weights,
          .norm_weight = read.if_given(given.norm_weight, "norm_weight"),
          .norm_eps = given.norm_eps == nullptr ? 1e-06 : *given.norm_eps,
          .norm_zero_centered = given.norm_zero_centered != 0,
          .value_before = read.if_given(given.value_before, "value_before"),
          .gate_before = read.if_given(given.gate_before, "gate_before"),
          .grad_a = read.if_given(given.grad_a, "grad_a"),
          .grad_b = read.if_given(given.grad_b, "grad_b"),
          .grad_c = read.if_given(given.grad_c, "grad_c"),
          .grad_bias = read.if_given(given.grad_bias, "grad_bias"),
          .grad_gate = read.if_given(given.grad_gate, "grad_gate"),
          .grad_gate_bias = read.if_given(given.grad_gate_bias, "grad_gate_bias"),
          .grad_residual = read.if_given(given.grad_residual, "grad_residual"),
          .grad_norm_weight = read.if_given(given.grad_norm_weight, "grad_norm_weight"),
          .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_gemm_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                       const tilemint_tensor* a, const tilemint_tensor* b,
                                       const tilemint_gemm_backward_options* options) {
  return with_gemm_backward_arguments(stream, grad_out, a, b, options,
                                      [](const auto&... all) { tilemint::gemm_backward(all...); });
}

tilemint_status tilemint_gemm_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                               const tilemint_tensor* a, const tilemint_tensor* b,
                                               const tilemint_gemm_backward_options* options, size_t* scratch_bytes) {
  return with_gemm_backward_arguments(stream, grad_out, a, b, options, [&](StreamRef on, const auto&... all) {
    prepare(gemm_backward_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_grouped_gemm_backward_arguments(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                            const tilemint_tensor* a, const tilemint_tensor* b,
                                                            const tilemint_tensor* offsets,
                                                            const tilemint_gemm_backward_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "grouped_gemm_backward");
    const auto given = read_options(options, "tilemint_gemm_backward_options");
    const auto& read_grad_out = read(grad_out, "grad_out");
    const auto& read_a = read(a, "a");
    const auto& read_b = read(b, "b");
    const auto& read_offsets = read(offsets, "offsets");
    f(read.stream, read_grad_out, read_a, read_b, read_offsets,
      GemmBackwardOptions{
          .alpha = given.alpha == nullptr ? 1.0 : *given.alpha,
          .beta = given.beta,
          .c = read.if_given(given.c, "c"),
          .bias = read.if_given(given.bias, "bias"),
          .activation = read.choice<Activation>(given.activation, TILEMINT_ACTIVATION_SILU, "activation"),
          .gate = read.if_given(given.gate, "gate"),
          .gate_bias = read.if_given(given.gate_bias, "gate_bias"),
          .residual = read.if_given(given.residual, "residual"),
          .tf32 = given.tf32 != 0,
          .weights = given.weights,
          .norm_weight = read.if_given(given.norm_weight, "norm_weight"),
          .norm_eps = given.norm_eps == nullptr ? 1e-06 : *given.norm_eps,
          .norm_zero_centered = given.norm_zero_centered != 0,
          .value_before = read.if_given(given.value_before, "value_before"),
          .gate_before = read.if_given(given.gate_before, "gate_before"),
          .grad_a = read.if_given(given.grad_a, "grad_a"),
          .grad_b = read.if_given(given.grad_b, "grad_b"),
          .grad_c = read.if_given(given.grad_c, "grad_c"),
          .grad_bias = read.if_given(given.grad_bias, "grad_bias"),
          .grad_gate = read.if_given(given.grad_gate, "grad_gate"),
          .grad_gate_bias = read.if_given(given.grad_gate_bias, "grad_gate_bias"),
          .grad_residual = read.if_given(given.grad_residual, "grad_residual"),
          .grad_norm_weight = read.if_given(given.grad_norm_weight, "grad_norm_weight"),
          .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_grouped_gemm_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                               const tilemint_tensor* a, const tilemint_tensor* b,
                                               const tilemint_tensor* offsets,
                                               const tilemint_gemm_backward_options* options) {
  return with_grouped_gemm_backward_arguments(stream, grad_out, a, b, offsets, options,
                                              [](const auto&... all) { tilemint::grouped_gemm_backward(all...); });
}

tilemint_status tilemint_grouped_gemm_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                       const tilemint_tensor* a, const tilemint_tensor* b,
                                                       const tilemint_tensor* offsets,
                                                       const tilemint_gemm_backward_options* options,
                                                       size_t* scratch_bytes) {
  return with_grouped_gemm_backward_arguments(
      stream, grad_out, a, b, offsets, options,
      [&](StreamRef on, const auto&... all) { prepare(grouped_gemm_backward_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_cholesky_arguments(tilemint_stream stream, const tilemint_tensor* a,
                                               const tilemint_tensor* out, const tilemint_tensor* info,
                                               const tilemint_cholesky_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "cholesky");
    const auto given = read_options(options, "tilemint_cholesky_options");
    const auto& read_a = read(a, "a");
    const auto& read_out = read(out, "out");
    const auto& read_info = read.if_given(info, "info");
    f(read.stream, read_a, read_out, read_info,
      CholeskyOptions{.upper = given.upper != 0,
                      .check = given.check != 0,
                      .emulate = given.emulate != 0,
                      .scratch_limit = given.scratch_limit,
                      .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_cholesky(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* out,
                                  const tilemint_tensor* info, const tilemint_cholesky_options* options) {
  return with_cholesky_arguments(stream, a, out, info, options, [](const auto&... all) { tilemint::cholesky(all...); });
}

tilemint_status tilemint_cholesky_prepare(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* out,
                                          const tilemint_tensor* info, const tilemint_cholesky_options* options,
                                          size_t* scratch_bytes) {
  return with_cholesky_arguments(stream, a, out, info, options, [&](StreamRef on, const auto&... all) {
    prepare(cholesky_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_lu_factor_arguments(tilemint_stream stream, const tilemint_tensor* a,
                                                const tilemint_tensor* lu, const tilemint_tensor* pivots,
                                                const tilemint_tensor* info, const tilemint_factor_options* options,
                                                F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "lu_factor");
    const auto given = read_options(options, "tilemint_factor_options");
    const auto& read_a = read(a, "a");
    const auto& read_lu = read(lu, "lu");
    const auto& read_pivots = read(pivots, "pivots");
    const auto& read_info = read.if_given(info, "info");
    f(read.stream, read_a, read_lu, read_pivots, read_info,
      FactorOptions{.check = given.check != 0,
                    .emulate = given.emulate != 0,
                    .scratch_limit = given.scratch_limit,
                    .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_lu_factor(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* lu,
                                   const tilemint_tensor* pivots, const tilemint_tensor* info,
                                   const tilemint_factor_options* options) {
  return with_lu_factor_arguments(stream, a, lu, pivots, info, options,
                                  [](const auto&... all) { tilemint::lu_factor(all...); });
}

tilemint_status tilemint_lu_factor_prepare(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* lu,
                                           const tilemint_tensor* pivots, const tilemint_tensor* info,
                                           const tilemint_factor_options* options, size_t* scratch_bytes) {
  return with_lu_factor_arguments(stream, a, lu, pivots, info, options, [&](StreamRef on, const auto&... all) {
    prepare(lu_factor_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_geqrf_arguments(tilemint_stream stream, const tilemint_tensor* a,
                                            const tilemint_tensor* factors, const tilemint_tensor* tau,
                                            const tilemint_tensor* info, const tilemint_factor_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "geqrf");
    const auto given = read_options(options, "tilemint_factor_options");
    const auto& read_a = read(a, "a");
    const auto& read_factors = read(factors, "factors");
    const auto& read_tau = read(tau, "tau");
    const auto& read_info = read.if_given(info, "info");
    f(read.stream, read_a, read_factors, read_tau, read_info,
      FactorOptions{.check = given.check != 0,
                    .emulate = given.emulate != 0,
                    .scratch_limit = given.scratch_limit,
                    .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_geqrf(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* factors,
                               const tilemint_tensor* tau, const tilemint_tensor* info,
                               const tilemint_factor_options* options) {
  return with_geqrf_arguments(stream, a, factors, tau, info, options,
                              [](const auto&... all) { tilemint::geqrf(all...); });
}

tilemint_status tilemint_geqrf_prepare(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* factors,
                                       const tilemint_tensor* tau, const tilemint_tensor* info,
                                       const tilemint_factor_options* options, size_t* scratch_bytes) {
  return with_geqrf_arguments(stream, a, factors, tau, info, options, [&](StreamRef on, const auto&... all) {
    prepare(geqrf_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_qr_arguments(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* q,
                                         const tilemint_tensor* r, const tilemint_tensor* info,
                                         const tilemint_qr_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "qr");
    const auto given = read_options(options, "tilemint_qr_options");
    const auto& read_a = read(a, "a");
    const auto& read_q = read(q, "q");
    const auto& read_r = read(r, "r");
    const auto& read_info = read.if_given(info, "info");
    f(read.stream, read_a, read_q, read_r, read_info,
      QrOptions{.mode = read.choice<QrMode>(given.mode, TILEMINT_QR_R, "mode"),
                .check = given.check != 0,
                .emulate = given.emulate != 0,
                .scratch_limit = given.scratch_limit,
                .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_qr(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* q,
                            const tilemint_tensor* r, const tilemint_tensor* info, const tilemint_qr_options* options) {
  return with_qr_arguments(stream, a, q, r, info, options, [](const auto&... all) { tilemint::qr(all...); });
}

tilemint_status tilemint_qr_prepare(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* q,
                                    const tilemint_tensor* r, const tilemint_tensor* info,
                                    const tilemint_qr_options* options, size_t* scratch_bytes) {
  return with_qr_arguments(stream, a, q, r, info, options,
                           [&](StreamRef on, const auto&... all) { prepare(qr_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_solve_triangular_arguments(tilemint_stream stream, const tilemint_tensor* a,
                                                       const tilemint_tensor* b, const tilemint_tensor* out,
                                                       const tilemint_tensor* info,
                                                       const tilemint_solve_triangular_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "solve_triangular");
    const auto given = read_options(options, "tilemint_solve_triangular_options");
    const auto& read_a = read(a, "a");
    const auto& read_b = read(b, "b");
    const auto& read_out = read(out, "out");
    const auto& read_info = read.if_given(info, "info");
    f(read.stream, read_a, read_b, read_out, read_info,
      SolveTriangularOptions{.upper = given.upper != 0,
                             .left = given.right == 0,
                             .unitriangular = given.unitriangular != 0,
                             .check = given.check != 0,
                             .emulate = given.emulate != 0,
                             .scratch_limit = given.scratch_limit,
                             .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_solve_triangular(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* b,
                                          const tilemint_tensor* out, const tilemint_tensor* info,
                                          const tilemint_solve_triangular_options* options) {
  return with_solve_triangular_arguments(stream, a, b, out, info, options,
                                         [](const auto&... all) { tilemint::solve_triangular(all...); });
}

tilemint_status tilemint_solve_triangular_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                                  const tilemint_tensor* b, const tilemint_tensor* out,
                                                  const tilemint_tensor* info,
                                                  const tilemint_solve_triangular_options* options,
                                                  size_t* scratch_bytes) {
  return with_solve_triangular_arguments(stream, a, b, out, info, options, [&](StreamRef on, const auto&... all) {
    prepare(solve_triangular_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_cholesky_solve_arguments(tilemint_stream stream, const tilemint_tensor* b,
                                                     const tilemint_tensor* factor, const tilemint_tensor* out,
                                                     const tilemint_cholesky_solve_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "cholesky_solve");
    const auto given = read_options(options, "tilemint_cholesky_solve_options");
    const auto& read_b = read(b, "b");
    const auto& read_factor = read(factor, "factor");
    const auto& read_out = read(out, "out");
    f(read.stream, read_b, read_factor, read_out,
      CholeskySolveOptions{.upper = given.upper != 0,
                           .emulate = given.emulate != 0,
                           .scratch_limit = given.scratch_limit,
                           .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_cholesky_solve(tilemint_stream stream, const tilemint_tensor* b, const tilemint_tensor* factor,
                                        const tilemint_tensor* out, const tilemint_cholesky_solve_options* options) {
  return with_cholesky_solve_arguments(stream, b, factor, out, options,
                                       [](const auto&... all) { tilemint::cholesky_solve(all...); });
}

tilemint_status tilemint_cholesky_solve_prepare(tilemint_stream stream, const tilemint_tensor* b,
                                                const tilemint_tensor* factor, const tilemint_tensor* out,
                                                const tilemint_cholesky_solve_options* options, size_t* scratch_bytes) {
  return with_cholesky_solve_arguments(stream, b, factor, out, options, [&](StreamRef on, const auto&... all) {
    prepare(cholesky_solve_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_lu_solve_arguments(tilemint_stream stream, const tilemint_tensor* lu,
                                               const tilemint_tensor* pivots, const tilemint_tensor* b,
                                               const tilemint_tensor* out, const tilemint_lu_solve_options* options,
                                               F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "lu_solve");
    const auto given = read_options(options, "tilemint_lu_solve_options");
    const auto& read_lu = read(lu, "lu");
    const auto& read_pivots = read(pivots, "pivots");
    const auto& read_b = read(b, "b");
    const auto& read_out = read(out, "out");
    f(read.stream, read_lu, read_pivots, read_b, read_out,
      LuSolveOptions{.left = given.right == 0,
                     .adjoint = given.adjoint != 0,
                     .emulate = given.emulate != 0,
                     .scratch_limit = given.scratch_limit,
                     .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_lu_solve(tilemint_stream stream, const tilemint_tensor* lu, const tilemint_tensor* pivots,
                                  const tilemint_tensor* b, const tilemint_tensor* out,
                                  const tilemint_lu_solve_options* options) {
  return with_lu_solve_arguments(stream, lu, pivots, b, out, options,
                                 [](const auto&... all) { tilemint::lu_solve(all...); });
}

tilemint_status tilemint_lu_solve_prepare(tilemint_stream stream, const tilemint_tensor* lu,
                                          const tilemint_tensor* pivots, const tilemint_tensor* b,
                                          const tilemint_tensor* out, const tilemint_lu_solve_options* options,
                                          size_t* scratch_bytes) {
  return with_lu_solve_arguments(stream, lu, pivots, b, out, options, [&](StreamRef on, const auto&... all) {
    prepare(lu_solve_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_ormqr_arguments(tilemint_stream stream, const tilemint_tensor* factors,
                                            const tilemint_tensor* tau, const tilemint_tensor* c,
                                            const tilemint_tensor* out, const tilemint_ormqr_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "ormqr");
    const auto given = read_options(options, "tilemint_ormqr_options");
    const auto& read_factors = read(factors, "factors");
    const auto& read_tau = read(tau, "tau");
    const auto& read_c = read(c, "c");
    const auto& read_out = read(out, "out");
    f(read.stream, read_factors, read_tau, read_c, read_out,
      OrmqrOptions{.left = given.right == 0,
                   .transpose = given.transpose != 0,
                   .emulate = given.emulate != 0,
                   .scratch_limit = given.scratch_limit,
                   .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_ormqr(tilemint_stream stream, const tilemint_tensor* factors, const tilemint_tensor* tau,
                               const tilemint_tensor* c, const tilemint_tensor* out,
                               const tilemint_ormqr_options* options) {
  return with_ormqr_arguments(stream, factors, tau, c, out, options,
                              [](const auto&... all) { tilemint::ormqr(all...); });
}

tilemint_status tilemint_ormqr_prepare(tilemint_stream stream, const tilemint_tensor* factors,
                                       const tilemint_tensor* tau, const tilemint_tensor* c, const tilemint_tensor* out,
                                       const tilemint_ormqr_options* options, size_t* scratch_bytes) {
  return with_ormqr_arguments(stream, factors, tau, c, out, options, [&](StreamRef on, const auto&... all) {
    prepare(ormqr_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_map_arguments(tilemint_stream stream, tilemint_expression expression,
                                          const tilemint_argument* operands, size_t count, const tilemint_tensor* out,
                                          const tilemint_map_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "map");
    const auto given = read_options(options, "tilemint_map_options");
    const ArgumentList<max_extras> extra_list(operands, count, read.stream.device(), read.call);
    const auto& read_expression = required(expression, "expression").code;
    const auto& read_operands = extra_list.list();
    const auto& read_out = read(out, "out");
    f(read.stream, read_expression, read_operands, read_out,
      MapOptions{.refuse_narrowing = given.refuse_narrowing != 0});
  });
}

tilemint_status tilemint_map_with_options(tilemint_stream stream, tilemint_expression expression,
                                          const tilemint_argument* operands, size_t count, const tilemint_tensor* out,
                                          const tilemint_map_options* options) {
  return with_map_arguments(stream, expression, operands, count, out, options,
                            [](const auto&... all) { tilemint::map(all...); });
}

tilemint_status tilemint_map_with_options_prepare(tilemint_stream stream, tilemint_expression expression,
                                                  const tilemint_argument* operands, size_t count,
                                                  const tilemint_tensor* out, const tilemint_map_options* options,
                                                  size_t* scratch_bytes) {
  return with_map_arguments(stream, expression, operands, count, out, options,
                            [&](StreamRef on, const auto&... all) { prepare(map_problem(all...), on, scratch_bytes); });
}

tilemint_status tilemint_map(tilemint_stream stream, tilemint_expression expression, const tilemint_argument* operands,
                             size_t count, const tilemint_tensor* out) {
  return tilemint_map_with_options(stream, expression, operands, count, out, nullptr);
}

tilemint_status tilemint_map_prepare(tilemint_stream stream, tilemint_expression expression,
                                     const tilemint_argument* operands, size_t count, const tilemint_tensor* out,
                                     size_t* scratch_bytes) {
  return tilemint_map_with_options_prepare(stream, expression, operands, count, out, nullptr, scratch_bytes);
}

template <class F>
static tilemint_status with_merge_attention_arguments(tilemint_stream stream, const tilemint_tensor* outs,
                                                      const tilemint_tensor* lses, const tilemint_tensor* out,
                                                      const tilemint_tensor* lse, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "merge_attention");
    const auto& read_outs = read(outs, "outs");
    const auto& read_lses = read(lses, "lses");
    const auto& read_out = read(out, "out");
    const auto& read_lse = read.if_given(lse, "lse");
    f(read.stream, read_outs, read_lses, read_out, read_lse);
  });
}

tilemint_status tilemint_merge_attention(tilemint_stream stream, const tilemint_tensor* outs,
                                         const tilemint_tensor* lses, const tilemint_tensor* out,
                                         const tilemint_tensor* lse) {
  return with_merge_attention_arguments(stream, outs, lses, out, lse,
                                        [](const auto&... all) { tilemint::merge_attention(all...); });
}

tilemint_status tilemint_merge_attention_prepare(tilemint_stream stream, const tilemint_tensor* outs,
                                                 const tilemint_tensor* lses, const tilemint_tensor* out,
                                                 const tilemint_tensor* lse, size_t* scratch_bytes) {
  return with_merge_attention_arguments(stream, outs, lses, out, lse, [&](StreamRef on, const auto&... all) {
    prepare(merge_attention_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_moe_arguments(tilemint_stream stream, const tilemint_tensor* x,
                                          const tilemint_tensor* router_logits, const tilemint_tensor* up,
                                          const tilemint_tensor* down, const tilemint_tensor* out,
                                          const tilemint_moe_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "moe");
    const auto given = read_options(options, "tilemint_moe_options");
    const auto& read_x = read(x, "x");
    const auto& read_router_logits = read(router_logits, "router_logits");
    const auto& read_up = read(up, "up");
    const auto& read_down = read(down, "down");
    const auto& read_out = read(out, "out");
    f(read.stream, read_x, read_router_logits, read_up, read_down, read_out,
      MoeOptions{.gate = read.if_given(given.gate, "gate"),
                 .top_k = given.top_k,
                 .scoring = read.choice<RouterScoring>(given.scoring, TILEMINT_ROUTER_SIGMOID, "scoring"),
                 .renormalize = given.keep_scores == 0,
                 .router_bias = read.if_given(given.router_bias, "router_bias"),
                 .groups = given.groups,
                 .top_groups = given.top_groups,
                 .routed_scale = given.routed_scale == nullptr ? 1.0 : *given.routed_scale,
                 .expert_ids = read.if_given(given.expert_ids, "expert_ids"),
                 .experts = given.experts,
                 .first_expert = given.first_expert == nullptr ? std::nullopt : std::optional(*given.first_expert),
                 .activation = read.choice<ExpertActivation>(given.activation, TILEMINT_EXPERT_RELU, "activation"),
                 .interleaved = given.interleaved != 0,
                 .up_bias = read.if_given(given.up_bias, "up_bias"),
                 .gate_bias = read.if_given(given.gate_bias, "gate_bias"),
                 .down_bias = read.if_given(given.down_bias, "down_bias"),
                 .gate_limit = given.gate_limit,
                 .gate_alpha = given.gate_alpha == nullptr ? 1.0 : *given.gate_alpha,
                 .up_offset = given.up_offset,
                 .up_scale = read.if_given(given.up_scale, "up_scale"),
                 .gate_scale = read.if_given(given.gate_scale, "gate_scale"),
                 .down_scale = read.if_given(given.down_scale, "down_scale"),
                 .up_weights = given.up_weights,
                 .down_weights = given.down_weights,
                 .residual = read.if_given(given.residual, "residual"),
                 .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_moe(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* router_logits,
                             const tilemint_tensor* up, const tilemint_tensor* down, const tilemint_tensor* out,
                             const tilemint_moe_options* options) {
  return with_moe_arguments(stream, x, router_logits, up, down, out, options,
                            [](const auto&... all) { tilemint::moe(all...); });
}

tilemint_status tilemint_moe_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                     const tilemint_tensor* router_logits, const tilemint_tensor* up,
                                     const tilemint_tensor* down, const tilemint_tensor* out,
                                     const tilemint_moe_options* options, size_t* scratch_bytes) {
  return with_moe_arguments(stream, x, router_logits, up, down, out, options,
                            [&](StreamRef on, const auto&... all) { prepare(moe_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_moe_backward_arguments(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                   const tilemint_tensor* x, const tilemint_tensor* router_logits,
                                                   const tilemint_tensor* up, const tilemint_tensor* down,
                                                   const tilemint_moe_backward_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "moe_backward");
    const auto given = read_options(options, "tilemint_moe_backward_options");
    const auto& read_grad_out = read(grad_out, "grad_out");
    const auto& read_x = read(x, "x");
    const auto& read_router_logits = read(router_logits, "router_logits");
    const auto& read_up = read(up, "up");
    const auto& read_down = read(down, "down");
    f(read.stream, read_grad_out, read_x, read_router_logits, read_up, read_down,
      MoeBackwardOptions{
          .gate = read.if_given(given.gate, "gate"),
          .top_k = given.top_k,
          .scoring = read.choice<RouterScoring>(given.scoring, TILEMINT_ROUTER_SIGMOID, "scoring"),
          .renormalize = given.keep_scores == 0,
          .router_bias = read.if_given(given.router_bias, "router_bias"),
          .groups = given.groups,
          .top_groups = given.top_groups,
          .routed_scale = given.routed_scale == nullptr ? 1.0 : *given.routed_scale,
          .expert_ids = read.if_given(given.expert_ids, "expert_ids"),
          .experts = given.experts,
          .first_expert = given.first_expert == nullptr ? std::nullopt : std::optional(*given.first_expert),
          .activation = read.choice<ExpertActivation>(given.activation, TILEMINT_EXPERT_RELU, "activation"),
          .interleaved = given.interleaved != 0,
          .up_bias = read.if_given(given.up_bias, "up_bias"),
          .gate_bias = read.if_given(given.gate_bias, "gate_bias"),
          .down_bias = read.if_given(given.down_bias, "down_bias"),
          .gate_limit = given.gate_limit,
          .gate_alpha = given.gate_alpha == nullptr ? 1.0 : *given.gate_alpha,
          .up_offset = given.up_offset,
          .up_weights = given.up_weights,
          .down_weights = given.down_weights,
          .grad_x = read.if_given(given.grad_x, "grad_x"),
          .grad_router_logits = read.if_given(given.grad_router_logits, "grad_router_logits"),
          .grad_up = read.if_given(given.grad_up, "grad_up"),
          .grad_down = read.if_given(given.grad_down, "grad_down"),
          .grad_gate = read.if_given(given.grad_gate, "grad_gate"),
          .grad_up_bias = read.if_given(given.grad_up_bias, "grad_up_bias"),
          .grad_gate_bias = read.if_given(given.grad_gate_bias, "grad_gate_bias"),
          .grad_down_bias = read.if_given(given.grad_down_bias, "grad_down_bias"),
          .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_moe_backward(tilemint_stream stream, const tilemint_tensor* grad_out, const tilemint_tensor* x,
                                      const tilemint_tensor* router_logits, const tilemint_tensor* up,
                                      const tilemint_tensor* down, const tilemint_moe_backward_options* options) {
  return with_moe_backward_arguments(stream, grad_out, x, router_logits, up, down, options,
                                     [](const auto&... all) { tilemint::moe_backward(all...); });
}

tilemint_status tilemint_moe_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                              const tilemint_tensor* x, const tilemint_tensor* router_logits,
                                              const tilemint_tensor* up, const tilemint_tensor* down,
                                              const tilemint_moe_backward_options* options, size_t* scratch_bytes) {
  return with_moe_backward_arguments(
      stream, grad_out, x, router_logits, up, down, options,
      [&](StreamRef on, const auto&... all) { prepare(moe_backward_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_quantize_arguments(tilemint_stream stream, const tilemint_tensor* x, int32_t format,
                                               const tilemint_tensor* out, const tilemint_tensor* scales, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "quantize");
    const auto& read_x = read(x, "x");
    const auto& read_format = read.choice<ScaleFormat>(format, TILEMINT_SCALE_MX, "format");
    const auto& read_out = read(out, "out");
    const auto& read_scales = read(scales, "scales");
    f(read.stream, read_x, read_format, read_out, read_scales);
  });
}

tilemint_status tilemint_quantize(tilemint_stream stream, const tilemint_tensor* x, int32_t format,
                                  const tilemint_tensor* out, const tilemint_tensor* scales) {
  return with_quantize_arguments(stream, x, format, out, scales,
                                 [](const auto&... all) { tilemint::quantize(all...); });
}

tilemint_status tilemint_quantize_prepare(tilemint_stream stream, const tilemint_tensor* x, int32_t format,
                                          const tilemint_tensor* out, const tilemint_tensor* scales,
                                          size_t* scratch_bytes) {
  return with_quantize_arguments(stream, x, format, out, scales, [&](StreamRef on, const auto&... all) {
    prepare(quantize_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_reduce_arguments(tilemint_stream stream, const tilemint_tensor* x,
                                             const tilemint_tensor* out, const tilemint_reduce_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "reduce");
    const auto given = read_options(options, "tilemint_reduce_options");
    const ArgumentList<max_extras> extra_list(given.extras, given.extra_count, read.stream.device(), read.call);
    const auto& read_x = read(x, "x");
    const auto& read_out = read(out, "out");
    f(read.stream, read_x, read_out,
      ReduceOptions{.op = given.op == nullptr ? Operator() : given.op->code,
                    .extras = extra_list.list(),
                    .offsets = read.if_given(given.offsets, "offsets"),
                    .scratch = {given.scratch, given.scratch_bytes},
                    .refuse_narrowing = given.refuse_narrowing != 0});
  });
}

tilemint_status tilemint_reduce(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                const tilemint_reduce_options* options) {
  return with_reduce_arguments(stream, x, out, options, [](const auto&... all) { tilemint::reduce(all...); });
}

tilemint_status tilemint_reduce_prepare(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                        const tilemint_reduce_options* options, size_t* scratch_bytes) {
  return with_reduce_arguments(stream, x, out, options, [&](StreamRef on, const auto&... all) {
    prepare(reduce_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_rope_arguments(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* cos,
                                           const tilemint_tensor* sin, const tilemint_tensor* out,
                                           const tilemint_rope_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "rope");
    const auto given = read_options(options, "tilemint_rope_options");
    const auto& read_x = read(x, "x");
    const auto& read_cos = read(cos, "cos");
    const auto& read_sin = read(sin, "sin");
    const auto& read_out = read(out, "out");
    f(read.stream, read_x, read_cos, read_sin, read_out,
      RopeOptions{.positions = read.if_given(given.positions, "positions"),
                  .interleaved = given.interleaved != 0,
                  .inverse = given.inverse != 0});
  });
}

tilemint_status tilemint_rope(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* cos,
                              const tilemint_tensor* sin, const tilemint_tensor* out,
                              const tilemint_rope_options* options) {
  return with_rope_arguments(stream, x, cos, sin, out, options, [](const auto&... all) { tilemint::rope(all...); });
}

tilemint_status tilemint_rope_prepare(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* cos,
                                      const tilemint_tensor* sin, const tilemint_tensor* out,
                                      const tilemint_rope_options* options, size_t* scratch_bytes) {
  return with_rope_arguments(stream, x, cos, sin, out, options, [&](StreamRef on, const auto&... all) {
    prepare(rope_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_rope_append_kv_arguments(tilemint_stream stream, const tilemint_tensor* q,
                                                     const tilemint_tensor* k, const tilemint_tensor* v,
                                                     const tilemint_tensor* cos, const tilemint_tensor* sin,
                                                     const tilemint_tensor* k_cache, const tilemint_tensor* v_cache,
                                                     const tilemint_tensor* key_lengths, const tilemint_tensor* out,
                                                     const tilemint_rope_append_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "rope_append_kv");
    const auto given = read_options(options, "tilemint_rope_append_options");
    const auto& read_q = read(q, "q");
    const auto& read_k = read(k, "k");
    const auto& read_v = read(v, "v");
    const auto& read_cos = read(cos, "cos");
    const auto& read_sin = read(sin, "sin");
    const auto& read_k_cache = read(k_cache, "k_cache");
    const auto& read_v_cache = read(v_cache, "v_cache");
    const auto& read_key_lengths = read(key_lengths, "key_lengths");
    const auto& read_out = read(out, "out");
    f(read.stream, read_q, read_k, read_v, read_cos, read_sin, read_k_cache, read_v_cache, read_key_lengths, read_out,
      RopeAppendOptions{.positions = read.if_given(given.positions, "positions"),
                        .interleaved = given.interleaved != 0,
                        .q_weight = read.if_given(given.q_weight, "q_weight"),
                        .k_weight = read.if_given(given.k_weight, "k_weight"),
                        .eps = given.eps == nullptr ? 1e-06 : *given.eps,
                        .zero_centered = given.zero_centered != 0,
                        .offsets = read.if_given(given.offsets, "offsets"),
                        .page_table = read.if_given(given.page_table, "page_table"),
                        .cache_rows = read.if_given(given.cache_rows, "cache_rows"),
                        .k_scale = read.if_given(given.k_scale, "k_scale"),
                        .v_scale = read.if_given(given.v_scale, "v_scale"),
                        .k_scale_value = given.k_scale_value == nullptr ? 1.0 : *given.k_scale_value,
                        .v_scale_value = given.v_scale_value == nullptr ? 1.0 : *given.v_scale_value});
  });
}

tilemint_status tilemint_rope_append_kv(tilemint_stream stream, const tilemint_tensor* q, const tilemint_tensor* k,
                                        const tilemint_tensor* v, const tilemint_tensor* cos,
                                        const tilemint_tensor* sin, const tilemint_tensor* k_cache,
                                        const tilemint_tensor* v_cache, const tilemint_tensor* key_lengths,
                                        const tilemint_tensor* out, const tilemint_rope_append_options* options) {
  return with_rope_append_kv_arguments(stream, q, k, v, cos, sin, k_cache, v_cache, key_lengths, out, options,
                                       [](const auto&... all) { tilemint::rope_append_kv(all...); });
}

tilemint_status tilemint_rope_append_kv_prepare(tilemint_stream stream, const tilemint_tensor* q,
                                                const tilemint_tensor* k, const tilemint_tensor* v,
                                                const tilemint_tensor* cos, const tilemint_tensor* sin,
                                                const tilemint_tensor* k_cache, const tilemint_tensor* v_cache,
                                                const tilemint_tensor* key_lengths, const tilemint_tensor* out,
                                                const tilemint_rope_append_options* options, size_t* scratch_bytes) {
  return with_rope_append_kv_arguments(
      stream, q, k, v, cos, sin, k_cache, v_cache, key_lengths, out, options,
      [&](StreamRef on, const auto&... all) { prepare(rope_append_kv_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_softmax_arguments(tilemint_stream stream, const tilemint_tensor* x,
                                              const tilemint_tensor* out, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "softmax");
    const auto& read_x = read(x, "x");
    const auto& read_out = read(out, "out");
    f(read.stream, read_x, read_out);
  });
}

tilemint_status tilemint_softmax(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out) {
  return with_softmax_arguments(stream, x, out, [](const auto&... all) { tilemint::softmax(all...); });
}

tilemint_status tilemint_softmax_prepare(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                         size_t* scratch_bytes) {
  return with_softmax_arguments(
      stream, x, out, [&](StreamRef on, const auto&... all) { prepare(softmax_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_rms_norm_arguments(tilemint_stream stream, const tilemint_tensor* x,
                                               const tilemint_tensor* out, const tilemint_rms_norm_options* options,
                                               F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "rms_norm");
    const auto given = read_options(options, "tilemint_rms_norm_options");
    const auto& read_x = read(x, "x");
    const auto& read_out = read(out, "out");
    f(read.stream, read_x, read_out,
      RmsNormOptions{.weight = read.if_given(given.weight, "weight"),
                     .eps = given.eps == nullptr ? 1e-06 : *given.eps,
                     .residual = read.if_given(given.residual, "residual"),
                     .sum = read.if_given(given.sum, "sum"),
                     .quantize = read.choice<RowScales>(given.quantize, TILEMINT_ROW_SCALES_BLOCK_1X128, "quantize"),
                     .scales = read.if_given(given.scales, "scales"),
                     .zero_centered = given.zero_centered != 0});
  });
}

tilemint_status tilemint_rms_norm(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                  const tilemint_rms_norm_options* options) {
  return with_rms_norm_arguments(stream, x, out, options, [](const auto&... all) { tilemint::rms_norm(all...); });
}

tilemint_status tilemint_rms_norm_prepare(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                          const tilemint_rms_norm_options* options, size_t* scratch_bytes) {
  return with_rms_norm_arguments(stream, x, out, options, [&](StreamRef on, const auto&... all) {
    prepare(rms_norm_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_layer_norm_arguments(tilemint_stream stream, const tilemint_tensor* x,
                                                 const tilemint_tensor* out, const tilemint_layer_norm_options* options,
                                                 F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "layer_norm");
    const auto given = read_options(options, "tilemint_layer_norm_options");
    const auto& read_x = read(x, "x");
    const auto& read_out = read(out, "out");
    f(read.stream, read_x, read_out,
      LayerNormOptions{.weight = read.if_given(given.weight, "weight"),
                       .bias = read.if_given(given.bias, "bias"),
                       .eps = given.eps == nullptr ? 1e-05 : *given.eps});
  });
}

tilemint_status tilemint_layer_norm(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                    const tilemint_layer_norm_options* options) {
  return with_layer_norm_arguments(stream, x, out, options, [](const auto&... all) { tilemint::layer_norm(all...); });
}

tilemint_status tilemint_layer_norm_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                            const tilemint_tensor* out, const tilemint_layer_norm_options* options,
                                            size_t* scratch_bytes) {
  return with_layer_norm_arguments(stream, x, out, options, [&](StreamRef on, const auto&... all) {
    prepare(layer_norm_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_softmax_backward_arguments(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                       const tilemint_tensor* out, const tilemint_tensor* grad_x,
                                                       const tilemint_softmax_backward_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "softmax_backward");
    const auto given = read_options(options, "tilemint_softmax_backward_options");
    const auto& read_grad_out = read(grad_out, "grad_out");
    const auto& read_out = read(out, "out");
    const auto& read_grad_x = read(grad_x, "grad_x");
    f(read.stream, read_grad_out, read_out, read_grad_x,
      SoftmaxBackwardOptions{.scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_softmax_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                          const tilemint_tensor* out, const tilemint_tensor* grad_x,
                                          const tilemint_softmax_backward_options* options) {
  return with_softmax_backward_arguments(stream, grad_out, out, grad_x, options,
                                         [](const auto&... all) { tilemint::softmax_backward(all...); });
}

tilemint_status tilemint_softmax_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                  const tilemint_tensor* out, const tilemint_tensor* grad_x,
                                                  const tilemint_softmax_backward_options* options,
                                                  size_t* scratch_bytes) {
  return with_softmax_backward_arguments(stream, grad_out, out, grad_x, options, [&](StreamRef on, const auto&... all) {
    prepare(softmax_backward_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_rms_norm_backward_arguments(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                        const tilemint_tensor* x, const tilemint_tensor* grad_x,
                                                        const tilemint_rms_norm_backward_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "rms_norm_backward");
    const auto given = read_options(options, "tilemint_rms_norm_backward_options");
    const auto& read_grad_out = read(grad_out, "grad_out");
    const auto& read_x = read(x, "x");
    const auto& read_grad_x = read(grad_x, "grad_x");
    f(read.stream, read_grad_out, read_x, read_grad_x,
      RmsNormBackwardOptions{.weight = read.if_given(given.weight, "weight"),
                             .eps = given.eps == nullptr ? 1e-06 : *given.eps,
                             .zero_centered = given.zero_centered != 0,
                             .grad_sum = read.if_given(given.grad_sum, "grad_sum"),
                             .grad_weight = read.if_given(given.grad_weight, "grad_weight"),
                             .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_rms_norm_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                           const tilemint_tensor* x, const tilemint_tensor* grad_x,
                                           const tilemint_rms_norm_backward_options* options) {
  return with_rms_norm_backward_arguments(stream, grad_out, x, grad_x, options,
                                          [](const auto&... all) { tilemint::rms_norm_backward(all...); });
}

tilemint_status tilemint_rms_norm_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                   const tilemint_tensor* x, const tilemint_tensor* grad_x,
                                                   const tilemint_rms_norm_backward_options* options,
                                                   size_t* scratch_bytes) {
  return with_rms_norm_backward_arguments(stream, grad_out, x, grad_x, options, [&](StreamRef on, const auto&... all) {
    prepare(rms_norm_backward_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_layer_norm_backward_arguments(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                          const tilemint_tensor* x, const tilemint_tensor* grad_x,
                                                          const tilemint_layer_norm_backward_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "layer_norm_backward");
    const auto given = read_options(options, "tilemint_layer_norm_backward_options");
    const auto& read_grad_out = read(grad_out, "grad_out");
    const auto& read_x = read(x, "x");
    const auto& read_grad_x = read(grad_x, "grad_x");
    f(read.stream, read_grad_out, read_x, read_grad_x,
      LayerNormBackwardOptions{.weight = read.if_given(given.weight, "weight"),
                               .bias = read.if_given(given.bias, "bias"),
                               .eps = given.eps == nullptr ? 1e-05 : *given.eps,
                               .grad_weight = read.if_given(given.grad_weight, "grad_weight"),
                               .grad_bias = read.if_given(given.grad_bias, "grad_bias"),
                               .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_layer_norm_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                             const tilemint_tensor* x, const tilemint_tensor* grad_x,
                                             const tilemint_layer_norm_backward_options* options) {
  return with_layer_norm_backward_arguments(stream, grad_out, x, grad_x, options,
                                            [](const auto&... all) { tilemint::layer_norm_backward(all...); });
}

tilemint_status tilemint_layer_norm_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                     const tilemint_tensor* x, const tilemint_tensor* grad_x,
                                                     const tilemint_layer_norm_backward_options* options,
                                                     size_t* scratch_bytes) {
  return with_layer_norm_backward_arguments(
      stream, grad_out, x, grad_x, options,
      [&](StreamRef on, const auto&... all) { prepare(layer_norm_backward_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_sample_arguments(tilemint_stream stream, const tilemint_tensor* logits,
                                             const tilemint_tensor* out, const tilemint_sample_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "sample");
    const auto given = read_options(options, "tilemint_sample_options");
    const auto& read_logits = read(logits, "logits");
    const auto& read_out = read(out, "out");
    f(read.stream, read_logits, read_out,
      SampleOptions{.temperature = read.if_given(given.temperature, "temperature"),
                    .top_k = read.if_given(given.top_k, "top_k"),
                    .top_p = read.if_given(given.top_p, "top_p"),
                    .min_p = read.if_given(given.min_p, "min_p"),
                    .seed = read.if_given(given.seed, "seed"),
                    .counter = read.if_given(given.counter, "counter"),
                    .logprobs = read.if_given(given.logprobs, "logprobs"),
                    .temperature_value = given.temperature_value == nullptr ? 1.0 : *given.temperature_value,
                    .top_k_value = given.top_k_value,
                    .top_p_value = given.top_p_value == nullptr ? 1.0 : *given.top_p_value,
                    .min_p_value = given.min_p_value,
                    .seed_value = given.seed_value == nullptr ? std::nullopt : std::optional(*given.seed_value)});
  });
}

tilemint_status tilemint_sample(tilemint_stream stream, const tilemint_tensor* logits, const tilemint_tensor* out,
                                const tilemint_sample_options* options) {
  return with_sample_arguments(stream, logits, out, options, [](const auto&... all) { tilemint::sample(all...); });
}

tilemint_status tilemint_sample_prepare(tilemint_stream stream, const tilemint_tensor* logits,
                                        const tilemint_tensor* out, const tilemint_sample_options* options,
                                        size_t* scratch_bytes) {
  return with_sample_arguments(stream, logits, out, options, [&](StreamRef on, const auto&... all) {
    prepare(sample_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_scan_arguments(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                           const tilemint_scan_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "scan");
    const auto given = read_options(options, "tilemint_scan_options");
    const ArgumentList<max_extras> extra_list(given.extras, given.extra_count, read.stream.device(), read.call);
    const auto& read_x = read(x, "x");
    const auto& read_out = read(out, "out");
    f(read.stream, read_x, read_out,
      ScanOptions{.op = given.op == nullptr ? Operator() : given.op->code,
                  .exclusive = given.exclusive != 0,
                  .extras = extra_list.list(),
                  .offsets = read.if_given(given.offsets, "offsets"),
                  .scratch = {given.scratch, given.scratch_bytes},
                  .refuse_narrowing = given.refuse_narrowing != 0});
  });
}

tilemint_status tilemint_scan(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                              const tilemint_scan_options* options) {
  return with_scan_arguments(stream, x, out, options, [](const auto&... all) { tilemint::scan(all...); });
}

tilemint_status tilemint_scan_prepare(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                      const tilemint_scan_options* options, size_t* scratch_bytes) {
  return with_scan_arguments(stream, x, out, options, [&](StreamRef on, const auto&... all) {
    prepare(scan_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_sort_arguments(tilemint_stream stream, const tilemint_tensor* x,
                                           const tilemint_tensor* values, const tilemint_tensor* indices,
                                           const tilemint_sort_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "sort");
    const auto given = read_options(options, "tilemint_sort_options");
    const auto& read_x = read(x, "x");
    const auto& read_values = read(values, "values");
    const auto& read_indices = read(indices, "indices");
    f(read.stream, read_x, read_values, read_indices,
      SortOptions{.descending = given.descending != 0,
                  .offsets = read.if_given(given.offsets, "offsets"),
                  .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_sort(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* values,
                              const tilemint_tensor* indices, const tilemint_sort_options* options) {
  return with_sort_arguments(stream, x, values, indices, options, [](const auto&... all) { tilemint::sort(all...); });
}

tilemint_status tilemint_sort_prepare(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* values,
                                      const tilemint_tensor* indices, const tilemint_sort_options* options,
                                      size_t* scratch_bytes) {
  return with_sort_arguments(stream, x, values, indices, options, [&](StreamRef on, const auto&... all) {
    prepare(sort_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_sort_keys_arguments(tilemint_stream stream, const tilemint_tensor* x,
                                                const tilemint_tensor* out, const tilemint_sort_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "sort_keys");
    const auto given = read_options(options, "tilemint_sort_options");
    const auto& read_x = read(x, "x");
    const auto& read_out = read(out, "out");
    f(read.stream, read_x, read_out,
      SortOptions{.descending = given.descending != 0,
                  .offsets = read.if_given(given.offsets, "offsets"),
                  .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_sort_keys(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                   const tilemint_sort_options* options) {
  return with_sort_keys_arguments(stream, x, out, options, [](const auto&... all) { tilemint::sort_keys(all...); });
}

tilemint_status tilemint_sort_keys_prepare(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                           const tilemint_sort_options* options, size_t* scratch_bytes) {
  return with_sort_keys_arguments(stream, x, out, options, [&](StreamRef on, const auto&... all) {
    prepare(sort_keys_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_sort_pairs_arguments(tilemint_stream stream, const tilemint_tensor* keys,
                                                 const tilemint_tensor* values, const tilemint_tensor* sorted_keys,
                                                 const tilemint_tensor* sorted_values,
                                                 const tilemint_sort_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "sort_pairs");
    const auto given = read_options(options, "tilemint_sort_options");
    const auto& read_keys = read(keys, "keys");
    const auto& read_values = read(values, "values");
    const auto& read_sorted_keys = read(sorted_keys, "sorted_keys");
    const auto& read_sorted_values = read(sorted_values, "sorted_values");
    f(read.stream, read_keys, read_values, read_sorted_keys, read_sorted_values,
      SortOptions{.descending = given.descending != 0,
                  .offsets = read.if_given(given.offsets, "offsets"),
                  .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_sort_pairs(tilemint_stream stream, const tilemint_tensor* keys, const tilemint_tensor* values,
                                    const tilemint_tensor* sorted_keys, const tilemint_tensor* sorted_values,
                                    const tilemint_sort_options* options) {
  return with_sort_pairs_arguments(stream, keys, values, sorted_keys, sorted_values, options,
                                   [](const auto&... all) { tilemint::sort_pairs(all...); });
}

tilemint_status tilemint_sort_pairs_prepare(tilemint_stream stream, const tilemint_tensor* keys,
                                            const tilemint_tensor* values, const tilemint_tensor* sorted_keys,
                                            const tilemint_tensor* sorted_values, const tilemint_sort_options* options,
                                            size_t* scratch_bytes) {
  return with_sort_pairs_arguments(
      stream, keys, values, sorted_keys, sorted_values, options,
      [&](StreamRef on, const auto&... all) { prepare(sort_pairs_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_top_k_arguments(tilemint_stream stream, const tilemint_tensor* x,
                                            const tilemint_tensor* values, const tilemint_tensor* indices,
                                            const tilemint_top_k_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "top_k");
    const auto given = read_options(options, "tilemint_top_k_options");
    const auto& read_x = read(x, "x");
    const auto& read_values = read(values, "values");
    const auto& read_indices = read(indices, "indices");
    f(read.stream, read_x, read_values, read_indices,
      TopKOptions{.largest = given.smallest == 0,
                  .sorted = given.unsorted == 0,
                  .scratch = {given.scratch, given.scratch_bytes}});
  });
}

tilemint_status tilemint_top_k(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* values,
                               const tilemint_tensor* indices, const tilemint_top_k_options* options) {
  return with_top_k_arguments(stream, x, values, indices, options, [](const auto&... all) { tilemint::top_k(all...); });
}

tilemint_status tilemint_top_k_prepare(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* values,
                                       const tilemint_tensor* indices, const tilemint_top_k_options* options,
                                       size_t* scratch_bytes) {
  return with_top_k_arguments(stream, x, values, indices, options, [&](StreamRef on, const auto&... all) {
    prepare(top_k_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_pack_weights_arguments(tilemint_stream stream, const tilemint_tensor* values,
                                                   const tilemint_tensor* scales, const tilemint_tensor* out,
                                                   int32_t checkpoint, const tilemint_pack_weights_options* options,
                                                   F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "pack_weights");
    const auto given = read_options(options, "tilemint_pack_weights_options");
    const auto& read_values = read(values, "values");
    const auto& read_scales = read(scales, "scales");
    const auto& read_out = read(out, "out");
    const auto& read_checkpoint = read.choice<Checkpoint>(checkpoint, TILEMINT_CHECKPOINT_GPT_OSS, "checkpoint");
    f(read.stream, read_values, read_scales, read_out, read_checkpoint,
      PackWeightsOptions{.layout = given.layout,
                         .zeros = read.if_given(given.zeros, "zeros"),
                         .group_indices = read.if_given(given.group_indices, "group_indices"),
                         .global_scale = read.if_given(given.global_scale, "global_scale")});
  });
}

tilemint_status tilemint_pack_weights(tilemint_stream stream, const tilemint_tensor* values,
                                      const tilemint_tensor* scales, const tilemint_tensor* out, int32_t checkpoint,
                                      const tilemint_pack_weights_options* options) {
  return with_pack_weights_arguments(stream, values, scales, out, checkpoint, options,
                                     [](const auto&... all) { tilemint::pack_weights(all...); });
}

tilemint_status tilemint_pack_weights_prepare(tilemint_stream stream, const tilemint_tensor* values,
                                              const tilemint_tensor* scales, const tilemint_tensor* out,
                                              int32_t checkpoint, const tilemint_pack_weights_options* options,
                                              size_t* scratch_bytes) {
  return with_pack_weights_arguments(
      stream, values, scales, out, checkpoint, options,
      [&](StreamRef on, const auto&... all) { prepare(pack_weights_problem(all...), on, scratch_bytes); });
}

template <class F>
static tilemint_status with_quantize_weights_arguments(tilemint_stream stream, const tilemint_tensor* weights,
                                                       const tilemint_tensor* out,
                                                       const tilemint_layout_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "quantize_weights");
    const auto given = read_options(options, "tilemint_layout_options");
    const auto& read_weights = read(weights, "weights");
    const auto& read_out = read(out, "out");
    f(read.stream, read_weights, read_out, LayoutOptions{.layout = given.layout});
  });
}

tilemint_status tilemint_quantize_weights(tilemint_stream stream, const tilemint_tensor* weights,
                                          const tilemint_tensor* out, const tilemint_layout_options* options) {
  return with_quantize_weights_arguments(stream, weights, out, options,
                                         [](const auto&... all) { tilemint::quantize_weights(all...); });
}

tilemint_status tilemint_quantize_weights_prepare(tilemint_stream stream, const tilemint_tensor* weights,
                                                  const tilemint_tensor* out, const tilemint_layout_options* options,
                                                  size_t* scratch_bytes) {
  return with_quantize_weights_arguments(stream, weights, out, options, [&](StreamRef on, const auto&... all) {
    prepare(quantize_weights_problem(all...), on, scratch_bytes);
  });
}

template <class F>
static tilemint_status with_dequantize_weights_arguments(tilemint_stream stream, const tilemint_tensor* packed,
                                                         const tilemint_tensor* out,
                                                         const tilemint_layout_options* options, F f) {
  return guarded([&] {
    const ArgumentReader read(stream, "dequantize_weights");
    const auto given = read_options(options, "tilemint_layout_options");
    const auto& read_packed = read(packed, "packed");
    const auto& read_out = read(out, "out");
    f(read.stream, read_packed, read_out, LayoutOptions{.layout = given.layout});
  });
}

tilemint_status tilemint_dequantize_weights(tilemint_stream stream, const tilemint_tensor* packed,
                                            const tilemint_tensor* out, const tilemint_layout_options* options) {
  return with_dequantize_weights_arguments(stream, packed, out, options,
                                           [](const auto&... all) { tilemint::dequantize_weights(all...); });
}

tilemint_status tilemint_dequantize_weights_prepare(tilemint_stream stream, const tilemint_tensor* packed,
                                                    const tilemint_tensor* out, const tilemint_layout_options* options,
                                                    size_t* scratch_bytes) {
  return with_dequantize_weights_arguments(stream, packed, out, options, [&](StreamRef on, const auto&... all) {
    prepare(dequantize_weights_problem(all...), on, scratch_bytes);
  });
}
