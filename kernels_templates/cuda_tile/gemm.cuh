// Dense GEMM with the built-in epilogues, in CUDA Tile C++. Its compiler reaches tcgen05, which no lowering of ours
// does.
#pragma once

#include "cuda_tile/views.cuh"
#include "gemm/config.cuh"
#include "gemm/gelu.cuh"

namespace tilemint::kernels {

/// In the order of tilemint::Activation.
enum class Activation { none, relu, gelu, gelu_tanh, silu };

/// A tensor of the epilogue, which is broadcast along a side that it does not have. With neither, it is absent.
template <class TheElement, bool down, bool across>
struct Term {
  using Element = TheElement;
  static constexpr bool has_rows = down;
  static constexpr bool has_cols = across;
  static constexpr bool exists = down || across;
  static constexpr bool is_matrix = down && across;
};

template <int degree, class Values>
__tile__ Values gelu_exponent(Values size) {
  constexpr float term = gelu_terms[degree];
  if constexpr (degree == 0) {
    return ct::full<Values>(term);
  } else {
    return ct::fma(gelu_exponent<degree - 1>(size), size, ct::full<Values>(term));
  }
}

template <Activation activation, class Values>
__tile__ Values activated(Values x) {
  const Values positive = ct::select(x < 0.0F, ct::zeros<Values>(), x);
  const Values size = ct::min(ct::abs(x), float{gelu_limit});
  const Values logit =
      activation == Activation::silu ? x : x * (float{gelu_tanh_cubic} * x * x + float{gelu_tanh_linear});
  if constexpr (activation == Activation::none)
    return x;
  else if constexpr (activation == Activation::relu)
    return positive;
  else if constexpr (activation == Activation::gelu)
    return positive - size * ct::exp2(gelu_exponent<gelu_degree>(size), ct::round_subnormals_to_zero_t{});
  else
    return ct::div(x, 1.0F + ct::exp2(logit * -1.44269504F, ct::round_subnormals_to_zero_t{}),
                   ct::round_approximate_t{});
}

/// `rows` is a column of indices, and `cols` a row. Neither goes beyond the tensor.
template <class ATerm, class Values, class Rows, class Cols>
__tile__ Values plus_term(Values values, float factor, const typename ATerm::Element* data, Rows rows, Cols cols,
                          Stride of_row, Stride of_col) {
  if constexpr (ATerm::is_matrix)
    return values + factor * ct::element_cast<float>(ct::load(data + (rows * of_row + cols * of_col)));
  else if constexpr (ATerm::has_rows)
    return values + factor * ct::element_cast<float>(ct::load(data + rows * of_row));
  else if constexpr (ATerm::has_cols)
    return values + factor * ct::element_cast<float>(ct::load(data + cols * of_col));
  else
    return values;
}

/// A batch of matrices of either order, in tiles of `rows` x `cols`.
template <int rows, int cols, tile::Order order, class T>
__tile__ auto matrices(T* data, int count, int height, int width, Stride of_batch, Stride of_line) {
  if constexpr (order == tile::row_major)
    return in_tiles<rows, cols>(data, 1, count, height, width, of_batch, of_batch, of_line);
  else
    return in_tiles<cols, rows>(data, 1, count, width, height, of_batch, of_batch, of_line);
}

template <int rows, int cols, tile::Order order, class View>
__tile__ auto matrix_tile(const View& view, int batch, int row, int col) {
  if constexpr (order == tile::row_major)
    return load_tile<rows, cols>(view, 0, batch, row, col);
  else
    return ct::transpose(load_tile<cols, rows>(view, 0, batch, col, row));
}

/// The grid has a block for each tile of out. `tiling.cluster_m` multiprocessors share one. Without the hint of its
/// warps, large tiles spill on Hopper.
template <class T, class Out, Tiling tiling, Layout layout, Activation activation, bool gated, class C, class Bias,
          class GateBias, class Residual>
[[
  cutile::hint(900, occupancy = tiling.resident, num_cta_in_cga = tiling.cluster_m,
               num_worker_warps_per_cta = tiling.m > 64 && tiling.resident == 1 ? 8 : 4),
  cutile::hint(0, occupancy = tiling.resident, num_cta_in_cga = tiling.cluster_m)
]] __tile_global__ void
cuda_tile_gemm(int batches, int m, int n, int k,                                                         //
               const T* __restrict__ a, Stride a_batch, Stride a_line,                                   //
               const T* __restrict__ b, Stride b_batch, Stride b_line,                                   //
               const T* __restrict__ gate, Stride gate_batch, Stride gate_line,                          //
               Out* out, Stride out_batch, Stride out_line,                                              //
               float alpha, float beta,                                                                  //
               const typename C::Element* c, Stride c_batch, Stride c_row, Stride c_col,                 //
               const typename Bias::Element* bias, Stride bias_batch, Stride bias_row, Stride bias_col,  //
               const typename GateBias::Element* gate_bias, Stride gate_bias_batch, Stride gate_bias_row,
               Stride gate_bias_col,  //
               const typename Residual::Element* residual, Stride residual_batch, Stride residual_row,
               Stride residual_col) {
  constexpr int tile_m = tiling.m, tile_n = tiling.n, tile_k = tiling.k;
  // Whole tiles of the terms would not fit in registers.
  constexpr int width = C::is_matrix || Residual::is_matrix || Bias::is_matrix || GateBias::is_matrix ? 32
                        : C::exists || Bias::exists || GateBias::exists || Residual::exists           ? 64
                                                                                                      : tile_n;
  // Neighbouring blocks go down a band of 8 rows of tiles, so that they share their inputs in L2.
  const int down = ct::ceildiv(m, tile_m), across = ct::ceildiv(n, tile_n);
  const int batch = static_cast<int>(ct::bid().x) / (down * across),
            block = static_cast<int>(ct::bid().x) % (down * across);
  const int top = block / (8 * across) * 8, height = ct::min(down - top, 8);
  const int row = top + block % (8 * across) % height, col = block % (8 * across) / height;

  const auto a_tiles = matrices<tile_m, tile_k, layout.a>(a, batches, m, k, a_batch, a_line);
  const auto b_tiles = matrices<tile_k, tile_n, layout.b>(b, batches, k, n, b_batch, b_line);
  const auto gate_tiles = matrices<tile_k, tile_n, layout.b>(gate, batches, k, n, gate_batch, gate_line);
  auto value = ct::zeros<TileOf<tile_m, tile_n>>();
  auto of_gate = value;
  for (const int step : ct::irange(0, ct::ceildiv(k, tile_k))) {
    const auto left = matrix_tile<tile_m, tile_k, layout.a>(a_tiles, batch, row, step);
    value = ct::mma(left, matrix_tile<tile_k, tile_n, layout.b>(b_tiles, batch, step, col), value);
    if constexpr (gated)
      of_gate = ct::mma(left, matrix_tile<tile_k, tile_n, layout.b>(gate_tiles, batch, step, col), of_gate);
  }

  const auto rows = ct::element_cast<Stride>(ct::min(row * tile_m + ct::iota<TileOf<tile_m, 1, int>>(), m - 1));
  const auto out_tiles = matrices<tile_m, width, layout.c>(out, batches, m, n, out_batch, out_line);
  for (const int piece : ct::irange(0, tile_n / width)) {
    constexpr ct::shape<tile_m, width> part;
    const int at = col * (tile_n / width) + piece;
    const auto cols = ct::element_cast<Stride>(ct::min(at * width + ct::iota<TileOf<1, width, int>>(), n - 1));
    auto x =
        plus_term<C>(ct::extract(value, part, 0, piece) * alpha, beta, c + batch * c_batch, rows, cols, c_row, c_col);
    x = plus_term<Bias>(x, 1, bias + batch * bias_batch, rows, cols, bias_row, bias_col);
    if constexpr (gated) {
      x = x * activated<activation>(plus_term<GateBias>(ct::extract(of_gate, part, 0, piece) * alpha, 1,
                                                        gate_bias + batch * gate_bias_batch, rows, cols, gate_bias_row,
                                                        gate_bias_col));
    } else {
      x = activated<activation>(x);
    }
    x = plus_term<Residual>(x, 1, residual + batch * residual_batch, rows, cols, residual_row, residual_col);
    if constexpr (layout.c == tile::row_major)
      store_tile<tile_m, width>(out_tiles, ct::element_cast<Out>(x), 0, batch, row, at);
    else
      store_tile<width, tile_m>(out_tiles, ct::transpose(ct::element_cast<Out>(x)), 0, batch, at, row);
  }
}

}  // namespace tilemint::kernels
