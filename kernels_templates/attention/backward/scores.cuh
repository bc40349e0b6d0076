// From S^T = K Q^T to the weights P^T, and from their gradient to that of S^T. Keys are rows, and queries columns.
#pragma once

#include "attention/backward/masks.cuh"
#include "attention/dropout.cuh"

namespace tilemint::kernels {

inline constexpr float log2_e = 1.44269504F;

/// Where a step's scores lie.
struct ScoresAt {
  const Sequence& sequence;
  u32 head;
  int query;
  int key;
  u32 line;         ///< Of QueryTerms.
  bool is_on_edge;  ///< A window, or an end of the keys, hides some of them.
  bool is_changed;  ///< A mask hides or changes some.
};

template <class Scores>
struct Weighed {
  Scores weights;  ///< After any dropout, but without its gain.
  Scores slopes;   ///< dS = slopes * (dP - delta). With dropout, those that it dropped have a minus sign.
};

template <ScoreOptions options = ScoreOptions{}, class Mask = bool>
struct BackwardScores {
  using Masks = BackwardMasks<options, Mask>;

  f32 scale;
  f32 soft_cap;
  Tensor<const f32> alibi_slopes;  ///< [batch, heads]
  Masks masks;
  Tensor<const f32> log_ties;  ///< With an added mask; see prepare_backward.
  DropoutIf<options.drops> dropout;

  /// `lse` is a row, to the base 2 unless a mask is added, whose lowest numbers would then overflow.
  template <class Scores>
  TILE_INLINE Weighed<Scores> weigh(Scores scores, const auto& lse, const ScoresAt& at) const {
    const auto block = like(scores);
    constexpr float unit = Masks::adds ? 1 : log2_e;
    if constexpr (options.capped) {
      const float inner = scale * approximate::inverse(soft_cap);
      scores = map([&](float product) { return approximate::tanh(product * inner); }, scores);
    }
    const float factor = (options.capped ? soft_cap : scale) * unit;
    Scores exponents = scores * factor;
    if constexpr (!Masks::adds) exponents = fma(scores, factor, -lse);
    if constexpr (options.alibi) {
      const auto ahead = cast<float>(at.sequence.position_of(at.query) - at.key - row_indices(block));
      exponents = fma(abs(ahead + cast<float>(col_indices(block))), -unit * alibi_slopes(at.sequence.index, at.head),
                      exponents);
    }
    if (Masks::exist && at.is_changed) masks.apply(exponents, at.sequence.index, at.head, at.query, at.key);
    if constexpr (Masks::adds) {
      exponents = (exponents - lse) * log2_e;
      if (at.is_changed)
        exponents = select(exponents > 0.0F, 0.0F, exponents) - load<1>(block, log_ties.at(at.line, 0));
    }
    if (at.is_on_edge) {
      const Sequence& own = at.sequence;
      const auto keys = row_indices(block) + opaque(at.key);
      const auto end_for = [&](int key) {
        return key < own.padding || key >= own.keys.count ? 0 : own.query_end_for(key);
      };
      exponents =
          keep_from(map([&](int key) { return own.first_query_for(key); }, keys) - at.query, exponents, -infinity);
      exponents = keep_before(map(end_for, keys) - at.query, exponents, -infinity);
    }
    const auto powers = map([](float x) { return approximate::exp2(x); }, exponents);

    Weighed<Scores> result{powers, powers};
    // A hidden key may have a score of NaN.
    if constexpr (options.capped) result.slopes *= max(1.0F - scores * scores, 0.0F);
    if constexpr (options.drops) {
      const auto keeps =
          dropout.keeps(at.sequence.index, at.head, col_indices(block) + at.query, row_indices(block) + at.key);
      result = {select(keeps, result.weights, 0.0F), select(keeps, result.slopes, -result.slopes)};
    }
    return result;
  }

  TILE_INLINE auto gradient(const auto& slopes, const auto& dp, const auto& delta) const {
    if constexpr (options.drops) {
      return abs(slopes) * fma(select(slopes > 0.0F, dp, 0.0F), dropout.gain(), -delta);
    } else {
      return slopes * (dp - delta);
    }
  }
};

}  // namespace tilemint::kernels
