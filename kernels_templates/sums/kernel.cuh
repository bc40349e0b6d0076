// Sums down columns, as the gradients of biases and of attention's sinks need them. Their order is fixed.
#pragma once

#include "sums/groups.cuh"

namespace tilemint::kernels {

/// Row `part` of each matrix of `out` gets `factor` times the sum of that part of the rows of x's. With offsets, x has
/// one matrix, and each of out's is for a group of its rows. Rows may have weights.
template <class T, class Out, class Offset, int rows, int cols>
struct sum_rows {
  static constexpr Shape shape{rows, cols};
  using Number = meta::conditional_t<meta::is_same_v<T, f64>, f64, f32>;

  static void run(auto block, Tensor<const T, 3> x, Tensor<Out, 3> out, Number factor, Tensor<const Offset, 1> offsets,
                  Tensor<const f32, 1> weights) {
    const auto across = static_cast<u32>(ceil_div(out.cols(), cols));
    const auto parts = static_cast<u32>(out.rows());
    GroupRows<Offset> groups{offsets, static_cast<int>(x.rows())};
    for (const Index item : items(block, out.batches() * parts * across)) {
      const u32 line = static_cast<u32>(item) / across;
      const Position to{line / parts, line % parts, static_cast<u32>(item) % across * Index{cols}};
      const bool is_grouped = offsets.cols() > 0;
      const Bounds group = is_grouped ? groups.of(to.batch) : Bounds{};
      const auto own = is_grouped ? x[0].slice(0, group.begin, group.end) : x[to.batch];
      auto total = zeros<Number>(block);
      for (const Index row : part_of(steps(own.rows(), rows), to.row, parts)) {
        auto values = cast<Number>(load(block, own.at(row, to.col)));
        if (weights.cols() > 0)
          values *= load<0, 1>(block, transposed(weights.slice(0, group.begin, group.end).at(row)));
        total += values;
      }
      store(out.at(to), col_sum(total) * factor);
    }
  }
};

}  // namespace tilemint::kernels
