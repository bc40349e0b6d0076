// FlashAttention's forward pass: O = softmax(S) V with S = Q K^T. It takes a tile of keys at a time, with an online
// softmax, so that S and P never leave the registers.
#pragma once

#include "attention/results.cuh"
#include "attention/score_mod.cuh"

namespace tilemint::kernels {

/// A ragged (varlen) tensor has a batch of 1, and a paged KV cache has [pages, kv_heads, page rows, dim]. A tensor that
/// the call does not use is empty.
template <class Types, AttentionTiling tiling, KvLayout layout, class Mod = ScoreMod<>, class... Extras>
struct attention : OccupancyOf<tiling> {
  static constexpr Shape shape{tiling.queries, tiling.value_dim};
  static constexpr bool looks_ahead = layout == KvLayout::dense;
  static constexpr bool scans_ranges = layout != KvLayout::dense || decltype(Mod::masks)::scans_ranges;
  static constexpr bool queues_work = AttentionScheduler<tiling, layout>::queues_work;

  // The types of the two products. The second is never of fp8, whose weights and sums would be too coarse.
  using Query = typename Types::Query;
  using First = meta::conditional_t<sizeof(Query) == 1 && tiling.takes_any_queries(), f16, Query>;
  using Second = meta::conditional_t<Types::has_scales, f16, Query>;
  using Keys = KvTiles<typename Types::Cache, First, tiling.keys, tiling.dim, layout, false>;
  using Values = KvTiles<typename Types::Value, Second, tiling.keys, tiling.value_dim, layout, true>;
  using K = typename Keys::Type;
  using V = typename Values::Type;

  // With GQA packing a tile's rows are not evenly spaced.
  using Rows = Input<Query, tiling.queries, tiling.dim, row_major, 4>;
  using QueryTiles = meta::conditional_t<tiling.pack_gqa, Gathered<Rows>,
                                         meta::conditional_t<layout == KvLayout::dense, Rows, Unpadded<Rows>>>;
  using Q = meta::conditional_t<tiling.takes_any_queries(), Tensor<const Query, 4>, QueryTiles>;
  using QueryBuffer = meta::conditional_t<tiling.takes_any_queries(), Scratch<First, tiling.queries, tiling.dim>,
                                          FixedRing<tiling.query_stages, QueryTiles>>;

  /// Gives the queries in shared memory.
  TILE_INLINE static auto load_queries(auto block, QueryBuffer& buffer, const Q& q, const WorkTile<tiling>& work) {
    if constexpr (tiling.gathers_queries) {
      return load(block, buffer, gathered_queries(q, work));
    } else if constexpr (tiling.pack_gqa && tiling.dim > 192) {
      // With any strides, each element in flight takes a whole register.
      auto queries = zeros<Query, 0, tiling.dim>(block);
      set_columns<0>(queries, load<128>(packed_rows<tiling.dim>(block, q, work)));
      set_columns<128>(queries, load<tiling.dim - 128>(packed_rows<tiling.dim>(block, q, work, 128)));
      return share(buffer, queries);
    } else if constexpr (tiling.pack_gqa) {
      return share(buffer, load<tiling.dim>(packed_rows<tiling.dim>(block, q, work)));
    } else {
      return load(block, buffer, query_tile<layout>(q, work));
    }
  }

  static void run(auto block, QueryBuffer q_buffer, Ring<K> k_ring, Ring<V> v_ring,
                  Q q,  // [batch, heads, queries, dim]
                  K k,  // [batch, kv_heads, keys, dim]
                  V v,  // [batch, kv_heads, keys, value dim]
                  AttentionResults<Types, tiling, layout> results, Batch batch, KvScales scales, Mod score_mod,
                  Extras... extras) {
    results.for_each_work_tile(block, batch, k, score_mod.masks, [&](const WorkTile<tiling>& work, auto check) {
      const Mod mod = score_mod.template scaled_by<Types>(scales.of_scores<Types>(work));
      const auto modify = mod.for_work(with_shape<tiling.queries, tiling.keys>(block), work, extras...);
      RunningSoftmax softmax(block, mod.softmax_scale());
      check(softmax, Moment::before_loop);

      const KvPages pages{batch.sequences.page_table, static_cast<u32>(k.rows())};
      const KeyPlace place = work.key_place(block);

      // For each tile of keys: S = Q K^T; P = exp(S - max); O = O * exp(old max - max) + P V.
      auto o = zeros(block);  // [tiling.queries, tiling.value_dim]
      const auto attend = [&]<class Queries>(Queries&& queries, const auto& run) {
        const auto kv_tiles = [&](Index step) {
          return Loads{transposed(Keys::template at<tiling>(k, pages, place, run.key(step))),
                       Values::template at<tiling>(v, pages, place, run.key(step))};
        };
        const auto p_from_s = [&](Index step, auto s) {  // both [tiling.queries, tiling.keys]
          modify(s, run.key(step), run.is_partial(step));
          auto p = softmax.weigh(s);
          mod.dropout.apply(p.weights, work, run.key(step));
          return p;
        };
        chain(o, static_cast<Queries&&>(queries), k_ring, v_ring, run.numbers(), kv_tiles, p_from_s,
              has_rows(block, work.rows()));
      };
      if constexpr (decltype(mod.masks)::skips_tiles) {
        const auto queries = load_queries(block, q_buffer, q, work);
        mod.masks.for_each_run(block, work, [&](const VisibleSteps& run) { attend(queries, run); });
      } else {
        attend(load_queries(block, q_buffer, q, work), EveryStep{work.key_steps(block)});
      }
      check(softmax, Moment::after_loop);
      results.write(block, work, o, softmax.normaliser() * (scales.of_values<Types>(work) * mod.dropout.gain()),
                    softmax.log_sum());
    });
  }
};

}  // namespace tilemint::kernels
