// Products on ldmatrix and mma.sync.
#pragma once

#include "tile/gpu/fma.cuh"
#include "tile/portable/pipeline.cuh"
#include "tile/ptx/mma.cuh"

namespace tile::lowering {

/// A warp's share of both operands for one slice of k, 32 bytes deep, in blocks of 16 rows or columns.
template <class Sum>
struct Fragments {
  using Rows = typename Sum::RowSide::Axis;
  using Cols = typename Sum::ColSide::Axis;
  static constexpr int down = Sum::RowSide::count / 2;
  static constexpr int across = Sum::ColSide::count / 4;

  u32 left[down][4];
  u32 right[across][4];

  template <class Left, class Right>
  TILE_INLINE void load(const Left& a, const Right& b, int step) {
    TILE_UNROLL
    for (int i = 0; i < down; ++i) {
      if constexpr (is_tile<Left>) {
        pack_fragment<typename Left::Element>(left[i], a, i, step);
      } else {
        load_block<true>(left[i], a, i * Rows::span + 16 * Rows::warp(), step);
      }
    }
    TILE_UNROLL
    for (int j = 0; j < across; ++j) {
      const int col = j * Cols::span + 16 * Cols::warp();
      load_block<false>(right[j], transposed(b), Sum::ColSide::padded ? detail::min(col, Sum::cols - 16) : col, step);
    }
  }

  template <class Left, class Right>
  TILE_INLINE void add_product(Sum& sum) const {
    TILE_UNROLL
    for (int j = 0; j < 2 * across; ++j) {
      TILE_UNROLL
      for (int turn = 0; turn < down; ++turn) {
        const int i = j % 2 == 0 ? turn : down - 1 - turn;  // each product shares an operand with the one before
        ptx::mma<typename Left::Element, typename Right::Element>(&sum.registers.at[2 * i][2 * j],
                                                                  &sum.registers.at[2 * i + 1][2 * j], left[i],
                                                                  right[j / 2][j % 2 * 2], right[j / 2][j % 2 * 2 + 1]);
      }
    }
  }

 private:
  /// Loads the four quarters of the block at a row and a slice, going down first or along k first.
  template <bool down_first, class Shared>
  TILE_INLINE static void load_block(u32 (&to)[4], const Shared& tile, int row, int slice) {
    constexpr int quarter_depth = 16 / sizeof(typename Shared::Element);
    const int k = 2 * quarter_depth * slice;
    const int lane = threadIdx.x % 32;
    const int lower = (down_first ? lane / 8 % 2 : lane / 16) * 8;
    const int deeper = (down_first ? lane / 16 : lane / 8 % 2) * quarter_depth;
    if constexpr (is_same_v<typename Shared::Element, f64>) {
      // Any order of k serves. In this one the lanes meet in no bank, whichever way the tile lies.
      const int own = slice / 4 * 16 + (lane & 1 | (lane ^ slice) % 4 * 2 | (lane & 2) * 4);
      static_for<0, 2>([&](int half) {
        const f64 value = tile.element(row + 8 * half + lane / 4, own);
        to[2 * half] = __double2loint(value);
        to[2 * half + 1] = __double2hiint(value);
      });
    } else if constexpr (Shared::order == row_major) {
      ptx::load_matrices(to, tile.address_of(row + lower + lane % 8, k + deeper));
    } else {
      ptx::load_matrices_transposed(to, tile.address_of(row + lower, k + deeper + lane % 8));
    }
    if constexpr (is_same_v<typename Shared::Element,
                            tf32>) {  // the tensor cores would cut off the low bits, not round
      TILE_UNROLL
      for (u32& word : to) word = convert::to_tf32(bit_cast<float>(word));
    }
  }
};

template <class Sum, class Left, class Right>
TILE_INLINE void add_slices(Sum& sum, const Left& left, const Right& right, int first, int end) {
  TILE_UNROLL
  for (int slice = first; slice < end; ++slice) {
    Fragments<Sum> fragments;
    fragments.load(left, right, slice);
    fragments.template add_product<Left, Right>(sum);
  }
}

template <bool add, class Sum, class Left, class Right>
TILE_INLINE void multiply(Sum& sum, const Left& left, const Right& right) {
  if constexpr (is_same_v<typename Right::Element, float>) {
    multiply_exactly<add>(sum, left, right);
  } else {
    if constexpr (!add) sum = Sum{};
    add_slices(sum, left, right, 0, slices_of<Right>);
  }
}

/// Each slice of k is read from shared memory while the one before it is multiplied, across stages too, and
/// the copies for a later stage are spread between the slices.
template <class Left, class Right, class Sum, class ARing, class LoadsOf>
TILE_INLINE void accumulate(Sum& sum, ARing& ring, int count, LoadsOf loads_of) {
  using Block = typename Sum::Block;
  constexpr int ahead = ARing::template stages<Block> - 1;
  if constexpr (ahead == 0 || is_same_v<typename Right::Element, float>) {
    for_each<Block>(ring, count, loads_of, [&](int, const Left& a, const auto& b, const auto&...) {
      multiply<true>(sum, a, Right{b.address});
    });
  } else if (count > 0) {
    constexpr int slices = slices_of<Right>;
    constexpr int parts = detail::max(slices - 1, 1);
    const auto read = [&](int slice) {
      Fragments<Sum> fragments;
      const u32 address = ring.address(ring.stage);
      fragments.load(Left{address}, Right{address + ARing::template tile_offset<1>}, slice);
      return fragments;
    };
    int free = prime<Block>(ring, count, loads_of);
    ptx::copy_wait<ahead - 1>();
    __syncthreads();
    Fragments<Sum> next = read(0);
    const auto step = [&]<bool whole>(const auto& later, bool wanted) {
      TILE_UNROLL
      for (int slice = 0; slice < slices; ++slice) {
        const Fragments<Sum> current = next;
        if (slice + 1 < slices) next = read(slice + 1);
        if (slice < parts) fill<Block, whole>(ring, free, later, slice, parts, wanted);
        if (slice + 1 == slices) {
          ptx::copy_commit();
          ptx::copy_wait<ahead - 1>();
          __syncthreads();
          free = ring.stage;
          ring.template advance<Block>();
          next = read(0);
        }
        current.template add_product<Left, Right>(sum);
      }
    };
    const int whole_end = end_of_whole_steps(ahead, count, loads_of);
    int number = 0;
    TILE_NO_UNROLL
    for (; number + ahead < whole_end; ++number) step.template operator()<true>(loads_of(number + ahead), true);
    TILE_NO_UNROLL
    for (; number < count; ++number) {
      step.template operator()<false>(loads_of(detail::min(number + ahead, count - 1)), number + ahead < count);
    }
    ptx::copy_wait<0>();
  }
}

/// See the Hopper lowering.
template <class Left, class Right, int depth, class Sum, class ARing, class LoadsOf, class StartStep, class Add>
TILE_INLINE void accumulate_stretches(Sum& sum, ARing& ring, int count, LoadsOf loads_of, StartStep start_step,
                                      Add add) {
  using Block = typename Sum::Block;
  for_each<Block>(ring, count, loads_of, [&](int number, const Left& a, const auto& b, const auto&...) {
    start_step(number);
    TILE_UNROLL
    for (int stretch = 0; stretch < Right::rows / depth; ++stretch) {
      Tile<Block, SumOf<typename Right::Element>, Sum::rows, Sum::cols> part{};
      add_slices(part, a, Right{b.address}, stretch * depth / 32, (stretch + 1) * depth / 32);
      each_register<Sum>([&](int i, int j) { add(sum.registers.at[i][j], part.registers.at[i][j], stretch, i, j); });
    }
  });
}

}  // namespace tile::lowering
