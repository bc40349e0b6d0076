#include "ops/attention/attention.hpp"
#include "ops/attention/sequences.hpp"
#include "ops/merge_attention/merge.hpp"

namespace tilemint::ops {
namespace {

const Kernel& attention_kernel(const AttentionProblem& p, const AttentionTiling& t) {
  const bool is_varlen = p.ragged_queries || p.has_lengths_on_device();
  const std::string name = fmt::format(
      "attention<{}, {}, AttentionTiling{{.queries={}, .keys={}, .dim={}, .pack_gqa={}, .staged={}, .query_stages={}, "
      ".resident={}}}, KvLayout::{}, {}{}{}>",
      device_name_of(p.dtype), device_name_of(p.out), t.queries, t.keys, tile_dim(p), t.pack_gqa,
      p.aligned[Role::o] && !t.pack_gqa, t.query_stages, t.resident,
      p.page > 0  ? "paged"
      : is_varlen ? "varlen"
                  : "dense",
      p.soft_cap() > 0, p.has_user_code() ? ", tilemint::kernels::UserRule" : "", p.scoring.parameter_types());
  return built_in_kernel("attention/kernel.cuh", name, {scoring_source(p.scoring), p.scoring.code});
}

/// Where split-KV leaves its partial results.
Partials take_partials(const AttentionProblem& p, const AttentionPlan& plan, Launches& to) {
  if (plan.most_parts == 1) return {};
  const std::int64_t entries = p.query_entries();
  return {to.scratch(DType::f32, {plan.most_parts, entries, p.heads, p.queries, p.dim}),
          to.scratch(DType::f32, {plan.most_parts, entries, p.heads, p.queries, 1}),
          plan.adapts() ? to.scratch(DType::i32, {entries, p.heads, p.queries, 1}) : absent(4)};
}

}  // namespace

Tensor Attention::view(Role role) const {
  const AttentionProblem& p = problem;
  if (given != nullptr) return by_head(*std::array{&given->q, &given->k, &given->v, &given->out}.at(role));
  return {placeholder(), p.dtype, {1, 1, role == Role::k || role == Role::v ? p.key_rows() : p.rows(), p.dim}};
}

void Attention::enqueue(const AttentionPlan& plan, Launches& to) const {
  static const AttentionOptions defaults;
  const AttentionOptions& options = given == nullptr ? defaults : given->options;
  const AttentionProblem& p = problem;
  const auto input = [&](Role role) {
    const Tensor tensor = view(role);
    // With GQA packing, the kernel reads its queries with any strides.
    if (p.aligned[role] || (role == Role::q ? plan.tiling.pack_gqa : p.key_rows() == 0)) return tensor;
    const Tensor packed = to.packed_like(tensor, false);
    to.repack(role == Role::q ? "q" : role == Role::k ? "k" : "v", tensor, packed, false, false);
    return packed;
  };
  const Tensor q = input(Role::q);
  const Tensor k = input(Role::k);
  const Tensor v = input(Role::v);
  const Tensor out = view(Role::o);
  const Tensor lse = options.lse ? by_head(unsqueezed(*options.lse, options.lse->rank())) : absent(4);
  const Tensor& query_offsets = or_absent(options.query_offsets, 1);
  const Partials partials = take_partials(p, plan, to);
  const Tensor faults = p.ragged_queries || p.has_lengths_on_device() ? to.fault_word() : absent(1);
  const std::uint32_t cleared = (options.zero_outside ? 1 : 0) | (options.clear_lse_outside ? 2 : 0);  // a Cleared
  const float cap = p.soft_cap();

  // clang-format off
  to.launch(to.main_kernel([&] { return attention_kernel(p, plan.tiling); }), Tiles{count_items(p, plan)},
            {q, k, v, out, lse,
             p.batch, query_offsets, or_absent(options.key_offsets, 1), or_absent(options.key_lengths, 1),
             or_absent(options.page_table, 2),
             p.before(), p.after(),
             cap > 0 ? scale / cap : scale, cap,
             partials.outs, partials.lses, partials.counts, plan.usual_parts,
             p.group(), cleared, faults},
            options.extras);
  // clang-format on
  if (plan.most_parts > 1)
    enqueue_merge({plan.most_parts, p.rows(), p.dim, DType::f32, p.out}, plan.deep_merge, partials, query_offsets, out,
                  lse, to);
}

}  // namespace tilemint::ops
