// Attention for heads of over 256, as in multi-head latent attention (MLA). The accumulator is too wide for one
// warpgroup, so two stand side by side, each with half of the scores and half of the result.
#pragma once

#include "attention/results.cuh"
#include "attention/score_mod.cuh"

namespace tilemint::kernels {

/// The parameters are those of attention, in chained.cuh.
template <class Types, AttentionTiling tiling, KvLayout layout, class Mod = ScoreMod<>, class... Extras>
struct attention_side_by_side {
  static constexpr Shape shape{64, tiling.value_dim};
  static constexpr int warps = 8;
  static constexpr bool scans_ranges = layout != KvLayout::dense;

  using Query = typename Types::Query;
  using T = meta::conditional_t<sizeof(Query) == 1, f16, Query>;
  using Keys = KvTiles<typename Types::Cache, T, tiling.keys, tiling.dim, layout, tiling.values_in_keys>;
  using Values = KvTiles<typename Types::Cache, T, tiling.keys, tiling.value_dim, layout, true>;
  using K = typename Keys::Type;
  using V = meta::conditional_t<tiling.values_in_keys, Tensor<const typename Types::Cache, 4>, typename Values::Type>;
  using KvRing = meta::conditional_t<tiling.values_in_keys, FixedRing<tiling.key_stages, K>,
                                     FixedRing<tiling.key_stages, K, typename Values::Type>>;

  static void run(auto block, Scratch<T, 64, tiling.dim> q_buffer, Scratch<T, 64, tiling.keys> p_buffer, KvRing ring,
                  Tensor<const Query, 4> q, K k, V v, AttentionResults<Types, tiling, layout> results, Batch batch,
                  KvScales scales, Mod score_mod, Extras... extras) {
    results.for_each_work_tile(block, batch, k, [&](const WorkTile<tiling>& work, bool is_bad) {
      const auto of_scores = with_shape<64, tiling.keys>(block);
      const auto queries =
          share(q_buffer, load<tiling.dim>(packed_rows<tiling.dim>(with_shape<64, tiling.dim>(block), q, work)));
      const Mod mod = score_mod.template scaled_by<Types>(scales.of_scores<Types>(work));
      const auto modify = mod.for_work(of_scores, work, extras...);
      RunningSoftmax softmax(of_scores, mod.softmax_scale());
      softmax.poison_if(is_bad);

      auto o = zeros(block);
      mod.masks.for_each_run(block, work, [&](const auto& run) {
        const auto kv_tiles = [&](Index step) {
          const auto keys = Keys::at(k, batch.sequences.page_table, work, run.key(step));
          if constexpr (tiling.values_in_keys) {
            return Loads{keys};
          } else {
            return Loads{keys, Values::at(v, batch.sequences.page_table, work, run.key(step))};
          }
        };
        for_each(block, ring, run.numbers(), kv_tiles, [&](Index step, const auto& keys, const auto&... values) {
          auto s = dot(queries, transposed(keys));
          modify(s, run.key(step), run.is_partial(step));
          const auto [p, factors] = softmax.weigh(s);
          rescale(o, factors);
          mma(o, share(p_buffer, p), columns<0, tiling.value_dim>((keys, ..., values)));
        });
      });
      results.write(block, work, o, softmax.normaliser() * scales.of_values<Types>(work), softmax.log_sum());
    });
  }
};

}  // namespace tilemint::kernels
