// The mean and variance of a row, for layer_norm: those of each tile, and Chan's parallel formula that merges them.
#pragma once

#include "rows/math.cuh"

namespace tilemint::kernels {

/// A mean in two parts, so that differences from it keep their digits when it dwarfs them.
template <class Number>
struct CompensatedMean {
  Number coarse;
  Number rest;

  TILE_INLINE CompensatedMean operator+(Number step) const {
    const Number moved = rest + step;
    const Number nearest = coarse + moved;
    return {nearest, (coarse - nearest) + moved};
  }
  TILE_INLINE Number operator-(CompensatedMean other) const { return (coarse - other.coarse) + (rest - other.rest); }
};

/// A tile of a row less `shift`, and that tile's moments. `moments` and `shift` are columns.
template <class Values, class MomentsColumn, class Shift>
struct Centred {
  Values values;
  MomentsColumn moments;
  Shift shift;
};
template <class... Members>
Centred(Members...) -> Centred<Members...>;

template <class T, class Out>
struct Moments {
  using Number = ComputeType<T>;
  /// Where the mean dwarfs the spread, the sum of a tile of bf16 is exact, and a 16-bit result needs no more.
  static constexpr bool is_compensated = !meta::is_same_v<T, tile::bf16> || sizeof(Out) > 2;
  using Mean = meta::conditional_t<is_compensated, CompensatedMean<Number>, Number>;

  Number count;
  Mean mean;
  Number m2;  ///< The sum of the squared differences from the mean.

  TILE_INLINE Number variance() const { return m2 * inverse(count); }

  TILE_INLINE static Moments merge(Moments a, Moments b) {
    const Mean from = a.count > 0 ? a.mean : b.mean;
    const Number delta = b.mean - from;
    const Number weight = b.count * inverse(tile::max<Number>(a.count + b.count, 1));
    return {a.count + b.count, from + delta * weight, a.m2 + b.m2 + delta * weight * delta * a.count};
  }

  /// Gives a tile whose columns `cols` exist as Centred.
  template <class ATile>
  TILE_INLINE static auto of_tile(const ATile& given, Bounds cols) {
    const auto count = static_cast<Number>(tile::min(cols.end, ATile::cols) - cols.begin);
    const Number divisor = tile::max<Number>(count, 1);
    const auto inside = [&](auto tile) {
      if (cols.begin > 0) tile = keep_from(opaque(cols.begin), tile, 0);
      if (cols.end < ATile::cols) tile = keep_before(opaque(cols.end), tile, 0);
      return tile;
    };
    const auto moments = [&](Mean mean, Number m2) { return Moments{count, mean, m2}; };
    const auto as_mean = [](Number coarse, Number rest = 0) { return mean_of(coarse, rest); };
    const auto values = cast<Number>(given);
    const auto centre = [&](const auto& coarse) {
      auto centred = inside(values - coarse);
      auto mean = map(as_mean, coarse);
      if constexpr (is_compensated) {
        const auto rest = row_sum(centred) / divisor;
        centred = inside(centred - rest);
        mean = map(as_mean, coarse, rest);
      }
      return Centred{centred, map(moments, mean, row_sum(centred * centred)), mean};
    };
    if constexpr (ATile::rows == 1) {
      // Unless the mean is large beside the spread, one reduction will do. The subtraction then costs a bit, or for a
      // 16-bit result up to two and a half.
      constexpr Number min_fraction = sizeof(Out) == 2 ? 0.2 : 0.5;
      const auto add = [](Sums a, Sums b) { return Sums{a.sum + b.sum, a.squares + b.squares}; };
      const auto sums = row_reduce(map([](Number value) { return Sums{value, value * value}; }, values), Sums{}, add);
      const auto sum = map([](Sums all) { return all.sum; }, sums);
      const auto coarse = sum * inverse(divisor);
      const auto mean = map(as_mean, coarse);
      const auto m2 = scalar(sums).squares - sum * coarse;
      if (scalar(m2) > scalar(sums).squares * min_fraction)
        return Centred{values, map(moments, mean, m2), decltype(mean){}};
      return centre(sum / divisor);
    } else {
      return centre(row_sum(values) / divisor);
    }
  }

 private:
  struct Sums {
    Number sum;
    Number squares;
  };

  TILE_INLINE static Mean mean_of(Number coarse, Number rest) {
    if constexpr (is_compensated) {
      return {coarse, rest};
    } else {
      return coarse;
    }
  }
};

}  // namespace tilemint::kernels
