// What happens to S = Q K^T before the softmax: the soft cap, and a user's score_mod and mask_mod.
//
// The library writes a Rule for each Scoring of a user's. Its functions `score` and `mask` both take (score, batch,
// head, query, key, query_length, key_length, extras...).
#pragma once

#include "attention/scheduler.cuh"

namespace tilemint::kernels {

struct NoRule {};

/// A tensor as a rule sees it: zero out of bounds. It reads with no branch, so that equal reads are made only once.
template <class T, int rank>
struct Lookup {
  const Tensor<const T, rank>& tensor;  ///< It has at least one element.

  template <class... Integers>
  TILE_INLINE meta::Widened<T> operator()(Integers... where) const {
    static_assert(sizeof...(where) == rank, "give one coordinate for each dimension of the tensor");
    static_assert((meta::is_integer<Integers> && ...), "coordinates must be integers");
    const Index at[] = {static_cast<Index>(where)...};
    bool inside = true;
    Index offset = 0;
    meta::static_for<0, rank>([&](int d) {
      const bool holds = static_cast<u64>(at[d]) < static_cast<u64>(tensor.extents[d]);
      offset += (holds ? at[d] : 0) * tensor.strides[d];
      inside &= holds;
    });
    const meta::Widened<T> value = tensor.data[offset];
    return inside ? value : meta::Widened<T>{};
  }

  TILE_INLINE auto operator[](Index i) const { return (*this)(i); }
};

template <class T>
TILE_INLINE T for_rule(T number) {
  return number;
}
template <class T, int rank>
TILE_INLINE Lookup<T, rank> for_rule(const Tensor<const T, rank>& tensor) {
  return {tensor};
}

/// The scores' last factor is left to the softmax, where it costs nothing.
template <bool capped, class Rule>
struct ScoreMod {
  static constexpr bool has_rule = !meta::is_same_v<Rule, NoRule>;
  float scale;  ///< With a cap, divided by it.
  float soft_cap;

  TILE_INLINE float softmax_scale() const { return has_rule ? 1.0F : capped ? soft_cap : scale; }

  template <class Scores, AttentionTiling tiling, class... Extras>
  TILE_INLINE void apply(Scores& scores, const WorkTile<tiling>& work, int first_key, const Extras&... extras) const {
    if constexpr (capped) scores = map([&](float product) { return approximate::tanh(product * scale); }, scores);
    if constexpr (has_rule) {
      const auto rule = [&](float given, int head, int query, int col, int distance) {
        const auto batch = static_cast<int>(work.sequence);
        const int key = first_key + col;
        // Score functions mostly use the distance, and masks the key. Rows then share the work on either.
        const float score = Rule::score(given * (capped ? soft_cap : scale), batch, head, query,
                                        tiling.pack_gqa ? key : query + distance, work.queries.count, work.keys.count,
                                        for_rule(extras)...);
        const bool is_seen =
            Rule::mask(score, batch, head, query, key, work.queries.count, work.keys.count, for_rule(extras)...);
        return is_seen ? score : -infinity;
      };
      const typename Scores::Block block;
      scores = map(rule, scores, work.head_of_rows(block), work.query_of_rows(block), col_indices<Scores::cols>(block),
                   diagonal_indices<0, Scores::cols>(block, first_key - work.first_query()));
    }
  }
};

}  // namespace tilemint::kernels
