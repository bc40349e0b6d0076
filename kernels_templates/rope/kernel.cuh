// Rotary position embedding.
#pragma once

#include "rope/tables.cuh"

namespace tilemint::kernels {

/// A row of a tile is one head of one token, so that few heads fill a tile as well as many. These are columns.
template <class Column>
struct HeadRows {
  Column head;
  Column token_of_batch;
  Column token;
  Column entry;

  /// In a tensor of [batch, heads, tokens, dim], the window at `col` among the columns from `begin` to `end`.
  TILE_INLINE auto at(const auto& tensor, Index begin, Index end, Index col) const {
    return rows_at(tensor.slice(3, begin, end), entry, head, token, col);
  }

  TILE_INLINE auto positions(const auto& tables) const {
    return map([&](u32 i, u32 j) { return tables.position_of(i, j); }, entry, token);
  }

  TILE_INLINE auto faults(const auto& tables, const auto& position) const {
    return map([&](u32 i, Index row) { return tables.check(i, row); }, token_of_batch, position);
  }
};

TILE_INLINE auto head_rows(auto block, const auto& x, Index first) {
  const auto heads = static_cast<u32>(x.extent(1));
  const auto tokens = static_cast<u32>(x.rows());
  const auto number = cast<u32>(row_indices(block) + first);
  return HeadRows<meta::remove_cvref_t<decltype(number)>>{number % heads, number / heads, number / heads % tokens,
                                                          number / heads / tokens};
}

/// Turns `width` pairs from the tile's column `col` on. get(begin, end, col) loads the tile at `col` among those
/// columns of the heads, and put(begin, end, col, tile) stores it.
template <bool interleaved, int width>
TILE_INLINE void rotate_pairs(const auto& tables, const auto& entry, const auto& position, Index col, f32 direction,
                              auto get, auto put) {
  const Index pairs = tables.cosines.cols();
  const auto angles = [&](const auto& table, const auto& half) {
    const auto rows = rows_at(table, convert_layout(like(half), entry), convert_layout(like(half), position),
                              interleaved ? col / 2 : col);
    return cast<f32>(load<width>(rows, not_a_number));
  };
  const auto rotate = [&](const auto& first, const auto& second, auto finish) {
    const auto cosine = angles(tables.cosines, first);
    const auto sine = angles(tables.sines, first) * direction;
    finish(first * cosine - second * sine, second * cosine + first * sine);
  };
  if constexpr (interleaved) {
    const auto [even, odd] = deinterleave(get(0, 2 * pairs, col));
    rotate(even, odd, [&](auto a, auto b) { put(0, 2 * pairs, col, interleave(a, b)); });
  } else {
    rotate(get(0, pairs, col), get(pairs, 2 * pairs, col), [&](auto a, auto b) {
      put(0, pairs, col, a);
      put(pairs, 2 * pairs, col, b);
    });
  }
}

/// x and out are [batch, heads, tokens, dim], and may be one tensor. A tile has `width` pairs. `direction` is 1 or -1.
template <class T, class Table, class Id, bool interleaved, int width>
struct rope {
  static constexpr Shape shape{1024 / width, interleaved ? 2 * width : width};
  static constexpr int warps = 4;

  static void run(auto block, Tensor<T, 4> out, Tensor<const T, 4> x, RotaryTables<Table, Id> tables,
                  Tensor<u64> faults, f32 direction) {
    const Index pairs = tables.cosines.cols();
    for (const Position at : tiles(block, x.batches() * x.rows(), interleaved ? 2 * pairs : pairs)) {
      const auto rows = head_rows(block, x, at.row);
      const auto position = rows.positions(tables);
      const auto get = [&](Index begin, Index end, Index col) { return load(rows.at(x, begin, end, col)); };
      const auto put = [&](Index begin, Index end, Index col, const auto& values) {
        store(rows.at(out, begin, end, col), values);
      };
      rotate_pairs<interleaved, width>(tables, rows.entry, position, at.col, direction, get, put);
      if (at.col > 0) continue;
      for (Index col = 2 * pairs; col < x.cols() && out.data != x.data; col += shape.cols)
        put(0, x.cols(), col, get(0, x.cols(), col));

      const auto fault = rows.faults(tables, position);
      store(rows_at(faults, select(fault != u64{0}, 0, -1), 0), fault);
    }
  }
};

}  // namespace tilemint::kernels
