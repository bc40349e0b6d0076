// Sums of tiles in global memory, to which several blocks add in a fixed order, so that their bits repeat.
#pragma once

#include "tile/product.cuh"

#if TILE_ON_GPU
#include "tile/ptx/atomic.cuh"
#endif

namespace tile {

/// A parameter. Each sum is a tile of Rows x Cols, whose elements lie in an order that only load_sum() knows.
template <int Rows, int Cols>
struct OrderedSums {
  static_assert(Rows % 64 == 0 && Cols % 16 == 0, "OrderedSums have a multiple of 64 rows, and of 16 columns");

  Tensor<f32> totals;  ///< [sums, Rows * Cols], dense and aligned. It need not be cleared.
  Tensor<u32> counts;  ///< [sums, 4], dense, and 0 before the launch.
  detail::SumBuffer<Rows * Cols> buffer;
};

namespace detail {

/// As the tensor cores have them: a thread's two pairs of each 16 x 8 are neighbours. And what a warpgroup holds
/// lies in few pieces.
TILE_INLINE constexpr u32 place_in_sum(u32 row, u32 col, u32 cols) {
  return row / 64 * 64 * cols + col / 8 * 512 + row % 64 / 16 * 128 + row % 8 * 16 + col % 8 / 2 * 4 + row / 8 % 2 * 2 +
         col % 2;
}

/// Calls f(place, elements...) for this thread's elements of a tile, which on a GPU come four at a time.
template <class ATile, class F>
TILE_INLINE void each_in_sum(ATile& tile, F f) {
  using Rows = typename ATile::RowSide;
  using Cols = typename ATile::ColSide;
  static_assert(!ATile::Block::streaming && ATile::Block::layout.run == 2 && !Cols::padded,
                "a tile of OrderedSums has the layout of a matmul's result");
  auto& at = tile.registers.at;
  const u32 first = place_in_sum(Rows::first(), Cols::first(), ATile::cols);
  each_register<remove_cvref_t<ATile>, (TILE_ON_GPU ? 2 : 1)>([&](int i, int j) {
    const u32 place = first + place_in_sum(Rows::Axis::offset(i), Cols::Axis::offset(j), ATile::cols);
    if constexpr (!TILE_ON_GPU) {
      f(place, at[i][j]);
    } else if (i % 2 == 0 && Rows::exists(i)) {
      f(place, at[i][j], at[i][j + 1], at[i + 1][j], at[i + 1][j + 1]);
    }
  });
}

}  // namespace detail

/// Adds a tile to sum number `index`, once that has had `turn` others. The tile with turn 0 replaces what was there.
/// Those others must come from earlier ordered_items().
template <int Rows, int Cols, class ATile>
TILE_INLINE auto add_in_turn([[maybe_unused]] OrderedSums<Rows, Cols>& sums, [[maybe_unused]] Index index,
                             [[maybe_unused]] u32 turn, [[maybe_unused]] const ATile& tile) {
  using namespace detail;
  static_assert(
      is_tile<ATile> && is_same_v<typename ATile::Element, float> && ATile::rows == Rows && ATile::cols == Cols,
      "add_in_turn() takes a tile of float with the shape of the OrderedSums");
  static_assert(check_shared_memory<typename ATile::Block>());
  if constexpr (ATile::Block::computes) {
    f32* const total = sums.totals.data + index * (Rows * Cols);
    u32* const count = sums.counts.data + 4 * index;
#if !TILE_ON_GPU
    expect(index >= 0 && index < sums.totals.rows() && index < sums.counts.rows() && sums.counts.cols() == 4 &&
               sums.totals.cols() == Rows * Cols,
           "add_in_turn() names a sum that does not exist");
    expect(turn == 0 ? *count == 0 : *count >= turn, "the turn of add_in_turn() has passed, or would never come");
    each_in_sum(tile, [&](u32 place, float value) { total[place] = turn == 0 ? value : total[place] + value; });
    ++*count;
#elif TILE_HAS_TMA
    constexpr int warpgroups = ATile::Block::Plan::warpgroups;
    using Parts = lowering::SumParts<warpgroups>;
    using Across = typename ATile::ColSide::Axis;
    static_assert(Across::warps == 1 || Rows == 64, "warpgroups stand side by side only in OrderedSums of 64 rows");
    auto& buffer = sums.buffer;
    Parts::post(buffer.posts, buffer.number, total, count + buffer.number % warpgroups, turn,
                256 * (Across::warps > 1 ? Across::warp_span : Cols), [&] {
                  each_in_sum(tile, [&](u32 place, auto... values) {
                    shared_as<Vector<f32, 4> >(buffer.address + 4 * place) = {values...};
                  });
                });
    buffer.number = Parts::after(buffer.number, warpgroups);
#else
    if (threadIdx.x == 0) ptx::wait_for_count(count, turn);
    __syncthreads();
    each_in_sum(tile, [&](u32 place, auto... values) {
      const Vector<f32, 4> four{values...};
      if (turn == 0) {
        *reinterpret_cast<Vector<f32, 4>*>(total + place) = four;
      } else if constexpr (ptx::has_reduce_add<f32, 4>) {
        ptx::reduce_add<4>(total + place, four.at);
      } else {
        static_for<0, 4>([&](int i) { atomicAdd(total + place + i, four.at[i]); });
      }
    });
    __syncthreads();
    if (threadIdx.x == 0) ptx::raise_count(count);
#endif
  }
}

/// In a later kernel with matmuls' layouts: a tile's rows of sum number `index` from `first_row` on, which is a
/// multiple of 64. The sums have the tile's columns, and one that has had no tile is zero.
template <int Rows = 0, int Cols = 0, class Block>
TILE_INLINE auto load_sum(Block block, [[maybe_unused]] const Tensor<const f32>& totals,
                          [[maybe_unused]] const Tensor<const u32>& counts, [[maybe_unused]] Index index,
                          [[maybe_unused]] int first_row = 0) {
  auto tile = zeros<float, Rows, Cols>(block);
  if constexpr (Block::computes) {
    using ATile = decltype(tile);
    detail::expect(first_row % 64 == 0 && (first_row + ATile::rows) * ATile::cols <= totals.cols(),
                   "load_sum() names rows that a sum does not have");
    const f32* const total = totals.data + index * totals.cols() + first_row * ATile::cols;
    if (counts(index, 0) == 0) return tile;
    detail::each_in_sum(tile, [&](u32 place, auto&... values) {
      const auto loaded = *reinterpret_cast<const detail::Vector<f32, sizeof...(values)>*>(total + place);
      int i = 0;
      ((values = loaded.at[i++]), ...);
    });
  }
  return tile;
}

}  // namespace tile
