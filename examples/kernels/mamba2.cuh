// The chunked scan of Mamba-2 (SSD), which is linear attention with a decay:
//
//     h[t] = exp(a[t]) * h[t - 1] + x[t] b[t]^T        y[t] = h[t] c[t]
//
// A block takes one head through all its tokens, 64 at a time. The state stays in registers, where it is a left
// operand; so y is computed transposed.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

template <class T, int dim, int state>
struct mamba2 {
  static constexpr int step = 64;
  static constexpr bool whole_rows = true;
  static constexpr int resident_blocks = dim == 64 && state <= 128 ? 2 : 1;
  using X = Input<T, step, dim, row_major, 3>;
  using BC = Input<T, step, state, row_major, 3>;
  using Y = Output<T, dim, step, column_major, 3>;

  static void run(auto block, Ring<X, BC, BC> ring, Scratch<T, step, step> scratch,
                  X x,                      // [heads, tokens, dim], times the time steps
                  Tensor<const f32> a,      // [heads, tokens]: the logarithm of the decay
                  BC b,                     // [groups, tokens, state], where neighbouring heads share a group
                  BC c,                     // likewise
                  u32 chunk,                // a multiple of 64
                  Y y,                      // [heads, dim, tokens]: the transposed view
                  Tensor<f32, 4> states) {  // [heads, chunks, dim, state]: h at the end of each chunk
    const auto decay = [](float log) { return approximate::exp2(log * 1.44269504F); };
    for (const u32 head : items(block, x.batches())) {
      const u32 group = head / static_cast<u32>(x.batches() / b.batches());
      const auto logs_at = [&](Index t) { return load<step, 1>(block, transposed(a.at(head, t))); };
      const auto tiles_at = [&](Index t) { return Loads{x.at(head, t, 0), b.at(group, t, 0), c.at(group, t, 0)}; };
      auto h = zeros<float, dim, state>(block);
      auto next = logs_at(0);
      for_each(
          block, ring, steps(x.rows(), step), tiles_at, [&](u32 t, const auto& xs, const auto& bs, const auto& cs) {
            const auto to_source = col_scan(next);  // the logarithms of the decay from the start of the step
            const auto to_token = transposed(to_source);
            const auto to_end = slice_rows<step - 1, 1>(to_source);
            next = logs_at(t + step);

            const auto scores = dot(bs, transposed(cs));  // [source token, token]
            const auto between = convert_layout(like(scores), to_token) - convert_layout(like(scores), to_source);
            const auto weights = share(scratch, keep_from(row_indices(like(scores)), scores * map(decay, between), 0));

            constexpr int most = tile::min(state, 128);  // of the state at a time, for want of registers
            auto sum = dot(cast<T>(columns<0, most>(h)), slice_rows<0, most>(transposed(cs)));
            if constexpr (state > most)
              mma(sum, cast<T>(columns<most, state - most>(h)), slice_rows<most, state - most>(transposed(cs)));
            sum *= map(decay, to_token);
            const auto inputs = load(block, transposed(xs));
            mma(sum, inputs, weights);
            store(y.at(head, 0, t), sum);

            h *= map(decay, to_end);
            mma(h, cast<T>(inputs * map(decay, to_end - to_token)), bs);
            if ((t + step) % chunk == 0 || t + step >= x.rows()) store(states.at(head, t / chunk, 0, 0), h);
          });
    }
  }
};
