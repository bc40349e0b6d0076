// Online softmax: that of rows which arrive a tile at a time.
#pragma once

#include "tile/chain.cuh"
#include "tile/ptx/approximate.cuh"
#include "tile/reduce.cuh"

namespace tile {

/// What makes weights with these sums add up to 1; 0 where there are none.
template <class Sums>
TILE_INLINE auto inverse_or_zero(const Sums& sums) {
  if constexpr (detail::is_same_v<typename Sums::Element, double>)
    return map([](double sum) { return sum == 0 ? 0 : 1 / sum; }, sums);
  else
    return map([](float sum) { return sum == 0 ? 0.0F : approximate::inverse(sum); }, sums);
}

/// acc *= factors, which a warp skips if all of its own are 1.
template <class Acc, class Factors>
TILE_INLINE void rescale(Acc& acc, const Factors& factors) {
  if (detail::in_any_lane(factors != 1.0F)) acc *= factors;
}

/// For each row, the weights exp(scale * (score - the greatest score so far)).
/// `scale` is positive. A score of -infinity has no weight.
///
/// Letting that reference lag is about 8% faster. But the greatest weight is then no longer 1, so that it is rounded,
/// which triples the largest error of a result.
template <class Block, int Rows = Block::shape.rows>
class RunningSoftmax {
  static_assert(Block::Signature::whole_rows && !Block::streaming,
                "a RunningSoftmax needs a kernel with products and 'static constexpr bool whole_rows = true;'");

 public:
  using Column = detail::TileIn<Block, float, Rows, 1>;

  TILE_INLINE explicit RunningSoftmax(Block block, float scale = 1)
      : scale_(scale), max_(full<Rows, 1>(block, -0x1.fffffep127F)) {}

  /// The weights of some more scores, and the factors that bring earlier weights to the same reference.
  template <class Of, int Cols>
  TILE_INLINE Rescaled<Tile<Of, float, Rows, Cols>, Column> weigh(const Tile<Of, float, Rows, Cols>& scores) {
    static_assert(Cols > 1, "weigh() takes more than one score a row");
    const Column new_max = detail::reduce_across_threads<true>(thread_max(scores), detail::Max{});
    const Column factor =
        map([&](float old, float now) { return approximate::exp2((old - now) * unit()); }, max_, new_max);
    const Column units = map([&](float now) { return unit_for(now); }, new_max);
    const auto weights =
        map([](float score, float by, float less) { return approximate::exp2(::fmaf(score, by, -less)); }, scores,
            units, new_max * units);
    max_ = new_max;
    sum_ = sum_ * factor + detail::reduce_in_thread<true>(weights, 0.0F, detail::Plus{});
    return {weights, factor};
  }

  template <class Of, class T, int Cols>
  TILE_INLINE auto weigh(const Tile<Of, T, Rows, Cols>& scores) {
    return weigh(cast<float>(scores));
  }

  /// If so, makes normaliser() and log_sum() NaN. Unlike a flag that waits for the end, this takes no register.
  TILE_INLINE void poison_if(bool is_bad) { sum_ += is_bad ? bit_cast<float>(0x7FC00000) : 0.0F; }

  /// What makes the weights so far add up to 1; 0 in a row that has none.
  TILE_INLINE Column normaliser() const { return inverse_or_zero(sum()); }

  /// The logarithm of the sum of exp(scale * score); -infinity in a row that has no weights.
  TILE_INLINE Column log_sum() const { return max_ * scale_ + log(sum()); }

 private:
  TILE_INLINE float unit() const { return scale_ * 1.44269504F; }

  /// One fused multiply-add scales a score and subtracts max * unit, whose rounding error overflows if it is huge.
  /// Such scores are so far apart that a nearby unit serves as well, and with a power of two there is no error.
  TILE_INLINE float unit_for(float top) const {
    const float power_of_two = bit_cast<float>((bit_cast<u32>(unit()) + 0x400000) & 0x7F800000);
    return ::fabsf(top * unit()) < 0x1p24F ? unit() : ::fabsf(top) < 0x1p60F ? power_of_two : 1;
  }

  /// The greatest of max_ and this thread's scores. Floats that are not negative are in the order of their bits, and
  /// Hopper compares three integers at a time.
  template <class Scores>
  TILE_INLINE Column thread_max(const Scores& scores) const {
    const auto bits_of = [](const auto& tile) { return map([](float x) { return bit_cast<int>(x); }, tile); };
    if (detail::in_any_lane(bits_of(max_) < 0))
      return max(max_, detail::reduce_in_thread<true>(scores, -infinity, detail::Max{}));
    const auto bits = max(bits_of(max_), detail::reduce_in_thread<true>(bits_of(scores), 0, detail::Max{}));
    return map([](int x) { return bit_cast<float>(x); }, bits);
  }

  TILE_INLINE Column sum() const { return detail::reduce_across_threads<true>(sum_, detail::Plus{}); }

  float scale_;
  Column max_;
  Column sum_{};  ///< Each thread's copy covers its own weights, which saves shuffles at every step.
};

}  // namespace tile
