// A work tile: a tile of queries, with the keys that one block takes for them.
#pragma once

#include "attention/sequences.cuh"

namespace tilemint::kernels {

/// The block that a work tile falls to; see scheduler.cuh.
struct Worker {
  u32 slice;
  u32 lane;
};

/// Where the keys of a work tile lie.
struct KeyPlace {
  TokenRange keys;
  int first;    ///< The slots before this one may hold anything, and their pages may have been given away.
  u32 kv_head;  ///< Unsigned, which spares the main loop some bounds checks.
};

/// A bit for each of 32 steps.
struct StepBits {
  u32 visible;
  u32 partial;  ///< A mask hides or changes some of its scores.
};

/// On Hopper, the loader finds it, and the math warps read it from shared memory.
template <AttentionTiling tiling>
struct WorkTile {
  Sequence sequence;
  int head;  ///< With GQA packing, the first.
  u32 kv_head;
  u32 gqa_ratio;
  u32 row;
  Worker worker;
  int first_key = 0;
  int top_key = 0;  ///< The first of the first step.
  int step_count = 0;
  Bounds seen_by_all{};
  Bounds unchecked{};         ///< The keys whose pages must now be checked.
  StepBits first_steps{};     ///< In a kernel that skips tiles.
  bool is_checked = false;    ///< The work tile before it checked all of its sequence.
  bool is_first_part = true;  ///< Of split-KV.
  bool is_last_part = true;

  /// The tile's rows for each query.
  TILE_INLINE u32 packed_heads() const { return tiling.pack_gqa ? gqa_ratio : 1; }
  TILE_INLINE int rows() const { return tile::min<int>(sequence.queries.count * packed_heads() - row, tiling.queries); }
  TILE_INLINE int first_query() const { return static_cast<int>(row / packed_heads()); }
  TILE_INLINE int last_query() const { return static_cast<int>((row + rows() - 1) / packed_heads()); }

  /// The steps start at multiples of `unit`. They run backwards: the latest keys tend to score highest, so that the
  /// accumulator seldom has to be rescaled.
  TILE_INLINE void find_keys(u32 unit) {
    first_key = sequence.begin_for(first_query());
    const auto begin = static_cast<int>(first_key / unit * unit);
    const int end = sequence.end_for(last_query());
    step_count = static_cast<int>(ceil_div(static_cast<u32>(end > first_key ? end - begin : 0), tiling.keys));
    top_key = begin + (step_count - 1) * tiling.keys;
    seen_by_all = {sequence.begin_for(last_query()), sequence.end_for(first_query())};
  }

  /// Those of its steps' keys that some query sees.
  TILE_INLINE Bounds keys_seen() const {
    const int top = top_key + tiling.keys;
    return {tile::max(top - step_count * tiling.keys, first_key), tile::min(top, sequence.end_for(last_query()))};
  }

  // What a main loop needs is read once, into uniform registers.

  /// The first key of each tile.
  TILE_INLINE Steps key_steps(auto block) const {
    return {uniform(block, top_key), -tiling.keys, uniform(block, step_count)};
  }
  TILE_INLINE KeyPlace key_place(auto block) const {
    const TokenRange keys = sequence.keys;
    return {{keys.batch, keys.first, uniform(block, keys.count)}, uniform(block, first_key), kv_head};
  }

  /// Columns with each row's query and head. Where warps have their own keys, each has all the rows.
  TILE_INLINE auto query_of_rows(auto block) const {
    return map([&](int i) { return static_cast<int>(row_of(i) / packed_heads()); }, row_indices(block));
  }
  TILE_INLINE auto head_of_rows(auto block) const {
    return map([&](int i) { return head + static_cast<int>(row_of(i) % packed_heads()); }, row_indices(block));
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
    const u32 first = uniform(block, seen_by_all.begin);
    const u32 inner = uniform(block, tile::max(seen_by_all.end - seen_by_all.begin - tiling.keys + 1, 0));
    return [=, this](auto& scores, int key) {
      if (key - first < inner) return;
      const Sequence own = sequence.template for_tiling<tiling>();
      if (inner == 0 || key >= static_cast<int>(first)) {
        const auto ends = map([&](int query) { return own.end_for(query); }, query_of_rows(block));
        scores = keep_before(ends - first_key_of_rows(block, key), scores, -infinity);
      }
      if (key < static_cast<int>(first)) {
        const auto begins = map([&](int query) { return own.begin_for(query); }, query_of_rows(block));
        scores = keep_from(begins - first_key_of_rows(block, key), scores, -infinity);
      }
    };
  }

 private:
  TILE_INLINE u32 row_of(u32 i) const { return row + (tiling.loop == AttentionLoop::by_warps ? i % 16 : i); }
};

}  // namespace tilemint::kernels
