// Rotary position embedding.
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
};

/// x and out are [batch, heads, tokens, dim], and may be one tensor. A row of a tile is one head of one token, so that
/// few heads fill a tile as well as many. A tile has `width` pairs.
template <class T, class Table, class Id, bool interleaved, int width>
struct rope {
  static constexpr Shape shape{1024 / width, interleaved ? 2 * width : width};
  static constexpr int warps = 4;

  static void run(auto block, Tensor<T, 4> out, Tensor<const T, 4> x, RotaryTables<Table, Id> tables,
                  Tensor<u64> faults) {
    const Index pairs = tables.cosines.cols();
    const auto heads = static_cast<u32>(x.extent(1));
    const auto tokens = static_cast<u32>(x.rows());
    for (const Position at : tiles(block, x.batches() * x.rows(), interleaved ? 2 * pairs : pairs)) {
      const auto number = cast<u32>(row_indices(block) + at.row);
      const auto head = number % heads;
      const auto token = number / heads % tokens;
      const auto entry = number / heads / tokens;
      const auto position = map(
          [&](u32 i, u32 j) -> Index {
            if (i >= x.extent(0)) return 0;
            return tables.positions.cols() > 0 ? static_cast<Index>(tables.positions(i, j)) : Index{j};
          },
          entry, token);
      const auto columns_of = [&](const auto& tensor, Index begin, Index end, Index col) {
        return rows_at(tensor.slice(3, begin, end), entry, head, token, col);
      };
      const auto angles = [&](const auto& table, const auto& half) {
        const auto rows = rows_at(table, convert_layout(like(half), entry), convert_layout(like(half), position),
                                  interleaved ? at.col / 2 : at.col);
        return cast<f32>(load<width>(rows, not_a_number));
      };
      const auto rotate = [&](const auto& first, const auto& second, auto finish) {
        const auto cosine = angles(tables.cosines, first);
        const auto sine = angles(tables.sines, first);
        finish(first * cosine - second * sine, second * cosine + first * sine);
      };
      if constexpr (interleaved) {
        const auto [even, odd] = deinterleave(load(columns_of(x, 0, 2 * pairs, at.col)));
        rotate(even, odd, [&](auto a, auto b) { store(columns_of(out, 0, 2 * pairs, at.col), interleave(a, b)); });
      } else {
        rotate(load(columns_of(x, 0, pairs, at.col)), load(columns_of(x, pairs, 2 * pairs, at.col)),
               [&](auto a, auto b) {
                 store(columns_of(out, 0, pairs, at.col), a);
                 store(columns_of(out, pairs, 2 * pairs, at.col), b);
               });
      }
      if (at.col > 0) continue;
      for (Index col = 2 * pairs; col < x.cols() && out.data != x.data; col += shape.cols)
        store(columns_of(out, 0, x.cols(), col), load(columns_of(x, 0, x.cols(), col)));

      const auto fault = map(
          [&](u32 i, Index row) {
            const auto shown = static_cast<int>(meta::clamp<Index>(row, -0x7FFFFFFF, 0x7FFFFFFF));
            return row >= 0 && row < tables.cosines.rows() ? 0 : Fault{Fault::position, i / heads, shown}.word();
          },
          number, position);
      store(rows_at(faults, select(fault != u64{0}, 0, -1), 0), fault);
    }
  }
};

}  // namespace tilemint::kernels
