// The RMSNorm of a product's activations, within the product. They are multiplied by the norm's weight on their way to
// the tensor cores, and the accumulator's rows by the inverse of their root mean square at the end.
#pragma once

#include "gemm/operands.cuh"

namespace tilemint::kernels {

template <class AnInput>
struct NormOfRows {
  using Gains = AnInput;

  Gains gains;  ///< [1, k]: the norm's weight.
  f32 eps;

  /// Each row of `squares` adds up to the sum of that row's squares.
  TILE_INLINE auto inverse_rms(const auto& squares) const {
    const f32 inverse_count = approximate::inverse(static_cast<f32>(gains.cols()));
    return rsqrt(row_sum(squares) * inverse_count + eps);
  }
};

/// That parameter, or none.
template <class T, Tiling tiling, Layout layout>
using NormsOf = meta::conditional_t<
    layout.norm == Norm::none, List<>,
    List<NormOfRows<Constant<Input<typename ElementTypes<T>::A, 1, tiling.k>, layout.constants != Constants::none>>>>;

inline constexpr int summed_squares = 16;  ///< The columns in which they are kept, so that a step needs no shuffle.

/// Gives x times its gains, and adds its squares to `squares`.
template <Norm norm, class X>
TILE_INLINE X weighted(const X& x, const auto& gains, auto& squares) {
  const auto values = cast<f32>(x);
  const auto add = [&](const auto& some) { squares = fma(some, some, squares); };
  [&]<int... i>(meta::index_sequence<i...>) { (add(columns<summed_squares * i, summed_squares>(values)), ...); }
  (meta::make_index_sequence<X::cols / summed_squares>{});
  if constexpr (norm == Norm::zero_centered) {
    return cast<typename X::Element>(fma(values, cast<f32>(gains), values));
  } else {
    return cast<typename X::Element>(values * gains);
  }
}

TILE_INLINE const auto& first_of(const auto& first, const auto&... /*rest*/) { return first; }

TILE_INLINE const auto& last_of(const auto& first, const auto&... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return last_of(rest...);
  }
}

/// accumulate() for Loads whose last tile has the gains. `acc` starts as zero.
template <Norm norm, class Acc>
TILE_INLINE void accumulate_normalized(Acc& acc, auto& ring, const Steps& k_steps, auto loads, const auto& of_rows) {
  auto squares = zeros<f32, Acc::rows, summed_squares>(like(acc));
  const auto transform = [&](Index /*k*/, const auto& x, const auto&... more) {
    return weighted<norm>(load(x), load(last_of(more...)), squares);
  };
  accumulate(acc, ring, k_steps, loads, TransformLeft{transform});
  acc *= of_rows.inverse_rms(squares);
}

}  // namespace tilemint::kernels
