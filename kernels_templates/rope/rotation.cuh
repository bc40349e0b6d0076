// The rotation of a tile of heads, which both RoPE kernels use.
#pragma once

#include "fault.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// The angles by which pairs turn.
template <class Table, class Id>
struct RotaryTables {
  Tensor<const Table, 3> cosines;  ///< [batch, rows, pairs]
  Tensor<const Table, 3> sines;
  Tensor<const Id> positions;  ///< [batch, tokens]: each token's row. Without them, that is its number.

  /// Beyond the batch it is 0.
  TILE_INLINE Index position_of(u32 entry, u32 token) const {
    if (entry >= cosines.extent(0)) return 0;
    return positions.cols() > 0 ? static_cast<Index>(positions(entry, token)) : Index{token};
  }

  /// The word of a Fault, or 0. `token` counts the whole batch.
  TILE_INLINE u64 check(u32 token, Index position) const {
    const auto shown = static_cast<int>(meta::clamp<Index>(position, -0x7FFFFFFF, 0x7FFFFFFF));
    return position >= 0 && position < cosines.rows() ? 0 : Fault{Fault::position, token, shown}.word();
  }
};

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
TILE_INLINE void rotate_pairs(const auto& tables, const auto& entry, const auto& position, Index col, auto get,
                              auto put) {
  const Index pairs = tables.cosines.cols();
  const auto angles = [&](const auto& table, const auto& half) {
    const auto rows = rows_at(table, convert_layout(like(half), entry), convert_layout(like(half), position),
                              interleaved ? col / 2 : col);
    return cast<f32>(load<width>(rows, not_a_number));
  };
  const auto rotate = [&](const auto& first, const auto& second, auto finish) {
    const auto cosine = angles(tables.cosines, first);
    const auto sine = angles(tables.sines, first);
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

}  // namespace tilemint::kernels
