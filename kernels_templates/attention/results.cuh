// What attention's kernels do around their main loops: they check each work tile, and write its results.
#pragma once

#include "attention/checks.cuh"
#include "attention/operands.cuh"
#include "attention/padding.cuh"
#include "attention/scheduler.cuh"

namespace tilemint::kernels {

/// Where the parts of split work tiles wait for merge_splits. A block has at most two: one that goes on from an earlier
/// slice, and one that it begins. All are empty if the plan does not split.
struct SplitKv {
  Tensor<f32, 5> out;      ///< [whether it is a first part, slices, lanes, rows, tiling.value_dim]
  Tensor<f32, 5> lse;      ///< The same, with 1 for the last.
  Tensor<i32, 3> records;  ///< [lanes, slices, SplitRecord::fields]

  TILE_INLINE void record(auto block, Worker worker, SplitRecord::Field field, int value) const {
    const Tensor<i32, 1> own{
        records.data + (worker.lane * records.rows() + worker.slice) * SplitRecord::fields, {SplitRecord::fields}, {1}};
    store(own.at(static_cast<int>(field)), full<1, 1>(block, value));
  }
};

template <class Types, AttentionTiling tiling, KvLayout layout>
struct AttentionResults {
  using Out = typename Types::Out;

  /// [batch, heads, queries, value dim]
  meta::conditional_t<tiling.staged, Output<Out, tiling.staged ? tiling.queries : 64, tiling.value_dim, row_major, 4>,
                      Tensor<Out, 4>>
      out;
  Tensor<f32, 4> lse;                           ///< [batch, heads, queries, 1]: the log-sum-exp
  Tensor<const typename Types::Sink, 2> sinks;  ///< [heads, 1]
  SplitKv split;
  u32 cleared;
  FaultWord faults;

  /// Calls f(work, check) for each of this block's work tiles. At each Moment, f calls check(softmax, moment), which
  /// makes the results NaN if the lengths or pages are bad. `k` is the keys' Input.
  template <class Block>
  TILE_INLINE void for_each_work_tile(Block block, const Batch& batch, const auto& k, const auto& masks, auto f) const {
    const Sequences& sequences = batch.sequences;
    if constexpr (layout != KvLayout::dense) {  // the scheduler would wait for each in turn
      prefetch_tensor(block, sequences.key_lengths);
      if (has_pages(layout)) prefetch_tensor(block, sequences.page_table);
    }
    bool has_bad_offsets = false;
    if (sequences.is_ragged<layout>()) {
      const Fault fault = check_offsets(block, sequences.query_offsets, sequences.query_rows, Fault::query_offsets);
      report(block, faults, fault);
      has_bad_offsets = uniform(block, u32{fault.kind != Fault::none}) != 0;
    }
    const auto start = [&](Worker worker) {
      if (!tiling.can_split() || !batch.division.splits) return;
      split.record(block, worker, SplitRecord::ends, 0);
      split.record(block, worker, SplitRecord::rows, 0);
    };
    const auto complete = [&](WorkTile<tiling>& work) { work.first_steps = masks.bits_of(block, work, 0); };
    u32 was_bad = 0;
    AttentionScheduler<tiling, layout>(batch).for_each(block, start, complete, [&](const WorkTile<tiling>& work) {
      f(work, [&](auto& softmax, Moment moment) {
        if (layout == KvLayout::dense || moment != moment_of_checks) return;
        if (Block::computes && uniform(block, u32{work.is_checked}) == 0) {
          const Fault fault = check_work<layout>(block, sequences, work, k);
          report(block, faults, fault);
          was_bad = uniform(block, u32{has_bad_offsets || fault.kind != Fault::none});
        }
        softmax.poison_if(was_bad != 0);
      });
    });
    if (sequences.is_ragged<layout>())
      fill_padding(block, sequences.query_offsets, has_bad_offsets, cleared, tensor_of(out), lse);
  }

  /// Writes o * factors, whose rows have these log-sum-exps.
  template <class O>
  TILE_INLINE void write(auto block, const WorkTile<tiling>& work, O& o, auto factors, auto log_sum) const {
    const auto rows = like(o);
    if (sinks.rows() > 0 && work.is_first_part) {  // a sink is one more key, with a value of zero
      const auto sink = cast<float>(load<1>(rows_at(sinks, work.head_of_rows(rows), 0)));
      const auto top = max(max(log_sum, sink), -0x1.fffffep127F);
      const auto own = exp(log_sum - top);
      const auto total = own + exp(sink - top);
      factors *= own * inverse_or_zero(total);
      log_sum = top + log(total);
    }
    o *= factors;
    if (!tiling.can_split() || (work.is_first_part && work.is_last_part)) {
      if constexpr (tiling.staged) {
        store(query_tile<layout>(out, work), o);
      } else {
        store(packed_rows<tiling.value_dim>(rows, out, work), o);
      }
      if (lse.cols() > 0) store(work.rows_in(rows, lse), log_sum);
      return;
    }
    const Worker worker = work.worker;
    const auto height = static_cast<u32>(split.out.rows());
    const u32 slice = (work.is_first_part ? split.out.extent(1) : 0) + worker.slice;
    const u32 start = (slice * static_cast<u32>(split.out.extent(2)) + worker.lane) * height;
    const auto places =
        map([&](int i) { return i < work.rows() ? static_cast<int>(start) + i : -1; }, row_indices(rows));
    constexpr int cols = tiling.value_dim;
    store(rows_at(with_whole_rows<cols>(Tensor<f32>{split.out.data, {0x7FFFFFFF, cols}, {cols, 1}}), places, 0), o);
    store(rows_at(Tensor<f32>{split.lse.data, {0x7FFFFFFF, 1}, {1, 1}}, places, 0), log_sum);
    if (work.is_last_part) split.record(block, worker, SplitRecord::ends, 1);
    if (!work.is_first_part) return;
    const TokenRange queries = work.sequence.queries;
    split.record(block, worker, SplitRecord::rows, work.rows());
    split.record(block, worker, SplitRecord::batch, static_cast<int>(queries.batch));
    split.record(block, worker, SplitRecord::head, work.head);
    split.record(block, worker, SplitRecord::first_token, queries.first);
    split.record(block, worker, SplitRecord::first_row, static_cast<int>(work.row));
  }
};

}  // namespace tilemint::kernels
