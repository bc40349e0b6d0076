// Counter-based random numbers. Each depends only on the seed and its coordinates, and so not on the tiling.
#pragma once

#include "tile/runs.cuh"

namespace tile {
namespace detail {

using RandomWords = Vector<u32, 4>;

/// Philox 4x32 with 10 rounds, of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
TILE_INLINE RandomWords philox(u64 seed, RandomWords counter) {
  TILE_UNROLL
  for (u32 round = 0; round < 10; ++round) {
    const u64 first = u64{0xD2511F53} * counter.at[0];
    const u64 second = u64{0xCD9E8D57} * counter.at[2];
    const u32 low_key = static_cast<u32>(seed) + round * 0x9E3779B9;
    const u32 high_key = static_cast<u32>(seed >> 32) + round * 0xBB67AE85;
    counter = {static_cast<u32>(second >> 32) ^ counter.at[1] ^ low_key, static_cast<u32>(second),
               static_cast<u32>(first >> 32) ^ counter.at[3] ^ high_key, static_cast<u32>(first)};
  }
  return counter;
}

/// Four neighbouring columns share a counter, and take a word each.
TILE_INLINE RandomWords words_at(u64 seed, Index batch, Index row, Index col) {
  const u64 group = static_cast<u64>(col) / 4;
  return philox(
      seed, {static_cast<u32>(group), static_cast<u32>(group >> 32), static_cast<u32>(row), static_cast<u32>(batch)});
}

TILE_INLINE u32 word_of(const RandomWords& words, u32 number) {
  return number % 4 < 2 ? (number % 2 == 0 ? words.at[0] : words.at[1]) : (number % 2 == 0 ? words.at[2] : words.at[3]);
}

struct RandomBits {
  TILE_INLINE u32 operator()(const RandomWords& words, u32 number) const { return word_of(words, number); }
};
struct RandomUniform {
  TILE_INLINE float operator()(const RandomWords& words, u32 number) const {
    return static_cast<float>(word_of(words, number) >> 8) * 0x1p-24F;
  }
};
/// The Box-Muller transform, of two neighbours' words.
struct RandomNormal {
  TILE_INLINE float operator()(const RandomWords& words, u32 number) const {
    const float radius = ::sqrtf(-2 * ::logf(1 - RandomUniform{}(words, number & ~1U)));
    const float angle = 6.2831853F * RandomUniform{}(words, number | 1);
    return radius * (number % 2 == 0 ? ::cosf(angle) : ::sinf(angle));
  }
};

template <class Draw, class Batch, class Row, class Col>
TILE_INLINE auto random_at(u64 seed, const Batch& batch, const Row& row, const Col& col) {
  static_assert(is_integer<ElementOf<Batch>> && is_integer<ElementOf<Row>> && is_integer<ElementOf<Col>>,
                "the coordinates of random numbers are integers, or tiles of them");
  const auto draw = [&](Index b, Index r, Index c) { return Draw{}(words_at(seed, b, r, c), static_cast<u32>(c)); };
  if constexpr (AnyTile<Batch, Row, Col>) {
    return map(draw, batch, row, col);
  } else {
    return draw(batch, row, col);
  }
}

/// Where a thread's neighbouring columns share a counter, they share the work too.
template <class Draw, int Rows, int Cols, class Block>
TILE_INLINE auto random_tile(u64 seed, Position at) {
  using Result = TileIn<Block, decltype(Draw{}(RandomWords{}, 0)), Rows, Cols>;
  constexpr int run = min(Result::ColSide::run, 4);
  RandomWords words{};
  const auto draw = [&](int sharing) {
    return generate<Result>([&](int i, int j) {
      const Index col = at.col + Result::ColSide::coordinate(j);
      if (j % sharing == 0) words = words_at(seed, at.batch, at.row + Result::RowSide::coordinate(i), col);
      return Draw{}(words, sharing == 4 ? j % 4 : static_cast<u32>(col));
    });
  };
  return at.col % run == 0 ? draw(run) : draw(1);
}

}  // namespace detail

// Each has two forms: for the tile at a Position, and for coordinates that are integers or tiles of them.
#define TILE_RANDOM(name, Draw)                                                         \
  template <int Rows = 0, int Cols = 0, class Block>                                    \
  TILE_INLINE auto name(Block /*block*/, u64 seed, Position at) {                       \
    return detail::random_tile<Draw, Rows, Cols, Block>(seed, at);                      \
  }                                                                                     \
  template <class Batch, class Row, class Col>                                          \
  TILE_INLINE auto name(u64 seed, const Batch& batch, const Row& row, const Col& col) { \
    return detail::random_at<Draw>(seed, batch, row, col);                              \
  }

TILE_RANDOM(random_bits, detail::RandomBits)
TILE_RANDOM(random_uniform, detail::RandomUniform)
TILE_RANDOM(random_normal, detail::RandomNormal)

#undef TILE_RANDOM

}  // namespace tile
