// softmax, rms_norm and layer_norm. Each reads a row once, unless it is too long for the blocks that share it.
#pragma once

#include "rows/passes.cuh"

namespace tilemint::kernels {

template <class T>
using Real = detail::conditional_t<detail::is_same_v<T, f64>, f64, f32>;

TILE_INLINE f32 exponential(f32 x) { return approximate::exp2(x * 1.4426950409F); }
TILE_INLINE f64 exponential(f64 x) { return ::exp(x); }
TILE_INLINE f32 inverse(f32 x) { return approximate::inverse(x); }
TILE_INLINE f64 inverse(f64 x) { return 1 / x; }

template <class T, class Out, RowTiling tiling>
struct softmax : RowKernel<tiling> {
  using Number = Real<T>;
  struct Sum {
    Number top;
    Number weight;  ///< Relative to exp(top).
  };

  static void run(auto block, Tensor<Out, 3> out, Tensor<const T, 3> x, Index stride, Index ahead) {
    const auto read = [&](Position /*at*/, const auto& given) {
      const auto scores = cast<Number>(given);
      // A finite top gives no weight to a piece that is all minus infinity.
      const auto top = max(row_max(scores), sizeof(Number) == 8 ? Number(-0x1.fffffffffffffp1023) : -0x1.fffffep127F);
      const auto weights = map([](Number score) { return exponential(score); }, scores - top);
      return Piece{weights, map([](Number a, Number b) { return Sum{a, b}; }, top, row_sum(weights))};
    };
    const auto merge = [](Sum a, Sum b) {
      const Number top = a.top < b.top ? b.top : a.top;
      return Sum{top, a.weight * exponential(a.top - top) + b.weight * exponential(b.top - top)};
    };
    const auto finish = [&](Position /*at*/, const auto& piece, const auto& total) {
      const auto factor = [](Sum own, Sum all) { return exponential(own.top - all.top) * inverse(all.weight); };
      return piece.values * map(factor, piece.summary, total);
    };
    for (const Position row : softmax::rows_of(block, out, stride)) {
      const auto share = softmax::share_of(block, out, row);
      softmax::pass_twice(block, out, x, stride, ahead, share, read, merge, finish, -infinity);
    }
  }
};

/// With `adds`, it takes x + residual, rounded to T, in place of x, and writes that to `sum`, which may be empty.
template <class T, class Out, class Weight, RowTiling tiling, bool adds>
struct rms_norm : RowKernel<tiling> {
  using Number = Real<T>;

  static void run(auto block, Tensor<Out, 3> out, Tensor<const T, 3> x, Index stride, Index ahead,
                  Tensor<const Weight, 1> weight, Number epsilon, Tensor<const T, 3> residual, Tensor<T, 3> sum) {
    const auto finish = [&](Position at, const auto& piece, const auto& squares) {
      if (adds && sum.cols() > 0) store(sum.at(at), piece.more);
      return piece.values * rsqrt(squares * inverse(static_cast<Number>(x.cols())) + epsilon);
    };
    for (const Position row : rms_norm::rows_of(block, out, stride)) {
      const auto share = rms_norm::share_of(block, out, row);
      const auto weights = rms_norm::common(block, share, weight, 1);
      const auto read = [&](Position at, auto values) {
        if constexpr (adds) values += load(block, residual.at(at));
        // The weights come first, so that nothing is left to wait for once the total is known.
        const auto weighted = cast<Number>(values) * weights(at);
        return Piece{weighted, row_sum(values * values), values};
      };
      rms_norm::pass_twice(block, out, x, stride, ahead, share, read, detail::Plus{}, finish);
    }
  }
};

/// A mean in two parts, so that differences from it keep their digits when it dwarfs them.
template <class Number>
struct FineMean {
  Number coarse;
  Number rest;

  TILE_INLINE FineMean operator+(Number step) const {
    const Number moved = rest + step;
    const Number nearest = coarse + moved;
    return {nearest, (coarse - nearest) + moved};
  }
  TILE_INLINE Number operator-(FineMean other) const { return (coarse - other.coarse) + (rest - other.rest); }
};

template <class T, class Out, class Weight, RowTiling tiling>
struct layer_norm : RowKernel<tiling> {
  using Number = Real<T>;
  /// Where the mean dwarfs the spread, the sum of a tile of bf16 is exact, and a 16-bit result needs no more.
  static constexpr bool is_fine = !detail::is_same_v<T, tile::bf16> || sizeof(Out) > 2;
  using Mean = detail::conditional_t<is_fine, FineMean<Number>, Number>;
  struct Moments {
    Number count;
    Mean mean;
    Number squares;  ///< Of the differences from the mean.
  };

  struct Sums {
    Number plain;
    Number squares;
  };

  TILE_INLINE static Mean mean_of(Number coarse, Number rest) {
    if constexpr (is_fine) {
      return {coarse, rest};
    } else {
      return coarse;
    }
  }

  /// A Piece of a tile whose columns `cols` exist. Its values are those given, less `more`.
  TILE_INLINE static auto summarise(const auto& given, Bounds cols) {
    const auto count = static_cast<Number>(detail::min(cols.end, tiling.cols) - cols.begin);
    const Number divisor = detail::max<Number>(count, 1);
    const auto inside = [&](auto tile) {
      if (cols.begin > 0) tile = keep_from(detail::opaque(cols.begin), tile, 0);
      if (cols.end < tiling.cols) tile = keep_before(detail::opaque(cols.end), tile, 0);
      return tile;
    };
    const auto moments = [&](Mean mean, Number squares) { return Moments{count, mean, squares}; };
    const auto as_mean = [](Number coarse, Number rest = 0) { return mean_of(coarse, rest); };
    const auto values = cast<Number>(given);
    const auto centre = [&](const auto& coarse) {
      auto centred = inside(values - coarse);
      auto mean = map(as_mean, coarse);
      if constexpr (is_fine) {
        const auto rest = row_sum(centred) / divisor;
        centred = inside(centred - rest);
        mean = map(as_mean, coarse, rest);
      }
      return Piece{centred, map(moments, mean, row_sum(centred * centred)), mean};
    };
    if constexpr (tiling.rows == 1) {
      // Unless the mean is large beside the spread, one reduction will do. The subtraction then costs a bit, or for a
      // 16-bit result up to two and a half.
      constexpr Number least_left = sizeof(Out) == 2 ? 0.2 : 0.5;
      const auto add = [](Sums a, Sums b) { return Sums{a.plain + b.plain, a.squares + b.squares}; };
      const auto sums = row_reduce(map([](Number value) { return Sums{value, value * value}; }, values), Sums{}, add);
      const auto plain = map([](Sums all) { return all.plain; }, sums);
      const auto coarse = plain * inverse(divisor);
      const auto mean = map(as_mean, coarse);
      const auto squares = scalar(sums).squares - plain * coarse;
      if (scalar(squares) > scalar(sums).squares * least_left)
        return Piece{values, map(moments, mean, squares), decltype(mean){}};
      return centre(plain / divisor);
    } else {
      return centre(row_sum(values) / divisor);
    }
  }

  static void run(auto block, Tensor<Out, 3> out, Tensor<const T, 3> x, Index stride, Index ahead,
                  Tensor<const Weight, 1> weight, Number epsilon, Tensor<const Weight, 1> bias) {
    const auto read = [&](Position at, const auto& given) { return summarise(given, Bounds::from(at.col, x.cols())); };
    const auto merge = [](Moments a, Moments b) {
      const Mean from = a.count > 0 ? a.mean : b.mean;
      const Number gap = b.mean - from;
      const Number share = b.count * inverse(detail::max<Number>(a.count + b.count, 1));
      return Moments{a.count + b.count, from + gap * share, a.squares + b.squares + gap * share * gap * a.count};
    };
    for (const Position row : layer_norm::rows_of(block, out, stride)) {
      const auto share = layer_norm::share_of(block, out, row);
      const auto weights = layer_norm::common(block, share, weight, 1);
      const auto biases = layer_norm::common(block, share, bias, 0);
      const auto finish = [&](Position at, const auto& piece, const auto& total) {
        const auto factor = rsqrt(map([&](Moments all) { return all.squares * inverse(all.count) + epsilon; }, total));
        const auto shift = map([](Mean taken, Moments all) { return taken - all.mean; }, piece.more, total);
        return (piece.values * factor + shift * factor) * weights(at) + biases(at);
      };
      layer_norm::pass_twice(block, out, x, stride, ahead, share, read, merge, finish);
    }
  }
};

}  // namespace tilemint::kernels
