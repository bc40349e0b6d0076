// The sequences of a batch, and the keys that each of their queries sees.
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

/// Which keys a query sees, by its position among them.
struct LocalWindow {
  i32 left;
  i32 right;      ///< 0 for a causal mask.
  u32 chunk;      ///< Unless it is 0, it sees only the keys of its own chunk of so many.
  bool top_left;  ///< The first query has the position of the first key. Otherwise the last has that of the last.
};

struct Sequence {
  u32 index;
  TokenRange queries;
  TokenRange keys;  ///< With pages, `batch` is its row of the page table.
  int padding;      ///< So many of the first keys are not its own.
  int first_position;
  LocalWindow window;
  u32 was_cut = 0;  ///< Unless it is 0, some number of its keys may be bad.

  /// The same, in which the compiler sees that there are no chunks.
  template <AttentionTiling tiling>
  TILE_INLINE Sequence for_tiling() const {
    Sequence same = *this;
    if (!tiling.chunked) same.window.chunk = 0;
    return same;
  }

  TILE_INLINE int position_of(int query) const { return first_position + query; }

  /// The keys [begin_for(query), end_for(query)) are those that it sees. Neither is negative, and both rise.
  TILE_INLINE int begin_for(int query) const {
    return tile::max(position_of(query) - window.left, window.chunk == 0 ? padding : chunk_start(query));
  }
  TILE_INLINE int end_for(int query) const {
    const int end = meta::clamp(position_of(query) + window.right + 1, 0, keys.count);
    if (window.chunk == 0) return end;
    return position_of(query) < padding ? 0 : tile::min<int>(end, chunk_start(query) + window.chunk);
  }

  /// The reverse, for one of its own keys: those that see it are [first_query_for(key), query_end_for(key)).
  TILE_INLINE int first_query_for(int key) const {
    return query_at(window.chunk == 0 ? key - window.right : tile::max(key - window.right, chunk_of(key)));
  }
  TILE_INLINE int query_end_for(int key) const {
    const int end = key + window.left + 1;
    return query_at(window.chunk == 0 ? end : tile::min<int>(end, chunk_of(key) + window.chunk));
  }

 private:
  TILE_INLINE int query_at(int position) const {
    return meta::clamp(position, first_position, first_position + queries.count) - first_position;
  }
  TILE_INLINE int chunk_of(int position) const {
    return padding + static_cast<int>(tile::max(position - padding, 0) / window.chunk * window.chunk);
  }
  TILE_INLINE int chunk_start(int query) const { return chunk_of(position_of(query)); }
};

struct Sequences {
  u32 count;
  i32 query_rows;            ///< Of an entry of q.
  i32 key_rows;              ///< The most keys that a sequence has room for.
  u32 cache_entries;         ///< Of k, or of the page table.
  IndexArray query_offsets;  ///< [count + 1]: cu_seqlens_q
  IndexArray key_offsets;    ///< [count + 1]: cu_seqlens_k
  IndexArray key_lengths;    ///< [count]
  IndexArray left_padding;   ///< [count]
  IndexArray cache_rows;     ///< [count]
  PageTables page_table;     ///< [cache_entries, pages of a sequence]
  LocalWindow window;

  template <KvLayout layout>
  TILE_INLINE bool is_ragged() const {
    return layout != KvLayout::dense && query_offsets.cols() > 0;
  }

  template <KvLayout layout>
  TILE_INLINE Sequence at(u32 i) const {
    return at<layout>(i, [](const IndexArray& array, u32 j) { return entry_of(array, j); });
  }

  /// The same with read(array, i) for the numbers of its keys.
  template <KvLayout layout>
  TILE_INLINE Sequence at(u32 i, auto read) const {
    Sequence one{i, {i, 0, query_rows}, {i, 0, key_rows}, 0, 0, window};
    if constexpr (layout != KvLayout::dense) {
      one.queries = token_range(query_offsets, i, query_rows);
      const auto cut = [&](int given, int most) {
        const int kept = meta::clamp(given, 0, most);
        one.was_cut |= kept ^ given;
        return kept;
      };
      if (layout == KvLayout::varlen && key_offsets.cols() > 0) {
        const int first = cut(read(key_offsets, i), key_rows);
        const int end = cut(read(key_offsets, i + 1), key_rows);
        one.keys = {0, first, cut(end - first, key_rows)};
      }
      if (key_lengths.cols() > 0) one.keys.count = cut(read(key_lengths, i), one.keys.count);
      if (cache_rows.cols() > 0) one.keys.batch = read(cache_rows, i);
      if (cache_rows.cols() > 0 && one.keys.batch >= cache_entries) one.keys = {}, one.was_cut = 1;
      if (left_padding.cols() > 0) one.padding = cut(read(left_padding, i), one.keys.count);
    }
    one.first_position = window.top_left ? one.padding : one.keys.count - one.queries.count;
    return one;
  }
};

}  // namespace tilemint::kernels
