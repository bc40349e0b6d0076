// Finds which cells a mask tensor or a user's mask expression hides wholly, and which it leaves as they are. It can
// also pack the mask into bits, which attention then reads for each head.
#pragma once

#include "attention/masks.cuh"

namespace tilemint::kernels {

/// Only the first `entries` sequences and `heads` heads differ. The rows of cells of a sequence are dealt to
/// `row_groups` blocks. A cell's side is at least 128. Without a tensor, `mask` is empty, and `bits` may be.
template <class Mask, class Rule = NoRule, class... Extras>
struct classify_cells {
  static constexpr Shape shape{128, 32};
  static constexpr int warps = 4;
  // A plain mask of bool takes few registers, so the loads of a whole cell are in flight together.
  static constexpr int at_once = meta::is_same_v<Mask, bool> && meta::is_same_v<Rule, NoRule> ? 4 : 1;
  static constexpr int resident_blocks = at_once > 1 ? 4 : 3;

  static void run(auto block, Sequences sequences, Tensor<const Mask, 4> mask, Tensor<MaskBits, 4> bits,
                  MaskCells cells, u32 entries, u32 heads, u32 row_groups, bool are_rows_alike, Extras... extras) {
    constexpr float hidden = Masks<ScoreOptions{}, Mask>::hidden;
    const auto across = static_cast<u32>(cells.flags.cols());
    const int side = 1 << cells.shift;
    const auto either = [](u32 a, u32 b) { return a | b; };
    const auto word_of = [&](const auto& holds) {
      return row_reduce(map([](bool is_set, int /*row*/, int col) { return u32{is_set} << col; }, holds), 0U, either);
    };
    for (const Index item : items(block, entries * heads * row_groups * across)) {
      const auto number = static_cast<u32>(item);
      const int first_key = static_cast<int>(number % across) * side;
      const auto head = static_cast<int>(number / across / row_groups % heads);
      const Sequence sequence = sequences.at<KvLayout::varlen>(number / across / row_groups / heads);
      const int queries = are_rows_alike ? 1 : sequence.queries.count;
      if (first_key >= sequence.keys.count) continue;

      // Gives a column of flags, in the place of their quarter.
      const auto classify = [&](int query, int key, const auto& values) {
        const auto is_visible = [&](Mask value, [[maybe_unused]] int row, [[maybe_unused]] int col) {
          bool holds = (meta::is_same_v<Rule, NoRule> || mask.cols() > 0) ? value != hidden : true;
          if constexpr (!meta::is_same_v<Rule, NoRule>) {
            holds &= Rule::mask(0.0F, static_cast<int>(sequence.index), head, query + row, key + col,
                                sequence.queries.count, sequence.keys.count, for_rule(extras)...);
          }
          return holds;
        };
        const auto visible = word_of(map(is_visible, values));
        auto changed = ~visible;
        if constexpr (!meta::is_same_v<Mask, bool>) changed = word_of(values != 0.0F);
        const auto exists = row_indices(block) < queries - query;
        store_if(exists, bits.at(sequence.index, head, sequence.queries.first + query, key / 32), visible);
        const int count = meta::clamp(sequence.keys.count - key, 0, 32);
        const auto flags_of = [own = count == 32 ? ~0U : (1U << count) - 1](bool is_row, u32 seen, u32 other) {
          return is_row ? ((seen & own) != 0 ? some_visible : 0U) | ((other & own) != 0 ? some_changed : 0U) : 0U;
        };
        return map(flags_of, exists, visible, changed) << 2 * ((key - first_key) >> (cells.shift - 2));
      };

      for (const Index row : steps(number / across % row_groups, ceil_div(queries, side), row_groups)) {
        const int first = static_cast<int>(row) * side;
        const int end = tile::min(first + side, queries);
        const int end_key =
            tile::min(first_key + side, are_rows_alike ? sequence.keys.count : sequence.end_for(end - 1));
        auto flags = zeros<u32, 0, 1>(block);
        if (are_rows_alike || sequence.begin_for(first) < end_key) {
          TILE_NO_UNROLL
          for (int query = first; query < end; query += shape.rows) {
            const auto rows = mask.slice(2, 0, are_rows_alike ? 1 : mask.rows());
            const auto values_at = [&](int key) {
              return load(block, rows.at(sequence.index, head, query, key), hidden);
            };
            TILE_NO_UNROLL
            for (int key = first_key; key < end_key; key += at_once * shape.cols) {
              decltype(values_at(0)) values[at_once];
              meta::static_for<0, at_once>([&](int i) { values[i] = values_at(key + i * shape.cols); });
              meta::static_for<0, at_once>(
                  [&](int i) { flags = flags | classify(query, key + i * shape.cols, values[i]); });
            }
          }
        }
        const Index own_row = cells.first_row(sequence, sequences.is_ragged<KvLayout::varlen>()) + row;
        store(cells.flags.at(sequence.index, head, own_row, first_key / side), col_reduce(flags, 0U, either));
      }
    }
  }
};

}  // namespace tilemint::kernels
