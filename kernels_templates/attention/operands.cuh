// The types of attention's operands for a tile configuration, and where a work tile lies in each.
#pragma once

#include "attention/work_tile.cuh"

namespace tilemint::kernels {

/// The element types in memory.
template <class TheQuery, class TheCache = TheQuery, class TheOut = TheQuery, class TheSink = f32,
          class TheValue = TheCache>
struct AttentionTypes {
  using Query = TheQuery;
  using Cache = TheCache;
  using Value = TheValue;  ///< f16 after widen_values.
  using Out = TheOut;
  using Sink = TheSink;
  static constexpr bool has_scales = sizeof(Cache) == 1;
};

struct KvPages {
  const PageTables& table;
  u32 rows;  ///< Of a page.
};

/// Tiles of keys or values, of `Stored` in memory and of `Held` in shared memory.
///
/// Rows beyond the last query are not stored, and the scores of keys beyond the last are masked. But values there must
/// be `padded` with zeros, since 0 * NaN is NaN.
template <class Stored, class Held, int rows, int cols, KvLayout layout, bool padded>
struct KvTiles {
  static constexpr bool gathers = layout == KvLayout::gathered || !meta::is_same_v<Stored, Held>;
  using Rows = Input<Stored, rows, cols, row_major, 4>;

  static constexpr auto find_type() {
    if constexpr (gathers) {
      return Gathered<Rows, Held>{};
    } else if constexpr (layout == KvLayout::paged) {
      return meta::conditional_t<padded, Paged<Rows>, Unpadded<Paged<Rows>>>{};
    } else {
      return meta::conditional_t < padded || layout == KvLayout::dense, Rows, Unpadded < Rows >> {};
    }
  }
  using Type = decltype(find_type());

  /// The tile that starts at this key.
  template <AttentionTiling tiling>
  TILE_INLINE static auto at(const Type& operand, const KvPages& pages, const KeyPlace& place, int key) {
    const PageTables& page_table = pages.table;
    const TokenRange keys = place.keys;
    const int first = place.first;
    if constexpr (has_pages(layout) && gathers) {
      // The loader sets the pace. With no branch in this, it looks each page up once for both K and V.
      const auto row_at = [&](int row) {
        const u32 token = tile::min(key + row, keys.count - 1);
        const u32 entry = token / pages.rows;
        const int page = page_table.data[keys.batch * page_table.strides[0] + entry * page_table.strides[1]];
        const bool exists = (key + row >= first) & (key + row < keys.count);
        return row_coordinates(static_cast<u32>(exists ? page : -1), place.kv_head, token - entry * pages.rows);
      };
      return operand.at(row_at, 0);
    } else if constexpr (has_pages(layout)) {
      return operand.at(Pages{page_table[keys.batch], keys.count, first, -2 * rows}, place.kv_head, key, 0);
    } else if constexpr (gathers) {
      const auto row_at = [&](int row) {
        const bool exists = key + row >= first && key + row < keys.count;
        return row_coordinates(keys.batch, place.kv_head, exists ? keys.first + key + row : -1);
      };
      return operand.at(row_at, 0);
    } else if constexpr (layout == KvLayout::varlen) {
      const int skipped = tiling.aligned_steps ? first : 0;
      return operand.slice(2, keys.first + skipped, keys.first + keys.count)
          .at(keys.batch, place.kv_head, key - skipped, 0);
    } else {
      return operand.at(keys.batch, place.kv_head, key, 0);
    }
  }
};

/// A work tile's rows of q or out, without GQA packing.
template <KvLayout layout, AttentionTiling tiling>
TILE_INLINE auto query_tile(const auto& operand, const WorkTile<tiling>& work) {
  const TokenRange tokens = work.sequence.queries;
  if constexpr (layout == KvLayout::dense) {
    return operand.at(tokens.batch, work.head, work.row, 0);
  } else {
    return operand.slice(2, tokens.first, tokens.first + tokens.count).at(tokens.batch, work.head, work.row, 0);
  }
}

/// A work tile's rows of a Gathered q.
template <AttentionTiling tiling>
TILE_INLINE auto gathered_queries(const auto& q, const WorkTile<tiling>& work) {
  const TokenRange tokens = work.sequence.queries;
  const auto row_at = [&](int i) {
    const auto query = static_cast<int>((work.row + i) / work.gqa_ratio);
    const auto head = static_cast<int>((work.row + i) % work.gqa_ratio);
    return row_coordinates(tokens.batch, work.head + head, query < tokens.count ? tokens.first + query : -1);
  };
  return q.at(row_at, 0);
}

/// A work tile's rows of q or out, with any packing.
template <int cols, AttentionTiling tiling, class T>
TILE_INLINE auto packed_rows(auto block, const Tensor<T, 4>& tensor, const WorkTile<tiling>& work, int col = 0) {
  if constexpr (tiling.whole_heads) {
    return work.rows_in(block, with_whole_rows<cols>(tensor), col);
  } else {
    return work.rows_in(block, tensor, col);
  }
}

/// The factors by which fp8 operands stand for their values. Each is [batch, kv_heads], or empty.
struct KvScales {
  Tensor<const f32> q;
  Tensor<const f32> k;
  Tensor<const f32> v;
  f32 v_value;

  template <class Types, AttentionTiling tiling>
  TILE_INLINE float of_scores(const WorkTile<tiling>& work) const {
    return Types::has_scales ? at(q, work) * at(k, work) : 1;
  }
  template <class Types, AttentionTiling tiling>
  TILE_INLINE float of_values(const WorkTile<tiling>& work) const {
    return Types::has_scales ? at(v, work) * v_value : 1;
  }

 private:
  TILE_INLINE static float at(const Tensor<const f32>& scales, const auto& work) {
    return scales.cols() > 0 ? scales(work.sequence.index, work.kv_head) : 1;
  }
};

}  // namespace tilemint::kernels
