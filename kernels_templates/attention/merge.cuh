// The combine step of split-KV (flash-decoding). It joins the results of attention over separate sets of keys, weighing
// each by its log-sum-exp.
#pragma once

#include "attention/scheduler.cuh"

namespace tilemint::kernels {

/// The parts are [part, batch, head, query, dim]. With `offsets`, only the queries that they span are merged. With
/// `counts`, each query has that many parts, and one with a single part is done already.
/// The rows of a `deep` kernel's tile are the parts of one query, since for few queries the latency of each load
/// sets the time. Otherwise they are queries.
template <class In, class Out, bool deep>
struct merge_attention {
  static constexpr Shape shape{deep ? 32 : 16, 128};
  static constexpr int queries_at_once = deep ? 1 : shape.rows;
  static constexpr int parts_at_once = deep ? shape.rows : 1;

  template <class ATile, class F>
  TILE_INLINE static auto over_parts(const ATile& tile, float identity, F f) {
    if constexpr (deep) {
      return col_reduce(tile, identity, f);
    } else {
      return tile;
    }
  }

  static void run(auto block, Tensor<const In, 5> outs, Tensor<const f32, 5> lses, IndexArray offsets,
                  Tensor<const i32, 4> counts, Tensor<Out, 4> out, Tensor<f32, 4> lse) {
    const auto plus = [](float a, float b) { return a + b; };
    const auto heads = static_cast<u32>(out.extent(1));
    const auto queries = static_cast<u32>(out.rows());
    const auto across = ceil_div(static_cast<u32>(out.cols()), static_cast<u32>(shape.cols));
    const Index begin = offsets.cols() > 0 ? offsets(0) : 0;
    const Index end = offsets.cols() > 0 ? offsets(offsets.cols() - 1) : out.rows();
    for (const Index item : items(block, ceil_div(out.batches() * out.rows(), queries_at_once) * across)) {
      const u32 col = static_cast<u32>(item) % across * shape.cols;
      const auto number = row_indices<queries_at_once>(block) + static_cast<u32>(item) / across * queries_at_once;
      const auto batch = number / queries / heads;
      const auto head = number / queries % heads;
      auto query = map([&](u32 i) { return i >= begin && i < end ? i : queries; }, number % queries);
      auto count = full<queries_at_once, 1>(block, static_cast<i32>(outs.extent(0)));
      Index max_count = outs.extent(0);
      if (counts.cols() > 0) {
        count = load<1>(rows_at(counts, batch, head, query, 0));
        query = select(count > 1, query, queries);
        max_count = tile::min<Index>(scalar(col_max(count)), max_count);
        if (max_count <= 1) continue;
      }
      auto running_max = full<queries_at_once, 1>(block, -0x1.fffffep127F);
      auto weight_sum = zeros<float, queries_at_once, 1>(block);
      auto acc = zeros<float, queries_at_once>(block);
      TILE_NO_UNROLL
      for (const Index first : steps(max_count, parts_at_once)) {
        const auto wanted = row_indices<parts_at_once>(block) + static_cast<int>(first);
        const auto part = select(wanted < count, wanted, -1);
        const auto given = load<1>(rows_at(lses, part, batch, head, query, 0), -infinity);
        const auto lse_tile = select(given == infinity, -infinity, given);  // some libraries mark an empty part so
        const auto values = load(rows_at(outs, part, batch, head, query, col));
        const auto new_max =
            max(running_max, over_parts(lse_tile, -infinity, [](float a, float b) { return tile::max(a, b); }));
        const auto weights = exp(lse_tile - new_max);
        const auto correction = exp(running_max - new_max);
        running_max = new_max;
        weight_sum = weight_sum * correction + over_parts(weights, 0, plus);
        acc = acc * correction + over_parts(select(lse_tile == -infinity, 0.0F, weights * values), 0, plus);
      }
      store(rows_at(out, batch, head, query, col), acc * inverse_or_zero(weight_sum));
      if (col == 0 && lse.cols() > 0) store(rows_at(lse, batch, head, query, 0), running_max + log(weight_sum));
    }
  }
};

}  // namespace tilemint::kernels
