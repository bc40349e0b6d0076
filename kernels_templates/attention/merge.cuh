// The combine step of split-KV (flash-decoding). It joins the results of attention over separate sets of keys, weighing
// each by its log-sum-exp.
#pragma once

#include "attention/sequences.cuh"

namespace tilemint::kernels {

/// The rows of a `deep` kernel's tile are the parts of one query, since for few queries the latency of each load sets
/// the time. Otherwise they are queries.
template <bool deep>
struct Merging {
  static constexpr Shape shape{deep ? 32 : 16, 128};
  static constexpr int queries_at_once = deep ? 1 : shape.rows;
  static constexpr int parts_at_once = deep ? shape.rows : 2;

  /// parts_in(tensor, part, col) gives the queries' rows in `outs` or `lses`, and none for the part -1.
  /// results_in(tensor, col) gives them in `out` or `lse`.
  TILE_INLINE static void merge(auto block, const auto& outs, const auto& lses, int count, u32 col, auto parts_in,
                                const auto& out, const Tensor<f32, 4>& lse, auto results_in) {
    auto running_max = full<queries_at_once, 1>(block, -0x1.fffffep127F);
    auto weight_sum = zeros<float, queries_at_once, 1>(block);
    auto acc = zeros<float, queries_at_once>(block);
    const auto add = [&](const auto& given, const auto& values) {
      const auto plus = [](float a, float b) { return a + b; };
      const auto lse_tile = select(given == infinity, -infinity, given);  // some libraries mark an empty part so
      const auto new_max =
          max(running_max, over_parts(lse_tile, -infinity, [](float a, float b) { return tile::max(a, b); }));
      const auto weights = exp(lse_tile - new_max);
      const auto correction = exp(running_max - new_max);
      running_max = new_max;
      weight_sum = weight_sum * correction + over_parts(weights, 0, plus);
      acc = acc * correction + over_parts(select(lse_tile == -infinity, 0.0F, weights * values), 0, plus);
    };
    TILE_NO_UNROLL
    for (const Index first : steps(count, parts_at_once)) {
      const auto part = [&](int later) {
        const auto wanted = row_indices<deep ? parts_at_once : 1>(block) + static_cast<int>(first + later);
        return select(wanted < count, wanted, -1);
      };
      const auto given = load<1>(parts_in(lses, part(0), 0), -infinity);
      const auto values = load(parts_in(outs, part(0), col));
      if constexpr (!deep) add(load<1>(parts_in(lses, part(1), 0), -infinity), load(parts_in(outs, part(1), col)));
      add(given, values);
    }
    store(results_in(out, col), acc * inverse_or_zero(weight_sum));
    if (col == 0 && lse.cols() > 0) store(results_in(lse, 0), running_max + log(weight_sum));
  }

 private:
  template <class ATile, class F>
  TILE_INLINE static auto over_parts(const ATile& tile, float identity, F f) {
    if constexpr (deep) {
      return col_reduce(tile, identity, f);
    } else {
      return tile;
    }
  }
};

/// The parts are [part, batch, head, query, dim].
template <class In, class Out, bool deep>
struct merge_attention {
  using Its = Merging<deep>;
  static constexpr Shape shape = Its::shape;

  static void run(auto block, Tensor<const In, 5> outs, Tensor<const f32, 5> lses, Tensor<Out, 4> out,
                  Tensor<f32, 4> lse) {
    const auto heads = static_cast<u32>(out.extent(1));
    const auto queries = static_cast<u32>(out.rows());
    const auto across = ceil_div(static_cast<u32>(out.cols()), static_cast<u32>(shape.cols));
    for (const Index item : items(block, ceil_div(out.batches() * out.rows(), Its::queries_at_once) * across)) {
      const auto number =
          row_indices<Its::queries_at_once>(block) + static_cast<u32>(item) / across * Its::queries_at_once;
      const auto batch = number / queries / heads;
      const auto head = number / queries % heads;
      const auto query = number % queries;
      Its::merge(
          block, outs, lses, static_cast<int>(outs.extent(0)), static_cast<u32>(item) % across * shape.cols,
          [&](const auto& parts, const auto& part, u32 col) { return rows_at(parts, part, batch, head, query, col); },
          out, lse, [&](const auto& result, u32 col) { return rows_at(result, batch, head, query, col); });
    }
  }
};

/// Merges the work tiles that attention split, from what SplitKv in results.cuh describes. A lane has at most `most`.
template <class Out, bool deep>
struct merge_splits {
  using Its = Merging<deep>;
  static constexpr Shape shape = Its::shape;

  static void run(auto block, Tensor<const f32, 5> outs, Tensor<const f32, 5> lses, Tensor<const i32, 3> records,
                  u32 most, u32 packed_heads, Tensor<Out, 4> out, Tensor<f32, 4> lse) {
    const auto lanes = static_cast<u32>(records.extent(0));
    const auto slices = static_cast<int>(records.rows());
    const auto across = ceil_div(static_cast<u32>(out.cols()), static_cast<u32>(shape.cols));
    const auto down = ceil_div(static_cast<u32>(outs.rows()), static_cast<u32>(Its::queries_at_once));
    for (const Index item : items(block, most * lanes * down * across)) {
      const u32 lane = static_cast<u32>(item) / across / down % lanes;
      const auto field = [&](int slice, SplitRecord::Field which) {
        return records.data[(lane * slices + slice) * SplitRecord::fields + which];
      };
      const auto begins = [&](int slice) { return u32{field(slice, SplitRecord::rows) > 0}; };
      auto slice = static_cast<int>(static_cast<u32>(item) / across / down / lanes);
      if (static_cast<int>(most) < slices - 1) slice = range_search(block, 0, slices - 1, slice, begins).index;
      const auto first_row = static_cast<int>(static_cast<u32>(item) / across % down * Its::queries_at_once);
      const int rows = field(slice, SplitRecord::rows);
      const int last = -range_max(block, slice + 1, slices, -slice - slices,
                                  [&](int i) { return field(i, SplitRecord::ends) != 0 ? -i : -slice - slices; });
      if (first_row >= rows) continue;

      const auto row = map([&](int i) { return first_row + i < rows ? first_row + i : -1; },
                           row_indices<Its::queries_at_once>(block));
      const auto packed = cast<u32>(max(row, 0) + field(slice, SplitRecord::first_row));
      const auto head = packed % packed_heads + field(slice, SplitRecord::head);
      const auto token = select(row < 0, -1, cast<int>(packed / packed_heads) + field(slice, SplitRecord::first_token));
      const auto parts_in = [&](const auto& parts, const auto& part, u32 col) {
        return rows_at(parts, select(part == 0, 1, 0), select(part < 0, -1, part + slice), lane, row, col);
      };
      Its::merge(block, outs, lses, tile::min(last, slices - 1) - slice + 1, static_cast<u32>(item) % across * shape.cols, parts_in, out, lse,
                 [&](const auto& result, u32 col) { return rows_at(result, field(slice, SplitRecord::batch), head, token, col); });
    }
  }
};

}  // namespace tilemint::kernels
