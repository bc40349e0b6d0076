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
  static constexpr Shape shape{queries * (deep ? parts : 1), cols};

  /// Gives the result, and its log-sum-exp. load_part(part) gives a Part, whose log-sum-exp is -infinity for the part
  /// -1. If deep, `part` is a column.
  TILE_INLINE static auto merge(auto block, int count, auto load_part) {
    constexpr int loads = deep ? 1 : parts;
    auto running_max = full<queries, 1>(block, -0x1.fffffep127F);
    auto weight_sum = zeros<float, queries, 1>(block);
    auto acc = zeros<float, queries>(block);
    const auto plus = [](float a, float b) { return a + b; };
    TILE_NO_UNROLL
    for (int first = 0; first < count; first += parts) {
      const auto part_at = [&](int later) {
        if constexpr (deep) {
          const auto wanted = row_indices<parts>(block) + first;
          return load_part(select(wanted < count, wanted, -1));
        } else {
          return load_part(first + later < count ? first + later : -1);
        }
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
template <class Out, bool deep, int cols>
struct merge_splits {
  static constexpr int queries = deep ? 1 : 1024 / cols;
  static constexpr Shape shape = Merging<queries, 32, cols>::shape;
  static constexpr int warps = deep || sizeof(Out) == 4 ? 8 : 4;
  static constexpr int resident_blocks = deep ? 4 : (TILE_HAS_TMA ? 16 : 12) / warps;  // as many as do not spill

  static void run(auto block, Tensor<const f32, 5> outs, Tensor<const f32, 5> lses, Tensor<const i32, 3> records,
                  u32 most, u32 row_groups, u32 packed_heads, Tensor<Out, 4> out, Tensor<f32, 4> lse) {
    const auto lanes = static_cast<u32>(records.extent(0));
    const auto slices = static_cast<int>(records.rows());
    const auto height = static_cast<u32>(outs.rows());
    const u32 across = static_cast<u32>(outs.cols()) / cols;
    const auto pieces = with_whole_rows<cols>(Tensor<const f32>{outs.data, {Index{1} << 32, cols}, {cols, 1}});
    for (const Index item : items(block, most * lanes * row_groups * across)) {
      const u32 piece = static_cast<u32>(item) % across;
      const u32 row_group = static_cast<u32>(item) / across % row_groups;
      const u32 split = static_cast<u32>(item) / across / row_groups;
      const u32 lane = split % lanes;
      const auto field = [&](int slice, SplitRecord::Field which) {
        return records.data[(lane * slices + slice) * SplitRecord::fields + which];
      };
      const auto begins = [&](int slice) { return u32{field(slice, SplitRecord::rows) > 0}; };
      const auto ends = [&](int slice) { return field(slice, SplitRecord::ends) != 0 ? slices - slice : 0; };
      auto slice = static_cast<int>(split / lanes);
      if (static_cast<int>(most) < slices - 1) {
        // The first pass has all its loads in flight together, and leaves the records in L1.
        const int end =
            range_max(block, 0, slices - 1, 0, [&](int i) { return static_cast<int>(begins(i)) * (i + 1); });
        slice = range_search(block, 0, end, slice, begins).index;
      }
      const int rows = field(slice, SplitRecord::rows);
      const int batch = field(slice, SplitRecord::batch);
      const int first_head = field(slice, SplitRecord::head);
      const int first_token = field(slice, SplitRecord::first_token);
      const int first_row = field(slice, SplitRecord::first_row);
      const int count = slices - range_max(block, slice + 1, slices - 1, 1, ends) - slice + 1;
      if (rows == 0) continue;

      const auto merge_rows = [&]<int at_once, int parts>() {
        TILE_NO_UNROLL
        for (int first = row_group * at_once; first < rows; first += row_groups * at_once) {
          const auto row = row_indices<at_once>(block) + first;
          const auto start = cast<u32>(min(row, rows - 1)) + (slice * lanes + lane) * height;
          const auto merged = Merging<at_once, parts, cols>::merge(block, count, [&](const auto& part) {
            const auto place =
                map([&](u32 own, int of) { return own + (of <= 0 ? slices : of) * (lanes * height); }, start, part);
            return Part{load(rows_at(pieces, place * across + piece, 0)),
                        map([&](u32 at, int of) { return lses.data[at] + (of < 0 ? -infinity : 0); }, place, part)};
          });
          const auto packed = cast<u32>(row + first_row);
          const auto head = packed % packed_heads + first_head;
          const auto token = select(row < rows, cast<int>(packed / packed_heads) + first_token, -1);
          store(rows_at(out, batch, head, token, piece * cols), merged.out);
          if (piece == 0 && lse.cols() > 0) store(rows_at(lse, batch, head, token, 0), merged.lse);
        }
      };
      if constexpr (deep) {
        merge_rows.template operator()<1, 32>();
      } else if (count == 2 && rows > static_cast<int>(row_groups) * queries) {
        merge_rows.template operator()<4 * queries, 2>();
      } else {
        merge_rows.template operator()<queries, 8>();
      }
    }
  }
};

}  // namespace tilemint::kernels
