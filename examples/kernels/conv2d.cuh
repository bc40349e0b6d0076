// 2-D convolution in NHWC as an implicit GEMM, whose rows are the output's pixels. The loader gathers each one's input.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

struct Convolution {
  u32 filter_width;
  u32 stride;
  i32 padding;
  u32 out_height;
  u32 out_width;
};

template <class T, int tile_m = 128, int tile_f = 256>
struct conv2d {
  using X = Gathered<Input<T, tile_m, 64, row_major, 4>>;
  using W = Multicast<Input<T, 64, tile_f, column_major, 3>, 2>;
  using Y = Output<T, tile_m, tile_f>;

  static void run(auto block, Ring<X, W> ring,
                  X x,  // [images, height, width, channels]
                  W w,  // [filter_height * filter_width, channels, filters]
                  Convolution conv,
                  Y y) {  // [images * out_height * out_width, filters]
    const u32 slices = ceil_div(x.cols(), 64);
    for (const Position at : tiles(block, y)) {
      auto sum = zeros(block);
      accumulate(sum, ring, steps(w.batches() * slices, 1), [&](u32 step) {
        const u32 tap = step / slices;
        const u32 channel = step % slices * 64;
        const auto pixel_of = [&](int row) {
          const u32 pixel = at.row + row;
          const u32 line = pixel / conv.out_width;
          const i32 down = line % conv.out_height * conv.stride + tap / conv.filter_width;
          const i32 across = pixel % conv.out_width * conv.stride + tap % conv.filter_width;
          return row_coordinates(line / conv.out_height, down - conv.padding, across - conv.padding);
        };
        return Loads{x.at(pixel_of, channel), w.at(tap, channel, at.col)};
      });
      store(y.at(at), sum);
    }
  }
};
