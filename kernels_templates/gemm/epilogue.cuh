// The fused epilogue: what happens to a GEMM's accumulator before it is stored.
//
// The library writes a struct Epilogue for each: `apply(value, gate, batch, row, col, extras...)` gives one element,
// `spreads` says how each extra is broadcast, and `swapped` that the kernel computes the transposed product.
#pragma once

#include "gemm/gelu.cuh"
#include "quantize/scales.cuh"

namespace tilemint::kernels {

using namespace tile;

struct NoEpilogue {
  static constexpr bool swapped = false;
};

/// An `element` is a tensor with one value for each matrix.
enum class Spread { scalar, element, row, column, matrix };

/// The type in which the epilogue of an output computes.
template <class Out>
using EpilogueType = meta::conditional_t<meta::is_integer<Out> && sizeof(Out) < 8, i32,
                                         meta::conditional_t<meta::is_same_v<Out, i64>, i64, SumOf<Out>>>;

TILE_INLINE float fast_sigmoid(float x) {
#if TILE_ON_GPU
  return __fdividef(1.0F, 1.0F + __expf(-x));
#else
  return 1.0F / (1.0F + std::exp(-x));
#endif
}

/// A product that is never fused with a later addition, so that its bits do not depend on the code around it.
TILE_INLINE float scaled(float x, float factor) {
#if TILE_ON_GPU
  return __fmul_rn(x, factor);
#else
  return x * factor;
#endif
}

TILE_INLINE float relu(float x) { return x < 0.0F ? 0.0F : x; }
TILE_INLINE float silu(float x) { return scaled(x, fast_sigmoid(x)); }
TILE_INLINE float gelu(float x) {
  const float size = ::fminf(::fabsf(x), gelu_limit);
  float power = gelu_terms[0];
  TILE_UNROLL
  for (int i = 1; i <= gelu_degree; ++i) power = ::fmaf(power, size, gelu_terms[i]);
  return ::fmaf(-size, approximate::exp2(power), relu(x));
}
TILE_INLINE float gelu_tanh(float x) {
  return scaled(x, fast_sigmoid(x * ::fmaf(gelu_tanh_cubic * x, x, gelu_tanh_linear)));
}

TILE_INLINE double scaled(double x, double factor) {
#if TILE_ON_GPU
  return __dmul_rn(x, factor);
#else
  return x * factor;
#endif
}

TILE_INLINE double relu(double x) { return x < 0 ? 0 : x; }
TILE_INLINE double silu(double x) { return x / (1 + ::exp(-x)); }
TILE_INLINE double gelu(double x) { return scaled(x / 2, ::erfc(-0.7071067811865476 * x)); }
TILE_INLINE double gelu_tanh(double x) { return x / (1 + ::exp(-1.5957691216057308 * x * (1 + 0.044715 * x * x))); }

template <Spread spread, int rows, int cols, class Block, class Extra>
TILE_INLINE auto load_extra(Block block, const Extra& extra, Position at) {
  if constexpr (spread == Spread::scalar) {
    return extra;
  } else if constexpr (spread == Spread::element) {
    return load<1, 1>(block, extra.at(Position{at.batch, 0, 0}));
  } else {
    // NOLINTNEXTLINE(bugprone-branch-clone): the tile may have one row
    return load<(spread == Spread::row ? 1 : rows), (spread == Spread::column ? 1 : cols)>(block, extra.at(at));
  }
}

/// Brings the tile's part of each vector into L1, so that the epilogue does not begin with a wait for memory. If
/// the caller's output `is_one_row`, a matrix is a vector too.
template <class Epilogue, bool is_one_row = false, class Block, class... Extras>
TILE_INLINE void prefetch_extras(Block block, [[maybe_unused]] Position at, const Extras&... extras) {
  [[maybe_unused]] const auto prefetch = [&]<Spread spread>(const auto& extra) {
    if constexpr (spread != Spread::scalar && spread != Spread::matrix) {
      prefetch_vector<(spread == Spread::column ? Block::shape.rows : 1),
                      (spread == Spread::row ? Block::shape.cols : 1)>(block, extra.at(at));
    } else if constexpr (spread == Spread::matrix && is_one_row) {
      prefetch_vector<(Epilogue::swapped ? Block::shape.rows : 1), (Epilogue::swapped ? 1 : Block::shape.cols)>(
          block, extra.at(at));
    }
  };
  if constexpr (sizeof...(Extras) > 0) {
    [&]<int... I>(meta::index_sequence<I...>) { (prefetch.template operator()<Epilogue::spreads[I]>(extras), ...); }
    (meta::make_index_sequence<sizeof...(Extras)>{});
  }
}

template <class Epilogue, class Acc, class Gate, int... I, class... Extras>
TILE_INLINE Acc apply_to_tile(const Acc& acc, const Gate& gate, Position at, meta::index_sequence<I...> /*numbers*/,
                              const Extras&... extras) {
  using Number = typename Acc::Element;
  const auto apply = [&](Number value, Number gate_value, int i, int j, auto... values) -> Number {
    const Index row = at.row + i;
    const Index col = at.col + j;
    return Epilogue::apply(value, gate_value, at.batch, Epilogue::swapped ? col : row, Epilogue::swapped ? row : col,
                           values...);
  };
  const typename Acc::Block block;
  return map(apply, acc, gate, row_indices<Acc::rows>(block), col_indices<Acc::cols>(block),
             load_extra<Epilogue::spreads[I], Acc::rows, Acc::cols>(block, extras, at)...);
}

/// Works through a wide tile a few columns at a time, since whole tiles of the extras would not fit in registers.
template <class Epilogue, int first = 0, class Acc, class Gate, class... Extras>
TILE_INLINE void apply_epilogue(Acc& acc, const Gate& gate, Position at, const Extras&... extras) {
  using Numbers = meta::make_index_sequence<sizeof...(Extras)>;
  if constexpr (meta::is_same_v<Epilogue, NoEpilogue>) {
    return;
  } else if constexpr (Acc::Block::streaming) {
    acc = apply_to_tile<Epilogue>(acc, gate, at, Numbers{}, extras...);
  } else if constexpr (first < Acc::cols) {
    constexpr int count = tile::min(tile::max(Epilogue::columns_at_once, Acc::col_unit), Acc::cols - first);
    const auto part_of_gate = [&] {
      if constexpr (meta::is_tile<Gate>) {
        return columns<first, count>(gate);
      } else {
        return gate;
      }
    };
    const Position corner{at.batch, at.row, at.col + first};
    set_columns<first>(
        acc, apply_to_tile<Epilogue>(columns<first, count>(acc), part_of_gate(), corner, Numbers{}, extras...));
    apply_epilogue<Epilogue, first + count>(acc, gate, at, extras...);
  }
}

/// Stores a tile of 128 columns as fp8, with a scale for each row.
TILE_INLINE void store_with_scales(const auto& c_tile, const auto& values, const auto& scales, Position at) {
  const typename meta::remove_cvref_t<decltype(values)>::Block block;
  const auto is_inside = col_indices(block) < c_tile.window.cols.end;
  constexpr float limit = greatest_of<meta::remove_cvref_t<decltype(*c_tile.window.data)>>;
  const auto scale = max(row_max(select(is_inside, abs(values), 0.0F)) * (1 / limit), float{least_scale});
  store_if(owned_rows(block) && row_indices(block) < c_tile.window.rows.end,
           scales.at(Position{at.batch, at.row, at.col / 128}), scale);
  store(c_tile, values * inverse_or_zero(scale));
}

/// The epilogue's result for the first `cols` columns of an accumulator. Any others are their gate,
/// which is in the even columns if they are `interleaved`.
template <class Epilogue, int cols, bool interleaved, class Acc, class... Extras>
TILE_INLINE auto epilogue(Acc acc, Position at, const Extras&... extras) {
  if constexpr (Acc::cols == cols) {
    apply_epilogue<Epilogue>(acc, 0.0F, at, extras...);
    return acc;
  } else if constexpr (interleaved) {
    auto halves = deinterleave(acc);
    apply_epilogue<Epilogue>(halves.odd, halves.even, at, extras...);
    return halves.odd;
  } else {
    auto value = columns<0, cols>(acc);
    apply_epilogue<Epilogue>(value, columns<cols, cols>(acc), at, extras...);
    return value;
  }
}

}  // namespace tilemint::kernels
