// Mask tensors and block masks in the backward pass.
#pragma once

#include "attention/backward/schedule.cuh"
#include "attention/lookup.cuh"

namespace tilemint::kernels {

/// What a tile of keys does with a tile of queries.
struct Turn {
  int word;

  TILE_INLINE static Turn of(u32 number, bool is_changed) {
    return {static_cast<int>(2 * number + (is_changed ? 1 : 0))};
  }
  TILE_INLINE bool is_skipped() const { return word < 0; }
  TILE_INLINE bool is_changed() const { return word % 2 == 1; }  ///< A mask hides or changes some of the scores.
  TILE_INLINE u32 number() const { return static_cast<u32>(word) / 2; }
};

/// Both masks are [batch, heads, queries, keys], with strides of 0 where they broadcast. They hide what is beyond them.
template <ScoreOptions options, class Mask>
struct BackwardMasks {
  static constexpr bool exist = options.has_mask || options.has_block_mask;
  static constexpr bool adds = options.has_mask && !meta::is_same_v<Mask, bool>;
  static constexpr float hidden = adds ? -infinity : 0;
  static constexpr float unchanged = adds ? 0 : 1;

  Tensor<const Mask, 4> mask;
  Tensor<const bool, 4> blocks;
  u32 block_size;        ///< A multiple of 16.
  Tensor<i32, 3> turns;  ///< [heads, tiles of keys, slots of queries], as find_turns writes them.

  /// To transposed scores, with their corner at that query and key.
  template <class Scores>
  TILE_INLINE void apply(Scores& scores, u32 batch, u32 head, u32 query, u32 key) const {
    const auto block = like(scores);
    const auto masked = [](float score, Mask value) {
      return value == hidden ? -infinity : adds ? score + value : score;
    };
    if constexpr (options.mask_of_keys) {
      scores = map(masked, scores, load<0, 1>(block, transposed(mask.at(batch, head, 0, key)), hidden));
    } else if constexpr (options.has_mask) {
      // In pieces, for want of registers.
      constexpr int width = 16 % Scores::col_unit == 0 ? 16 : Scores::cols;
      [&]<int... piece>(meta::index_sequence<piece...>) {
        (set_columns<piece * width>(
             scores, map(masked, columns<piece * width, width>(scores),
                         load<0, width>(block, transposed(mask.at(batch, head, query + piece * width, key)), hidden))),
         ...);
      }
      (meta::make_index_sequence<Scores::cols / width>{});
    }
    if constexpr (options.has_block_mask) {
      const auto groups_seen = [&](u32 row) {
        u32 bits = 0;
        TILE_NO_UNROLL
        for (u32 group = 0; group < Scores::cols / 16; ++group)
          bits |= u32{for_rule(blocks)(batch, head, (query + 16 * group) / block_size, (key + row) / block_size)}
                  << group;
        return bits;
      };
      scores = map([](float score, u32 bits, u32 col) { return (bits >> col / 16 & 1) != 0 ? score : -infinity; },
                   scores, map(groups_seen, row_indices(block)), col_indices(block));
    }
  }
};

/// Finds the tiles that the masks wholly hide, and gives the others their turns.
template <ScoreOptions options, class Mask, int queries, int keys>
struct find_turns {
  static constexpr Shape shape{options.has_mask && !options.mask_of_keys ? queries : 1, keys};
  using Masks = BackwardMasks<options, Mask>;

  /// Bit 0: some score is seen. Bit 1: some is changed.
  TILE_INLINE static int flags_of(auto block, const Masks& masks, u32 batch, u32 head, u32 query, u32 key) {
    const auto either = [](int a, int b) { return a | b; };
    int flags = 1;
    if constexpr (options.has_mask) {
      const auto of_value = [](Mask value) {
        return int{value != Masks::hidden} | int{value != Masks::unchanged} << 1;
      };
      const auto values = load(block, masks.mask.at(batch, head, options.mask_of_keys ? 0 : query, key), Masks::hidden);
      flags = scalar(col_reduce(row_reduce(map(of_value, values), 0, either), 0, either));
    }
    if constexpr (options.has_block_mask) {
      const auto count_seen = range_sum(block, 0, queries / 16 * (keys / 16), [&](u32 i) {
        const u32 size = masks.block_size;
        return u32{for_rule(masks.blocks)(batch, head, (query + i / (keys / 16) * 16) / size,
                                          (key + i % (keys / 16) * 16) / size)};
      });
      flags = count_seen == 0 ? 0 : count_seen < queries / 16 * (keys / 16) ? flags | 2 : flags;
    }
    return flags;
  }

  static void run(auto block, Sequences sequences, Masks masks) {
    const Tensor<i32, 3>& turns = masks.turns;
    const auto slots = static_cast<u32>(turns.cols());
    for (const Index item : items(block, turns.extent(0) * slots)) {
      const u32 head = static_cast<u32>(item) / slots;
      const auto slot = static_cast<int>(static_cast<u32>(item) % slots);
      const QueryTile<queries> own(sequences, slot);
      if (!own.exists()) continue;
      const Bounds tiles = key_tiles_for<queries, keys>(own.sequence, own.query);
      u32 count = 0;
      for (const Index number : steps(tiles.begin, tiles.end, 1)) {
        const int flags = flags_of(block, masks, own.sequence.index, head, own.query, static_cast<u32>(number * keys));
        const Turn turn = flags % 2 == 0 ? Turn{-1} : Turn::of(count++, flags >= 2);
        store(turns.at(head, number, slot), full<1, 1>(block, turn.word));
      }
    }
  }
};

}  // namespace tilemint::kernels
