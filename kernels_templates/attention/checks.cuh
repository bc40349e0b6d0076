// Checks of offsets, lengths and pages, which the host never reads.
//
// Each warp that computes makes them by itself. The loader leaves them out: it cuts what it reads to the tensors, so
// bad values cost it nothing but useless loads.
#pragma once

#include "attention/work_tile.cuh"
#include "fault.cuh"

namespace tilemint::kernels {

enum class Moment { before_loop, after_loop };

/// A loader leaves the page table in L1, and until then a load would queue behind its copies. Without a loader, there
/// are no registers to put the checks off.
inline constexpr Moment moment_of_checks = TILE_HAS_TMA ? Moment::after_loop : Moment::before_loop;

/// The library's word for faults, in pinned memory.
using FaultWord = Tensor<u64, 1>;

TILE_INLINE void report(auto block, const FaultWord& word, Fault fault) {
  if (fault.kind != Fault::none) store(word.at(0), full<1, 1>(block, fault.word()));
}

/// Offsets rise from 0 or more to `rows` or less.
TILE_INLINE bool is_bad_offset(const IndexArray& offsets, int i, int rows) {
  const int offset = entry_of(offsets, i);
  return (offset < tile::max(entry_of(offsets, tile::max(i - 1, 0)), 0)) | (offset > rows);
}

/// A fault of that kind unless they do.
TILE_INLINE Fault check_offsets(auto block, const IndexArray& offsets, int rows, Fault::Kind kind) {
  const int bad = range_max(block, 0, static_cast<int>(offsets.cols()), -1,
                            [&](int i) { return is_bad_offset(offsets, i, rows) ? i : -1; });
  if (bad >= 0) return {kind, static_cast<u32>(bad), entry_of(offsets, bad)};
  return {};
}

/// A fault unless the keys of a sequence lie within their tensor. A length of 0 or less is padding, as is a negative
/// row of the cache.
template <KvLayout layout>
TILE_INLINE Fault check_keys(const Sequences& sequences, u32 sequence) {
  int capacity = sequences.key_rows;
  if (layout == KvLayout::varlen && sequences.key_offsets.cols() > 0) {
    const int first = entry_of(sequences.key_offsets, sequence);
    const int end = entry_of(sequences.key_offsets, sequence + 1);
    if (first < 0) return {Fault::key_offsets, sequence, first};
    if (end < first || end > capacity) return {Fault::key_offsets, sequence + 1, end};
    capacity = end - first;
  }
  const auto entry_or = [&](const IndexArray& array, int otherwise) {
    return array.cols() > 0 ? entry_of(array, sequence) : otherwise;
  };
  if (const int row = entry_or(sequences.cache_rows, -1); row >= static_cast<int>(sequences.cache_entries))
    return {Fault::cache_row, sequence, row};
  if (const int padding = entry_or(sequences.left_padding, 0); padding < 0 || padding > capacity)
    return {Fault::left_padding, sequence, padding};
  const int length = entry_or(sequences.key_lengths, 0);
  return length > capacity ? Fault{Fault::key_length, sequence, length} : Fault{};
}

/// A fault if a page with some of these keys is beyond the cache. A negative page is padding.
TILE_INLINE Fault check_pages(auto block, const PageTables& page_table, u32 row, Bounds keys, u32 page_rows,
                              int pages) {
  if (keys.begin >= keys.end) return {};
  const int last = range_max(block, keys.begin / page_rows, (keys.end - 1) / page_rows + 1, -1,
                             [&](int i) { return entry_of(page_table[row], i); });
  if (last >= pages) return {Fault::page, row, last};
  return {};
}

/// The first fault in the keys of a work tile. `k` is the keys' Input.
template <KvLayout layout, AttentionTiling tiling>
TILE_INLINE Fault check_work(auto block, const Sequences& sequences, const WorkTile<tiling>& work, const auto& k) {
  const Fault fault = work.sequence.was_cut ? check_keys<layout>(sequences, work.sequence.index) : Fault{};
  if (!has_pages(layout) || fault.kind != Fault::none) return fault;
  return check_pages(block, sequences.page_table, work.sequence.keys.batch, work.unchecked, static_cast<u32>(k.rows()),
                     static_cast<int>(k.extent(0)));
}

}  // namespace tilemint::kernels
