// Block-sparse attention. Each block of 128 queries sees the blocks of 128 keys that a list names. The lists differ in
// length, so thread blocks draw their work as they go.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

struct BlockMask {
  Tensor<const i32, 2> counts;  // [heads, query blocks]
  Tensor<const i32, 3> lists;   // [heads, query blocks, at least the greatest count]
};

template <class T, int dim>
struct sparse_attention {
  using Rows = Input<T, 128, dim, row_major, 3>;  // [heads, tokens, dim]
  using Out = Output<T, 128, dim, row_major, 3>;

  static void run(auto block, FixedRing<1, Rows> queries, Ring<Rows> keys, Ring<Rows> values, Rows q, Rows k, Rows v,
                  BlockMask mask, f32 scale, Tensor<u32, 1> counter, Out out) {
    const u32 query_blocks = ceil_div(q.rows(), 128);
    for (const u32 item : dynamic_items(block, counter, q.batches() * query_blocks)) {
      const u32 head = item / query_blocks;
      const u32 own = query_blocks - 1 - item % query_blocks;  // later queries tend to see more, so they go first
      const auto first_key = [&](Index i) { return Index{mask.lists(head, own, i)} * 128; };
      RunningSoftmax softmax(block, scale);
      auto sum = zeros(block);
      chain(
          sum, load(block, queries, q.at(head, own * 128, 0)), keys, values, steps(mask.counts(head, own), 1),
          [&](Index i) {
            return Loads{transposed(k.at(head, first_key(i), 0)), v.at(head, first_key(i), 0)};
          },
          [&](Index i, auto scores) {
            if (k.rows() % 128 != 0) scores = keep_before(k.rows() - first_key(i), scores, -infinity);
            return softmax.weigh(scores);
          });
      store(out.at(head, own * 128, 0), sum * softmax.normaliser());
    }
  }
};
