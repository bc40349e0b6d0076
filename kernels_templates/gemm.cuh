// The matrix products: c = a * b for each matrix of a batch.
#pragma once

#include "epilogue.cuh"

namespace tilemint::kernels {

using namespace tile;

/// What a plan chooses. A cluster shares loads; without one, the launch may split k over several blocks instead.
struct Tiling {
  int m = 128;
  int n = 256;
  int k = 64;
  int cluster_m = 1;
  int cluster_n = 1;
  int resident = 1;
};

/// What the tensors dictate.
struct Layout {
  Order a = row_major;
  Order b = column_major;
  Order c = row_major;
  bool c_aligned = true;
  int rank = 3;
};

/// A line that runs along k and lies beyond the edge reaches only sums that are never stored.
template <class AnInput, Order along_k>
using Factor = detail::Either<AnInput::Format::order == along_k, Unpadded<AnInput>, AnInput>;

template <class T, class Out, Tiling tiling, Layout layout>
struct Operands {
  using A = Multicast<Factor<Input<T, tiling.m, tiling.k, layout.a, layout.rank>, row_major>, 1, tiling.cluster_n>;
  using B = Multicast<Factor<Input<T, tiling.k, tiling.n, layout.b, layout.rank>, column_major>, tiling.cluster_m, 1>;
  using AlignedC = Output<Out, tiling.m, tiling.n, layout.c, layout.rank>;
  using C = detail::Either<layout.c_aligned, AlignedC, Unaligned<AlignedC>>;
  static constexpr bool splits = tiling.cluster_m * tiling.cluster_n == 1;
  static constexpr bool looks_ahead = true;
  static constexpr int resident_blocks = tiling.resident;
};

template <class T, class Out, Tiling tiling, Layout layout, class Finish = Unchanged, class... Extras>
struct gemm : Operands<T, Out, tiling, layout> {
  using A = typename gemm::Operands::A;
  using B = typename gemm::Operands::B;
  using C = typename gemm::Operands::C;

  static void run(auto block, Ring<A, B> ring, A a, B b, C c, Extras... extras) {
    for (const Position at : tiles(block, c)) {
      auto sum = zeros(block);
      accumulate(sum, ring, part_of(block, steps(a.cols(), tiling.k)), [&](Index k) {
        return Loads{a.at(Position{at.batch, at.row, k}), b.at(Position{at.batch, k, at.col})};
      });
      combine(sum, ring);
      finish<Finish>(sum, 0.0F, at, extras...);
      store(c.at(at), sum);
    }
  }
};

/// Two products of one left operand, which Finish joins. `tiling.n` counts the columns of each.
template <class T, class Out, Tiling tiling, Layout layout, class Finish, class... Extras>
struct gated_gemm : Operands<T, Out, tiling, layout> {
  using A = typename gated_gemm::Operands::A;
  using B = typename gated_gemm::Operands::B;
  using C = typename gated_gemm::Operands::C;
  static constexpr Shape shape{tiling.m, tiling.n};

  static void run(auto block, Ring<A, B, B> ring, A a, B b, B gate, C c, Extras... extras) {
    for (const Position at : tiles(block, c)) {
      auto both = zeros<float, tiling.m, 2 * tiling.n>(block);
      accumulate(both, ring, part_of(block, steps(a.cols(), tiling.k)), [&](Index k) {
        const Position right{at.batch, k, at.col};
        return Loads{a.at(Position{at.batch, at.row, k}), b.at(right), gate.at(right)};
      });
      combine(both, ring);
      auto sum = columns<0, tiling.n>(both);
      finish<Finish>(sum, columns<tiling.n, tiling.n>(both), at, extras...);
      store(c.at(at), sum);
    }
  }
};

/// Every `count`-th step from number `index` on. The blocks that run together then read neighbouring bytes of a line.
TILE_INLINE Steps interleaved(const Steps& all, u32 index, u32 count) {
  return {all[index], all.stride * count, static_cast<int>((all.count + count - 1 - index) / count)};
}

/// For a long k and few tiles: matrix `parts * i + p` of c gets part p of the k of product i. add_parts finishes.
template <class T, Tiling tiling, Layout layout>
struct gemm_parts : Operands<T, float, tiling, layout> {
  using A = typename gemm_parts::Operands::A;
  using B = typename gemm_parts::Operands::B;
  using C = Output<float, tiling.m, tiling.n, layout.c, 3>;

  static void run(auto block, Ring<A, B> ring, A a, B b, C c, u32 parts) {
    for (const Position at : tiles(block, c)) {
      const u32 batch = static_cast<u32>(at.batch) / parts;
      const Steps part = interleaved(steps(a.cols(), tiling.k), static_cast<u32>(at.batch) % parts, parts);
      auto sum = zeros(block);
      accumulate(sum, ring, part_of(block, part), [&](Index k) {
        return Loads{a.at(Position{batch, at.row, k}), b.at(Position{batch, k, at.col})};
      });
      combine(sum, ring);
      store(c.at(at), sum);
    }
  }
};

/// Adds the parts in a fixed order, so that the bits are the same on every run. There is little data, and the time is
/// that of waiting for it: so one warp takes only a piece of one row, and loads the parts as a tile's rows.
template <class Out, int rank, class Finish = Unchanged, class... Extras>
struct add_parts {
  static constexpr Shape shape{1, 64};
  static constexpr int at_once = 32;

  static void run(auto block, Tensor<const float, 3> from, u32 parts, Tensor<Out, rank> c, Extras... extras) {
    const auto rows = static_cast<u32>(c.rows());
    const auto across = static_cast<u32>(ceil_div(c.cols(), shape.cols));
    for (const Index item : items(block, c.batches() * rows * across)) {
      const u32 line = static_cast<u32>(item) / across;
      const Position at{line / rows, line % rows, static_cast<u32>(item) % across * Index{shape.cols}};
      const auto mine = from.slice(0, at.batch * parts, (at.batch + 1) * parts).swapped(0, 1)[at.row];
      auto sum = zeros<float, 1>(block);
      for (const Index first : steps(parts, at_once)) sum += col_sum(load<at_once>(block, mine.at(first, at.col)));
      finish<Finish>(sum, 0.0F, at, extras...);
      store(c.at(at), sum);
    }
  }
};

}  // namespace tilemint::kernels
