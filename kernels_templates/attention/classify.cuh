// Finds which cells a mask tensor or a user's mask expression hides wholly, and which it leaves as they are.
#pragma once

#include "attention/masks.cuh"

namespace tilemint::kernels {

/// Only the first `entries` sequences and `heads` heads differ. The rows of cells of a sequence are dealt to
/// `row_groups` blocks. Without a tensor, `mask` is empty.
template <class Mask, class Rule = NoRule, class... Extras>
struct classify_cells {
  static constexpr Shape shape{32, 128};
  static constexpr int warps = 4;

  static void run(auto block, Sequences sequences, Tensor<const Mask, 4> mask, MaskCells cells, u32 entries, u32 heads,
                  u32 row_groups, bool are_rows_alike, Extras... extras) {
    const auto across = static_cast<u32>(cells.flags.cols());
    const int side = 1 << cells.shift;
    const u32 all_flags = some_visible | (mask.cols() > 0 ? some_changed : 0U);
    for (const Index item : items(block, entries * heads * row_groups * across)) {
      const auto number = static_cast<u32>(item);
      const int first_key = static_cast<int>(number % across) * side;
      const auto head = static_cast<int>(number / across / row_groups % heads);
      const Sequence sequence = sequences.at<KvLayout::varlen>(number / across / row_groups / heads);
      const int queries = are_rows_alike ? 1 : sequence.queries.count;
      if (first_key >= sequence.keys.count) continue;

      const auto flags_at = [&](int query, int key) {
        const auto flags_of = [&](Mask value, int row, int col) -> u32 {
          bool is_visible = mask.cols() == 0 || value != Masks<ScoreOptions{}, Mask>::hidden;
          const bool is_changed = mask.cols() > 0 && value != (meta::is_same_v<Mask, bool> ? 1 : 0);
          if constexpr (!meta::is_same_v<Rule, NoRule>) {
            is_visible &= Rule::mask(0.0F, static_cast<int>(sequence.index), head, query + row, key + col,
                                     sequence.queries.count, sequence.keys.count, for_rule(extras)...);
          }
          const bool exists = query + row < queries && key + col < sequence.keys.count;
          return exists ? (is_visible ? some_visible : 0U) | (is_changed ? some_changed : 0U) : 0U;
        };
        const auto values = load(block, mask.at(sequence.index, head, query, key), Masks<ScoreOptions{}, Mask>::hidden);
        const auto either = [](u32 a, u32 b) { return a | b; };
        return scalar(col_reduce(row_reduce(map(flags_of, values), 0U, either), 0U, either));
      };

      for (const Index row : steps(number / across % row_groups, ceil_div(queries, side), row_groups)) {
        const int first = static_cast<int>(row) * side;
        const int end = tile::min(first + side, queries);
        const int end_key =
            tile::min(first_key + side, are_rows_alike ? sequence.keys.count : sequence.end_for(end - 1));
        u32 flags = 0;
        if (are_rows_alike || sequence.begin_for(first) < end_key) {
          TILE_NO_UNROLL
          for (int query = first; query < end && flags != all_flags; query += shape.rows) {
            TILE_NO_UNROLL
            for (int key = first_key; key < end_key; key += shape.cols) flags |= flags_at(query, key);
          }
        }
        const Index own_row = cells.first_row(sequence, sequences.is_ragged<KvLayout::varlen>()) + row;
        store(cells.flags.at(sequence.index, head, own_row, first_key / side), full<1, 1>(block, flags));
      }
    }
  }
};

}  // namespace tilemint::kernels
