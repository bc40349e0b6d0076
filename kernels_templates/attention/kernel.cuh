// out = softmax(q * k^T) * v, a tile of keys at a time, so that the scores never leave the registers.
#pragma once

#include "attention/checks.cuh"
#include "attention/operands.cuh"
#include "attention/scoring.cuh"
#include "attention/unowned.cuh"

namespace tilemint::kernels {

/// Work whose keys are divided leaves its results in part_outs and part_lses, for merge_attention.
template <class T, class Out, AttentionTiling tiling, KvLayout kind, bool capped = false, class Rule = NoRule,
          class... Extras>
struct attention : AttentionOperands<T, Out, tiling, kind> {
  using Its = typename attention::AttentionOperands;

  static void run(auto block, typename Its::QueryRoom room, Ring<typename Its::K> keys, Ring<typename Its::V> values,
                  typename Its::Q q, typename Its::K k, typename Its::V v, typename Its::O out, Tensor<f32, 4> lse,
                  Counts query_offsets, Counts key_offsets, Counts key_lengths, typename Its::Table table,
                  Tensor<f32, 5> part_outs, Tensor<f32, 5> part_lses, Tensor<i32, 4> part_counts, FaultWord faults,
                  u32 sequences, u32 group, u32 cleared, i32 before, i32 after, u32 usual_parts, f32 scale, f32 cap,
                  Extras... extras) {
    const auto heads = static_cast<u32>(q.extent(1));
    const auto queries = static_cast<int>(q.rows());
    const int most_keys = Its::room_of(k, table);
    const u32 most_parts = tiling.pack_gqa ? detail::max<u32>(part_outs.extent(0), 1) : usual_parts;
    const Batch<tiling, kind> batch{query_offsets, key_offsets, key_lengths, sequences, heads,       group,
                                    queries,       most_keys,   before,      after,     usual_parts, most_parts};
    const Scorer<capped, Rule> scorer{scale, cap};
    bool has_bad_offsets = false;
    if (batch.is_ragged()) {
      const Fault fault = check_offsets(block, query_offsets, queries, Fault::query_offsets);
      report(block, faults, fault);
      has_bad_offsets = fault.kind != Fault::none;
    }
    for (const auto item : batch.all_work(block)) {
      const Work<tiling> work = batch[item];
      if (!work.exists) continue;
      const auto where = [&](Index key) {
        return Loads{transposed(Its::keys_at(k, table, work, key)), Its::keys_at(v, table, work, key)};
      };
      const auto hide_unseen = work.mask(block);
      RunningSoftmax softmax(block, scorer.last_factor());
      if constexpr (kind != KvLayout::dense && decltype(block)::computes) {
        const Fault fault = check_work(block, batch, work, k, table);
        report(block, faults, fault);
        softmax.poison_if(has_bad_offsets || fault.kind != Fault::none);
      }
      const auto weigh = [&](Index key, auto scores) {
        scorer.apply(scores, work, static_cast<int>(key), extras...);
        hide_unseen(scores, static_cast<int>(key));
        return softmax.weigh(scores);
      };
      auto sum = zeros(block);
      chain(sum, Its::load_queries(block, room, q, work), keys, values, work.steps, where, weigh);
      sum *= softmax.normaliser();
      if (work.parts == 1) {
        store(Its::result_at(block, out, work), sum);
        if (lse.cols() > 0) store(work.rows_in(block, lse), softmax.log_sum());
      } else {
        store(work.rows_in(block, part_outs[work.part]), sum);
        store(work.rows_in(block, part_lses[work.part]), softmax.log_sum());
      }
      if (tiling.pack_gqa && work.part == 0 && part_counts.cols() > 0)
        store(work.rows_in(block, part_counts), full<0, 1>(block, work.parts));
    }
    if (batch.is_ragged())
      fill_unowned(block, query_offsets, has_bad_offsets, cleared, Its::tensor_of(out), lse, part_lses);
  }
};

}  // namespace tilemint::kernels
