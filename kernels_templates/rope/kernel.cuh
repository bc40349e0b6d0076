// Rotary position embedding.
#pragma once

#include "rope/rotation.cuh"

namespace tilemint::kernels {

/// x and out are [batch, heads, tokens, dim], and may be one tensor. A tile has `width` pairs.
template <class T, class Table, class Id, bool interleaved, int width>
struct rope {
  static constexpr Shape shape{1024 / width, interleaved ? 2 * width : width};
  static constexpr int warps = 4;

  static void run(auto block, Tensor<T, 4> out, Tensor<const T, 4> x, RotaryTables<Table, Id> tables,
                  Tensor<u64> faults) {
    const Index pairs = tables.cosines.cols();
    for (const Position at : tiles(block, x.batches() * x.rows(), interleaved ? 2 * pairs : pairs)) {
      const auto rows = head_rows(block, x, at.row);
      const auto position = rows.positions(tables);
      const auto get = [&](Index begin, Index end, Index col) { return load(rows.at(x, begin, end, col)); };
      const auto put = [&](Index begin, Index end, Index col, const auto& values) {
        store(rows.at(out, begin, end, col), values);
      };
      rotate_pairs<interleaved, width>(tables, rows.entry, position, at.col, get, put);
      if (at.col > 0) continue;
      for (Index col = 2 * pairs; col < x.cols() && out.data != x.data; col += shape.cols)
        put(0, x.cols(), col, get(0, x.cols(), col));

      const auto fault = rows.faults(tables, position);
      store(rows_at(faults, select(fault != u64{0}, 0, -1), 0), fault);
    }
  }
};

}  // namespace tilemint::kernels
