// The first product of a mixture of experts, with no pass that sorts the tokens: row r of y is row tokens[r] of x times
// the weights of its expert. Expert e has the rows from offsets[e] to offsets[e + 1].
#pragma once

#include "tile/tile.cuh"

using namespace tile;

template <class T, int tile_m = 128, int tile_n = 192, Overlap how = Overlap::ping_pong>
struct gathered_experts {
  static constexpr Overlap overlap = how;
  using X = Gathered<Input<T, tile_m, 64>>;
  using W = Input<T, 64, tile_n, column_major, 3>;
  using Y = Output<T, tile_m, tile_n>;

  static void run(auto block, Ring<X, W> ring, X x, W w, Tensor<const i32, 1> tokens, Tensor<const i32, 1> offsets,
                  Y y) {
    for (const GroupTile group : grouped_tiles(block, offsets, y.rows(), y.cols())) {
      const Position at = group.at;
      const auto token_of = [&](int row) { return at.row + row < group.end ? tokens(at.row + row) : -1; };
      const auto rows = x.at(token_of, 0);
      auto sum = zeros(block);
      accumulate(sum, ring, steps(x.cols(), 64), [&](Index k) {
        return Loads{x.at(rows, k), w.at(at.batch, k, at.col)};
      });
      store(y.slice(0, 0, group.end).at(at.row, at.col), sum);
    }
  }
};
