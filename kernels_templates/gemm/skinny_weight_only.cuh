// The product of one row with packed weights, as in skinny.cuh. It computes the transposed product, as weight_only.cuh
// does. Each warp dequantizes its quarter of a step, and waits for
// no other, as it would around wgmma.
#pragma once

#include "gemm/skinny.cuh"
#include "weights/codes.cuh"

namespace tilemint::kernels {

/// `group` is the number of weights in a step that share a scale.
template <class T, Coding coding, int group, Tiling tiling, Layout layout>
struct SkinnyPackedWeights {
  using Words = SkinnyWeights<Input<u32, 16, tiling.k / coding.in_word()>, layout>;
  using Entries = Weights<Input<GroupEntry<coding>, tiling.k / group, 16>, layout.constants != Constants::none>;

  /// Two sums take turns, so that no product waits for the one before.
  TILE_INLINE static void multiply(auto& even, auto& odd, const auto& x, const auto& shared_words,
                                   const auto& shared_entries) {
    constexpr int quarter = tiling.k / 4;
    constexpr int count = 64 / coding.in_word();
    const auto words = batched_load(shared_words);
    const auto add_slice = [&]<int first>() {
      const auto entry_of = [&](u32 row) -> u32 {
        return shared_entries.element(row / 16 * quarter / group + first / group, row % 16);
      };
      const auto decode = [](u32 word, int pair, int /*col*/, u32 entry) {
        return PairDecoder<T, coding>::decode(word, pair, entry);
      };
      const auto weights = expand_pairs<T, coding.in_word() / 2>(decode, columns<first / 64 * count, count>(words),
                                                                 map(entry_of, row_indices(like(even))));
      [&]<int... i>(meta::index_sequence<i...>) {
        (batched_mma_transposed(i % 2 == 0 ? even : odd, columns<16 * i, 16>(weights), columns<first + 16 * i, 16>(x)),
         ...);
      }
      (meta::make_index_sequence<4>{});
    };
    [&]<int... i>(meta::index_sequence<i...>) { (add_slice.template operator()<64 * i>(), ...); }
    (meta::make_index_sequence<quarter / 64>{});
  }
};

template <class T, class Out, Tiling tiling, Layout layout, class Packed, class Decoder, class Epilogue, class Gate,
          class Extras>
struct SkinnyWeightOnlyGemm;

template <class T, class Out, Tiling tiling, Layout layout, class Packed, class Decoder, class Epilogue, class... Gate,
          class... Extras>
struct SkinnyWeightOnlyGemm<T, Out, tiling, layout, Packed, Decoder, Epilogue, List<Gate...>, List<Extras...>>
    : SkinnyTraits<tiling> {
  static constexpr bool is_gated = sizeof...(Gate) > 0;
  using X = Input<T, 1, tiling.k>;
  using Words = typename Packed::Words;
  using Entries = typename Packed::Entries;
  using RowScales = Tensor<const f32, 3>;

  static void run(auto block, Ring<X, Words, Entries, Gate...> ring, Scratch<f32, 64, 16> partials,
                  X x,                    // [1, k]
                  Words words,            // [n, k / codes in a word]
                  Entries entries,        // [groups, n]
                  Gate... gate,           // none, or its words and entries
                  u32 group_shift,        // a group has 2^group_shift weights
                  RowScales row_scales,   // [1, n, 1]
                  RowScales gate_scales,  // the same
                  Tensor<Out, 3> c,       // [1, n, 1]
                  Extras... extras) {
    for (const Index item : items(block, ceil_div(c.rows(), Index{16}))) {
      const Position at{0, item * 16, 0};
      prefetch_extras<Epilogue, true>(block, at, extras...);
      const auto scales_in = [&](const RowScales& all) { return load<16, 1>(block, all.at(at)); };
      const auto scales = scales_in(row_scales);
      const auto of_gate = is_gated ? scales_in(gate_scales) : scales;
      const auto loads = [&](Index k) {
        const auto tile_of = [&]<class Part>(const Part& part) {
          if constexpr (meta::is_same_v<Part, Words>) {
            return part.at(at.row, static_cast<u32>(k) / (tiling.k / Words::Format::cols));
          } else {
            return part.at(static_cast<u32>(k) >> group_shift, at.row);
          }
        };
        return Loads{x.at(0, k), tile_of(words), tile_of(entries), tile_of(gate)...};
      };
      decltype(zeros<f32, 0, 8>(block)) sums[4]{};
      for_each(
          block, ring, steps(x.cols(), tiling.k), loads,
          [&](Index /*k*/, const auto& row, const auto& w, const auto& of_w, [[maybe_unused]] const auto&... more) {
            const auto quarters = batched_load(row);
            Packed::multiply(sums[0], sums[1], quarters, w, of_w);
            if constexpr (is_gated) Packed::multiply(sums[2], sums[3], quarters, more...);
          });
      const auto total = total_of(partials, cat_columns(sums[0] + sums[1], sums[2] + sums[3])) * (1 / Decoder::unit);
      auto value = columns<0, 8>(total) * scales;
      apply_epilogue<Epilogue>(value, columns<8, 8>(total) * of_gate, at, extras...);
      store(c.at(at), value);
    }
  }
};

/// A tile has 16 rows of the weights, and of their gate.
template <class T, class Out, Coding coding, int group, bool gated, Tiling tiling, Layout layout,
          class Epilogue = NoEpilogue, class... Extras>
struct skinny_weight_only_gemm
    : SkinnyWeightOnlyGemm<
          T, Out, tiling, layout, SkinnyPackedWeights<T, coding, group, tiling, layout>, PairDecoder<T, coding>,
          Epilogue,
          meta::conditional_t<gated,
                              List<typename SkinnyPackedWeights<T, coding, group, tiling, layout>::Words,
                                   typename SkinnyPackedWeights<T, coding, group, tiling, layout>::Entries>,
                              List<>>,
          List<Extras...>> {};

}  // namespace tilemint::kernels
