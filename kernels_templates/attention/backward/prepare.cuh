// What the backward pass needs of each query, laid out by its tiles.
#pragma once

#include "attention/backward/scores.cuh"
#include "attention/checks.cuh"

namespace tilemint::kernels {

/// Each is [slots * heads, queries of a tile].
struct QueryTerms {
  Tensor<f32> lse;       ///< As BackwardScores takes it. Infinity gives a query no weights.
  Tensor<f32> delta;     ///< The sum of out * grad_out, less the gradient of the log-sum-exp.
  Tensor<f32> log_ties;  ///< With an added mask; or else empty.
  Tensor<f32> of_sinks;  ///< With sinks: each query's share of their gradient.
};

/// Those that the main kernel counts in.
struct BackwardCounters {
  Tensor<u32> sums;
  Tensor<u32, 1> items;
  Tensor<u32, 1> is_bad;  ///< Some offset or length is.
};

/// out and grad_out are [batch, heads, queries, value dim], and lse and grad_lse have 1 for the last.
template <class T, class Out, class Sink, class Mask, int queries, int value_dim, bool has_whole_rows>
struct prepare_backward {
  static constexpr Shape shape{has_whole_rows && queries % 32 == 0 && value_dim <= 128 ? 32 : 16, value_dim};
  static constexpr int warps = has_whole_rows ? 2 : 4;
  static constexpr bool adds = !meta::is_same_v<Mask, bool>;

  TILE_INLINE static Fault check(auto block, const Sequences& all) {
    if (all.query_offsets.cols() > 0) {
      const Fault fault = check_offsets(block, all.query_offsets, all.query_rows, Fault::query_offsets);
      if (fault.kind != Fault::none) return fault;
    }
    const auto fault_of = [&](int i) { return check_keys<KvLayout::varlen>(all, i); };
    const int bad = range_max(block, 0, static_cast<int>(all.count), -1,
                              [&](int i) { return fault_of(i).kind != Fault::none ? i : -1; });
    return bad < 0 ? Fault{} : fault_of(bad);
  }

  /// Beside a huge number of a mask, the scores are rounded away, and so is the logarithm of their number in `lse`. The
  /// keys with the row's greatest number then weigh alike. This gives such rows that number, and the logarithm apart.
  TILE_INLINE static auto count_ties(auto block, const Tensor<const Mask, 4>& mask, const Sequence& sequence, u32 head,
                                     int query, auto& lse) {
    const auto is_huge = lse < -0x1p24F && lse > -infinity;
    auto top = full<0, 1>(block, -infinity);
    auto ties = zeros<float, 0, 1>(block);
    if (scalar(col_max(cast<int>(is_huge))) == 0) return ties;
    const auto begins = map([&](int i) { return sequence.begin_for(query + i); }, row_indices(block));
    const auto ends = map([&](int i) { return sequence.end_for(query + i); }, row_indices(block));
    for (const Index key : steps(sequence.keys.count, shape.cols)) {
      auto values = cast<float>(load(block, mask.at(sequence.index, head, query, key), -infinity));
      values = keep_from(begins - key, keep_before(ends - key, values, -infinity), -infinity);
      const auto next = max(top, row_max(values));
      ties = select(next == top, ties, 0.0F) + row_sum(select(values == next, 1.0F, 0.0F));
      top = next;
    }
    const auto are_tied = is_huge && top < -0x1p24F && top > -infinity;
    lse = select(are_tied, top, lse);
    return select(are_tied, log2(ties), 0.0F);
  }

  static void run(auto block, Tensor<const Out, 4> out, Tensor<const Out, 4> grad_out, Tensor<const f32, 4> lse,
                  Tensor<const f32, 4> grad_lse,  // or empty
                  Tensor<const Sink, 1> sinks, Tensor<const Mask, 4> mask,
                  Tensor<T, 4> operand,  // gets a copy of grad_out, unless it is empty
                  QueryTerms terms, BackwardCounters counters, Sequences sequences, FaultWord faults) {
    if constexpr (has_whole_rows)
      out = with_whole_rows<value_dim>(out), grad_out = with_whole_rows<value_dim>(grad_out);
    constexpr u32 pieces = queries / shape.rows;
    const auto heads = static_cast<u32>(out.extent(1));
    for (const Index item : items(block, terms.lse.rows() * pieces)) {
      if (item == 0) {
        const Fault fault = check(block, sequences);
        report(block, faults, fault);
        store(counters.is_bad.at(0), full<1, 1>(block, u32{fault.kind != Fault::none}));
        store(counters.items.at(0), zeros<u32, 1, 1>(block));
      }
      const u32 number = static_cast<u32>(item) / pieces;
      const u32 head = number % heads;
      const u32 place = static_cast<u32>(item) % pieces * shape.rows;
      const QueryTile<queries> own(sequences, static_cast<int>(number / heads));
      const TokenRange tokens = own.sequence.queries;
      const int query = own.query + static_cast<int>(place);
      const auto rows_of = [&](const auto& tensor) {
        return tensor.slice(2, tokens.first, tokens.first + tokens.count).at(tokens.batch, head, query, 0);
      };
      const auto put = [&](const Tensor<f32>& to, const auto& column) {
        store(transposed(to.at(number, place)), column);
      };

      const auto gradient = load(block, rows_of(grad_out));
      auto log_sum = load<0, 1>(block, rows_of(lse), -infinity);
      auto delta = row_sum(gradient * load(block, rows_of(out)));
      if (!has_whole_rows && operand.cols() > 0) store(rows_of(operand), gradient);
      if (grad_lse.cols() > 0) delta -= load<0, 1>(block, rows_of(grad_lse));
      const auto is_empty = log_sum == -infinity;
      delta = select(is_empty, 0.0F, delta);
      if (terms.of_sinks.cols() > 0)
        put(terms.of_sinks, select(is_empty, 0.0F, -exp(float{sinks(head)} - log_sum) * delta));
      if constexpr (adds) put(terms.log_ties, count_ties(block, mask, own.sequence, head, query, log_sum));
      put(terms.lse, select(is_empty, infinity, log_sum * (adds ? 1 : log2_e)));
      put(terms.delta, delta);
      if (place == 0) store(counters.sums.at(number, 0), zeros<u32, 1, 4>(block));
    }
  }
};

}  // namespace tilemint::kernels
