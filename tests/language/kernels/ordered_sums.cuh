// AsyncMatmuls, Turns, a Relay and OrderedSums, put together as a backward pass does.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

/// Sum j gets a^T a w_j, where w_j is 64 columns of w. A block takes `rows` rows of a.
template <int rows>
struct relayed_sums {
  static constexpr Shape shape{rows, 64};
  static constexpr int warps = rows / 16;
  using A = Input<bf16, rows, 64>;
  using W = Input<bf16, 64, 64>;

  static void run(auto block, FixedRing<1, A> held, FixedRing<2, W> ring, Relay<bf16, rows, 64> relay, A a, W w,
                  OrderedSums<64, 64> sums, Tensor<u32, 1> counter, bool in_any_order) {
    const AsyncMatmuls matmuls(block);
    const Turns turns(block);
    const auto of_sum = with_shape<64, 64>(block);
    for (const Index item : ordered_items(block, counter, ceil_div(a.rows(), rows))) {
      const auto turn = static_cast<u32>(in_any_order && item > 1 ? 1 : item);
      const auto own = load(block, held, a.at(item * rows, 0));
      const auto step = [&](Index col, const auto& ws) {
        turns.take();
        auto product = matmuls.dot(block, own, ws);
        turns.give();
        matmuls.wait(product);
        auto share = matmuls.dot(of_sum, transposed(own), pass(relay, product));
        matmuls.wait(share);
        release(block, relay);
        if (col > 0) add_in_turn(sums, col / 64 - 1, turn, share);
      };
      for_each(
          block, ring, steps(w.cols(), 64), [&](Index col) { return w.at(0, col); }, step);
      add_in_turn(sums, ceil_div(w.cols(), 64) - 1, turn, dot(of_sum, transposed(own), last_passed(block, relay)));
    }
  }
};

struct read_sums {
  using Out = Output<f32, 64, 64>;

  static void run(auto block, Tensor<const f32> totals, Tensor<const u32> counts, Out out) {
    for (const Position at : tiles(block, out)) store(out.at(at), load_sum(block, totals, counts, at.col / 64));
  }
};
