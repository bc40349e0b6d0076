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

template <class T, class Out, Tiling tiling, Layout layout>
struct Operands {
  using A = Multicast<Input<T, tiling.m, tiling.k, layout.a, layout.rank>, 1, tiling.cluster_n>;
  using B = Multicast<Input<T, tiling.k, tiling.n, layout.b, layout.rank>, tiling.cluster_m, 1>;
  using AlignedC = Output<Out, tiling.m, tiling.n, layout.c, layout.rank>;
  using C = detail::Either<layout.c_aligned, AlignedC, Unaligned<AlignedC>>;
  static constexpr bool splits = tiling.cluster_m * tiling.cluster_n == 1;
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

/// For a long k and few tiles: matrix `parts * i + p` of c gets part p of the k of product i. add_parts finishes.
template <class T, Tiling tiling, Layout layout>
struct gemm_parts : Operands<T, float, tiling, layout> {
  using A = typename gemm_parts::Operands::A;
  using B = typename gemm_parts::Operands::B;
  using C = Output<float, tiling.m, tiling.n, layout.c, 3>;

  static void run(auto block, Ring<A, B> ring, A a, B b, C c, u32 parts) {
    for (const Position at : tiles(block, c)) {
      const u32 batch = static_cast<u32>(at.batch) / parts;
      const Steps part = part_of(steps(a.cols(), tiling.k), static_cast<u32>(at.batch) % parts, parts);
      auto sum = zeros(block);
      accumulate(sum, ring, part_of(block, part), [&](Index k) {
        return Loads{a.at(Position{batch, at.row, k}), b.at(Position{batch, k, at.col})};
      });
      combine(sum, ring);
      store(c.at(at), sum);
    }
  }
};

/// Adds the parts in order, so that the bits are the same on every run.
template <class Out, int rank, class Finish = Unchanged, class... Extras>
struct add_parts {
  static constexpr Shape shape{4, 128};
  static constexpr u32 at_once = 8;

  static void run(auto block, Tensor<const float, 3> from, u32 parts, Tensor<Out, rank> c, Extras... extras) {
    for (const Position at : tiles(block, c)) {
      const auto mine = from.slice(0, at.batch * parts, (at.batch + 1) * parts);
      auto sum = zeros(block);
      for (u32 first = 0; first < parts; first += at_once) {
        TILE_UNROLL
        for (u32 i = 0; i < at_once; ++i) sum += load(block, mine.at(first + i, at.row, at.col));
      }
      finish<Finish>(sum, 0.0F, at, extras...);
      store(c.at(at), sum);
    }
  }
};

}  // namespace tilemint::kernels
