// Dropout of attention's weights, for the forward and the backward pass.
#pragma once

#include "attention/sequences.cuh"

namespace tilemint::kernels {

struct Dropout {
  Tensor<const i64, 1> seed;  ///< One element, or none. It is added to `seed_value`.
  u64 seed_value;
  u32 threshold;
  f32 factor;  ///< 1 / (1 - the rate)

  TILE_INLINE float gain() const { return factor; }

  TILE_INLINE u64 whole_seed() const { return seed_value + (seed.cols() > 0 ? seed(0) : 0); }

  /// `heads` and `queries` are alike: both rows, or both columns. A head may also be one number.
  TILE_INLINE auto keeps(u32 sequence, const auto& heads, const auto& queries, const auto& keys) const {
    const auto is_kept = [&, start = whole_seed()](u32 head, u32 query, u32 key) {
      const DropoutHash hash = DropoutHash::of(start, sequence, head);
      return DropoutHash::of_weight(hash.of_query(query), hash.of_key(key)) >= threshold;
    };
    return map(is_kept, heads, queries, keys);
  }

  /// To the weights of a work tile's step.
  TILE_INLINE void apply(auto& weights, const auto& work, int first_key) const {
    const auto block = like(weights);
    const auto keys = col_indices(block) + first_key;
    weights =
        select(keeps(work.sequence.index, work.head_of_rows(block), work.query_of_rows(block), keys), weights, 0.0F);
  }
};

struct NoDropout {
  TILE_INLINE static float gain() { return 1; }
  TILE_INLINE static void apply(auto& /*weights*/, const auto& /*work*/, int /*first_key*/) {}
};

template <bool drops>
using DropoutIf = meta::conditional_t<drops, Dropout, NoDropout>;

}  // namespace tilemint::kernels
