// Attention for decode, where a KV head has at most 16 rows of queries. Each of four warps takes a quarter of each tile
// of keys, with a softmax of its own, and they merge at the end. An fp8 cache is widened in registers.
#pragma once

#include "attention/results.cuh"
#include "attention/score_mod.cuh"

namespace tilemint::kernels {

/// The parameters are those of attention, in chained.cuh. Each 16 rows of a tile of 64 are one warp's copy.
template <class Types, AttentionTiling tiling, KvLayout layout, class Mod = ScoreMod<>, class... Extras>
struct attention_by_warps {
  static constexpr Shape shape{64, tiling.value_dim};
  static constexpr int warps = 4;
  static constexpr bool looks_ahead = layout == KvLayout::dense;
  static constexpr bool scans_ranges = layout != KvLayout::dense;
  static constexpr int resident_blocks = tiling.resident;

  using Query = typename Types::Query;
  using Cache = typename Types::Cache;
  using T = meta::conditional_t<Types::has_scales, f16, Query>;
  using Keys = KvTiles<Cache, Cache, tiling.keys, tiling.dim, layout, false>;
  using Values = KvTiles<Cache, Cache, tiling.keys, tiling.value_dim, layout, true>;
  using K = typename Keys::Type;
  using V = typename Values::Type;
  using Exchange = Scratch<f32, 64, 32>;
  static constexpr bool normalises_queries = !meta::is_same_v<T, Query> && sizeof(Query) == 2;

  /// Stands in for the block, with the layout that a product with the cache needs.
  template <int cols>
  TILE_INLINE static auto beside_cache(auto block) {
    if constexpr (Types::has_scales) {
      return like(interleave(zeros<float, 0, cols / 2>(block), zeros<float, 0, cols / 2>(block)));
    } else {
      return with_shape<64, cols>(block);
    }
  }

  /// The power of two by which a row of bf16 is divided to fit f16.
  TILE_INLINE static float unit_of(float greatest) {
    return bit_cast<float>((meta::clamp<u32>(bit_cast<u32>(greatest) >> 23, 15, 254) - 14) << 23);
  }

  /// The sum of the four warps' rows, each with its weight.
  TILE_INLINE static auto weighted_sum(auto rows, const auto& shared, const auto& weights) {
    return load(rows, slice_rows<0, 16>(shared)) * weights[0] + load(rows, slice_rows<16, 16>(shared)) * weights[1] +
           load(rows, slice_rows<32, 16>(shared)) * weights[2] + load(rows, slice_rows<48, 16>(shared)) * weights[3];
  }

  TILE_INLINE static void merge_and_write(auto block, const Exchange& exchange, const auto& results,
                                          const WorkTile<tiling>& work, const auto& o, const auto& log_sum,
                                          float scale) {
    const auto rows = with_shape<16, tiling.value_dim>(block);
    const auto sums = share(exchange, select(col_indices<32>(block) == 0, log_sum, 0.0F));
    decltype(zeros<float, 0, 1>(rows)) weights[] = {
        row_sum(load(rows, slice_rows<0, 16>(sums))), row_sum(load(rows, slice_rows<16, 16>(sums))),
        row_sum(load(rows, slice_rows<32, 16>(sums))), row_sum(load(rows, slice_rows<48, 16>(sums)))};
    const auto top = max(max(max(weights[0], weights[1]), max(weights[2], weights[3])), -0x1.fffffep127F);
    meta::static_for<0, 4>([&](int i) { weights[i] = exp(weights[i] - top); });
    const auto total = weights[0] + weights[1] + weights[2] + weights[3];
    auto merged = zeros(rows);
    [&]<int... piece>(meta::index_sequence<piece...>) {
      (set_columns<32 * piece>(merged, weighted_sum(rows, share(exchange, columns<32 * piece, 32>(o)), weights)), ...);
    }
    (meta::make_index_sequence<tiling.value_dim / 32>{});
    results.write(block, work, merged, inverse_or_zero(total) * scale, top + log(total));
  }

  static void run(auto block, Exchange exchange, FixedRing<tiling.key_stages, K, V> ring, Tensor<const Query, 4> q, K k,
                  V v, AttentionResults<Types, tiling, layout> results, Batch batch, KvScales scales, Mod score_mod,
                  Extras... extras) {
    results.for_each_work_tile(block, batch, k, [&](const WorkTile<tiling>& work, bool is_bad) {
      const auto given = load<tiling.dim>(packed_rows<tiling.dim>(beside_cache<tiling.dim>(block), q, work));
      auto unit = full<0, 1>(block, 1.0F);
      if constexpr (normalises_queries) unit = map(unit_of, row_max(abs(cast<float>(given))));
      const auto queries = [&] {
        if constexpr (normalises_queries) {
          return cast<T>(given * inverse_or_zero(unit));
        } else {
          return cast<T>(given);
        }
      }();
      const Mod mod = score_mod.template scaled_by<Types>(scales.of_scores<Types>(work));
      const auto modify = mod.for_work(with_shape<64, tiling.keys / 4>(block), work, extras...);
      RunningSoftmax softmax(block, mod.softmax_scale());
      softmax.poison_if(is_bad);

      auto o = zeros(beside_cache<tiling.value_dim>(block));
      const auto kv_tiles = [&](Index key) {
        return Loads{transposed(Keys::at(k, batch.sequences.page_table, work, static_cast<int>(key))),
                     Values::at(v, batch.sequences.page_table, work, static_cast<int>(key))};
      };
      for_each(block, ring, work.key_steps, kv_tiles, [&](Index key, const auto& keys, const auto& values) {
        auto s = batched_dot(queries, keys);
        if constexpr (normalises_queries) s *= unit;
        modify(s, static_cast<int>(key), false);
        const auto [p, factors] = softmax.weigh(s);
        rescale(o, factors);
        batched_mma(o, cast<T>(p), values);
      });
      o *= softmax.normaliser();
      merge_and_write(block, exchange, results, work, o, softmax.log_sum(), scales.of_values<Types>(work));
    });
  }
};

}  // namespace tilemint::kernels
