// The operands of a product, and the main loop that every kind of product runs over them.
#pragma once

#include "gemm/config.cuh"
#include "gemm/scales.cuh"

namespace tilemint::kernels {

using namespace tile;

/// In place of one type for both operands.
template <class Left, class Right>
struct Mixed;

template <class T>
struct Types : Types<Mixed<T, T>> {};
template <class A, class B>
struct Types<Mixed<A, B>> {
  using Left = A;
  using Right = B;
};

template <class... T>
struct List {};

/// A line that runs along k and lies beyond the edge reaches only sums that are never stored.
template <class AnInput, Order along_k>
using Factor = detail::conditional_t<AnInput::Format::order == along_k, Unpadded<AnInput>, AnInput>;

template <class T, Tiling tiling, Layout layout>
struct Inputs {
  using Left = Input<typename Types<T>::Left, tiling.m, tiling.k, layout.a, layout.rank>;
  using Right = Input<typename Types<T>::Right, tiling.k, tiling.n, layout.b, layout.rank>;
  using A = Multicast<Factor<Left, row_major>, 1, tiling.cluster_n>;
  using B = Multicast<Factor<Right, column_major>, tiling.cluster_m, 1>;
  using Scale = Tensor<const detail::conditional_t<layout.scaling == Scaling::mx, u32, f32>, layout.rank>;
  static constexpr bool is_scaled = layout.scaling != Scaling::none;
};

/// The tensors of scales, given the Inputs once for each operand.
template <class First, class... Others>
using ScalesOf =
    detail::conditional_t<First::is_scaled, List<typename First::Scale, typename Others::Scale...>, List<>>;

/// `Bs` are one or two right operands, whose products lie side by side. `Scales` are none, or one for each operand.
template <class T, Tiling tiling, Layout layout, class Bs, class Scales>
struct MainLoop;

template <class T, Tiling tiling, Layout layout, class... Bs, class... ScaleTensors>
struct MainLoop<T, tiling, layout, List<Bs...>, List<ScaleTensors...>> {
  using A = typename Inputs<T, tiling, layout>::A;
  using Sum = detail::conditional_t<layout.scaling == Scaling::none, SumOf<typename A::Element>, f32>;
  static constexpr Shape shape{tiling.m, tiling.n};
  static constexpr int width = tiling.n * sizeof...(Bs);
  static constexpr bool splits = tiling.cluster_m * tiling.cluster_n == 1 && !layout.long_sums;
  static constexpr bool looks_ahead = layout.schedule == Schedule::all;
  static constexpr int resident_blocks = tiling.resident;
  // How many rows, and how many columns, share a scale.
  static constexpr int down = layout.scaling == Scaling::blocks && layout.swapped ? 128 : 1;
  static constexpr int across = layout.scaling == Scaling::blocks && !layout.swapped ? 128 : 1;

  /// Sums the product over some steps of k, which the blocks that split the tile share.
  TILE_INLINE static auto multiply(auto block, auto& ring, Position at, const Steps& some, const A& a, const Bs&... bs,
                                   const ScaleTensors&... scales) requires(!layout.long_sums) {
    auto sum = zeros<Sum, tiling.m, width>(block);
    const auto where = [&](Index k) { return loads_at(at, k, a, bs...); };
    if constexpr (layout.scaling == Scaling::none) {
      accumulate<layout.summing>(sum, ring, part_of(block, some), where);
    } else {
      accumulate(sum, ring, part_of(block, some), where, scales_of<tiling.n, down, across>(block, at, scales...));
    }
    combine(sum, ring);
    return sum;
  }

  /// Likewise in i64. The tensor cores add in 32 bits; before those can overflow, the upper 16 move to a second word.
  TILE_INLINE static auto multiply(auto block, auto& ring, Position at, const Steps& some, const A& a,
                                   const Bs&... bs) requires(layout.long_sums) {
    constexpr int interval = (1 << 16) / tiling.k;
    auto sum = zeros<i32, tiling.m, width>(block);
    auto carried = sum;
    TILE_NO_UNROLL
    for (int done = 0; done < some.count; done += interval) {
      accumulate(sum, ring, Steps{some[done], some.stride, detail::min(interval, some.count - done)},
                 [&](Index k) { return loads_at(at, k, a, bs...); });
      carried = map([](i32 high, i32 low) { return high + (low >> 16); }, carried, sum);
      sum = map([](i32 low) { return low & 0xFFFF; }, sum);
    }
    return map([](i32 high, i32 low) { return i64{high} * 0x10000 + low; }, carried, sum);
  }

 private:
  TILE_INLINE static auto loads_at(const Position& at, Index k, const A& a, const Bs&... bs) {
    return Loads{a.at(Position{at.batch, at.row, k}), bs.at(Position{at.batch, k, at.col})...};
  }
};

}  // namespace tilemint::kernels
