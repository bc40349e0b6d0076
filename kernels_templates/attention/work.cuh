// Cuts a batch of attention into pieces of work, each a tile of queries with the keys that it may see.
//
// Offsets and lengths come from the device and may be anything. Here they are cut to what the tensors hold, and
// checks.cuh reports those that were.
#pragma once

#include "attention/config.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// Empty where the call has none.
using Counts = Tensor<const i32, 1>;

/// The library has checked how many there are, and a read with no branch can be issued together with others.
TILE_INLINE int entry_of(const Counts& counts, u32 i) {
  detail::expect(i < counts.cols(), "there are fewer offsets or lengths than sequences");
  return counts.data[i * counts.strides[0]];
}

/// Rows [first, first + count) of entry `batch` of a tensor.
struct Span {
  u32 batch;
  int first;
  int count;
};

/// The rows of one sequence in a tensor with `rows` rows to an entry, and with one entry if there are offsets.
TILE_INLINE Span span_of(const Counts& offsets, u32 sequence, int rows) {
  if (offsets.cols() == 0) return {sequence, 0, rows};
  const int first = detail::clamp(entry_of(offsets, sequence), 0, rows);
  return {0, first, detail::clamp(entry_of(offsets, sequence + 1), first, rows) - first};
}

/// The last number below `count` for which start_of(number), which rises, is at most `value`; or 0.
template <class StartOf>
TILE_INLINE u32 last_to_start_by(u32 value, u32 count, StartOf start_of) {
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
struct Work {
  u32 sequence;
  Span queries;
  Span keys;
  int head;  ///< The first, if packed.
  int kv_head;
  u32 packing;  ///< Rows for each query.
  u32 row;
  int before;  ///< How far a query sees from its own position.
  int after;
  bool exists;
  Steps steps{};  ///< The first key of each tile.
  u32 part = 0;
  u32 parts = 1;

  /// The last query and the last key have the same position.
  TILE_INLINE int position_of(int query) const { return query + keys.count - queries.count; }
  TILE_INLINE int first_query() const { return static_cast<int>(row / packing); }
  TILE_INLINE int last_query() const {
    return detail::min(static_cast<int>((row + tiling.queries - 1) / packing), queries.count - 1);
  }

  /// The keys [begin_for(query), end_for(query)) are those that it sees.
  TILE_INLINE int begin_for(int query) const { return position_of(query) - before; }
  TILE_INLINE int end_for(int query) const { return detail::min(position_of(query) + after + 1, keys.count); }

  /// The slots before this one may hold anything, and their pages may have been given away.
  TILE_INLINE int first_key() const { return detail::max(begin_for(first_query()), 0); }

  /// The steps start at multiples of `unit`. They run backwards: the latest keys tend to score highest, so that the
  /// sums seldom have to be rescaled.
  TILE_INLINE Steps all_steps(int unit) const {
    const int begin = first_key() / unit * unit;
    const auto length = static_cast<u32>(detail::max(detail::max(end_for(last_query()), 0) - begin, 0));
    const auto count = static_cast<int>(ceil_div(length, tiling.keys));
    return {begin + (count - 1) * tiling.keys, -tiling.keys, count};
  }

  /// Those of its steps' keys that some query sees.
  TILE_INLINE Bounds keys_seen() const {
    const auto top = static_cast<int>(steps.first) + tiling.keys;
    return {detail::max(top - steps.count * tiling.keys, first_key()), detail::min(top, end_for(last_query()))};
  }

  /// Columns with each row's query and head.
  TILE_INLINE auto query_of_rows(auto block) const {
    return map([&](int i) { return static_cast<int>((row + i) / packing); }, row_indices(block));
  }
  TILE_INLINE auto head_of_rows(auto block) const {
    return map([&](int i) { return head + static_cast<int>((row + i) % packing); }, row_indices(block));
  }

  /// This work's rows in a tensor of [batch, head, query, any].
  template <class T>
  TILE_INLINE auto rows_in(auto block, const Tensor<T, 4>& tensor, int col = 0) const {
    const auto tokens = map([&](int i) { return i < queries.count ? queries.first + i : -1; }, query_of_rows(block));
    return rows_at(tensor, queries.batch, head_of_rows(block), tokens, col);
  }

  /// Gives f(scores, first key), which sets the scores of keys that a row does not see to -infinity.
  /// Only tiles on an edge pay for it.
  template <class Block>
  TILE_INLINE auto mask(Block block) const {
    const int begin = detail::max(begin_for(last_query()), 0);
    auto inner = static_cast<u32>(detail::max(detail::max(end_for(first_query()), 0) - begin - tiling.keys + 1, 0));
    auto first = static_cast<u32>(begin);
    if constexpr (Block::computes) {
      first = Block::Plan::warp_uniform(first);
      inner = Block::Plan::warp_uniform(inner);
    }
    return [=, this](auto& scores, int key) {
      if (key - first < inner) return;
      if (key + tiling.keys > end_for(first_query())) {
        const auto ends = map([&](int query) { return detail::max(end_for(query), 0) - key; }, query_of_rows(block));
        scores = keep_before(ends, scores, -infinity);
      }
      if (key < static_cast<int>(first)) {
        const auto begins =
            map([&](int query) { return detail::max(begin_for(query), 0) - key; }, query_of_rows(block));
        scores = keep_from(begins, scores, -infinity);
      }
    };
  }
};

template <AttentionTiling tiling, KvLayout kind>
struct Batch {
  Counts query_offsets;
  Counts key_offsets;
  Counts key_lengths;
  u32 sequences;
  u32 heads;
  u32 group;  ///< Query heads for each KV head.
  int query_rows;
  int key_rows;
  int before;
  int after;
  u32 usual_parts;  ///< For a sequence of the mean length.
  u32 most_parts;
  float parts_per_key = most_parts > usual_parts ? static_cast<float>(usual_parts) * approximate::inverse(mean_keys())
                                                 : 0;

  TILE_INLINE bool is_ragged() const { return kind != KvLayout::dense && query_offsets.cols() > 0; }

  TILE_INLINE auto all_work(auto block) const {
    const u32 count = (is_ragged() ? first_slot(sequences, query_rows) : sequences * tiles_for(query_rows)) * units();
    if constexpr (tiling.pack_gqa) {
      const u32 needed = ceil_div(parts_for({0, 0, key_rows}), usual_parts) * usual_parts;
      return parts_of_items(block, count, needed, usual_parts);
    } else {
      return paired_items(block, count);
    }
  }

  TILE_INLINE Work<tiling> operator[](Index item) const { return (*this)[Part{static_cast<u32>(item), 0}]; }

  TILE_INLINE Work<tiling> operator[](Part item) const {
    u32 sequence = 0;
    u32 slot = 0;
    if (is_ragged()) {
      const auto start_of = [&](u32 i) {
        return first_slot(i, detail::clamp(entry_of(query_offsets, i), 0, query_rows));
      };
      sequence = last_to_start_by(item.item / units(), sequences, start_of);
      slot = start_of(sequence);
    } else {
      sequence = item.item / (units() * tiles_for(query_rows));
      slot = sequence * tiles_for(query_rows);
    }
    const Span keys = keys_of(sequence);
    const u32 parts = tiling.pack_gqa ? parts_for(keys) : 1;
    if (item.part >= parts) return {};
    const Span queries = is_ragged() ? span_of(query_offsets, sequence, query_rows) : Span{sequence, 0, query_rows};
    const u32 tiles = detail::max(tiles_for(queries.count), 1U);
    const u32 within = item.item - slot * units();
    const u32 unit = within / tiles;
    Work<tiling> work{.sequence = sequence,
                      .queries = queries,
                      .keys = keys,
                      .head = static_cast<int>(unit * packing()),
                      .kv_head = static_cast<int>(tiling.pack_gqa ? unit : unit / group),
                      .packing = packing(),
                      .row = long_and_short(within - unit * tiles, tiles) * tiling.queries,
                      .before = before,
                      .after = after,
                      .exists = !is_ragged() || (queries.count > 0 && unit < units())};
    work.steps = work.all_steps(kind == KvLayout::paged ? 16 : 1);
    if constexpr (tiling.pack_gqa) {
      work.part = item.part;
      // Where the number is fixed, the merge reads every part, so even one with no steps is written.
      work.parts = most_parts > usual_parts ? detail::clamp<u32>(work.steps.count / fewest_steps, 1, parts) : parts;
      work.exists &= work.part < work.parts;
      work.steps = part_of(work.steps, work.part, work.parts);
    }
    return work;
  }

 private:
  static constexpr int fewest_steps = ceil_div(256, tiling.keys);  // a shorter part costs more than it saves

  TILE_INLINE u32 packing() const { return tiling.pack_gqa ? group : 1; }
  TILE_INLINE u32 units() const { return heads / packing(); }
  TILE_INLINE u32 tiles_for(int queries) const {
    return ceil_div(queries * packing(), static_cast<u32>(tiling.queries));
  }

  /// Ragged sequences get slots for their tiles with no pass over the offsets: each is given room to round up in.
  TILE_INLINE u32 first_slot(u32 sequence, int offset) const {
    return static_cast<u32>((u64{sequence} * (tiling.queries - 1) + offset * packing()) / tiling.queries);
  }

  TILE_INLINE float keys_in_reach(Span keys) const { return static_cast<float>(detail::min(keys.count, before)) + 1; }

  /// From a sample, since it only steers the division of work.
  TILE_INLINE float mean_keys() const {
    constexpr u32 samples = 8;
    float sum = 0;
    detail::static_for<0, samples>([&](u32 i) { sum += keys_in_reach(keys_of(u64{i} * sequences / samples)); });
    return sum / samples;
  }

  /// A long sequence among short ones gets more parts, or else a few blocks would be left with all the work.
  TILE_INLINE u32 parts_for(Span keys) const {
    const float in_proportion = ::fminf(parts_per_key * keys_in_reach(keys) + 0.25F, static_cast<float>(most_parts));
    return most_parts > usual_parts ? detail::max(static_cast<u32>(in_proportion), 1U) : usual_parts;
  }

  TILE_INLINE Span keys_of(u32 sequence) const {
    if (kind == KvLayout::dense) return {sequence, 0, key_rows};
    Span keys = span_of(key_offsets, sequence, key_rows);
    if (key_lengths.cols() > 0) keys.count = detail::clamp(entry_of(key_lengths, sequence), 0, keys.count);
    return keys;
  }
};

}  // namespace tilemint::kernels
