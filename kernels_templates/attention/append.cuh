// Writes the newest keys and values of each sequence into its KV cache.
#pragma once

#include "attention/checks.cuh"

namespace tilemint::kernels {

/// The new tokens are [batch, head, token, dim], with a batch of 1 if there are offsets, and they are the last of
/// their sequence's length. Without a page table, entry i of a cache holds all of sequence i. Only bits are moved.
struct append_kv {
  static constexpr Shape shape{16, 128};
  using New = Tensor<const u16, 4>;
  using Cache = Tensor<u16, 4>;

  struct Slot {
    int page = -1;
    int row = 0;
    u64 fault = 0;
  };

  static void run(auto block, New k, New v, IndexArray offsets, IndexArray lengths, PageTables page_table,
                  Cache k_cache, Cache v_cache, FaultWord faults) {
    const auto heads = static_cast<u32>(k.extent(1));
    const auto tokens = static_cast<int>(k.rows());
    const auto page_rows = static_cast<int>(k_cache.rows());
    const auto sequences = static_cast<u32>(lengths.cols());
    const Tensor<u64, 2> faults_by_row{faults.data, {faults.cols(), 1}, {1, 1}};
    const auto slot_of = [&](u32 entry, int token) -> Slot {
      const auto start_of = [&](u32 i) { return static_cast<u32>(tile::max(offsets(i), 0)); };
      const u32 sequence = offsets.cols() > 0 ? find_interval(token, sequences, start_of) : entry;
      if (sequence >= sequences) return {};
      const TokenRange range = token_range(offsets, sequence, tokens);
      const int from_end = range.first + range.count - token;
      if (token < range.first || from_end <= 0 || from_end > lengths(sequence)) return {};
      const int position = lengths(sequence) - from_end;
      if (position >= (page_table.rows() == 0 ? 1 : page_table.cols()) * page_rows)
        return {.fault = Fault{Fault::appended_length, sequence, lengths(sequence)}.word()};
      if (page_table.rows() == 0) return {static_cast<int>(sequence), position};
      const int page = page_table(sequence, position / page_rows);
      if (page >= k_cache.extent(0)) return {.fault = Fault{Fault::appended_page, sequence, page}.word()};
      return {page, position % page_rows};
    };
    if (offsets.cols() > 0) {
      const Fault fault = check_offsets(block, offsets, tokens, Fault::appended_offsets);
      if (fault.kind != Fault::none) return report(block, faults, fault);
    }
    for (const Position at : tiles(block, k.batches() * k.rows(), k.cols())) {
      const auto number = cast<u32>(row_indices(block) + at.row);
      const auto head = number % heads;
      const auto token = cast<int>(number / heads % tokens);
      const auto entry = number / heads / tokens;
      const auto keys = load(rows_at(k, entry, head, token, at.col));
      const auto values = load(rows_at(v, entry, head, token, at.col));
      const auto slot = map([&](u32 i, int j) { return i < k.extent(0) ? slot_of(i, j) : Slot{}; }, entry, token);
      const auto page = map([](Slot of) { return of.page; }, slot);
      const auto row = map([](Slot of) { return of.row; }, slot);
      store(rows_at(k_cache, page, head, row, at.col), keys);
      store(rows_at(v_cache, page, head, row, at.col), values);
      const auto fault = map([](Slot of) { return of.fault; }, slot);
      store(rows_at(faults_by_row, select(fault != u64{0}, 0, -1), 0), fault);
    }
  }
};

}  // namespace tilemint::kernels
