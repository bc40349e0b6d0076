// FlashAttention's forward pass: O = softmax(S) V with S = Q K^T. It takes a tile of keys at a time, with an online
// softmax, so that S and P never leave the registers.
#pragma once

#include "attention/checks.cuh"
#include "attention/operands.cuh"
#include "attention/padding.cuh"
#include "attention/score_mod.cuh"

namespace tilemint::kernels {

/// A ragged (varlen) tensor has a batch of 1, and a paged KV cache has [pages, kv_heads, page rows, dim]. A tensor that
/// the call does not use is empty. With split-KV, the results go to partial_out and partial_lse, for merge_attention.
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
                  Q q,                         // [batch, heads, queries, dim]
                  K k,                         // [batch, kv_heads, keys, dim]
                  V v,                         // [batch, kv_heads, keys, dim]
                  O out,                       // [batch, heads, queries, dim]
                  Tensor<f32, 4> lse,          // [batch, heads, queries, 1]: the log-sum-exp
                  IndexArray query_offsets,    // [sequences + 1]: cu_seqlens_q
                  IndexArray key_offsets,      // [sequences + 1]: cu_seqlens_k
                  IndexArray key_lengths,      // [sequences]
                  PageTables page_table,       // [sequences, pages of a sequence]
                  Tensor<f32, 5> partial_out,  // [parts, batch, heads, queries, dim]
                  Tensor<f32, 5> partial_lse,  // [parts, batch, heads, queries, 1]
                  Tensor<i32, 4> part_counts,  // [batch, heads, queries, 1]
                  FaultWord faults, u32 sequences, u32 gqa_ratio, u32 cleared, i32 window_left, i32 window_right,
                  u32 usual_parts, f32 scale, f32 soft_cap, Extras... extras) {
    const AttentionScheduler<tiling, layout> scheduler{
        .query_offsets = query_offsets,
        .key_offsets = key_offsets,
        .key_lengths = key_lengths,
        .sequences = sequences,
        .heads = static_cast<u32>(q.extent(1)),
        .gqa_ratio = gqa_ratio,
        .query_rows = static_cast<int>(q.rows()),
        .key_rows = max_key_length<layout>(k, page_table),
        .window_left = window_left,
        .window_right = window_right,
        .usual_parts = usual_parts,
        .max_parts = tiling.pack_gqa ? detail::max<u32>(partial_out.extent(0), 1) : usual_parts};
    const ScoreMod<capped, Rule> score_mod{scale, soft_cap};
    bool has_bad_offsets = false;
    if (scheduler.is_ragged()) {
      const Fault fault = check_offsets(block, query_offsets, scheduler.query_rows, Fault::query_offsets);
      report(block, faults, fault);
      has_bad_offsets = fault.kind != Fault::none;
    }

    for (const auto item : scheduler.all_work(block)) {
      const WorkTile<tiling> work = scheduler[item];
      if (!work.exists) continue;
      const auto mask = work.mask(block);  // causal, sliding window, and the end of the keys
      RunningSoftmax softmax(block, score_mod.softmax_scale());
      if constexpr (layout != KvLayout::dense && decltype(block)::computes) {
        const Fault fault = check_work(block, scheduler, work, k, page_table);
        report(block, faults, fault);
        softmax.poison_if(has_bad_offsets || fault.kind != Fault::none);
      }

      const auto kv_tiles = [&](Index key) {
        return Loads{transposed(kv_tile<layout>(k, page_table, work, key)), kv_tile<layout>(v, page_table, work, key)};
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
        store(work.rows_in(block, partial_out[work.part]), o);
        store(work.rows_in(block, partial_lse[work.part]), softmax.log_sum());
      }
      if (tiling.pack_gqa && work.part == 0 && part_counts.cols() > 0)
        store(work.rows_in(block, part_counts), full<0, 1>(block, work.parts));
    }
    if (scheduler.is_ragged())
      fill_padding(block, query_offsets, has_bad_offsets, cleared, tensor_of(out), lse, partial_lse);
  }
};

}  // namespace tilemint::kernels
