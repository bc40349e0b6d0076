// FlashAttention's forward pass: O = softmax(S) V with S = Q K^T. It takes a tile of keys at a time, with an online
// softmax, so that S and P never leave the registers.
#pragma once

#include "attention/checks.cuh"
#include "attention/operands.cuh"
#include "attention/padding.cuh"
#include "attention/score_mod.cuh"

namespace tilemint::kernels {

/// Where the parts of a sequence leave their results, for merge_attention.
struct SplitKv {
  Tensor<f32, 5> out;     ///< [parts, batch, heads, queries, dim]
  Tensor<f32, 5> lse;     ///< [parts, batch, heads, queries, 1]
  Tensor<i32, 4> counts;  ///< [batch, heads, queries, 1]
  u32 usual_parts;        ///< For a sequence of the mean length.
};

/// A ragged (varlen) tensor has a batch of 1, and a paged KV cache has [pages, kv_heads, page rows, dim]. A tensor that
/// the call does not use is empty.
template <class T, class Out, AttentionTiling tiling, KvLayout layout, bool capped = false, class Rule = NoRule,
          class... Extras>
struct attention {
  static constexpr Shape shape{tiling.queries, tiling.dim};
  static constexpr bool looks_ahead = layout == KvLayout::dense;
  static constexpr int resident_blocks = tiling.resident;

  using Q = QueryInput<T, tiling, layout>;
  using K = KeyInput<T, tiling, layout>;
  using V = ValueInput<T, tiling, layout>;
  using O = AttentionOutput<Out, tiling>;

  static void run(auto block, QueryBuffer<T, tiling, layout> q_buffer, Ring<K> k_ring, Ring<V> v_ring,
                  Q q,                 // [batch, heads, queries, dim]
                  K k,                 // [batch, kv_heads, keys, dim]
                  V v,                 // [batch, kv_heads, keys, dim]
                  O out,               // [batch, heads, queries, dim]
                  Tensor<f32, 4> lse,  // [batch, heads, queries, 1]: the log-sum-exp
                  Sequences sequences, SlidingWindow window, ScoreMod<capped, Rule> score_mod, SplitKv split,
                  u32 gqa_ratio, u32 cleared, FaultWord faults, Extras... extras) {
    const AttentionScheduler<tiling, layout> scheduler{
        .sequences = sequences,
        .heads = static_cast<u32>(q.extent(1)),
        .gqa_ratio = gqa_ratio,
        .query_rows = static_cast<int>(q.rows()),
        .key_rows = max_key_length<layout>(k, sequences.page_table),
        .window = window,
        .usual_parts = split.usual_parts,
        .max_parts = tiling.pack_gqa ? tile::max<u32>(split.out.extent(0), 1) : split.usual_parts};
    bool has_bad_offsets = false;
    if (scheduler.is_ragged()) {
      const Fault fault = check_offsets(block, sequences.query_offsets, scheduler.query_rows, Fault::query_offsets);
      report(block, faults, fault);
      has_bad_offsets = fault.kind != Fault::none;
    }

    for (const auto item : scheduler.all_work(block)) {
      const WorkTile<tiling> work = scheduler[item];
      if (!work.exists) continue;
      const auto mask = work.mask(block);  // causal, sliding window, and the end of the keys
      RunningSoftmax softmax(block, score_mod.softmax_scale());
      if constexpr (layout != KvLayout::dense && decltype(block)::computes) {
        const Fault fault = check_work(block, scheduler, work, k);
        report(block, faults, fault);
        softmax.poison_if(has_bad_offsets || fault.kind != Fault::none);
      }

      const auto kv_tiles = [&](Index key) {
        return Loads{transposed(kv_tile<layout>(k, sequences.page_table, work, key)),
                     kv_tile<layout>(v, sequences.page_table, work, key)};
      };
      const auto p_from_s = [&](Index key, auto s) {  // both [tiling.queries, tiling.keys]
        score_mod.apply(s, work, static_cast<int>(key), extras...);
        mask(s, static_cast<int>(key));
        return softmax.weigh(s);
      };
      // For each tile of keys: S = Q K^T; P = exp(S - max); O = O * exp(old max - max) + P V.
      auto o = zeros(block);  // [tiling.queries, tiling.dim]
      chain(o, load_queries<layout>(block, q_buffer, q, work), k_ring, v_ring, work.key_steps, kv_tiles, p_from_s);
      o *= softmax.normaliser();

      if (work.parts == 1) {
        store(out_tile<layout>(block, out, work), o);
        if (lse.cols() > 0) store(work.rows_in(block, lse), softmax.log_sum());
      } else {
        store(work.rows_in(block, split.out[work.part]), o);
        store(work.rows_in(block, split.lse[work.part]), softmax.log_sum());
      }
      if (tiling.pack_gqa && work.part == 0 && split.counts.cols() > 0)
        store(work.rows_in(block, split.counts), full<0, 1>(block, work.parts));
    }
    if (scheduler.is_ragged())
      fill_padding(block, sequences.query_offsets, has_bad_offsets, cleared, tensor_of(out), lse, split.lse);
  }
};

}  // namespace tilemint::kernels
