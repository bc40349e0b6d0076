// Attention's tile scheduler. It cuts a batch into work tiles, each a tile of queries with the keys that it may see.
//
// Offsets and lengths come from the device and may be anything. Here they are cut to what the tensors hold, and
// checks.cuh reports those that were.
#pragma once

#include "attention/config.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// Offsets, lengths or pages; empty where the call has none.
using IndexArray = Tensor<const i32, 1>;

/// The page table (block table) of each sequence.
using PageTables = Tensor<const i32, 2>;

struct Sequences {
  u32 count;
  IndexArray query_offsets;  ///< [count + 1]: cu_seqlens_q
  IndexArray key_offsets;    ///< [count + 1]: cu_seqlens_k
  IndexArray key_lengths;    ///< [count]
  PageTables page_table;     ///< [count, pages of a sequence]
};

/// How far a query sees from its own position. A causal mask has a `right` of 0.
struct SlidingWindow {
  i32 left;
  i32 right;
};

/// The library has checked how many there are, and a read with no branch can be issued together with others.
TILE_INLINE int entry_of(const IndexArray& array, u32 i) { return array.data[i * array.strides[0]]; }

/// Rows [first, first + count) of entry `batch` of a tensor.
struct TokenRange {
  u32 batch;
  int first;
  int count;
};

/// The rows of one sequence in a tensor with `rows` rows to an entry, and with one entry if there are offsets.
TILE_INLINE TokenRange token_range(const IndexArray& offsets, u32 sequence, int rows) {
  if (offsets.cols() == 0) return {sequence, 0, rows};
  const int first = meta::clamp(entry_of(offsets, sequence), 0, rows);
  return {0, first, meta::clamp(entry_of(offsets, sequence + 1), first, rows) - first};
}

/// Binary search: the last number below `count` for which start_of(number), which rises, is at most `value`; or 0.
template <class StartOf>
TILE_INLINE u32 find_interval(u32 value, u32 count, StartOf start_of) {
  u32 low = 0;
  TILE_NO_UNROLL
  while (count > 1) {
    const u32 half = count / 2;
    low += start_of(low + half) <= value ? half : 0;
    count -= half;
  }
  return low;
}

template <AttentionTiling tiling>
struct WorkTile {
  u32 sequence;
  TokenRange queries;
  TokenRange keys;
  int head;          ///< With GQA packing, the first.
  u32 kv_head;       ///< Unsigned, which spares the main loop some bounds checks.
  u32 packed_heads;  ///< The tile's rows for each query.
  u32 row;
  SlidingWindow window;
  bool exists;
  Steps key_steps{};  ///< The first key of each tile.
  u32 part = 0;       ///< Of split-KV.
  u32 parts = 1;

  /// Masks are aligned to the bottom right: the last query and the last key have the same position.
  TILE_INLINE int position_of(int query) const { return query + keys.count - queries.count; }
  TILE_INLINE int first_query() const { return static_cast<int>(row / packed_heads); }
  TILE_INLINE int last_query() const {
    return tile::min(static_cast<int>((row + tiling.queries - 1) / packed_heads), queries.count - 1);
  }

  /// The keys [begin_for(query), end_for(query)) are those that it sees.
  TILE_INLINE int begin_for(int query) const { return position_of(query) - window.left; }
  TILE_INLINE int end_for(int query) const { return tile::min(position_of(query) + window.right + 1, keys.count); }

  /// The slots before this one may hold anything, and their pages may have been given away.
  TILE_INLINE int first_key() const { return tile::max(begin_for(first_query()), 0); }

  /// The steps start at multiples of `unit`. They run backwards: the latest keys tend to score highest, so that the
  /// accumulator seldom has to be rescaled.
  TILE_INLINE Steps all_key_steps(int unit) const {
    const int begin = first_key() / unit * unit;
    const auto length = static_cast<u32>(tile::max(tile::max(end_for(last_query()), 0) - begin, 0));
    const auto count = static_cast<int>(ceil_div(length, tiling.keys));
    return {begin + (count - 1) * tiling.keys, -tiling.keys, count};
  }

  /// Those of its steps' keys that some query sees.
  TILE_INLINE Bounds keys_seen() const {
    const auto top = static_cast<int>(key_steps.first) + tiling.keys;
    return {tile::max(top - key_steps.count * tiling.keys, first_key()), tile::min(top, end_for(last_query()))};
  }

  /// Columns with each row's query and head.
  TILE_INLINE auto query_of_rows(auto block) const {
    return map([&](int i) { return static_cast<int>((row + i) / packed_heads); }, row_indices(block));
  }
  TILE_INLINE auto head_of_rows(auto block) const {
    return map([&](int i) { return head + static_cast<int>((row + i) % packed_heads); }, row_indices(block));
  }

  /// This work tile's rows in a tensor of [batch, head, query, any].
  template <class T>
  TILE_INLINE auto rows_in(auto block, const Tensor<T, 4>& tensor, int col = 0) const {
    const auto tokens = map([&](int i) { return i < queries.count ? queries.first + i : -1; }, query_of_rows(block));
    return rows_at(tensor, queries.batch, head_of_rows(block), tokens, col);
  }

  /// Gives f(scores, first key), which sets the scores of keys that a row does not see to -infinity.
  /// Only tiles on an edge pay for it.
  template <class Block>
  TILE_INLINE auto mask(Block block) const {
    const int begin = tile::max(begin_for(last_query()), 0);
    const u32 first = uniform(block, begin);
    const u32 inner = uniform(block, tile::max(tile::max(end_for(first_query()), 0) - begin - tiling.keys + 1, 0));
    return [=, this](auto& scores, int key) {
      if (key - first < inner) return;
      if (key + tiling.keys > end_for(first_query())) {
        const auto ends = map([&](int query) { return tile::max(end_for(query), 0) - key; }, query_of_rows(block));
        scores = keep_before(ends, scores, -infinity);
      }
      if (key < static_cast<int>(first)) {
        const auto begins = map([&](int query) { return tile::max(begin_for(query), 0) - key; }, query_of_rows(block));
        scores = keep_from(begins, scores, -infinity);
      }
    };
  }
};

template <AttentionTiling tiling, KvLayout layout>
struct AttentionScheduler {
  Sequences sequences;
  u32 heads;
  u32 gqa_ratio;  ///< Query heads for each KV head.
  int query_rows;
  int key_rows;
  SlidingWindow window;
  u32 usual_parts;  ///< Of split-KV, for a sequence of the mean length.
  u32 max_parts;
  float parts_per_key = max_parts > usual_parts ? static_cast<float>(usual_parts) * approximate::inverse(mean_keys())
                                                : 0;

  TILE_INLINE bool is_ragged() const { return layout != KvLayout::dense && sequences.query_offsets.cols() > 0; }

  TILE_INLINE auto all_work(auto block) const {
    const u32 count =
        (is_ragged() ? first_slot(sequences.count, query_rows) : sequences.count * tiles_for(query_rows)) *
        head_tiles();
    if constexpr (tiling.pack_gqa) {
      const u32 needed = ceil_div(parts_for({0, 0, key_rows}), usual_parts) * usual_parts;
      return parts_of_items(block, count, needed, usual_parts);
    } else {
      return paired_items(block, count);
    }
  }

  TILE_INLINE WorkTile<tiling> operator[](Index item) const { return (*this)[Part{static_cast<u32>(item), 0}]; }

  TILE_INLINE WorkTile<tiling> operator[](Part item) const {
    u32 sequence = 0;
    u32 slot = 0;
    if (is_ragged()) {
      const auto start_of = [&](u32 i) {
        return first_slot(i, meta::clamp(entry_of(sequences.query_offsets, i), 0, query_rows));
      };
      sequence = find_interval(item.item / head_tiles(), sequences.count, start_of);
      slot = start_of(sequence);
    } else {
      sequence = item.item / (head_tiles() * tiles_for(query_rows));
      slot = sequence * tiles_for(query_rows);
    }
    const TokenRange keys = keys_of(sequence);
    const u32 parts = tiling.pack_gqa ? parts_for(keys) : 1;
    if (item.part >= parts) return {};
    const TokenRange queries =
        is_ragged() ? token_range(sequences.query_offsets, sequence, query_rows) : TokenRange{sequence, 0, query_rows};
    const u32 tiles = tile::max(tiles_for(queries.count), 1U);
    const u32 within = item.item - slot * head_tiles();
    const u32 head_tile = within / tiles;
    WorkTile<tiling> work{.sequence = sequence,
                          .queries = queries,
                          .keys = keys,
                          .head = static_cast<int>(head_tile * packed_heads()),
                          .kv_head = tiling.pack_gqa ? head_tile : head_tile / gqa_ratio,
                          .packed_heads = packed_heads(),
                          .row = long_and_short(within - head_tile * tiles, tiles) * tiling.queries,
                          .window = window,
                          .exists = !is_ragged() || (queries.count > 0 && head_tile < head_tiles())};
    work.key_steps = work.all_key_steps(layout == KvLayout::paged ? 16 : 1);
    if constexpr (tiling.pack_gqa) {
      work.part = item.part;
      // Where the number is fixed, the merge reads every part, so even one with no steps is written.
      work.parts = max_parts > usual_parts ? meta::clamp<u32>(work.key_steps.count / min_steps, 1, parts) : parts;
      work.exists &= work.part < work.parts;
      work.key_steps = part_of(work.key_steps, work.part, work.parts);
    }
    return work;
  }

 private:
  static constexpr int min_steps = ceil_div(256, tiling.keys);  // a shorter part costs more than it saves

  TILE_INLINE u32 packed_heads() const { return tiling.pack_gqa ? gqa_ratio : 1; }
  TILE_INLINE u32 head_tiles() const { return heads / packed_heads(); }
  TILE_INLINE u32 tiles_for(int queries) const {
    return ceil_div(queries * packed_heads(), static_cast<u32>(tiling.queries));
  }

  /// Ragged sequences get slots for their tiles with no pass over the offsets: each is given room to round up in.
  TILE_INLINE u32 first_slot(u32 sequence, int offset) const {
    return static_cast<u32>((u64{sequence} * (tiling.queries - 1) + offset * packed_heads()) / tiling.queries);
  }

  TILE_INLINE float keys_in_reach(TokenRange keys) const {
    return static_cast<float>(tile::min(keys.count, window.left)) + 1;
  }

  /// From a sample, since it only steers the division of work.
  TILE_INLINE float mean_keys() const {
    constexpr u32 samples = 8;
    float sum = 0;
    meta::static_for<0, samples>([&](u32 i) { sum += keys_in_reach(keys_of(u64{i} * sequences.count / samples)); });
    return sum / samples;
  }

  /// A long sequence among short ones gets more parts, or else a few blocks would be left with all the work.
  TILE_INLINE u32 parts_for(TokenRange keys) const {
    const float in_proportion = ::fminf(parts_per_key * keys_in_reach(keys) + 0.25F, static_cast<float>(max_parts));
    return max_parts > usual_parts ? tile::max(static_cast<u32>(in_proportion), 1U) : usual_parts;
  }

  TILE_INLINE TokenRange keys_of(u32 sequence) const {
    if (layout == KvLayout::dense) return {sequence, 0, key_rows};
    TokenRange keys = token_range(sequences.key_offsets, sequence, key_rows);
    if (sequences.key_lengths.cols() > 0)
      keys.count = meta::clamp(entry_of(sequences.key_lengths, sequence), 0, keys.count);
    return keys;
  }
};

}  // namespace tilemint::kernels
