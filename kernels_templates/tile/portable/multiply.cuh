// Products on ldmatrix and mma.sync.
#pragma once

#include "tile/gpu/fma.cuh"
#include "tile/portable/pipeline.cuh"
#include "tile/ptx/mma.cuh"

namespace tile::lowering {

/// A warp's share of both operands for one slice of k, 32 bytes deep, in blocks of 16 rows or columns.
template <class Acc>
struct Fragments {
  using Rows = typename Acc::RowSide::Axis;
  using Cols = typename Acc::ColSide::Axis;
  static constexpr int down = Acc::RowSide::count / 2;
  static constexpr int across = Acc::ColSide::count / 4;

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
      load_block<false>(right[j], transposed(b), Acc::ColSide::padded ? detail::min(col, Acc::cols - 16) : col, step);
    }
  }

  template <class Left, class Right>
  TILE_INLINE void add_product(Acc& acc) const {
    TILE_UNROLL
    for (int j = 0; j < 2 * across; ++j) {
      TILE_UNROLL
      for (int pass = 0; pass < down; ++pass) {
        const int i = j % 2 == 0 ? pass : down - 1 - pass;  // each product shares an operand with the one before
        ptx::mma<typename Left::Element, typename Right::Element>(&acc.registers.at[2 * i][2 * j],
                                                                  &acc.registers.at[2 * i + 1][2 * j], left[i],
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
    } else if constexpr (is_transposed_tf32<Shared>) {
      load_transposed_fragment(to, tile, row, slice);
    } else if constexpr (Shared::order == row_major) {
      ptx::ldmatrix(to, tile.address_of(row + lower + lane % 8, k + deeper));
    } else {
      ptx::ldmatrix_trans(to, tile.address_of(row + lower, k + deeper + lane % 8));
    }
    // The tensor cores would truncate, not round.
    if constexpr (is_same_v<typename Shared::Element, tf32>) {
      TILE_UNROLL
      for (u32& word : to) word = convert::to_tf32(bit_cast<float>(word));
    }
  }
};

template <class Acc, class Left, class Right>
TILE_INLINE void add_slices(Acc& acc, const Left& left, const Right& right, int first, int end) {
  TILE_UNROLL
  for (int slice = first; slice < end; ++slice) {
    Fragments<Acc> fragments;
    fragments.load(left, right, slice);
    fragments.template add_product<Left, Right>(acc);
  }
}

template <bool add, class Acc, class Left, class Right>
TILE_INLINE void multiply(Acc& acc, const Left& left, const Right& right) {
  if constexpr (is_same_v<typename Right::Element, float>) {
    multiply_with_fma<add>(acc, left, right);
  } else {
    if constexpr (!add) acc = Acc{};
    add_slices(acc, left, right, 0, k_slices<Right>);
  }
}

/// Fragments are double-buffered: each slice of k is read from shared memory while the one before it is
/// multiplied, across stages too. The copies for a later stage are spread between the slices.
template <class Left, class Right, class Acc, class ARing, class LoadsOf>
TILE_INLINE void accumulate(Acc& acc, ARing& ring, int count, LoadsOf loads_of) {
  using Block = typename Acc::Block;
  constexpr int ahead = ARing::template stages<Block> - 1;
  if constexpr (ahead == 0 || is_same_v<typename Right::Element, float>) {
    for_each<Block, true>(ring, count, loads_of, [&](int, const Left& a, const auto& b, const auto&...) {
      multiply<true>(acc, a, Right{b.address});
    });
  } else if (count > 0) {
    constexpr int slices = k_slices<Right>;
    constexpr int parts = detail::max(slices - 1, 1);
    const auto read = [&](int slice) {
      Fragments<Acc> fragments;
      const u32 address = ring.address(ring.stage);
      fragments.load(Left{address}, Right{address + ARing::template tile_offset<1>}, slice);
      return fragments;
    };
    int free = prologue<Block>(ring, count, loads_of);
    ptx::copy_wait<ahead - 1>();
    __syncthreads();
    Fragments<Acc> next = read(0);
    const auto step = [&]<bool whole>(const auto& later, bool wanted) {
      TILE_UNROLL
      for (int slice = 0; slice < slices; ++slice) {
        const Fragments<Acc> current = next;
        if (slice + 1 < slices) next = read(slice + 1);
        if (slice < parts) load_stage<Block, whole>(ring, free, later, slice, parts, wanted);
        if (slice + 1 == slices) {
          ptx::copy_commit();
          ptx::copy_wait<ahead - 1>();
          __syncthreads();
          free = ring.stage;
          ring.template advance<Block>();
          next = read(0);
        }
        current.template add_product<Left, Right>(acc);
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
template <class Left, class Right, int promotion_interval, class Acc, class ARing, class LoadsOf, class StartStep,
          class Add>
TILE_INLINE void accumulate_with_promotion(Acc& acc, ARing& ring, int count, LoadsOf loads_of, StartStep start_step,
                                           Add add) {
  using Block = typename Acc::Block;
  constexpr bool starts_first = __CUDA_ARCH__ >= 1000;  // either order serves; the other makes a large tile spill
  for_each<Block>(ring, count, loads_of, [&](int number, const Left& a, const auto& b, const auto&...) {
    if (starts_first) start_step(number);
    TILE_UNROLL
    for (int interval = 0; interval < Right::rows / promotion_interval; ++interval) {
      Tile<Block, SumOf<typename Right::Element>, Acc::rows, Acc::cols> partial{};
      add_slices(partial, a, Right{b.address}, interval * promotion_interval / 32,
                 (interval + 1) * promotion_interval / 32);
      if (!starts_first && interval == 0) start_step(number);
      each_register<Acc>(
          [&](int i, int j) { add(acc.registers.at[i][j], partial.registers.at[i][j], interval, i, j); });
    }
  });
}

}  // namespace tile::lowering
