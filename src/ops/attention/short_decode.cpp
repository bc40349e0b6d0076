// The plans of the kernel for a short decode; see kernels_templates/attention/short_decode.cuh.
#include <algorithm>

#include "ops/attention/plan.hpp"
#include "runtime/kernel_cache.hpp"

namespace tilemint::ops {
namespace {

/// Of queries, for a KV head. It follows from the heads alone, so that a model needs only one of these kernels.
int most_rows(const AttentionProblem& p) { return p.group() > 8 && p.dim < 256 ? 16 : 8; }

}  // namespace

bool has_short_decode(const AttentionProblem& p, const Target& target) {
  const bool has_plain_scores = !p.has_masks() && !p.has_user_code() && !p.alibi && p.soft_cap() == 0 && p.chunk == 0;
  const bool has_plain_heads = (p.dim == 64 || p.dim == 128 || p.dim == 256) && p.value_dim == p.dim &&
                               !is_fp8(p.cache) && p.out == p.dtype && std::ranges::count(p.aligned, false) == 0;
  return runtime::uses_hopper(target) && has_plain_scores && has_plain_heads && !p.ragged_queries && !p.ragged_keys &&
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
    const double longest = bytes / cluster / 6e4;
    const double waves = heads * cluster / (2 * target.sm_count);
    double time = std::max(longest, heads * bytes / 4.3e6) + 0.05 * longest + std::max(waves - 0.5, 0.0) * 1.5;
    // The other sequences could have next to no keys.
    if (p.batch > 1 && !p.is_uniform() && (longest > 16 || (cluster > 1 && waves > 2))) time += 1e6;
    const AttentionTiling tiling{.queries = most_rows(p), .keys = 16, .pack_gqa = true, .resident = 2};
    plans.push_back({{{.tiling = tiling, .cluster = cluster}}, time});
  }
  return plans;
}

}  // namespace tilemint::ops
