// What follows the main kernel of the backward pass.
#pragma once

#include "attention/backward/schedule.cuh"
#include "fault.cuh"

namespace tilemint::kernels {

/// Scales and rounds the sums of dQ. A block takes 64 columns of a tile of queries.
template <class T, int queries, bool aligned>
struct finish_queries {
  static constexpr int resident_blocks = 512 / tile::max(queries, 64);
  using Aligned = Output<T, 64, queries, column_major, 4>;
  using Transposed = meta::conditional_t<aligned, Aligned, Unaligned<Aligned>>;

  static void run(auto block, Tensor<const f32> totals, Tensor<const u32> counts,
                  Transposed grad_q,  // [batch, heads, dim, queries]
                  Sequences sequences, f32 scale) {
    const auto heads = static_cast<u32>(grad_q.extent(1));
    const auto pieces = static_cast<u32>(ceil_div(grad_q.rows(), 64));
    for (const Index item : items(block, totals.rows() * pieces)) {
      // The last sums are likeliest to be in L2.
      const u32 number = static_cast<u32>(totals.rows()) - 1 - static_cast<u32>(item) / pieces;
      const int first = static_cast<int>(static_cast<u32>(item) % pieces) * 64;
      const QueryTile<queries> own(sequences, static_cast<int>(number / heads));
      if (!own.exists()) continue;
      const TokenRange tokens = own.sequence.queries;
      store(
          grad_q.slice(3, tokens.first, tokens.first + tokens.count).at(tokens.batch, number % heads, first, own.query),
          load_sum(block, totals, counts, number, first) * scale);
    }
  }
};

/// Adds the parts of dK or dV in their order.
template <class T>
struct add_parts {
  static constexpr Shape shape{32, 64};

  static void run(auto block, Tensor<const f32, 4> parts,  // [batch, kv_heads * count, keys, dim]
                  u32 count, Tensor<T, 4> out) {
    for (const Position at : tiles(block, out)) {
      auto total = zeros(block);
      for (const Index part : steps(count, 1))
        total += load(block, parts.at(Position{at.batch * count + part, at.row, at.col}));
      store(out.at(at), total);
    }
  }
};

/// The rows of ragged gradients that no sequence has get zeros. After a bad offset or length, all rows get NaN.
template <class T>
struct fill_gradients {
  static constexpr Shape shape{32, 64};

  static void run(auto block, Tensor<T, 4> grad_q, Tensor<T, 4> grad_k, Tensor<T, 4> grad_v, IndexArray query_offsets,
                  IndexArray key_offsets, Tensor<const u32, 1> is_bad) {
    const auto fill = [&](const Tensor<T, 4>& rows, float value) {
      for (const Position at : tiles(block, rows)) store(rows.at(at), full(block, value));
    };
    TILE_NO_UNROLL
    for (int i = 0; i < 3; ++i) {
      const Tensor<T, 4> gradient = i == 0 ? grad_q : i == 1 ? grad_k : grad_v;
      const IndexArray offsets = i == 0 ? query_offsets : key_offsets;
      if (is_bad(0) != 0) {
        fill(gradient, not_a_number);
      } else if (offsets.cols() > 0) {
        fill(gradient.slice(2, 0, offsets(0)), 0);
        fill(gradient.slice(2, offsets(offsets.cols() - 1), gradient.rows()), 0);
      }
    }
  }
};

}  // namespace tilemint::kernels
