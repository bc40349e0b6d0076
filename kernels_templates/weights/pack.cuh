// Makes packed weights from a checkpoint's tensors or from floats, and floats from them.
#pragma once

#include "fault.cuh"
#include "weights/codes.cuh"

namespace tilemint::kernels {

/// The sections of packed weights. With a `const` Like they are read-only.
template <Coding coding, class Like = int>
struct PackedSections {
  template <class T>
  using Held = meta::conditional_t<meta::is_same_v<Like, int>, T, const T>;

  Tensor<Held<u32>, 3> words;                   ///< [experts, n, k / codes in a word]
  Tensor<Held<GroupEntry<coding>>, 3> entries;  ///< [experts, n, groups]
  Tensor<Held<f32>, 3> row_scales;              ///< [experts, n, 1]
  Tensor<Held<i32>, 2> permutation;             ///< [experts, k]: the caller's column for each packed one; or empty
  i32 k;
  u32 group_shift;

  /// The caller's columns for these packed ones, and -1 for those of the padding.
  TILE_INLINE auto source_of(Index expert, const auto& cols) const {
    const auto own = select(cols < k, cols, -1);
    return permutation.cols() > 0 ? load(elements_at(permutation, expert, own), -1) : own;
  }
};

/// Codes as a checkpoint has them: as the fields of words, of which the first is the lowest.
template <class Word, int bits>
struct StoredCodes {
  Tensor<const Word, 3> words;  ///< [experts, n, columns], of which one side counts words
  bool along_n;
  bool is_awq;  ///< Its fields hold the rows 0, 2, 4, 6, 1, 3, 5, 7.
  u32 added;    ///< To each whole word, with carries. That is how GPTQ's zero points lost 1 each.

  TILE_INLINE auto at(Index expert, const auto& rows, const auto& cols) const {
    constexpr int fields = 8 * sizeof(Word) / bits;
    const auto field_of = [&](u32 word, u32 row, u32 col) {
      const u32 field = !along_n ? col % fields : is_awq ? row % fields / 2 + row % 2 * 4 : row % fields;
      return (word + added) >> field * bits & ((1U << bits) - 1);
    };
    const auto places =
        elements_at(words, expert, rows / (along_n ? fields : 1), select(cols < 0, -1, cols / (along_n ? 1 : fields)));
    return map(field_of, load(places), rows, cols);
  }
};

/// Act-order: lists the columns group by group. A block takes a group.
struct sort_by_group {
  static constexpr Shape shape{1, 2048};

  static void run(auto block, Tensor<const i32, 2> group_of, Tensor<i32, 2> permutation, i32 size,
                  Tensor<u64, 1> faults) {
    const auto k = static_cast<int>(permutation.cols());
    const int groups = ceil_div(k, size);
    for (const Index item : items(block, permutation.rows() * groups)) {
      const Index expert = item / groups;
      const auto group = static_cast<int>(item % groups);
      int count = 0;
      for (const Index first : steps(k, shape.cols)) {
        const auto is_member = cast<int>(load(block, group_of.at(expert, first), -1) == group);
        const auto rank = row_scan(is_member) + (count - 1);
        store(elements_at(permutation, expert, select(is_member == 1 && rank < size, rank + group * size, -1)),
              col_indices(block) + first);
        count += scalar(row_sum(is_member));
      }
      if (count != tile::min(size, k - group * size))
        store(faults.at(0), full<1, 1>(block, Fault{Fault::group_size, static_cast<u32>(group), count}.word()));
    }
  }
};

/// Divides each row's scales by the power of two that brings the greatest to [2^14, 2^15), where an f16 holds them and
/// their products with the codes. That power is the row's scale, which is NaN unless they are all finite.
template <Coding coding, class Scale, class Zeros>
struct pack_scales {
  static constexpr Shape shape{64, 32};

  static void run(auto block, Tensor<const Scale, 3> scales,  // [experts, n >> row_shift, groups]
                  u32 row_shift, Zeros zeros_of, Tensor<const f32, 1> global_scales,  // one for each expert, or empty
                  bool divides, PackedSections<coding> to) {
    const Steps groups = steps(to.entries.cols(), shape.cols);
    for (const Position at : tiles(block, to.entries.rows(), 1, to.entries.batches())) {
      const auto rows = row_indices(block) + static_cast<int>(at.row);
      const auto scales_from = [&](Index first) {
        return cast<float>(load(rows_at(scales, at.batch, rows >> row_shift, first), Scale{}));
      };
      auto greatest = zeros<u32, 0, 1>(block);
      for (const Index first : groups) {
        const auto bits = bit_cast<u32>(scales_from(first));
        greatest = max(greatest, row_max(coding.code == Code::e2m1 ? bits : bits & 0x7FFFFFFFU));  // fp4's have no sign
      }
      const auto exponent = clamp(greatest >> 23, 15U, 254U) - 14;
      const float global = global_scales.cols() > 0 ? global_scales(at.batch) : 1;
      const auto power = bit_cast<float>(exponent << 23);
      store(to.row_scales.at(at),
            select(greatest >= 0x7F800000U, not_a_number, divides ? power / global : power * global));
      for (const Index first : groups) {
        const auto scaled = min(scales_from(first) * bit_cast<float>((254 - exponent) << 23), 0x1.ffcp14F);
        auto entries = cast<u32>(bit_cast<u16>(cast<tile::f16>(scaled)));
        if constexpr (coding.code == Code::e2m1) entries = select(entries < 0x400U, 0U, entries >> 7);
        if constexpr (coding.has_zeros)
          entries |= zeros_of.at(at.batch, rows, col_indices(block) + static_cast<int>(first)) << 16;
        store(to.entries.at(at.batch, at.row, first), entries);
      }
    }
  }
};

/// Codes that are rounded from floats, under the scales that they will have.
template <Coding coding, class T>
struct RoundedCodes {
  Tensor<const T, 3> weights;

  TILE_INLINE auto at(Index expert, const auto& rows, const auto& cols, const auto& entries,
                      const auto& row_scales) const {
    const auto round = [](float weight, u32 entry, float row_scale) -> u32 {
      const float scale = scale_in<coding>(entry) * row_scale;
      const float ratio = scale > 0 ? weight / scale : 0;
      if (!coding.is_integer()) return coding.code == Code::e2m1 ? e2m1(ratio).bits : tile::e4m3(ratio).bits;
      const float code = ::rintf(ratio) + static_cast<float>(zero_in<coding>(entry));
      return static_cast<u32>(tile::min(tile::max(code, 0.0F), 2.0F * coding.middle() - 1));
    };
    return map(round, load(elements_at(weights, expert, rows, cols)), entries, row_scales);
  }
};

/// It follows pack_scales.
template <Coding coding, class Codes>
struct pack_codes {
  static constexpr Shape shape{32, 32};

  static void run(auto block, Codes codes_of, PackedSections<coding> to) {
    for (const Position at : tiles(block, to.words)) {
      const auto rows = row_indices(block) + static_cast<int>(at.row);
      const auto row_scales = load<0, 1>(block, to.row_scales.at(at.batch, at.row, 0));
      auto words = zeros<u32>(block);
      TILE_NO_UNROLL
      for (int field = 0; field < coding.in_word(); ++field) {
        const auto cols =
            map([&](int word) { return coding.column_of(static_cast<int>(at.col) + word, field); }, col_indices(block));
        const auto sources = to.source_of(at.batch, cols);
        const auto entries = load(elements_at(to.entries, at.batch, rows, cols >> to.group_shift));
        auto codes = zeros<u32>(block);
        if constexpr (requires { codes_of.weights; }) {
          codes = codes_of.at(at.batch, rows, sources, entries, row_scales);
        } else {
          codes = codes_of.at(at.batch, rows, sources);
        }
        // The main loop knows neither an fp4 scale of zero nor a NaN among the codes.
        if constexpr (coding.code == Code::e2m1) codes = select(entries == 0, 0U, codes);
        if constexpr (coding.code == Code::e4m3)
          store(elements_at(to.row_scales, at.batch, select((codes & 0x7FU) == 0x7FU, rows, -1), 0), not_a_number);
        words |= map([&](u32 code) { return coding.word_with(code, field); }, codes);
      }
      store(to.words.at(at), words);
    }
  }
};

/// The scale and the zero point under which no weight of a group is cut off. A scale has as many bits as bf16, so that
/// it is exact for any activations, or as the format allows.
template <Coding coding, class T>
struct measure_groups {
  static constexpr Shape shape{64, 16};

  static void run(auto block, Tensor<const T, 3> weights, u32 group_shift, u32 fraction_bits,
                  Tensor<f32, 3> scales,  // [experts, n, groups]
                  Tensor<u8, 3> zero_points) {
    const Index groups = scales.cols();
    for (const Position tile : tiles(block, scales.rows(), groups * shape.cols, scales.batches())) {
      const Position at{tile.batch, tile.row, tile.col / shape.cols};
      auto low = zeros(block);
      auto high = low;
      for (const Index col :
           steps(at.col << group_shift, tile::min((at.col + 1) << group_shift, weights.cols()), shape.cols)) {
        const auto values = cast<float>(load(block, weights.at(at.batch, at.row, col)));
        low = min(low, values);
        high = max(high, select(isnan(values), infinity, values));
      }
      const auto below = -row_min(low);
      const auto above = row_max(high);
      constexpr float top = coding.is_integer() ? coding.middle() - 0.5F : coding.code == Code::e2m1 ? 6 : 448;
      const auto least = coding.has_zeros ? (above / 2 + below / 2) / top : max(above, below) / top;
      const u32 dropped = (1U << (23 - fraction_bits)) - 1;
      const auto scale = bit_cast<float>((bit_cast<u32>(abs(least)) + dropped) & ~dropped);
      store(scales.at(at), scale);
      if constexpr (coding.has_zeros)
        store(zero_points.at(at), select(scale > 0 && isfinite(scale), rint(below / scale), 0.0F));
    }
  }
};

template <Coding coding, class Out>
struct dequantize_weights {
  static constexpr Shape shape{32, 32};

  static void run(auto block, PackedSections<coding, const int> from, Tensor<Out, 3> out) {
    for (const Position at : tiles(block, from.words)) {
      const auto rows = row_indices(block) + static_cast<int>(at.row);
      const auto row_scales = load<0, 1>(block, from.row_scales.at(at.batch, at.row, 0));
      const auto words = load(block, from.words.at(at));
      TILE_NO_UNROLL
      for (int field = 0; field < coding.in_word(); ++field) {
        const auto cols =
            map([&](int word) { return coding.column_of(static_cast<int>(at.col) + word, field); }, col_indices(block));
        const auto weigh = [&](u32 word, u32 entry, float row_scale) {
          return value_of<coding>(coding.code_in(word, field), zero_in<coding>(entry)) * scale_in<coding>(entry) *
                 row_scale;
        };
        const auto entries = load(elements_at(from.entries, at.batch, rows, cols >> from.group_shift));
        store(elements_at(out, at.batch, rows, from.source_of(at.batch, cols)), map(weigh, words, entries, row_scales));
      }
    }
  }
};

}  // namespace tilemint::kernels
