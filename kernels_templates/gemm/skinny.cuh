// The products of a decode step: at most 16 rows, beside weights that are read once. A tile is a few whole rows of the
// weights, so nothing is left to add across blocks, and each of four warps takes a quarter of each step of k.
//
// A multiprocessor has two blocks. As each ends, one of the next product takes its place, and loads its weights. With
// one block each, the next product's would crowd onto half of the multiprocessors, which cannot take in all that memory
// gives.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/norm.cuh"

namespace tilemint::kernels {

template <Tiling tiling>
struct SkinnyTraits {
  static constexpr Shape shape{64, tiling.n};
  static constexpr int warps = 4;
  static constexpr int resident_blocks = tiling.resident;
  static constexpr bool looks_ahead = true;
};

/// Tiles of the weights, or of their words.
template <class AnInput, Layout layout>
using SkinnyWeights = InOneCopy<ReadOnce<Constant<AnInput, layout.constants != Constants::none>>>;

/// Adds the four warps' rows.
TILE_INLINE auto total_of(const auto& partials, const auto& own) {
  const auto all = share(partials, own);
  return (load(slice_rows<0, 16>(all)) + load(slice_rows<16, 16>(all))) +
         (load(slice_rows<32, 16>(all)) + load(slice_rows<48, 16>(all)));
}

template <class T, class Out, Tiling tiling, Layout layout, class Epilogue, class Bs, class Extras,
          class Norms = NormsOf<T, tiling, layout>>
struct SkinnyGemm;

template <class T, class Out, Tiling tiling, Layout layout, class Epilogue, class... Bs, class... Extras,
          class... Norms>
struct SkinnyGemm<T, Out, tiling, layout, Epilogue, List<Bs...>, List<Extras...>, List<Norms...>>
    : SkinnyTraits<tiling> {
  static constexpr bool is_gated = sizeof...(Bs) > 1;
  static constexpr bool has_norm = layout.norm != Norm::none;
  static constexpr int products = tiling.n * sizeof...(Bs);
  using Rows = Input<T, tiling.m, tiling.k>;
  using A = meta::conditional_t<tiling.m == 1, Rows, InOneCopy<Rows>>;
  using Partials = Scratch<f32, 64, products + (has_norm ? summed_squares : 0)>;

  static void run(auto block, Ring<A, Bs..., typename Norms::Gains...> ring, Partials partials,
                  A a,               // [m, k]
                  Bs... bs,          // [k, n]: b, and perhaps a gate
                  Tensor<Out, 3> c,  // [1, m, n]
                  Extras... extras,  // the epilogue's numbers and tensors
                  Norms... norm) {
    for (const Index item : items(block, ceil_div(c.cols(), Index{tiling.n}))) {
      const Position at{0, 0, item * tiling.n};
      prefetch_extras<Epilogue, tiling.m == 1>(block, at, extras...);
      auto up = zeros(block);
      auto gate = zeros(block);
      auto squares = zeros<f32, 0, summed_squares>(block);
      const auto loads = [&](Index k) { return Loads{a.at(0, k), bs.at(k, at.col)..., norm.gains.at(0, k)...}; };
      const auto multiply = [&](Index /*k*/, const auto& rows, const auto& b, [[maybe_unused]] const auto&... more) {
        auto x = batched_load(rows);
        if constexpr (has_norm) x = weighted<layout.norm>(x, batched_load(last_of(more...)), squares);
        batched_mma(up, x, b);
        if constexpr (is_gated) batched_mma(gate, x, first_of(more...));
      };
      for_each(block, ring, steps(a.cols(), tiling.k), loads, multiply);

      auto own = zeros<f32, 0, products + (has_norm ? summed_squares : 0)>(block);
      set_columns<0>(own, up);
      if constexpr (is_gated) set_columns<tiling.n>(own, gate);
      if constexpr (has_norm) set_columns<products>(own, squares);
      const auto total = total_of(partials, own);
      auto acc = columns<0, products>(total);
      if constexpr (has_norm) acc *= first_of(norm...).inverse_rms(columns<products, summed_squares>(total));
      store(c.at(at), epilogue<Epilogue, tiling.n, false>(acc, at, extras...));
    }
  }
};

template <class T, Tiling tiling, Layout layout>
using SkinnyB = SkinnyWeights<Input<T, tiling.k, tiling.n, column_major>, layout>;

/// `tiling.m` is 1 or 16, and with a gate `tiling.n` counts the columns of each operand.
template <class T, class Out, bool gated, Tiling tiling, Layout layout, class Epilogue = NoEpilogue, class... Extras>
struct skinny_gemm : SkinnyGemm<T, Out, tiling, layout, Epilogue,
                                meta::conditional_t<gated, List<SkinnyB<T, tiling, layout>, SkinnyB<T, tiling, layout>>,
                                                    List<SkinnyB<T, tiling, layout>>>,
                                List<Extras...>> {};

}  // namespace tilemint::kernels
