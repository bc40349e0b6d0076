// softmax, rms_norm and layer_norm, of x and out of [batch, rows, cols]. Each loads a row, reduces it and scales it.
//
// Mostly a block's slice of a row is one tile, which stays in registers. A kernel that `loops` has several, and loads
// them a second time to scale them: from the last, which are likeliest to be in L2.
#pragma once

#include "rows/math.cuh"
#include "rows/moments.cuh"
#include "rows/slice.cuh"

namespace tilemint::kernels {

/// The online softmax: each tile is exponentiated against its own maximum, and corrected once the row's is known.
template <class T, class Out, RowTiling tiling>
struct softmax : RowTraits<tiling> {
  using Number = ComputeType<T>;

  struct Stats {
    Number max;
    Number sum;  ///< Of exp(x - max).
  };

  template <class Block>
  struct Exponentials {
    Tile<Block, Number, tiling.rows, tiling.cols> values;
    Tile<Block, Stats, tiling.rows, 1> stats;
  };

  static void run(auto block, Tensor<Out, 3> out, Tensor<const T, 3> x, Index stride, Index ahead) {
    const auto exponentiate = [](const auto& given) -> Exponentials<decltype(block)> {
      const auto scores = cast<Number>(given);
      // A finite maximum gives no weight to a tile that is all minus infinity.
      const auto top = max(row_max(scores), sizeof(Number) == 8 ? Number(-0x1.fffffffffffffp1023) : -0x1.fffffep127F);
      const auto values = map([](Number score) { return exponential(score); }, scores - top);
      return {values, map([](Number a, Number b) { return Stats{a, b}; }, top, row_sum(values))};
    };
    const auto merge = [](Stats a, Stats b) {
      const Number top = a.max < b.max ? b.max : a.max;
      return Stats{top, a.sum * exponential(a.max - top) + b.sum * exponential(b.max - top)};
    };
    const auto correction = [](Stats own, Stats all) { return exponential(own.max - all.max) * inverse(all.sum); };

    for (const Position first : first_rows<tiling>(block, out, stride)) {
      const RowSlice<tiling> slice(block, out, first);
      for_each_row(block, slice, x, out, stride, ahead, -infinity, [&](auto row) {
        const auto exps = exponentiate(row.load());
        auto stats = exps.stats;
        if constexpr (tiling.loops) {
          for (int i = 1; i < row.tiles(); ++i) stats = map(merge, stats, exponentiate(row.load(i)).stats);
        }
        stats = row.reduce(stats, merge);
        const auto normalise = [&](const auto& held) { row.store(held.values * map(correction, held.stats, stats)); };
        if constexpr (tiling.loops) {
          for (int i = row.tiles(); i-- > 0;) normalise(exponentiate(row.reload(i)));
        } else {
          normalise(exps);
        }
      });
    }
  }
};

/// With `adds`, it takes x + residual, rounded to T, in place of x, and writes that to `sum`, which may be empty.
template <class T, class Out, class Weight, RowTiling tiling, bool adds, bool zero_centered = false>
struct rms_norm : RowTraits<tiling> {
  using Number = ComputeType<T>;

  template <class Block>
  struct Squared {
    Tile<Block, T, tiling.rows, tiling.cols> input;
    Tile<Block, decltype(Number{} * ComputeType<Weight>{}), tiling.rows, tiling.cols> weighted;
    Tile<Block, Number, tiling.rows, 1> sum_of_squares;
  };

  static void run(auto block, Tensor<Out, 3> out, Tensor<const T, 3> x, Index stride, Index ahead,
                  Tensor<const Weight, 1> weight, Number epsilon, Tensor<const T, 3> residual, Tensor<T, 3> sum) {
    for (const Position first : first_rows<tiling>(block, out, stride)) {
      const RowSlice<tiling> slice(block, out, first);
      const auto weights = slice.broadcast(block, weight, 1);
      const auto square = [&](auto input, Position at) -> Squared<decltype(block)> {
        if constexpr (adds) input += load(block, residual.at(at));
        // The weights come first, so that nothing is left to wait for after the reduction.
        return {input, cast<Number>(input) * gain_of<zero_centered, Weight>(weights(at)), row_sum(input * input)};
      };
      for_each_row(block, slice, x, out, stride, ahead, 0, [&](auto row) {
        const auto squared = square(row.load(), row.at());
        auto squares = squared.sum_of_squares;
        if constexpr (tiling.loops) {
          for (int i = 1; i < row.tiles(); ++i) squares += square(row.load(i), row.at(i)).sum_of_squares;
        }
        squares = row.reduce(squares, [](Number a, Number b) { return a + b; });
        const auto scale = [&](const auto& held, Position at) {
          if (adds && sum.cols() > 0) store(sum.at(at), held.input);
          row.store(held.weighted * rsqrt(squares * inverse(static_cast<Number>(x.cols())) + epsilon));
        };
        if constexpr (tiling.loops) {
          for (int i = row.tiles(); i-- > 0;) scale(square(row.reload(i), row.at(i)), row.at(i));
        } else {
          scale(squared, row.at());
        }
      });
    }
  }
};

template <class T, class Out, class Weight, RowTiling tiling>
struct layer_norm : RowTraits<tiling> {
  using Number = ComputeType<T>;
  using Stats = Moments<T, Out>;
  using Mean = typename Stats::Mean;

  static void run(auto block, Tensor<Out, 3> out, Tensor<const T, 3> x, Index stride, Index ahead,
                  Tensor<const Weight, 1> weight, Number epsilon, Tensor<const Weight, 1> bias) {
    const auto centre = [&](const auto& input, Position at) {
      return Stats::of_tile(input, Bounds::from(at.col, x.cols()));
    };
    const auto merge = [](Stats a, Stats b) { return Stats::merge(a, b); };

    for (const Position first : first_rows<tiling>(block, out, stride)) {
      const RowSlice<tiling> slice(block, out, first);
      const auto weights = slice.broadcast(block, weight, 1);
      const auto biases = slice.broadcast(block, bias, 0);
      for_each_row(block, slice, x, out, stride, ahead, 0, [&](auto row) {
        const auto centred = centre(row.load(), row.at());
        auto stats = centred.moments;
        if constexpr (tiling.loops) {
          for (int i = 1; i < row.tiles(); ++i) stats = map(merge, stats, centre(row.load(i), row.at(i)).moments);
        }
        stats = row.reduce(stats, merge);
        const auto normalise = [&](const auto& held, Position at) {
          const auto rstd = rsqrt(map([&](Stats all) { return all.variance() + epsilon; }, stats));
          const auto shift = map([](Mean taken, Stats all) { return taken - all.mean; }, held.shift, stats);
          row.store((held.values * rstd + shift * rstd) * weights(at) + biases(at));
        };
        if constexpr (tiling.loops) {
          for (int i = row.tiles(); i-- > 0;) normalise(centre(row.reload(i), row.at(i)), row.at(i));
        } else {
          normalise(centred, row.at());
        }
      });
    }
  }
};

}  // namespace tilemint::kernels
