// Writes new keys and values into a KV cache.
#pragma once

#include "attention/checks.cuh"

namespace tilemint::kernels {

/// Where a token goes. One with a negative page goes nowhere.
struct CacheSlot {
  int page = -1;
  int row = 0;
  u64 fault = 0;
};

/// New tokens of [batch, head, token, dim], and their cache. If both have one type, only bits are moved.
template <class New, class Cached>
struct CacheWrite {
  Tensor<const New, 4> tokens;
  Tensor<Cached, 4> cache;
  Tensor<const f32, 3> scales;  ///< [sequences, heads, 1], or empty.
  f32 scale;

  TILE_INLINE auto quantized(const auto& values, [[maybe_unused]] const auto& sequence,
                             [[maybe_unused]] const auto& head) const {
    if constexpr (meta::is_same_v<New, Cached>) {
      return values;
    } else {
      return cast<float>(values) / (load<1>(rows_at(scales, sequence, head, 0), 1) * scale);
    }
  }
};

/// Reports one of a column of faults' words, in which 0 is none.
TILE_INLINE void report_rows(const FaultWord& faults, const auto& words) {
  const Tensor<u64, 2> by_row{faults.data, {faults.cols(), 1}, {1, 1}};
  store(rows_at(by_row, select(words != u64{0}, 0, -1), 0), words);
}

/// sequence_of(entry, token) gives the sequence of a new token, and slot_of(sequence, token) its CacheSlot.
template <class Block, class New, class Cached>
TILE_INLINE void write_tokens(Block block, const CacheWrite<New, Cached>& k, const CacheWrite<New, Cached>& v,
                              const FaultWord& faults, auto sequence_of, auto slot_of) {
  const auto heads = static_cast<u32>(k.tokens.extent(1));
  const auto tokens = static_cast<int>(k.tokens.rows());
  const Index cols = tile::max(k.tokens.cols(), v.tokens.cols());
  for (const Position at : tiles(block, k.tokens.batches() * k.tokens.rows(), cols)) {
    const auto number = cast<u32>(row_indices(block) + at.row);
    const auto head = number % heads;
    const auto token = cast<int>(number / heads % tokens);
    const auto entry = number / heads / tokens;
    const auto keys = load(rows_at(k.tokens, entry, head, token, at.col));
    const auto values = load(rows_at(v.tokens, entry, head, token, at.col));
    const auto sequence = map(sequence_of, entry, token);
    const auto slot = map([&](u32 i, u32 of, int j) { return i < k.tokens.extent(0) ? slot_of(of, j) : CacheSlot{}; },
                          entry, sequence, token);
    const auto page = map([](CacheSlot of) { return of.page; }, slot);
    const auto row = map([](CacheSlot of) { return of.row; }, slot);
    store(rows_at(k.cache, page, head, row, at.col), k.quantized(keys, sequence, head));
    store(rows_at(v.cache, page, head, row, at.col), v.quantized(values, sequence, head));
    report_rows(faults, map([](CacheSlot of) { return of.fault; }, slot));
  }
}

/// Where appended tokens go. They have a batch of 1 if there are offsets, and they are the last of their sequence's
/// length. Without a page table, an entry of a cache holds all of a sequence.
struct AppendedSequences {
  IndexArray offsets;
  IndexArray lengths;
  IndexArray cache_rows;
  PageTables page_table;
  bool is_paged;

  TILE_INLINE Fault check(auto block, int tokens) const {
    return offsets.cols() > 0 ? check_offsets(block, offsets, tokens, Fault::appended_offsets) : Fault{};
  }

  /// With offsets, a binary search for the last sequence that starts at or before the token; or 0.
  TILE_INLINE u32 sequence_of(u32 entry, int token) const {
    if (offsets.cols() <= 0) return entry;
    u32 low = 0;
    TILE_NO_UNROLL
    for (auto count = static_cast<u32>(offsets.cols() - 1); count > 1; count -= count / 2)
      low += entry_of(offsets, low + count / 2) <= token ? count / 2 : 0;
    return low;
  }

  template <class New, class Cached>
  TILE_INLINE CacheSlot slot_of(const CacheWrite<New, Cached>& k, u32 sequence, int token) const {
    const auto page_rows = static_cast<int>(k.cache.rows());
    const TokenRange range = token_range(offsets, sequence, static_cast<int>(k.tokens.rows()));
    const int from_end = range.first + range.count - token;
    const int own = cache_rows.cols() > 0 ? cache_rows(sequence) : static_cast<int>(sequence);
    if (token < range.first || from_end <= 0 || from_end > lengths(sequence) || own < 0) return {};
    if (own >= (is_paged ? page_table.rows() : k.cache.extent(0)))
      return {.fault = Fault{Fault::appended_row, sequence, own}.word()};
    const int position = lengths(sequence) - from_end;
    if (position >= (is_paged ? page_table.cols() : 1) * page_rows)
      return {.fault = Fault{Fault::appended_length, sequence, lengths(sequence)}.word()};
    if (!is_paged) return {own, position};
    const int page = page_table(own, position / page_rows);
    if (page >= k.cache.extent(0)) return {.fault = Fault{Fault::appended_page, static_cast<u32>(own), page}.word()};
    return {page, position % page_rows};
  }
};

template <class New = u16, class Cached = New>
struct append_kv {
  static constexpr int resident_blocks = 4;  // left to itself, ptxas spills on sm_120
  static constexpr Shape shape{16, 128};

  static void run(auto block, CacheWrite<New, Cached> k, CacheWrite<New, Cached> v, AppendedSequences sequences,
                  FaultWord faults) {
    if (const Fault fault = sequences.check(block, static_cast<int>(k.tokens.rows())); fault.kind != Fault::none)
      return report(block, faults, fault);
    write_tokens(
        block, k, v, faults, [&](u32 entry, int token) { return sequences.sequence_of(entry, token); },
        [&](u32 sequence, int token) { return sequences.slot_of(k, sequence, token); });
  }
};

/// The new tokens have a batch of 1. Each one's slot counts the rows of all pages.
template <class Slot, class New = u16, class Cached = New>
struct scatter_kv {
  static constexpr Shape shape{16, 128};

  static void run(auto block, CacheWrite<New, Cached> k, CacheWrite<New, Cached> v, Tensor<const Slot, 1> slots,
                  FaultWord faults) {
    const auto sequence_of = [](u32 /*entry*/, int /*token*/) { return 0U; };
    write_tokens(block, k, v, faults, sequence_of, [&](u32 /*sequence*/, int token) -> CacheSlot {
      const Index slot = slots(token);
      if (slot < 0) return {};
      const auto shown = static_cast<int>(tile::min<Index>(slot, 0x7FFFFFFF));
      if (slot >= k.cache.extent(0) * k.cache.rows())
        return {.fault = Fault{Fault::scattered_slot, static_cast<u32>(token), shown}.word()};
      return {static_cast<int>(slot / k.cache.rows()), static_cast<int>(slot % k.cache.rows())};
    });
  }
};

}  // namespace tilemint::kernels
