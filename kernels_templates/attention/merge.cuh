// The combine step of split-KV (flash-decoding). It joins the results of attention over separate sets of keys, weighing
// each by its log-sum-exp.
#pragma once

#include "attention/sequences.cuh"

namespace tilemint::kernels {

template <class Out, class Lse>
struct Part {
  Out out;
  Lse lse;
};
template <class Out, class Lse>
Part(Out, Lse) -> Part<Out, Lse>;

/// Takes so many queries, and parts of each, at once. For few queries the latency of each load sets the time, so with
/// one, the rows of the tile are its parts.
template <int queries, int parts, int cols>
struct Merging {
  static constexpr bool deep = queries == 1;
  static constexpr Shape shape{deep ? parts : queries, cols};

  /// Gives the result, and its log-sum-exp. load_part(part) gives a Part, whose log-sum-exp is -infinity for the part
  /// -1.
  TILE_INLINE static auto merge(auto block, int count, auto load_part) {
    constexpr int loads = deep ? 1 : parts;
    auto running_max = full<queries, 1>(block, -0x1.fffffep127F);
    auto weight_sum = zeros<float, queries, 1>(block);
    auto acc = zeros<float, queries>(block);
    const auto plus = [](float a, float b) { return a + b; };
    TILE_NO_UNROLL
    for (int first = 0; first < count; first += parts) {
      const auto part_at = [&](int later) {
        const auto wanted = row_indices < deep ? parts : 1 > (block) + first + later;
        return load_part(select(wanted < count, wanted, -1));
      };
      const auto add = [&](const auto&... given) {
        auto new_max = running_max;
        ((new_max = max(new_max, over_parts(given.lse, -infinity, [](float a, float b) { return tile::max(a, b); }))),
         ...);
        const auto correction = weight(running_max - new_max);
        running_max = new_max;
        weight_sum *= correction;
        acc *= correction;
        ((weight_sum += over_parts(weight(given.lse - new_max), 0, plus)), ...);
        ((acc += over_parts(weight(given.lse - new_max) * given.out, 0, plus)), ...);
      };
      [&]<int... later>(meta::index_sequence<later...>) { add(part_at(later)...); }
      (meta::make_index_sequence<loads>{});
    }
    return Part{acc * inverse_or_zero(weight_sum), running_max + log(weight_sum)};
  }

 private:
  TILE_INLINE static auto weight(const auto& logarithm) {
    return map([](float x) { return approximate::exp2(x * 1.44269504F); }, logarithm);
  }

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
  static constexpr int at_once = deep ? 1 : 16;
  using Its = Merging<at_once, deep ? 32 : 2, 128>;
  static constexpr Shape shape = Its::shape;

  static void run(auto block, Tensor<const In, 5> outs, Tensor<const f32, 5> lses, Tensor<Out, 4> out,
                  Tensor<f32, 4> lse) {
    const auto heads = static_cast<u32>(out.extent(1));
    const auto queries = static_cast<u32>(out.rows());
    const auto across = ceil_div(static_cast<u32>(out.cols()), static_cast<u32>(shape.cols));
    for (const Index item : items(block, ceil_div(out.batches() * out.rows(), at_once) * across)) {
      const auto number = row_indices<at_once>(block) + static_cast<u32>(item) / across * at_once;
      const auto batch = number / queries / heads;
      const auto head = number / queries % heads;
      const auto query = number % queries;
      const u32 col = static_cast<u32>(item) % across * shape.cols;
      const auto merged = Its::merge(block, static_cast<int>(outs.extent(0)), [&](const auto& part) {
        const auto given = load<1>(rows_at(lses, part, batch, head, query, 0), -infinity);
        const auto is_empty = abs(given) == infinity;  // some libraries mark it with the positive one
        return Part{select(is_empty, 0.0F, cast<float>(load(rows_at(outs, part, batch, head, query, col)))),
                    select(is_empty, -infinity, given)};
      });
      store(rows_at(out, batch, head, query, col), merged.out);
      if (col == 0 && lse.cols() > 0) store(rows_at(lse, batch, head, query, 0), merged.lse);
    }
  }
};

/// Merges the work tiles that attention split, from what SplitKv in results.cuh describes. A lane has at most `most`,
/// and the rows of each are dealt to `row_groups` blocks. `cols` divides the length of the partial results' rows.
///
/// Each warp runs all of this once, so its length is most of the kernel's time.
template <class Out, int queries, int parts, int cols>
struct merge_splits {
  using Its = Merging<queries, parts, cols>;
  static constexpr Shape shape = Its::shape;

  static void run(auto block, Tensor<const f32, 5> outs, Tensor<const f32, 5> lses, Tensor<const i32, 3> records,
                  u32 most, u32 row_groups, u32 packed_heads, Tensor<Out, 4> out, Tensor<f32, 4> lse) {
    const auto lanes = static_cast<u32>(records.extent(0));
    const auto slices = static_cast<int>(records.rows());
    const u32 across = static_cast<u32>(outs.cols()) / cols;
    const auto height = static_cast<u32>(outs.rows());
    const auto pieces = with_whole_rows<cols>(Tensor<const f32>{outs.data, {0x7FFFFFFF, cols}, {cols, 1}});
    for (const Index item : items(block, most * lanes * row_groups * across)) {
      const u32 piece = static_cast<u32>(item) % across;
      const u32 split = static_cast<u32>(item) / across / row_groups;
      const u32 lane = split % lanes;
      const auto field = [&](int slice, SplitRecord::Field which) {
        return records.data[(lane * slices + slice) * SplitRecord::fields + which];
      };
      const auto begins = [&](int slice) { return u32{field(slice, SplitRecord::rows) > 0}; };
      const auto ends = [&](int slice) { return u32{field(slice, SplitRecord::ends) != 0}; };
      auto slice = static_cast<int>(split / lanes);
      if (static_cast<int>(most) < slices - 1) slice = range_search(block, 0, slices - 1, slice, begins).index;
      const int rows = field(slice, SplitRecord::rows);
      const int batch = field(slice, SplitRecord::batch);
      const int first_head = field(slice, SplitRecord::head);
      const int first_token = field(slice, SplitRecord::first_token);
      const int first_row = field(slice, SplitRecord::first_row);
      if (rows == 0) continue;
      const int count = range_search(block, slice + 1, slices - 1, 0, ends).index - slice + 1;

      TILE_NO_UNROLL
      for (int first = static_cast<u32>(item) / across % row_groups * queries; first < rows;
           first += row_groups * queries) {
        const auto row = row_indices<queries>(block) + first;
        const auto merged = Its::merge(block, count, [&](const auto& part) {
          const auto place = map(
              [&](int of_part, int i) -> int {
                return of_part < 0 || i >= rows
                           ? -1
                           : static_cast<int>(((slice + (of_part == 0 ? slices : of_part)) * lanes + lane) * height +
                                              i);
              },
              part, row);
          return Part{load(rows_at(pieces, place * static_cast<int>(across) + static_cast<int>(piece), 0)),
                      map([&](int at) { return at < 0 ? -infinity : lses.data[at]; }, place)};
        });
        const auto packed = cast<u32>(row + first_row);
        const auto head = packed % packed_heads + first_head;
        const auto token = select(row < rows, cast<int>(packed / packed_heads) + first_token, -1);
        store(rows_at(out, batch, head, token, piece * cols), merged.out);
        if (piece == 0 && lse.cols() > 0) store(rows_at(lse, batch, head, token, 0), merged.lse);
      }
    }
  }
};

}  // namespace tilemint::kernels
