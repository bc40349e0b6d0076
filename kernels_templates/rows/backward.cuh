// The backward passes of softmax and the norms, of tensors of [batch, rows, cols]. With g = grad_out * weight:
//
//     softmax     grad_x = x * (g - sum(x * g)), where x is its result
//     the norms   grad_x = (g - mean(g) - n * mean(n * g)) * rstd, where n = (x - mean(x)) * rstd
//
// RMSNorm leaves out mean(g) and mean(x). A block takes many rows, and keeps its sums for the weights in registers.
#pragma once

#include "rows/math.cuh"
#include "rows/slice.cuh"

namespace tilemint::kernels {

/// Columns.
template <class Column>
struct RowTerms {
  Column mean;
  Column rstd;
  Column mean_of_g;
  Column projection;  ///< sum(x * g), or mean(n * g).
};

template <class Number>
struct TwoSums {
  Number first;
  Number second;

  TILE_INLINE TwoSums operator+(TwoSums other) const { return {first + other.first, second + other.second}; }
};

/// add_up(f) gives the sums over each whole row of the TwoSums f(x, g, the columns left in the row).
template <RowKind kind, class Number>
TILE_INLINE auto find_terms(auto block, Index cols, Number epsilon, auto add_up) {
  using Sums = TwoSums<Number>;
  const Number share = inverse(static_cast<Number>(cols));
  const auto first = [](const auto& sums) { return map([](Sums both) { return both.first; }, sums); };
  const auto second = [](const auto& sums) { return map([](Sums both) { return both.second; }, sums); };
  RowTerms<decltype(zeros<Number, 0, 1>(block))> terms{};
  if constexpr (kind == RowKind::layer_norm) {
    const auto sums = add_up([](const auto& x, const auto& g, Index /*left*/) {
      return map([](Number a, Number b) { return Sums{a, b}; }, x, g);
    });
    terms.mean = first(sums) * share;
    terms.mean_of_g = second(sums) * share;
  }
  const auto sums = add_up([&](auto x, const auto& g, [[maybe_unused]] Index left) {
    if constexpr (kind == RowKind::layer_norm) {
      x -= terms.mean;
      if (left < decltype(x)::cols) x = keep_before(left, x, 0);
    }
    return map([](Number a, Number b) { return Sums{a * a, a * b}; }, x, g);
  });
  terms.rstd = rsqrt(first(sums) * share + epsilon);
  terms.projection = second(sums);
  if constexpr (kind != RowKind::softmax) terms.projection *= terms.rstd * share;
  return terms;
}

template <class Number>
TILE_INLINE auto sum_along_rows(const auto& pairs) {
  return row_reduce(pairs, TwoSums<Number>{}, [](TwoSums<Number> a, TwoSums<Number> b) { return a + b; });
}

/// Without a weight, `offset` is 1.
template <class Number>
TILE_INLINE auto gains_at(auto block, const auto& weight, Number offset, Index col) {
  return cast<Number>(load<1, 0>(block, weight.at(col))) + offset;
}

/// For rows that no block or cluster can hold. It writes their RowTerms, [batch, rows, 4].
template <RowKind kind, class X, class Grad, class Weight>
struct find_row_terms {
  static constexpr Shape shape{1, 4096};
  using Number = ComputeType<X>;

  static void run(auto block, Tensor<const X, 3> x, Tensor<const Grad, 3> grad_out, Tensor<const Weight, 1> weight,
                  Number offset, Number epsilon, Tensor<Number, 3> out) {
    for (const Position row : tiles(block, x.rows(), 1, x.batches())) {
      const auto terms = find_terms<kind>(block, x.cols(), epsilon, [&](auto f) {
        auto sums = full<0, 1>(block, TwoSums<Number>{});
        for (const Index col : steps(x.cols(), shape.cols)) {
          const Position at{row.batch, row.row, col};
          const auto g = cast<Number>(load(block, grad_out.at(at))) * gains_at(block, weight, offset, col);
          sums = map([](auto a, auto b) { return a + b; }, sums,
                     sum_along_rows<Number>(f(cast<Number>(load(block, x.at(at))), g, x.cols() - col)));
        }
        return sums;
      });
      int i = 0;
      for (const auto& term : {terms.mean, terms.rstd, terms.mean_of_g, terms.projection})
        store(out.at(row.batch, row.row, i++), term);
    }
  }
};

/// A tile that waits in registers, in as few as may be.
template <class ATile>
TILE_INLINE auto held(const ATile& tile) {
  if constexpr (ATile::rows == 1) {
    return Packed(tile);
  } else {
    struct Whole {
      ATile values;
      TILE_INLINE ATile tile() const { return values; }
    };
    return Whole{tile};
  }
}

/// A kernel that `loops` takes the terms from find_row_terms, and each of its blocks some of the columns.
template <RowKind kind, class X, class Grad, class Out, class Weight, RowTiling tiling, bool adds = false>
struct rows_backward : RowTraits<tiling> {
  using Number = ComputeType<X>;

  static void run(auto block, Tensor<Out, 3> grad_x, Tensor<const X, 3> x, Tensor<const Grad, 3> grad_out,
                  Tensor<const X, 3> grad_sum, Tensor<const Weight, 1> weight, Number offset, Number epsilon,
                  Tensor<const Number, 3> found, u32 parts,
                  bool prefetches,           // the rows after the next
                  Tensor<Number> of_weight,  // [parts, cols], or empty
                  Tensor<Number> of_bias,    // likewise
                  bool continues) {          // those two hold sums already
    const auto down = static_cast<u32>(ceil_div(x.rows(), tiling.rows));
    const auto across = static_cast<u32>(tiling.loops ? ceil_div(x.cols(), tiling.cols) : 1);
    const auto count = static_cast<u32>(x.batches() * down);
    for (const Index item : items(block, parts * across)) {
      const u32 part = static_cast<u32>(item) / across;
      const Index col = tiling.splits ? part_of(block, steps(x.cols(), tiling.cols))[0]
                                      : static_cast<u32>(item) % across * Index{tiling.cols};
      const auto gains = gains_at(block, weight, offset, col);
      // A window is made once, and only moved from then on.
      const auto moved = [&](const auto& tensor, u32 number) {
        const u32 row = number % down * tiling.rows;
        auto window = tensor.at(0, 0, col);
        window.corner += number / down * tensor.strides[0] + row * tensor.strides[1];
        window.rows = {0, tiling.rows == 1 ? 1 : static_cast<int>(x.rows() - row)};
        window.cols = Bounds::from(col, x.cols());
        return window;
      };
      auto weight_sums = zeros<Number>(block);
      auto bias_sums = zeros<Number>(block);
      auto next_input = held(load(block, moved(x, part)));
      auto next_gradient = held(load(block, moved(grad_out, part)));
      TILE_NO_UNROLL
      for (u32 number = part; number < count; number += parts) {
        const auto input = cast<Number>(next_input.tile());
        const auto gradient = cast<Number>(next_gradient.tile());
        const auto added = [&] {
          if constexpr (adds)
            return held(load(block, moved(grad_sum, number)));
          else
            return 0;
        }();
        if (number + parts < count) {
          next_input = held(load(block, moved(x, number + parts)));
          next_gradient = held(load(block, moved(grad_out, number + parts)));
        }
        if (prefetches && number + 2 * parts < count) {
          prefetch(block, moved(x, number + 2 * parts));
          prefetch(block, moved(grad_out, number + 2 * parts));
        }
        auto g = gradient;
        if constexpr (kind != RowKind::softmax) g *= gains;
        const auto terms = [&] {
          if constexpr (tiling.loops) {
            const auto term = [&](int i) {
              return load<0, 1>(block, found.at(number / down, number % down * tiling.rows, i));
            };
            return RowTerms<decltype(term(0))>{term(0), term(1), term(2), term(3)};
          } else {
            return find_terms<kind>(block, x.cols(), epsilon, [&](auto f) {
              return across_parts(sum_along_rows<Number>(f(input, g, x.cols() - col)),
                                  [](auto a, auto b) { return a + b; });
            });
          }
        }();
        const auto to = moved(grad_x, number);
        if constexpr (kind == RowKind::softmax) {
          store(to, input * (g - terms.projection));
        } else {
          const auto rstd = select(row_indices(block) < to.rows.end, terms.rstd, Number{});
          const auto normed = (input - terms.mean) * rstd;
          auto result = fma(normed, -terms.projection * rstd, fma(g, rstd, -terms.mean_of_g * rstd));
          if constexpr (adds) result += cast<Number>(added.tile());
          store(to, result);
          weight_sums = fma(gradient, normed, weight_sums);
          if constexpr (kind == RowKind::layer_norm) bias_sums += gradient;
        }
      }
      const auto put = [&](const Tensor<Number>& to, const auto& sums) {
        if (to.cols() == 0) return;
        auto total = col_sum(sums);
        if (continues) total += load<1, 0>(block, to.at(part, col));
        store(to.at(part, col), total);
      };
      if constexpr (kind != RowKind::softmax) put(of_weight, weight_sums);
      if constexpr (kind == RowKind::layer_norm) put(of_bias, bias_sums);
    }
  }
};

/// Adds up what the blocks have left, `rows` of them at a time. A gradient that is not wanted is empty.
template <class Number, class Weight, int rows>
struct add_weight_gradients {
  static constexpr Shape shape{rows, 8192 / rows};

  static void run(auto block, Tensor<const Number> of_weight, Tensor<const Number> of_bias,
                  Tensor<Weight, 1> grad_weight, Tensor<Weight, 1> grad_bias) {
    const Index first = ceil_div(grad_weight.cols(), shape.cols);
    for (const Index item : items(block, first + ceil_div(grad_bias.cols(), shape.cols))) {
      const Tensor<const Number> parts = item < first ? of_weight : of_bias;
      const Index col = (item < first ? item : item - first) * shape.cols;
      auto total = zeros<Number>(block);
      for (const Index row : steps(parts.rows(), rows)) total += load(block, parts.at(row, col));
      store((item < first ? grad_weight : grad_bias).at(col), col_sum(total));
    }
  }
};

}  // namespace tilemint::kernels
