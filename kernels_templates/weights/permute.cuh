// Puts the columns of the activations in the order of weights that were packed with act-order.
#pragma once

#include "fault.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// With `Offset`s, the matrices are groups of rows. If the gate's order is another, the results are NaN.
template <class T, int rank, class... Offset>
struct permute_columns {
  static constexpr Shape shape{4, 512};

  static void run(auto block, Tensor<const T, rank> x,
                  Tensor<const i32, 1> tokens,            // the row of x for each of out, or empty
                  Tensor<const i32, 1> matrices,          // the matrix of each group, or empty
                  Tensor<const i32, rank> order,          // [batch, 1, k]
                  Tensor<const i32, rank> order_of_gate,  // the same
                  Tensor<T, rank> out, Tensor<u64, 1> faults, Tensor<const Offset, 1>... offsets) {
    const auto permute = [&](Position at, Index end) {
      const Position in_order{at.batch, 0, at.col};
      const auto cols = load<1>(block, order.at(in_order));
      const auto agrees = cols == load<1>(block, order_of_gate.at(in_order));
      store(elements_at(faults, select(agrees, -1, 0)), Fault{Fault::gate_order, static_cast<u32>(at.batch), 0}.word());
      const auto own = select(row_indices(block) < end - at.row, row_indices(block) + static_cast<int>(at.row), -1);
      const auto rows = tokens.cols() > 0 ? gather(tokens, own, -1) : own;
      const Window<const T> matrix = x.at(Position{at.batch, 0, 0});
      const auto read = [&](int row, int col) { return matrix.holds(row, col) ? float{matrix(row, col)} : 0; };
      store(out.slice(rank - 2, 0, end).at(at), select(agrees, map(read, rows, cols), not_a_number));
    };
    if constexpr (sizeof...(Offset) > 0) {
      for (const GroupTile group : grouped_tiles(block, offsets..., out.rows(), out.cols())) {
        const Index matrix = matrices.cols() > 0 ? matrices(group.at.batch) : group.at.batch;
        permute({matrix, group.at.row, group.at.col}, group.end);
      }
    } else {
      for (const Position at : tiles(block, out)) permute(at, out.rows());
    }
  }
};

}  // namespace tilemint::kernels
