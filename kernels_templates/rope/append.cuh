// QK-norm, RoPE and the write to a KV cache, in one kernel.
#pragma once

#include "attention/append.cuh"
#include "rope/rotation.cuh"

namespace tilemint::kernels {

/// The RMSNorm of each head of the queries and of the keys.
template <class Weight>
struct QkNorm {
  Tensor<const Weight, 1> q_weight;
  Tensor<const Weight, 1> k_weight;
  f32 eps;
  f32 weight_offset;  ///< 1 for zero-centred weights.
};

/// The work items are the tiles of whole heads of q, then those of k, and then the tiles of v. out may be q.
template <class T, class Cached, class Table, class Id, class Weight, bool has_norm, bool interleaved, int width>
struct rope_append_kv {
  static constexpr Shape shape{1024 / width, interleaved ? 2 * width : width};
  static constexpr int warps = 4;

  /// Gives the heads, normalised and rotated, to put(begin, end, col, tile).
  TILE_INLINE static void transform(auto block, const Tensor<const T, 4>& x, const auto& rows, const auto& position,
                                    const RotaryTables<Table, Id>& tables, const QkNorm<Weight>& norm,
                                    const Tensor<const Weight, 1>& weight, auto put) {
    auto scale = zeros<f32, 0, 1>(block);
    if constexpr (has_norm) {
      auto squares = zeros<f32>(block);
      for (Index col = 0; col < x.cols(); col += shape.cols) {
        const auto values = load(rows.at(x, 0, x.cols(), col));
        squares += values * values;
      }
      scale = rsqrt(row_sum(squares) / static_cast<f32>(x.cols()) + norm.eps);
    }
    const auto get = [&](Index begin, Index end, Index col) {
      const auto values = load(rows.at(x, begin, end, col));
      if constexpr (has_norm) {
        return values * scale * (load<1, 0>(block, weight.slice(0, begin, end).at(col)) + norm.weight_offset);
      } else {
        return values;
      }
    };
    const Index pairs = tables.cosines.cols();
    for (Index col = 0; col < (interleaved ? 2 * pairs : pairs); col += shape.cols)
      rotate_pairs<interleaved, width>(tables, rows.entry, position, col, get, put);
    for (Index col = 2 * pairs; col < x.cols(); col += shape.cols) put(0, x.cols(), col, get(0, x.cols(), col));
  }

  static void run(auto block, Tensor<T, 4> out, Tensor<const T, 4> q, RotaryTables<Table, Id> tables,
                  QkNorm<Weight> norm, CacheWrite<T, Cached> k, CacheWrite<T, Cached> v, AppendedSequences sequences,
                  FaultWord faults) {
    const Fault bad_offsets = sequences.check(block, static_cast<int>(k.tokens.rows()));
    report(block, faults, bad_offsets);
    const Index q_tiles = ceil_div(q.batches() * q.rows(), Index{shape.rows});
    const Index k_tiles = ceil_div(k.tokens.batches() * k.tokens.rows(), Index{shape.rows});
    const Index v_tiles = k_tiles * ceil_div(v.tokens.cols(), Index{shape.cols});
    for (const Index item : items(block, q_tiles + k_tiles + v_tiles)) {
      if (item < q_tiles) {
        const auto rows = head_rows(block, q, item * shape.rows);
        const auto position = rows.positions(tables);
        transform(block, q, rows, position, tables, norm, norm.q_weight,
                  [&](Index begin, Index end, Index col, const auto& values) {
                    store(rows.at(out, begin, end, col), values);
                  });
        report_rows(faults, rows.faults(tables, position));
        continue;
      }
      if (bad_offsets.kind != Fault::none) continue;

      const auto pass = static_cast<u32>(item - q_tiles) / static_cast<u32>(k_tiles);  // 0 for k
      const auto rows = head_rows(block, k.tokens, (item - q_tiles - pass * k_tiles) * shape.rows);
      const auto sequence =
          map([&](u32 entry, u32 token) { return sequences.sequence_of(entry, static_cast<int>(token)); }, rows.entry,
              rows.token);
      const auto slot = map(
          [&](u32 entry, u32 of, u32 token) {
            return entry < k.tokens.extent(0) ? sequences.slot_of(k, of, static_cast<int>(token)) : CacheSlot{};
          },
          rows.entry, sequence, rows.token);
      const auto page = map([](CacheSlot of) { return of.page; }, slot);
      const auto row = map([](CacheSlot of) { return of.row; }, slot);
      const auto write = [&](const CacheWrite<T, Cached>& to, Index begin, Index end, Index col, const auto& values) {
        store(rows_at(to.cache.slice(3, begin, end), page, rows.head, row, col),
              to.quantized(values, sequence, rows.head));
      };
      if (pass == 0) {
        transform(block, k.tokens, rows, rows.positions(tables), tables, norm, norm.k_weight,
                  [&](Index begin, Index end, Index col, const auto& values) { write(k, begin, end, col, values); });
        report_rows(faults, map([](CacheSlot of) { return of.fault; }, slot));
      } else {
        const Index col = (pass - Index{1}) * shape.cols;
        write(v, 0, v.tokens.cols(), col, load(rows.at(v.tokens, 0, v.tokens.cols(), col)));
      }
    }
  }
};

}  // namespace tilemint::kernels
