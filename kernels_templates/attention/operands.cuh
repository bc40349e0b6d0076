// The types of attention's parameters for a tiling, and where a piece of work lies in each.
#pragma once

#include "attention/work.cuh"

namespace tilemint::kernels {

/// All tensors are [batch, head, token, dim]; a ragged one has a batch of 1, and a paged one counts pages there.
template <class T, class Out, AttentionTiling tiling, KvLayout kind>
struct AttentionOperands {
  static constexpr Shape shape{tiling.queries, tiling.dim};
  static constexpr bool looks_ahead = kind == KvLayout::dense;
  static constexpr int resident_blocks = tiling.resident;

  // Rows beyond the last query are not stored, and the scores of keys beyond the last are hidden. But values there
  // must be zero, since 0 * NaN is NaN.
  template <class AnInput>
  using Uncleared = detail::conditional_t<kind == KvLayout::dense, AnInput, Unpadded<AnInput>>;
  using Rows = Input<T, tiling.keys, tiling.dim, row_major, 4>;
  using V = detail::conditional_t<kind == KvLayout::paged, Paged<Rows>, Rows>;
  using K = Uncleared<V>;
  using QueryTiles = Uncleared<Input<T, tiling.queries, tiling.dim, row_major, 4>>;
  using Q = detail::conditional_t<tiling.pack_gqa, Tensor<const T, 4>, QueryTiles>;
  using QueryRoom = detail::conditional_t<tiling.pack_gqa, Scratch<T, tiling.queries, tiling.dim>,
                                          FixedRing<tiling.query_stages, QueryTiles>>;
  using O = detail::conditional_t<tiling.staged, Output<Out, tiling.queries, tiling.dim, row_major, 4>, Tensor<Out, 4>>;
  using Table = Tensor<const i32, 2>;

  TILE_INLINE static auto tile_of(const auto& operand, Span span, int head, Index row) {
    if constexpr (kind == KvLayout::dense) {
      return operand.at(span.batch, head, row, 0);
    } else {
      return operand.slice(2, span.first, span.first + span.count).at(span.batch, head, row, 0);
    }
  }

  TILE_INLINE static auto keys_at(const auto& operand, const Table& table, const Work<tiling>& work, Index key) {
    if constexpr (kind == KvLayout::paged) {
      return operand.at(Pages{table[work.sequence], work.keys.count, work.first_key(), -2 * tiling.keys}, work.kv_head,
                        key, 0);
    } else {
      return tile_of(operand, work.keys, work.kv_head, key);
    }
  }

  /// The most keys that a sequence has room for.
  TILE_INLINE static int room_of(const K& k, const Table& table) {
    return static_cast<int>(k.rows()) * (kind == KvLayout::paged ? static_cast<int>(table.cols()) : 1);
  }

  TILE_INLINE static Tensor<Out, 4> tensor_of(const O& out) {
    if constexpr (tiling.staged) {
      return out.tensor;
    } else {
      return out;
    }
  }

  TILE_INLINE static auto load_queries(auto block, QueryRoom& room, const Q& q, const Work<tiling>& work) {
    if constexpr (tiling.pack_gqa && tiling.dim > 192) {
      // With any strides, each element in flight takes a whole register.
      auto queries = zeros<T>(block);
      set_columns<0>(queries, load<128>(work.rows_in(block, q)));
      set_columns<128>(queries, load<tiling.dim - 128>(work.rows_in(block, q, 128)));
      return share(room, queries);
    } else if constexpr (tiling.pack_gqa) {
      return share(room, load(work.rows_in(block, q)));
    } else {
      return load(block, room, tile_of(q, work.queries, work.head, work.row));
    }
  }

  TILE_INLINE static auto result_at(auto block, const O& out, const Work<tiling>& work) {
    if constexpr (tiling.staged) {
      return tile_of(out, work.queries, work.head, work.row);
    } else {
      return work.rows_in(block, out);
    }
  }
};

}  // namespace tilemint::kernels
