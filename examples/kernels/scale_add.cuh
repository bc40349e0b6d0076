// out = alpha * x + y. With `linked`, the arithmetic comes from a function that is linked in: see scale_add_step.cu.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

extern "C" float scale_add_step(float alpha, float x, float y);

template <class T, bool linked = false>
struct scale_add {
  static constexpr Shape shape{1, 8192 / sizeof(T)};

  static void run(auto block, float alpha, Tensor<const T, 1> x, Tensor<const T, 1> y, Tensor<T, 1> out) {
    for (const Position at : tiles(block, out)) {
      const auto xs = load(block, x.at(at));
      const auto ys = load(block, y.at(at));
      if constexpr (linked) {
        store(out.at(at), map(scale_add_step, alpha, xs, ys));
      } else {
        store(out.at(at), alpha * xs + ys);
      }
    }
  }
};
