// The cross-entropy of rows of logits, and its gradient, from one reading. A row is held as softmax holds it.
#pragma once

#include "fault.cuh"
#include "rows/math.cuh"
#include "rows/slice.cuh"

namespace tilemint::kernels {

/// Both are [batch, rows].
template <class Id>
struct Targets {
  Tensor<const Id> classes;
  i64 ignored;
};

/// tanh, to about 1e-7 of its limit. The GPU's own has only 11 bits, which the cap would multiply.
TILE_INLINE float close_tanh(float x) { return 1 - 2 * inverse(exponential(2 * x) + 1); }

template <class T, class Id, RowTiling tiling, bool capped, bool has_gradient>
struct cross_entropy : RowTraits<tiling> {
  using Out = meta::conditional_t<has_gradient, T, const T>;

  struct Stats {
    f32 max;
    f32 sum;  ///< Of exp(logit - max).
  };

  template <class Block>
  struct Exponentials {
    Tile<Block, f32, tiling.rows, tiling.cols> values;  ///< Times the slope of the cap.
    Tile<Block, Stats, tiling.rows, 1> stats;
  };

  static void run(auto block, Tensor<Out, 3> grad_logits,  // without a gradient, the logits again
                  Tensor<const T, 3> logits, Index ahead, Targets<Id> targets, f32 cap,
                  Tensor<f32> losses,          // [batch, rows], or empty
                  Tensor<const f32> grad_out,  // likewise; empty stands for ones
                  Tensor<const f32, 1> count,  // the rows of a mean, or empty
                  Tensor<u64> faults) {
    const float inner = capped ? inverse(cap) : 0;
    const auto squashed = [&](const auto& given) { return map([&](f32 x) { return close_tanh(x * inner); }, given); };
    const auto exponentiate = [&](const auto& given, [[maybe_unused]] Index col) -> Exponentials<decltype(block)> {
      auto scores = cast<f32>(given);
      [[maybe_unused]] auto slopes = scores;
      if constexpr (capped) {
        slopes = squashed(scores);
        scores = keep_from(-col, keep_before(logits.cols() - col, slopes * cap, -infinity), -infinity);
      }
      const auto top = max(row_max(scores), -0x1.fffffep127F);
      auto values = map([](f32 score) { return exponential(score); }, scores - top);
      const auto sum = row_sum(values);
      if constexpr (capped && has_gradient) values *= 1.0F - slopes * slopes;
      return {values, map([](f32 a, f32 b) { return Stats{a, b}; }, top, sum)};
    };
    const auto merge = [](Stats a, Stats b) {
      const f32 top = a.max < b.max ? b.max : a.max;
      return Stats{top, a.sum * exponential(a.max - top) + b.sum * exponential(b.max - top)};
    };

    for (const Position first : first_rows<tiling>(block, grad_logits, 0)) {
      const RowSlice<tiling> slice(block, grad_logits, first);
      for_each_row(block, slice, logits, grad_logits, 0, ahead, -infinity, [&](auto row) {
        const auto of_rows = [&](const auto& tensor) { return transposed(tensor.at(first.batch, first.row)); };
        const auto exps = exponentiate(row.load(), row.at().col);
        const auto target = cast<i64>(load<0, 1>(block, of_rows(targets.classes)));
        const auto counts = target != targets.ignored;
        const auto is_bad = counts && (target < 0 || target >= logits.cols());
        const auto rows = row_indices(block) + first.row;
        auto picked =
            cast<f32>(load(elements_at(logits, first.batch, rows, select(counts, target, i64{-1})), not_a_number));
        auto stats = exps.stats;
        if constexpr (tiling.loops) {
          for (int i = 1; i < row.tiles(); ++i)
            stats = map(merge, stats, exponentiate(row.load(i), row.at(i).col).stats);
        }
        stats = row.reduce(stats, merge);

        auto slope = full<0, 1>(block, 1.0F);
        if constexpr (capped) {
          picked = squashed(picked);
          slope -= picked * picked;
          picked *= cap;
        }
        const auto loss_of = [](Stats all, f32 own) { return all.max - own + ::logf(all.sum); };
        if (losses.cols() > 0) store(of_rows(losses), select(counts, map(loss_of, stats, picked), 0.0F));
        const auto fault_of = [&](Index i, i64 value) {
          const auto shown = static_cast<int>(meta::clamp<i64>(value, -0x7FFFFFFF, 0x7FFFFFFF));
          return Fault{Fault::target, static_cast<u32>(first.batch * logits.rows() + i), shown}.word();
        };
        store(rows_at(faults, select(is_bad && rows < logits.rows(), 0, -1), 0), map(fault_of, rows, target));

        if constexpr (has_gradient) {
          auto factor = full<0, 1>(block, count.cols() > 0 ? inverse(count(0)) : 1.0F);
          if (grad_out.cols() > 0) factor *= load<0, 1>(block, of_rows(grad_out));
          factor = select(is_bad, not_a_number, factor);
          const auto correction = [](Stats own, Stats all) {
            return exponential(own.max - all.max) * inverse(all.sum);
          };
          const auto put = [&](const auto& held, Index col) {
            const auto place = cast<int>(clamp(target - col, i64{-1}, i64{tiling.cols}));
            const auto result = held.values * (map(correction, held.stats, stats) * factor);
            row.store(select(counts, select(col_indices(block) == place, result - slope * factor, result), 0.0F));
          };
          if constexpr (tiling.loops) {
            for (int i = row.tiles(); i-- > 0;) put(exponentiate(row.reload(i), row.at(i).col), row.at(i).col);
          } else {
            put(exps, row.at().col);
          }
        }
      });
    }
  }
};

/// One block gives the number of rows that are not ignored; or with `losses`, their sum or their mean.
template <class Id>
struct total_loss {
  static constexpr Shape shape{1, 8192};

  static void run(auto block, Targets<Id> targets, Tensor<const f32> losses, bool gives_count, bool is_mean,
                  Tensor<f32, 1> out) {
    for ([[maybe_unused]] const Index only : items(block, 1)) {
      auto count = zeros<i64, 1, 1>(block);
      auto total = zeros<f64, 1, 1>(block);
      for (const Index batch : steps(targets.classes.rows(), 1)) {
        for (const Index row : steps(targets.classes.cols(), shape.cols)) {
          const auto counts = cast<i64>(load(block, targets.classes.at(batch, row))) != targets.ignored;
          count += row_sum(keep_before(targets.classes.cols() - row, cast<int>(counts), 0));
          total += cast<f64>(row_sum(load(block, losses.at(batch, row))));
        }
      }
      const auto rows = cast<f32>(count);
      store(out.at(0), gives_count ? rows : is_mean ? cast<f32>(total) / rows : cast<f32>(total));
    }
  }
};

}  // namespace tilemint::kernels
