// A work tile: a tile of queries, with the keys that one block takes for them.
#pragma once

#include "attention/sequences.cuh"

namespace tilemint::kernels {

/// The block that a work tile falls to; see scheduler.cuh.
struct Worker {
  u32 slice;
  u32 lane;
};

template <AttentionTiling tiling>
struct WorkTile {
  Sequence sequence;
  int head;          ///< With GQA packing, the first.
  u32 kv_head;       ///< Unsigned, which spares the main loop some bounds checks.
  u32 packed_heads;  ///< The tile's rows for each query.
  u32 row;
  Worker worker;
  Steps key_steps{};          ///< The first key of each tile.
  bool is_first_part = true;  ///< Of split-KV.
  bool is_last_part = true;

  TILE_INLINE int rows() const { return tile::min<int>(sequence.queries.count * packed_heads - row, tiling.queries); }
  TILE_INLINE int first_query() const { return static_cast<int>(row / packed_heads); }
  TILE_INLINE int last_query() const { return static_cast<int>((row + rows() - 1) / packed_heads); }

  /// The slots before this one may hold anything, and their pages may have been given away.
  TILE_INLINE int first_key() const { return sequence.begin_for(first_query()); }

  /// The steps start at multiples of `unit`. They run backwards: the latest keys tend to score highest, so that the
  /// accumulator seldom has to be rescaled.
  TILE_INLINE Steps all_key_steps(u32 unit) const {
    const auto begin = static_cast<int>(first_key() / unit * unit);
    const int end = sequence.end_for(last_query());
    const auto count = static_cast<int>(ceil_div(static_cast<u32>(end > first_key() ? end - begin : 0), tiling.keys));
    return {begin + (count - 1) * tiling.keys, -tiling.keys, count};
  }

  /// Those of its steps' keys that some query sees.
  TILE_INLINE Bounds keys_seen() const {
    const auto top = static_cast<int>(key_steps.first) + tiling.keys;
    return {tile::max(top - key_steps.count * tiling.keys, first_key()),
            tile::min(top, sequence.end_for(last_query()))};
  }

  /// Columns with each row's query and head. Where warps have their own keys, each has all the rows.
  TILE_INLINE auto query_of_rows(auto block) const {
    return map([&](int i) { return static_cast<int>(row_of(i) / packed_heads); }, row_indices(block));
  }
  TILE_INLINE auto head_of_rows(auto block) const {
    return map([&](int i) { return head + static_cast<int>(row_of(i) % packed_heads); }, row_indices(block));
  }

  /// The key of the first column of a step's scores: one for all rows, or else a column.
  TILE_INLINE static auto first_key_of_rows([[maybe_unused]] auto block, int key) {
    if constexpr (tiling.loop == AttentionLoop::by_warps) {
      return map([&](u32 i) { return key + static_cast<int>(i / 16 * (tiling.keys / 4)); }, row_indices(block));
    } else {
      return key;
    }
  }

  /// This work tile's rows in a tensor of [batch, head, query, any].
  template <class T>
  TILE_INLINE auto rows_in(auto block, const Tensor<T, 4>& tensor, int col = 0) const {
    const TokenRange queries = sequence.queries;
    const auto tokens = map([&](int i) { return i < queries.count ? queries.first + i : -1; }, query_of_rows(block));
    return rows_at(tensor, queries.batch, head_of_rows(block), tokens, col);
  }

  /// Gives f(scores, first key), which sets the scores of keys that a row does not see to -infinity.
  /// Only tiles on an edge pay for it.
  template <class Block>
  TILE_INLINE auto mask(Block block) const {
    const int begin = sequence.begin_for(last_query());
    const int end = sequence.end_for(first_query());
    const u32 first = uniform(block, begin);
    const u32 inner = uniform(block, tile::max(end - begin - tiling.keys + 1, 0));
    return [=, this](auto& scores, int key) {
      if (key - first < inner) return;
      if (inner == 0 || key >= static_cast<int>(first)) {
        const auto ends = map([&](int query) { return sequence.end_for(query); }, query_of_rows(block));
        scores = keep_before(ends - first_key_of_rows(block, key), scores, -infinity);
      }
      if (key < static_cast<int>(first)) {
        const auto begins = map([&](int query) { return sequence.begin_for(query); }, query_of_rows(block));
        scores = keep_from(begins - first_key_of_rows(block, key), scores, -infinity);
      }
    };
  }

 private:
  TILE_INLINE u32 row_of(u32 i) const { return row + (tiling.loop == AttentionLoop::by_warps ? i % 16 : i); }
};

}  // namespace tilemint::kernels
