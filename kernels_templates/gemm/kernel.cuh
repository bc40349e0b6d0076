// The matrix products: c = a * b for each matrix of a batch, or for each group of rows.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/operands.cuh"
#include "gemm/outside.cuh"

namespace tilemint::kernels {

/// Calls f(position, place in c) for each of this block's tiles. A `count` may limit the matrices.
template <Layout layout, class C, class F, class... Count>
TILE_INLINE void each_tile(auto block, const C& c, F f, const Count&... count) {
  Index batches = c.batches();
  ((batches = detail::min<Index>(batches, count(0))), ...);
  for (const Position at : tiles(block, c.rows(), c.cols(), batches)) f(at, c.at(at));
}

/// Likewise for groups of rows, or of columns in a swapped kernel.
template <Layout layout, class C, class F, class Offset>
TILE_INLINE void each_tile(auto block, const C& c, F f, const Tensor<const Offset, 1>& offsets, bool zero_outside) {
  // A tile also reads lines of the next group, but its sums for them are not stored.
  for (const auto [at, end] : grouped_tiles<layout.swapped>(block, offsets, c.rows(), c.cols()))
    f(at, c.slice(layout.swapped ? 2 : 1, 0, end).at(at));
  if (zero_outside) zero_outside_groups(block, layout.swapped ? transposed(c.tensor[0]) : c.tensor[0], offsets);
}

template <Schedule schedule>
using GuideOf = detail::conditional_t<
    schedule == Schedule::all, List<>,
    detail::conditional_t<
        schedule == Schedule::counted, List<Tensor<const i32, 1>>,
        List<Tensor<const detail::conditional_t<schedule == Schedule::long_groups, i64, i32>, 1>, bool>>>;

template <class T, class Out, Tiling tiling, Layout layout, class Finish, class Bs, class Extras, class Scales,
          class Guide = GuideOf<layout.schedule>>
struct AnyGemm;

template <class T, class Out, Tiling tiling, Layout layout, class Finish, class... Bs, class... Extras, class... Scales,
          class... Guide>
struct AnyGemm<T, Out, tiling, layout, Finish, List<Bs...>, List<Extras...>, List<Scales...>, List<Guide...>>
    : MainLoop<T, tiling, layout, List<Bs...>, List<Scales...>> {
  using A = typename Inputs<T, tiling, layout>::A;
  using AlignedC = Output<Out, tiling.m, tiling.n, layout.c, layout.rank>;
  using C = detail::conditional_t<layout.c_aligned, AlignedC, Unaligned<AlignedC>>;

  static void run(auto block, Ring<A, Bs...> ring, A a, Bs... bs, C c, Extras... extras, Scales... scales,
                  Guide... guide) {
    const auto compute = [&](Position at, const auto& to) {
      const auto sums = AnyGemm::multiply(block, ring, at, steps(a.cols(), tiling.k), a, bs..., scales...);
      store(to, finished<Finish, tiling.n>(cast<Finished<Out>>(sums), at, extras...));
    };
    each_tile<layout>(block, c, compute, guide...);
  }
};

/// An AnyGemm with a right operand for each of `Each`.
template <class T, class Out, Tiling tiling, Layout layout, class Finish, class Extras, class... Each>
using GemmWith = AnyGemm<T, Out, tiling, layout, Finish, List<typename Each::B...>, Extras,
                         ScalesOf<Inputs<T, tiling, layout>, Each...>>;

template <class T, class Out, Tiling tiling, Layout layout, class Finish = Unchanged, class... Extras>
struct gemm : GemmWith<T, Out, tiling, layout, Finish, List<Extras...>, Inputs<T, tiling, layout>> {};

/// Two products of one left operand, which Finish joins. `tiling.n` counts the columns of each.
template <class T, class Out, Tiling tiling, Layout layout, class Finish, class... Extras>
struct gated_gemm
    : GemmWith<T, Out, tiling, layout, Finish, List<Extras...>, Inputs<T, tiling, layout>, Inputs<T, tiling, layout>> {
};

/// Every `count`-th step from number `index` on. The blocks that run together then read neighbouring bytes of a line.
TILE_INLINE Steps interleaved(const Steps& all, u32 index, u32 count) {
  return {all[index], all.stride * count, static_cast<int>((all.count + count - 1 - index) / count)};
}

template <class T, Tiling tiling, Layout layout, class In = Inputs<T, tiling, layout>, class Scales = ScalesOf<In, In>>
struct InParts;

template <class T, Tiling tiling, Layout layout, class In, class... Scales>
struct InParts<T, tiling, layout, In, List<Scales...>>
    : MainLoop<T, tiling, layout, List<typename In::B>, List<Scales...>> {
  using A = typename In::A;
  using B = typename In::B;
  using C = Output<typename InParts::MainLoop::Sum, tiling.m, tiling.n, layout.c, 3>;

  static void run(auto block, Ring<A, B> ring, A a, B b, C c, u32 parts, Scales... scales) {
    for (const Position at : tiles(block, c)) {
      const Position in_product{static_cast<u32>(at.batch) / parts, at.row, at.col};
      const Steps part = interleaved(steps(a.cols(), tiling.k), static_cast<u32>(at.batch) % parts, parts);
      const auto sum = InParts::multiply(block, ring, in_product, part, a, b, scales...);
      store(c.at(at), sum);
    }
  }
};

/// For a long k and few tiles: matrix `parts * i + p` of c gets part p of the k of product i. add_parts finishes.
template <class T, Tiling tiling, Layout layout>
struct gemm_parts : InParts<T, tiling, layout> {};

/// Adds the parts in a fixed order, so that the bits are the same on every run. There is little data, and the time is
/// that of waiting for it: so one warp takes only a piece of one row, and loads the parts as a tile's rows.
/// `Sum` is the parts' type, or Mixed with the wider one of their total.
template <class Sum, class Out, int rank, class Finish = Unchanged, class... Extras>
struct add_parts {
  static constexpr Shape shape{1, 64};
  static constexpr int at_once = 32;
  using Part = typename Types<Sum>::Left;
  using Total = typename Types<Sum>::Right;

  static void run(auto block, Tensor<const Part, 3> from, u32 parts, Tensor<Out, rank> c, Extras... extras) {
    const auto rows = static_cast<u32>(c.rows());
    const auto across = static_cast<u32>(ceil_div(c.cols(), shape.cols));
    for (const Index item : items(block, c.batches() * rows * across)) {
      const u32 line = static_cast<u32>(item) / across;
      const Position at{line / rows, line % rows, static_cast<u32>(item) % across * Index{shape.cols}};
      const auto mine = from.slice(0, at.batch * parts, (at.batch + 1) * parts).swapped(0, 1)[at.row];
      auto sum = zeros<Total, 1>(block);
      for (const Index first : steps(parts, at_once))
        sum += col_sum(cast<Total>(load<at_once>(block, mine.at(first, at.col))));
      auto value = cast<Finished<Out>>(sum);
      finish<Finish>(value, 0.0F, at, extras...);
      store(c.at(at), value);
    }
  }
};

}  // namespace tilemint::kernels
