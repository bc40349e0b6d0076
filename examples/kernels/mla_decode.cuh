// Multi-head latent attention for one query a sequence. The values are the first 512 of the keys' 576 columns, so the
// cache is read once. Two warpgroups stand side by side, each with half of the scores and half of the result.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

template <class T>
struct mla_decode {
  static constexpr Shape shape{64, 512};
  static constexpr int warps = 8;
  using Q = Input<T, 64, 576, row_major, 3>;
  using Cache = Gathered<Input<T, 64, 576, row_major, 3>>;

  static void run(auto block, FixedRing<1, Q> queries, Ring<Cache> ring, Scratch<T, 64, 64> scratch,
                  Q q,                           // [sequences, heads, 576]
                  Cache cache,                   // [pages, tokens of a page, 576], with pages of any size
                  Tensor<const i32> page_table,  // [sequences, pages of a sequence]
                  Tensor<const i32, 1> lengths, f32 scale, Tensor<T, 3> out) {  // [sequences, heads, 512]
    for (const Position at : tiles(block, out)) {
      const Pages pages{page_table[at.batch], lengths(at.batch)};
      const auto query = load(block, queries, q.at(at));
      RunningSoftmax softmax(with_shape<64, 64>(block), scale);
      auto sum = zeros(block);
      for_each(
          block, ring, steps(lengths(at.batch), 64), [&](Index key) { return cache.at(pages, key, 0); },
          [&](Index key, const auto& keys) {
            const auto scores = keep_before(lengths(at.batch) - key, dot(query, transposed(keys)), -infinity);
            const auto [weights, factors] = softmax.weigh(scores);
            sum *= factors;
            mma(sum, share(scratch, weights), columns<0, 512>(keys));
          });
      store(out.at(at), sum * softmax.normaliser());
    }
  }
};
