// The types of a GEMM kernel's parameters and of its accumulator.
#pragma once

#include "gemm/config.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// In place of one element type for both operands.
template <class A, class B>
struct Mixed;

template <class T>
struct ElementTypes : ElementTypes<Mixed<T, T>> {};
template <class OfA, class OfB>
struct ElementTypes<Mixed<OfA, OfB>> {
  using A = OfA;
  using B = OfB;
};

/// In a K-major operand, a line beyond the edge reaches only accumulators that are never stored.
template <class AnInput, Order k_major>
using UnpaddedIfKMajor = meta::conditional_t<AnInput::Format::order == k_major, Unpadded<AnInput>, AnInput>;

/// Constant weights come with few rows of activations, so each tile of them is read about once.
template <class AnInput, bool is_constant>
using Weights = ReadOnce<Constant<AnInput, is_constant>, is_constant>;

/// Tiles of [m, k], which the blocks across a cluster share unless they are gathered.
template <class T, Tiling tiling, Layout layout,
          class Rows = Weights<Input<typename ElementTypes<T>::A, tiling.m, tiling.k, layout.a, layout.rank>,
                               layout.constants == Constants::left>>
using OperandA = meta::conditional_t<layout.schedule == Schedule::routed, Gathered<Rows>,
                                     Multicast<UnpaddedIfKMajor<Rows, row_major>, 1, tiling.cluster_n>>;

/// Tiles of [k, n], which the blocks down a cluster share.
template <class T, Tiling tiling, Layout layout,
          class Columns = Weights<Input<typename ElementTypes<T>::B, tiling.k, (layout.interleaved ? 2 : 1) * tiling.n,
                                        layout.b, layout.rank>,
                                  layout.constants == Constants::right>>
using OperandB = Multicast<UnpaddedIfKMajor<Columns, column_major>, tiling.cluster_m, 1>;

template <class Out, Tiling tiling, Layout layout,
          class Aligned = Output<Out, tiling.m, tiling.n, layout.c, layout.rank>>
using OutputC = meta::conditional_t<layout.c_aligned, Aligned, Unaligned<Aligned>>;

template <class T, Layout layout>
using Accumulator =
    meta::conditional_t<layout.long_sums, i64,
                        meta::conditional_t<layout.scaling == Scaling::none, SumOf<typename ElementTypes<T>::A>, f32>>;

/// A pack of parameters as one template argument, since a template can have only one pack of its own.
template <class... T>
struct List {};

template <Layout layout>
using ScaleTensor = Tensor<const meta::conditional_t<layout.scaling == Scaling::mx, u32, f32>, layout.rank>;

/// The scales of a, of b and of a gate; or none.
template <Layout layout, bool gated = false, class Scale = ScaleTensor<layout>>
using ScaleTensors = meta::conditional_t<layout.scaling == Scaling::none, List<>,
                                         meta::conditional_t<gated, List<Scale, Scale, Scale>, List<Scale, Scale>>>;

/// Those that an output of fp8 gets, one for each 1x128; or none.
template <class Out, Layout layout>
using OutScaleTensors =
    meta::conditional_t<sizeof(Out) == 1 && !meta::is_same_v<Out, i8>, List<Tensor<f32, layout.rank>>, List<>>;

/// The library sees to it that their strides fit in 32 bits.
template <Layout layout>
TILE_INLINE auto block_scales(Position at, const auto&... scales) {
  constexpr int shared = layout.scaling == Scaling::blocks ? 128 : 1;
  return scale_tensors<(layout.swapped ? shared : 1), (layout.swapped ? 1 : shared)>(at, scales...);
}

/// What the language asks of a kernel.
template <Tiling tiling, Layout layout>
struct GemmTraits {
  static constexpr Shape shape{tiling.m, tiling.n};
  static constexpr bool splits = tiling.cluster() == 1 && tiling.overlap != Overlap::ping_pong && !layout.long_sums &&
                                 layout.norm == Norm::none && (TILE_HAS_WGMMA || tiling.m < 256);
  static constexpr bool whole_rows = layout.norm != Norm::none;
  static constexpr Overlap overlap = tiling.overlap;
  static constexpr bool looks_ahead = layout.schedule == Schedule::all;
  static constexpr int resident_blocks = tiling.resident;
};

}  // namespace tilemint::kernels
