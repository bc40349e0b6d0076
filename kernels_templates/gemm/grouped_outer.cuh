// The gradient of grouped GEMM's matrices: out[g] = alpha * a[rows of g]^T * b[rows of g]. The groups lie along k.
#pragma once

#include "sums/groups.cuh"

namespace tilemint::kernels {

template <class T, class Out, class Offset, int m, int n, int k, bool aligned>
struct grouped_outer {
  using A = Input<T, m, k, column_major>;
  using B = Input<T, k, n>;
  using Aligned = Output<Out, m, n, row_major, 3>;
  using C = meta::conditional_t<aligned, Aligned, Unaligned<Aligned>>;

  static void run(auto block, Ring<A, B> ring,
                  A a,  // [m, rows]
                  B b,  // [rows, n]
                  C c,  // [groups, m, n]
                  Tensor<const Offset, 1> offsets, SumOf<T> alpha) {
    GroupRows<Offset> groups{offsets, static_cast<int>(b.rows())};
    for (const Position at : tiles(block, c)) {
      const Bounds rows = groups.of(at.batch);
      const auto own_a = a.slice(1, rows.begin, rows.end);
      const auto own_b = b.slice(0, rows.begin, rows.end);
      auto acc = zeros<SumOf<T>>(block);
      accumulate(acc, ring, steps(rows.end - rows.begin, k), [&](Index row) {
        return Loads{own_a.at(at.row, row), own_b.at(row, at.col)};
      });
      store(c.at(at), acc * alpha);
    }
  }
};

}  // namespace tilemint::kernels
