// Moves a tile's elements between threads, through shared memory.
#pragma once

#include "tile/runs.cuh"

namespace tile::detail {

/// The element of another tile that is wanted at some place, if any is.
struct Origin {
  int row;
  int col;
  bool exists = true;
};

#if TILE_ON_GPU

/// Only a kernel that uses one of these gets it. There are two sizes, so that all uses together stay within the limit.
template <int bytes>
TILE_INLINE u8* static_shared() {
  __shared__ __align__(16) u8 memory[bytes];
  return memory;
}

/// Where a tile's elements lie on their way. In rows of whole multiples of 128 bytes, the 16-byte pieces are swizzled,
/// so that the lanes which read down a column meet in no bank.
template <class ATile>
struct ExchangeLayout {
  static constexpr u32 size = sizeof(typename ATile::Element);
  static constexpr u32 row_bytes = ATile::cols * size;
  static constexpr u32 bytes = ATile::rows * row_bytes;
  static constexpr bool is_swizzled = row_bytes % 128 == 0 && 16 % size == 0;
  static constexpr int run = 16 % size == 0 ? min<int>(ATile::ColSide::run, 16 / size) : 1;

  TILE_INLINE static u32 offset(u32 row, u32 col) {
    return row * row_bytes + (col * size ^ (is_swizzled ? row / ATile::ColSide::Axis::inner % 8 * 16 : 0));
  }
};

#endif

/// Sets each element of `result` to the one of `tile` at from(row, col), an Origin. Only a streaming kernel has shared
/// memory to spare, so in others a large tile takes many rounds.
template <class Result, class ATile, class From>
TILE_INLINE void exchange([[maybe_unused]] Result& result, [[maybe_unused]] const ATile& tile,
                          [[maybe_unused]] From from) {
  using Block = typename ATile::Block;
  if constexpr (Block::computes) {
    const auto each_wanted = [&](auto f) {
      each_register<Result>([&](int i, int j) {
        const Origin origin = from(Result::RowSide::coordinate(i), Result::ColSide::coordinate(j));
        if (origin.exists && Result::RowSide::exists(i) && Result::ColSide::exists(j))
          f(result.registers.at[i][j], origin);
      });
    };
#if TILE_ON_GPU
    using T = typename ATile::Element;
    using Layout = ExchangeLayout<ATile>;
    constexpr u32 room = !Block::streaming ? Block::Plan::exchange_bytes : Layout::bytes <= 8192 ? 8192 : 32768;
    constexpr u32 unit = sizeof(T) * Layout::run;
    constexpr u32 capacity = room / unit * unit;
    u8* memory = nullptr;
    if constexpr (Block::streaming) {
      memory = static_shared<room>();
    } else {
      memory = static_cast<u8*>(Block::Plan::exchange());
    }
    TILE_NO_UNROLL
    for (u32 first = 0; first < Layout::bytes; first += capacity) {
      const auto is_here = [&](u32 offset) { return Layout::bytes <= capacity || offset - first < capacity; };
      each_register<ATile, Layout::run>([&](int i, int j) {
        const u32 offset = Layout::offset(ATile::RowSide::coordinate(i), ATile::ColSide::coordinate(j));
        if (!ATile::RowSide::owns(i) || !ATile::ColSide::owns(j) || !is_here(offset)) return;
        if constexpr (Layout::run == 1) {
          *reinterpret_cast<T*>(memory + (offset - first)) = tile.registers.at[i][j];
        } else {
          *reinterpret_cast<RawRun<T, Layout::run>*>(memory + (offset - first)) =
              packed<Layout::run>(&tile.registers.at[i][j]);
        }
      });
      Block::Plan::sync();
      each_wanted([&](T& element, Origin origin) {
        const u32 offset = Layout::offset(origin.row, origin.col);
        if (is_here(offset)) element = *reinterpret_cast<const T*>(memory + (offset - first));
      });
      Block::Plan::sync();
    }
#else
    each_wanted([&](auto& element, Origin origin) { element = tile.registers.at[origin.row][origin.col]; });
#endif
  }
}

template <class Result, class ATile, class From>
TILE_INLINE Result exchanged(const ATile& tile, From from) {
  Result result{};
  exchange(result, tile, from);
  return result;
}

}  // namespace tile::detail
