// Attention for heads of over 256, as in multi-head latent attention (MLA). The accumulator is too wide for one
// warpgroup, so two stand side by side, each with half of the result.
#pragma once

#include "attention/results.cuh"
#include "attention/score_mod.cuh"

namespace tilemint::kernels {

/// The parameters are those of attention, in chained.cuh.
template <class Types, AttentionTiling tiling, KvLayout layout, class Mod = ScoreMod<>, class... Extras>
struct attention_side_by_side {
  static constexpr Shape shape{64, tiling.value_dim};
  static constexpr int warps = 8;
  static constexpr bool scans_ranges = layout != KvLayout::dense || decltype(Mod::masks)::scans_ranges;
  static constexpr bool queues_work = true;

  using Query = typename Types::Query;
  using T = meta::conditional_t<sizeof(Query) == 1, f16, Query>;
  using Q = Gathered<Input<Query, 64, tiling.dim, row_major, 4>, T>;
  using Keys = KvTiles<typename Types::Cache, T, tiling.keys, tiling.dim, layout, tiling.values_in_keys>;
  using Values = KvTiles<typename Types::Cache, T, tiling.keys, tiling.value_dim, layout, true>;
  using K = typename Keys::Type;
  using V = meta::conditional_t<tiling.values_in_keys, Tensor<const typename Types::Cache, 4>, typename Values::Type>;
  using KvRing = meta::conditional_t<tiling.values_in_keys, FixedRing<tiling.key_stages, K>,
                                     FixedRing<tiling.key_stages, K, typename Values::Type>>;

  static void run(auto block, FixedRing<1, Q> q_ring, Scratch<T, 64, tiling.keys> p_buffer, KvRing ring, Q q, K k, V v,
                  AttentionResults<Types, tiling, layout> results, Batch batch, KvScales scales, Mod score_mod,
                  Extras... extras) {
    results.for_each_work_tile(block, batch, k, score_mod.masks, [&](const WorkTile<tiling>& work, auto check) {
      const auto of_scores = first_warpgroup<tiling.keys>(block);
      const Mod mod = score_mod.template scaled_by<Types>(scales.of_scores<Types>(work));
      const auto modify = mod.for_work(of_scores, work, extras...);
      RunningSoftmax softmax(of_scores, mod.softmax_scale());
      check(softmax, Moment::before_loop);

      const KvPages pages{batch.sequences.page_table, static_cast<u32>(k.rows())};
      const KeyPlace place = work.key_place(block);
      auto o = zeros(block);
      {
        const auto queries = load(block, q_ring, gathered_queries(q, work));
        mod.masks.for_each_run(block, work, [&](const auto& run) {
          const auto kv_tiles = [&](Index step) {
            const auto keys = Keys::template at<tiling>(k, pages, place, run.key(step));
            if constexpr (tiling.values_in_keys) {
              return Loads{keys};
            } else {
              return Loads{keys, Values::template at<tiling>(v, pages, place, run.key(step))};
            }
          };
          wide_chain(o, queries, ring, p_buffer, run.numbers(), kv_tiles, [&](Index step, auto s) {
            modify(s, run.key(step), run.is_partial(step));
            return softmax.weigh(s);
          });
        });
      }
      check(softmax, Moment::after_loop);
      results.write(block, work, o, convert_layout(block, softmax.normaliser()) * scales.of_values<Types>(work),
                    convert_layout(block, softmax.log_sum()));
    });
  }
};

}  // namespace tilemint::kernels
