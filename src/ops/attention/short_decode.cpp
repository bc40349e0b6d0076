// The plans of the kernel for a short decode; see kernels_templates/short_decode/kernel.cuh.
#include <algorithm>
#include <cmath>

#include "ops/attention/plan.hpp"
#include "runtime/lowering.hpp"

namespace tilemint::ops {
namespace {

/// Of queries, for a KV head. It follows from the heads alone, so that a model needs only one of these kernels.
int most_rows(const AttentionProblem& p) { return p.group() > 8 && p.dim < 256 ? 16 : 8; }

}  // namespace

bool has_short_decode(const AttentionProblem& p, const Target& target) {
  const bool has_plain_scores =
      !p.has_masks() && !p.has_user_code() && !p.alibi && !p.drops && p.soft_cap() == 0 && p.chunk == 0;
  const bool has_plain_heads = (p.dim == 64 || p.dim == 128 || p.dim == 256) && p.value_dim == p.dim &&
                               !is_fp8(p.cache) && p.out == p.dtype && std::ranges::count(p.aligned, false) == 0;
  const bool has_room =
      has_plain_heads &&
      2 * kernels::short_decode_shared_bytes(static_cast<int>(p.dim), most_rows(p)) < target.shared_bytes;
  return runtime::uses_tma(target) && has_room && has_plain_scores && !p.ragged_queries && !p.ragged_keys &&
         p.group() <= most_rows(p) && !p.batch_invariant;
}

Plans<AttentionPlan> short_decode_plans(const AttentionProblem& p, const Target& target) {
  Plans<AttentionPlan> plans;
  if (!has_short_decode(p, target) || p.queries * p.group() > most_rows(p) || p.key_rows() == 0 ||
      p.batch * p.kv_heads > 1 << 20)
    return plans;
  const auto keys = static_cast<double>(std::min(p.keys, p.before() + p.queries));
  const double bytes = 4 * keys * static_cast<double>(p.dim);
  const auto heads = static_cast<double>(p.batch * p.kv_heads);
  for (int cluster = 1; cluster <= runtime::max_cluster_size(target); cluster *= 2) {
    // The rates are in bytes a microsecond: of one multiprocessor, and of memory. A last round of few blocks is slow.
    const double longest = bytes / cluster / 6e4;
    const double rounds = heads * cluster / static_cast<double>(runtime::usable_multiprocessors(target, cluster));
    const double of_round = heads * bytes / bytes_per_microsecond(target) / rounds;
    double time = std::floor(rounds) * std::max(of_round, longest) + 0.05 * longest + 0.75 * std::max(rounds - 1, 0.0);
    if (const double rest = rounds - std::floor(rounds); rest > 0) time += std::max(rest * of_round, longest);
    // The other sequences could have next to no keys. And beyond a short call, even slices are faster than clusters.
    const bool is_short = heads * bytes <= 8e7 || cluster == 1;
    if (p.batch > 1 && !p.is_uniform() && (longest > 10.5 || !is_short)) time += 1e6;
    const AttentionTiling tiling{.queries = most_rows(p), .keys = 16, .pack_gqa = true, .resident = 2};
    plans.push_back({{{.tiling = tiling, .cluster = cluster}}, time});
  }
  return plans;
}

}  // namespace tilemint::ops
