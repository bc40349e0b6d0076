// What happens to S = Q K^T before the softmax: the soft cap, ALiBi, a user's score_mod and mask_mod, and the masks.
#pragma once

#include "attention/dropout.cuh"
#include "attention/masks.cuh"

namespace tilemint::kernels {

/// The scores' last factor is left to the softmax, where it costs nothing.
template <ScoreOptions options = ScoreOptions{}, class Mask = bool, class Rule = NoRule>
struct ScoreMod {
  static constexpr bool has_rule = !meta::is_same_v<Rule, NoRule>;
  f32 scale;  ///< With a cap, divided by it.
  f32 soft_cap;
  Tensor<const f32, 3> slopes;  ///< [batch, heads, 1]
  Masks<options, Mask> masks;
  DropoutIf<options.drops> dropout;

  /// The same for operands that stand for `factor` times their values.
  template <class Types>
  TILE_INLINE ScoreMod scaled_by(float factor) const {
    ScoreMod scaled = *this;
    if constexpr (Types::has_scales) scaled.scale *= factor;
    // The softmax needs a positive scale, and room to multiply it by log2(e).
    if (Types::has_scales && !has_rule && !options.capped)
      scaled.scale = factor >= 0 ? meta::clamp(scaled.scale, 0x1p-100F, 0x1p100F) : bit_cast<float>(0x7FC00000);
    return scaled;
  }

  TILE_INLINE float softmax_scale() const { return has_rule ? 1.0F : options.capped ? soft_cap : scale; }

  /// Gives f(scores, first key, whether the masks hide or change some of them). `block` has the scores' shape.
  template <class Block, AttentionTiling tiling, class... Extras>
  TILE_INLINE auto for_work(Block block, const WorkTile<tiling>& work, const Extras&... extras) const {
    const float per_unit = approximate::inverse(softmax_scale());
    const auto slope = slopes_of(block, work) * -per_unit;
    masks.prefetch(block, work.sequence.index);
    const auto in_window = work.mask(block);
    return [=, this, &work, &extras...](auto& scores, int first_key, bool is_partial) {
      if constexpr (options.capped)
        scores = map([&](float product) { return approximate::tanh(product * scale); }, scores);
      if constexpr (has_rule) scores *= options.capped ? soft_cap : scale;
      if constexpr (options.alibi) {
        const auto ahead = cast<float>(work.query_of_rows(block) - work.first_key_of_rows(block, first_key) +
                                       work.sequence.first_position);
        scores = fma(abs(ahead - cast<float>(col_indices(block))), slope, scores);
      }
      if constexpr (has_rule) apply_rule(block, scores, work, first_key, extras...);
      if (is_partial) masks.apply(block, scores, work, first_key, per_unit);
      in_window(scores, first_key);
    };
  }

 private:
  TILE_INLINE auto slopes_of([[maybe_unused]] auto block, [[maybe_unused]] const auto& work) const {
    if constexpr (options.alibi) {
      return load<1>(rows_at(slopes, work.sequence.index, work.head_of_rows(block), 0));
    } else {
      return 0.0F;
    }
  }

  template <class Scores, AttentionTiling tiling, class... Extras>
  TILE_INLINE static void apply_rule(auto block, Scores& scores, const WorkTile<tiling>& work, int first_key,
                                     const Extras&... extras) {
    const Sequence& sequence = work.sequence;
    const auto rule = [&](float given, int head, int query, int first, int col, int distance) {
      const auto batch = static_cast<int>(sequence.index);
      const int key = first + col;
      // Score functions mostly use the distance, and masks the key. Rows then share the work on either.
      const float score = Rule::score(given, batch, head, query, tiling.pack_gqa ? key : query + distance,
                                      sequence.queries.count, sequence.keys.count, for_rule(extras)...);
      const bool is_seen =
          Rule::mask(score, batch, head, query, key, sequence.queries.count, sequence.keys.count, for_rule(extras)...);
      return is_seen ? score : -infinity;
    };
    scores =
        map(rule, scores, work.head_of_rows(block), work.query_of_rows(block), work.first_key_of_rows(block, first_key),
            col_indices(block), diagonal_indices(block, first_key - work.first_query()));
  }
};

}  // namespace tilemint::kernels
