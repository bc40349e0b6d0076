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
  static constexpr bool queues_work = true;
  static constexpr int resident_blocks = tiling.resident;

  using Query = typename Types::Query;
  using Cache = typename Types::Cache;
  using T = meta::conditional_t<Types::has_scales, f16, Query>;
  using Keys = KvTiles<Cache, Cache, tiling.keys, tiling.dim, layout, false>;
  using Values = KvTiles<Cache, Cache, tiling.keys, tiling.value_dim, layout, true>;
  using K = typename Keys::Type;
  using V = typename Values::Type;
  static constexpr int width = tiling.value_dim % 64 == 0 ? 64 : 32;
  using Exchange = Scratch<T, 64, width>;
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

  /// The sum of the four warps' rows, each with its weight, is one more product. Each warp gets all of it.
  TILE_INLINE static void merge_and_write(auto block, const Exchange& exchange, const auto& results,
                                          const WorkTile<tiling>& work, const auto& o, const auto& log_sum,
                                          float scale) {
    const auto of_own_row = [](float sum, int /*zero*/, u32 row, u32 col) {
      return row % 16 == col % 16 ? sum : -infinity;
    };
    const auto sums = map(of_own_row, transposed(log_sum), zeros<int, 64, 1>(block));
    const auto top = max(row_max(sums), -0x1.fffffep127F);
    const auto exact = map([](float less) { return approximate::exp2(less * 1.44269504F); }, sums - top);
    const auto weights = cast<T>(exact);
    const auto total = row_sum(exact);
    auto merged = zeros(block);
    [&]<int... piece>(meta::index_sequence<piece...>) {
      (set_columns<width * piece>(merged, dot(weights, share(exchange, columns<width * piece, width>(o)))), ...);
    }
    (meta::make_index_sequence<tiling.value_dim / width>{});
    results.write(block, work, merged, inverse_or_zero(total) * scale, top + log(total));
  }

  static void run(auto block, Exchange exchange, FixedRing<tiling.key_stages, K, V> ring, Tensor<const Query, 4> q, K k,
                  V v, AttentionResults<Types, tiling, layout> results, Batch batch, KvScales scales, Mod score_mod,
                  Extras... extras) {
    results.for_each_work_tile(block, batch, k, score_mod.masks, [&](const WorkTile<tiling>& work, auto check) {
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
      check(softmax, Moment::before_loop);

      const KvPages pages{batch.sequences.page_table, static_cast<u32>(k.rows())};
      const KeyPlace place = work.key_place(block);
      auto o = zeros(beside_cache<tiling.value_dim>(block));
      const auto kv_tiles = [&](Index key) {
        return Loads{transposed(Keys::template at<tiling>(k, pages, place, static_cast<int>(key))),
                     Values::template at<tiling>(v, pages, place, static_cast<int>(key))};
      };
      for_each(block, ring, work.key_steps(block), kv_tiles, [&](Index key, const auto& keys, const auto& values) {
        auto s = batched_dot(queries, keys);
        if constexpr (normalises_queries) s *= unit;
        modify(s, static_cast<int>(key), false);
        const auto [p, factors] = softmax.weigh(s);
        rescale(o, factors);
        batched_mma(o, cast<T>(p), values);
      });
      check(softmax, Moment::after_loop);
      o *= softmax.normaliser();
      merge_and_write(block, exchange, results, work, o, softmax.log_sum(), scales.of_values<Types>(work));
    });
  }
};

}  // namespace tilemint::kernels
