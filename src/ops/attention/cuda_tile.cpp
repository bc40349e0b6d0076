// The plans of attention in CUDA Tile C++, and their launch; see kernels_templates/cuda_tile/attention.cuh.
#include "dispatch/cuda_tile.hpp"

#include "ops/attention/attention.hpp"

namespace tilemint::ops {
namespace {

bool is_dense_in_16_bits(const AttentionProblem& p) {
  const bool has_plain_scores = !p.has_masks() && !p.has_user_code() && !p.alibi && !p.drops && p.soft_cap() == 0 &&
                                p.chunk == 0 && p.sinks == Addend::none;
  const bool has_plain_tensors =
      !is_fp8(p.cache) && p.out == p.dtype && !p.has_wide_heads() && std::ranges::count(p.aligned, false) == 0;
  // The kernel's positions are 32 bits wide.
  const bool is_in_range = p.keys > 0 && p.queries + p.keys < 1 << 29 && p.rows() / 64 + p.batch * p.heads < INT32_MAX;
  return p.is_uniform() && p.page == 0 && has_plain_scores && has_plain_tensors && is_in_range && !p.batch_invariant;
}

/// The sides of that dialect's tiles are powers of two.
int side_for(std::int64_t dim) {
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(dim, 64))));
}

}  // namespace

Plans<AttentionPlan> cuda_tile_plans(const AttentionProblem& p, const Target& target, Search search) {
  Plans<AttentionPlan> plans;
  if (!is_dense_in_16_bits(p) || !searches_cuda_tile(target, search)) return plans;
  const int keys = std::max(p.dim, p.value_dim) <= 128 ? 128 : 64;
  for (const AttentionTiling& tiling : {AttentionTiling{128, keys}, {.queries = 64, .keys = keys / 2, .resident = 2}}) {
    // Only their order counts: the waves, each as long as a block's products and loads.
    const std::int64_t waves = ceil_div(p.batch * p.heads * ceil_div(p.queries, tiling.queries), target.sm_count);
    plans.push_back({{{.tiling = tiling, .cuda_tile = true}}, static_cast<double>(waves * (tiling.queries + 32))});
  }
  return plans;
}

void Attention::enqueue_cuda_tile(const AttentionTiling& tiling, const Tensor& lse, Launches& to) const {
  const AttentionProblem& p = problem;
  ArgumentList list;
  list.add_all({p.batch, p.heads, p.group(), p.queries, p.keys, p.dim, p.value_dim});
  for (const Role role : {Role::q, Role::k, Role::v, Role::o}) add_strided(list, view(role), 3);
  add_strided(list, lse, 3);
  list.add_all({lse.size() > 0 ? p.queries : 0, p.top_left ? 0 : p.keys - p.queries, p.before(), p.after(), scale});
  to.launch(to.kernel("cuda_tile/attention.cuh", "cuda_tile_attention<{}, {}, {}, {}, {}, {}>", name_of(p.dtype),
                      tiling.queries, tiling.keys, side_for(p.dim), side_for(p.value_dim), tiling.resident),
            Grid{p.batch * p.heads * ceil_div(p.queries, tiling.queries), 1}, {}, list);
}

}  // namespace tilemint::ops
