// Weight-only GEMM (W4A16 and W8A16). It computes the transposed product, so that the weights are the left operand,
// which the tensor cores take from registers: each thread dequantizes just those that it holds.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/schedule.cuh"
#include "weights/codes.cuh"

namespace tilemint::kernels {

/// `group` is the number of weights in a step that share a scale.
template <class T, Coding coding, int group, Tiling tiling, Layout layout>
struct WeightOperands {
  static constexpr bool is_constant = layout.constants != Constants::none;
  using Words =
      Weights<Unpadded<Input<u32, tiling.m, tiling.k / coding.in_word(), row_major, layout.rank>>, is_constant>;
  /// The entries of an interleaved gate lie between those of the other weights.
  static constexpr int spacing = layout.interleaved ? 2 : 1;
  using Entries =
      Weights<Input<GroupEntry<coding>, tiling.k / group, spacing * tiling.m, row_major, layout.rank>, is_constant>;
  using Rows = Input<T, tiling.n, tiling.k, row_major, layout.rank>;
  using X = meta::conditional_t<layout.schedule == Schedule::routed, Gathered<Rows>,
                                Multicast<Unpadded<Rows>, tiling.cluster_m, 1>>;

  /// Gives a function that dequantizes 64 columns of a step's weights.
  TILE_INLINE static auto slices_of(auto block, const auto& shared_words, const auto& shared_entries, int skipped) {
    constexpr int count = 64 / coding.in_word();
    struct OfRow {
      u32 at[tiling.k / group];
    };
    const auto words = load(like(deinterleave(zeros<u32>(block)).even), shared_words);
    const auto read_row = [&](int row) {
      OfRow own;
      meta::static_for<0, tiling.k / group>(
          [&](int i) { own.at[i] = shared_entries.element(i, spacing * row + skipped); });
      return own;
    };
    return [words, entries = map(read_row, row_indices(block))]<int first>() {
      const auto decode = [](u32 word, int pair, int col, const OfRow& own) {
        return PairDecoder<T, coding>::decode(word, pair, own.at[(first + col) / group]);
      };
      return expand_pairs<T, coding.in_word() / 2>(decode, columns<first / 64 * count, count>(words), entries);
    };
  }
};

template <class Out, Tiling tiling, Layout layout, class Operands, class Decoder, class Epilogue, class Gate,
          class Extras, class ScheduleArguments = ArgumentsOf<layout.schedule>>
struct WeightOnlyGemm;

template <class Out, Tiling tiling, Layout layout, class Operands, class Decoder, class Epilogue, class... Gate,
          class... Extras, class... ScheduleArguments>
struct WeightOnlyGemm<Out, tiling, layout, Operands, Decoder, Epilogue, List<Gate...>, List<Extras...>,
                      List<ScheduleArguments...>> : GemmTraits<tiling, layout> {
  static constexpr int products = sizeof...(Gate) > 0 ? 2 : 1;
  static constexpr bool whole_rows = true;
  static constexpr bool splits = can_split_weight_only(tiling, products);

  using Words = typename Operands::Words;
  using Entries = typename Operands::Entries;
  using X = typename Operands::X;
  using RowScales = Tensor<const f32, layout.rank>;

  static void run(auto block, Ring<Words, X, Entries, Gate...> ring,
                  X x,                             // [batch, m, k]
                  Words words,                     // [batch, n, k / codes in a word]
                  Entries entries,                 // [batch, groups, n]
                  Gate... gate,                    // none, or its words and entries
                  u32 group_shift,                 // a group has 2^group_shift weights
                  RowScales row_scales,            // [batch, n, 1]
                  RowScales gate_scales,           // the same
                  OutputC<Out, tiling, layout> c,  // [batch, n, m]
                  Extras... extras,                // the epilogue's
                  ScheduleArguments... schedule) {
    const auto dequantize = [&](Index /*k*/, const auto& w, const auto& of_w, [[maybe_unused]] const auto&... of_gate) {
      const auto weights = Operands::slices_of(block, w, of_w, Operands::spacing - 1);
      if constexpr (products == 1) {
        return weights;
      } else {
        return [weights, gates = Operands::slices_of(block, of_gate..., 0)]<int first>() {
          return cat_rows(weights.template operator()<first>(), gates.template operator()<first>());
        };
      }
    };
    const auto compute_tile = [&](Position at, const auto& c_tile) {
      const auto x_at = row_tiles(x, at.batch, at.col, c_tile.window.cols.end, schedule...);
      const auto loads = [&](Index k) {
        const auto tile_of = [&]<class Part>(const Part& part) {
          constexpr int in_word = tiling.k / Words::Format::cols;
          if constexpr (meta::is_same_v<Part, Words>) {
            return part.at(Position{at.batch, at.row, static_cast<u32>(k) / in_word});
          } else {
            return part.at(Position{at.batch, static_cast<u32>(k) >> group_shift, Operands::spacing * at.row});
          }
        };
        return Loads{tile_of(words), transposed(x_at(k)), tile_of(entries), tile_of(gate)...};
      };
      prefetch_extras<Epilogue>(block, at, extras...);
      // After the main loop, each tile would wait for these.
      const auto scales_in = [&](const RowScales& all) {
        return load<0, 1>(block, all.at(Position{at.batch, at.row, 0}));
      };
      const auto scales = scales_in(row_scales);
      const auto of_gate = products == 1 ? scales : scales_in(gate_scales);
      auto acc = zeros<float, products * tiling.m>(block);
      accumulate(acc, ring, part_of(block, steps(x.cols(), tiling.k)), loads, TransformLeft{dequantize});
      combine(acc, ring);  // split-K across the cluster
      acc *= 1 / Decoder::unit;
      auto value = slice_rows<0, tiling.m>(acc) * scales;
      apply_epilogue<Epilogue>(value, slice_rows<(products - 1) * tiling.m, tiling.m>(acc) * of_gate, at, extras...);
      store(c_tile, value);
    };
    for_each_tile<layout>(block, c, compute_tile, schedule...);
  }
};

/// The tiling is that of the transposed product, and with a gate `tiling.m` counts the rows of each operand.
template <class T, class Out, Coding coding, int group, bool gated, Tiling tiling, Layout layout,
          class Epilogue = NoEpilogue, class... Extras>
struct weight_only_gemm
    : WeightOnlyGemm<Out, tiling, layout, WeightOperands<T, coding, group, tiling, layout>, PairDecoder<T, coding>,
                     Epilogue,
                     meta::conditional_t<gated,
                                         List<typename WeightOperands<T, coding, group, tiling, layout>::Words,
                                              typename WeightOperands<T, coding, group, tiling, layout>::Entries>,
                                         List<>>,
                     List<Extras...>> {};

}  // namespace tilemint::kernels
