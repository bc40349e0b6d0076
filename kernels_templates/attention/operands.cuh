// The types of attention's parameters for a tile configuration, and where a work tile lies in each.
#pragma once

#include "attention/scheduler.cuh"

namespace tilemint::kernels {

// Rows beyond the last query are not stored, and the scores of keys beyond the last are masked. But values there must
// be zero, since 0 * NaN is NaN.
template <class AnInput, KvLayout layout>
using UnpaddedUnlessDense = meta::conditional_t<layout == KvLayout::dense, AnInput, Unpadded<AnInput>>;

template <class T, AttentionTiling tiling, KvLayout layout,
          class Rows = Input<T, tiling.keys, tiling.dim, row_major, 4>>
using ValueInput = meta::conditional_t<layout == KvLayout::paged, Paged<Rows>, Rows>;

template <class T, AttentionTiling tiling, KvLayout layout>
using KeyInput = UnpaddedUnlessDense<ValueInput<T, tiling, layout>, layout>;

template <class T, AttentionTiling tiling, KvLayout layout>
using QueryTiles = UnpaddedUnlessDense<Input<T, tiling.queries, tiling.dim, row_major, 4>, layout>;

/// With GQA packing a tile's rows are not evenly spaced, so they are gathered through registers.
template <class T, AttentionTiling tiling, KvLayout layout>
using QueryInput = meta::conditional_t<tiling.pack_gqa, Tensor<const T, 4>, QueryTiles<T, tiling, layout>>;

template <class T, AttentionTiling tiling, KvLayout layout>
using QueryBuffer = meta::conditional_t<tiling.pack_gqa, Scratch<T, tiling.queries, tiling.dim>,
                                        FixedRing<tiling.query_stages, QueryTiles<T, tiling, layout>>>;

template <class Out, AttentionTiling tiling>
using AttentionOutput =
    meta::conditional_t<tiling.staged, Output<Out, tiling.queries, tiling.dim, row_major, 4>, Tensor<Out, 4>>;

/// The most keys that a sequence has room for.
template <KvLayout layout>
TILE_INLINE int max_key_length(const auto& k, const PageTables& page_table) {
  return static_cast<int>(k.rows()) * (layout == KvLayout::paged ? static_cast<int>(page_table.cols()) : 1);
}

template <KvLayout layout>
TILE_INLINE auto sequence_tile(const auto& operand, TokenRange tokens, u32 head, Index row) {
  if constexpr (layout == KvLayout::dense) {
    return operand.at(tokens.batch, head, row, 0);
  } else {
    return operand.slice(2, tokens.first, tokens.first + tokens.count).at(tokens.batch, head, row, 0);
  }
}

/// The tile of k or of v that starts at this key.
template <KvLayout layout, AttentionTiling tiling>
TILE_INLINE auto kv_tile(const auto& operand, const PageTables& page_table, const WorkTile<tiling>& work, Index key) {
  if constexpr (layout == KvLayout::paged) {
    const Pages pages{page_table[work.sequence], work.keys.count, work.first_key(), -2 * tiling.keys};
    return operand.at(pages, work.kv_head, key, 0);
  } else {
    return sequence_tile<layout>(operand, work.keys, work.kv_head, key);
  }
}

/// Gives the queries in shared memory.
template <KvLayout layout, class Q, AttentionTiling tiling>
TILE_INLINE auto load_queries(auto block, auto& buffer, const Q& q, const WorkTile<tiling>& work) {
  if constexpr (tiling.pack_gqa && tiling.dim > 192) {
    // With any strides, each element in flight takes a whole register.
    auto queries = zeros<typename Q::Element>(block);
    set_columns<0>(queries, load<128>(work.rows_in(block, q)));
    set_columns<128>(queries, load<tiling.dim - 128>(work.rows_in(block, q, 128)));
    return share(buffer, queries);
  } else if constexpr (tiling.pack_gqa) {
    return share(buffer, load(work.rows_in(block, q)));
  } else {
    return load(block, buffer, sequence_tile<layout>(q, work.queries, work.head, work.row));
  }
}

template <KvLayout layout, AttentionTiling tiling>
TILE_INLINE auto out_tile(auto block, const auto& out, const WorkTile<tiling>& work) {
  if constexpr (tiling.staged) {
    return sequence_tile<layout>(out, work.queries, work.head, work.row);
  } else {
    return work.rows_in(block, out);
  }
}

}  // namespace tilemint::kernels
